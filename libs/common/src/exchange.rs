//! A private directory below the working directory, through which files reach a runner inside a container.

use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use sys::process::{Identity, Life};

use crate::error::{IoContext, Result};

const PARENT: &str = ".shardyard-run";
const OWNER: &str = "owner.json";

pub struct Exchange {
    /// Relative if `base` was, since a container may mount the working directory elsewhere.
    dir: PathBuf,
}

impl Exchange {
    pub fn here() -> Result<Self> {
        Self::below(Path::new(""))
    }

    pub fn below(base: &Path) -> Result<Self> {
        let parent = base.join(PARENT);
        remove_abandoned(&parent);
        // The name is also a Python package's.
        let exchange = Self { dir: parent.join(format!("shardyard_{}", &sys::host::random_id()[..16])) };
        // Another run removes the parent whenever it finds it empty.
        let create = || fs::create_dir_all(&exchange.dir);
        create().or_else(|_| create()).or_else(|_| create()).on("create", &exchange.dir)?;
        exchange.write(OWNER, serde_json::to_vec(Identity::current()).expect("an identity is JSON"))?;
        exchange.write(".gitignore", "*\n")?;
        Ok(exchange)
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// In bytes.
    pub fn largest_file(&self) -> u64 {
        let files = fs::read_dir(&self.dir).into_iter().flatten().flatten();
        files.filter_map(|file| Some(file.metadata().ok()?.len())).max().unwrap_or(0)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path(name);
        fs::write(&path, content).on("write", &path).map(|()| path)
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let _ = sys::remove::tree(&self.dir);
        let _ = fs::remove_dir(sys::dir::parent(&self.dir));
    }
}

/// Clears what killed runs on this machine have left.
fn remove_abandoned(parent: &Path) {
    for dir in sys::dir::list(parent).unwrap_or_default().into_iter().map(|name| parent.join(name)) {
        let owner = fs::read(dir.join(OWNER)).ok().and_then(|bytes| serde_json::from_slice::<Identity>(&bytes).ok());
        if owner.is_some_and(|owner| owner.tree().life == Life::Gone) {
            let _ = sys::remove::tree(&dir);
        }
    }
}

/// Follows a file to which a runner adds lines.
pub struct Tail {
    path: PathBuf,
    offset: u64,
}

impl Tail {
    pub fn new(path: PathBuf) -> Self {
        Self { path, offset: 0 }
    }

    /// The whole lines that are new. The file is opened each time, as NFS needs if the runner is on another machine.
    pub fn read(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        if let Ok(Some(mut file)) = sys::dir::open_fresh(&self.path) {
            let _ = file.seek(SeekFrom::Start(self.offset)).and_then(|_| file.read_to_end(&mut bytes));
        }
        // NFS can show a part that has not been written yet as zeroes.
        let written = bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len());
        bytes.truncate(bytes[..written].iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1));
        self.offset += bytes.len() as u64;
        bytes
    }
}
