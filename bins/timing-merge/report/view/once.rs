//! A failure's error line is in its cause, its message, its output and its logs. A page says it once.

/// Stands for lines that have been said.
pub const ABOVE: &str = "[as above]";
/// A shorter line, such as a caret or `Error`, is in others by chance.
const SHORTEST: usize = 8;

/// `lead` without what its earlier lines have said. A message often quotes one, as in "exited with status 1: ERROR: x".
pub fn lead(lead: &str) -> String {
    let mut said: Vec<&str> = Vec::new();
    for line in lead.lines() {
        let is_said = |text: &str| {
            let text = text.trim().trim_end_matches('…').trim_end_matches("...");
            text.len() >= SHORTEST && said.iter().any(|it| it.contains(text))
        };
        let is_whole_line = |text: &str| said.iter().any(|it| it.trim() == text.trim());
        let is_quote = |&at: &usize| is_said(&line[at + 2..]) || is_whole_line(&line[at + 2..]);
        let own = line.match_indices(": ").map(|(at, _)| at).next().filter(is_quote).filter(|_| is_ours(line));
        if !is_said(line) {
            said.push(own.map_or(line, |at| &line[..at]));
        }
    }
    said.join("\n")
}

/// Whether it begins as our own sentences do, and not with a tool's name for an error or with a place in a file.
fn is_ours(line: &str) -> bool {
    line.starts_with(|it: char| it.is_ascii_lowercase()) && line.split(':').next().is_some_and(|it| it.contains(' '))
}

/// Whether `lead` has all of `line`.
pub fn has(lead: &str, line: &str) -> bool {
    let line = line.trim();
    !line.is_empty()
        && lead.lines().any(|it| {
            it.trim() == line || it.ends_with(&format!(": {line}")) || (line.len() >= SHORTEST && it.contains(line))
        })
}

/// `text` with a mark in place of the lines that `lead` has; `None` if it has no others.
pub fn passage(text: &str, lead: &str) -> Option<String> {
    // pytest repeats a message after its place, and after an `E`.
    let quoting = |line: &str| {
        let said = lead.lines().filter(|it| it.len() >= SHORTEST);
        let mut starts = said.filter_map(|it| line.strip_suffix(it));
        starts.find(|it| it.ends_with(": ") || it.trim() == "E").map(|start| format!("{start}{ABOVE}"))
    };
    let shown = |line: &str| if has(lead, line) { ABOVE.to_owned() } else { quoting(line).unwrap_or(line.to_owned()) };
    let mut lines = Vec::from_iter(text.lines().map(shown));
    lines.dedup_by(|next, last| next == ABOVE && last == ABOVE);
    let from = usize::from(lines.first()? == ABOVE);
    lines.iter().any(|line| !matches!(line.trim(), "" | ABOVE | "[...]")).then(|| lines[from..].join("\n"))
}

#[test]
fn an_error_is_said_once_and_its_place_stays() {
    let said = lead("ERROR: no room\nexited with status 1: ERROR: no room\nKeyError: no room");
    assert_eq!(said, "ERROR: no room\nexited with status 1\nKeyError: no room");
    assert_eq!(passage("ERROR: no room\n", &said), None);
    let output = "t.py:3: KeyError: no room\n    ERROR: no room\nE   KeyError: no room\nERROR: no room at all";
    assert_eq!(
        passage(output, &said).unwrap(),
        "t.py:3: [as above]\n[as above]\nE   [as above]\nERROR: no room at all"
    );
}
