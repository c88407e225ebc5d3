//! Takes a run's entries into its ledger and its journal.

use std::collections::BTreeMap;
use std::path::Path;

use common::storage::persist;
use common::{IoContext, Result};
use results::Outcome;
use results::journal::{Finished, JournalEntry};
use results::ledger::Ledger;
use store::builds::{Journal, RunDir};
use sys::atomic::{self, Access};

pub struct Recorder<'a> {
    pub dir: RunDir,
    pub ledger: Ledger<'a>,
    /// The current call's journal, and all its lines.
    journal: Option<Journal>,
    lines: Vec<u8>,
    /// The runner writes that file itself.
    is_linked: bool,
    /// A step's tasks are not tests of the plan, so only their last failures go into the journal, as problems.
    failures_of_step: Option<BTreeMap<String, Finished>>,
    pub peak_of_step: Option<u64>,
    /// Each try, without its output.
    pub results_of_step: Vec<Finished>,
}

impl<'a> Recorder<'a> {
    pub fn new(dir: RunDir, stage: &'a plan::Stage) -> Self {
        let failures_of_step = stage.recipe.step.as_ref().map(|_| BTreeMap::new());
        Self {
            dir,
            ledger: Ledger::of(stage),
            journal: None,
            lines: Vec::new(),
            is_linked: false,
            failures_of_step,
            peak_of_step: None,
            results_of_step: Vec::new(),
        }
    }

    /// The message of one that no retry has cleared yet.
    pub fn failure_of_step(&self) -> &str {
        self.failures_of_step.iter().flatten().next().map_or("", |(_, failure)| &failure.message)
    }

    /// Call it when no retry is left.
    pub fn record_failures_of_step(&mut self) {
        let problem =
            |it: &Finished| JournalEntry::Problem(format!("{}\n{}", it.message, it.detail).trim_end().to_owned());
        self.record(self.failures_of_step.iter().flatten().map(|(_, failure)| problem(failure)).collect());
    }

    pub fn record(&mut self, entries: Vec<JournalEntry>) {
        let from = self.lines.len();
        for mut entry in entries {
            super::secrets::hide_in_entry(&mut entry);
            let printed = if let JournalEntry::Result(result) = &mut entry { result.printed.take() } else { None };
            let entry = self.ledger.note(entry);
            if let Some(JournalEntry::Result(Finished { id, outcome: Outcome::Failed, .. })) = &entry {
                self.dir.keep_printed(id, printed.as_deref()).unwrap_or_else(|why| log::debug!("{why}"));
            }
            match (entry, &mut self.failures_of_step) {
                (None, _) | (Some(JournalEntry::Start(_)), Some(_)) => {}
                (Some(JournalEntry::Result(result)), Some(failures)) => {
                    self.peak_of_step = self.peak_of_step.max(result.peak_bytes);
                    self.results_of_step.push(Finished { detail: String::new(), fingerprint: None, ..result.clone() });
                    match result.outcome {
                        Outcome::Failed => failures.insert(result.id.clone(), result),
                        _ => failures.remove(&result.id),
                    };
                }
                (Some(entry), _) => self.lines.extend(entry.line()),
            }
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

    /// See [`exec::RunContext::lend_journal`].
    pub fn lend_journal(&mut self, path: &Path) -> Result<()> {
        let journal = self.journal.insert(persist(|| self.dir.journal())?);
        self.is_linked = std::fs::hard_link(journal.path(), path).is_ok();
        if self.is_linked { Ok(()) } else { atomic::create(path, Access::Umask).map(drop).on("create", path) }
    }

    /// Ends the call's journal.
    pub fn seal(&mut self) -> Result<()> {
        let (journal, lines) = (self.journal.take(), std::mem::take(&mut self.lines));
        self.is_linked = false;
        if journal.is_none() && lines.is_empty() {
            return Ok(());
        }
        let journal = journal.map_or_else(|| persist(|| self.dir.journal()), Ok)?;
        persist(|| journal.seal(&lines))
    }
}
