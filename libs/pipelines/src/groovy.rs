//! Writes Groovy in which any text stays text.

use std::fmt::Write;

/// A Groovy string. Groovy expands `\uXXXX` before it looks for quotes, so a backslash is never followed by a bare `u`.
pub fn text(text: &str) -> String {
    let mut quoted = String::from('\'');
    for unit in text.encode_utf16() {
        let _ = match u8::try_from(unit).map(char::from) {
            Ok(c @ ('\'' | '\\')) => write!(quoted, "\\{c}"),
            Ok('\n') => write!(quoted, "\\n"),
            Ok('u') if quoted.ends_with('\\') => write!(quoted, "\\165"),
            Ok('#') if quoted.ends_with('#') => write!(quoted, "\\043"),
            Ok(c @ ' '..='~') => write!(quoted, "{c}"),
            Ok(_) => write!(quoted, "\\{unit:03o}"),
            Err(_) => write!(quoted, "\\u{unit:04x}"),
        };
    }
    quoted + "'"
}
