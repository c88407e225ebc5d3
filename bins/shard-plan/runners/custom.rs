//! A project's own `collect` and `command`, and the reading of JUnit files as results.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use common::{Exit, IoContext, Result, output, text};
use plan::Planned;
use plan::inventory::{self, Inventory};
use timing::Outcome;
use timing::junit::Case;
use timing::matching::Matcher;
use timing::results::{self, Entry, Finished};

use super::exchange::{Exchange, Tail};
use super::program::{Program, listing};
use crate::execute::{Execution, ledger};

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
    let (mut events, mut has_events) = (Tail::new(paths.results.join("events.jsonl")), false);
    let exit = run.supervise(run.dress(run.program.with(&[]), &paths), Duration::from_millis(200), |run| {
        let lines = events.read();
        has_events |= !lines.is_empty();
        run.record(results::entries(&lines));
        Ok(())
    })?;
    if !has_events {
        let matcher = Matcher::new(tests.iter().map(|test| &*test.id));
        read_reports(run, tests, exit, &paths.results, |case| matcher.find(case));
    }
    Ok(exit)
}

/// What the reports say of one id.
#[derive(Clone)]
struct Found {
    finished: Finished,
    /// The id names a file or a class, which may have more cases than were reported.
    has_parts: bool,
}

/// Records one result for each of `tests` that has cases in `dir`; `place` says whose a case is.
pub fn read_reports(
    run: &mut Execution,
    tests: &[&Planned],
    exit: Exit,
    dir: &Path,
    place: impl Fn(&Case) -> Option<usize>,
) {
    let is_stopped = run.is_stopped();
    let mut found: Vec<Option<Found>> = vec![None; tests.len()];
    let (mut problems, mut strangers, mut flakes) = (Vec::new(), Vec::new(), Vec::new());
    let reports = crate::execute::watch::persist(|| store::reports::find(dir));
    for report in reports.inspect_err(|error| problems.push(error.message.clone())).unwrap_or_default() {
        let reading = store::reports::read_junit(&report, |case| match place(&case) {
            _ if is_stopped && case.outcome == Outcome::Failed && (case.crashed || case.message.contains("SIG")) => {}
            Some(at) => {
                let id = &*tests[at].id;
                flakes.extend(
                    case.flaky.then(|| Finished::failed(id, "it failed, and passed on the runner's own retry")),
                );
                found[at] = Some(merge(found[at].take(), id, case));
            }
            None if case.outcome == Outcome::Failed => {
                problems.push(format!("{} failed outside any planned test: {}", case.id(), case.message))
            }
            // Some runners list what they were told to leave out as skipped, and pytest ends an aborted run with a blank.
            None if case.outcome == Outcome::Skipped || case.id().is_empty() => {}
            None => strangers.push(case.id()),
        });
        match reading {
            _ if is_stopped => {}
            Ok(reading) if reading.complete => {}
            Ok(reading) => problems.push(store::reports::cut_short(&report, reading)),
            Err(error) => problems.push(error.message),
        }
    }
    if let Some(first) = strangers.first() {
        let (count, others) = (output::count(strangers.len(), "test"), output::some(&strangers[1..], 20));
        problems.push(format!("it ran {count} not its own, such as {first}{others}"));
    }
    problems.truncate(100);

    let ended_early = is_stopped || ledger::is_crash(exit) || (exit != Exit::Done && found.iter().any(Option::is_none));
    let results = found.into_iter().flatten().filter_map(|Found { finished, has_parts }| match finished.outcome {
        _ if !(has_parts && ended_early) => Some(finished),
        Outcome::Failed => Some(Finished { seconds: None, ..finished }),
        _ => None,
    });
    run.record(flakes.into_iter().chain(results).map(Entry::Result).chain(problems.into_iter().map(Entry::Problem)));
}

/// An id that names a file or a class fails if any of its cases does, and takes the sum of their times.
fn merge(earlier: Option<Found>, id: &str, case: Case) -> Found {
    let seconds = case.seconds.filter(|_| !case.crashed);
    let has_parts = !id.ends_with(&case.name);
    let is_named = has_parts && case.outcome == Outcome::Failed;
    let message = if is_named { format!("{}: {}", case.name, case.message) } else { case.message };
    let new = Finished { message, detail: case.detail, ..Finished::new(id, case.outcome, seconds) };
    let Some(Found { finished: earlier, .. }) = earlier else { return Found { finished: new, has_parts } };
    let weight = |outcome| [Outcome::Skipped, Outcome::Passed, Outcome::Failed].iter().position(|&it| it == outcome);
    let seconds = [earlier.seconds, seconds].into_iter().flatten().reduce(|a, b| a + b);
    let worse = if weight(new.outcome) > weight(earlier.outcome) { new } else { earlier };
    Found { finished: Finished { seconds, ..worse }, has_parts: true }
}
