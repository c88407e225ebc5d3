//! What one path under the root is.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use common::{Error, Exit, IoContext, Result};
use store::cache::{self, Fault};
use store::layout::{self, Tree};
use store::packages::{Job, Slot, finn_links};
use store::planned::mark;
use store::{Root, trash};
use sys::remove::Inside;
use sys::{atomic, dir, remove};

use crate::decide::{Item, Keep, Leftover, What};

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
            let builds_own = root.path().join(&item.path).join(layout::LOCKS_IN_A_BUILD);
            locks.retain(|lock| matches!(item.what, What::Entry { .. }) || !lock.starts_with(&builds_own));
            Item { locks, has_closed_dir, ..item }
        }
        Inside::Mount(place) => Item { guard: Some(Keep::Elsewhere(place)), ..item },
        // Its removal has begun, so there is no whole left to keep.
        Inside::Unknown(..) if item.what == What::Leftover(Leftover::Trash) => item,
        Inside::Unknown(place, why) if why.kind() == ErrorKind::PermissionDenied => {
            let why = format!("we may not look into {place:?}, where a lock may be held; run this again as its owner");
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
pub fn look(root: &Root, tree: Tree, path: &Path) -> Option<(Item, Option<Error>)> {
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
    if tree == Tree::Artifacts && finn_links::linked_job(&full).is_some() {
        let is_dangling = dir::find(&full).on("look at", &full)?.is_none();
        return Ok(is_dangling.then(|| bare(Some(tree), path, What::Leftover(Leftover::Link), None)));
    }
    let unknown = |why| Ok(Some(bare(Some(tree), path, What::Unknown, Some(why))));
    if !remove::is_own_dir(&full).on("look at", &full)? {
        return unknown(if full.is_dir() { Keep::Elsewhere(path.to_owned()) } else { Keep::Unrecognised });
    }
    if tree == Tree::Reuse {
        return match tree.is_item_name(&path.file_name().unwrap_or_default().to_string_lossy()) {
            true => surveyed(root, Some(tree), path, What::Entry { series: None, is_whole: true }),
            false => unknown(Keep::Unrecognised),
        };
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

/// `None` unless `path` is a build's directory.
pub fn build(root: &Root, tree: Tree, path: &Path) -> Result<Option<What>> {
    let Some((job, name)) =
        layout::job_and_build(path).filter(|(job, name)| !job.starts_with('.') && !name.starts_with('.'))
    else {
        return Ok(None);
    };
    let Some(build) = Job::in_dir(root, job).build(name)? else { return Ok(None) };
    let (mut ready, mut damaged) = (Vec::new(), Vec::new());
    if tree == Tree::Builds {
        if mark::created(&root.path().join(path))?.is_none() {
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
    Ok(Some(What::Build {
        is_finished: build.is_finished()?,
        is_default: build.branch.is_default,
        rank: build.rank,
        ready,
        damaged,
    }))
}

/// Whether the package at `slot` of the build at `path` has the digest that its marker gives.
pub fn is_intact(root: &Root, path: &Path, slot: &Slot) -> bool {
    let verify = || -> Result<Option<()>> {
        let Some((job, name)) = layout::job_and_build(path) else { return Ok(None) };
        let Some(build) = Job::in_dir(root, job).build(name)? else { return Ok(None) };
        build.package(slot)?.map(|package| package.verify()).transpose()
    };
    matches!(verify().inspect_err(|why| log::warn!("{why}; the package before it stays")), Ok(Some(())))
}
