//! What is in use under the root. A tree's users hold a shared lock, and `prune` tries the exclusive one. The lock lies
//! outside the tree, in `locks/<the tree's path below the root>.lease`, so it can be held while the tree is removed.
//!
//! Take the lock first, and only then look whether the tree is there.

use std::path::Path;

use common::Result;
use lease::{Busy, Held, Lock, Mode, Participant, Wait};

use crate::{Root, layout};

/// The exclusive lock of `tree`, a path below the root, for [`Lock::watch_all`] and [`Lock::retire`]. Nothing is created.
///
/// Its holders ride out an outage: work is never stopped merely because it could not say that it goes on.
pub fn lock(root: &Root, tree: impl AsRef<Path>) -> Lock {
    let tree = tree.as_ref();
    Lock::at(root.path().join(layout::lock_of(tree))).ride_out().named(format!("{:?}", root.path().join(tree)))
}

/// As [`lock`], with the directory that it needs in order to be taken.
pub fn prepared(root: &Root, tree: impl AsRef<Path>) -> Result<Lock> {
    root.create_dir(sys::dir::parent(&layout::lock_of(tree.as_ref())))?;
    Ok(lock(root, tree))
}

/// Keeps `prune` away from `tree` until the result is dropped. It waits if the tree is being removed.
pub fn share(root: &Root, tree: impl AsRef<Path>) -> Result<Held> {
    prepared(root, tree)?.mode(Mode::Shared).wait()
}

/// Keeps everyone else away from `tree`, or says who uses it. A user that died on another machine counts until it has
/// been watched: call [`Lock::watch_all`] first.
pub fn try_exclusive(root: &Root, tree: impl AsRef<Path>) -> Result<Result<Held, Busy>> {
    prepared(root, tree)?.acquire(Wait::No)
}

/// Who would make [`try_exclusive`] fail. Nothing is created or removed.
pub fn users(root: &Root, tree: impl AsRef<Path>) -> Result<Vec<Participant>> {
    lock(root, tree).users()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_is_free_only_while_nobody_shares_it() {
        let dir = tempfile::tempdir().unwrap();
        let (root, tree) = (Root::at(dir.path()).unwrap(), "builds/soc/7");
        assert!(users(&root, tree).unwrap().is_empty() && !dir.path().join("locks").exists());
        let user = share(&root, tree).unwrap();
        assert!(dir.path().join("locks/builds/soc/7.lease").is_dir());
        assert!(try_exclusive(&root, tree).unwrap().is_err() && users(&root, tree).unwrap().len() == 1);
        drop(user);
        assert!(try_exclusive(&root, tree).unwrap().is_ok());
    }
}
