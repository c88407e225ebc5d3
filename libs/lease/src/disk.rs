//! The protocol's world on real storage.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sys::handle::Handle;

use crate::protocol::silence::Watches;
use crate::protocol::state::QueueEntry;
use crate::protocol::{self, World, beat};

/// Room for tens of thousands of entries. A longer file reads as damaged.
const LONGEST_STATE: u64 = 32 << 20;

static WATCHES: Watches = Watches::new();

#[derive(Clone)]
pub struct Disk {
    handle: Arc<Handle>,
    /// Absolute.
    pub path: PathBuf,
    watches: Arc<Option<Watches>>,
    on_answer: Option<Arc<dyn Fn() + Send + Sync>>,
}

impl Disk {
    pub fn open(path: &Path) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        Ok(Self { handle: Arc::new(Handle::open(&path)?), path, watches: Arc::new(None), on_answer: None })
    }

    /// `None` if the server has no such directory.
    pub fn find(path: &Path) -> io::Result<Option<Self>> {
        sys::dir::open_fresh(path)?.map(|_| Self::open(path)).transpose().or_else(|why| {
            match sys::dir::is_absent(&why) {
                true => Ok(None),
                false => Err(why),
            }
        })
    }

    /// The same directory, calling `on_answer` whenever a call has returned.
    pub fn reporting(&self, on_answer: impl Fn() + Send + Sync + 'static) -> Self {
        Self { on_answer: Some(Arc::new(on_answer)), ..self.clone() }
    }

    fn answered<T>(&self, answer: T) -> T {
        self.on_answer.iter().for_each(|tell| tell());
        answer
    }

    /// What a guardian does for a dead wrapper. It has no open files, and may touch no lock of the wrapper's threads.
    pub fn release_later(&self, id: &str) -> impl Fn() + Send + Sync + 'static {
        let (path, id) = (self.path.clone(), id.to_owned());
        move || {
            if let Ok(disk) = Self::open(&path) {
                let _ = protocol::run(beat::end(&Self { watches: Arc::new(Some(Watches::new())), ..disk }, &id));
            }
        }
    }
}

impl World for Disk {
    async fn list(&self, dir: &str) -> io::Result<Vec<String>> {
        self.answered(self.handle.list(dir))
    }

    async fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        self.answered(self.handle.read(name, LONGEST_STATE))
    }

    async fn create(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.answered(self.handle.create(name, bytes))
    }

    async fn mkdir(&self, name: &str) -> io::Result<()> {
        self.answered(self.handle.mkdir(name))
    }

    async fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.answered(self.handle.rename(from, to))
    }

    async fn unlink(&self, name: &str) -> io::Result<()> {
        self.answered(self.handle.unlink(name))
    }

    async fn rmdir(&self, name: &str) -> io::Result<()> {
        self.answered(self.handle.rmdir(name)).map_err(|why| match why.kind() {
            io::ErrorKind::StaleNetworkFileHandle if self.handle.was_removed(&self.path) => {
                io::ErrorKind::NotFound.into()
            }
            _ => why,
        })
    }

    async fn touch(&self, name: &str) -> io::Result<()> {
        self.answered(self.handle.touch(name))
    }

    async fn stamp(&self, name: &str) -> io::Result<Duration> {
        self.answered(self.handle.stamp(name))
    }

    fn now(&self) -> Duration {
        sys::clock::monotonic()
    }

    fn random(&self) -> u128 {
        sys::host::random()
    }

    fn watches(&self) -> &Watches {
        self.watches.as_ref().as_ref().unwrap_or(&WATCHES)
    }

    fn has_died(&self, entry: &QueueEntry) -> bool {
        let Some(tree) = entry.owner.as_ref().map(|owner| owner.tree()) else { return false };
        // The wrapper and its guardian were killed together. We finish their work, and the next look confirms it.
        for process in tree.to_stop.iter().filter(|_| !entry.rides_out) {
            process.signal(sys::signal::KILL);
        }
        tree.life == sys::process::Life::Gone
    }
}
