//! For a runner that picks its own order: it gets one setup at a time, and the members of a group one by one.

use common::{Exit, Result};
use plan::Planned;

use crate::runner::Runner;
use exec::Call;
use exec::RunContext;

/// For each setup, its tests that are in no group, those of one timeout together and at most
/// `most_tests` in a call, and then a call for each group.
pub fn by_setup_and_group(tests: Vec<&Planned>, most_tests: usize) -> Vec<Vec<&Planned>> {
    let mut calls = Vec::new();
    for setup in tests.chunk_by(|a, b| a.setup == b.setup) {
        let (mut alone, grouped): (Vec<&Planned>, Vec<&Planned>) = setup.iter().partition(|test| test.group.is_none());
        alone.sort_by_key(|test| test.timeout_seconds.map(f64::to_bits));
        let of_one_timeout = alone.chunk_by(|a, b| a.timeout_seconds == b.timeout_seconds);
        calls.extend(of_one_timeout.flat_map(|tests| tests.chunks(most_tests)).map(<[_]>::to_vec));
        calls.extend(plan::units_of(grouped, |test| test.group.as_deref()));
    }
    calls
}

/// Runs one of those calls: with one `start` for each member if it is a group's, and else with one for all.
pub fn run_group_members_in_turn<'a>(
    runner: &dyn Runner,
    call: Call<'a, '_>,
    run: &mut dyn RunContext<'a>,
    start: impl Fn(Call<'a, '_>, &mut dyn RunContext<'a>) -> Result<Exit>,
) -> Result<Exit> {
    let mut status = Exit::Done;
    for tests in call.tests.chunks(if call.tests[0].group.is_some() { 1 } else { call.tests.len() }) {
        let exit = if run.must_stop().is_some() { Exit::Done } else { start(Call { tests, ..call }, run)? };
        // One member's failure must not explain another's odd status.
        if exit != Exit::Done && (status == Exit::Done || runner.means_failed_tests(status)) {
            status = exit;
        }
    }
    Ok(status)
}
