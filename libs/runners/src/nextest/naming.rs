//! How nextest's tests are named: the binary's id, a space, and the test's name.

pub fn id(binary: &str, test: &str) -> String {
    format!("{binary} {test}")
}

/// The filter expression that takes exactly this test.
pub fn filter(id: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_:-".contains(c);
    let text = |raw: &str| {
        raw.chars()
            .map(|c| if is_plain(c) { c.to_string() } else { c.escape_unicode().to_string() })
            .collect::<String>()
    };
    let (binary, test) = id.split_once(' ').unwrap_or((id, ""));
    format!("(binary_id(={}) & test(={}))", text(binary), text(test))
}
