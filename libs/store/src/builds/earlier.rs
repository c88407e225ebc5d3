//! What an earlier build has left in a directory that outlives builds.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use common::versioned::{self, Unreadable};
use common::{Error, IoContext, Result};
use plan::Plan;

use super::dir::{BuildDir, PARTS};
use super::runs::RECORD;
use crate::record::visible_names;

/// Hidden, so that CI artifacts leave it behind.
const EARLIER: &str = ".earlier";
/// A workspace's own build directory keeps this many. One that somebody named keeps all.
const MOST_KEPT_LOCALLY: usize = 10;
const DEFAULT_PLAN: &str = "default.json";

impl BuildDir {
    /// Removes the plans and all that followed from them, unless a later release wrote them. Hold the planning lock.
    pub fn clear(&self) -> Result<()> {
        let own = self.own_paths()?;
        for path in own.iter().filter(|path| path.starts_with("plans")).map(|path| self.path.join(path)) {
            // The version comes first, so a large plan of ours need not be read.
            let mut start = Vec::new();
            let _ = fs::File::open(&path).and_then(|file| file.take(64).read_to_end(&mut start));
            if versioned::is_current::<Plan>(&start) {
                continue;
            }
            let bytes = fs::read(&path).on("read", &path)?;
            match versioned::decode::<Plan>(&bytes, &path) {
                Err(Unreadable::Newer(error)) => return Err(error),
                Err(_)
                    if !path.ends_with(DEFAULT_PLAN) && !bytes.is_empty() && !bytes.starts_with(br#"{"version""#) =>
                {
                    return Err(Error::bad_input(format!("{path:?} is not a plan, and would be taken for one"))
                        .hint("move it out of the build's directory"));
                }
                _ => {}
            }
        }
        self.take_away(&own, |path| sys::remove::tree(&self.path.join(path)).on("remove", &self.path.join(path)))
    }

    /// All that builds have written here, in the order of [`PARTS`]. Whatever else lies between is the user's.
    fn own_paths(&self) -> Result<Vec<PathBuf>> {
        let mut own = Vec::new();
        for part in PARTS {
            for name in self.names(part)? {
                let path = Path::new(part).join(&name);
                if matches!(part, "results" | "queue") {
                    let inner = self.names(&path)?.into_iter().filter(|inner| self.is_own_dir(&path, inner));
                    own.extend(inner.map(|inner| path.join(inner)));
                } else if is_own_file(part, &name) {
                    own.push(path);
                }
            }
        }
        Ok(own)
    }

    /// A run's directory, a round of the queue, or the marks of failures.
    fn is_own_dir(&self, parent: &Path, name: &str) -> bool {
        let has = |inner: &str| self.path.join(parent).join(name).join(inner).exists();
        match parent.starts_with("results") {
            true => sys::host::is_random_id(name) && has(RECORD),
            false => name == "failures" || (is_number(name) && has("owners")),
        }
    }

    /// Calls `take` for each of `paths`, and removes the directories that this leaves empty.
    fn take_away(&self, paths: &[PathBuf], take: impl Fn(&Path) -> Result<()>) -> Result<()> {
        for in_one_dir in paths.chunk_by(|a, b| a.parent() == b.parent()) {
            in_one_dir.iter().try_for_each(|path| take(path))?;
            for dir in in_one_dir[0].ancestors().skip(1).filter(|dir| *dir != Path::new("")) {
                let _ = fs::remove_dir(self.path.join(dir));
            }
        }
        Ok(())
    }

    pub(super) fn is_set_aside(&self) -> bool {
        self.path.parent().is_some_and(|parent| parent.ends_with(EARLIER))
    }

    /// Moves the plans and all that followed from them into a build directory of their own. Hold the planning lock.
    pub fn set_aside(&self) -> Result<PathBuf> {
        let mut numbers: Vec<u64> = self.names(EARLIER)?.iter().filter_map(|name| name.parse().ok()).collect();
        numbers.sort_unstable();
        let numbered = |number: u64| Path::new(EARLIER).join(number.to_string());
        let aside = Self::at(&self.dir(numbered(numbers.last().map_or(1, |last| last.saturating_add(1))))?);
        aside.create()?;
        self.take_away(&self.own_paths()?, |path| {
            aside.dir(sys::dir::parent(path))?;
            let (from, to) = (self.path.join(path), aside.path.join(path));
            // A rename that NFS had to send again reports failure although it worked.
            fs::rename(&from, &to).or_else(|why| if to.exists() { Ok(()) } else { Err(why) }).on("set aside", &from)
        })?;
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

fn is_own_file(part: &str, name: &str) -> bool {
    let ends_in_number = |stem: &str, after: char| stem.rsplit_once(after).is_some_and(|(_, last)| is_number(last));
    match (part, name.rsplit_once('.')) {
        ("plans", Some((_, "json"))) => true,
        ("shards", Some((stem, "txt"))) => ends_in_number(stem, '-'),
        ("reruns", Some((stem, "json"))) => ends_in_number(stem, '.'),
        ("cancel", Some((stem, "json" | "lifted"))) => sys::host::is_random_id(stem),
        _ => false,
    }
}

fn is_number(text: &str) -> bool {
    text.parse::<u32>().is_ok()
}
