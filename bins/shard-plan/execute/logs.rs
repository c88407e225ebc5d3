//! Keeps the tool logs that a failed run wrote.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};

use common::{IoContext, secrets};
use store::builds::RESTRICTED_LOGS;
use sys::atomic::{Access, Draft};
use sys::readers::Readers;

use super::written::{self, Pattern, Stamp};

const MOST_FILES: usize = 200;
/// Of a longer log, the two ends are kept.
const LARGEST: u64 = 32 << 20;
/// This much of each end of an old log shows whether it was added to, or written anew.
const SAMPLE: u64 = 4096;

pub struct ToolLogs {
    patterns: Vec<Pattern>,
    /// What matched at the run's start, each with the digest of its ends.
    before: HashMap<PathBuf, (Stamp, Option<u64>)>,
}

impl ToolLogs {
    /// Expands `patterns` with the run's `own` variables and the environment, and notes the logs that are there already.
    pub fn before_run(patterns: &[String], own: &[(&str, OsString)], build_dir: &Path) -> Self {
        let usable = |pattern: &String| {
            Pattern::new(pattern, own, build_dir)
                .inspect_err(|why| log::warn!("`logs` keeps nothing for {pattern:?}: {why}"))
                .ok()
        };
        let patterns = patterns.iter().filter_map(usable).collect();
        let mut logs = Self { patterns, before: HashMap::new() };
        for (place, (path, stamp)) in logs.newest_first().into_iter().enumerate() {
            let ends = (place < MOST_FILES).then(|| digest_of_ends(&File::open(&path).ok()?, stamp.length)).flatten();
            logs.before.insert(path, (stamp, ends));
        }
        logs
    }

    /// Copies the newest logs that have been written since into `to`, each under its own path.
    pub fn keep(&self, to: &Path) {
        let mut found = self.newest_first();
        found.retain(|(path, stamp)| self.before.get(path).is_none_or(|(before, _)| before != stamp));
        if found.len() > MOST_FILES {
            log::warn!("keeping the newest {MOST_FILES} of {} logs", found.len());
        }
        for (path, stamp) in found.iter().take(MOST_FILES) {
            let name: PathBuf = path.components().filter(|part| matches!(part, Component::Normal(_))).collect();
            let copied = File::open(path).and_then(|log| copy(&log, self.old_part(path, &log, *stamp), to, &name));
            if let Err(error) = copied.on("keep the log", path) {
                log::warn!("{error}");
            }
        }
    }

    /// How many bytes at the start of `log` an earlier run wrote.
    fn old_part(&self, path: &Path, log: &File, now: Stamp) -> u64 {
        let was_added_to = |(before, ends): &&(Stamp, Option<u64>)| {
            before.inode == now.inode
                && before.length < now.length
                && ends.is_some_and(|ends| digest_of_ends(log, before.length) == Some(ends))
        };
        self.before.get(path).filter(was_added_to).map_or(0, |(before, _)| before.length)
    }

    fn newest_first(&self) -> Vec<(PathBuf, Stamp)> {
        written::newest_first(self.patterns.iter().flat_map(|pattern| pattern.files(false)).collect())
    }
}

/// Of the first `length` bytes of `log`.
fn digest_of_ends(log: &File, length: u64) -> Option<u64> {
    let (mut hasher, mut bytes) = (DefaultHasher::new(), vec![0; length.min(SAMPLE) as usize]);
    for offset in [0, length.saturating_sub(SAMPLE)] {
        log.read_exact_at(&mut bytes, offset).ok()?;
        hasher.write(&bytes);
    }
    Some(hasher.finish())
}

fn copy(mut log: &File, start: u64, base: &Path, name: &Path) -> io::Result<()> {
    let readers = Readers::of(&log.metadata()?);
    let target = &if readers == Readers::All { base.join(name) } else { base.join(RESTRICTED_LOGS).join(name) };
    log.seek(SeekFrom::Start(start))?;
    sys::dir::create_below(base, sys::dir::parent(target))?;
    let mut kept = Vec::new();
    if log.metadata()?.len().saturating_sub(start) > LARGEST {
        log.take(LARGEST / 2).read_to_end(&mut kept)?;
        kept.extend(b"\n[the middle of this log was left out]\n");
        log.seek(SeekFrom::End(-(LARGEST as i64) / 2))?;
    }
    log.take(LARGEST).read_to_end(&mut kept)?;
    let mut draft = Draft::new(sys::dir::parent(target), Access::Mode(0o600))?;
    draft.write_all(&secrets::here().hidden(kept))?;
    draft.open_to(readers)?;
    draft.replace(target)
}
