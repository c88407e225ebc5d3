//! Globs: `*`, `?`, `[a-z]`, `{a,b}`, `**` and `\`. They match bytes, so a path need not be UTF-8.

use std::ffi::OsStr;

use globset::{GlobBuilder, GlobSet};

pub const SPECIAL: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];

/// Some globs, of which any may match. Building one may compile a regular expression, so keep it for the next text.
pub struct Globs(GlobSet);

impl Globs {
    /// For ids and names: `*` also matches `/`.
    pub fn for_names(patterns: &[impl AsRef<str>]) -> Result<Self, String> {
        Self::new(patterns, false)
    }

    /// For paths: only `**` matches `/`.
    pub fn for_files(patterns: &[impl AsRef<str>]) -> Result<Self, String> {
        Self::new(patterns, true)
    }

    fn new(patterns: &[impl AsRef<str>], star_stops_at_slash: bool) -> Result<Self, String> {
        let parse = |pattern: &str| GlobBuilder::new(pattern).literal_separator(star_stops_at_slash).build();
        let globs: Result<Vec<_>, _> = patterns.iter().map(|pattern| parse(pattern.as_ref())).collect();
        globs.and_then(GlobSet::new).map(Self).map_err(|why| why.to_string())
    }

    pub fn is_match(&self, text: impl AsRef<OsStr>) -> bool {
        self.0.is_match(text.as_ref())
    }
}

/// A pattern that matches only `text`.
pub fn literal(text: &str) -> String {
    text.chars().flat_map(|c| SPECIAL.contains(&c).then_some('\\').into_iter().chain([c])).collect()
}

#[test]
fn a_star_crosses_a_slash_only_in_names_and_matches_any_bytes() {
    use std::os::unix::ffi::OsStrExt;

    let (names, files) = (Globs::for_names(&["a/*.v"]).unwrap(), Globs::for_files(&["a/*.v", "b/**"]).unwrap());
    assert!(names.is_match("a/b/c.v") && !files.is_match("a/b/c.v") && files.is_match("b/c/d"));
    assert!(files.is_match(OsStr::from_bytes(b"a/\xff\n.v")));
    assert!(Globs::for_names(&["{a"]).is_err_and(|why| why.starts_with("error parsing glob '{a': unclosed")));
}
