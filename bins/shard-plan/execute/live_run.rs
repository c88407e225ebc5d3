//! The part of a run that its runner sees, as a [`RunContext`].

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use common::storage::persist;
use common::{Exit, IoContext, Result};
use exec::memory::RunMemory;
use exec::{CallPaths, RunContext, Stop};
use plan::Planned;
use results::admission::Room;
use results::journal::JournalEntry;
use results::weigh::FailedCases;
use reuse::RunInputs;
use sys::atomic::{self, Access};
use sys::child::Spec;
use sys::signal;

use super::abort::AbortWatch;
use super::failure_count::FailureCount;
use super::recorder::Recorder;
use super::supply::{ClaimRequest, Supply};
use super::watch::Watch;

pub struct LiveRun<'a, 's> {
    pub recorder: Recorder<'a>,
    pub watch: Watch<'a>,
    pub failures: FailureCount<'a>,
    pub supply: &'s mut dyn Supply<'a>,
    /// What every command of the run gets.
    pub variables: Vec<(&'static str, OsString)>,
    /// Of the tests' inputs, in a stage with `reuse`.
    pub inputs: Option<RunInputs<'a>>,
    memory: RunMemory,
    abort: AbortWatch,
    failed_cases: FailedCases,
    calls: usize,
    start_up_seconds: f64,
}

impl<'a, 's> LiveRun<'a, 's> {
    pub fn new(
        recorder: Recorder<'a>,
        watch: Watch<'a>,
        failures: FailureCount<'a>,
        supply: &'s mut dyn Supply<'a>,
        variables: Vec<(&'static str, OsString)>,
        memory: RunMemory,
    ) -> Self {
        Self {
            abort: AbortWatch::start(watch.recipe.workers),
            recorder,
            watch,
            failures,
            supply,
            variables,
            inputs: None,
            memory,
            failed_cases: FailedCases::default(),
            calls: 0,
            start_up_seconds: 0.0,
        }
    }

    pub fn claim(&mut self, idle: usize, room: Option<Room>) -> Result<Vec<&'a Planned>> {
        let ledger = &self.recorder.ledger;
        let pace = (ledger.measured > 0.0).then(|| ledger.estimated / ledger.measured);
        let tests = self.supply.more(ClaimRequest { idle, start_up: self.start_up_seconds, pace, room })?;
        self.memory.warn_of_too_large(&tests);
        self.inputs.iter_mut().for_each(|inputs| inputs.look_before(&tests));
        if self.supply.is_queue() && !tests.is_empty() {
            self.watch.restart_timeout();
        }
        Ok(tests)
    }

    /// Takes in the seconds of a call that no test accounts for.
    pub fn note_start_up(&mut self, seconds: f64) {
        let earlier = self.start_up_seconds;
        self.start_up_seconds = if earlier > 0.0 { (earlier + seconds) / 2.0 } else { seconds };
    }
}

impl<'a> RunContext<'a> for LiveRun<'a, '_> {
    fn record(&mut self, mut entries: Vec<JournalEntry>) {
        if self.abort.is_aborted() {
            return self.watch.look(false);
        }
        self.memory.note(&mut entries);
        self.recorder.record(entries);
    }

    fn lend_journal(&mut self, path: &Path) -> Result<()> {
        self.recorder.lend_journal(path)
    }

    fn failed_cases(&mut self) -> &mut FailedCases {
        &mut self.failed_cases
    }

    fn more(&mut self, idle: usize, room: Option<Room>) -> Result<Vec<&'a Planned>> {
        let tests = if self.must_stop().is_some() || self.recorder.ledger.is_unfit() || self.failures.awaits_retries() {
            Vec::new()
        } else {
            self.claim(idle, room)?
        };
        self.recorder.ledger.give(&tests);
        Ok(tests)
    }

    fn memory(&self) -> &RunMemory {
        &self.memory
    }

    fn candidates(&self) -> Vec<&'a Planned> {
        self.supply.candidates()
    }

    fn must_stop(&mut self) -> Option<Stop> {
        let is_due = self.abort.is_aborted() || self.watch.is_due();
        if self.watch.stop.is_none() {
            self.watch.stop = self.failures.look(&self.recorder.ledger, is_due).map(Stop::Cancelled);
        }
        self.watch.look(is_due);
        if is_due && self.watch.stop.is_none() && self.supply.is_lost() {
            self.watch.stop = Some(Stop::Lost);
        }
        self.watch.stop.clone()
    }

    fn is_stopped(&self) -> bool {
        self.watch.stop.is_some()
    }

    fn was_stopped(&mut self, exit: Exit, is_lost: bool) -> bool {
        if let Some(delay) = self.abort.delay_after(exit, is_lost).filter(|_| self.watch.stop.is_none()) {
            signal::sleep(delay);
            self.watch.look(true);
        } else if self.abort.is_aborted() || signal::received().is_some() {
            self.watch.look(false);
        }
        if is_lost {
            self.watch.stop.get_or_insert(Stop::Lost);
        }
        self.watch.stop.is_some()
    }

    fn paths(&mut self, tests: &[&Planned]) -> Result<CallPaths> {
        self.calls += 1;
        let list: String = tests.iter().flat_map(|test| [&*test.id, "\n"]).collect();
        persist(|| {
            let results = self.recorder.dir.dir(&format!("reports-{}", self.calls))?;
            let tests = results.with_file_name(format!("tests-{}.txt", self.calls));
            atomic::write(&tests, list.as_bytes(), Access::Shared).on("write", &tests)?;
            Ok(CallPaths { tests, results })
        })
    }

    fn own_results(&self, number: usize) -> Result<PathBuf> {
        persist(|| self.recorder.dir.dir(&format!("running-{}-{number}", self.calls)))
    }

    fn variables(&self, paths: &CallPaths) -> Vec<(&'static str, OsString)> {
        let of_call = [("SHARDYARD_TESTS", &paths.tests), ("SHARDYARD_RESULTS", &paths.results)];
        self.variables.iter().cloned().chain(of_call.map(|(name, path)| (name, path.into()))).collect()
    }

    fn with_run_environment(&self, spec: Spec, paths: &CallPaths) -> Spec {
        self.supply.guard(self.watch.guard(spec.envs(self.variables(paths))))
    }
}
