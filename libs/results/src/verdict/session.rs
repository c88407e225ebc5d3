//! How the agents of `work` stand, by the queue's log.

use std::collections::HashMap;

use serde::Serialize;

use super::facts::{Facts, LeaseHolder, Recorded};
use super::judgement::Verdict;
use crate::journal::Run;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SessionState {
    Unfinished,
    Finished,
    Cancelled,
    Died,
}

impl std::fmt::Display for SessionState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(["unfinished", "finished", "cancelled", "died"][*self as usize])
    }
}

/// One agent's work on one stage, from its first claim until it leaves.
pub struct Session<'a> {
    pub run: &'a Run,
    pub state: SessionState,
    pub claims: usize,
}

impl Session<'_> {
    pub fn seconds(&self) -> Option<f64> {
        self.run.end.as_ref().map(|end| end.seconds)
    }

    /// Its time on the queue, and not on tests.
    pub fn coordination_seconds(&self) -> Option<f64> {
        self.run.end.as_ref()?.coordination_seconds
    }
}

impl Facts {
    pub fn session<'a>(&self, recorded: &'a Recorded) -> Session<'a> {
        let run = &recorded.run;
        let logs = self.queues.iter().filter(|log| log.stage == run.stage);
        let events = || logs.clone().flat_map(|log| &log.events).filter(|event| event.session == run.id);
        let state = match events().find_map(|event| event.change.closing()) {
            Some(closing) if closing.died => SessionState::Died,
            _ if run.end.as_ref().is_some_and(|end| end.cancelled.is_some()) => SessionState::Cancelled,
            Some(_) => SessionState::Finished,
            None if self.liveness.is_known_dead(&LeaseHolder::of(run)) => SessionState::Died,
            None => SessionState::Unfinished,
        };
        Session { run, state, claims: events().filter(|event| event.change.closing().is_none()).count() }
    }
}

impl<'a> Verdict<'a> {
    /// The sessions of its platforms, oldest first, each with the tests whose final result is its own.
    pub fn sessions(&self, facts: &'a Facts) -> Vec<(Session<'a>, Vec<&'a str>)> {
        let mut kept: HashMap<&str, Vec<&str>> = HashMap::new();
        for test in self.shards.iter().flat_map(|shard| &shard.tests) {
            if let Some(recorded) = test.run.filter(|it| it.run.shard.is_none()) {
                kept.entry(&recorded.run.id).or_default().push(&test.planned.id);
            }
        }
        let is_shown = |run: &Run| run.shard.is_none() && self.platforms.iter().any(|it| *it.name == run.platform);
        let mut shown: Vec<&Recorded> = facts.runs.iter().filter(|it| is_shown(&it.run)).collect();
        shown.sort_by(|a, b| a.run.started.total_cmp(&b.run.started));
        shown.into_iter().map(|it| (facts.session(it), kept.remove(&*it.run.id).unwrap_or_default())).collect()
    }
}
