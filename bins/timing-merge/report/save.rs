//! `report --save`: the files that a CI system publishes.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use common::{IoContext, Result};
use results::verdict::{Status, Verdict};
use sys::atomic::{self, Access, Draft};

use super::summary::Summary;
use super::view;

/// The name of each run of a shard that has not passed, with the directory of its logs.
pub fn logs_of_failures(verdict: &Verdict) -> Vec<(String, PathBuf)> {
    let runs = verdict.shards.iter().filter(|shard| shard.status != Status::Passed).flat_map(|shard| &shard.runs);
    let mut seen = BTreeSet::new();
    runs.filter(|it| seen.insert(&it.run.id)).map(|it| (it.run.name(), it.logs.clone())).collect()
}

/// It removes nothing from `dir`.
pub fn into(dir: &Path, summary: &Summary, logs: &[(String, PathBuf)]) -> Result<()> {
    sys::dir::create_all(dir).on("create", dir)?;
    for (name, text) in [("report.html", view::html(summary)), ("report.md", view::markdown(summary))] {
        atomic::write(&dir.join(name), text.as_bytes(), Access::Umask).on("write", &dir.join(name))?;
    }
    let junit = dir.join("junit.xml");
    let mut draft = Draft::new(dir, Access::Umask).on("write in", dir)?;
    let mut out = BufWriter::new(draft.file());
    view::junit(summary, &mut out).and_then(|()| out.flush()).on("write", &junit)?;
    drop(out);
    draft.replace(&junit).on("write", &junit)?;
    for (name, from) in logs {
        // Others can write to the root, so no link is followed to what only we may read.
        let files = walkdir::WalkDir::new(from).follow_root_links(false).into_iter().flatten();
        for file in files.filter(|entry| entry.file_type().is_file()) {
            let to = dir.join("logs").join(name).join(file.path().strip_prefix(from).unwrap_or(file.path()));
            let copied = fs::create_dir_all(sys::dir::parent(&to)).and_then(|()| fs::copy(file.path(), &to));
            copied.on("copy", file.path()).map(drop).unwrap_or_else(|error| log::warn!("{error}"));
        }
    }
    Ok(())
}
