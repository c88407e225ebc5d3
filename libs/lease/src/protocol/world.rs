//! All that the protocol may ask of storage and of its machine.

use std::io::{self, ErrorKind};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::silence::Watches;
use super::state::QueueEntry;

/// One directory on shared storage, as one machine sees it. Any call may fail although it worked, and `list` and
/// `read` may answer from a cache. The calls mean what they do in [`sys::handle::Handle`].
pub trait World {
    async fn list(&self, dir: &str) -> io::Result<Vec<String>>;
    async fn read(&self, name: &str) -> io::Result<Vec<u8>>;
    async fn create(&self, name: &str, bytes: &[u8]) -> io::Result<()>;
    async fn mkdir(&self, name: &str) -> io::Result<()>;
    async fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    async fn unlink(&self, name: &str) -> io::Result<()>;
    async fn rmdir(&self, name: &str) -> io::Result<()>;
    async fn touch(&self, name: &str) -> io::Result<()>;
    async fn stamp(&self, name: &str) -> io::Result<Duration>;

    /// This machine's monotonic clock.
    fn now(&self) -> Duration;
    fn random(&self) -> u128;
    /// What this process has seen of others' leases.
    fn watches(&self) -> &Watches;
    /// Whether the owner ran on this machine, and it and its whole tree are known to have ended.
    fn has_died(&self, entry: &QueueEntry) -> bool;
}

/// Runs protocol code on real storage.
pub fn run<T>(steps: impl Future<Output = T>) -> T {
    match std::pin::pin!(steps).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => unreachable!("only simulated storage suspends"),
    }
}

pub(super) fn new_id(world: &impl World) -> String {
    format!("{:032x}", world.random())
}

/// The names in `dir`; none if there is no such directory.
pub(super) async fn names(world: &impl World, dir: &str) -> io::Result<Vec<String>> {
    match world.list(dir).await {
        Err(why) if sys::dir::is_absent(&why) || why.kind() == ErrorKind::NotADirectory => Ok(Vec::new()),
        listed => listed,
    }
}

/// Moves a stranger's file out of a directory that it would keep from ever being empty. Nothing is deleted.
pub(super) async fn set_aside(world: &impl World, name: &str) {
    let _ = world.rename(name, &format!("junk.{}", new_id(world))).await;
}

/// The server's clock; `None` if we may not write.
pub async fn server_now(world: &impl World) -> Option<Duration> {
    world.touch(".").await.ok()?;
    world.stamp(".").await.ok()
}
