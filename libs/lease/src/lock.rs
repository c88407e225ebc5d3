//! A fair lock for machines that share a directory.

use std::path::Path;
use std::time::Duration;

use common::{Error, Exit, Result, settings};
use sys::child::Spec;
use sys::process::Identity;

use crate::busy::Busy;
use crate::disk::Disk;
use crate::keeper::Keeper;
use crate::location::LockLocation;
use crate::names::Names;
use crate::participant::{self, Participant};
use crate::protocol::queue::Kept;
use crate::protocol::silence::Sign;
use crate::protocol::state::{Mode, QueueEntry};
use crate::protocol::{head, run};
use crate::{plain, waiting};

/// Characters of a command that others are shown.
const LONGEST_COMMAND: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Try once, and never queue. Trying again and again in one process also watches the holders, so that a dead one is
    /// replaced in the end; see [`Lock::watch_all`].
    No,
    For(Duration),
    Forever,
}

/// A lock, and how we mean to hold it. Making one touches nothing.
///
/// ```ignore
/// let held = Lock::at(&history).named("the timing history").wait()?;
/// let claim = Lock::at(&shard).ride_out().acquire(Wait::No)?.ok();
/// ```
#[derive(Clone, Debug)]
pub struct Lock {
    location: LockLocation,
    length: Option<Duration>,
    request: QueueEntry,
}

impl Lock {
    /// An exclusive lock. `path` itself is never touched: the state is in `<path>.lease/`, whose parent must exist.
    pub fn at(path: impl AsRef<Path>) -> Self {
        Self { location: LockLocation::of(path.as_ref()), length: None, request: QueueEntry::default() }
    }

    pub fn mode(mut self, mode: Mode) -> Self {
        self.request.mode = mode;
        self
    }

    /// How long our silence is to mean death. The default is `SHARDYARD_LEASE`.
    pub fn lease(self, length: Duration) -> Self {
        Self { length: Some(length), ..self }
    }

    /// Has no deadline: we ride out an outage of the storage, and the lock is lost only if someone has revoked it. So a
    /// successor can overlap with us, and what we write must be safe against that, such as by the token.
    pub fn ride_out(mut self) -> Self {
        self.request.rides_out = true;
        self
    }

    /// What messages call it, as in "waiting for the timing history".
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.location.name = Some(name.into());
        self
    }

    /// What others are told that we do. The default is our program and its subcommand: arguments may hold secrets.
    pub fn doing(mut self, command: &str) -> Self {
        self.request.command = match command.char_indices().nth(LONGEST_COMMAND) {
            Some((end, _)) => format!("{}...", &command[..end]),
            None => command.to_owned(),
        };
        self
    }

    /// We will do nothing but wait for a command, so any descendant of ours that waits for this lock waits for ever.
    pub fn only_wrapping(mut self) -> Self {
        self.request.wraps = true;
        self
    }

    /// Under [`Mode::Pick`], takes the free name that has rested longest, and not the first.
    pub fn rotate(mut self, rotates: bool) -> Self {
        self.location.rotates = rotates;
        self
    }

    /// The names that it hands out under [`Mode::Pick`].
    pub fn names(&self) -> Names {
        Names::in_dir(self.dir())
    }

    /// `<path>.lease`.
    pub fn dir(&self) -> &Path {
        &self.location.dir
    }

    /// Takes the lock, or says who is in the way. While it waits it logs for what and for whom.
    ///
    /// A limit also holds if the storage hangs, give or take some seconds. A signal that [`sys::signal::catch`] has
    /// caught ends the wait with an error whose exit is that signal. So does waiting for ever on our own wrapper (64),
    /// and finding all of our names out of service (69).
    pub fn acquire(&self, wait: Wait) -> Result<Result<Held, Busy>> {
        let length = settings::lease(self.length)?;
        let limit = match wait {
            Wait::No => Duration::ZERO,
            Wait::For(time) => sys::clock::monotonic().saturating_add(time),
            Wait::Forever => Duration::MAX,
        };
        let mut request =
            QueueEntry { owner: Some(Identity::current().clone()), build: settings::build(), ..self.request.clone() };
        if request.command.is_empty() {
            request.command = our_name();
        }
        let asked = sys::clock::monotonic();
        let entered = waiting::enter(&self.location, request, length, limit);
        common::delays::note_wait(&self.location.name(), asked);
        Ok(entered?.map(|(keeper, entry)| {
            if !entry.rides_out {
                keeper.arm();
            }
            Held { keeper, token: entry.token.unwrap_or_default(), slot: entry.slot, name: self.location.name() }
        }))
    }

    /// Takes the lock, however long that takes.
    pub fn wait(&self) -> Result<Held> {
        Ok(self.acquire(Wait::Forever)??)
    }

    /// Who holds the lock and who waits, in order of arrival. It creates and removes nothing.
    pub fn participants(&self) -> Result<Vec<Participant>> {
        match Disk::find(&self.location.dir).and_then(|disk| disk.map(|disk| run(participant::read(&disk))).transpose())
        {
            Err(why) if !sys::dir::is_absent(&why) => Err(self.location.failure(why)),
            participants => Ok(participants.ok().flatten().unwrap_or_default()),
        }
    }

    /// The [`Lock::participants`] that have not lapsed. With none, an exclusive try would succeed.
    pub fn users(&self) -> Result<Vec<Participant>> {
        Ok(self.participants()?.into_iter().filter(|participant| participant.sign != Sign::Lapsed).collect())
    }

    /// Watches the suspect participants of all these locks together, until each has renewed or lapsed, so that a following
    /// [`Lock::users`] or [`Wait::No`] need not count the dead. It returns at once if none looks old, and revokes
    /// nothing. Only a signal is an error: a lock that cannot be read is left for that later call to report.
    pub fn watch_all(locks: &[Self]) -> Result<()> {
        let mut locks: Vec<&Self> = locks.iter().collect();
        plain::watch_suspects(|| {
            let mut lengths = Vec::new();
            locks.retain(|lock| {
                let (before, participants) = (lengths.len(), lock.participants().unwrap_or_default());
                lengths.extend(
                    participants
                        .iter()
                        .filter(|participant| participant.sign == Sign::Suspect)
                        .filter_map(|participant| participant.length),
                );
                lengths.len() > before
            });
            lengths
        })
    }

    /// Removes `<path>.lease/` if nobody holds or awaits the lock, and says whether it is gone. Call it after dropping
    /// your own [`Held`]. It is safe against newcomers, but the tokens start again, so it is not for users' locks.
    pub fn retire(&self) -> bool {
        if let Ok(Some(disk)) = Disk::find(&self.location.dir) {
            let _ = run(head::retire(&disk));
        }
        std::fs::remove_dir(&self.location.dir).map_or_else(|why| sys::dir::is_absent(&why), |()| true)
    }
}

fn our_name() -> String {
    let mut words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let program = words.next().unwrap_or_default();
    let subcommand = words.next().filter(|word| word.bytes().all(|byte| byte.is_ascii_lowercase()));
    format!("{} {}", program.rsplit('/').next().unwrap_or_default(), subcommand.unwrap_or_default())
        .trim_end()
        .to_owned()
}

/// A lock that we hold. Stop any command under it before dropping it.
#[must_use = "the lock is released when this is dropped"]
pub struct Held {
    keeper: Keeper,
    token: u64,
    slot: Option<String>,
    name: String,
}

impl Held {
    /// Higher than that of every earlier holder, for as long as the lock's state exists.
    pub fn token(&self) -> u64 {
        self.token
    }

    /// Our name under [`Mode::Pick`], our number under [`Mode::Slots`].
    pub fn slot(&self) -> Option<&str> {
        self.slot.as_deref()
    }

    /// The lease's id, which is never used again, and is the mark on the commands that we [`Held::guard`].
    pub fn id(&self) -> &str {
        self.keeper.id()
    }

    /// Whether another may be let in: the deadline has passed, or the lease was revoked. It never waits on the storage.
    pub fn is_lost(&self) -> bool {
        self.keeper.deadline().has_passed()
    }

    /// The error (81) for a lock that is lost, or for a command of which [`sys::child::Child::is_lost`] holds.
    pub fn loss(&self) -> Error {
        let why = match self.keeper.renewed() {
            None => "its lease was revoked or removed",
            Some(_) if self.is_lost() => "its lease could not be renewed in time",
            Some(_) => "the command's guardian was killed",
        };
        Error::new(Exit::LeaseLost, format!("lost {}: {why}", self.name))
    }

    /// [`Held::loss`] if the lock is lost. Call it just before publishing work that was done under the lock.
    pub fn check(&self) -> Result<()> {
        if self.is_lost() { Err(self.loss()) } else { Ok(()) }
    }

    /// Ties a command to the lock. Its tree is stopped if the lock is lost, and it gets an error instead of waiting for
    /// this lock. If we are killed, the guardian stops the tree and then releases the lock.
    pub fn guard(&self, spec: Spec) -> Spec {
        spec.mark(self.id()).deadline(self.keeper.deadline().clone())
    }

    /// Runs a command under [`Held::guard`], and gives its status, or [`Held::loss`].
    pub fn run(&self, spec: Spec) -> Result<Exit> {
        let program = spec.program().to_owned();
        let mut child = self.guard(spec).spawn().map_err(|why| Error::spawn(program, why))?;
        let status = child.wait();
        if child.is_lost() {
            let loss = self.loss();
            return Err(Error { message: format!("{loss}; the command was stopped"), ..loss });
        }
        Ok(status.into())
    }
}
