//! Searching the machine for what a process left running, by the mark in its environment.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use nix::errno::Errno;

use super::identity::Identity;
use super::table::{self, Stat};
use super::tree::{Life, MARKS, Process, Tree, send};
use crate::host;

impl Identity {
    /// The process and everything that it started. There is nothing to stop while it or one of its guardians may live.
    /// This reads environments, so it can hang with a process that is stuck on storage.
    pub fn tree(&self) -> Tree {
        self.tree_within(None)
    }

    /// As [`Identity::tree`], of a process in the scheduler's job whose `variable` is `id`. A job that it has submitted
    /// inherits its marks, and may run here too, but is no part of it.
    pub fn tree_in_job(&self, variable: &str, id: &str) -> Tree {
        self.tree_within(Some((variable, id)))
    }

    fn tree_within(&self, job: Job) -> Tree {
        let life = self.life();
        if life != Life::Gone {
            return Tree::with_none_to_stop(life);
        }
        // A guardian takes its name, then checks that its wrapper lives, and only then starts the command. So one that
        // this later look misses will start nothing.
        match Search::new(self, self.uid) {
            None => Tree::with_none_to_stop(Life::Unknown),
            Some(search) if search.sees_a_guardian() => Tree::with_none_to_stop(Life::Alive),
            Some(search) => search.find(&self.mark(), job),
        }
    }

    /// What this process, dead or alive, started with `mark` as the user `uid`, and their descendants of that user, which
    /// may have cleared their environment. Never the caller, and no guardian: it ends by itself.
    pub fn marked(&self, mark: &str, uid: u32) -> Tree {
        Search::new(self, uid).map_or(Tree::with_none_to_stop(Life::Unknown), |search| search.find(mark, None))
    }
}

/// The variable that names a scheduler's job, and its value.
type Job<'a> = Option<(&'a str, &'a str)>;

/// One look at the processes, for those that `owner` started as the user `uid`.
struct Search<'a> {
    owner: &'a Identity,
    uid: u32,
    /// The live processes that are no older than the owner, except for this one.
    young: Vec<Stat>,
    /// Listed, but not readable.
    unread: Vec<u32>,
}

enum Marked {
    Yes,
    No,
    Unknown,
}

impl<'a> Search<'a> {
    /// `None` if /proc cannot show the owner's processes.
    fn new(owner: &'a Identity, uid: u32) -> Option<Self> {
        if !owner.is_in_sight() {
            return None;
        }
        let (mut young, mut unread) = (Vec::new(), Vec::new());
        for pid in table::numbers_in("/proc").ok()?.into_iter().filter(|&pid| pid != std::process::id()) {
            match Stat::of(pid) {
                Some(process) => young.extend((!process.dead && process.start >= owner.start).then_some(process)),
                None => unread.push(pid),
            }
        }
        Some(Self { owner, uid, young, unread })
    }

    fn sees_a_guardian(&self) -> bool {
        let guardian = table::guardian_name(self.owner.pid);
        self.young.iter().any(|process| process.name == guardian)
    }

    fn find(&self, mark: &str, job: Job) -> Tree {
        let (mut found, mut rest, mut is_in_doubt) = (Vec::new(), Vec::new(), false);
        for process in &self.young {
            let uid = fs::metadata(format!("/proc/{}", process.pid)).map(|found| found.uid());
            match (uid.map(|uid| uid == self.uid), marked(process.pid, mark, job)) {
                (Ok(true), Marked::Yes) => found.push(process),
                (Ok(true), Marked::No) => rest.push(process),
                (Ok(true), Marked::Unknown) => {
                    is_in_doubt |= self.may_be_an_orphan(process);
                    rest.push(process);
                }
                // After `sudo`, or if the owner had a user namespace. It is not ours to signal.
                (Ok(false), Marked::Yes) => is_in_doubt = true,
                (Ok(false), Marked::No | Marked::Unknown) => {}
                (Err(_), _) => is_in_doubt |= self.is_hidden(process.pid),
            }
        }
        let mut next = 0;
        while let Some(parent) = found.get(next).map(|process| process.pid) {
            found.extend(rest.extract_if(.., |process| process.parent == parent));
            next += 1;
        }
        found.retain(|process| !process.is_guardian());
        let life = match found.is_empty() {
            false => Life::Alive,
            true if is_in_doubt || self.misses_any() => Life::Unknown,
            true => Life::Gone,
        };
        let process = |it: &Stat| Process { pid: it.pid, name: it.name.clone(), start: it.start };
        Tree { life, to_stop: found.into_iter().map(process).collect() }
    }

    /// Only an ancestor of the owner adopts its orphans. So the child of a younger process is whatever its parent is.
    fn may_be_an_orphan(&self, process: &Stat) -> bool {
        !self.young.iter().any(|parent| parent.pid == process.parent && parent.start > self.owner.start)
    }

    /// Whether a process that may be the user's has this pid, though /proc does not show it.
    fn is_hidden(&self, pid: u32) -> bool {
        let may_be_theirs = || match send(pid, 0) {
            Err(Errno::ESRCH) => false,
            Err(Errno::EPERM) => self.uid != host::uid(),
            _ => true,
        };
        // Asked twice, since it may just have ended.
        may_be_theirs() && Stat::of(pid).is_none() && may_be_theirs()
    }

    /// Whether a process that we cannot see at all may be one of the owner's.
    fn misses_any(&self) -> bool {
        /// A waiter asks again and again, and trying every pid takes up to a second.
        static LAST_HIDDEN: AtomicU32 = AtomicU32::new(0);
        if !table::may_hide() {
            return self.unread.iter().any(|&pid| self.is_hidden(pid));
        }
        let pids = pids_given_out_after(self.owner.pid);
        let last = Some(LAST_HIDDEN.load(Relaxed)).filter(|pid| pids.contains(pid));
        let hidden = last.into_iter().chain(pids).find(|&pid| self.is_hidden(pid));
        hidden.inspect(|&pid| LAST_HIDDEN.store(pid, Relaxed)).is_some()
    }
}

/// The pids that a younger process than `pid` can have: any, once the kernel may have gone through them all.
fn pids_given_out_after(pid: u32) -> std::ops::Range<u32> {
    let limit = table::pid_limit();
    let in_order = || {
        let totals = fs::read_to_string("/proc/stat").ok()?;
        let forks: u64 = totals.lines().find_map(|line| line.strip_prefix("processes "))?.parse().ok()?;
        let last: u32 = host::read_small("/proc/loadavg")?.split_whitespace().last()?.parse().ok()?;
        (forks < limit.into() && pid <= last).then(|| pid + 1..last + 1)
    };
    in_order().unwrap_or(1..limit)
}

fn marked(pid: u32, mark: &str, job: Job) -> Marked {
    // During `exec` an environment reads as empty for a moment.
    for _ in 0..5 {
        let environment = fs::read(format!("/proc/{pid}/environ"));
        if let Ok(environment @ [_, ..]) = environment.as_deref() {
            let is_of_other_job =
                job.is_some_and(|(name, id)| value_of(environment, name).is_some_and(|it| it != id.as_bytes()));
            return if holds(environment, mark) && !is_of_other_job { Marked::Yes } else { Marked::No };
        }
        match Stat::of(pid) {
            None if send(pid, 0) == Err(Errno::ESRCH) => return Marked::No,
            Some(now) if now.is_only_in_kernel || environment.is_ok() && now.has_empty_environment => {
                return Marked::No;
            }
            _ if environment.is_err() => break,
            _ => std::thread::sleep(Duration::from_millis(2)),
        }
    }
    Marked::Unknown
}

fn holds(environment: &[u8], mark: &str) -> bool {
    let marks = value_of(environment, MARKS);
    !mark.is_empty() && marks.is_some_and(|marks| marks.split(|&byte| byte == b',').any(|it| it == mark.as_bytes()))
}

pub(super) fn value_of<'a>(environment: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let mut variables = environment.split(|&byte| byte == 0);
    variables.find_map(|variable| variable.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
}
