//! A build's share of a [carried history](crate::carried): the root that was restored for it, and the outputs that its runs
//! hand back.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use common::{IoContext, Result, names, settings};
use results::journal::Run;
use sys::atomic::{Access, Draft};
use sys::readers::Readers;

use super::dir::BuildDir;
use crate::cache::{CacheEntry, Kind};
use crate::carried::MOST_OUTPUT_BYTES;
use crate::{Root, layout, record};

const RESTORED: &str = "history";
/// In a run's directory: a file for each entry of the cache, with its content.
const HANDED_BACK: &str = "remembered";

impl BuildDir {
    /// `None` if nothing was restored, or if there is a shared root.
    pub fn restored_root(&self) -> Option<Root> {
        let path = self.path.join(RESTORED);
        (settings::path("SHARDYARD_ROOT").is_none() && path.is_dir()).then(|| Root::at(&path).ok())?
    }

    /// From now on this process reads the records of the restored root, if there is one.
    pub fn read_restored_history(&self) {
        self.restored_root().into_iter().for_each(Root::take_for_records);
    }

    /// An empty one, in place of any earlier build's.
    pub fn new_restored_root(&self) -> Result<Root> {
        self.create()?;
        let path = self.path.join(RESTORED);
        if path.exists() && !path.join(layout::HISTORIES).exists() {
            let message = format!("{path:?} is not a restored history, and would be replaced");
            return Err(common::Error::bad_input(message).hint("move it out of the build's directory"));
        }
        sys::remove::tree(&path).on("remove", &path)?;
        // An artifact has no empty directories.
        let note = self.dir(Path::new(RESTORED).join(layout::HISTORIES))?.join("README");
        std::fs::write(&note, "timing-merge restore has made this, and replaces it.\n").on("write", &note)?;
        Root::at(&path)
    }

    /// Copies `entries` into the directory of `run`, as far as they fit a pack. Any who can read the project's builds may
    /// get them, so those that are private stay here.
    pub fn hand_back(&self, run: &Run, entries: &[CacheEntry]) -> Result<()> {
        let (dir, mut room) = (self.dir_of(run).join(HANDED_BACK), MOST_OUTPUT_BYTES);
        for entry in entries {
            let Some(record) = entry.look()? else { continue };
            if record.bytes > room || entry.readers(&record)? != Readers::All {
                log::info!("{:?} is too large or too private to be carried to later builds", record.key);
                continue;
            }
            room -= record.bytes;
            sys::dir::create_all(&dir).on("create", &dir)?;
            let mut draft = Draft::new(&dir, Access::Umask).on("write in", &dir)?;
            entry.read(&record, |content| io::copy(content, draft.file()))?.on("write in", &dir)?;
            draft.replace(&dir.join(entry.relative().file_name().unwrap_or_default())).on("write in", &dir)?;
        }
        Ok(())
    }

    /// What [`BuildDir::hand_back`] has left: each entry's name, and the file with its content.
    pub fn handed_back(&self, run: &Run) -> Result<Vec<(String, PathBuf)>> {
        let dir = self.dir_of(run).join(HANDED_BACK);
        Ok(record::visible_names(&dir)?.into_iter().map(|name| (name.clone(), dir.join(name))).collect())
    }
}

/// Makes an entry of what [`BuildDir::handed_back`] gave.
pub fn restore_entry(root: &Root, name: &str, content: &[u8]) -> Result<()> {
    let relative = Path::new(layout::CACHE).join(name);
    let entry = CacheEntry::at(root, &relative);
    if !names::is_component(name) || entry.dir().exists() {
        return Ok(());
    }
    let mut writer = entry.writer()?;
    writer.write_all(content).on("write in", entry.dir())?;
    writer.publish(name, Kind::Tree, Readers::All).map(drop)
}
