//! A step, as a task of the pool: shell text with no tests, which runs once, or once for each of its seeds.

use std::cell::Cell;

use common::{Exit, Result};
use exec::pool::{self, Ended, Process, ProcessHandler};
use exec::{Call, RunContext};
use results::Outcome;
use results::journal::{Finished, JournalEntry};
use sys::child::Spec;

use crate::runner::Runner;

pub struct Step;

impl Runner for Step {
    fn name(&self) -> &'static str {
        "step"
    }

    fn run<'a>(&self, call: Call<'a, '_>, run: &mut dyn RunContext<'a>) -> Result<Exit> {
        let status = Status(Cell::new(Exit::Done));
        pool::run(&status, call, run).map(|_| status.0.get())
    }

    fn means_failed_tests(&self, _: Exit) -> bool {
        true
    }
}

/// Of the last task that has failed.
struct Status(Cell<Exit>);

impl ProcessHandler for Status {
    fn command(&self, call: Call, _: &Process) -> Result<Spec> {
        Ok(call.program.with(&[]))
    }

    fn gives_our_input(&self) -> bool {
        true
    }

    fn record(&self, process: &Process, ended: &Ended, run: &mut dyn RunContext) -> Result<bool> {
        let task = process.tests[0];
        let mut result = ended.result_by_exit_status(&task.id);
        let is_good = result.outcome != Outcome::Failed;
        if let Some((exit, how)) = ended.failure() {
            self.0.set(exit);
            let seed = task.seed.map(|seed| format!(" with SHARDYARD_SEED={seed}")).unwrap_or_default();
            result = Finished { message: format!("the step{seed} {how}"), ..result };
        }
        run.record(vec![JournalEntry::Result(result)]);
        Ok(is_good)
    }
}
