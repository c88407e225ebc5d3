//! A run's part in its stage's `max_failures`.

use common::Error;
use results::failure_limit::{self, FailureMark};
use results::journal::Run;
use results::ledger::Ledger;

use super::task::Task;

pub struct FailureCount<'a> {
    task: Task<'a>,
    /// The next that this run would leave.
    mark: FailureMark,
    /// The shard, or the stage, in whose name `on_failure` cancels.
    cause: String,
    own: usize,
    to_retry: usize,
    of_others: usize,
    /// Whether the stage has stopped, and failures of this run are among the reasons.
    pub is_to_blame: bool,
}

impl<'a> FailureCount<'a> {
    pub fn new(task: Task<'a>, run: &Run) -> Self {
        let mark = FailureMark { round: run.round, attempt: run.attempt, number: 0, run: run.name() };
        let cause = run.shard.clone().unwrap_or_else(|| run.stage.to_string());
        Self { task, mark, cause, own: 0, to_retry: 0, of_others: 0, is_to_blame: false }
    }

    /// Tells the other runs of our failures, and learns of theirs if `is_due`. Says why the stage stops, if it does.
    /// Storage that does not answer is asked again next time.
    pub fn look(&mut self, ledger: &Ledger, is_due: bool) -> Option<String> {
        let (build, recipe) = (self.task.build, &self.task.stage.recipe);
        let limit = recipe.max_failures? as usize;
        let before = self.own;
        (self.own, self.to_retry) = ledger.count_failures(recipe.retries);
        if is_due || self.own != before {
            while self.mark.number < self.own.min(limit) && build.add_failure_mark(recipe, &self.mark).is_ok() {
                self.mark.number += 1;
            }
            // A runner's own retry has cleared a failure.
            while self.mark.number > self.own {
                self.mark.number -= 1;
                let _ = build.remove_failure_mark(recipe, &self.mark);
            }
            if let Ok(mut marks) = build.failure_marks(recipe) {
                marks.retain(|mark| mark.run != self.mark.run);
                self.of_others = failure_limit::count(&marks, self.mark.round, self.mark.attempt);
            }
        }
        let reason = failure_limit::reason_to_stop(recipe, self.own + self.of_others)?;
        if self.own > 0 && !std::mem::replace(&mut self.is_to_blame, true) {
            self.task.on_failure(&self.cause).unwrap_or_else(|error: Error| error.log());
        }
        Some(reason)
    }

    /// Whether the retries that are to come could stop the stage, so that they should not wait behind new tests.
    pub fn awaits_retries(&self) -> bool {
        let failures = self.own + self.of_others + self.to_retry;
        self.to_retry > 0 && failure_limit::reason_to_stop(&self.task.stage.recipe, failures).is_some()
    }
}
