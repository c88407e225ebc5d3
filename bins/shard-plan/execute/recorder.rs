//! Takes a run's entries into its ledger and its journal.

use std::path::Path;

use common::storage::persist;
use common::{IoContext, Result};
use results::journal::JournalEntry;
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
}

impl<'a> Recorder<'a> {
    pub fn new(dir: RunDir, stage: &'a plan::Stage) -> Self {
        Self { dir, ledger: Ledger::of(stage), journal: None, lines: Vec::new(), is_linked: false }
    }

    pub fn record(&mut self, entries: Vec<JournalEntry>) {
        let from = self.lines.len();
        for mut entry in entries {
            super::secrets::hide_in_entry(&mut entry);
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
