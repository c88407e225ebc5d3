//! Failures, folded by cause: a licence server that is down is one item, and not five hundred.

use std::collections::HashMap;
use std::rc::Rc;

use serde::Serialize;

use super::logs::{self, LogErrors};

/// This many failures, and the first of this many causes, keep their evidence. Memory must not grow with output.
const MOST_DETAILED: usize = 1000;

#[derive(Default)]
pub struct Failures {
    pub all: Vec<Failure>,
    /// For each cause its places in `all`, in order of first appearance.
    pub causes: Vec<Vec<usize>>,
    known: HashMap<String, usize>,
}

#[derive(Serialize)]
pub struct Failure {
    pub id: String,
    pub message: String,
    pub shard: String,
    /// Failures with one cause have one number.
    pub cause: usize,
    /// False for a step, or for what failed outside any test; `id` is then the shard's name.
    pub is_test: bool,
    #[serde(flatten)]
    pub evidence: Evidence,
}

#[derive(Default, Serialize)]
pub struct Evidence {
    pub detail: String,
    pub reproduce: Option<String>,
    #[serde(serialize_with = "each_log")]
    pub logs: Vec<Rc<LogErrors>>,
}

fn each_log<S: serde::Serializer>(logs: &[Rc<LogErrors>], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(logs.iter().map(|log| &**log))
}

/// A failure as it was reported. It has no id if it is a whole shard's.
pub struct Reported<'a> {
    pub id: Option<&'a str>,
    pub shard: &'a str,
    pub message: &'a str,
    pub detail: &'a str,
}

impl Failures {
    /// `more` gives the command that reproduces it, and its logs.
    pub fn add(&mut self, failure: Reported, more: impl FnOnce() -> (Option<String>, Vec<Rc<LogErrors>>)) {
        let Reported { id, shard, message, detail } = failure;
        let count = self.causes.len();
        let cause = *self.known.entry(signature(id.unwrap_or(shard), message, detail)).or_insert(count);
        self.causes.resize_with(self.known.len(), Vec::new);
        self.causes[cause].push(self.all.len());
        let evidence = (self.all.len() < MOST_DETAILED || (cause == count && count < MOST_DETAILED)).then(|| {
            let (reproduce, logs) = more();
            Evidence { detail: detail.to_owned(), reproduce, logs }
        });
        self.all.push(Failure {
            id: id.unwrap_or(shard).to_owned(),
            message: message.to_owned(),
            shard: shard.to_owned(),
            cause,
            is_test: id.is_some(),
            evidence: evidence.unwrap_or_default(),
        });
    }
}

/// Equal for failures that most likely have one cause.
fn signature(id: &str, message: &str, detail: &str) -> String {
    let headline = message.lines().next().unwrap_or_default().trim();
    let last = detail.lines().rev().find(|line| !line.trim().is_empty());
    let lower = headline.to_ascii_lowercase();
    let bare = lower.strip_prefix("assertionerror").map_or(&*lower, |rest| rest.trim_start_matches([':', ' ']));
    // An assertion's numbers are its whole content. Its place, with which pytest ends a traceback, tells more.
    if bare.starts_with("assert") || (bare.is_empty() && !lower.is_empty()) {
        return format!("{}\n{}", masked(id, headline), last.unwrap_or(headline));
    }
    // "exited with status 1" and the like say nothing, so the output has to.
    let words = lower.split(|c: char| !c.is_ascii_alphabetic());
    if words.clone().any(|word| word.starts_with("exit")) || words.filter(|word| !word.is_empty()).count() < 3 {
        let telling = detail.lines().find(|line| logs::is_error(line)).or(last.filter(|_| lower.contains("exit")));
        return format!("{}\n{}", masked(id, headline), masked(id, telling.unwrap_or_default()));
    }
    masked(id, headline)
}

/// `line` without what differs from one test to the next: the test's name, numbers, addresses and scratch paths.
fn masked(id: &str, line: &str) -> String {
    let name = id.rsplit("::").next().unwrap_or(id);
    let is_named = |word: &str| {
        let word = word.trim_matches(|c: char| "'\"`:,.()".contains(c));
        word == id || word == name
    };
    let mut shape = String::new();
    for word in line.split_whitespace() {
        if is_named(word) || word.contains("/tmp/") {
            shape.push('*');
        } else {
            for part in word.split_inclusive(|c: char| !c.is_ascii_alphanumeric()) {
                let is_number = part.starts_with(|c: char| c.is_ascii_digit());
                shape.push_str(if is_number { "#" } else { part });
            }
        }
        shape.push(' ');
    }
    shape
}

#[cfg(test)]
mod tests {
    use super::*;

    fn are_one(a: (&str, &str), b: (&str, &str)) -> bool {
        signature("t.py::a", a.0, a.1) == signature("t.py::b", b.0, b.1)
    }

    #[test]
    fn one_cause_is_seen_through_names_numbers_and_places() {
        assert!(are_one(("no licence for a after 31s", "t.py:1"), ("no licence for b after 2s", "t.py:9")));
        assert!(are_one(("cannot open /tmp/x1y/a.bit", ""), ("cannot open /tmp/qq/b.bit", "")));
        assert!(are_one(("assert 1 == 2", "t.py:7: AssertionError"), ("assert 3 == 4", "t.py:7: AssertionError")));
        assert!(are_one(("exited with 1", "a\nERROR: no board\nbye a"), ("exited with 1", "ERROR: no board")));
    }

    #[test]
    fn different_causes_stay_apart() {
        assert!(!are_one(("no module named foo", ""), ("no module named bar", "")));
        assert!(!are_one(("assert 1 == 2", ""), ("assert 3 == 4", "")));
        assert!(!are_one(("assert False", "t.py:7: AssertionError"), ("assert False", "t.py:9: AssertionError")));
        assert!(!are_one(("exited with 1", "disk full"), ("exited with 1", "timing not met")));
    }
}
