//! What the reports in JSON share. Each is one object, whose closing brace shows that it is whole.

/// The first key of the object that the text begins with, and the text from its value on.
pub fn first_key(start: &str) -> Option<(&str, &str)> {
    let (key, rest) = start.trim_start().strip_prefix('{')?.trim_start().strip_prefix('"')?.split_once('"')?;
    Some((key, rest.trim_start().strip_prefix(':')?.trim_start()))
}

pub fn parse<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|error| match error.is_eof() {
        true => super::values::CUT_SHORT.to_owned(),
        false => format!("cannot be read at line {}, column {}", error.line(), error.column()),
    })
}
