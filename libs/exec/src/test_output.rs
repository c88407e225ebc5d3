//! The output of one test among several that share a stream, and the result that is made of it.

use reports::cause::is_error_line;
use results::Outcome;
use results::journal::Finished;

use crate::captured::{Block, Captured};
use crate::patterns::{Patterns, shorten};

/// Lines are captured many at a time, which is much quicker.
const BLOCK: usize = 1 << 15;

pub struct TestOutput {
    captured: Captured,
    waiting: Vec<u8>,
    /// How the runner says that it ended, once that has been explained.
    verdict: Option<String>,
}

impl TestOutput {
    pub fn new(patterns: &Patterns) -> Self {
        Self { captured: Captured::new(patterns.matcher()), waiting: Vec::new(), verdict: None }
    }

    /// Takes a line with its line break.
    pub fn line(&mut self, line: &[u8]) {
        self.waiting.extend_from_slice(line);
        if self.waiting.len() >= BLOCK {
            self.captured();
        }
    }

    pub fn captured(&mut self) -> &Captured {
        self.captured.push(Block::of(&self.waiting));
        self.waiting.clear();
        &self.captured
    }

    /// `verdict`, with the first error line, or else the last line.
    pub fn explained(&mut self, verdict: &str) -> String {
        self.verdict = Some(verdict.to_owned());
        let text = self.captured().text();
        let lines = || text.lines().map(str::trim).filter(|line| !line.is_empty());
        let telling = lines().find(|line| is_error_line(line) || line.ends_with(": Failure"));
        let telling = telling.or_else(|| lines().next_back());
        telling.map_or_else(|| verdict.to_owned(), |line| format!("{verdict}: {}", shorten(line, 0)))
    }

    /// A pass, unless there is a `failure`.
    pub fn result(&mut self, id: &str, failure: Option<String>, seconds: f64) -> Finished {
        let Some(message) = failure else { return Finished::new(id, Outcome::Passed, Some(seconds)) };
        let (detail, fingerprint) =
            (self.captured().text(), Some(self.captured.fingerprint(self.verdict.as_ref().unwrap_or(&message))));
        let printed = self.captured.printed();
        Finished { seconds: Some(seconds), detail, fingerprint, printed, ..Finished::failed(id, message) }
    }
}
