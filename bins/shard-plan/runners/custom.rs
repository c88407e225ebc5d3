//! A project's own `collect` and `command`, and the reading of JUnit files as results.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use ::runners::junit::Case;
use ::runners::junit::weigh::Weighing;
use ::runners::matching::Matcher;
use common::{Exit, IoContext, Result, text};
use plan::Planned;
use plan::inventory::{self, Inventory};
use results::journal;

use super::exchange::{Exchange, Tail};
use super::program::{Program, listing};
use crate::execute::Execution;
use crate::execute::watch::persist;

/// The inventory is what `collect` writes to `$SHARDYARD_OUT`, or else what it prints.
pub fn collect(collect: &str, targets: &[String]) -> Result<Inventory> {
    let exchange = Exchange::here()?;
    let file = exchange.path("inventory");
    let spec = Program::Shell(collect.to_owned()).with(&[]).arg("sh").args(targets.iter().map(OsString::from));
    let spec = spec.env("SHARDYARD_OUT", std::path::absolute(&file).on("find", &file)?);
    let printed = listing("`collect`", spec, &exchange, &[])?;
    let listed = if file.exists() { text::read("the inventory", &file, inventory::LARGEST_FILE)? } else { printed };
    inventory::parse(&listed, "the output of `collect`")
}

pub fn call<'a>(run: &mut Execution<'a, '_>, tests: &[&'a Planned]) -> Result<Exit> {
    let paths = run.paths(tests)?;
    // A carried copy of the pytest plug-in writes this.
    let (mut events, mut told) = (Tail::new(paths.results.join("events.jsonl")), Vec::new());
    let exit = run.supervise(run.dress(run.program.with(&[]), &paths), Duration::from_millis(200), |run| {
        let lines = events.read();
        told.extend(&lines);
        run.record(journal::entries(&lines));
        Ok(())
    })?;
    if told.is_empty() {
        let matcher = Matcher::new(tests.iter().map(|test| &*test.id));
        read_reports(run, tests, exit, &paths.results, |case| matcher.find(case));
    } else if !run.is_stopped() {
        run.record(super::pytest::deaths_outside_tests(&told, exit));
    }
    Ok(exit)
}

/// Records one result for each of `tests` that has cases in `dir`; `place` says whose a case is.
pub fn read_reports(
    run: &mut Execution,
    tests: &[&Planned],
    exit: Exit,
    dir: &Path,
    place: impl Fn(&Case) -> Option<usize>,
) {
    let ids = tests.iter().map(|test| &*test.id).collect();
    let mut weighing = Weighing::new(ids, run.is_stopped(), &mut run.failed_cases);
    store::reports::weigh(persist(|| store::reports::find(dir)), &mut weighing, place);
    let entries = weighing.of_list(exit);
    run.record(entries);
}
