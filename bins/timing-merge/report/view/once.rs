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
    let mut lines = Vec::from_iter(text.lines().map(|line| if has(lead, line) { ABOVE } else { line }));
    lines.dedup_by(|next, last| (*next, *last) == (ABOVE, ABOVE));
    lines.iter().any(|line| !matches!(line.trim(), "" | ABOVE | "[...]")).then(|| lines.join("\n"))
}
