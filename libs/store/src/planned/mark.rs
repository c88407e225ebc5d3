//! The file that makes a directory a build's.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use common::versioned::Format;
use common::{IoContext, Result};
use serde::{Deserialize, Serialize};

use crate::record;

pub(crate) const FILE_NAME: &str = "build.json";

#[derive(Serialize, Deserialize)]
struct Mark {
    format: String,
}

impl Format for Mark {
    const NAME: &'static str = "build mark";
    const VERSION: u32 = 1;
}

/// Marks `build_dir`, unless it has a mark.
pub(crate) fn write(build_dir: &Path) -> Result<()> {
    record::write_new(&build_dir.join(FILE_NAME), &Mark { format: "shardyard build".to_owned() }).map(drop)
}

/// When `build_dir` was marked, by the server's clock; `None` if it is not ours.
pub fn created(build_dir: &Path) -> Result<Option<SystemTime>> {
    let path = build_dir.join(FILE_NAME);
    if record::read::<Mark>(&path)?.is_none() {
        return Ok(None);
    }
    fs::metadata(&path).and_then(|found| found.modified()).map(Some).on("read", &path)
}
