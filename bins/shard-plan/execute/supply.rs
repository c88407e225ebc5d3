//! Where a run's tests come from.

use common::Result;
use plan::Planned;
use sys::child::Spec;

use super::conclusion::RunConclusion;

/// What a free runner can say about its next claim.
#[derive(Clone, Copy, Default)]
pub struct ClaimRequest {
    pub idle: usize,
    /// The seconds that starting the runner costs, if another claim needs that.
    pub start_up: f64,
    /// Estimated time over real time, so far.
    pub pace: Option<f64>,
}

pub trait Supply<'a> {
    /// The next tests, in running order; none if there are no more for this run.
    fn more(&mut self, request: ClaimRequest) -> Result<Vec<&'a Planned>>;

    /// All that [`Supply::more`] may yet give, for a runner that collects once.
    fn candidates(&self) -> Vec<&'a Planned> {
        Vec::new()
    }

    /// Whether more tests may come than the first claim has.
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

/// A fixed list.
impl<'a> Supply<'a> for Vec<&'a Planned> {
    fn more(&mut self, _: ClaimRequest) -> Result<Vec<&'a Planned>> {
        Ok(std::mem::take(self))
    }

    fn is_queue(&self) -> bool {
        false
    }
}
