//! Looks through the root, and says what each thing in the five trees is.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use common::{Error, Exit, IoContext, Result};
use store::builds::{self, BuildDir};
use store::cache::{self, Fault};
use store::packages::{self, Job, Slot};
use store::{Root, trash};
use sys::remove::Inside;
use sys::{atomic, dir, pool, remove};

use crate::decide::{Item, Keep, Leftover, What};
use crate::policy::Tree;
use crate::{leftovers, locks};

/// The items of `trees`, and with `all_else` what crashes left in the rest of the root. What cannot be looked at is
/// never removed, and hides nothing else.
pub fn scan(root: &Root, trees: &[Tree], all_else: bool, now: SystemTime) -> Result<(Vec<Item>, Vec<Error>)> {
    let mut scan = Scan { root, items: Vec::new(), errors: Vec::new() };
    for &tree in trees {
        scan.tree(tree);
    }
    if all_else {
        leftovers::outside_the_trees(&mut scan);
        leftovers::job_records(&mut scan, now);
    }
    locks::guard(&mut scan, trees)?;
    Ok((scan.items, scan.errors))
}

pub struct Scan<'a> {
    pub root: &'a Root,
    pub items: Vec<Item>,
    pub errors: Vec<Error>,
}

/// Where a tree lies below the root, and how many levels further down its items are.
pub fn layout(tree: Tree) -> (&'static str, usize) {
    match tree {
        Tree::Builds => (builds::TREE, 2),
        Tree::Artifacts => (packages::TREE, 2),
        Tree::Images => (cache::Tree::Images.name(), 1),
        Tree::Cache => (cache::Tree::Cache.name(), 1),
        Tree::Agents => (cache::Tree::Agents.name(), 1),
    }
}

/// Whether `path` is where an item of `tree` would lie.
pub fn is_item_path(tree: Tree, path: &Path) -> bool {
    let (top, levels) = layout(tree);
    path.strip_prefix(top).is_ok_and(|below| below.iter().count() == levels)
}

impl Scan<'_> {
    pub fn or_note<T: Default>(&mut self, outcome: Result<T>) -> T {
        outcome.unwrap_or_else(|error| {
            self.errors.push(error);
            T::default()
        })
    }

    /// The paths in a directory, from the root.
    pub fn list(&mut self, relative: &Path) -> Vec<PathBuf> {
        let dir = self.root.path().join(relative);
        self.or_note(dir::list(&dir).on("list", &dir)).iter().map(|name| relative.join(name)).collect()
    }

    /// Whether `relative` is a directory, with no link and no mount between the root and it.
    pub fn is_own(&self, relative: &Path) -> bool {
        let mut steps = relative.ancestors().filter(|step| !step.as_os_str().is_empty());
        steps.all(|step| remove::is_own_dir(&self.root.path().join(step)).unwrap_or(false))
    }

    fn tree(&mut self, tree: Tree) {
        let (top, levels) = layout(tree);
        let (top, root) = (Path::new(top), self.root);
        top.ancestors().for_each(|above| dir::refresh(&root.path().join(above)));
        if !self.is_own(top) {
            let full = root.path().join(top);
            if self.or_note(dir::is_dir(&full).on("look at", &full)) {
                log::warn!("{top:?} lies behind a symbolic link or on another file system, and is left alone");
                self.items.push(bare(Some(tree), top, What::Unknown, Some(Keep::Elsewhere(top.to_owned()))));
            }
            return;
        }
        let mut paths = self.list(top);
        if levels == 2 {
            let is_job = |path: &PathBuf| {
                leftover(path).is_none() && remove::is_own_dir(&root.path().join(path)).unwrap_or(false)
            };
            let jobs: Vec<PathBuf> = paths.extract_if(.., |path| is_job(path)).collect();
            paths.extend(jobs.iter().flat_map(|job| self.list(job)));
        }
        for found in pool::map(&paths, pool::threads_for(root.path()), |path| look(root, tree, path)) {
            let Some((item, error)) = found else { continue };
            if tree == Tree::Artifacts && matches!(item.what, What::Build { .. }) {
                leftovers::in_packages(self, &item.path);
            }
            self.items.push(item);
            self.errors.extend(error);
        }
    }
}

pub fn bare(tree: Option<Tree>, path: &Path, what: What, guard: Option<Keep>) -> Item {
    Item {
        tree,
        path: path.to_owned(),
        modified: UNIX_EPOCH,
        bytes: 0,
        what,
        locks: Vec::new(),
        has_closed_dir: false,
        guard,
    }
}

/// Adds what a survey found in `item`. What we may not see keeps it whole; any other failure is also an error.
pub fn with_inside(root: &Root, item: Item, inside: Inside) -> Result<Item> {
    Ok(match inside {
        Inside::Seen { mut locks, has_closed_dir } => {
            let builds_own = root.path().join(&item.path).join(builds::LOCKS);
            locks.retain(|lock| matches!(item.what, What::Entry { .. }) || !lock.starts_with(&builds_own));
            Item { locks, has_closed_dir, ..item }
        }
        Inside::Mount(place) => Item { guard: Some(Keep::Elsewhere(place)), ..item },
        // Its removal has begun, so there is no whole left to keep.
        Inside::Unknown(..) if item.what == What::Leftover(Leftover::Trash) => item,
        Inside::Unknown(place, why) if why.kind() == ErrorKind::PermissionDenied => {
            let why = format!("we may not look into {place:?}, where a lock may be held; run prune as its owner");
            Item { guard: Some(Keep::Unreadable(why)), ..item }
        }
        Inside::Unknown(place, why) => return Err(Error::io("look into", &place, why)),
    })
}

/// What the name of `path` alone shows it to be.
pub fn leftover(path: &Path) -> Option<What> {
    let name = path.file_name()?;
    let trash = trash::is_trash(name).then_some(What::Leftover(Leftover::Trash));
    trash.or_else(|| atomic::is_temp(name).then_some(What::Temporary { is_writer_dead: false }))
}

/// An item that is as old as the newest thing in it. `None` if it is gone.
pub fn surveyed(root: &Root, tree: Option<Tree>, path: &Path, what: What) -> Result<Option<Item>> {
    let full = root.path().join(path);
    let survey = match remove::survey(&full) {
        Err(why) if dir::is_absent(&why) => return Ok(None),
        other => other.on("look at", &full)?,
    };
    let item = Item { modified: survey.modified, bytes: survey.bytes, ..bare(tree, path, what, None) };
    with_inside(root, item, survey.inside).map(Some)
}

/// When `path` itself was last modified, as the server has it. `None` if it is gone.
pub fn stamp(root: &Root, path: &Path) -> Result<Option<SystemTime>> {
    let full = root.path().join(path);
    dir::refresh(dir::parent(&full));
    dir::refresh(&full);
    match fs::symlink_metadata(&full).and_then(|found| found.modified()) {
        Err(why) if dir::is_absent(&why) => Ok(None),
        other => other.map(Some).on("look at", &full),
    }
}

/// A record of a later release, or a damaged one, is a reason to keep. Failed I/O is also an error.
fn look(root: &Root, tree: Tree, path: &Path) -> Option<(Item, Option<Error>)> {
    match identify(root, tree, path) {
        Ok(item) => Some((item?, None)),
        Err(_) if matches!(stamp(root, path), Ok(None)) => None,
        Err(error) => {
            let item = bare(Some(tree), path, What::Unknown, Some(Keep::Unreadable(error.message.clone())));
            Some((item, (error.exit != Exit::BadInput).then_some(error)))
        }
    }
}

fn identify(root: &Root, tree: Tree, path: &Path) -> Result<Option<Item>> {
    if let Some(what) = leftover(path) {
        return surveyed(root, Some(tree), path, what);
    }
    let full = root.path().join(path);
    let unknown = |why| Ok(Some(bare(Some(tree), path, What::Unknown, Some(why))));
    if !remove::is_own_dir(&full).on("look at", &full)? {
        return unknown(if full.is_dir() { Keep::Elsewhere(path.to_owned()) } else { Keep::Unrecognised });
    }
    if tree.is_cache() {
        let Some(entry) = cache::item(root, path)? else { return unknown(Keep::Unrecognised) };
        let is_whole = tree == Tree::Agents || entry.is_set_aside || !matches!(entry.record, Ok(None));
        let what = What::Entry { series: entry.repository().map(str::to_owned), is_whole };
        if let Err(Fault::Unusable(error)) = entry.record {
            return Err(error);
        }
        let item = Item { modified: entry.last_used, bytes: entry.bytes, ..bare(Some(tree), path, what, None) };
        return with_inside(root, item, entry.inside).map(Some);
    }
    // The stamp comes first, so that whatever is published after our look shows as a change.
    let Some(changed) = stamp(root, path)? else { return Ok(None) };
    let Some(what) = build(root, tree, path)? else { return unknown(Keep::Unrecognised) };
    // Every `stage` and `publish` stamps the directory itself, and FINN ages its builds by that too.
    let aged = |item: Item| if tree == Tree::Artifacts { Item { modified: changed, ..item } } else { item };
    Ok(surveyed(root, Some(tree), path, what)?.map(aged))
}

/// The job and the build that a path in `builds` or `artifacts` belongs to, by their directories' names.
pub fn names_of(path: &Path) -> Option<(&str, &str)> {
    Some((path.parent()?.file_name()?.to_str()?, path.file_name()?.to_str()?))
}

/// `None` unless `path` is a build's directory.
pub fn build(root: &Root, tree: Tree, path: &Path) -> Result<Option<What>> {
    let Some((job, name)) = names_of(path).filter(|(job, name)| !job.starts_with('.') && !name.starts_with('.')) else {
        return Ok(None);
    };
    let Some(build) = Job::in_dir(root, job).build(name)? else { return Ok(None) };
    let (mut ready, mut damaged) = (Vec::new(), Vec::new());
    if tree == Tree::Builds {
        if BuildDir::at(&root.path().join(path)).created()?.is_none() {
            return Ok(None);
        }
    } else if !build.is_recognised()? {
        return Ok(None);
    } else {
        for slot in build.marked()? {
            match build.package(&slot) {
                Ok(found) => ready.extend(found.map(|_| slot)),
                Err(error) if error.exit == Exit::BadInput => damaged.push(slot),
                Err(error) => return Err(error),
            }
        }
    }
    Ok(Some(What::Build { is_finished: build.is_finished()?, rank: build.rank, ready, damaged }))
}

/// Whether the package at `slot` of the build at `path` has the digest that its marker gives.
pub fn is_intact(root: &Root, path: &Path, slot: &Slot) -> bool {
    let verify = || -> Result<Option<()>> {
        let Some((job, name)) = names_of(path) else { return Ok(None) };
        let Some(build) = Job::in_dir(root, job).build(name)? else { return Ok(None) };
        build.package(slot)?.map(|package| package.verify()).transpose()
    };
    matches!(verify().inspect_err(|why| log::warn!("{why}; the package before it stays")), Ok(Some(())))
}
