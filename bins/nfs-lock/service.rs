//! `--disable` and `--enable`: taking a name of `--pick` out of service, and putting it back.

use std::path::Path;

use common::{Exit, IoContext, Result};
use lease::Lock;

/// A mistyped path or a failed mount must not read as a lock that nobody has used.
pub fn existing_place(path: &Path) -> Result<Lock> {
    let lock = Lock::at(path);
    let parent = sys::dir::parent(lock.dir());
    std::fs::metadata(parent).on("find the directory", parent)?;
    Ok(lock)
}

pub fn disable(path: &Path, names: &[String], reason: Option<String>) -> Result<Exit> {
    let lock = existing_place(path)?;
    for name in names {
        lock.names().disable(name, reason.clone())?;
    }
    let users = lock.users().unwrap_or_default();
    for (holder, name) in users.iter().filter_map(|user| Some((user, user.slot.as_ref()?))) {
        if names.contains(name) {
            log::info!("{name} is still held by {holder}, which goes on");
        }
    }
    Ok(Exit::Done)
}

pub fn enable(path: &Path, names: &[String]) -> Result<Exit> {
    let known = existing_place(path)?.names();
    for name in names {
        if !known.enable(name)? {
            log::info!("{name} was not out of service; --status shows which names are");
        }
    }
    Ok(Exit::Done)
}
