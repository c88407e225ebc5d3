//! What an earlier build has left in a directory that outlives builds.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use common::versioned::{self, Unreadable};
use common::{IoContext, Result};
use plan::Plan;

use super::dir::{BuildDir, PARTS, visible_names};

/// Hidden, so that CI artifacts leave it behind.
const EARLIER: &str = ".earlier";
/// A workspace's own build directory keeps this many. One that somebody named keeps all.
const MOST_KEPT_LOCALLY: usize = 10;
impl BuildDir {
    /// Removes the plans and all that followed from them, unless a later release wrote them. Hold the planning lock.
    pub fn clear(&self) -> Result<()> {
        for path in self.names("plans")?.iter().map(|name| self.path.join("plans").join(name)) {
            // The version comes first, so a large plan of ours need not be read.
            let mut start = Vec::new();
            let _ = fs::File::open(&path).and_then(|file| file.take(64).read_to_end(&mut start));
            if !versioned::is_current::<Plan>(&start)
                && let Err(Unreadable::Newer(error)) =
                    versioned::decode::<Plan>(&fs::read(&path).unwrap_or_default(), &path)
            {
                return Err(error);
            }
        }
        let parts = PARTS.iter().map(|part| self.path.join(part));
        parts.into_iter().try_for_each(|path| sys::remove::tree(&path).on("remove", &path))
    }

    /// Moves the plans and all that followed from them into a build directory of their own. Hold the planning lock.
    pub fn set_aside(&self) -> Result<PathBuf> {
        let mut numbers: Vec<u64> = self.names(EARLIER)?.iter().filter_map(|name| name.parse().ok()).collect();
        numbers.sort_unstable();
        let numbered = |number: u64| Path::new(EARLIER).join(number.to_string());
        let aside = Self::at(&self.dir(numbered(numbers.last().map_or(1, |last| last.saturating_add(1))))?);
        aside.create()?;
        let present = self.names("")?;
        for part in PARTS.iter().filter(|part| present.iter().any(|name| name == *part)) {
            let (from, to) = (self.path.join(part), aside.path.join(part));
            // A rename that NFS had to send again reports failure although it worked.
            fs::rename(&from, &to).or_else(|why| if to.is_dir() { Ok(()) } else { Err(why) }).on("set aside", &from)?;
        }
        for &number in numbers.iter().rev().skip(MOST_KEPT_LOCALLY - 1).filter(|_| self.is_local()) {
            let path = self.path.join(numbered(number));
            sys::remove::tree(&path).on("remove", &path)?;
        }
        Ok(aside.path)
    }

    /// The ids of the runs that were set aside.
    pub(super) fn earlier_runs(&self) -> Result<Vec<String>> {
        let mut ids = Vec::new();
        for number in self.names(EARLIER)? {
            let results = self.path.join(EARLIER).join(number).join("results");
            for name in visible_names(&results)? {
                ids.extend(visible_names(&results.join(name))?);
            }
        }
        Ok(ids)
    }
}
