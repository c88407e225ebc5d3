//! The runs that have begun and not ended: what they are at, and whether they live.

use std::collections::HashSet;

use plan::config::distinct;

use super::facts::{Facts, LeaseHolder, Recorded};
use crate::journal::JournalEntry;

/// A run of a shard that has recorded no end, or a session that nobody has closed.
#[derive(Clone, Copy, Debug)]
pub struct OpenRun<'a> {
    pub recorded: &'a Recorded,
    /// `None` if nobody has looked at its lease.
    pub is_alive: Option<bool>,
}

impl Facts {
    pub fn open_runs(&self) -> Vec<OpenRun<'_>> {
        let events = self.queues.iter().flat_map(|log| &log.events);
        let closed: HashSet<&str> = events.filter(|it| it.change.closing().is_some()).map(|it| &*it.session).collect();
        let open = self.runs.iter().filter(|it| match it.run.shard {
            Some(_) => it.run.end.is_none(),
            None => !closed.contains(&*it.run.id),
        });
        let is_alive = |it: &Recorded| self.liveness.is_alive.get(&LeaseHolder::of(&it.run)).copied();
        open.map(|recorded| OpenRun { recorded, is_alive: is_alive(recorded) }).collect()
    }
}

impl<'a> OpenRun<'a> {
    pub fn is_dead(&self) -> bool {
        self.is_alive == Some(false)
    }

    /// The tests that it has started and not ended.
    pub fn tests_in_flight(&self) -> HashSet<&'a str> {
        let mut started = HashSet::new();
        for entry in &self.recorded.entries {
            if let JournalEntry::Start(id) = entry {
                started.insert(id.as_str());
            } else if let Some(finished) = entry.finished() {
                started.remove(&*finished.id);
            }
        }
        started
    }
}

/// What has become of a shard that has these open runs, as a clause; `None` if no lease was looked at.
pub(super) fn describe(runs: &[OpenRun]) -> Option<String> {
    let hosts = |is_alive: bool| {
        let hosts = distinct(runs.iter().filter(|it| it.is_alive == Some(is_alive)).map(|it| &*it.recorded.run.host));
        (!hosts.is_empty()).then(|| hosts.join(", "))
    };
    match (hosts(true), hosts(false)) {
        (Some(live), None) => Some(format!("it still runs on {live}")),
        (Some(live), Some(dead)) => Some(format!("it still runs on {live}, but an agent's lease on {dead} has lapsed")),
        (None, Some(dead)) if runs.iter().all(OpenRun::is_dead) => {
            Some(format!("it is dead, since its lease on {dead} has lapsed"))
        }
        (None, _) => None,
    }
}
