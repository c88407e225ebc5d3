//! The directory that the machines share.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use common::{Error, IoContext, Result, settings};

static RESTORED: OnceLock<Root> = OnceLock::new();

#[derive(Clone, Debug)]
pub struct Root {
    path: PathBuf,
    is_set: bool,
}

impl Root {
    /// `SHARDYARD_ROOT`, or this user's own root if that is unset. One that is set but missing is unavailable (69) and
    /// never created: a mount has failed, and a private directory in its place would only look shared.
    pub fn open() -> Result<Self> {
        settings::path("SHARDYARD_ROOT").map_or_else(Self::local, |path| Self::at(&path))
    }

    /// As [`Root::of_records`], but a missing root gives a warning and this user's own: for planning and caching.
    pub fn open_or_local() -> Result<Self> {
        Self::of_records().or_else(|error| {
            let local = Self::local()?;
            log::warn!("{error}; going on with {:?}, which other machines do not see", local.path);
            Ok(local)
        })
    }

    /// Where builds are recorded: as [`Root::open`], but this user's own under `shard-plan test`.
    pub fn of_records() -> Result<Self> {
        Self::shared_records()?.map_or_else(Self::local, Ok)
    }

    /// The same, but `None` where records would serve no later build: with no root, outside `shard-plan test`.
    pub fn shared_records() -> Result<Option<Self>> {
        match RESTORED.get() {
            Some(root) => Ok(Some(root.clone())),
            None if settings::is_at_desk() => Self::local().map(Some),
            None => settings::path("SHARDYARD_ROOT").map(|path| Self::at(&path)).transpose(),
        }
    }

    pub(crate) fn is_restored() -> bool {
        RESTORED.get().is_some()
    }

    pub(crate) fn take_for_records(self) {
        RESTORED.get_or_init(|| self);
    }

    /// Under `shard-plan test`, the root that CI records in, with the name of the project's history there. It is only read.
    pub fn of_ci() -> Option<(Self, String)> {
        Some((Self::at(&settings::path("SHARDYARD_ROOT")?).ok()?, settings::var(settings::DESK)?))
    }

    /// A root that somebody named, and that must exist.
    pub fn at(path: &Path) -> Result<Self> {
        let why = match fs::metadata(path) {
            Ok(found) if found.is_dir() => {
                return Ok(Self { path: std::path::absolute(path).on("find", path)?, is_set: true });
            }
            Ok(_) => "it is not a directory".to_owned(),
            Err(why) => why.to_string(),
        };
        Err(Error::unavailable(format!("SHARDYARD_ROOT {path:?} is unavailable: {why}"))
            .hint("mount the shared storage, or create the directory once by hand"))
    }

    /// This user's own root on this machine, created on demand.
    pub fn local() -> Result<Self> {
        let path = Self::local_path()?;
        sys::dir::create_all(&path).on("create", &path)?;
        Ok(Self { path, is_set: false })
    }

    /// The same, for those who only look.
    pub fn existing_local() -> Option<Self> {
        Self::local_path().ok().filter(|path| path.is_dir()).map(|path| Self { path, is_set: false })
    }

    fn local_path() -> Result<PathBuf> {
        let cache = settings::path("XDG_CACHE_HOME").or_else(|| Some(settings::path("HOME")?.join(".cache")));
        let cache = cache.ok_or_else(|| Error::unavailable("neither SHARDYARD_ROOT nor HOME is set"))?;
        std::path::absolute(cache.join("shardyard")).on("find", &cache)
    }

    /// An absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether somebody named this root, so that other machines may see it.
    pub fn is_set(&self) -> bool {
        self.is_set
    }

    /// Creates a directory under the root, with the root's group permissions, and gives its path.
    pub fn create_dir(&self, relative: impl AsRef<Path>) -> Result<PathBuf> {
        let dir = self.path.join(relative);
        match sys::dir::create_below(&self.path, &dir) {
            Ok(()) => Ok(dir),
            Err(why) => Err(Self::at(&self.path).err().unwrap_or_else(|| Error::io("create", &dir, why))),
        }
    }
}

/// Refuses a DEST that is, or lies in, what the programs keep under a root, since a DEST is replaced whole.
pub fn check_dest(dest: &Path) -> Result<()> {
    let Ok(dest) = std::path::absolute(dest) else { return Ok(()) };
    let resolve = |above: &Path| Some(above.canonicalize().ok()?.join(dest.strip_prefix(above).ok()?));
    let Some(real) = dest.ancestors().skip(1).find_map(resolve) else { return Ok(()) };
    for root in ["SHARDYARD_ROOT", "SHARDYARD_LOCAL_CACHE"].into_iter().filter_map(settings::path) {
        let Some(below) = root.canonicalize().ok().and_then(|root| real.strip_prefix(root).ok()) else { continue };
        if crate::layout::is_reserved(below) {
            return Err(Error::usage(format!(
                "{dest:?} would be replaced whole, and shardyard keeps its own files there"
            ))
            .hint("name a path in the workspace"));
        }
    }
    Ok(())
}
