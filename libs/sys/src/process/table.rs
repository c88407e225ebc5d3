//! The process table. Only `stat` and `children` are read here: `environ` and `cmdline` can hang with their process.

use std::fs;
use std::io::Read;
use std::path::Path;

/// A guardian's process name is this and its wrapper's pid, which together fit the kernel's 15 bytes.
const GUARDIAN: &str = "syguard:";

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
    /// Where its command line lies in its memory.
    pub arguments: std::ops::Range<u64>,
}

/// A small file of /proc, in fewer calls than `fs::read` takes.
pub(super) fn read_small(path: &str) -> Option<String> {
    let mut bytes = [0; 2048];
    let length = fs::File::open(path).ok()?.read(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes[..length]).into_owned())
}

impl Stat {
    pub fn of(pid: u32) -> Option<Self> {
        Self::parse(&read_small(&format!("/proc/{pid}/stat"))?)
    }

    /// `None` if /proc is missing or shows another pid namespace, so that nothing in it may be trusted.
    pub fn own() -> Option<Self> {
        Self::parse(&read_small("/proc/self/stat")?).filter(|own| own.pid == std::process::id())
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
            arguments: number(48).unwrap_or(0)..number(49).unwrap_or(0),
        })
    }

    pub fn is_guardian(&self) -> bool {
        self.name.strip_prefix(GUARDIAN).is_some_and(|pid| pid.parse::<u32>().is_ok())
    }
}

fn numbers_in(dir: &str) -> Vec<u32> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Every process that we can see.
pub(crate) fn all() -> Vec<Stat> {
    numbers_in("/proc").into_iter().filter_map(Stat::of).collect()
}

/// The descendants of `root`, parents first. `descend` says whether to look below a process.
pub(crate) fn below(root: u32, descend: impl Fn(&Stat) -> bool) -> Vec<Stat> {
    let Some(own) = Stat::own() else { return Vec::new() };
    // Not every kernel is built with the `children` files.
    let everyone = (!Path::new(&format!("/proc/self/task/{}/children", own.pid)).exists()).then(all);
    let children = |parent: u32| -> Vec<Stat> {
        let listed = everyone.clone().unwrap_or_else(|| {
            let of_thread = |thread| fs::read_to_string(format!("/proc/{parent}/task/{thread}/children")).ok();
            let pids: String = numbers_in(&format!("/proc/{parent}/task")).into_iter().filter_map(of_thread).collect();
            pids.split(' ').filter_map(|pid| Stat::of(pid.parse().ok()?)).collect()
        });
        // An orphan moves up to `root`. Any other parent means that the pid has been given out again.
        listed
            .into_iter()
            .filter(|child| child.parent == parent || everyone.is_none() && child.parent == root)
            .collect()
    };
    let mut found = children(root);
    let mut next = 0;
    while let Some(process) = found.get(next) {
        if descend(process) {
            found.extend(children(process.pid));
        }
        next += 1;
    }
    found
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
