//! Who a process is, whether it is known to be gone, and what it left running.
//!
//! A guardian stops its command's tree when the wrapper dies. For the case that both are killed at once, every command
//! carries *marks* in `SHARDYARD_TREE`, which its descendants inherit: [`marked`] finds them by one.

pub(crate) mod table;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;

use nix::errno::Errno;
use nix::libc;
use serde::{Deserialize, Serialize};

use crate::host;
use table::Stat;

/// The variable that holds a command's marks, outermost first, with commas between them.
pub const MARKS: &str = "SHARDYARD_TREE";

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
            let own = Stat::own();
            let boot = own.as_ref().and_then(|_| table::read_small("/proc/sys/kernel/random/boot_id"));
            Self {
                host: host::name(),
                pid: std::process::id(),
                uid: host::uid(),
                start: own.map_or(0, |own| own.start),
                boot: boot.unwrap_or_default().trim().to_owned(),
                namespace: format!("{}.{}", inode("pid"), inode("time")),
            }
        })
    }

    /// Whether its pid means here what it meant there. Clones of a snapshot share a boot id, so the name counts too.
    pub fn is_local(&self) -> bool {
        let us = Self::current();
        !us.boot.is_empty() && (&self.boot, &self.host, &self.namespace) == (&us.boot, &us.host, &us.namespace)
    }

    /// Whether the process is known to have ended. One on another machine never is.
    pub fn is_gone(&self) -> bool {
        self.is_local()
            && match Stat::of(self.pid) {
                Some(found) => found.dead || found.start != self.start,
                // /proc may hide other users' processes.
                None => send(self.pid, 0) == Err(Errno::ESRCH),
            }
    }

    /// Whether the process is our parent, or its parent, and so on.
    pub fn is_ancestor(&self) -> bool {
        let mut line = std::iter::successors(Stat::own(), |process| Stat::of(process.parent)).skip(1).take(1000);
        self.is_local() && line.any(|process| (process.pid, process.start) == (self.pid, self.start))
    }

    /// The mark on every command that this process starts, except those that may leave daemons.
    pub fn mark(&self) -> String {
        format!("{}.{}.{}", self.pid, self.start, self.namespace)
    }

    /// What is left of a process that is gone, and whose guardians are too: normally nothing. `None` while one of them
    /// may still live. This reads environments, so it can hang with a process that is stuck on storage.
    pub fn survivors(&self) -> Option<Vec<Process>> {
        let sees_all = self.uid == host::uid() || Stat::of(1).is_some();
        if !sees_all || !self.is_gone() {
            return None;
        }
        // A guardian takes its name, then checks that its wrapper lives, and only then starts the command. So one that
        // this later look misses will start nothing.
        let (everyone, guardian) = (table::all(), table::guardian_name(self.pid));
        let guarded = everyone.iter().any(|process| !process.dead && process.name == guardian);
        (!guarded).then(|| marked_among(everyone, &self.mark(), self.uid))
    }

    /// Whether the process and everything that it started are known to have ended.
    pub fn tree_is_gone(&self) -> bool {
        self.survivors().is_some_and(|left| left.is_empty())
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
    pub fn is_alive(&self) -> bool {
        Stat::of(self.pid).is_some_and(|found| found.start == self.start && !found.dead)
    }

    /// Sends a signal, unless the pid now belongs to another process, and says whether it did.
    pub fn signal(&self, signal: i32) -> bool {
        self.is_alive() && send(self.pid, signal).is_ok()
    }
}

/// The live processes of the user `uid` that carry `mark`, and their descendants of that user, which may have cleared
/// their environment. Never this process, and no guardian: it ends by itself. Only root sees another user's marks.
pub fn marked(mark: &str, uid: u32) -> Vec<Process> {
    marked_among(Stat::own().map(|_| table::all()).unwrap_or_default(), mark, uid)
}

fn marked_among(mut rest: Vec<Stat>, mark: &str, uid: u32) -> Vec<Process> {
    let carries = |process: &mut Stat| {
        let environment = fs::read(format!("/proc/{}/environ", process.pid)).unwrap_or_default();
        let marks = |variable: &[u8]| Some(variable.strip_prefix(MARKS.as_bytes())?.strip_prefix(b"=")?.to_vec());
        let marks = environment.split(|&byte| byte == 0).find_map(marks).unwrap_or_default();
        !mark.is_empty() && String::from_utf8_lossy(&marks).split(',').any(|found| found == mark)
    };
    let is_owned = |pid: u32| fs::metadata(format!("/proc/{pid}")).is_ok_and(|found| found.uid() == uid);
    rest.retain(|process| !process.dead && process.pid != std::process::id() && is_owned(process.pid));
    let mut found: Vec<Stat> = rest.extract_if(.., carries).collect();
    let mut next = 0;
    while let Some(parent) = found.get(next).map(|process| process.pid) {
        found.extend(rest.extract_if(.., |process| process.parent == parent));
        next += 1;
    }
    found.retain(|process| !process.is_guardian());
    found.into_iter().map(|Stat { pid, name, start, .. }| Process { pid, name, start }).collect()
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
        assert!(!us.is_gone() && earlier.is_gone());
        assert!(!Identity { host: "elsewhere".into(), ..earlier.clone() }.is_gone());
        assert!(!Identity { namespace: "1.1".into(), ..earlier.clone() }.is_gone());
        assert!(!Identity { pid: 0, ..earlier }.is_gone());
    }
}
