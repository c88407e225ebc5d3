//! All that a runner may ask of the run that started it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use common::{Exit, Result};
use plan::{Planned, Stage};
use results::admission::Room;
use results::journal::JournalEntry;
use sys::child::Spec;

use crate::memory::RunMemory;
use crate::program::Program;
use results::weigh::FailedCases;

/// Names the file in which a task may state metrics.
pub const METRICS: &str = "SHARDYARD_METRICS";
const CANCELLED_GRACE: Duration = Duration::from_millis(1500);

/// Why a run is stopped from outside.
#[derive(Clone, Debug, PartialEq)]
pub enum Stop {
    Signal(i32),
    Cancelled(String),
    TimedOut,
    /// Somebody took us for dead.
    Lost,
}

impl Stop {
    pub fn exit(&self) -> Exit {
        match self {
            Self::Signal(signal) => Exit::Signal(*signal),
            Self::Cancelled(_) => Exit::Cancelled,
            Self::TimedOut => Exit::Busy,
            Self::Lost => Exit::LeaseLost,
        }
    }

    /// Why the run counts as cancelled, if it does.
    pub fn reason(&self) -> Option<String> {
        match self {
            Self::Signal(signal) => Some(format!("it was stopped by signal {signal}")),
            Self::Cancelled(reason) => Some(reason.clone()),
            Self::TimedOut => None,
            Self::Lost => Some("its lease was revoked, since it had been silent for too long".to_owned()),
        }
    }

    pub fn grace(&self) -> Duration {
        if matches!(self, Self::Cancelled(_) | Self::Lost) { CANCELLED_GRACE } else { sys::child::GRACE }
    }
}

/// What one start of a runner is to do.
#[derive(Clone, Copy)]
pub struct Call<'a, 'c> {
    pub stage: &'a Stage,
    pub program: &'c Program,
    /// In running order, and never empty.
    pub tests: &'c [&'a Planned],
}

impl Call<'_, '_> {
    pub fn workers(&self) -> usize {
        self.stage.recipe.workers as usize
    }
}

/// Where one call of the runner finds its list and leaves its reports.
pub struct CallPaths {
    pub tests: PathBuf,
    pub results: PathBuf,
}

pub trait RunContext<'a> {
    fn record(&mut self, entries: Vec<JournalEntry>);

    /// Makes `path` another name for this call's journal, so that what a runner writes there is kept even if we are
    /// killed. Across file systems it is a file of its own, and [`RunContext::record`] copies what is read from it.
    fn lend_journal(&mut self, path: &Path) -> Result<()>;

    /// The cases that failed in the reports of this run's earlier calls.
    fn failed_cases(&mut self) -> &mut FailedCases;

    /// More tests for the current call, which has `idle` free workers, and `room` if the stage has `memory`.
    fn more(&mut self, idle: usize, room: Option<Room>) -> Result<Vec<&'a Planned>>;

    /// `None` unless the run reuses or records.
    fn reuse(&mut self) -> Option<&mut reuse::RunReuse<'a>>;

    /// Records those of `tests` that are reused, and gives the others. A claim has done this, if it could.
    fn without_reusable(&mut self, tests: &[&'a Planned]) -> Vec<&'a Planned>;

    /// Makes `tests`, or else all of the call, run again unwatched. `what` they have tried is a clause.
    fn take_back(&mut self, tests: Option<&[&'a Planned]>, what: &str);

    /// Call it before `test` starts, with its own variables, and with its `$SHARDYARD_METRICS` if it has one to itself.
    fn expect_metrics(&mut self, test: &Planned, variables: Vec<(&'static str, OsString)>, file: Option<PathBuf>);

    fn memory(&self) -> &RunMemory;

    /// All that [`RunContext::more`] may yet give, for a runner that collects once.
    fn candidates(&self) -> Vec<&'a Planned>;

    /// Looks for a reason to stop. Call it often.
    fn must_stop(&mut self) -> Option<Stop>;

    /// Whether a reason to stop has been found.
    fn is_stopped(&self) -> bool;

    /// Whether a command that has ended with `exit` was stopped from outside, so that its status says nothing.
    /// Ask also after status 0, with which a command may answer a signal.
    fn was_stopped(&mut self, exit: Exit, is_lost: bool) -> bool;

    /// Writes the list of a call's tests, and creates a directory for its reports.
    fn paths(&mut self, tests: &[&Planned]) -> Result<CallPaths>;

    /// Creates a directory for the reports of this call's process `number` alone.
    fn own_results(&self, number: usize) -> Result<PathBuf>;

    /// What every command of a call gets.
    fn variables(&self, paths: &CallPaths) -> Vec<(&'static str, OsString)>;

    /// Gives a command the run's variables, and ties it to the run's leases.
    fn with_run_environment(&self, spec: Spec, paths: &CallPaths) -> Spec;
}
