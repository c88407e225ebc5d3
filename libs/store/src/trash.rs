//! Taking things out of sight before they are deleted, and the room that this needs on a full disk.
//!
//! One rename hides a thing, so a reader finds all of it or none. It stays in its own directory, since that needs no
//! new directory, no second file system, and no permission on the thing itself. Whatever bears such a name may be
//! deleted by anyone at any time, which is how one `prune` finishes the work of another that was killed.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use sys::atomic::{self, Access};
use sys::{dir, host};

use crate::Root;

const PREFIX: &str = ".shardyard-trash.";
const BALLAST: &str = ".shardyard-ballast";
/// A lock takes a few blocks and a few inodes, and either can be what has run out.
const BALLAST_FILES: usize = 16;
const BALLAST_FILE_BYTES: usize = 16 << 10;

/// Whether [`hide`] gave this name.
pub fn is_trash(name: &OsStr) -> bool {
    name.to_str().and_then(|name| name.strip_prefix(PREFIX)).is_some_and(host::is_random_id)
}

/// Gives where `path` now lies; `None` if it was gone already.
pub fn hide(path: &Path) -> io::Result<Option<PathBuf>> {
    let hidden = path.with_file_name(format!("{PREFIX}{}", host::random_id()));
    let Err(why) = fs::rename(path, &hidden) else { return Ok(Some(hidden)) };
    // A rename that NFS had to send again reports failure although it worked.
    dir::refresh(dir::parent(path));
    match fs::symlink_metadata(&hidden) {
        Ok(_) => Ok(Some(hidden)),
        Err(_) if dir::is_absent(&why) => Ok(None),
        Err(_) => Err(why),
    }
}

/// Sets a little space aside, unless that has been done.
pub fn keep_ballast(root: &Root) -> io::Result<()> {
    let ballast = root.path().join(BALLAST);
    dir::create_below(root.path(), &ballast)?;
    if !sys::remove::is_own_dir(&ballast)? {
        return Ok(());
    }
    for number in dir::list(&ballast)?.len()..BALLAST_FILES {
        // Random, since some servers compress.
        let bytes: Vec<u8> = (0..BALLAST_FILE_BYTES / 16).flat_map(|_| host::random().to_ne_bytes()).collect();
        atomic::create(&ballast.join(format!("{number}.{}", host::random_id())), Access::Shared)?.write_all(&bytes)?;
    }
    Ok(())
}

/// Frees the space that was set aside.
pub fn drop_ballast(root: &Root) {
    let _ = sys::remove::tree(&root.path().join(BALLAST));
}
