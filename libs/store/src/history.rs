//! The timing history: `timings/<name>.json` under the root, or a file that the user names.
//!
//! Readers take no lock, since the file is only ever replaced whole. An update holds the file's lock from before it
//! reads until it has renamed, so none loses another's samples. A crash leaves the old file or the new one.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use common::{Error, Exit, IoContext, Result, names, settings};
use history::durations::{Refusal, Timings};
use history::times::{DEFAULT_SECTION, History, Learned, MeasuredRun};
use lease::Lock;
use sys::atomic::{Access, Draft};

use crate::Root;
use crate::layout::HISTORIES;
use crate::reports::{self, Source};

/// Whose history: the configuration's `name`, else the job's, else `default`. All branches share one.
pub fn name(configured: Option<&str>) -> String {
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
        None => Place::under(&Root::open_or_local()?, name).load(),
    }
}

/// Where a history is kept.
pub struct Place {
    path: PathBuf,
    root: Option<Root>,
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
        Self { path: root.path().join(HISTORIES).join(names::component(name) + ".json"), root: Some(root.clone()) }
    }

    pub fn named(path: &Path) -> Self {
        Self { path: path.to_owned(), root: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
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
                for path in reports::expand(&self.path)? {
                    measured_runs.extend(Source::open(&path)?.measured_runs(DEFAULT_SECTION)?);
                }
                history.learn(&measured_runs, 0);
                Ok(history)
            }
        }
    }

    fn look(&self) -> Result<Found> {
        // On NFS a file that another machine replaces goes stale under its reader.
        let mut tries = 1;
        loop {
            match self.look_once() {
                Err(error) if error.exit == Exit::Io && tries < 5 => tries += 1,
                found => return found,
            }
        }
    }

    fn look_once(&self) -> Result<Found> {
        let is_ours = self.root.is_some();
        if !is_ours && self.path.is_dir() {
            return Ok(Found::Reports);
        }
        let source = match Source::open(&self.path) {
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
        // A link is followed, so that all who reach one file take one lock, and the link stays.
        let path = fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone());
        if fs::metadata(&path).is_ok_and(|found| !found.is_file()) {
            return Err(self.not_a_history());
        }
        match &self.root {
            Some(root) => drop(root.create_dir(HISTORIES)?),
            None => sys::dir::create_all(sys::dir::parent(&path)).on("create", sys::dir::parent(&path))?,
        }
        let lock = Lock::at(&path).named(format!("the timing history {:?}", self.path));
        let held = lock.wait()?;
        let learned = self.rewrite(&path, measured_runs, || held.check());
        drop(held);
        if self.root.is_none() {
            lock.retire();
        }
        learned
    }

    fn rewrite(
        &self,
        path: &Path,
        measured_runs: &[MeasuredRun],
        still_held: impl Fn() -> Result<()>,
    ) -> Result<Learned> {
        let (mut history, is_sound) = match self.look()? {
            Found::Reports => return Err(self.not_a_history()),
            Found::Nothing => (History::default(), false),
            Found::Timings(Timings::History(history)) => (history, true),
            Found::Timings(Timings::Foreign(times)) => {
                let copy = self.keep_copy(path, "original")?;
                log::warn!("{:?} becomes a shardyard history with the same times; the original is {copy:?}", self.path);
                (History::of(times), false)
            }
            Found::Damaged(why) => {
                log::warn!("{why}; the damaged history is set aside as {:?}", self.keep_copy(path, "damaged")?);
                (History::default(), false)
            }
        };
        let learned = history.learn(measured_runs, (sys::clock::wall().as_secs() / 86_400) as u32);
        if learned.reports > 0 || !is_sound {
            let action = "write the timing history";
            let mut draft = Draft::new(sys::dir::parent(path), self.access(path)).on(action, path)?;
            let mut out = BufWriter::with_capacity(1 << 17, draft.file());
            history
                .write(&mut out)
                .and_then(|()| out.flush())
                .and_then(|()| out.get_ref().sync_all())
                .on(action, path)?;
            drop(out);
            still_held()?;
            draft.replace(path).on(action, path)?;
        }
        Ok(learned)
    }

    /// A user's own file keeps its permissions.
    fn access(&self, path: &Path) -> Access {
        match self.root {
            Some(_) => Access::Shared,
            None => fs::metadata(path).map_or(Access::Umask, |found| Access::Mode(found.permissions().mode() & 0o777)),
        }
    }

    /// Copies the file to `<path>.<label>`, with a number if that is taken.
    fn keep_copy(&self, path: &Path, label: &str) -> Result<PathBuf> {
        let attempt = |copy: &Path| {
            let mut draft = Draft::new(sys::dir::parent(path), self.access(path))?;
            io::copy(&mut fs::File::open(path)?, draft.file())?;
            draft.publish(copy)
        };
        let mut number = 1;
        loop {
            let copy =
                path.with_added_extension(if number == 1 { label.to_owned() } else { format!("{label}-{number}") });
            if !copy.exists() && attempt(&copy).on("write", &copy)? {
                return Ok(copy);
            }
            number += 1;
        }
    }

    fn not_a_history(&self) -> Error {
        Error::bad_input(format!("cannot keep the timing history in {:?}: it is a report or a directory", self.path))
            .hint("name the history with --timings, and the reports after it")
    }
}
