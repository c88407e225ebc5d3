//! Who a process is, whether it is known to be gone, and what it left running.
//!
//! A guardian stops its command's tree when the wrapper dies. For the case that both are killed at once, every command
//! carries *marks* in `SHARDYARD_TREE`, which its descendants inherit: [`Identity::marked`] finds them by one.
//!
//! Every answer is a [`Life`], in which what we cannot see is not gone.

pub(crate) mod descendants;
mod search;
pub(crate) mod table;

use std::fs;
use std::sync::OnceLock;

use nix::errno::Errno;
use nix::libc;
use serde::{Deserialize, Serialize};

use crate::host::{self, Machine};
use search::Search;
use table::Stat;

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
    fn with_none_to_stop(life: Life) -> Self {
        Self { life, to_stop: Vec::new() }
    }
}

/// One process, among all machines and for all time. It is part of stored formats.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub host: String,
    pub pid: u32,
    pub uid: u32,
    /// Clock ticks from boot to its start.
    pub start: u64,
    /// The kernel's boot id; empty if /proc could not tell.
    pub boot: String,
    /// The pid and time namespaces, in which `pid` and `start` have their meaning.
    pub namespace: String,
}

impl Identity {
    /// This process.
    pub fn current() -> &'static Self {
        static CURRENT: OnceLock<Identity> = OnceLock::new();
        CURRENT.get_or_init(|| {
            let inode = |kind: &str| {
                let link = fs::read_link(format!("/proc/self/ns/{kind}")).unwrap_or_default();
                link.to_string_lossy().chars().filter(char::is_ascii_digit).collect::<String>()
            };
            let (own, machine) = (Stat::own(), Machine::current());
            Self {
                host: machine.name.clone(),
                pid: std::process::id(),
                uid: host::uid(),
                start: own.as_ref().map_or(0, |own| own.start),
                // Without its start, nobody here could know this process again.
                boot: own.map(|_| machine.boot.clone()).unwrap_or_default(),
                namespace: format!("{}.{}", inode("pid"), inode("time")),
            }
        })
    }

    /// Whether its pid means here what it meant there: it is of this [`Machine`], and of our namespaces.
    pub fn is_local(&self) -> bool {
        let us = Self::current();
        let knows_namespace = !us.boot.is_empty() && !us.namespace.starts_with('.');
        knows_namespace && Machine::current().is(&self.host, &self.boot) && self.namespace == us.namespace
    }

    /// Whether /proc would show it under its pid.
    fn is_in_sight(&self) -> bool {
        static DEPTH: OnceLock<Option<usize>> = OnceLock::new();
        self.is_local() && *DEPTH.get_or_init(table::depth) == Some(0)
    }

    /// Of this process alone.
    pub fn life(&self) -> Life {
        if !self.is_in_sight() {
            return Life::Unknown;
        }
        match Stat::of(self.pid) {
            Some(found) if found.dead || found.start != self.start => Life::Gone,
            Some(_) => Life::Alive,
            None if send(self.pid, 0) == Err(Errno::ESRCH) => Life::Gone,
            None => Life::Unknown,
        }
    }

    /// Whether the process is known to be our parent, or its parent, and so on.
    pub fn is_ancestor(&self) -> bool {
        let mut line = std::iter::successors(Stat::own(), |process| Stat::of(process.parent)).skip(1).take(1000);
        self.is_in_sight() && line.any(|process| (process.pid, process.start) == (self.pid, self.start))
    }

    /// The mark on every command that this process starts, except those that may leave daemons.
    pub fn mark(&self) -> String {
        format!("{}.{}.{}", self.pid, self.start, self.namespace)
    }

    /// The process and everything that it started. There is nothing to stop while it or one of its guardians may live.
    /// This reads environments, so it can hang with a process that is stuck on storage.
    pub fn tree(&self) -> Tree {
        let life = self.life();
        if life != Life::Gone {
            return Tree::with_none_to_stop(life);
        }
        // A guardian takes its name, then checks that its wrapper lives, and only then starts the command. So one that
        // this later look misses will start nothing.
        match Search::new(self, self.uid) {
            None => Tree::with_none_to_stop(Life::Unknown),
            Some(search) if search.sees_a_guardian() => Tree::with_none_to_stop(Life::Alive),
            Some(search) => search.find(&self.mark()),
        }
    }

    /// What this process, dead or alive, started with `mark` as the user `uid`, and their descendants of that user, which
    /// may have cleared their environment. Never the caller, and no guardian: it ends by itself.
    pub fn marked(&self, mark: &str, uid: u32) -> Tree {
        Search::new(self, uid).map_or(Tree::with_none_to_stop(Life::Unknown), |search| search.find(mark))
    }
}

/// A process on this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    /// The kernel's short name for it.
    pub name: String,
    start: u64,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_process_of_this_machine_can_be_known_gone() {
        let us = Identity::current();
        let earlier = Identity { start: us.start - 1, ..us.clone() };
        assert_eq!((us.life(), earlier.life()), (Life::Alive, Life::Gone));
        for other in [
            Identity { host: "a clone".into(), ..earlier.clone() },
            Identity { boot: "another".into(), ..earlier.clone() },
            Identity { namespace: "1.1".into(), ..earlier.clone() },
            Identity { pid: 0, ..earlier },
        ] {
            assert_eq!((other.life(), other.tree().life), (Life::Unknown, Life::Unknown), "{other:?}");
        }
    }
}
