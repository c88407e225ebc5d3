//! What Vivado's reports share: a header, unless `-no_header` was given, and then a title.

/// By the title, or by the command where the text ends within the header.
pub fn is_of(start: &str, command: &str, title: &str) -> bool {
    let mut by_command = false;
    for line in start.lines().map(str::trim_end) {
        if !(line.is_empty() || line.starts_with(['-', '|']) || line.starts_with("Copyright ")) {
            return by_command || line == title;
        }
        let said = line.strip_prefix("| Command").and_then(|it| it.split_whitespace().nth(1));
        by_command |= said == Some(command);
    }
    by_command
}

/// The lines of the file, which must not hold several reports, as `-append` makes.
pub fn lines<'a>(text: &'a str, title: &str) -> Result<impl Iterator<Item = &'a str> + Clone + use<'a>, String> {
    let lines = text.lines().map(str::trim_end);
    match lines.clone().filter(|line| *line == title).count() {
        0 | 1 => Ok(lines),
        _ => Err("holds more than one report".to_owned()),
    }
}
