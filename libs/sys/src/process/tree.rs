//! The processes that one left running, their marks, and signalling them.

use nix::errno::Errno;
use nix::libc;

use super::table::Stat;

/// The variable that holds a command's marks, outermost first, with commas between them.
pub const MARKS: &str = "SHARDYARD_TREE";

/// What this machine shows of a process, or of a tree of them.
#[must_use = "only `Gone` allows taking over or deleting; `Unknown` must wait for the lease, or keep the data"]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Alive,
    Gone,
    /// It is on another machine or in another namespace, or /proc is missing, hides it or is closed to us.
    Unknown,
}

/// What a process started.
#[must_use = "there may be more than `to_stop`: see `life`"]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tree {
    pub life: Life,
    /// Those that are known to be part of it. That there are none does not say that it is gone.
    pub to_stop: Vec<Process>,
}

impl Tree {
    pub(super) fn with_none_to_stop(life: Life) -> Self {
        Self { life, to_stop: Vec::new() }
    }
}

/// A process on this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    /// The kernel's short name for it.
    pub name: String,
    pub(super) start: u64,
}

impl Process {
    /// Sends a signal, unless the pid may now belong to another process, and says whether it did.
    pub fn signal(&self, signal: i32) -> bool {
        Stat::of(self.pid).is_some_and(|found| found.start == self.start && !found.dead)
            && send(self.pid, signal).is_ok()
    }
}

/// Whether this process descends from a command that was given `mark`.
pub fn carries(mark: &str) -> bool {
    std::env::var(MARKS).is_ok_and(|marks| marks.split(',').any(|found| found == mark))
}

/// `kill` for one process. A pid from a damaged record can never mean a group, or everyone.
pub(crate) fn send(pid: u32, signal: i32) -> Result<(), Errno> {
    let pid = i32::try_from(pid).ok().filter(|&pid| pid > 0).ok_or(Errno::EINVAL)?;
    // SAFETY: `kill` takes no pointer.
    Errno::result(unsafe { libc::kill(pid, signal) }).map(drop)
}
