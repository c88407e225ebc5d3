//! The runner `each`: one start of the command for each test.

use common::escape::shell;
use common::{Exit, Result};
use plan::Planned;
use plan::config::Source;
use plan::rules::Feature;
use sys::child::Spec;

use crate::recording;
use crate::runner::Runner;
use exec::Call;
use exec::RunContext;
use exec::pool::{self, Ended, Process, ProcessHandler};

pub struct Each;

impl Runner for Each {
    fn name(&self) -> &'static str {
        "each"
    }

    fn takes_claims_while_running(&self) -> bool {
        true
    }

    fn honours(&self) -> &'static [Feature] {
        Feature::ALL
    }

    fn run<'a>(&self, call: Call<'a, '_>, run: &mut dyn RunContext<'a>) -> Result<Exit> {
        pool::run(self, call, run)
    }

    fn reproduce(&self, tests: &[&Planned], _: &Source, command: Option<&str>) -> Option<String> {
        let command = common::shell::as_command(command?);
        let one = |test: &&Planned| {
            let seed = test.seed.map(|seed| format!("SHARDYARD_SEED={seed} ")).unwrap_or_default();
            format!("{seed}SHARDYARD_TEST={} {command}", shell(test.test_id()))
        };
        Some(tests.iter().map(one).collect::<Vec<_>>().join(" && "))
    }
}

impl ProcessHandler for Each {
    fn command(&self, call: Call, _: &Process) -> Result<Spec> {
        Ok(call.program.with(&[]))
    }

    fn record(&self, process: &Process, ended: &Ended, run: &mut dyn RunContext) -> Result<bool> {
        let finished = ended.result_by_exit_status(&process.tests[0].id);
        recording::record_one(run, ended.exit, finished, &process.results)
    }
}
