//! Versioned records on shared storage: read as the server has them, written whole or not at all.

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
