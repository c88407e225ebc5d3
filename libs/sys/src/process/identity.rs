//! Who a process is, and whether it is known to be gone.

use std::fs;
use std::sync::OnceLock;

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use super::table::{self, Stat};
use super::tree::{Life, send};
use crate::host::{self, Machine};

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
    pub(super) fn is_in_sight(&self) -> bool {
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
