//! The run's side of its watchers.

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use common::{IoContext, Result};
use plan::Planned;
use sys::atomic::{self, Access};

use super::{RunReuse, WatchId};
use crate::inside::{self, Check};
use crate::kept::Printed;
use crate::machine::memory_dir;
use crate::surroundings::{DIGESTS, ORDERS, Orders};
use crate::trace::{self, Line};

/// A container forgets its own memory of digests, so the host keeps one for it.
fn digests_behind_wrappers() -> Option<PathBuf> {
    Some(memory_dir()?.join("digests-inside"))
}

impl<'a> RunReuse<'a> {
    /// Writes what the watchers need whose traces are in `dir`. `tests` are all that those may run, and `commands` are
    /// as [`Orders::commands`].
    pub fn equip(&mut self, dir: &Path, tests: &[&'a Planned], commands: Vec<Vec<String>>) -> Result<()> {
        let write = |name: &str, bytes: &[u8]| fs::write(dir.join(name), bytes).on("write", &dir.join(name));
        let ignore = self.stage.recipe.reuse.as_ref().map(|rules| rules.ignore.clone()).unwrap_or_default();
        let outputs = self.keeper.as_ref().map(|keeper| keeper.outputs.clone());
        let orders = Orders { ignore, commands, outputs, has_our_streams: self.stage.recipe.step.is_some() };
        write(ORDERS, &serde_json::to_vec(&orders).expect("orders are JSON"))?;
        if !self.is_inside() {
            return Ok(());
        }
        write(DIGESTS, &digests_behind_wrappers().and_then(|file| fs::read(file).ok()).unwrap_or_default())?;
        let new: Vec<&'a str> = tests.iter().map(|test| &*test.id).filter(|id| !self.fates.contains_key(id)).collect();
        let (asked, questions) = new.into_iter().filter_map(|id| Some((id, self.question(id).ok()?))).unzip();
        (self.asked_inside, self.standings_inside) = (asked, None);
        let check = Check {
            record: Cow::Borrowed(&self.record),
            given: Cow::Borrowed(&self.given),
            products: Cow::Borrowed(&self.machine.products),
            tasks: Cow::Borrowed(&self.machine.tasks),
            questions,
        };
        write(inside::FILE, &serde_json::to_vec(&check).expect("a check is JSON"))
    }

    /// Keeps what the watchers in `dir` have learned.
    pub fn take_back_equipment(&mut self, dir: &Path) {
        if let Some((kept, digests)) =
            digests_behind_wrappers().filter(|_| self.is_inside()).zip(fs::read(dir.join(DIGESTS)).ok())
        {
            let _ = atomic::write(&kept, &digests, Access::Umask);
        }
        self.standings_inside = None;
    }

    pub fn begin_watch(&mut self) -> WatchId {
        self.traces.begin(self.settings.clone())
    }

    /// Says that the task `number` of a command, or else the whole of it, runs `test`.
    pub fn assign(&mut self, watch: WatchId, number: Option<usize>, test: &Planned) {
        self.traces.assign(watch, number, &test.id);
    }

    /// Whether what the tasks print is kept, with what they leave.
    pub fn remembers(&self) -> bool {
        self.keeper.is_some()
    }

    pub fn note_printed(&mut self, watch: WatchId, printed: Printed) {
        self.printed.insert(watch, printed);
    }

    /// Takes in whole lines of a trace. Gives the tasks that were hindered, each with what it tried.
    pub fn take_in(&mut self, watch: WatchId, lines: &[u8]) -> Vec<(Option<usize>, String)> {
        let mut hindered = Vec::new();
        for line in trace::lines(lines) {
            match line {
                Line::Hindered { task, what } => hindered.push((task, what)),
                Line::Part { owner, items } => self.traces.add(watch, owner, items),
                Line::Inside { variables, words, place, standings } => {
                    self.traces
                        .settle(watch, Rc::new(self.given.with(variables, Some(words), place, &mut self.record.table)));
                    self.standings_inside = Some(self.asked_inside.iter().copied().zip(standings).collect());
                }
                Line::Climbed(_) => {}
            }
        }
        hindered
    }
}
