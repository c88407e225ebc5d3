//! A lease with no lock around it: one's own, and another's.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use common::{Error, Exit, IoContext, Result, output, units};
use sys::child::Spec;

use crate::disk::Disk;
use crate::keeper::Keeper;
use crate::protocol::beat::{self, Own};
use crate::protocol::queue::Kept;
use crate::protocol::run;
use crate::protocol::silence::{Sign, Watch};
use crate::protocol::watch;

/// Says "I am alive" to every machine, until it is dropped. A thread renews it, and keeps trying through an outage.
#[must_use = "the lease is released when this is dropped"]
pub struct Lease {
    keeper: Keeper,
    path: PathBuf,
}

impl Lease {
    /// Makes the directory `<dir>/<id>`. `dir` must exist. `length` is how long a silence is to mean death.
    pub fn create(dir: &Path, length: Duration) -> Result<Self> {
        let create = || {
            let disk = Disk::open(dir)?;
            let keeper = Keeper::start(&disk, run(Own::create(&disk, length))?)?;
            Ok(Self { path: disk.path.join(keeper.id()), keeper })
        };
        create().on("take a lease in", dir)
    }

    /// Its name in its directory, which is never used again; see [`sys::host::is_random_id`].
    pub fn id(&self) -> &str {
        self.keeper.id()
    }

    /// An absolute path, for a [`Watcher`].
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether someone has revoked it. This shows within a tenth of its length, and never waits on the storage.
    pub fn is_lost(&self) -> bool {
        self.keeper.deadline().has_passed()
    }

    /// Ties a command to the lease. Its tree carries [`Lease::id`] as a mark, and is stopped if the lease is revoked. If
    /// we are killed, the guardian stops the tree and then releases the lease.
    pub fn guard(&self, spec: Spec) -> Spec {
        spec.mark(self.id()).deadline(self.keeper.deadline().clone())
    }
}

/// Watches another's [`Lease`]. Watch first, revoke, then act. An error is doubt, and doubt is not death.
///
/// A lease has lapsed once we have seen it silent for its length, or for half of it if the server's stamp is a whole
/// length old. A call of ours that stalls or fails starts the count again. It keeps no file open.
pub struct Watcher {
    path: PathBuf,
    seen: Option<Watch>,
    sign: Sign,
    age: Option<Duration>,
}

impl Watcher {
    /// `path` is a [`Lease::path`], as this machine sees it.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), seen: None, sign: Sign::Alive, age: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Gives `absent` if the lease's directory has been removed from a parent that we can still reach.
    fn on_disk<T>(&self, action: &str, absent: T, steps: impl AsyncFnOnce(&Disk, &str) -> io::Result<T>) -> Result<T> {
        let dir = sys::dir::parent(&self.path);
        let id = self.path.file_name().and_then(|name| name.to_str()).filter(|name| sys::host::is_random_id(name));
        let id = id.ok_or_else(|| Error::bad_input(format!("{:?} is not the name of a lease", self.path)))?;
        let outcome = Disk::find(dir).and_then(|disk| match disk {
            Some(disk) => run(steps(&disk, id)),
            None => Disk::open(sys::dir::parent(dir)).map(|_| absent),
        });
        outcome.on(action, &self.path)
    }

    /// Looks once, and removes nothing. To see a lease lapse, look again every [`Watcher::interval`].
    ///
    /// `Gone` rests on a listing here. Before acting on it, have [`Watcher::revoke`] or [`Watcher::is_gone`] prove it.
    pub fn look(&mut self) -> Result<Sign> {
        self.sign = Sign::Alive;
        (self.seen, self.age) = self.on_disk("watch the lease", (None, None), async |disk, id| {
            let seen = watch::watch(disk, id, false).await?;
            Ok((seen, if seen.is_some() { watch::age(disk, id).await } else { None }))
        })?;
        self.sign = self.seen.map_or(Sign::Gone, |seen| seen.sign(false, self.age));
        Ok(self.sign)
    }

    /// What the last look showed; `Alive` before the first, and after one that failed.
    pub fn sign(&self) -> Sign {
        self.sign
    }

    /// At the last look, the time since the last renewal, by the server's stamps.
    pub fn age(&self) -> Option<Duration> {
        self.age
    }

    /// The owner's lease length, as of the last look.
    pub fn length(&self) -> Option<Duration> {
        self.seen.map(|seen| seen.beat.length())
    }

    /// How often to look.
    pub fn interval(&self) -> Duration {
        interval(self.length())
    }

    /// Revokes the lease if the last look showed it lapsed and it has not been renewed since. Says whether it is gone,
    /// for ever: then its owner can never renew it, and finds it lost.
    pub fn revoke(&self) -> Result<bool> {
        self.on_disk("revoke the lease", true, async |disk, id| {
            beat::tidy_look(disk, id).await?;
            match self.seen.filter(|_| self.sign == Sign::Lapsed) {
                Some(seen) => beat::revoke(disk, id, seen.beat).await,
                None => beat::is_gone(disk, id).await,
            }
        })
    }

    /// Revokes the lease however fresh it is, as when its owner is known to be dead. Says whether it is gone.
    pub fn revoke_now(&self) -> Result<bool> {
        self.on_disk("revoke the lease", true, async |disk, id| beat::end(disk, id).await)
    }

    /// Asks the server, past any cache, whether the lease has been released or revoked. It needs leave to write.
    pub fn is_gone(&self) -> Result<bool> {
        self.on_disk("check the lease", true, async |disk, id| beat::is_gone(disk, id).await)
    }
}

pub(crate) fn interval(length: Option<Duration>) -> Duration {
    length.map_or(Duration::MAX, |length| length / 20).clamp(Duration::from_millis(5), Duration::from_secs(5))
}

/// Looks at all the leases, and watches the suspects together until each is renewed or has lapsed: for half a lease at
/// most, if the storage works. It revokes nothing. Gives each one's last look, which is never `Suspect`.
pub fn watch_all(watchers: &mut [Watcher]) -> Vec<Result<Sign>> {
    let mut signs: Vec<Result<Sign>> = watchers.iter().map(|_| Ok(Sign::Suspect)).collect();
    let watched = watch_suspects(|| {
        let suspects = watchers.iter_mut().zip(&mut signs).filter(|(_, sign)| **sign == Ok(Sign::Suspect));
        let lengths = suspects.filter_map(|(watcher, sign)| {
            *sign = watcher.look();
            watcher.length().filter(|_| *sign == Ok(Sign::Suspect))
        });
        lengths.collect()
    });
    signs
        .into_iter()
        .map(|sign| if sign == Ok(Sign::Suspect) { watched.clone().map(|()| Sign::Alive) } else { sign })
        .collect()
}

/// Calls `look`, which gives the lengths of the leases that are still suspect, until there are none.
pub(crate) fn watch_suspects(mut look: impl FnMut() -> Vec<Duration>) -> Result<()> {
    let mut lengths = look();
    if let Some(&longest) = lengths.iter().max() {
        let (leases, time) = (output::count(lengths.len(), "silent lease"), units::show_duration(longest / 2));
        log::info!("watching {leases} for about {time}, in case only the storage was away");
    }
    while let Some(&shortest) = lengths.iter().min() {
        if let Some(signal) = sys::signal::sleep(interval(Some(shortest))) {
            return Err(Error::new(Exit::Signal(signal), "interrupted while watching leases"));
        }
        lengths = look();
    }
    Ok(())
}
