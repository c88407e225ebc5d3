//! `fail_patterns` and `pass_patterns`, matched as output streams by, in constant memory.

pub mod plain_text;
mod simulators;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use common::{Error, Result};
use plan::expression::Expression;
use plan::rules::TestRules;

use self::plain_text::PlainText;

/// Of a line that is kept for the report, in characters.
const LONGEST_KEPT: usize = 500;

fn compile(text: &str) -> Result<Expression> {
    Expression::new(text).map_err(|why| Error::bad_input(format!("the pattern {text:?}: {why}")))
}

/// The first line that one of `patterns` matches, after where it starts.
fn first_match(patterns: &[Expression], text: &PlainText) -> Option<(usize, String)> {
    let hits = patterns.iter().filter_map(|pattern| text.hits(pattern).next());
    hits.map(|hit| (hit.start, shorten(hit.line, hit.column))).min()
}

/// A line as the report keeps it. Of a long one, the part around the byte `at`.
pub fn shorten(line: &str, at: usize) -> String {
    let start = if at < LONGEST_KEPT / 2 { 0 } else { line.floor_char_boundary(at - LONGEST_KEPT / 5) };
    common::escape::printable(&line[start..].trim().chars().take(LONGEST_KEPT).collect::<String>())
}

/// A stage's patterns, compiled. The default has none.
#[derive(Clone, Default)]
pub struct Patterns {
    fail: Arc<[Expression]>,
    pass: Arc<[Expression]>,
    simulator_errors: Arc<[Expression]>,
}

impl Patterns {
    pub fn of(rules: &TestRules) -> Result<Self> {
        let compile_all = |texts: &[String]| texts.iter().map(|text| compile(text)).collect::<Result<_>>();
        Ok(Self {
            fail: compile_all(&rules.fail_patterns)?,
            pass: compile_all(&rules.pass_patterns)?,
            ..Self::default()
        })
    }

    /// For a command that has no runner to judge it, and whose status a simulator may leave at 0.
    pub fn of_bare_command(rules: &TestRules) -> Result<Self> {
        let are_wanted = rules.fail_patterns.is_empty() && !rules.ignores_simulator_errors;
        let simulator_errors = simulators::ERRORS.iter().filter(|_| are_wanted).map(|text| compile(text));
        Ok(Self { simulator_errors: simulator_errors.collect::<Result<_>>()?, ..Self::of(rules)? })
    }

    pub fn is_empty(&self) -> bool {
        self.fail.is_empty() && self.pass.is_empty()
    }

    /// For one test's output.
    pub fn matcher(&self) -> Matcher {
        Matcher {
            patterns: self.clone(),
            failing_line: None,
            simulator_error: None,
            unmatched: (0..self.pass.len()).collect(),
        }
    }
}

#[derive(Clone, Default)]
pub struct Matcher {
    patterns: Patterns,
    failing_line: Option<String>,
    simulator_error: Option<String>,
    /// The places of the `pass_patterns` that no line has matched yet.
    unmatched: Vec<usize>,
}

impl Matcher {
    /// Takes a line, with or without its line break. Many whole lines at once are taken too, and much more quickly.
    pub fn line(&mut self, line: &[u8]) {
        self.lines(&PlainText::new(if line.is_empty() { b"\n" } else { line }));
    }

    pub fn lines(&mut self, lines: &PlainText) {
        if self.failing_line.is_none() {
            self.failing_line = first_match(&self.patterns.fail, lines).map(|(_, line)| line);
            self.unmatched.retain(|&at| lines.hits(&self.patterns.pass[at]).next().is_none());
        }
        if self.simulator_error.is_none() {
            let first = first_match(&self.patterns.simulator_errors, lines);
            self.simulator_error = first.map(|(start, line)| icarus_error(lines, start, &line).unwrap_or(line));
        }
    }

    /// The first line that has matched one of `fail_patterns`.
    pub fn failing_line(&self) -> Option<&str> {
        self.failing_line.as_deref()
    }

    /// Why the test fails, if its output ends here.
    pub fn failure(&self) -> Option<String> {
        let missing = self.unmatched.first().map(|&at| self.patterns.pass[at].as_str());
        let failing = self.failing_line().map(|line| format!("printed a line that matches fail_patterns: {line}"));
        let reported = self.simulator_error.as_ref().map(|line| format!("printed a simulator's error: {line}"));
        failing.or(reported).or_else(|| Some(format!("printed no line that matches '{}' of pass_patterns", missing?)))
    }
}

/// The error that `line`, which begins at `start`, ends, if Icarus printed it.
fn icarus_error(lines: &PlainText, start: usize, line: &str) -> Option<String> {
    let marks = line.starts_with("Time: ").then(|| Expression::new("ERROR: |FATAL: ").expect("it is valid"))?;
    lines.hits(&marks).take_while(|hit| hit.start < start).last().map(|hit| shorten(hit.line, 0))
}
