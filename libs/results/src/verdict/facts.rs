//! What a verdict is made from.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use common::delays::Delay;
use common::names::Name;
use plan::{Plan, Rerun};

use crate::failure_limit::FailureMark;
use crate::journal::{Cancellation, JournalEntry, Run};
use crate::queue::Event;

/// Everything in a build directory.
#[derive(Debug, Default)]
pub struct Facts {
    pub plans: Vec<Plan>,
    pub reruns: Vec<Rerun>,
    pub runs: Vec<Recorded>,
    pub queues: Vec<QueueLog>,
    /// Those that have not been lifted.
    pub cancellations: Vec<Cancellation>,
    /// Of each stage that has `max_failures`.
    pub failure_marks: BTreeMap<Name, Vec<FailureMark>>,
    pub liveness: Liveness,
}

impl Facts {
    /// Whether a failure of `run` has counted towards `max_failures`.
    pub fn has_failure_mark(&self, run: &Run) -> bool {
        let is_of_run = |it: &FailureMark| (it.round, it.attempt) == (run.round, run.attempt) && it.run == run.name();
        self.failure_marks.get(&run.stage).is_some_and(|marks| marks.iter().any(is_of_run))
    }
}

/// Something that shows that it is alive by keeping a lease.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LeaseHolder {
    /// Whichever `shard-plan run` holds the lock of the shard with this name.
    Shard(String),
    /// The agent's session with this id.
    Session(String),
}

impl LeaseHolder {
    pub fn of(run: &Run) -> Self {
        run.shard.clone().map_or_else(|| Self::Session(run.id.clone()), Self::Shard)
    }
}

/// What the last look at some leases found. It says nothing of the others.
#[derive(Debug, Default)]
pub struct Liveness {
    pub is_alive: BTreeMap<LeaseHolder, bool>,
}

impl Liveness {
    pub fn is_known_alive(&self, holder: &LeaseHolder) -> bool {
        self.is_alive.get(holder) == Some(&true)
    }

    pub fn is_known_dead(&self, holder: &LeaseHolder) -> bool {
        self.is_alive.get(holder) == Some(&false)
    }
}

#[derive(Debug)]
pub struct Recorded {
    pub run: Run,
    pub entries: Vec<JournalEntry>,
    /// In the order of their starts.
    pub delays: Vec<Delay>,
    /// Holds the tool logs that it kept, if it exists.
    pub logs: PathBuf,
    /// A stage that it needs, and that had a run end in the same build directory only after it had begun.
    pub overtaken_by: Option<Name>,
}

/// One round of one stage that agents of `work` have a part in.
#[derive(Debug)]
pub struct QueueLog {
    pub stage: Name,
    pub round: u32,
    /// The shards that are the queue's.
    pub shards: BTreeSet<String>,
    pub events: Vec<Event>,
}
