//! What a runner gives to a crew, and gets from it.

use std::path::Path;

use common::Exit;
use plan::Planned;
use results::journal::{Finished, JournalEntry};
use serde_json::{Map, Value};

use crate::captured::Captured;

/// A runner's part in a crew.
pub trait CrewHandler {
    /// Cuts `tests` into units. One worker runs all of a unit, in order.
    fn units<'a>(&self, tests: &[&'a Planned]) -> Vec<Vec<&'a Planned>> {
        plan::units_of(tests.iter().copied(), |test| test.group.as_deref())
    }

    /// How many tests from the start of `rest_of_unit` are one task, with one output and the sum of their timeouts.
    fn tests_in_next_task(&self, _rest_of_unit: &[&Planned]) -> usize {
        1
    }

    /// What a task gets besides the variables that all tasks do.
    fn variables(&self, _first: &Planned) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// A result for each of a task's `tests`.
    fn results(&self, tests: &[&Planned], answer: Answer) -> Vec<Finished>;

    /// For an event that only this runner knows.
    fn entries(&self, _event: &[u8]) -> Option<JournalEntry> {
        None
    }
}

/// What a worker has said of a task.
pub struct Answer<'d> {
    /// With its peak, and failed if it has broken a limit or a pattern.
    pub result: Finished,
    /// What it printed, if the worker kept that, and the file that it is in.
    pub output: Option<(Captured, &'d Path)>,
    pub has_overrun: bool,
    /// The fields that only its runner knows.
    pub more: Map<String, Value>,
}

pub struct Crew<'c> {
    pub dir: &'c Path,
    pub workers: usize,
    /// Whether the workers know of every test that a claim may bring.
    pub may_claim: bool,
    pub handler: &'c dyn CrewHandler,
}

pub struct Ending {
    /// The launcher's status; or 1 if a deputy had to end a worker, which says nothing about the launcher.
    pub exit: Exit,
    /// Whether any worker has appeared.
    pub had_workers: bool,
}
