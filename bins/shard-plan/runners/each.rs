//! The runner `each`: one start of the command for each test.
//!
//! A test writes its reports into a directory of its own, so that they are known to be its. When it ends, they move to
//! the directory of the whole call, where `after` looks for them.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{OnceLock, mpsc};
use std::time::{Duration, Instant};

use ::runners::junit::weigh::Weighing;
use common::{Error, Exit, IoContext, Result, units};
use plan::Planned;
use results::Outcome;
use results::journal::{Finished, JournalEntry};
use sys::child::Spec;

use crate::execute::Execution;
use crate::execute::call::halt;
use crate::execute::watch::{Stop, persist};
use crate::relay::Relay;
use results::ledger;

const PAUSE: Duration = Duration::from_millis(50);

/// A test that has ended.
struct Ended {
    exit: Exit,
    is_lost: bool,
    finished: Finished,
}

/// With one worker the order is the list's; with more, a group's members follow each other on one.
fn units<'a>(tests: &[&'a Planned], workers: usize) -> impl Iterator<Item = VecDeque<&'a Planned>> + use<'a> {
    plan::units_of(tests.iter().copied(), |test| test.group.as_deref().filter(|_| workers > 1))
        .into_iter()
        .map(VecDeque::from)
}

pub fn call<'a>(run: &mut Execution<'a, '_>, tests: &[&'a Planned]) -> Result<Exit> {
    let stop = OnceLock::new();
    std::thread::scope(|scope| {
        let outcome = drive(run, tests, scope, &stop);
        // After an error of ours, the tests that still run must not keep us waiting.
        let _ = stop.set(Stop::Lost);
        outcome
    })
}

fn drive<'a, 's>(
    run: &mut Execution<'a, '_>,
    tests: &[&'a Planned],
    scope: &'s std::thread::Scope<'s, '_>,
    stop: &'s OnceLock<Stop>,
) -> Result<Exit> {
    let (paths, workers) = (run.paths(tests)?, run.workers());
    let mut waiting: VecDeque<_> = units(tests, workers).collect();
    // Each worker's unit, less the tests that have started, and whether it is busy.
    let mut slots = vec![(VecDeque::new(), false); workers];
    let ((sender, ended), mut is_drained, mut status) = (mpsc::channel(), false, Exit::Done);
    let mut started = 0;
    loop {
        if let Some(reason) = run.must_stop() {
            stop.get_or_init(|| reason.clone());
        }
        for worker in 0..workers {
            if slots[worker].1 || stop.get().is_some() {
                continue;
            }
            if slots[worker].0.is_empty() && waiting.is_empty() && !is_drained {
                waiting.extend(units(
                    &run.more(slots.iter().filter(|(unit, busy)| !busy && unit.is_empty()).count())?,
                    workers,
                ));
                is_drained = waiting.is_empty();
            }
            if slots[worker].0.is_empty() {
                slots[worker].0 = waiting.pop_front().unwrap_or_default();
            }
            let Some(test) = slots[worker].0.pop_front() else { continue };
            slots[worker].1 = true;
            started += 1;
            let (number, results) = (started, run.own_results(started)?);
            run.record([JournalEntry::Start(test.id.to_string())]);
            let spec = run
                .dress(run.program.with(&[]), &paths)
                .env("SHARDYARD_RESULTS", &results)
                .env("SHARDYARD_TEST", &*test.id)
                .env("SHARDYARD_WORKER", worker.to_string());
            let spec = spec.env("SHARDYARD_SETUP", test.setup.as_deref().unwrap_or_default()).stdin(Stdio::null());
            let (sender, id) = (sender.clone(), test.id.to_string());
            scope.spawn(move || drop(sender.send((worker, number, results, run_one(spec, &id, worker, stop)))));
        }
        if !slots.iter().any(|(_, busy)| *busy) {
            return Ok(status);
        }
        for (worker, number, results, outcome) in ended.recv_timeout(PAUSE).into_iter().chain(ended.try_iter()) {
            let Ended { exit, is_lost, finished } = outcome?;
            slots[worker].1 = false;
            let was_stopped = (exit != Exit::Done || is_lost) && run.was_stopped(exit, is_lost);
            // A command may exit 0 when it is told to stop.
            if !was_stopped && finished.seconds.is_some() && !record(run, exit, finished, &results)? {
                status = Exit::No;
            }
            if let Err(why) = move_content(&results, &paths.results, number) {
                log::warn!("cannot move {results:?} into {:?}: {why}", paths.results);
            }
        }
    }
}

/// Records a test by its command's status and by the reports in `results`. Says whether it is good.
fn record(run: &mut Execution, exit: Exit, finished: Finished, results: &Path) -> Result<bool> {
    let reports = match persist(|| reports_in(results)) {
        // With no result, the test can run elsewhere.
        Err(error) if !sys::dir::parent(results).is_dir() => return Err(error),
        reports => reports,
    };
    let id = finished.id.clone();
    let mut weighing = Weighing::new(vec![&id], false, &mut run.failed_cases);
    store::reports::weigh(reports, &mut weighing, |_| Some(0));
    let entries = weighing.of_one(exit, finished);
    let failure = entries.last().and_then(JournalEntry::finished).filter(|it| it.outcome == Outcome::Failed);
    if let Some(Finished { seconds, message, .. }) = failure {
        log::error!("{id} failed after {}: {message}", units::show_seconds(seconds.unwrap_or_default()));
    }
    let is_good = failure.is_none();
    run.record(entries);
    Ok(is_good)
}

/// A test may remove its directory. But storage that is away must not pass for a test that has left no report.
fn reports_in(results: &Path) -> Result<Vec<PathBuf>> {
    let (reports, above) = (store::reports::find(results)?, sys::dir::parent(results));
    fs::metadata(above).on("find", above).map(|_| reports)
}

/// Moves everything in `from` into `to`, and removes `from`. A file whose name is needed stays, as `NAME.~number~`.
fn move_content(from: &Path, to: &Path, number: usize) -> std::io::Result<()> {
    for name in sys::dir::list(from)? {
        let (source, target) = (from.join(&name), to.join(&name));
        if let Ok(earlier) = target.symlink_metadata() {
            if earlier.is_dir() && source.symlink_metadata()?.is_dir() {
                move_content(&source, &target, number)?;
                continue;
            }
            let mut aside = name;
            aside.push(format!(".~{number}~"));
            fs::rename(&target, to.join(aside))?;
        }
        fs::rename(&source, &target)?;
    }
    fs::remove_dir(from).or_else(|why| if sys::dir::is_absent(&why) { Ok(()) } else { Err(why) })
}

/// The result by the exit status alone, with the end of the output. It has no time if the command was told to stop.
fn run_one(spec: Spec, id: &str, worker: usize, stop: &OnceLock<Stop>) -> Result<Ended> {
    let program = spec.program().to_owned();
    let (started, began) = (sys::clock::wall().as_secs_f64(), Instant::now());
    let (spec, relay) = Relay::tap(spec, "")?;
    let mut child = spec.spawn().map_err(|why| Error::spawn(program, why))?;
    let (exit, is_whole) = loop {
        match (child.wait_for(PAUSE), stop.get()) {
            (Some(status), _) => break (Exit::from(status), sys::signal::received().is_none()),
            (None, Some(stop)) => break (Exit::from(halt(&mut child, stop)), false),
            (None, None) => {}
        }
    };
    let seconds = is_whole.then(|| began.elapsed().as_secs_f64());
    let mut finished =
        Finished { started: Some(started), worker: Some(worker as u32), ..Finished::new(id, Outcome::Passed, seconds) };
    finished.detail = relay.finish(|| stop.get().is_some());
    if exit != Exit::Done {
        let lines = || finished.detail.lines().map(str::trim).filter(|line| !line.is_empty());
        let telling = lines().find(|line| line.to_ascii_lowercase().contains("error")).or_else(|| lines().next_back());
        finished.message =
            [Some(ledger::describe(exit).as_str()), telling].into_iter().flatten().collect::<Vec<_>>().join(": ");
        finished.outcome = Outcome::Failed;
    }
    Ok(Ended { exit, is_lost: child.is_lost(), finished })
}
