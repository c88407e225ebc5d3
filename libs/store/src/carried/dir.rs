//! The directory that the CI system caches. It has one pack, or several if copies have been laid over one another. A
//! file's name is its digest, so that they do not collide and any damage shows.

use std::fs;
use std::path::{Path, PathBuf};

use common::versioned::Unreadable;
use common::{Error, IoContext, Result, digest};
use sys::atomic::{self, Access};

use super::pack::Pack;

const EXTENSION: &str = "history";
/// A pack that a later release wrote is kept under this name.
const OF_A_LATER_RELEASE: &str = "later-release";
/// Far above what a pack's bounds allow.
const LARGEST: u64 = 1 << 30;

/// The packs in `dir`, merged. If one cannot be read there is nothing, since it may have had a failure.
pub fn read(dir: &Path) -> Result<Pack> {
    files(dir)?.iter().try_fold(Pack::default(), |all, file| Ok(all.merged(read_file(file)?)))
}

/// Adds `new` to what `dir` has, and leaves one pack.
pub fn add(dir: &Path, new: Pack) -> Result<Pack> {
    sys::dir::create_all(dir).on("create", dir)?;
    let old = files(dir)?;
    let known = read(dir).unwrap_or_else(|why| {
        log::warn!("{why}; the history starts anew");
        for file in old.iter().filter(|file| matches!(read_file(file), Err(Unreadable::Newer(_)))) {
            let _ = fs::rename(file, dir.join(OF_A_LATER_RELEASE));
        }
        Pack::default()
    });
    let pack = known.merged(new);
    let bytes = pack.encode();
    let path = dir.join(digest::of(&bytes)).with_extension(EXTENSION);
    atomic::write(&path, &bytes, Access::Umask).on("write", &path)?;
    // One that stays is merged again.
    old.iter().filter(|file| **file != path).for_each(|file| drop(fs::remove_file(file)));
    Ok(pack)
}

fn files(dir: &Path) -> Result<Vec<PathBuf>> {
    let paths = sys::dir::list(dir).on("list", dir)?.into_iter().map(|name| dir.join(name));
    let is_a_pack = |path: &PathBuf| {
        path.extension().is_some_and(|it| it == EXTENSION) && path.file_stem().is_some_and(|it| it.len() == 64)
    };
    Ok(paths.filter(is_a_pack).collect())
}

fn read_file(path: &Path) -> Result<Pack, Unreadable> {
    let damaged = || Unreadable::Damaged(Error::bad_input(format!("{path:?} is cut short or damaged")));
    let is_a_file = path.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() <= LARGEST);
    let bytes = is_a_file.then(|| fs::read(path)).ok_or_else(damaged)?.on("read", path).map_err(Unreadable::Damaged)?;
    let pack = Pack::decode(&bytes, path)?;
    if path.file_stem().is_some_and(|name| *name == *digest::of(&bytes)) { Ok(pack) } else { Err(damaged()) }
}
