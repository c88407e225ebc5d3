//! How each runner lists tests and runs them.

mod bazel;
mod custom;
mod each;
mod exchange;
mod nextest;
mod program;
pub mod pytest;

use common::{Error, Exit, Result};
use plan::Planned;
use plan::config::{Config, Runner, Source};
use plan::inventory::Inventory;
pub use program::Program;

use crate::execute::Execution;

pub fn collect(source: &Source, config: &Config) -> Result<Inventory> {
    match (&source.collect, source.runner) {
        (Some(collect), _) => custom::collect(collect, &source.targets),
        (None, Some(Runner::Pytest)) => pytest::collect(source),
        (None, Some(Runner::Bazel)) => bazel::collect(source, &config.one_of),
        (None, Some(Runner::Nextest)) => nextest::collect(source),
        (None, Some(Runner::Each) | None) => Err(Error::usage("nothing says which tests there are")
            .hint("give --tests FILE, or --runner pytest, bazel or nextest, or `collect` in shardyard.toml")),
    }
}

/// Cuts `tests` into the calls that keep the plan's promises. A runner that picks its own order gets one setup at a
/// time, and the members of a group one by one.
pub fn calls(runner: Option<Runner>, tests: Vec<&Planned>) -> Vec<Vec<&Planned>> {
    if !matches!(runner, Some(Runner::Bazel | Runner::Nextest)) {
        return vec![tests];
    }
    let mut calls = Vec::new();
    for setup in tests.chunk_by(|a, b| a.setup == b.setup) {
        let (alone, grouped): (Vec<&Planned>, Vec<&Planned>) = setup.iter().partition(|test| test.group.is_none());
        calls.extend(
            alone
                .chunks(if runner == Some(Runner::Nextest) { nextest::MOST_TESTS } else { usize::MAX })
                .map(<[_]>::to_vec),
        );
        calls.extend(plan::units_of(grouped, |test| test.group.as_deref()));
    }
    calls
}

/// Whether `exit` is how the runner says that tests have failed, and no more than that.
pub fn means_failed_tests(runner: Option<Runner>, exit: Exit) -> bool {
    match runner {
        // xdist gives 2 where it stops for --maxfail.
        Some(Runner::Pytest) => matches!(exit.code(), 1 | 2),
        Some(Runner::Bazel) => matches!(exit.code(), 1 | 3),
        Some(Runner::Nextest) => exit.code() == 100,
        Some(Runner::Each) | None => !::runners::junit::weigh::is_crash(exit),
    }
}

pub fn takes_claims_while_running(runner: Option<Runner>) -> bool {
    matches!(runner, Some(Runner::Pytest | Runner::Each))
}

/// Runs `tests`, records what the runner says of them, and gives its status.
pub fn call<'a>(run: &mut Execution<'a, '_>, tests: &[&'a Planned]) -> Result<Exit> {
    let runner = run.task.stage.recipe.source.runner;
    let in_turn = |run: &mut Execution<'a, '_>, call: fn(&mut Execution<'a, '_>, &[&'a Planned]) -> Result<Exit>| {
        let mut status = Exit::Done;
        for part in tests.chunks(if tests[0].group.is_some() { 1 } else { tests.len() }) {
            let exit = if run.must_stop().is_some() { Exit::Done } else { call(run, part)? };
            // One member's failure must not explain another's odd status.
            if exit != Exit::Done && (status == Exit::Done || means_failed_tests(runner, status)) {
                status = exit;
            }
        }
        Ok(status)
    };
    match runner {
        Some(Runner::Pytest) => pytest::call(run, tests),
        Some(Runner::Each) => each::call(run, tests),
        Some(Runner::Bazel) => in_turn(run, bazel::call),
        Some(Runner::Nextest) => in_turn(run, nextest::call),
        None => custom::call(run, tests),
    }
}
