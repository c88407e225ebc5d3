//! The most memory that a command's processes have held together.
//!
//! The kernel knows the peak of each process, but not of their sum. So the tree is also looked at while it runs.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use nix::unistd::{SysconfVar, sysconf};

use super::Child;
use crate::process::table::Stat;
use crate::process::{Neighbour, descendants};
use crate::{clock, memory};

/// A look is followed by a pause this many times as long. Telling shared pages apart is slow in a large process.
const PAUSE_FACTOR: u32 = 50;

#[derive(Default)]
pub struct PeakMeter {
    bytes: u64,
    next_look: Duration,
}

impl PeakMeter {
    /// Call it often while the command runs.
    pub fn look(&mut self, child: &Child) {
        self.measure(|| descendants::below_child(child.guardian_pid()));
    }

    /// The same for `process` and all below it. Gives the peak if it has risen.
    pub fn look_at(&mut self, process: &Neighbour) -> Option<u64> {
        let before = self.bytes;
        self.measure(|| process.stat().into_iter().chain(process.descendants()).collect());
        (self.bytes > before).then_some(self.bytes)
    }

    /// The bytes that the processes below `process` hold now.
    pub fn held_below(process: &Neighbour) -> u64 {
        Self::default().held_by(process.descendants())
    }

    fn measure(&mut self, tree: impl FnOnce() -> Vec<Stat>) {
        if clock::monotonic() < self.next_look {
            return;
        }
        let worked = || clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Duration::from);
        let before = worked();
        self.bytes = self.bytes.max(self.held_by(tree()));
        self.next_look = clock::monotonic() + worked().saturating_sub(before) * PAUSE_FACTOR;
    }

    fn held_by(&self, mut tree: Vec<Stat>) -> u64 {
        // After `vfork`, two processes are one memory.
        let memory_of = |it: &Stat| (it.resident_pages, it.virtual_bytes, it.arguments.start);
        tree.sort_unstable_by_key(memory_of);
        tree.dedup_by_key(|it| memory_of(it));
        let page = sysconf(SysconfVar::PAGE_SIZE).ok().flatten().unwrap_or(4096) as u64;
        let resident = |it: &Stat| it.resident_pages * page;
        let (largest, sum) = (tree.last().map_or(0, resident), tree.iter().map(resident).sum());
        // The sum counts a page once for each process that shares it, which matters only if it could be much.
        if sum <= self.bytes || sum - largest <= sum / 20 {
            return sum;
        }
        let share = |it: &Stat| memory::number_in(&format!("/proc/{}/smaps_rollup", it.pid), "Pss:");
        largest.max(tree.iter().map(|it| share(it).map_or(resident(it), |kilobytes| kilobytes << 10)).sum())
    }

    /// In bytes, once the command has ended. For one that ended before the first look, it is at least our own size.
    pub fn peak(self, child: &Child) -> Option<u64> {
        let own = || memory::number_in("/proc/self/status", "VmHWM:").unwrap_or(0) << 10;
        let largest = Some(child.largest_bytes()).filter(|&largest| self.bytes == 0 || largest > own());
        Some(self.bytes.max(largest.unwrap_or(0))).filter(|&bytes| bytes > 0)
    }
}
