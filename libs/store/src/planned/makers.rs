//! Which builds made the files that a build's runs have put back. Each putting back leaves a note in its run's directory.
//!
//! A file is known by its content, so that its copies are too.

use std::collections::BTreeMap;
use std::path::Path;

use common::Result;
use common::settings::BuildId;
use common::versioned::Format;
use serde::{Deserialize, Serialize};

use crate::record::{self, visible_names};

const NOTE: &str = "put-back.";
/// How many digits of a file's SHA-256 name it.
const DIGITS: usize = 32;

/// `None` if the file was made outside any build.
pub type MadeBy = Option<BuildId>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Makers {
    files: BTreeMap<String, MadeBy>,
}

impl Format for Makers {
    const NAME: &'static str = "note of files that were put back";
    const VERSION: u32 = 1;
}

/// `None` unless `digest` starts as a SHA-256 does, in hexadecimal.
fn key(digest: &str) -> Option<&str> {
    digest.get(..DIGITS).filter(|start| start.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

impl Makers {
    pub fn of_run(run_dir: &Path) -> Result<Self> {
        let mut all = Self::default();
        all.read_notes(run_dir).map(|()| all)
    }

    pub fn of_build(build_dir: &Path) -> Result<Self> {
        let (results, mut all) = (build_dir.join("results"), Self::default());
        for shard in visible_names(&results)?.iter().map(|name| results.join(name)) {
            visible_names(&shard)?.iter().try_for_each(|run| all.read_notes(&shard.join(run)))?;
        }
        Ok(all)
    }

    fn read_notes(&mut self, run_dir: &Path) -> Result<()> {
        for name in visible_names(run_dir)?.iter().filter(|name| name.starts_with(NOTE)) {
            let note = record::read::<Self>(&run_dir.join(name))?.unwrap_or_default();
            note.files.iter().for_each(|(digest, made_by)| self.add(digest, made_by));
        }
        Ok(())
    }

    pub fn note_in(&self, run_dir: &Path) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        record::write(&run_dir.join(format!("{NOTE}{}.json", sys::host::random_id())), self)
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn get(&self, digest: &str) -> Option<&MadeBy> {
        self.files.get(key(digest)?)
    }

    /// What is no digest is left out. Of several builds that made the same bytes, the order of adding does not choose.
    pub fn add(&mut self, digest: &str, made_by: &MadeBy) {
        let Some(key) = key(digest) else { return };
        let rank =
            |it: &MadeBy| (it.is_none(), it.as_ref().map(|id| (id.job.clone(), id.build.len(), id.build.clone())));
        if self.files.get(key).is_none_or(|known| rank(made_by) < rank(known)) {
            self.files.insert(key.to_owned(), made_by.clone());
        }
    }
}
