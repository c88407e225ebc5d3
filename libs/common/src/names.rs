//! From users' names to names on disk.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Leaves room for suffixes such as `.zip.READY` within a file system's 255 bytes.
const LONGEST: usize = 200;

fn is_plain_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(c)
}

/// Whether `text` is its own directory name.
pub fn is_plain(text: &str) -> bool {
    text.len() <= LONGEST && text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_plain_char)
}

/// One visible path component for any text. A plain name is its own; any other gets a readable part, a `+` that no
/// plain name has, and its digest, so no two names share a directory.
pub fn component(text: &str) -> String {
    if is_plain(text) {
        return text.to_owned();
    }
    let readable = text.chars().skip_while(|c| !c.is_ascii_alphanumeric()).take(64);
    let readable: String = readable.map(|c| if is_plain_char(c) { c } else { '_' }).collect();
    format!("{readable}+{}", &crate::digest::of(text.as_bytes())[..32])
}

/// Whether [`component`] can give this name.
pub fn is_component(name: &str) -> bool {
    let coded = |(readable, digest): (&str, &str)| {
        (readable.is_empty() || is_plain(readable)) && sys::host::is_random_id(digest)
    };
    is_plain(name) || name.split_once('+').is_some_and(coded)
}

/// A plain name: one visible path component, and one word in any shell, YAML or Groovy text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if is_plain(&text) {
            return Ok(Self(text));
        }
        Err(format!("{text:?} is not a name: start with a letter or digit, then use up to {LONGEST} of those or . _ -"))
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.to_owned().try_into()
    }
}

impl std::ops::Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The candidate that `typo` most likely meant, if any is close.
pub fn nearest<'a>(typo: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let allowed = (typo.chars().count() / 3).clamp(2, 6);
    let near_in_length = candidates.into_iter().filter(|candidate| candidate.len().abs_diff(typo.len()) <= allowed);
    let scored = near_in_length.map(|candidate| (edit_distance(typo, candidate), candidate));
    scored.filter(|&(distance, _)| distance <= allowed).min().map(|(_, candidate)| candidate)
}

/// In bytes, and blind to ASCII case.
fn edit_distance(a: &str, b: &str) -> usize {
    strsim::generic_levenshtein(&a.as_bytes().to_ascii_lowercase(), &b.as_bytes().to_ascii_lowercase())
}

/// The value that `text` names, or a message that lists the names.
pub fn choose<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    let found = choices.iter().find(|(name, _)| *name == text);
    found.map(|(_, value)| *value).ok_or_else(|| format!("{text:?} is not one of {}", names()))
}

/// The remedy for a name that is not one of `known`.
pub fn suggest(typo: &str, known: &[&str]) -> String {
    match nearest(typo, known.iter().copied()) {
        Some(meant) => format!("did you mean {meant}?"),
        None if known.is_empty() => "there are none".to_owned(),
        None if known.len() > 30 => format!("choose from {}, and {} more", known[..30].join(", "), known.len() - 30),
        None => format!("choose from {}", known.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_gets_a_directory_of_its_own() {
        let long = "x".repeat(5000);
        let texts = ["a/b", "a_b", "a b", "..", ".", "", "-rf", "é", "a\0b", &long, &component("a/b")];
        let names: std::collections::BTreeSet<String> = texts.iter().map(|text| component(text)).collect();
        assert_eq!(names.len(), texts.len());
        assert!(names.iter().all(|name| is_component(name) && name.len() <= LONGEST && !name.starts_with(['.', '-'])));
        assert_eq!(component("finn-main.2"), "finn-main.2");
    }

    #[test]
    fn a_typo_finds_its_word() {
        assert_eq!(nearest("shrads", ["workers", "shards"]), Some("shards"));
        assert_eq!(nearest("colour", ["workers", "shards"]), None);
    }
}
