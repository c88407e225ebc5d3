//! Where a run's tests come from.

use std::collections::VecDeque;

use common::Result;
use plan::Planned;
use plan::config::Recipe;
use results::admission::Room;
use runners::Runner;
use sys::child::Spec;

use super::conclusion::RunConclusion;

const MOST_PIECES: usize = 200;

/// What a free runner can say about its next claim.
#[derive(Clone, Copy, Default)]
pub struct ClaimRequest {
    pub idle: usize,
    /// The seconds that starting the runner costs, if another claim needs that.
    pub start_up: f64,
    /// Estimated time over real time, so far.
    pub pace: Option<f64>,
    pub room: Option<Room>,
}

pub trait Supply<'a> {
    /// The next tests, in running order; none if there are no more for this run.
    fn more(&mut self, request: ClaimRequest) -> Result<Vec<&'a Planned>>;

    /// All that [`Supply::more`] may yet give, for a runner that collects once.
    fn candidates(&self) -> Vec<&'a Planned> {
        Vec::new()
    }

    /// Whether the tests come from a queue, so that `timeout` counts from each claim.
    fn is_queue(&self) -> bool {
        true
    }

    /// Called every so often. Says whether others have taken this run for dead.
    fn is_lost(&mut self) -> bool {
        false
    }

    fn guard(&self, spec: Spec) -> Spec {
        spec
    }

    /// The seconds spent on a queue.
    fn coordination(&self) -> Option<f64> {
        None
    }

    /// Called once the run's end is recorded.
    fn close(&mut self, _: &RunConclusion) -> Result<()> {
        Ok(())
    }
}

/// A shard's tests.
pub struct FixedList<'a> {
    /// What is left, in pieces that are given whole.
    pieces: VecDeque<Vec<&'a Planned>>,
}

impl<'a> FixedList<'a> {
    /// Retries wait until the runner has run all that it was given. So where they count towards `max_failures`, a runner
    /// that can ask for more gets a few units at a time.
    pub fn new(tests: &[&'a Planned], recipe: &Recipe, runner: &dyn Runner) -> Self {
        if recipe.max_failures.is_none() || recipe.retries == 0 || !runner.takes_claims_while_running() {
            return Self { pieces: [tests.to_vec()].into() };
        }
        let units = plan::units_of(tests.iter().copied(), |test| test.group.as_deref());
        Self { pieces: units.chunks(units.len().div_ceil(MOST_PIECES).max(1)).map(<[_]>::concat).collect() }
    }
}

impl<'a> Supply<'a> for FixedList<'a> {
    fn more(&mut self, request: ClaimRequest) -> Result<Vec<&'a Planned>> {
        Ok(self.pieces.drain(..request.idle.max(1).min(self.pieces.len())).flatten().collect())
    }

    fn candidates(&self) -> Vec<&'a Planned> {
        self.pieces.iter().flatten().copied().collect()
    }

    fn is_queue(&self) -> bool {
        false
    }
}
