//! Where a stage's record is kept: a directory, with one file as a rule.
//!
//! Nobody takes a lock. A writer merges all the files that it finds into one of its own, and only then removes them. Two
//! at once leave two files, which the next merges. A file's name holds its digest, so that any damage shows.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use crate::records::Record;
use common::names::Name;
use common::versioned::{self, Unreadable};
use common::{Error, IoContext, Result, digest};
use plan::config::Recipe;
use plan::{Plan, Stage};
use sys::atomic::{self, Access};
use sys::{clock, dir};

use store::builds::BuildDir;
use store::{Root, layout, record};

const MOST_LOOKS: usize = 10;
/// Far above what a record's bounds allow.
const LARGEST: u64 = 1 << 30;

/// The stage's record as the root has it now, or else as the plan has brought it. `None` if there is neither.
pub fn for_a_shard(build: &BuildDir, plan: &Plan, stage: &Stage) -> Option<(Record, Option<RecordDir>)> {
    let (name, root) = (&stage.recipe.name, Root::shared_records().ok().flatten());
    let record_dir = root.map(|root| RecordDir::of(&root, &plan.history, &stage.recipe));
    let brought = || {
        let record =
            record::read::<Record>(&build.passes_of(name)).inspect_err(|why| log::warn!("{why}; nothing is reused"));
        record.ok().flatten().filter(Record::is_sound)
    };
    let record = match record_dir.as_ref().map(RecordDir::load) {
        Some(Ok(record)) if record.is_empty() => brought().filter(|it| !it.is_empty()).unwrap_or(record),
        Some(Ok(record)) => record,
        Some(Err(why)) => {
            log::warn!("{why}; nothing is reused in the stage {name}");
            Record::empty_at(brought()?.read_at)
        }
        None => brought()?,
    };
    Some((record, record_dir))
}

pub struct RecordDir {
    root: Root,
    /// From the root.
    relative: PathBuf,
    /// At a desk, CI's directory for the same tasks. It is only read.
    of_ci: Option<PathBuf>,
}

#[derive(Default)]
struct Found {
    record: Record,
    /// Those that the next writer replaces.
    files: Vec<PathBuf>,
}

impl RecordDir {
    pub fn of(root: &Root, history: &str, recipe: &Recipe) -> Self {
        Self::of_stage(root, history, &recipe.platform, &recipe.name)
    }

    pub fn of_stage(root: &Root, history: &str, platform: &Name, stage: &Name) -> Self {
        let relative = |history: &str| layout::passes_dir(history, platform, stage);
        let of_ci = Root::of_ci().map(|(root, history)| root.path().join(relative(&history)));
        Self { root: root.clone(), relative: relative(history), of_ci }
    }

    pub fn of_command(root: &Root, program: &str, digest: &str) -> Self {
        let relative = layout::runs_dir(program, digest);
        let of_ci = Root::of_ci().map(|(root, _)| root.path().join(&relative));
        Self { root: root.clone(), relative, of_ci }
    }

    pub fn root(&self) -> &Root {
        &self.root
    }

    /// Differs after anything has been added.
    pub fn edition(&self) -> Vec<std::ffi::OsString> {
        dir::list(&self.path()).unwrap_or_default().into_iter().filter(|name| !atomic::is_temp(name)).collect()
    }

    /// For a command, whose failures withdraw nothing. A root that cannot be written will do.
    pub fn read(&self) -> Result<Record> {
        let mut record = self.all()?;
        record.read_at = clock::wall().as_micros() as u64;
        Ok(record)
    }

    pub fn path(&self) -> PathBuf {
        self.root.path().join(&self.relative)
    }

    /// Microseconds on the root's clock.
    pub fn now(&self) -> Result<u64> {
        let now = clock::server_now(self.root.path()).on("write in", self.root.path())?;
        Ok(now.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64)
    }

    /// It fails where the root cannot be written, since a failure may then have gone unrecorded.
    pub fn load(&self) -> Result<Record> {
        let (now, mut record) = (self.now()?, self.all()?);
        record.read_at = now;
        Ok(record)
    }

    /// Tells `prune` that it is of use.
    pub fn touch(&self) {
        let _ = clock::touch(&self.path());
    }

    /// Merges `new` and all files into one.
    pub fn add(&self, new: &Record) -> Result<()> {
        let merge = || {
            let Found { mut record, files } = look(&self.path())?;
            record.merge(new, &|_, _| true);
            self.write(&record.tidied(self.now()?))?;
            // One that stays is merged again.
            files.iter().for_each(|file| drop(std::fs::remove_file(file)));
            Ok(())
        };
        merge().map_err(|why| self.after_losing(new, why))
    }

    /// Adds a file, and reads none.
    pub fn append(&self, new: &Record) -> Result<()> {
        self.write(new).map_err(|why| self.after_losing(new, why))
    }

    fn write(&self, record: &Record) -> Result<()> {
        let bytes = versioned::encode(record);
        let name = format!("{}-{}.json", sys::host::random_id(), digest::of(&bytes));
        let path = self.root.create_dir(&self.relative)?.join(name);
        atomic::write(&path, &bytes, Access::Shared).on("write", &path)
    }

    /// A pass that `lost` withdraws must not stand, and files can be removed even from a full disk.
    fn after_losing(&self, lost: &Record, why: Error) -> Error {
        match lost.withdraws().then(|| self.forget()) {
            None => why,
            Some(Ok(())) => Error { message: format!("{}; the stage's passes are forgotten", why.message), ..why },
            Some(Err(_)) => {
                let prune = common::hints::our_prune();
                why.hint(format!(
                    "a failure is not recorded; when the root is back, run `{prune} --tree reuse --days 0`"
                ))
            }
        }
    }

    pub fn forget(&self) -> Result<()> {
        let dir = self.path();
        let remove = |name| {
            std::fs::remove_file(dir.join(name)).or_else(|why| if dir::is_absent(&why) { Ok(()) } else { Err(why) })
        };
        dir::list(&dir).and_then(|names| names.into_iter().try_for_each(remove)).on("empty", &dir)
    }

    fn all(&self) -> Result<Record> {
        let mut record = look(&self.path())?.record;
        match self.of_ci.as_deref().map(look) {
            Some(Ok(of_ci)) => record.merge(&of_ci.record, &|_, _| true),
            Some(Err(why)) => log::warn!("{why}; CI's passes are not reused"),
            None => {}
        }
        Ok(record)
    }
}

fn look(dir: &Path) -> Result<Found> {
    for _ in 0..MOST_LOOKS {
        if let Some(found) = look_once(dir)? {
            return Ok(found);
        }
    }
    Err(Error::unavailable(format!("the files in {dir:?} keep changing")))
}

/// `None` if a writer has replaced a file meanwhile.
fn look_once(dir: &Path) -> Result<Option<Found>> {
    let (mut found, mut is_damaged) = (Found::default(), false);
    for name in dir::list(dir).on("list", dir)? {
        let Some((_, digest)) = name.to_str().and_then(|name| name.strip_suffix(".json")?.rsplit_once('-')) else {
            continue;
        };
        let path = dir.join(&name);
        let is_no_record = path.symlink_metadata().is_ok_and(|it| !it.is_file() || it.len() > LARGEST);
        let bytes = if is_no_record { Some(Vec::new()) } else { dir::read_fresh(&path).on("read", &path)? };
        let Some(bytes) = bytes else { return Ok(None) };
        match decode(&bytes, digest, &path) {
            Ok(record) if found.record.is_empty() => found.record = record,
            Ok(record) => found.record.merge(&record, &|_, _| true),
            Err(Unreadable::Newer(why)) => {
                log::warn!("{why}; its passes are not reused");
                continue;
            }
            Err(Unreadable::Damaged(why)) => {
                log::warn!("{why}; the stage's earlier passes are not reused");
                is_damaged = true;
            }
        }
        found.files.push(path);
    }
    // It may have withdrawn any pass of the others.
    if is_damaged {
        found.record = Record::default();
    }
    Ok(Some(found))
}

fn decode(bytes: &[u8], digest: &str, path: &Path) -> Result<Record, Unreadable> {
    let record: Record = versioned::decode(bytes, path)?;
    match digest::of(bytes) == digest && record.is_sound() {
        true => Ok(record),
        false => Err(Unreadable::Damaged(Error::bad_input(format!("{path:?} is a damaged record of passes")))),
    }
}
