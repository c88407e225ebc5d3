//! Where a build's directory is, the mark that makes it ours, and its locks.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use common::settings::{self, BuildId};
use common::{Error, IoContext, Result};
use lease::{Held, Lock};
use sys::atomic::{self, Access};

use crate::layout::{BUILDS, LOCKS_IN_A_BUILD, Tree};
use crate::planned::mark;
use crate::record::visible_names;
use crate::{Root, in_use};

const LOCAL: &str = "shardyard-build";
/// All that a build writes. Results go first and plans last: whatever a crash leaves is not green, and the next `make`
/// still sees whose it is.
pub(super) const PARTS: [&str; 6] = ["results", "queue", "reruns", "shards", "cancel", "plans"];

#[derive(Clone, Debug)]
pub struct BuildDir {
    pub(super) path: PathBuf,
    place: Place,
}

#[derive(Clone, Debug)]
enum Place {
    Under(Root),
    /// Somebody named it.
    Named,
    /// In the working directory, where it may be left from another build.
    Local,
}

impl BuildDir {
    /// `--build-dir`, else `SHARDYARD_BUILD_DIR`, else this build's under a root that was set, else `./shardyard-build`.
    pub fn current(flag: Option<PathBuf>) -> Result<Self> {
        if let Some(path) = flag.or_else(|| settings::path("SHARDYARD_BUILD_DIR")) {
            return Ok(Self::at(&path));
        }
        let root = settings::path("SHARDYARD_ROOT").map(|path| Root::at(&path)).transpose()?;
        Ok(root.zip(settings::build()).map_or_else(Self::local, |(root, id)| Self::under(&root, &id)))
    }

    /// As [`BuildDir::current`], but a missing root gives a warning and `./shardyard-build`: for planning.
    pub fn current_or_local(flag: Option<PathBuf>) -> Self {
        Self::current(flag).unwrap_or_else(|error| {
            log::warn!("{error}; going on with ./{LOCAL}, which other machines do not see");
            Self::local()
        })
    }

    pub fn under(root: &Root, id: &BuildId) -> Self {
        Self { path: root.path().join(BUILDS).join(id.relative_dir()), place: Place::Under(root.clone()) }
    }

    pub fn at(path: &Path) -> Self {
        Self { path: std::path::absolute(path).unwrap_or_else(|_| path.to_owned()), place: Place::Named }
    }

    pub fn local() -> Self {
        Self { place: Place::Local, ..Self::at(Path::new(LOCAL)) }
    }

    /// An absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it is the default in the working directory, which no other machine looks for.
    pub fn is_local(&self) -> bool {
        matches!(self.place, Place::Local)
    }

    /// Keeps `prune` away until the result is dropped.
    pub fn hold(&self) -> Result<Option<Held>> {
        let root = match &self.place {
            Place::Under(root) => Some(root.clone()),
            _ if settings::is_at_desk() => Root::local().ok(),
            _ => settings::path("SHARDYARD_ROOT").and_then(|path| Root::at(&path).ok()),
        };
        let tree = root.as_ref().and_then(|root| self.path.strip_prefix(root.path()).ok());
        let tree = tree.filter(|tree| Tree::Builds.is_item_path(tree));
        root.as_ref().zip(tree).map(|(root, tree)| in_use::share(root, tree)).transpose()
    }

    /// Makes the directory ours. One that holds other things is refused, since `make` may clear it.
    pub fn create(&self) -> Result<()> {
        match &self.place {
            Place::Under(root) => sys::dir::create_below(root.path(), &self.path),
            _ => sys::dir::create_all(&self.path),
        }
        .on("create the build directory", &self.path)?;
        let names = self.names("")?;
        if names.iter().any(|name| name == mark::FILE_NAME) {
            return self.created().map(drop);
        }
        if let Some(name) = names.iter().find(|name| PARTS.contains(&name.as_str()) && *name != "cancel") {
            // Another `make` writes the mark before anything else, but our listing may be torn.
            if self.created()?.is_none() {
                let message =
                    format!("{:?} is not a build directory, yet it has {name}, which would be replaced", self.path);
                return Err(Error::bad_input(message).hint("name a new directory with --build-dir"));
            }
        }
        mark::write(&self.path)?;
        let ignore = self.path.join(".gitignore");
        if names.is_empty() && !matches!(self.place, Place::Under(_)) {
            atomic::write_new(&ignore, b"*\n", Access::Shared).on("write", &ignore)?;
        }
        Ok(())
    }

    /// When it was made, by the server's clock; `None` if it is not ours.
    pub fn created(&self) -> Result<Option<SystemTime>> {
        mark::created(&self.path)
    }

    /// Creates a directory inside, and gives its path.
    pub(super) fn dir(&self, relative: impl AsRef<Path>) -> Result<PathBuf> {
        let dir = self.path.join(relative);
        sys::dir::create_below(&self.path, &dir).on("create", &dir).map(|()| dir)
    }

    /// The visible names in a directory inside, sorted.
    pub(super) fn names(&self, relative: impl AsRef<Path>) -> Result<Vec<String>> {
        visible_names(&self.path.join(relative))
    }

    /// Locks lie under the directory's own inode, so that a copy of it does not bring along a lock that seems held.
    pub(super) fn locks(&self) -> Result<PathBuf> {
        let inode = fs::metadata(self.dir(LOCKS_IN_A_BUILD)?).on("read", &self.path)?.ino();
        self.dir(Path::new(LOCKS_IN_A_BUILD).join(inode.to_string()))
    }

    /// The lock for changing what is planned.
    pub fn planning_lock(&self) -> Result<Lock> {
        Ok(Lock::at(self.locks()?.join("planning")).named("this build's plan"))
    }

    /// The lock that a running shard holds.
    pub fn shard_lock(&self, shard: &str) -> Result<Lock> {
        Ok(shard_lock_in(&self.locks()?, shard))
    }

    /// The same locks, for those who only look: nothing is created.
    pub(super) fn shard_locks_to_look_at(&self, shards: &[&String]) -> Result<Vec<Lock>> {
        let dir = self.path.join(LOCKS_IN_A_BUILD);
        let found =
            sys::dir::open_fresh(&dir).and_then(|it| it.map(|it| it.metadata()).transpose()).on("read", &dir)?;
        let locks = dir.join(found.map_or(0, |found| found.ino()).to_string());
        Ok(shards.iter().map(|shard| shard_lock_in(&locks, shard)).collect())
    }
}

fn shard_lock_in(locks: &Path, shard: &str) -> Lock {
    Lock::at(locks.join(format!("shard.{shard}"))).ride_out().named(format!("the shard {shard}"))
}
