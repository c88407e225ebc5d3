//! A process that runs beside us and is not our child, and what it has started.

use std::fs;
use std::path::{Path, PathBuf};

use super::descendants;
use super::table::{self, Stat};
use super::tree::send;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Neighbour {
    /// In /proc's numbering.
    pid: u32,
    start: u64,
}

impl Neighbour {
    /// `pid` is as that process reads it from `/proc/self`.
    pub fn of(pid: u32) -> Option<Self> {
        Stat::of(pid).map(|stat| Self::from(&stat))
    }

    fn from(stat: &Stat) -> Self {
        Self { pid: stat.pid, start: stat.start }
    }

    pub(crate) fn stat(&self) -> Option<Stat> {
        Stat::of(self.pid).filter(|stat| stat.start == self.start && !stat.dead)
    }

    pub fn is_alive(&self) -> bool {
        self.stat().is_some()
    }

    pub fn signal(&self, signal: i32) {
        let own_pid = || match table::depth()? {
            0 => Some(self.pid),
            depth => table::pids_of(self.pid)?.get(depth).copied(),
        };
        let _ = self.stat().and_then(|_| own_pid()).map(|pid| send(pid, signal));
    }

    /// A path to what it has open as `descriptor`.
    pub fn file(&self, descriptor: u32) -> PathBuf {
        PathBuf::from(format!("/proc/{}/fd/{descriptor}", self.pid))
    }

    pub fn children(&self) -> Vec<Self> {
        let below = self.descendants();
        below.iter().filter(|stat| stat.parent == self.pid).map(Self::from).collect()
    }

    /// Never the caller, which becomes the child of a container's first process.
    pub(crate) fn descendants(&self) -> Vec<Stat> {
        let mut below = descendants::below_shown(self.pid);
        if !below.is_empty() {
            let own = Stat::own().map(|stat| stat.pid);
            below.retain(|stat| Some(stat.pid) != own && !stat.dead);
        }
        below
    }

    /// Those of `roots` that live, and all below them.
    pub fn with_descendants(roots: &[Self]) -> Vec<Self> {
        let mut all: Vec<Self> = Vec::new();
        for root in roots.iter().filter(|root| root.is_alive()) {
            let tree = [*root].into_iter().chain(root.descendants().iter().map(Self::from).collect::<Vec<_>>());
            all.extend(tree.filter(|process| !all.contains(process)).collect::<Vec<_>>());
        }
        all
    }

    /// The processes that have a descriptor which /proc shows as `name`.
    pub fn with_open_file(name: &Path) -> Vec<Self> {
        Self::all_that(|pid| {
            let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
            descriptors.filter_map(|entry| fs::read_link(entry.path()).ok()).any(|found| found == name)
        })
    }

    /// The processes that were started with the variable `entry`, given as `NAME=value`.
    pub fn with_variable(entry: &str) -> Vec<Self> {
        Self::all_that(|pid| {
            let variables = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
            variables.split(|&byte| byte == 0).any(|found| found == entry.as_bytes())
        })
    }

    fn all_that(is_wanted: impl Fn(&u32) -> bool) -> Vec<Self> {
        table::numbers_in("/proc").unwrap_or_default().into_iter().filter(is_wanted).filter_map(Self::of).collect()
    }
}
