//! Keeps the tool logs that a failed run wrote.
//!
//! A log is this run's if it differs from how it was at the run's start, so no two clocks are compared.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Component, Path, PathBuf};

use common::glob::Globs;
use common::{IoContext, settings, variables};
use sys::atomic::{Access, Draft};
use walkdir::WalkDir;

const MOST_FILES: usize = 200;
/// Of a longer log, the two ends are kept.
const LARGEST: u64 = 32 << 20;
/// This much of each end of an old log shows whether it was added to, or written anew.
const SAMPLE: u64 = 4096;
const SPECIAL: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];

pub struct ToolLogs {
    patterns: Vec<(String, Globs)>,
    build_dir: PathBuf,
    /// What matched at the run's start, each with the digest of its ends.
    before: HashMap<PathBuf, (Stamp, Option<u64>)>,
}

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    length: u64,
    modified: (i64, i64),
}

impl ToolLogs {
    /// Expands `patterns` with the run's `own` variables and the environment, and notes the logs that are there already.
    pub fn before_run(patterns: &[String], own: &[(&str, OsString)], build_dir: &Path) -> Self {
        let value = |name: &str| {
            let own =
                own.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string_lossy().into_owned());
            own.or_else(|| settings::var(name)).map(|value| literal(&value))
        };
        let compiled = |pattern: &String| {
            let expanded = variables::expand(pattern, value).map_err(|name| format!("${name} is not set"))?;
            let expanded = Path::new(expanded.trim_start_matches("./")).components().collect::<PathBuf>();
            let expanded = expanded.to_string_lossy().into_owned();
            Globs::for_files(&[&expanded]).map(|glob| (expanded, glob))
        };
        let usable = |pattern| {
            compiled(pattern).inspect_err(|why| log::warn!("`logs` keeps nothing for {pattern:?}: {why}")).ok()
        };
        let patterns = patterns.iter().filter_map(usable).collect();
        let mut logs = Self { patterns, build_dir: build_dir.to_owned(), before: HashMap::new() };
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
            let target =
                to.join(path.components().filter(|part| matches!(part, Component::Normal(_))).collect::<PathBuf>());
            let copied = File::open(path).and_then(|log| copy(&log, self.old_part(path, &log, *stamp), to, &target));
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
        let mut found = Vec::new();
        for (pattern, glob) in &self.patterns {
            let is_literal = |part: &&OsStr| !part.to_string_lossy().contains(SPECIAL);
            let base: PathBuf = Path::new(pattern).iter().take_while(is_literal).collect();
            let depth =
                if pattern.contains("**") { 64 } else { Path::new(pattern).iter().count() - base.iter().count() };
            found.extend(files_below(&base, depth, &self.build_dir).filter(|path| glob.is_match(path)));
        }
        found.sort();
        found.dedup();
        let mut found: Vec<_> =
            found.into_iter().filter_map(|path| stamp_of(&path).map(|stamp| (path, stamp))).collect();
        found.sort_by_key(|(_, stamp)| Reverse(stamp.modified));
        found
    }
}

/// A pattern that matches only `text`.
fn literal(text: &str) -> String {
    text.chars().flat_map(|c| SPECIAL.contains(&c).then_some('\\').into_iter().chain([c])).collect()
}

/// Opening a file makes an NFS client ask the server, which matters if a job on another host wrote it.
fn stamp_of(path: &Path) -> Option<Stamp> {
    let it = File::open(path).and_then(|file| file.metadata()).or_else(|_| path.metadata()).ok()?;
    Some(Stamp { inode: it.ino(), length: it.len(), modified: (it.mtime(), it.mtime_nsec()) })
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

/// The files at most `depth` below `base`, which may be empty. Follows a link only where `base` names it, or to a file.
fn files_below(base: &Path, depth: usize, build_dir: &Path) -> impl Iterator<Item = PathBuf> {
    WalkDir::new(Path::new(".").join(base))
        .max_depth(depth)
        .into_iter()
        .filter_entry(move |entry| !std::path::absolute(entry.path()).is_ok_and(|path| path == build_dir))
        .flatten()
        .map(|entry| entry.path().strip_prefix(".").unwrap_or(entry.path()).to_owned())
        .filter(|path| path.is_file())
}

fn copy(mut log: &File, start: u64, base: &Path, target: &Path) -> io::Result<()> {
    log.seek(SeekFrom::Start(start))?;
    sys::dir::create_below(base, sys::dir::parent(target))?;
    let mut draft = Draft::new(sys::dir::parent(target), Access::Shared)?;
    if log.metadata()?.len().saturating_sub(start) > LARGEST {
        io::copy(&mut log.take(LARGEST / 2), &mut draft)?;
        draft.write_all(b"\n[the middle of this log was left out]\n")?;
        log.seek(SeekFrom::End(-(LARGEST as i64) / 2))?;
    }
    io::copy(&mut log.take(LARGEST), &mut draft)?;
    draft.replace(target)
}
