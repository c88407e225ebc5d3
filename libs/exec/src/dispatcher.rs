//! Gives a call's units to its free workers, as `results::admission` decides, and claims more when there is room.

use std::time::Instant;

use common::Result;
use plan::{Planned, Stage};
use results::admission::{Admission, Demand};

use crate::context::RunContext;

/// Tests that one worker runs in a row.
pub type Unit<'a> = Vec<&'a Planned>;
pub type Cut<'a, 'c> = &'c dyn Fn(&[&'a Planned]) -> Vec<Unit<'a>>;

pub struct Dispatcher<'a, 'c> {
    admission: Admission<Unit<'a>>,
    cut_into_units: Cut<'a, 'c>,
    workers: usize,
    began: Instant,
    /// The last claim gave nothing, and no unit has ended since.
    has_asked_in_vain: bool,
    is_drained: bool,
}

impl<'a, 'c> Dispatcher<'a, 'c> {
    pub fn new(
        stage: &Stage,
        tests: &[&'a Planned],
        workers: usize,
        cut_into_units: Cut<'a, 'c>,
        run: &dyn RunContext<'a>,
    ) -> Self {
        let (admission, began) = (Admission::new(run.memory().budget, workers), Instant::now());
        let mut new = Self { admission, cut_into_units, workers, began, has_asked_in_vain: false, is_drained: false };
        new.add(tests, run);
        if stage.recipe.order.is_inventory() && tests.iter().all(|test| test.setup.is_none()) {
            new.admission.put_in_best_order();
        }
        new
    }

    fn add(&mut self, tests: &[&'a Planned], run: &dyn RunContext<'a>) {
        let (memory, share) = (run.memory(), self.admission.share());
        let demand = |unit: &Unit| Demand::of(unit, share, |test| memory.budget.and(memory.needed_by(test)));
        self.admission.add((self.cut_into_units)(tests).into_iter().map(|unit| (demand(&unit), unit)));
    }

    /// Says that `worker` runs nothing.
    pub fn release(&mut self, worker: usize) {
        self.has_asked_in_vain &= !self.admission.end(worker);
    }

    /// What `worker` is to start now. `idle` has the bytes that each free worker holds, this one included.
    pub fn next(&mut self, worker: usize, idle: &[u64], run: &mut dyn RunContext<'a>) -> Result<Option<Unit<'a>>> {
        loop {
            let unit = self.admission.start(worker, plan::micros(self.began.elapsed().as_secs_f64()), idle);
            if unit.is_some() || self.is_drained || self.has_asked_in_vain || self.admission.waiting() >= self.workers {
                return Ok(unit);
            }
            let more = run.more(idle.len(), run.memory().budget.map(|_| self.admission.room()))?;
            self.has_asked_in_vain = more.is_empty();
            self.is_drained = more.is_empty() && self.admission.waiting() == 0;
            self.add(&more, run);
        }
    }

    /// Whether a unit can be given out with no further claim.
    pub fn has_waiting(&self) -> bool {
        self.admission.waiting() > 0
    }

    /// Whether every unit has been given out, and no more will come.
    pub fn is_drained(&self) -> bool {
        self.is_drained
    }
}
