//! What is known of the names that a lock hands out, such as boards: which are out of service, and when each was last
//! used. It lies beside the queue, and only guides the choice of a name. The queue alone keeps holders apart.
//!
//! A name is out of service while `disabled/<name>` exists, readable or not. `used/<name>` holds the token of its last
//! holder, and was modified when that one entered or left.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use common::names::component;
use common::settings::{self, BuildId};
use common::versioned::{self, Format};
use common::{IoContext, Result};
use serde::{Deserialize, Serialize};
use sys::atomic::{self, Access};
use sys::{clock, dir, host};

const DISABLED: &str = "disabled";
const USED: &str = "used";

/// Why a name is out of service, and who said so.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Disabled {
    pub name: String,
    pub reason: Option<String>,
    pub host: Option<String>,
    pub uid: Option<u32>,
    pub build: Option<BuildId>,
    /// By the server's clock. Unknown to one who may not write.
    #[serde(skip)]
    pub age: Option<Duration>,
}

impl Format for Disabled {
    const NAME: &'static str = "record of a name out of service";
    const VERSION: u32 = 1;
}

#[derive(Serialize, Deserialize)]
struct LastUse {
    token: u64,
}

impl Format for LastUse {
    const NAME: &'static str = "record of a name's last use";
    const VERSION: u32 = 1;
}

pub struct Names {
    /// `<lock>.lease`.
    dir: PathBuf,
}

impl Names {
    pub(crate) fn in_dir(dir: &Path) -> Self {
        Self { dir: dir.to_owned() }
    }

    fn file(&self, kind: &str, name: &str) -> PathBuf {
        self.dir.join(kind).join(component(name))
    }

    fn write(&self, kind: &str, name: &str, bytes: &[u8]) -> io::Result<()> {
        let home = std::path::absolute(self.dir.join(kind))?;
        dir::create_below(dir::parent(dir::parent(&home)), &home)?;
        atomic::write(&self.file(kind, name), bytes, Access::Shared)
    }

    /// Nobody is given `name` from now on. One who holds it keeps it.
    pub fn disable(&self, name: &str, reason: Option<String>) -> Result<()> {
        let (host, uid) = (Some(host::name().to_owned()), Some(host::uid()));
        let record = Disabled { name: name.to_owned(), reason, host, uid, build: settings::build(), age: None };
        self.write(DISABLED, name, &versioned::encode(&record)).on("write", &self.file(DISABLED, name))
    }

    /// Says whether `name` was out of service.
    pub fn enable(&self, name: &str) -> Result<bool> {
        let file = self.file(DISABLED, name);
        let was_there = dir::open_fresh(&file).on("read", &file)?.is_some();
        match std::fs::remove_file(&file) {
            Err(why) if !dir::is_absent(&why) => Err(why).on("remove", &file),
            _ => Ok(was_there),
        }
    }

    /// The names of the files in `disabled/`, as the server has them now.
    fn disabled_files(&self) -> io::Result<Vec<String>> {
        let home = self.dir.join(DISABLED);
        if dir::open_fresh(&home)?.is_none() {
            return Ok(Vec::new());
        }
        let files = dir::list(&home)?.into_iter().filter_map(|file| file.into_string().ok());
        Ok(files.filter(|file| common::names::is_component(file)).collect())
    }

    /// Those of `names` that are out of service.
    pub(crate) fn out_of_service<'a>(&self, names: impl Iterator<Item = &'a String>) -> io::Result<Vec<String>> {
        let files = self.disabled_files()?;
        if files.is_empty() {
            return Ok(files);
        }
        let distinct: std::collections::BTreeSet<&String> = names.collect();
        Ok(distinct.into_iter().filter(|name| files.contains(&component(name))).cloned().collect())
    }

    /// Every name that is out of service.
    pub fn disabled(&self) -> Result<Vec<Disabled>> {
        let home = self.dir.join(DISABLED);
        let files = self.disabled_files().on("list", &home)?;
        let now = files.first().and_then(|_| clock::server_now(&home).ok());
        let read = |file: String| {
            let (record, modified) = read::<Disabled>(&home.join(&file)).unzip();
            let age = now.zip(modified).map(|(now, then)| now.duration_since(then).unwrap_or_default());
            let unknown = Disabled { name: file, reason: Some("its record is damaged".into()), ..Disabled::default() };
            Disabled { age, ..record.unwrap_or(unknown) }
        };
        Ok(files.into_iter().map(read).collect())
    }

    /// Starts the rest of `name` anew. This only guides a choice, so a failure stops nothing.
    pub fn note_use(&self, name: &str, token: u64) {
        if let Err(why) = self.write(USED, name, &versioned::encode(&LastUse { token })) {
            log::debug!("cannot note the use of {name:?}: {why}");
        }
    }

    /// Those never used come first. Tokens decide where the server's stamps are too coarse to.
    pub(crate) fn longest_rested_first(&self, names: &[String]) -> Vec<String> {
        let mut names = names.to_vec();
        names.sort_by_cached_key(|name| read::<LastUse>(&self.file(USED, name)).map(|(last, at)| (at, last.token)));
        names
    }
}

fn read<T: Format + serde::de::DeserializeOwned>(file: &Path) -> Option<(T, SystemTime)> {
    let record = versioned::decode(&dir::read_fresh(file).ok()??, file).ok()?;
    Some((record, file.metadata().ok()?.modified().ok()?))
}
