//! A project's own `command`, which runs the whole list and leaves JUnit reports.

use std::time::Duration;

use common::{Exit, Result};

use crate::exchange::Tail;
use crate::matching::Matcher;
use crate::patterns::Patterns;
use crate::process::supervise;
use crate::pytest::events::deaths_outside_tests;
use crate::pytest::rules::judged_entries;
use crate::reports;
use crate::runner::{Call, Runner};
use crate::supervisor::Supervisor;

pub struct Custom;

impl Runner for Custom {
    fn name(&self) -> &'static str {
        "none"
    }

    fn run<'a>(&self, call: Call<'a, '_>, run: &mut dyn Supervisor<'a>) -> Result<Exit> {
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
            reports::record_list(run, tests, exit, &paths.results, |case| matcher.find(case));
        } else if !run.is_stopped() {
            run.record(deaths_outside_tests(&told, exit));
        }
        Ok(exit)
    }
}
