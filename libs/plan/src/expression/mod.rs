//! The regular expressions of `fail_patterns` and `pass_patterns`.

mod meaning;
#[cfg(test)]
mod tests;

use regex_automata::Input;
use regex_automata::meta::Regex;
use regex_syntax::ast::parse::Parser;

/// Of a compiled expression, in bytes. Only repetitions of repetitions come near it.
const LARGEST: usize = 100 << 20;

/// Searches many lines at once, and finds what it would find in each alone: no match holds a line break.
pub struct Expression {
    text: String,
    regex: Regex,
}

impl Expression {
    pub fn new(text: &str) -> Result<Self, String> {
        let syntax = Parser::new().parse(text).map_err(|why| why.kind().to_string())?;
        let config = Regex::config().nfa_size_limit(Some(LARGEST));
        let regex = Regex::builder().configure(config).build_from_hir(&meaning::of(&syntax)?);
        let regex = regex.map_err(|why| match why.size_limit() {
            Some(_) => "it repeats too much; use smaller counts".to_owned(),
            None => why.to_string(),
        })?;
        Ok(Self { text: text.to_owned(), regex })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Where the first match at or after the byte `from` starts. Only `\n` may separate the `lines`.
    pub fn find(&self, lines: &str, from: usize) -> Option<usize> {
        self.regex.search(&Input::new(lines).range(from..)).map(|found| found.start())
    }
}
