//! The timing history: `timings/<name>.json` under the root, or a file that the user names.

use std::path::{Path, PathBuf};

use common::{Error, Exit, Result, settings};
use history::times::{DEFAULT_SECTION, History, Learned, MeasuredRun};
use history::timing_files::{Refusal, Timings};
use plan::config::{FILE_NAME, Identity, LARGEST_FILE};

use crate::Root;
use crate::reports::{self, Source};
use crate::shared_file::{Locked, SharedFile, read_patiently};

/// Whose history: the configuration's `name`, else the job's, else `default`. All branches share one. Each
/// desk has its own.
pub fn name(configured: Option<&str>) -> String {
    let configured = configured.filter(|_| !settings::is_at_desk());
    let Some(job) = configured.map(str::to_owned).or_else(settings::job) else { return "default".to_owned() };
    // A Jenkins multibranch pipeline has a job for each branch.
    let has_branch = configured.is_none()
        && settings::var("BRANCH_NAME").is_some()
        && settings::var("JOB_NAME").is_some_and(|name| name == job);
    job.rsplit_once('/').filter(|_| has_branch).map_or(&*job, |(pipeline, _)| pipeline).to_owned()
}

/// The times to plan with: from `timings`, which may also be any report, or else from the root.
pub fn load(timings: Option<&Path>, name: &str) -> Result<History> {
    match timings {
        Some(path) => Place::named(path).load(),
        None => match (Place::under(&Root::open_or_local()?, name).load()?, Root::of_ci()) {
            (own, Some((root, name))) if own.is_empty() => Ok(Place::under(&root, &name).load().unwrap_or(own)),
            (own, _) => Ok(own),
        },
    }
}

/// Where a history is kept.
pub struct Place {
    file: SharedFile,
}

/// What a history's place holds.
enum Found {
    Nothing,
    Timings(Timings),
    Damaged(Error),
    Reports,
}

impl Place {
    pub fn under(root: &Root, name: &str) -> Self {
        Self { file: SharedFile::under(root, name, "json") }
    }

    pub fn named(path: &Path) -> Self {
        Self { file: SharedFile::named(path) }
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// A file that is not there yet is a cold start. So is a damaged one, with a warning.
    pub fn load(&self) -> Result<History> {
        match self.look()? {
            Found::Nothing => Ok(History::default()),
            Found::Timings(Timings::History(history)) => Ok(history),
            Found::Timings(Timings::Foreign(times)) => Ok(History::of(times)),
            Found::Damaged(why) => {
                log::warn!("{why}; going on without these timings, which the next timing-merge update sets aside");
                Ok(History::default())
            }
            Found::Reports => {
                let (mut history, mut measured_runs) = (History::default(), Vec::new());
                for path in reports::expand(&self.file.path)? {
                    measured_runs.extend(Source::open(&path)?.measured_runs(DEFAULT_SECTION)?);
                }
                history.learn(&measured_runs, 0);
                Ok(history)
            }
        }
    }

    fn look(&self) -> Result<Found> {
        read_patiently(|| self.look_once())
    }

    fn look_once(&self) -> Result<Found> {
        let is_ours = self.file.is_under_root();
        if !is_ours && self.file.path.is_dir() {
            return Ok(Found::Reports);
        }
        let source = match Source::open(&self.file.path) {
            Err(error) if error.exit == Exit::NotFound => return Ok(Found::Nothing),
            source => source?,
        };
        if !is_ours && source.is_xml() {
            return Ok(Found::Reports);
        }
        match source.timings()? {
            Ok(timings) => Ok(Found::Timings(timings)),
            Err(Refusal::Garbled(why)) => Ok(Found::Damaged(why)),
            // Nobody named this file by mistake, and refusing it would stop every build until someone came.
            Err(Refusal::Wrong(why)) if is_ours => Ok(Found::Damaged(why)),
            Err(refusal) => Err(refusal.into()),
        }
    }

    /// Adds `measured_runs` to the history, under its lock.
    pub fn update(&self, measured_runs: &[MeasuredRun]) -> Result<Learned> {
        if self.file.is_no_file() {
            return Err(self.not_a_history());
        }
        self.file.lock("the timing history", |locked| self.rewrite(locked, measured_runs))
    }

    fn rewrite(&self, locked: &Locked, measured_runs: &[MeasuredRun]) -> Result<Learned> {
        let (mut history, is_sound) = match self.look()? {
            Found::Reports => return Err(self.not_a_history()),
            Found::Nothing => (History::default(), false),
            Found::Timings(Timings::History(history)) => (history, true),
            Found::Timings(Timings::Foreign(times)) => {
                let copy = locked.keep_copy("original")?;
                log::warn!(
                    "{:?} becomes a shardyard history with the same times; the original is {copy:?}",
                    self.file.path
                );
                (History::of(times), false)
            }
            Found::Damaged(why) => {
                let copy = locked.keep_copy("damaged")?;
                log::warn!("{why}; the damaged history is set aside as {copy:?}");
                (History::default(), false)
            }
        };
        let learned = history.learn(measured_runs, (sys::clock::wall().as_secs() / 86_400) as u32);
        if learned.reports > 0 || !is_sound {
            locked.replace(|out| history.write(out))?;
        }
        Ok(learned)
    }

    fn not_a_history(&self) -> Error {
        Error::bad_input(format!(
            "cannot keep the timing history in {:?}: it is a report or a directory",
            self.file.path
        ))
        .hint("name the history with --timings, and the reports after it")
    }
}

/// In the working directory, or above it in the checkout.
pub fn nearest_configuration() -> Option<PathBuf> {
    let here = std::env::current_dir().ok()?;
    let top = common::checkout::top_of(&here);
    here.ancestors().take_while(|dir| dir.starts_with(top)).map(|dir| dir.join(FILE_NAME)).find(|path| path.exists())
}

/// The key `trunk` of that one. Its mistakes are for `shard-plan` to report.
pub fn trunk() -> Result<Option<String>> {
    let Some(path) = nearest_configuration() else { return Ok(None) };
    Ok(Identity::parse(&common::text::read("the configuration", &path, LARGEST_FILE)?, FILE_NAME).0.trunk)
}
