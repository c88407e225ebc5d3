//! The process table. Neither `environ` nor `cmdline` is read here: they can hang with their process.
//!
//! /proc may be missing, may number processes as an outer pid namespace does, and may hide some (`hidepid`). So a
//! process that it does not show is not thereby gone: only ESRCH and ECHILD prove that.

use std::fs;
use std::io;

use crate::host::read_small;

/// A guardian's process name is this and its wrapper's pid, which together fit the kernel's 15 bytes.
const GUARDIAN: &str = "syguard:";
/// Flags in `stat`.
const EXITING: u64 = 0x4;
const KERNEL_THREAD: u64 = 0x20_0000;
/// No kernel gives out a pid as high as this.
const PID_LIMIT: u32 = 1 << 22;

pub(crate) fn guardian_name(wrapper: u32) -> String {
    format!("{GUARDIAN}{wrapper}")
}

#[derive(Clone, Debug)]
pub(crate) struct Stat {
    pub pid: u32,
    pub name: String,
    pub parent: u32,
    /// Clock ticks from boot to the start of the process.
    pub start: u64,
    /// A zombie with no thread left.
    pub dead: bool,
    /// A kernel thread, or a process whose last thread is in its exit: it will run none of a user's code.
    pub is_only_in_kernel: bool,
    /// It was started with no variable at all. Not so while it is in `exec`, or is closed to us.
    pub has_empty_environment: bool,
    /// Where its command line lies in its memory.
    pub arguments: std::ops::Range<u64>,
    pub resident_pages: u64,
    pub virtual_bytes: u64,
}

impl Stat {
    /// `None` says only that it cannot be seen.
    pub fn of(pid: u32) -> Option<Self> {
        Self::parse(&read_small(&format!("/proc/{pid}/stat"))?)
    }

    /// Its `pid` and `parent` are in /proc's numbering; see [`depth`].
    pub fn own() -> Option<Self> {
        Self::parse(&read_small("/proc/self/stat")?)
    }

    fn parse(text: &str) -> Option<Self> {
        let (pid, rest) = text.split_once(" (")?;
        let (name, rest) = rest.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').collect();
        // Numbered as in proc(5).
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        Some(Self {
            pid: pid.parse().ok()?,
            name: name.to_owned(),
            parent: number(4)? as u32,
            start: number(22)?,
            dead: matches!(fields[0], "Z" | "X") && number(20)? <= 1,
            is_only_in_kernel: number(9)? & KERNEL_THREAD != 0 || number(9)? & EXITING != 0 && number(20)? <= 1,
            has_empty_environment: number(50) == number(51) && number(51) != Some(0),
            arguments: number(48).unwrap_or(0)..number(49).unwrap_or(0),
            resident_pages: number(24).unwrap_or(0),
            virtual_bytes: number(23).unwrap_or(0),
        })
    }

    pub fn is_guardian(&self) -> bool {
        self.name.strip_prefix(GUARDIAN).is_some_and(|pid| pid.parse::<u32>().is_ok())
    }
}

pub(super) fn numbers_in(dir: &str) -> io::Result<Vec<u32>> {
    let number = |entry: fs::DirEntry| entry.file_name().to_str()?.parse().ok();
    fs::read_dir(dir)?.filter_map(|entry| entry.map(number).transpose()).collect()
}

/// A process's pids, from /proc's namespace inwards to its own. Empty before Linux 4.1.
pub(super) fn pids_of(process: impl std::fmt::Display) -> Option<Vec<u32>> {
    let status = fs::read(format!("/proc/{process}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:")).unwrap_or_default();
    pids.split_whitespace().map(|pid| pid.parse().ok()).collect()
}

/// How many pid namespaces ours lies below that of /proc: at 0 its pids are ours. `None` if it does not show us.
pub(crate) fn depth() -> Option<usize> {
    pids_of("self")?.len().checked_sub(1).or_else(|| (Stat::own()?.pid == std::process::id()).then_some(0))
}

/// Whether /proc may hide processes. With `hidepid` it hides even our own user's, if they are not dumpable.
pub(super) fn may_hide() -> bool {
    let Ok(mounts) = fs::read("/proc/self/mounts") else { return true };
    let mounts = String::from_utf8_lossy(&mounts);
    mounts.lines().any(|line| line.split(' ').nth(1) == Some("/proc") && line.contains("hidepid="))
}

/// Every pid is below this.
pub(super) fn pid_limit() -> u32 {
    read_small("/proc/sys/kernel/pid_max").and_then(|text| text.trim().parse().ok()).unwrap_or(PID_LIMIT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_hold_brackets_and_spaces() {
        let line = |state, threads| format!("7 (a) S (b) {state} 3 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 99 0\n");
        let stat = Stat::parse(&line("Z", 1)).unwrap();
        assert_eq!((stat.pid, &*stat.name, stat.parent, stat.start, stat.dead), (7, "a) S (b", 3, 99, true));
        assert!(!Stat::parse(&line("Z", 2)).unwrap().dead, "its other thread still runs");
    }
}
