//! Failures, folded by cause: a licence server that is down is one item, and not five hundred.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use history::precedents::{Label, Origin};
use reports::cause::{self, Explanation, Seed};
use results::excuse::Excuse;
use results::reuse::FAILED_AUDIT;
use serde::Serialize;

use super::leads::Leads;
use super::logs::{Concerning, LogErrors};

/// This many failures, and the first of this many causes, keep their evidence. Memory must not grow with output.
const MOST_DETAILED: usize = 1000;
/// Of those that caused one failure.
const MOST_LINES: usize = 10;

#[derive(Default)]
pub struct Failures {
    pub all: Vec<Failure>,
    /// For each cause its places in `all`, in order of first appearance.
    pub causes: Vec<Vec<usize>>,
    known: HashMap<String, usize>,
    /// Those that are shown together: one cause, and one [`Failure::rank`].
    groups: HashSet<(usize, (bool, Label))>,
}

#[derive(Serialize)]
pub struct Failure {
    pub id: String,
    pub message: String,
    pub shard: String,
    pub seed: Option<u32>,
    /// Failures with one cause have one number.
    pub cause: usize,
    /// False for a step, or for what failed outside any test; `id` is then the shard's name.
    pub is_test: bool,
    #[serde(flatten)]
    pub origin: Origin,
    pub excused: bool,
    pub excused_by: Option<Excuse>,
    /// The test could have been reused.
    pub audit: bool,
    #[serde(flatten)]
    pub evidence: Evidence,
    #[serde(flatten)]
    pub leads: Leads,
}

impl Failure {
    /// Lowest for what most needs a look: not excused, and new.
    pub fn rank(&self) -> (bool, Label) {
        (self.excused, self.origin.history)
    }
}

#[derive(Default, Serialize)]
pub struct Evidence {
    /// The lines that caused it, from its output or its own logs.
    pub cause_lines: Vec<String>,
    pub detail: String,
    pub reproduce: Option<String>,
    #[serde(serialize_with = "each_log")]
    pub logs: Vec<Rc<LogErrors>>,
}

impl Evidence {
    /// The lines that caused the failure, and then its `message`, with at most `most` lines of each.
    pub fn lead(&self, message: &str, most: usize) -> String {
        let lines = self.cause_lines.iter().map(|line| &**line).take(most);
        let is_new = |line: &&str| !self.cause_lines.iter().take(most).any(|known| known == line.trim());
        lines.chain(message.lines().take(most).filter(is_new)).collect::<Vec<_>>().join("\n")
    }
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
    pub seed: Option<u32>,
    pub logs: Concerning,
    pub origin: Origin,
    pub excuse: Option<Excuse>,
    pub is_audit: bool,
}

impl Failures {
    pub fn add(&mut self, failure: Reported, reproduce: impl FnOnce(Option<&Seed>) -> Option<String>) {
        let Reported { id, shard, seed, message, detail, logs, origin, excuse, is_audit } = failure;
        let (Explanation { mut lines, signature, seed: told, .. }, logs) =
            explain(id.unwrap_or(shard), message, detail, logs);
        lines.truncate(MOST_LINES);
        let count = self.causes.len();
        let cause = *self.known.entry(signature).or_insert(count);
        self.causes.resize_with(self.known.len(), Vec::new);
        self.causes[cause].push(self.all.len());
        let is_first = self.groups.insert((cause, (excuse.is_some(), origin.history)));
        let evidence =
            (self.all.len() < MOST_DETAILED || (is_first && self.groups.len() <= MOST_DETAILED)).then(|| Evidence {
                cause_lines: lines,
                detail: detail.to_owned(),
                reproduce: reproduce(told.as_ref()),
                logs,
            });
        self.all.push(Failure {
            id: id.unwrap_or(shard).to_owned(),
            message: match is_audit {
                true => format!("{message}\nIt failed its audit: {FAILED_AUDIT}.").trim_start().to_owned(),
                false => message.to_owned(),
            },
            shard: shard.to_owned(),
            seed: seed.or_else(|| told.filter(|it| !matches!(it, Seed::Vunit(_)))?.digits().parse().ok()),
            cause,
            is_test: id.is_some(),
            origin,
            excused: excuse.is_some(),
            excused_by: excuse,
            audit: is_audit,
            evidence: evidence.unwrap_or_default(),
            leads: Leads::default(),
        });
    }
}

/// By the failure's output, or else by its own logs; and the logs that are worth showing.
fn explain(id: &str, message: &str, detail: &str, concerning: Concerning) -> (Explanation, Vec<Rc<LogErrors>>) {
    let Concerning { mut logs, are_own } = concerning;
    let mut explanation = cause::explain(id, message, detail);
    let says_something = explanation.causes.iter().any(|it| it.says_something);
    if says_something {
        logs.retain(|log| log.has_error());
    }
    if let Some(log) = logs.first().filter(|_| are_own && !(explanation.has_error && says_something)) {
        let errors = log.errors.iter().map(|error| &*error.text);
        let end = log.end.iter().map(|line| &**line);
        let lines: Vec<&str> = detail.lines().chain([cause::GAP]).chain(errors).chain(end).collect();
        explanation = cause::explain(id, message, &lines.join("\n"));
    }
    (explanation, logs)
}
