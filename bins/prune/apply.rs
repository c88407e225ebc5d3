//! Carries the decisions out.
//!
//! A build or an entry goes in four steps: take its lock exclusively, look at it again, hide it with one rename, and
//! delete what is hidden. A crash before the rename leaves all of it; after it, trash that the next run deletes.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use common::progress::Progress;
use common::{Error, IoContext, Result};
use lease::Held;
use store::packages::Job;
use store::{Root, in_use, layout, trash};
use sys::{pool, remove};

use crate::decide::{Decision, Item, Keep, Leftover, What};
use crate::report::Row;
use crate::{inspect, locks};

enum Taken {
    /// What is left to do is to delete this path.
    OutOfSight(PathBuf),
    Gone,
    Kept(Keep),
}

pub fn apply(root: &Root, rows: &mut [Row]) {
    let (mut whole, mut scraps): (Vec<&mut Row>, Vec<&mut Row>) = rows
        .iter_mut()
        .filter(|row| row.goes())
        .partition(|row| matches!(row.item.what, What::Build { .. } | What::Entry { .. }));
    // Scraps first: they need no lock of their own, and on a full disk they make room for one.
    step(root, &mut scraps, |items| items.iter().map(|item| take_scrap(root, item)).collect());
    let mut waiting = hold_back_unrecorded(root, &mut whole);
    remove_whole(root, whole);
    // On a full disk there may be room for the record now.
    if !waiting.is_empty() {
        trash::drop_ballast(root);
        hold_back_unrecorded(root, &mut waiting);
        remove_whole(root, waiting);
    }
}

fn remove_whole(root: &Root, mut whole: Vec<&mut Row>) {
    whole.sort_by_cached_key(|row| build_of(&row.item).map(|(job, name)| (job.to_owned(), name.to_owned())));
    step(root, &mut whole, |items| take(root, items));

    // On a full disk, one at a time: each makes room for the lock of the next.
    for row in whole.iter_mut().filter(|row| row.failure.as_ref().is_some_and(Error::is_disk_full)) {
        trash::drop_ballast(root);
        row.failure = None;
        step(root, std::slice::from_mut(row), |items| match take(root, items) {
            taken if taken[0].as_ref().is_err_and(Error::is_disk_full) => vec![take_unlocked(root, items[0])],
            taken => taken,
        });
    }
}

/// The job and the name, if this is one of a build's directories.
fn build_of(item: &Item) -> Option<(&str, &str)> {
    layout::job_and_build(&item.path).filter(|_| matches!(item.what, What::Build { .. }))
}

/// Records which packages the builds in `rows` show to be outdated. Where that fails, the build is the only evidence:
/// its rows are taken out and given back, as failed.
fn hold_back_unrecorded<'a>(root: &Root, rows: &mut Vec<&'a mut Row>) -> Vec<&'a mut Row> {
    let mut jobs: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (job, build) in rows.iter().filter_map(|row| build_of(&row.item)) {
        jobs.entry(job).or_default().insert(build);
    }
    let mut staying = BTreeMap::new();
    for (job, going) in jobs {
        for (build, why) in Job::in_dir(root, job).remember_outdated(&going) {
            let message =
                format!("build {build} of {job} stays, or an old package could pass for current: {}", why.message);
            staying.insert((job.to_owned(), build.to_owned()), Error { message, ..why });
        }
    }
    for row in rows.iter_mut() {
        row.failure = build_of(&row.item).and_then(|(job, build)| staying.get(&(job.into(), build.into()))).cloned();
    }
    rows.extract_if(.., |row| row.failure.is_some()).collect()
}

/// Takes all of `rows` out of sight, and then deletes them side by side. `take` gets one build's directories at once.
fn step(root: &Root, rows: &mut [&mut Row], take: impl Fn(&[&Item]) -> Vec<Result<Taken>> + Sync) {
    let progress = Mutex::new(Progress::items("taking out of sight", Some(rows.len() as u64)));
    let items: Vec<&Item> = rows.iter().map(|row| &row.item).collect();
    let lots: Vec<&[&Item]> = items.chunk_by(|a, b| build_of(a).is_some() && build_of(a) == build_of(b)).collect();
    let taken = pool::map(&lots, pool::threads_for(root.path()), |lot| {
        progress.lock().unwrap_or_else(PoisonError::into_inner).add(lot.len() as u64);
        take(lot)
    });
    drop(progress);
    let mut hidden = Vec::new();
    for (row, taken) in rows.iter_mut().zip(taken.into_iter().flatten()) {
        match taken {
            Ok(Taken::OutOfSight(path)) => hidden.push((row, path)),
            Ok(Taken::Gone) => {}
            Ok(Taken::Kept(why)) => row.decision = Decision::Keep(why),
            Err(error) => row.failure = Some(error),
        }
    }
    let progress = Mutex::new(Progress::items("files deleted", None));
    let paths: Vec<&Path> = hidden.iter().map(|(_, path)| &**path).collect();
    let outcomes = remove::trees(&paths, &|files| progress.lock().unwrap_or_else(PoisonError::into_inner).add(files));
    for ((row, path), outcome) in hidden.into_iter().zip(outcomes) {
        match outcome {
            Ok(()) => {}
            Err(why) if why.kind() == ErrorKind::ResourceBusy => {
                log::warn!("{why}; a later run will finish {:?}", row.item.path)
            }
            Err(why) => row.failure = Some(cannot_delete(&path, why)),
        }
    }
}

fn cannot_delete(path: &Path, why: io::Error) -> Error {
    let is_denied = why.kind() == ErrorKind::PermissionDenied;
    let error = Error::io("delete", path, why);
    if is_denied { error.hint("run this again as the user who owns that, or as root") } else { error }
}

fn take_scrap(root: &Root, item: &Item) -> Result<Taken> {
    let path = root.path().join(&item.path);
    match (&item.what, layout::locked_by(&item.path)) {
        (What::Leftover(Leftover::Lock), Some(subject)) => {
            // Taking it is what revokes the dead. If that fails for want of space, an empty lock can still go.
            if let Ok(Err(busy)) = in_use::try_exclusive(root, &subject) {
                return Ok(Taken::Kept(locks::in_use_by(&busy.participants).unwrap_or(Keep::Changed)));
            }
            Ok(if in_use::lock(root, &subject).retire() { Taken::Gone } else { Taken::Kept(Keep::Changed) })
        }
        (What::JobRecord, _) => hide(&path),
        // If its writer lives after all, it fails to find the directory, instead of showing half of it.
        (What::Temporary { .. }, _) if sys::dir::is_dir(&path).on("look at", &path)? => hide(&path),
        _ => Ok(Taken::OutOfSight(path)),
    }
}

fn hide(path: &Path) -> Result<Taken> {
    Ok(trash::hide(path).on("remove", path)?.map_or(Taken::Gone, Taken::OutOfSight))
}

/// Looks at all before it hides any: either of a build's directories may be what says that the other is finished.
fn take(root: &Root, items: &[&Item]) -> Vec<Result<Taken>> {
    let looked: Vec<_> = items.iter().map(|item| (item, lock_and_look(root, item))).collect();
    looked.into_iter().map(|(item, looked)| hide_and_unlock(root, item, looked?)).collect()
}

enum Looked {
    InUse(Keep),
    /// With what [`look_again`] found.
    Locked(Held, Result<Option<Taken>>),
}

fn lock_and_look(root: &Root, item: &Item) -> Result<Looked> {
    Ok(match in_use::try_exclusive(root, &item.path)? {
        Ok(held) => Looked::Locked(held, look_again(root, item)),
        Err(busy) => Looked::InUse(locks::in_use_by(&busy.participants).ok_or(busy)?),
    })
}

fn hide_and_unlock(root: &Root, item: &Item, looked: Looked) -> Result<Taken> {
    let (held, found) = match looked {
        Looked::InUse(by) => return Ok(Taken::Kept(by)),
        Looked::Locked(held, found) => (held, found),
    };
    let taken = found.transpose().unwrap_or_else(|| held.check().and_then(|()| hide(&root.path().join(&item.path))));
    drop(held);
    in_use::lock(root, &item.path).retire();
    taken
}

/// For a disk so full that nobody can take a lock. A user who got in before the rename shows after it, and gets the
/// thing back; one who gets in later finds it gone, as after any prune.
fn take_unlocked(root: &Root, item: &Item) -> Result<Taken> {
    let user = || in_use::users(root, &item.path).map(|users| locks::in_use_by(&users));
    if let Some(user) = user()? {
        return Ok(Taken::Kept(user));
    }
    let taken = look_again(root, item)?.map_or_else(|| hide(&root.path().join(&item.path)), Ok)?;
    let Taken::OutOfSight(hidden) = &taken else { return Ok(taken) };
    match user() {
        Ok(None) => {
            in_use::lock(root, &item.path).retire();
            Ok(taken)
        }
        late => {
            std::fs::rename(hidden, root.path().join(&item.path)).on("put back", hidden)?;
            Ok(Taken::Kept(late?.unwrap_or(Keep::Changed)))
        }
    }
}

/// `None` if the decision stands.
fn look_again(root: &Root, item: &Item) -> Result<Option<Taken>> {
    let Some(stamp) = inspect::stamp(root, &item.path)? else { return Ok(Some(Taken::Gone)) };
    if let (Some(tree), What::Build { is_finished, ready, damaged, .. }) = (item.tree, &item.what) {
        let is_same = |now: What| {
            matches!(now, What::Build { is_finished: finished, ready: whole, damaged: other, .. }
                if (finished || !is_finished) && whole == *ready && other == *damaged)
        };
        if !inspect::build(root, tree, &item.path)?.is_some_and(is_same) {
            return Ok(Some(Taken::Kept(Keep::Changed)));
        }
    }
    if stamp > item.modified {
        return Ok(Some(Taken::Kept(Keep::Changed)));
    }
    Ok(reason_inside(root, item)?.map(Taken::Kept))
}

/// What in `item` says that it must stay.
fn reason_inside(root: &Root, item: &Item) -> Result<Option<Keep>> {
    if !item.has_closed_dir {
        return Ok(locks::held_inside(item));
    }
    let path = root.path().join(&item.path);
    let item =
        inspect::with_inside(root, item.clone(), remove::open_up_and_survey(&path).on("look at", &path)?.inside)?;
    Ok(item.guard.clone().or_else(|| locks::held_inside(&item)))
}
