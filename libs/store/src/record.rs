//! Versioned records on shared storage: read as the server has them, written whole or not at all.

use std::io::ErrorKind::NotADirectory;
use std::path::Path;

use common::versioned::{self, Format};
use common::{IoContext, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sys::atomic::{self, Access};

/// `None` if there is no such record.
pub fn read<T: Format + DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = sys::dir::read_fresh(path).on(&format!("read the {}", T::NAME), path)?;
    Ok(bytes.map(|bytes| versioned::decode(&bytes, path)).transpose()?)
}

pub fn write<T: Format + Serialize>(path: &Path, record: &T) -> Result<()> {
    atomic::write(path, &versioned::encode(record), Access::Shared).on(&format!("write the {}", T::NAME), path)
}

/// Writes the record unless there is one, and says whether it did.
pub fn write_new<T: Format + Serialize>(path: &Path, record: &T) -> Result<bool> {
    atomic::write_new(path, &versioned::encode(record), Access::Shared).on(&format!("write the {}", T::NAME), path)
}

/// The names in `dir` that are not hidden, sorted.
pub(crate) fn visible_names(dir: &Path) -> Result<Vec<String>> {
    // A user's file may lie where we keep directories.
    let names = sys::dir::list(dir).or_else(|why| if why.kind() == NotADirectory { Ok(Vec::new()) } else { Err(why) });
    let names = names.on("list", dir)?.into_iter().filter_map(|name| name.into_string().ok());
    Ok(names.filter(|name| !name.starts_with('.')).collect())
}

/// The records in the files `*.json` of `dir`.
pub(crate) fn read_all<T: Format + DeserializeOwned>(dir: &Path) -> Result<Vec<T>> {
    let names = visible_names(dir)?.into_iter().filter(|name| name.ends_with(".json"));
    names.filter_map(|name| read(&dir.join(name)).transpose()).collect()
}
