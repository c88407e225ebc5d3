//! The hidden names of files and directories that are still being made.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::host;

const TEMP_PREFIX: &str = ".shardyard-tmp.";

/// A hidden name in `dir` that nobody else will ever use.
pub fn temp_path(dir: &Path) -> PathBuf {
    dir.join(format!("{TEMP_PREFIX}{}", host::random_id()))
}

/// Whether [`temp_path`] gave this name.
pub fn is_temp(name: &OsStr) -> bool {
    name.to_str().and_then(|name| name.strip_prefix(TEMP_PREFIX)).is_some_and(host::is_random_id)
}
