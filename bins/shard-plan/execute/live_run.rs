//! The part of a run that its runner sees, as a [`RunContext`].

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use common::storage::persist;
use common::{Exit, IoContext, Result};
use exec::Watching;
use exec::memory::RunMemory;
use exec::{CallPaths, RunContext, Stop};
use plan::Planned;
use results::admission::Room;
use results::journal::JournalEntry;
use results::weigh::FailedCases;
use reuse::RunReuse;
use sys::atomic::{self, Access};
use sys::child::Spec;
use sys::signal;

use super::abort::AbortWatch;
use super::failure_count::FailureCount;
use super::metrics::MetricsReader;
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
    pub reuse: Option<RunReuse<'a>>,
    pub watching: Watching,
    /// Where a call is watched whole or not at all: whether this one is, and the claimed tests that need the other kind.
    pub is_call_watched: bool,
    pub deferred: Vec<&'a Planned>,
    metrics: MetricsReader<'a>,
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
        metrics: MetricsReader<'a>,
    ) -> Self {
        Self {
            abort: AbortWatch::start(watch.recipe.workers),
            recorder,
            watch,
            failures,
            supply,
            variables,
            reuse: None,
            watching: Watching::EachProcess,
            is_call_watched: false,
            deferred: Vec::new(),
            metrics,
            memory,
            failed_cases: FailedCases::default(),
            calls: 0,
            start_up_seconds: 0.0,
        }
    }

    /// The next tests that have to run.
    pub fn claim(&mut self, idle: usize, room: Option<Room>) -> Result<Vec<&'a Planned>> {
        loop {
            let ledger = &self.recorder.ledger;
            let pace = (ledger.measured > 0.0).then(|| ledger.estimated / ledger.measured);
            let claimed = self.supply.more(ClaimRequest { idle, start_up: self.start_up_seconds, pace, room })?;
            let is_checked_later = self.watching == Watching::WholeCallsOnceDefined;
            let tests = if is_checked_later { claimed.clone() } else { self.without_reusable(&claimed) };
            self.memory.warn_of_too_large(&tests);
            if self.supply.is_queue() && !claimed.is_empty() {
                self.watch.restart_timeout();
            }
            if claimed.is_empty() || !tests.is_empty() || self.must_stop().is_some() {
                return Ok(tests);
            }
        }
    }

    pub fn is_watched(&self, test: &Planned) -> bool {
        self.reuse.as_ref().is_some_and(|reuse| reuse.is_watched(test))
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
        for entry in &mut entries {
            if let JournalEntry::Result(result) = entry {
                self.metrics.add_to(result);
                self.reuse.iter().for_each(|reuse| reuse.add_to(result));
            }
        }
        self.recorder.record(entries);
    }

    fn lend_journal(&mut self, path: &Path) -> Result<()> {
        self.recorder.lend_journal(path)
    }

    fn failed_cases(&mut self) -> &mut FailedCases {
        &mut self.failed_cases
    }

    fn more(&mut self, idle: usize, room: Option<Room>) -> Result<Vec<&'a Planned>> {
        let ledger = &self.recorder.ledger;
        let must_end = ledger.is_unfit() || ledger.is_void() || !self.deferred.is_empty();
        let mut tests = if self.must_stop().is_some() || must_end || self.failures.awaits_retries() {
            Vec::new()
        } else {
            self.claim(idle, room)?
        };
        if self.watching != Watching::EachProcess {
            let deferred = Vec::from_iter(tests.extract_if(.., |test| self.is_watched(test) != self.is_call_watched));
            self.deferred.extend(deferred);
        }
        self.recorder.ledger.give(&tests);
        Ok(tests)
    }

    fn reuse(&mut self) -> Option<&mut RunReuse<'a>> {
        self.reuse.as_mut()
    }

    fn without_reusable(&mut self, tests: &[&'a Planned]) -> Vec<&'a Planned> {
        let reused = self
            .reuse
            .as_mut()
            .filter(|reuse| reuse.can_check())
            .map(|reuse| reuse.sort_out(tests))
            .unwrap_or_default();
        let ids: HashSet<&str> = reused.iter().map(|result| &*result.id).collect();
        let (spared, left): (Vec<&Planned>, Vec<&Planned>) = tests.iter().partition(|test| ids.contains(&*test.id));
        if !spared.is_empty() {
            self.recorder.ledger.give(&spared);
            self.record(reused.into_iter().map(JournalEntry::Result).collect());
        }
        left
    }

    fn take_back(&mut self, tests: Option<&[&'a Planned]>, what: &str) {
        let tests = self.recorder.ledger.take_back(tests);
        self.reuse.iter_mut().for_each(|reuse| tests.iter().for_each(|test| reuse.hinder(test, what)));
        if let Some(first) = tests.first() {
            let others = if tests.len() > 1 { format!(", with {} more,", tests.len() - 1) } else { String::new() };
            log::info!("{}{others} runs again unwatched, since it {what}", first.id);
        }
    }

    fn expect_metrics(&mut self, test: &Planned, mut variables: Vec<(&'static str, OsString)>, file: Option<PathBuf>) {
        variables.extend(self.variables.iter().filter(|_| !self.watch.recipe.metrics.is_empty()).cloned());
        self.metrics.expect(&test.id, &variables, file);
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
