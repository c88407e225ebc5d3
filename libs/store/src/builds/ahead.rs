//! Runs that began before their needs had ended.
//!
//! Such a run is fine if the need has ended on a machine that does not share this directory. If the need ends here
//! afterwards, the run has tested files that were not made yet. So it leaves a note where no copy of the directory
//! takes it along, and each run of the need, before it records its end, marks the noted runs as overtaken.

use std::collections::BTreeSet;
use std::path::Path;

use common::{IoContext, Result};
use plan::config::Recipe;
use results::needs;
use sys::atomic::{self, Access};

use super::dir::BuildDir;
use super::runs::OVERTAKEN;
use crate::record::visible_names;

/// Beside the locks, with a file `<need>/<shard>.<run>` for each note.
const AHEAD: &str = ".ahead";

impl BuildDir {
    /// Call this before the run `id` of `recipe` begins, under the `name` of its shard or stage. Besides its `unmet`
    /// needs, it is ahead of those that a run which it may rest on was ahead of.
    pub fn note_ahead(&self, recipe: &Recipe, mut unmet: BTreeSet<String>, name: &str, id: &str) -> Result<()> {
        if recipe.needs.is_empty() {
            return Ok(());
        }
        let notes = self.locks()?.join(AHEAD);
        let noted = visible_names(&notes)?;
        if !noted.is_empty() {
            let needed = needs::needed_stages(&self.plans()?, &[recipe], &BTreeSet::new());
            unmet.extend(noted.into_iter().filter(|need| needed.contains(need)));
        }
        for need in unmet {
            self.dir(Path::new("results").join(name).join(id))?;
            let write = || {
                let path = self.dir(notes.join(&need))?.join(format!("{name}.{id}"));
                atomic::write(&path, b"", Access::Shared).on("write", &path)
            };
            // The need may just have ended a run, and removed the directory.
            write().or_else(|_| write())?;
        }
        Ok(())
    }

    /// Call this when a run of `stage` is about to end.
    pub fn overtake_runs_ahead_of(&self, stage: &str) -> Result<()> {
        let notes = self.locks()?.join(AHEAD).join(stage);
        for note in visible_names(&notes)? {
            let Some((name, id)) = note.rsplit_once('.') else { continue };
            let run = self.path.join("results").join(name).join(id);
            // The note may be an earlier build's.
            if sys::dir::open_fresh(&run).on("open", &run)?.is_some() {
                atomic::write(&run.join(OVERTAKEN), stage.as_bytes(), Access::Shared).on("write in", &run)?;
            }
            sys::remove::tree(&notes.join(&note)).on("remove", &notes.join(&note))?;
        }
        let _ = std::fs::remove_dir(&notes);
        Ok(())
    }
}
