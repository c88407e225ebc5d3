//! What a runner may ask of the run that called it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use common::{Error, Exit, IoContext, Result};
use plan::Planned;
use results::journal::JournalEntry;
use sys::atomic::{self, Access};
use sys::child::{Child, Spec};
use sys::signal;

use super::watch::{Stop, persist};
use super::{Execution, Want};
use crate::relay::Relay;

/// Jenkins signals children first, and so does the reaper.
const OUR_TURN: Duration = Duration::from_millis(300);

/// Where one call of the runner finds its list and leaves its reports.
pub struct Paths {
    pub tests: PathBuf,
    pub results: PathBuf,
}

impl<'a> Execution<'a, '_> {
    pub fn workers(&self) -> usize {
        self.task.stage.recipe.workers as usize
    }

    /// Whether more tests may come than the first claim has.
    pub fn is_session(&self) -> bool {
        self.run.shard.is_none()
    }

    pub(super) fn claim(&mut self, idle: usize) -> Result<Vec<&'a Planned>> {
        let pace = (self.ledger.measured > 0.0).then(|| self.ledger.estimated / self.ledger.measured);
        let tests = self.supply.more(Want { idle, start_up: self.start_up, pace })?;
        if self.is_session() && !tests.is_empty() {
            self.watch.restart_timeout();
        }
        Ok(tests)
    }

    /// More tests for the current call, which has `idle` free workers.
    pub fn more(&mut self, idle: usize) -> Result<Vec<&'a Planned>> {
        let tests = if self.must_stop().is_some() || self.ledger.is_unfit() { Vec::new() } else { self.claim(idle)? };
        self.ledger.give(&tests);
        Ok(tests)
    }

    pub fn must_stop(&mut self) -> Option<&Stop> {
        let is_due = self.watch.is_due();
        self.watch.look(is_due);
        if is_due && self.watch.stop.is_none() && self.supply.is_lost() {
            self.watch.stop = Some(Stop::Lost);
        }
        self.watch.stop.as_ref()
    }

    /// Whether a command that has ended with `exit` was stopped from outside, so that its status says nothing.
    pub fn was_stopped(&mut self, exit: Exit, is_lost: bool) -> bool {
        let stopping = [signal::TERM, signal::INT, signal::HUP, signal::KILL];
        if self.watch.stop.is_none() && (is_lost || stopping.iter().any(|&it| exit.code() == Exit::Signal(it).code())) {
            signal::sleep(OUR_TURN);
            self.watch.look(true);
        } else if exit != Exit::Done && signal::received().is_some() {
            self.watch.look(false);
        }
        if is_lost {
            self.watch.stop.get_or_insert(Stop::Lost);
        }
        self.watch.stop.is_some()
    }

    pub(super) fn variables(&self) -> Vec<(&'static str, OsString)> {
        let recipe = &self.task.stage.recipe;
        vec![
            ("SHARDYARD_SHARD", self.name.clone().into()),
            ("SHARDYARD_STAGE", recipe.name.to_string().into()),
            ("SHARDYARD_PLATFORM", recipe.platform.to_string().into()),
            ("SHARDYARD_WORKERS", recipe.workers.to_string().into()),
            ("SHARDYARD_BUILD_DIR", self.task.build.path().into()),
            ("SHARDYARD_RUN", self.run.id.clone().into()),
            ("SHARDYARD_LOGS", self.logs.clone().into()),
        ]
    }

    pub fn paths(&mut self, tests: &[&Planned]) -> Result<Paths> {
        self.calls += 1;
        let list: String = tests.iter().flat_map(|test| [&*test.id, "\n"]).collect();
        persist(|| {
            let results = self.dir.dir(&format!("reports-{}", self.calls))?;
            let tests = results.with_file_name(format!("tests-{}.txt", self.calls));
            atomic::write(&tests, list.as_bytes(), Access::Shared).on("write", &tests)?;
            Ok(Paths { tests, results })
        })
    }

    /// Creates a directory for the reports of this call's test `number` alone.
    pub fn own_results(&self, number: usize) -> Result<PathBuf> {
        persist(|| self.dir.dir(&format!("running-{}-{number}", self.calls)))
    }

    /// Gives a command the run's variables, and ties it to the run's leases.
    pub fn dress(&self, spec: Spec, paths: &Paths) -> Spec {
        let spec =
            spec.envs(self.variables()).env("SHARDYARD_TESTS", &paths.tests).env("SHARDYARD_RESULTS", &paths.results);
        self.supply.guard(self.watch.guard(spec))
    }

    pub fn record(&mut self, entries: impl IntoIterator<Item = JournalEntry>) {
        let from = self.lines.len();
        for entry in entries {
            self.lines.extend(self.ledger.note(entry).map(|entry| entry.line()).unwrap_or_default());
        }
        if self.is_linked || from == self.lines.len() {
            return;
        }
        // During an outage the lines wait in memory, at the latest until `seal`.
        if self.journal.is_none() {
            self.journal = self.dir.journal().ok();
        }
        if let Some(journal) = &mut self.journal {
            let _ = journal.grow_to(&self.lines);
        }
    }

    /// Makes `path` another name for this call's journal, so that what a runner writes there is kept even if we are
    /// killed. Across file systems it is a file of its own, and [`Execution::record`] copies what is read from it.
    pub fn lend_journal(&mut self, path: &Path) -> Result<()> {
        let journal = self.journal.insert(persist(|| self.dir.journal())?);
        self.is_linked = std::fs::hard_link(journal.path(), path).is_ok();
        if self.is_linked { Ok(()) } else { atomic::create(path, Access::Umask).map(drop).on("create", path) }
    }

    /// Ends the call's journal.
    pub(super) fn seal(&mut self) -> Result<()> {
        let (journal, lines) = (self.journal.take(), std::mem::take(&mut self.lines));
        self.is_linked = false;
        if journal.is_none() && lines.is_empty() {
            return Ok(());
        }
        let journal = journal.map_or_else(|| persist(|| self.dir.journal()), Ok)?;
        persist(|| journal.seal(&lines))
    }

    /// Runs a command to its end, or until the run must stop. `tick` is called every `pause`, and once more at the end.
    pub fn supervise(
        &mut self,
        spec: Spec,
        pause: Duration,
        mut tick: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<Exit> {
        let program = spec.program().to_owned();
        let mut child = spec.spawn().map_err(|why| Error::spawn(program, why))?;
        let status = loop {
            if let Some(status) = child.wait_for(pause) {
                break status;
            }
            tick(self)?;
            if let Some(stop) = self.must_stop() {
                break halt(&mut child, stop);
            }
        };
        self.was_stopped(status.into(), child.is_lost());
        tick(self).map(|()| status.into())
    }

    /// Runs shell text, and gives the end of its output too.
    pub(super) fn supervise_script(&mut self, text: &str) -> Result<(Exit, String)> {
        let paths = self.paths(&[])?;
        let (spec, relay) = Relay::tap(self.dress(Spec::shell(text), &paths), "")?;
        let exit = self.supervise(spec, Duration::from_millis(100), |_| Ok(()))?;
        Ok((exit, relay.finish(|| self.is_stopped() || signal::received().is_some())))
    }

    pub fn is_stopped(&self) -> bool {
        self.watch.stop.is_some()
    }
}

/// Stops a command's tree: TERM, and then KILL.
pub fn halt(child: &mut Child, stop: &Stop) -> std::process::ExitStatus {
    child.ask_to_stop(signal::TERM);
    child.wait_for(stop.grace()).unwrap_or_else(|| child.kill())
}
