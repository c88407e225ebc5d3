//! Matches by outlines, and by a regex where those are not exact.
//!
//! `regex-lite` reads only UTF-8, so in both the regex and the text each byte becomes the character of that number.

use std::borrow::Cow;
use std::ffi::OsStr;

use regex_lite::{Regex, RegexBuilder};

use super::outline::Outlines;
use super::syntax::{self, Token};

/// Above what the deepest braces need.
const DEEPEST_REGEX: u32 = 500;

/// Some globs, of which any may match.
pub struct Globs(Vec<Glob>);

impl Globs {
    /// For ids and names: `*` also matches `/`.
    pub fn for_names(patterns: &[impl AsRef<str>]) -> Result<Self, String> {
        patterns.iter().map(|pattern| Glob::new(pattern.as_ref(), true)).collect::<Result<_, _>>().map(Self)
    }

    /// For paths: only `**` matches `/`.
    pub fn for_files(patterns: &[impl AsRef<str>]) -> Result<Self, String> {
        patterns.iter().map(|pattern| Glob::new(pattern.as_ref(), false)).collect::<Result<_, _>>().map(Self)
    }

    pub fn is_match(&self, text: impl AsRef<OsStr>) -> bool {
        self.0.iter().any(|glob| glob.is_match(text.as_ref().as_encoded_bytes()))
    }
}

struct Glob {
    outlines: Outlines,
    regex: Option<Regex>,
}

impl Glob {
    fn new(pattern: &str, star_matches_slash: bool) -> Result<Self, String> {
        let refuse = |why: String| format!("error parsing glob '{pattern}': {why}");
        let tokens = syntax::parse(pattern).map_err(refuse)?;
        if matches!(tokens[..], [Token::LeadingDirectories]) && !pattern.contains('{') {
            // `**` alone matches everything.
            return Self::new("*", true);
        }
        let outlines = Outlines::of(&tokens, star_matches_slash);
        let regex = (!outlines.are_exact).then(|| {
            let regex = format!("(?s)^{}$", regex_of(&tokens, star_matches_slash));
            RegexBuilder::new(&regex).nest_limit(DEEPEST_REGEX).build().map_err(|why| refuse(why.to_string()))
        });
        Ok(Self { outlines, regex: regex.transpose()? })
    }

    fn is_match(&self, text: &[u8]) -> bool {
        self.outlines.is_match(text) && self.regex.as_ref().is_none_or(|regex| regex.is_match(&bytes_as_chars(text)))
    }
}

fn bytes_as_chars(text: &[u8]) -> Cow<'_, str> {
    if text.is_ascii() { String::from_utf8_lossy(text) } else { text.iter().copied().map(char::from).collect() }
}

fn regex_of(tokens: &[Token], star_matches_slash: bool) -> String {
    let escaped = |c: char| c.to_string().bytes().map(|byte| format!("\\x{byte:02x}")).collect::<Vec<_>>().concat();
    let regex_of_token = |token: &Token| match token {
        Token::Literal(c) => escaped(*c),
        Token::Class { is_negated, ranges } => {
            let mut members = String::new();
            for range in ranges {
                let (first, last) = (*range.start(), *range.end());
                let parts = match !star_matches_slash && range.contains(&'/') {
                    true => vec![first..='.', '0'..=last],
                    false => vec![first..=last],
                };
                for part in parts.iter().filter(|part| !part.is_empty()) {
                    members += &escaped(*part.start());
                    if part.start() != part.end() {
                        members += &format!("-{}", escaped(*part.end()));
                    }
                }
            }
            let slash = if *is_negated && !star_matches_slash { "/" } else { "" };
            // No text holds U+0100. It keeps a class with no members valid.
            format!("[{}\\x{{100}}{slash}{members}]", if *is_negated { "^" } else { "" })
        }
        Token::Star => if star_matches_slash { ".*" } else { "[^/]*" }.to_owned(),
        Token::LeadingDirectories => "(?:.*/)?".to_owned(),
        Token::InnerDirectories => "/(?:.*/)?".to_owned(),
        Token::EverythingBelow => "/.*".to_owned(),
        Token::Choices(choices) => {
            let choices: Vec<String> = choices.iter().map(|choice| regex_of(choice, star_matches_slash)).collect();
            format!("(?:{})", choices.join("|"))
        }
    };
    tokens.iter().map(regex_of_token).collect()
}
