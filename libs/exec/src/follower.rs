//! For a process that runs several tests, and says in its output when each starts and ends.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use common::Exit;
use results::Outcome;
use results::journal::JournalEntry;

use crate::context::RunContext;

pub type SharedFollower = Arc<Mutex<Box<dyn Follower>>>;

pub trait Follower: Send {
    /// Takes the next line of either stream.
    fn line(&mut self, line: &[u8]);

    /// When a test last started or ended. The timeout counts from there.
    fn since(&self) -> Instant;

    /// What it has learned since the last call.
    fn take_entries(&mut self) -> Vec<JournalEntry>;

    /// The process has ended; by a timeout of ours, if `expiry` says which. Gives the places, among its tests, of
    /// those that another process is to run. They are never all.
    fn end(&mut self, exit: Exit, expiry: Option<&str>) -> Vec<usize>;
}

/// Records what a process's output has told, and says whether all of it is good.
pub fn record(entries: Vec<JournalEntry>, run: &mut dyn RunContext) -> bool {
    let mut is_good = entries.iter().all(|entry| entry.problem().is_none());
    for failure in entries.iter().filter_map(JournalEntry::finished).filter(|it| it.outcome == Outcome::Failed) {
        log::error!("{} failed: {}", failure.id, failure.message);
        is_good = false;
    }
    if !entries.is_empty() {
        run.record(entries);
    }
    is_good
}
