//! Files that are believed only if no other user can have changed them.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use common::versioned::{self, Format};
use common::{Error, IoContext, Result};
use serde::Serialize;
use sys::atomic::{self, Access};
use sys::{dir, host};

/// Anyone may read it, but only its owner change it.
pub const OWN: Access = Access::Mode(0o644);

/// Opens a file that only its owner can change, and says who that is.
pub fn open_guarded(path: &Path) -> Result<Option<(File, u32)>> {
    let refuse = |why: &str| Err(Error::bad_input(format!("{path:?} cannot be trusted: {why}")));
    // Opening a named pipe would hang.
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return refuse("it is not a plain file");
    }
    let Some(file) = dir::open_fresh(path).on("read", path)? else { return Ok(None) };
    match file.metadata().on("read", path)? {
        found if found.mode() & 0o022 != 0 => refuse("other users can change it"),
        found => Ok(Some((file, found.uid()))),
    }
}

/// Opens a file that only we can have written.
pub fn open_own(path: &Path) -> Result<Option<File>> {
    match open_guarded(path)? {
        Some((_, uid)) if uid != host::uid() => {
            Err(Error::bad_input(format!("{path:?} cannot be trusted: it belongs to user {uid}, not {}", host::uid()))
                .hint("submit as a user who has one id on all hosts; NFS usually stores root's files as nobody's"))
        }
        opened => Ok(opened.map(|(file, _)| file)),
    }
}

pub fn read_all(mut file: File, path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).on("read", path)?;
    Ok(bytes)
}

pub fn read_own<T: Format + serde::de::DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    open_own(path)?.map(|file| Ok(versioned::decode(&read_all(file, path)?, path)?)).transpose()
}

/// Writes a record of ours unless there is one, and says whether it did.
pub fn write_own<T: Format + Serialize>(path: &Path, record: &T) -> Result<bool> {
    atomic::write_new(path, &versioned::encode(record), OWN).on(&format!("write the {}", T::NAME), path)
}
