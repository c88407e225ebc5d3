//! A project's own `command`, which runs the whole list and leaves JUnit reports.

use std::time::Duration;

use common::{Exit, Result};

use crate::pytest::events::deaths_outside_tests;
use crate::pytest::rules::judged_entries;
use crate::recording;
use crate::runner::Runner;
use exec::Call;
use exec::RunContext;
use exec::exchange::Tail;
use exec::patterns::Patterns;
use exec::process::supervise;
use reports::matching::Matcher;

pub struct Custom;

impl Runner for Custom {
    fn name(&self) -> &'static str {
        "none"
    }

    fn run<'a>(&self, call: Call<'a, '_>, run: &mut dyn RunContext<'a>) -> Result<Exit> {
        let tests = call.tests;
        let paths = run.paths(tests)?;
        // A carried copy of the pytest plug-in writes this.
        let (mut events, mut told) = (Tail::new(paths.results.join("events.jsonl")), Vec::new());
        let patterns = Patterns::of(&call.stage.recipe.rules)?;
        let spec = run.with_run_environment(call.program.with(&[]), &paths);
        let exit = supervise(run, spec, Duration::from_millis(200), |run| {
            let lines = events.read();
            told.extend(&lines);
            run.record(judged_entries(&lines, call.stage, &patterns, &paths.results));
            Ok(())
        })?;
        if told.is_empty() {
            let matcher = Matcher::new(tests.iter().map(|test| &*test.id));
            recording::record_list(run, tests, exit, &paths.results, |case| matcher.find(case));
        } else if !run.is_stopped() {
            run.record(deaths_outside_tests(&told, exit));
        }
        Ok(exit)
    }
}
