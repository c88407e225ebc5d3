//! A run's `outputs`, and their way to the stages that need it.
//!
//! An artifact loses modes, and can lose files or refuse their names. So a list says what each file was.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use common::versioned::Format;
use common::{Error, IoContext, Result, units};
use plan::config::Recipe;
use results::journal::Run;
use results::verdict::BuildProgress;
use serde::{Deserialize, Serialize};
use sys::atomic::{Access, Draft};
use sys::readers::Readers;

use super::dir::BuildDir;
use super::portable;
use super::runs::{OUTPUTS, RunDir};
use crate::record;

/// Of one run.
pub const MOST_FILES: usize = 10_000;
pub const MOST_BYTES: u64 = 1 << 30;
const LIST: &str = "outputs.json";

#[derive(Serialize, Deserialize)]
struct List {
    files: Vec<Output>,
}

impl Format for List {
    const NAME: &'static str = "list of outputs";
    const VERSION: u32 = 1;
}

#[derive(Serialize, Deserialize)]
struct Output {
    /// What a stage that gathers it is to call it.
    name: String,
    /// Below [`OUTPUTS`].
    stored: PathBuf,
    bytes: u64,
    is_executable: bool,
}

impl RunDir {
    /// Keeps each of `files` under its name: all of them, or none.
    pub fn keep_outputs(&self, files: &BTreeMap<String, PathBuf>) -> Result<()> {
        let sizes = files.values().map(|path| Ok(path.metadata().on("keep the output", path)?.len()));
        let bytes = sizes.sum::<Result<u64>>()?;
        if files.len() > MOST_FILES || bytes > MOST_BYTES {
            let (size, limit) = (units::show_size(bytes), units::show_size(MOST_BYTES));
            let count = common::output::count(files.len(), "file");
            let message = format!("its outputs are {size} in {count}, and the limit is {limit} in {MOST_FILES}");
            return Err(Error::bad_input(message).hint("narrow `outputs`; bitstream-handoff carries larger files"));
        }
        let dir = self.dir(OUTPUTS)?;
        let files = files.iter().map(|(name, path)| keep(&dir, name, path).on("keep the output", path));
        record::write(&self.path().join(LIST), &List { files: files.collect::<Result<_>>()? })
    }
}

fn keep(dir: &Path, name: &str, path: &Path) -> io::Result<Output> {
    // Artifacts leave hidden files behind.
    let visible = format!("/{name}").replace("/.", "/_.");
    let (file, target) = (File::open(path)?, portable::free_path(dir, &visible[1..]));
    let found = file.metadata()?;
    sys::dir::create_below(dir, sys::dir::parent(&target))?;
    let mut draft = Draft::new(sys::dir::parent(&target), Access::Mode(0o600))?;
    let bytes = io::copy(&mut (&file).take(found.len() + 1), draft.file())?;
    if bytes != found.len() {
        return Err(io::Error::other("it changed while it was read"));
    }
    draft.open_to(Readers::of(&found))?;
    draft.replace(&target)?;
    let stored = target.strip_prefix(dir).unwrap_or(&target).to_owned();
    Ok(Output { name: name.to_owned(), stored, bytes, is_executable: found.mode() & 0o100 != 0 })
}

impl BuildDir {
    /// The runs that a run of `recipe` would be made from now, sorted by id.
    pub fn runs_to_gather(&self, recipe: &Recipe) -> Result<Vec<Run>> {
        if !recipe.gathers() {
            return Ok(Vec::new());
        }
        let needs = recipe.gathered_needs();
        let facts = self.facts_of(self.plans()?, |stage| needs.iter().any(|need| **need == *stage))?;
        Ok(BuildProgress::of(&facts)?.runs_to_gather(recipe).into_values().cloned().collect())
    }

    /// Fills `to` afresh with a directory for each of `runs`. They are copies, since a tool may consume what it reads.
    pub fn gather(&self, runs: &[Run], to: &Path) -> Result<()> {
        for name in sys::dir::list(to).on("list", to)? {
            sys::remove::tree(&to.join(name)).on("clear", to)?;
        }
        for (run, name) in runs.iter().zip(names_of(runs)) {
            let (from, to) = (self.dir_of(run), to.join(name));
            sys::dir::create_all(&to).on("create", &to)?;
            for output in record::read::<List>(&from.join(LIST))?.into_iter().flat_map(|list| list.files) {
                let path = from.join(OUTPUTS).join(&output.stored);
                let hint = format!("the whole build directory must reach this machine; or run {} again", run.name());
                restore(&output, &path, &to).on("gather", &path).map_err(|why| why.hint(hint))?;
            }
        }
        Ok(())
    }
}

/// An agent's is numbered as a shard's is. Its own name is new in each build, so whoever read it would never be reused.
fn names_of(runs: &[Run]) -> Vec<String> {
    let mut taken = std::collections::HashSet::<String>::from_iter(runs.iter().filter_map(|run| run.shard.clone()));
    let mut first_free = |run: &Run| (1..).map(|it| format!("{}-{it}", run.stage)).find(|it| taken.insert(it.clone()));
    runs.iter().filter_map(|run| run.shard.clone().or_else(|| first_free(run))).collect()
}

fn restore(output: &Output, from: &Path, dir: &Path) -> io::Result<()> {
    let stays_inside = |path: &Path| path.components().all(|part| matches!(part, Component::Normal(_)));
    if !stays_inside(output.name.as_ref()) || !stays_inside(&output.stored) {
        return Err(io::Error::other(format!("{LIST} names a path outside the run")));
    }
    let (target, mut file) = (dir.join(&output.name), sys::dir::open_fresh(from)?.ok_or(io::ErrorKind::NotFound)?);
    sys::dir::create_all(sys::dir::parent(&target))?;
    let mut copy = sys::atomic::create(&target, Access::Shared)?;
    if io::copy(&mut file, &mut copy)? != output.bytes {
        return Err(io::Error::other("it is not of the size that was kept"));
    }
    let mode = copy.metadata()?.mode() & 0o666;
    copy.set_permissions(fs::Permissions::from_mode(if output.is_executable {
        mode | (mode & 0o444) >> 2
    } else {
        mode
    }))
}
