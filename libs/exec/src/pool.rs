//! A pool of workers, each of which runs one process at a time. A runner gives the command and reads the result.
//!
//! A process writes its reports into a directory of its own, so that they are known to be its. When it ends, they move
//! to the directory of the whole call, where `after` looks for them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::{Duration, Instant};

use common::exchange::Exchange;
use common::{Error, Exit, Result};
use plan::Planned;
use plan::rules::TestRules;
use results::journal::{Doubt, Finished, JournalEntry};
use results::{Outcome, ledger};
use sys::child::{PeakMeter, Spec};

use crate::captured::Captured;
use crate::context::Call;
use crate::context::{METRICS, RunContext, Stop};
use crate::dispatcher::Dispatcher;
use crate::follower::{self, Follower, SharedFollower};
use crate::limits::{Limits, Timer};
use crate::patterns::Patterns;
use crate::process::halt;
use crate::relay::{Relay, lock};
use crate::watch::Watch;

const PAUSE: Duration = Duration::from_millis(50);

/// A runner's part in the pool.
pub trait ProcessHandler {
    /// Cuts `tests` into units. One worker runs all of a unit, in order. Unless a runner says otherwise, the order with
    /// one worker is the list's, and with more a group is a unit.
    fn units<'a>(&self, tests: &[&'a Planned], workers: usize) -> Vec<Vec<&'a Planned>> {
        plan::units_of(tests.iter().copied(), |test| test.group.as_deref().filter(|_| workers > 1))
    }

    /// How many tests the next process takes from the start of `rest_of_unit`.
    fn tests_in_next_process(&self, _rest_of_unit: &[&Planned]) -> usize {
        1
    }

    /// When the pool stops a process. Unless a runner says otherwise, it has the sum of its tests' timeouts.
    fn limits(&self, rules: &TestRules, process: &Process) -> Limits {
        Limits::of(rules, &process.tests)
    }

    /// What each process's output is held against.
    fn patterns(&self, rules: &TestRules) -> Result<Patterns> {
        Patterns::of_bare_command(rules)
    }

    /// The pool adds the run's variables and the [`task_variables`], and a watcher if the stage has `reuse`.
    fn command(&self, call: Call, process: &Process) -> Result<Spec>;

    /// Otherwise a process has no standard input.
    fn gives_our_input(&self) -> bool {
        false
    }

    /// For a process whose output tells of each of its tests. That takes the place of [`ProcessHandler::record`], and
    /// the timeout is then each test's.
    fn follower(&self, _process: &Process, _patterns: &Patterns) -> Option<Box<dyn Follower>> {
        None
    }

    /// Records a result for each test of a process that was not stopped from outside. Says whether all are good.
    fn record(&self, process: &Process, ended: &Ended, run: &mut dyn RunContext) -> Result<bool> {
        let results = process.tests.iter().map(|test| JournalEntry::Result(ended.result_by_exit_status(&test.id)));
        Ok(follower::record(results.collect(), run))
    }
}

/// What every task gets, of any runner. `first` is its first test.
pub fn task_variables(first: &Planned, worker: usize) -> Vec<(&'static str, String)> {
    let mut variables = vec![
        ("SHARDYARD_TEST", first.test_id().to_owned()),
        ("SHARDYARD_WORKER", worker.to_string()),
        ("SHARDYARD_SETUP", first.setup.as_deref().unwrap_or_default().to_owned()),
    ];
    variables.extend(first.seed.map(|seed| ("SHARDYARD_SEED", seed.to_string())));
    variables
}

pub struct Process<'a> {
    /// Never empty. Each is recorded as started when the process starts, unless it has a follower.
    pub tests: Vec<&'a Planned>,
    /// Its own `$SHARDYARD_RESULTS`.
    pub results: PathBuf,
    pub worker: usize,
    /// Its place among the call's processes, from 1.
    number: usize,
}

/// How a process has ended.
pub struct Ended {
    pub exit: Exit,
    pub seconds: f64,
    /// Of its whole tree.
    pub peak_bytes: Option<u64>,
    /// The limit for which the pool has stopped it, in words. `exit` then says nothing, even if it is 0.
    pub overrun: Option<String>,
    output: Captured,
    /// One copy for all its tests.
    printed: OnceLock<Option<Arc<[u8]>>>,
    started: f64,
    worker: usize,
    was_told_to_stop: bool,
    is_lost: bool,
}

impl Ended {
    /// The status that stands for its failure, and the failure in words. A bad status explains more than a pass pattern
    /// that is missing.
    pub fn failure(&self) -> Option<(Exit, String)> {
        let of_status = || (self.exit != Exit::Done).then(|| (self.exit, ledger::describe(self.exit)));
        self.broken_rule().map(|rule| (Exit::No, rule)).or_else(of_status)
    }

    fn broken_rule(&self) -> Option<String> {
        let matcher = &self.output.matcher;
        let pattern = || matcher.failure().filter(|_| self.exit == Exit::Done || matcher.failing_line().is_some());
        self.overrun.clone().or_else(pattern)
    }

    /// By the limits and the patterns too. Even a pass has a detail and a fingerprint, since a report may yet fail it.
    pub fn result_by_exit_status(&self, id: &str) -> Finished {
        let end_of_output = self.output.text();
        let ending = self.overrun.clone().unwrap_or_else(|| ledger::describe(self.exit));
        let mut finished = Finished {
            started: Some(self.started),
            worker: Some(self.worker as u32),
            peak_bytes: self.peak_bytes,
            detail: end_of_output.clone(),
            printed: self.printed.get_or_init(|| self.output.printed()).clone(),
            fingerprint: Some(self.output.fingerprint(&ending)),
            ..Finished::new(id, Outcome::Passed, Some(self.seconds))
        };
        if let Some(message) = self.broken_rule() {
            (finished.outcome, finished.message) = (Outcome::Failed, message);
        } else if self.exit != Exit::Done {
            let lines = || end_of_output.lines().map(str::trim).filter(|line| !line.is_empty());
            let telling =
                lines().find(|line| line.to_ascii_lowercase().contains("error")).or_else(|| lines().next_back());
            finished.message = [Some(ledger::describe(self.exit).as_str()), telling]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(": ");
            finished.outcome = Outcome::Failed;
        }
        if finished.outcome == Outcome::Failed && (self.overrun.is_some() || results::weigh::is_crash(self.exit)) {
            finished.doubt = Some(Doubt::OtherCauses);
        }
        // So says `pytest -x`, when it leaves the rest of a file out.
        if finished.outcome == Outcome::Failed && end_of_output.contains("!!! stopping after ") {
            finished.doubt = Some(Doubt::RunnerEnded);
        }
        finished
    }
}

#[derive(Default)]
struct Worker<'a> {
    /// The tests of its unit that have not started.
    rest_of_unit: Vec<&'a Planned>,
    is_busy: bool,
    /// Its process has one test, whose result waits for the process's peak.
    has_one_test: bool,
    follower: Option<SharedFollower>,
    watch: Option<Watch<'a>>,
    held: Vec<JournalEntry>,
}

impl Worker<'_> {
    fn needs_a_unit(&self) -> bool {
        !self.is_busy && self.rest_of_unit.is_empty()
    }
}

/// Runs the call's tests, and claims more while there are any.
pub fn run<'a>(handler: &dyn ProcessHandler, call: Call<'a, '_>, run: &mut dyn RunContext<'a>) -> Result<Exit> {
    let stop = OnceLock::new();
    std::thread::scope(|scope| {
        let status = keep_workers_busy(handler, call, run, scope, &stop);
        // After an error of ours, the tests that still run must not keep us waiting.
        let _ = stop.set(Stop::Lost);
        status
    })
}

fn keep_workers_busy<'a: 's, 's>(
    handler: &dyn ProcessHandler,
    call: Call<'a, '_>,
    run: &mut dyn RunContext<'a>,
    scope: &'s std::thread::Scope<'s, '_>,
    stop: &'s OnceLock<Stop>,
) -> Result<Exit> {
    let paths = run.paths(call.tests)?;
    let rules = &call.stage.recipe.rules;
    let patterns = handler.patterns(rules)?;
    let mut workers = Vec::from_iter((0..call.workers()).map(|_| Worker::default()));
    let traces = run.reuse().map(|_| Exchange::here()).transpose()?;
    run.reuse().zip(traces.as_ref()).map(|(reuse, traces)| reuse.equip(traces.dir(), &[], Vec::new())).transpose()?;
    let cut_into_units = |tests: &[&'a Planned]| handler.units(tests, call.workers());
    let mut dispatcher = Dispatcher::new(call.stage, call.tests, workers.len(), &cut_into_units, run);
    let (sender, endings) = mpsc::channel();
    let mut status = Exit::Done;
    let mut started = 0;
    loop {
        if let Some(reason) = run.must_stop() {
            stop.get_or_init(|| reason);
        }
        let free = (0..workers.len()).filter(|&worker| workers[worker].needs_a_unit());
        free.clone().for_each(|worker| dispatcher.release(worker));
        // A free worker is no process, and holds no memory.
        let mut idle = vec![0; free.count()];
        for (worker, slot) in workers.iter_mut().enumerate() {
            if slot.is_busy || stop.get().is_some() {
                continue;
            }
            if slot.needs_a_unit() {
                let Some(unit) = dispatcher.next(worker, &idle, run)? else { continue };
                idle.pop();
                slot.rest_of_unit = unit;
            }
            let Worker { rest_of_unit, is_busy, has_one_test, follower, watch, .. } = slot;
            let mut count = handler.tests_in_next_process(rest_of_unit).clamp(1, rest_of_unit.len());
            if let Some(reuse) = run.reuse() {
                let is_like_first = |test: &&&Planned| reuse.is_watched(test) == reuse.is_watched(rest_of_unit[0]);
                count = rest_of_unit[..count].iter().take_while(is_like_first).count();
            }
            (*is_busy, *has_one_test) = (true, count == 1);
            started += 1;
            let tests = rest_of_unit.drain(..count).collect();
            let results = run.own_results(started)?;
            let process = Process { tests, results, worker, number: started };
            *follower = handler.follower(&process, &patterns).map(|it| Arc::new(Mutex::new(it)));
            *watch = traces
                .as_ref()
                .map(|it| Watch::of_process(it.dir(), started, &process.tests, run))
                .transpose()?
                .flatten();
            let spec = run
                .with_run_environment(handler.command(call, &process)?, &paths)
                .env("SHARDYARD_RESULTS", &process.results)
                .envs(task_variables(process.tests[0], worker));
            let metrics = (count == 1).then(|| process.results.with_extension("metrics"));
            for test in &process.tests {
                let own = task_variables(test, worker).into_iter().map(|(name, value)| (name, value.into()));
                run.expect_metrics(
                    test,
                    own.chain([("SHARDYARD_RESULTS", (&process.results).into())]).collect(),
                    metrics.clone(),
                );
            }
            let spec = spec.envs(metrics.map(|file| (METRICS, file)));
            let spec = Watch::around(watch.as_ref(), spec).stdin(if handler.gives_our_input() {
                Stdio::inherit()
            } else {
                Stdio::null()
            });
            let follower = follower.clone();
            if follower.is_none() {
                run.record(process.tests.iter().map(|test| JournalEntry::Start(test.id.to_string())).collect());
            }
            let (sender, limits) = (sender.clone(), handler.limits(rules, &process));
            let mut captured = Captured::new(patterns.matcher());
            captured.whole =
                run.reuse().filter(|reuse| reuse.remembers() && watch.is_some()).map(|_| Default::default());
            scope.spawn(move || {
                drop(sender.send((process, run_process(spec, worker, limits, captured, follower, stop))))
            });
        }
        if !workers.iter().any(|it| it.is_busy) {
            return Ok(status);
        }
        for Worker { follower, watch, has_one_test, held, .. } in &mut workers {
            let Some(follower) = follower else { continue };
            let mut entries = lock(follower).take_entries();
            held.extend(entries.extract_if(.., |entry| *has_one_test && entry.finished().is_some()));
            watch.iter_mut().filter(|_| !entries.is_empty()).for_each(|watch| watch.take_in(run));
            if !watch.as_ref().is_some_and(Watch::is_hindered) && !follower::record(entries, run) {
                status = Exit::No;
            }
        }
        for (process, ended) in endings.recv_timeout(PAUSE).into_iter().chain(endings.try_iter()) {
            let (mut ended, slot) = (ended?, &mut workers[process.worker]);
            slot.is_busy = false;
            slot.watch
                .iter()
                .zip(ended.output.whole.take())
                .for_each(|(watch, printed)| watch.note_printed(printed, run));
            if slot.watch.take().is_some_and(|watch| watch.end(run)) {
                (slot.follower, slot.held) = (None, Vec::new());
                let _ = sys::remove::tree(&process.results);
                continue;
            }
            let has_failed_by_itself = ended.exit != Exit::Done && ended.overrun.is_none();
            // A command may exit 0 when it is told to stop. Signals are handled on this thread, so a worker's thread
            // can see that exit before our own signal is known.
            let is_in_doubt = has_failed_by_itself || ended.is_lost || sys::signal::received().is_some();
            let was_stopped = is_in_doubt && run.was_stopped(ended.exit, ended.is_lost);
            let has_run = !was_stopped && !ended.was_told_to_stop;
            let is_good = if let Some(follower) = workers[process.worker].follower.take() {
                let mut follower = lock(&follower);
                let unstarted = if has_run { follower.end(ended.exit, ended.overrun.as_deref()) } else { Vec::new() };
                workers[process.worker].rest_of_unit.splice(..0, unstarted.into_iter().map(|at| process.tests[at]));
                let mut entries = std::mem::take(&mut workers[process.worker].held);
                entries.extend(follower.take_entries());
                for entry in entries.iter_mut().filter(|_| process.tests.len() == 1) {
                    if let JournalEntry::Result(result) = entry {
                        result.peak_bytes = ended.peak_bytes;
                    }
                }
                follower::record(entries, run)
            } else {
                !has_run || handler.record(&process, &ended, run)?
            };
            if !is_good {
                status = Exit::No;
            }
            if let Err(why) = move_content(&process.results, &paths.results, process.number) {
                log::warn!("cannot move {:?} into {:?}: {why}", process.results, paths.results);
            }
        }
    }
}

fn run_process(
    spec: Spec,
    worker: usize,
    limits: Limits,
    captured: Captured,
    follower: Option<SharedFollower>,
    stop: &OnceLock<Stop>,
) -> Result<Ended> {
    let program = spec.program().to_owned();
    let (started, began) = (sys::clock::wall().as_secs_f64(), Instant::now());
    let (spec, relay) = match follower.clone() {
        Some(follower) => Relay::follow(spec, move |line| lock(&follower).line(line))?,
        None => Relay::capturing(spec, captured)?,
    };
    let mut timed_since = None;
    let mut child = spec.spawn().map_err(|why| Error::spawn(program, why))?;
    let (mut timer, mut overrun) = (Timer::start(limits), None);
    let mut meter = PeakMeter::default();
    let (exit, was_told_to_stop) = loop {
        match (child.wait_for(PAUSE), stop.get()) {
            (Some(status), _) => break (Exit::from(status), false),
            (None, Some(stop)) => break (Exit::from(halt(&mut child, stop)), true),
            (None, None) if overrun.is_none() => {
                let since = follower.as_ref().map(|it| lock(it).since());
                if std::mem::replace(&mut timed_since, since) != since {
                    timer = Timer::start(limits);
                }
                overrun = timer.overrun(relay.has_printed()).inspect(|_| child.ask_to_stop(sys::signal::TERM));
            }
            (None, None) => {}
        }
        meter.look(&child);
    };
    let seconds = began.elapsed().as_secs_f64();
    let output = relay.finish(|| stop.get().is_some());
    Ok(Ended {
        exit,
        seconds,
        peak_bytes: meter.peak(&child),
        overrun,
        output,
        printed: OnceLock::new(),
        started,
        worker,
        was_told_to_stop,
        is_lost: child.is_lost(),
    })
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
