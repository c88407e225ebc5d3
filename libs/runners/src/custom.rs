//! A project's own `command`, which runs the whole list and leaves JUnit reports. If it carries the pytest plug-in, it is
//! a crew instead, which meets us among those reports.

use common::{Exit, Result};
use exec::crew::Crew;
use exec::{Call, RunContext};
use reports::matching::Matcher;

use crate::pytest::events::record_deaths_outside_tests;
use crate::pytest::results::Plugin;
use crate::recording;
use crate::runner::Runner;

pub struct Custom;

impl Runner for Custom {
    fn name(&self) -> &'static str {
        "none"
    }

    fn run<'a>(&self, call: Call<'a, '_>, run: &mut dyn RunContext<'a>) -> Result<Exit> {
        let (tests, workers) = (call.tests, call.workers());
        let paths = run.paths(tests)?;
        let handler = Plugin { stage: call.stage, dir: &paths.results, keeps_groups_together: workers > 1 };
        let crew = Crew { dir: &paths.results, workers, may_claim: false, handler: &handler };
        let ending = crew.run(run.with_run_environment(call.program.with(&[]), &paths), None, call, run)?;
        if ending.had_workers {
            record_deaths_outside_tests(&crew, ending.exit, run);
        } else {
            let matcher = Matcher::new(tests.iter().map(|test| &*test.id));
            recording::record_list(run, tests, ending.exit, &paths.results, |case| matcher.find(case));
        }
        Ok(ending.exit)
    }
}
