//! A run's own directory.

use std::fs::OpenOptions;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use common::{Error, IoContext, Result, delays};
use results::journal::{self, Run};
use results::outlook::Ages;
use results::verdict::{Facts, OpenRun, Recorded};
use sys::atomic::{self, Access};

use super::dir::BuildDir;
use crate::record::{self, visible_names};

pub(super) const RECORD: &str = "run.json";
/// Among a run's logs, the directory for copies of files that not everyone may read. They keep their modes.
pub const RESTRICTED_LOGS: &str = "restricted";
pub(super) const OUTPUTS: &str = "outputs";
/// Holds a file for each task that has failed, with all that it printed.
const PRINTED: &str = "printed";
/// Of those files together. When a licence server is down, every test fails.
const MOST_PRINTED_FILES: usize = 1000;
const MOST_PRINTED_BYTES: usize = 256 << 20;
/// Holds the name of the need that has overtaken the run.
pub(super) const OVERTAKEN: &str = "overtaken";

pub struct RunDir {
    path: PathBuf,
    journals: usize,
    printed_files: usize,
    printed_bytes: usize,
}

fn name_of_printed(id: &str) -> String {
    format!("{:.16}.txt", common::digest::of(id.as_bytes()))
}

impl BuildDir {
    /// The records of the runs of a shard, or of a stage's sessions.
    pub fn records_of(&self, name: &str) -> Result<Vec<Run>> {
        let dir = self.path.join("results").join(name);
        let runs = visible_names(&dir)?.into_iter().filter(|id| sys::host::is_random_id(id));
        runs.filter_map(|id| record::read(&dir.join(id).join(RECORD)).transpose()).collect()
    }

    /// A run of a shard, or a session of a stage, with its journals.
    pub fn recorded(&self, name: &str, id: &str) -> Result<Option<Recorded>> {
        let dir = self.path.join("results").join(name).join(id);
        // The record first: if it says that the run has ended, the journals are complete.
        let Some(run) = record::read::<Run>(&dir.join(RECORD))? else { return Ok(None) };
        let (names, mut entries, mut delays) = (visible_names(&dir)?, Vec::new(), Vec::new());
        for name in names.iter().filter(|name| name.starts_with(delays::FILE_PREFIX)) {
            delays.extend(delays::read(&sys::dir::read_fresh(&dir.join(name)).ok().flatten().unwrap_or_default()));
        }
        delays.sort_by(|a, b| a.started.total_cmp(&b.started));
        for path in names.iter().filter(|name| name.ends_with(".jsonl")).map(|name| dir.join(name)) {
            entries.extend(journal::entries(&sys::dir::read_fresh(&path).on("read", &path)?.unwrap_or_default()));
        }
        let mark = names.iter().find(|name| *name == OVERTAKEN).map(|name| dir.join(name));
        let need = |path: PathBuf| std::fs::read_to_string(&path).on("read", &path)?.parse().map_err(Error::bad_input);
        let overtaken_by = mark.map(need).transpose()?;
        Ok(Some(Recorded { run, entries, delays, logs: self.logs_of_run(name, id), overtaken_by }))
    }

    /// Where a run of a stage with `reuse` leaves the inputs that its tests had.
    pub fn trials_of(&self, run: &Run) -> PathBuf {
        self.dir_of(run).join("inputs.json")
    }

    /// Where `run` has kept all that the task `id` printed when it last failed, if it has.
    pub fn printed_by(&self, run: &Run, id: &str) -> PathBuf {
        self.dir_of(run).join(PRINTED).join(name_of_printed(id))
    }

    /// Where `run` has kept its `outputs`.
    pub fn outputs_of(&self, run: &Run) -> PathBuf {
        self.dir_of(run).join(OUTPUTS)
    }

    pub fn dir_of(&self, run: &Run) -> PathBuf {
        self.path.join("results").join(run.shard.as_deref().unwrap_or(&run.stage)).join(&run.id)
    }

    pub(super) fn logs_of_run(&self, name: &str, id: &str) -> PathBuf {
        self.path.join("results").join(name).join(id).join("logs")
    }

    /// The shard or stage, and the id, of each run that may be of a wanted stage.
    pub(super) fn run_names(&self, is_wanted: &dyn Fn(&str) -> bool) -> Result<Vec<(String, String)>> {
        let mut runs = Vec::new();
        let is_of_wanted =
            |name: &&String| is_wanted(name) || name.rsplit_once('-').is_some_and(|(stage, _)| is_wanted(stage));
        for name in self.names("results")?.iter().filter(is_of_wanted) {
            let ids = self.names(Path::new("results").join(name))?.into_iter().filter(|id| sys::host::is_random_id(id));
            runs.extend(ids.map(|id| (name.clone(), id)));
        }
        Ok(runs)
    }

    /// How long before `now`, by the server's clock, each open run began: its record has not been written since.
    pub fn ages_of_open_runs(facts: &Facts, now: Option<SystemTime>) -> Ages {
        let age = |open: OpenRun| {
            let began = std::fs::metadata(open.recorded.logs.with_file_name(RECORD)).ok()?.modified().ok()?;
            Some((open.recorded.run.id.clone(), now?.duration_since(began).ok()?.as_secs_f64()))
        };
        facts.open_runs().into_iter().filter_map(age).collect()
    }

    pub(super) fn all_records(&self) -> Result<Vec<Run>> {
        Ok(self.names("results")?.iter().map(|name| self.records_of(name)).collect::<Result<Vec<_>>>()?.concat())
    }

    pub fn highest_attempt(&self) -> Result<u32> {
        Ok(self.all_records()?.iter().map(|run| run.attempt).max().unwrap_or(0))
    }

    /// Records that `run` has begun.
    pub fn begin(&self, run: &Run) -> Result<RunDir> {
        let name = run.shard.as_deref().unwrap_or(&run.stage);
        let path = self.dir(Path::new("results").join(name).join(&run.id))?;
        let dir = RunDir { path, journals: 0, printed_files: 0, printed_bytes: 0 };
        dir.save(run).map(|()| dir)
    }
}

impl RunDir {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn save(&self, run: &Run) -> Result<()> {
        record::write(&self.path.join(RECORD), run)
    }

    /// Creates a directory inside, for commands to write in, and gives its path.
    pub fn dir(&self, name: &str) -> Result<PathBuf> {
        let dir = self.path.join(name);
        sys::dir::create_below(&self.path, &dir).on("create", &dir)?;
        sys::dir::share_future_content(&dir);
        Ok(dir)
    }

    /// Lets the root's other users read and prune what commands have written here, and lets it travel as an artifact.
    pub fn share(&self) {
        super::portable::rename_below(&self.path);
        sys::dir::share_tree(&self.path, &[Path::new(OUTPUTS), &Path::new("logs").join(RESTRICTED_LOGS)]);
    }

    /// Keeps what the task `id` printed when it failed, while there is room. An earlier try's does not stay.
    pub fn keep_printed(&mut self, id: &str, bytes: Option<&[u8]>) -> Result<()> {
        let path = self.path.join(PRINTED).join(name_of_printed(id));
        let has_room = self.printed_files < MOST_PRINTED_FILES && self.printed_bytes < MOST_PRINTED_BYTES;
        let Some(bytes) = bytes.filter(|_| has_room) else {
            let _ = (self.printed_files > 0).then(|| std::fs::remove_file(&path));
            return Ok(());
        };
        (self.printed_files, self.printed_bytes) = (self.printed_files + 1, self.printed_bytes + bytes.len());
        let text = common::escape::printable(&String::from_utf8_lossy(bytes));
        let bytes = common::secrets::here().hidden(text.into_bytes());
        self.dir(PRINTED)?;
        atomic::write(&path, &bytes, Access::Shared).on("write", &path)
    }

    /// Starts a journal, which is read after all the earlier ones.
    pub fn journal(&mut self) -> Result<Journal> {
        self.journals += 1;
        let path = self.path.join(format!("{:08}.jsonl", self.journals));
        atomic::create(&path, Access::Shared).on("create", &path)?;
        Ok(Journal { path, stored: 0 })
    }
}

/// Lines that grow on the shared storage.
pub struct Journal {
    path: PathBuf,
    stored: usize,
}

impl Journal {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Stores those of all its `lines` that are new. Closing the file sends them to an NFS server, where they outlast
    /// this machine. After an error, the next call makes up for it.
    pub fn grow_to(&mut self, lines: &[u8]) -> Result<()> {
        let file = OpenOptions::new().write(true).open(&self.path).on("write", &self.path)?;
        file.write_all_at(&lines[self.stored..], self.stored as u64).on("write", &self.path)?;
        self.stored = lines.len();
        Ok(())
    }

    /// Replaces the journal with `lines`, whole and durably. Whoever still writes to the old file changes nothing.
    pub fn seal(&self, lines: &[u8]) -> Result<()> {
        atomic::write(&self.path, lines, Access::Shared).on("write", &self.path)
    }
}
