//! Shortening text to fit.

/// Characters of an id or a line.
pub const LONGEST: usize = 400;

/// The sentence that ends a list of `all`, if fewer are `shown`.
pub fn left_out(all: usize, shown: usize, noun: &str) -> Option<String> {
    let more = || common::output::count(all - shown, &format!("more {noun}"));
    (all > shown).then(|| format!("... and {}; --format json has them all.", more()))
}

/// The first line of `text`, of at most `most` characters.
pub fn clipped(text: &str, most: usize) -> String {
    let line = text.lines().next().unwrap_or_default();
    line.char_indices().nth(most).map_or(line.to_owned(), |(end, _)| format!("{}…", &line[..end]))
}
