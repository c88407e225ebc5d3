//! The roots that hold a cache: the shared one, and perhaps one on this machine's disk.

use std::fs;

use common::{IoContext, Result, settings};

use crate::Root;

pub struct Tier {
    /// `shared` or `local`.
    pub name: &'static str,
    pub root: Root,
    /// What `root` lacks is copied from here, where nothing may be written.
    pub lender: Option<Root>,
}

/// For a caller that needs its file whatever the storage does: those that are there, the shared one first.
/// A desk only borrows from the shared one.
pub fn available() -> Vec<Tier> {
    let local = local().inspect_err(|error| log::warn!("{error}; going on without it")).ok().flatten();
    let shared = if local.is_some() { Root::of_records() } else { Root::open_or_local() };
    both(shared.inspect_err(|error| log::warn!("{error}; going on without it")).ok(), local)
}

/// For a report, which must not pass because storage is missing.
pub fn all() -> Result<Vec<Tier>> {
    Ok(both(Some(Root::open()?), local()?))
}

fn local() -> Result<Option<Root>> {
    let Some(path) = settings::path("SHARDYARD_LOCAL_CACHE") else { return Ok(None) };
    if !path.is_dir() {
        sys::dir::create_all(&path).on("create SHARDYARD_LOCAL_CACHE", &path)?;
    }
    Root::at(&path).map(Some)
}

fn both(shared: Option<Root>, local: Option<Root>) -> Vec<Tier> {
    let local = local.filter(|local| !shared.as_ref().is_some_and(|shared| is_same(shared, local)));
    let tiers = [("shared", shared), ("local", local)];
    tiers
        .into_iter()
        .filter_map(|(name, root)| Some(Tier { name, root: root?, lender: Root::of_ci().map(|(root, _)| root) }))
        .collect()
}

/// Whether two roots are one directory. Whoever took a lock in both would wait for itself.
pub fn is_same(a: &Root, b: &Root) -> bool {
    use std::os::unix::fs::MetadataExt;
    let [a, b] = [a, b].map(|root| fs::metadata(root.path()).ok().map(|found| (found.dev(), found.ino())));
    a == b
}
