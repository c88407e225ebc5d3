//! Writes YAML in which any text stays text.

use std::fmt::Write;

#[derive(Clone)]
pub enum Yaml {
    /// Leaves its key out.
    Absent,
    /// A number, a boolean, or an expression of ours, which is written as it is.
    Raw(String),
    Text(String),
    List(Vec<Yaml>),
    Map(Vec<(String, Yaml)>),
}

/// A map, in the order written.
macro_rules! map {
    ($($key:expr => $value:expr),* $(,)?) => { Yaml::Map(vec![$(($key.to_string(), Yaml::from($value))),*]) };
}
pub(super) use map;

impl From<&str> for Yaml {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Yaml {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<bool> for Yaml {
    fn from(value: bool) -> Self {
        Self::Raw(value.to_string())
    }
}

impl From<u64> for Yaml {
    fn from(value: u64) -> Self {
        Self::Raw(value.to_string())
    }
}

impl<T: Into<Yaml>> From<Option<T>> for Yaml {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Into::into)
    }
}

/// A list; or nothing if it is empty, since most CI systems refuse an empty one.
pub fn list(items: impl IntoIterator<Item = impl Into<Yaml>>) -> Yaml {
    let items: Vec<Yaml> = items.into_iter().map(Into::into).filter(|item| !matches!(item, Yaml::Absent)).collect();
    if items.is_empty() { Yaml::Absent } else { Yaml::List(items) }
}

impl Yaml {
    pub fn raw(text: &str) -> Self {
        Self::Raw(text.to_owned())
    }

    /// The lines of a map or a list.
    pub fn lines(&self) -> Vec<String> {
        match self {
            Self::Map(entries) => entries.iter().flat_map(|(key, value)| value.after_key(&scalar(key))).collect(),
            Self::List(items) => items.iter().flat_map(|item| hang("- ", item.lines())).collect(),
            Self::Absent => Vec::new(),
            Self::Raw(text) => vec![text.clone()],
            Self::Text(text) if is_block(text) => ["|-"].into_iter().chain(text.lines()).map(str::to_owned).collect(),
            Self::Text(text) => vec![scalar(text)],
        }
    }

    fn after_key(&self, key: &str) -> Vec<String> {
        match self {
            Self::List(items) if items.is_empty() => vec![format!("{key}: []")],
            Self::List(_) | Self::Map(_) => hang("", [vec![format!("{key}:")], self.lines()].concat()),
            _ => hang(&format!("{key}: "), self.lines()),
        }
    }
}

/// Puts `start` before the first line, and indents the others.
fn hang(start: &str, lines: Vec<String>) -> Vec<String> {
    let line = |(at, line): (usize, String)| match at {
        0 => format!("{start}{line}"),
        _ if line.is_empty() => line,
        _ => format!("  {line}"),
    };
    lines.into_iter().enumerate().map(line).collect()
}

/// Whether lines can stand as they are. Editors strip trailing spaces, and `check` looks for markers.
fn is_block(text: &str) -> bool {
    let is_tidy = |line: &str| !line.ends_with(' ') && line.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    text.contains('\n') && text == text.trim() && text.split('\n').all(is_tidy) && !text.contains("shardyard:")
}

fn scalar(text: &str) -> String {
    const KEYWORDS: [&str; 9] = ["true", "false", "yes", "no", "on", "off", "null", "y", "n"];
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || " _-./+@".contains(c))
        && !text.ends_with(' ')
        && !KEYWORDS.contains(&&*text.to_ascii_lowercase());
    if is_plain {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        let _ = match c {
            '"' | '\\' => write!(quoted, "\\{c}"),
            '\n' => write!(quoted, "\\n"),
            '#' if quoted.ends_with('#') => write!(quoted, "\\x23"),
            ' '..='~' => write!(quoted, "{c}"),
            '\0'..='\u{ffff}' => write!(quoted, "\\u{:04x}", c as u32),
            _ => write!(quoted, "\\U{:08x}", c as u32),
        };
    }
    quoted + "\""
}

/// For GitHub and Azure, which read `${{` anywhere as the start of an expression.
pub fn without_expressions(text: &str) -> String {
    text.replace("${{", "${{ '${{' }}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maps_and_lists_nest() {
        let job =
            map! { "run" => "a\n\n b", "on" => true, "gone" => list([None::<&str>]), "none" => Yaml::List(vec![]) };
        let lines = map! { "jobs" => list([job, "x\ny".into()]) }.lines();
        let expected = "jobs:\n  - run: |-\n      a\n\n       b\n    \"on\": true\n    none: []\n  - |-\n    x\n    y";
        assert_eq!(lines.join("\n"), expected);
    }

    #[test]
    fn what_could_be_read_as_something_else_is_quoted() {
        for text in ["", "No", "1e3", "1-1", "a: b", "a #b", "*a", "- a", "a ", "~", "a,b"] {
            assert_eq!(scalar(text), format!("\"{text}\""));
        }
        assert_eq!(scalar("\"\\\t\u{2028}🙂##["), r#""\"\\\u0009\u2028\U0001f642#\x23[""#);
    }
}
