//! What a package holds, and how the parts of many shards become one. Pure.

use std::collections::btree_map::Entry as Place;
use std::collections::{BTreeMap, BTreeSet};

use common::revision::Revision;
use common::settings::BuildId;
use common::versioned::Format;
use common::{Error, Result};
use serde::{Deserialize, Serialize};

use super::slot::Slot;
use crate::planned::makers::{MadeBy, Makers};

/// The manifest's name in the zip.
pub const MANIFEST: &str = "shardyard-manifest.json";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum PackageMember {
    File { mode: u32, size: u64, sha256: String },
    Directory { mode: u32 },
    Link { target: String },
}

impl PackageMember {
    fn mode(&self) -> u32 {
        match self {
            Self::File { mode, .. } | Self::Directory { mode } => *mode,
            Self::Link { .. } => 0o777,
        }
    }

    /// Whether some users could not read it where it was staged.
    pub fn is_private(&self) -> bool {
        let needed = if self.is_directory() { 0o055 } else { 0o044 };
        self.mode() & needed != needed
    }

    pub fn is_directory(&self) -> bool {
        matches!(self, Self::Directory { .. })
    }

    /// Machines differ in their umask, so modes do not count.
    pub fn has_content_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File { sha256: a, .. }, Self::File { sha256: b, .. }) => a == b,
            (Self::Directory { .. }, Self::Directory { .. }) => true,
            _ => self == other,
        }
    }
}

/// By path. Every directory above an entry is an entry too.
pub type PackageMembers = BTreeMap<String, PackageMember>;

/// By path, the files that the package's own build did not make, but put back.
pub type Reused = BTreeMap<String, MadeBy>;

/// An empty file says nothing of where it came from.
pub fn reused(entries: &PackageMembers, makers: &Makers, own: &BuildId) -> Reused {
    let made_by = |entry: &PackageMember| match entry {
        PackageMember::File { size: 1.., sha256, .. } => makers.get(sha256).filter(|it| it.as_ref() != Some(own)),
        _ => None,
    };
    entries.iter().filter_map(|(path, entry)| Some((path.clone(), made_by(entry)?.clone()))).collect()
}

/// It names no machine, shard or time, so the same files of the same build give the same zip.
#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub job: String,
    pub build: String,
    pub commit: Option<String>,
    pub kind: String,
    pub board: String,
    pub entries: PackageMembers,
    #[serde(default, skip_serializing_if = "Reused::is_empty")]
    pub reused: Reused,
}

impl Format for Manifest {
    const NAME: &'static str = "package manifest";
    const VERSION: u32 = 1;
}

/// What one call of `stage` gave.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    /// Names its two files, and breaks ties.
    pub id: String,
    /// Above that of every part that was there when the call began.
    pub sequence: u64,
    pub shard: String,
    /// Parts of one run of a shard add up; a later run replaces them all.
    pub run: String,
    /// Whether `shard-plan run` named the shard and the run.
    pub planned: bool,
    #[serde(flatten)]
    pub revision: Revision,
    /// Of the part's zip.
    pub sha256: String,
    pub entries: PackageMembers,
    #[serde(default, skip_serializing_if = "Reused::is_empty")]
    pub reused: Reused,
}

impl Format for Part {
    const NAME: &'static str = "staged part";
    const VERSION: u32 = 1;
}

/// What a plan says of the shards that feed a package.
#[derive(Default)]
pub struct Counted<'a> {
    pub shards: BTreeSet<&'a str>,
    /// The runs whose results count. A shard has several after a `rerun`, or when agents shared it.
    pub runs: BTreeSet<&'a str>,
    /// Those whose work others have done again, such as an agent's that died.
    pub replaced: BTreeSet<&'a str>,
}

/// The parts that count, oldest first: of each shard, those of the runs that the plan counts, or else of its latest.
pub fn current<'a>(parts: &'a [Part], counted: &Counted) -> Vec<&'a Part> {
    let mut parts: Vec<&Part> = parts.iter().collect();
    parts.sort_by_key(|part| (part.sequence, &part.id));
    let latest: BTreeMap<&String, &String> = parts.iter().map(|part| (&part.shard, &part.run)).collect();
    let is_known =
        |part: &Part| counted.replaced.contains(&*part.run) || (part.planned && counted.shards.contains(&*part.shard));
    parts.retain(|part| counted.runs.contains(&*part.run) || (!is_known(part) && part.run == *latest[&part.shard]));
    parts
}

/// A file of `shard` that would no longer count after a new run with only `entries`.
pub fn first_dropped<'a>(parts: &'a [Part], shard: &str, entries: &PackageMembers) -> Option<&'a String> {
    let own = current(parts, &Counted::default()).into_iter().filter(|part| part.shard == shard);
    let mut staged = own.flat_map(|part| &part.entries);
    staged.find(|(path, entry)| !entry.is_directory() && !entries.contains_key(*path)).map(|(path, _)| path)
}

/// Each path of the package, with the part that gives it.
pub type Joined<'a> = BTreeMap<&'a str, (&'a PackageMember, &'a Part)>;

/// Within a shard the later part wins. Between shards, different content for one path is an error.
pub fn join<'a>(parts: &[&'a Part]) -> Result<Joined<'a>> {
    let mut shards: BTreeMap<&str, Joined> = BTreeMap::new();
    for &part in parts {
        let own = shards.entry(&part.shard).or_default();
        for (path, entry) in &part.entries {
            if own.insert(path, (entry, part)).is_some_and(|(was, _)| was.is_directory() && !entry.is_directory()) {
                own.retain(|other, _| !other.strip_prefix(path).is_some_and(|below| below.starts_with('/')));
            }
        }
    }
    let mut joined = Joined::new();
    for (path, (entry, part)) in shards.into_values().flatten() {
        match joined.entry(path) {
            Place::Vacant(place) => drop(place.insert((entry, part))),
            Place::Occupied(place) if !place.get().0.has_content_of(entry) => {
                let (first, second) = (&place.get().1.shard, &part.shard);
                return Err(Error::bad_input(format!(
                    "{first:?} and {second:?} staged different content for {path:?}"
                ))
                .hint("give each shard's files a path of their own, and run those shards again"));
            }
            Place::Occupied(mut place) if place.get().0.mode() < entry.mode() => drop(place.insert((entry, part))),
            Place::Occupied(_) => {}
        }
    }
    Ok(joined)
}

pub fn already_published(slot: &Slot, differs: &str) -> Error {
    Error::bad_input(format!("{slot} is already published, and {differs:?} differs now"))
        .hint("a published package never changes; start a new build")
}

/// The first path at which two packages differ.
pub fn difference<'a>(a: &'a PackageMembers, b: &'a PackageMembers) -> Option<&'a String> {
    a.keys().chain(b.keys()).filter(|path| a.get(*path) != b.get(*path)).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `files` reads like `a/ a/b=1`.
    fn part(sequence: u64, shard: &str, run: &str, files: &str) -> Part {
        let entry = |word: &str| match word.split_once('=') {
            Some((path, content)) => {
                (path.into(), PackageMember::File { mode: 0o644, size: 1, sha256: content.into() })
            }
            None => (word.trim_end_matches('/').into(), PackageMember::Directory { mode: 0o755 }),
        };
        let (shard, run, entries) = (shard.into(), run.into(), files.split(' ').map(entry).collect());
        Part {
            id: String::new(),
            sequence,
            shard,
            run,
            planned: true,
            revision: Revision::default(),
            sha256: String::new(),
            entries,
            reused: Reused::new(),
        }
    }

    fn paths(parts: &[Part], passed: &[(&str, &str)]) -> Result<String> {
        let (shards, runs) = passed.iter().copied().unzip();
        Ok(join(&current(parts, &Counted { shards, runs, ..Counted::default() }))?
            .into_keys()
            .collect::<Vec<_>>()
            .join(" "))
    }

    #[test]
    fn a_run_adds_up_and_only_the_run_that_passed_counts() {
        let parts = [part(1, "s", "first", "a=1"), part(2, "s", "second", "b=1"), part(3, "s", "second", "c=1")];
        assert_eq!(paths(&parts, &[]).unwrap(), "b c");
        assert_eq!(paths(&parts, &[("s", "first")]).unwrap(), "a");
        assert_eq!(paths(&parts, &[("s", "first"), ("s", "second")]).unwrap(), "a b c");
        assert_eq!(paths(&parts, &[("s", "third")]).unwrap(), "");
    }

    #[test]
    fn a_file_replaces_a_directory_within_a_shard_and_conflicts_with_it_between_shards() {
        let tree = part(1, "s", "r", "a/ a.txt=1 a/b=1");
        assert_eq!(paths(&[tree.clone(), part(2, "s", "r", "a=1")], &[]).unwrap(), "a a.txt");
        assert!(paths(&[tree.clone(), part(2, "t", "r", "a=1")], &[]).is_err());
        assert_eq!(paths(&[tree, part(2, "t", "r", "a/ a/b=1 a/c=2")], &[]).unwrap(), "a a.txt a/b a/c");
    }
}
