//! What runs below this process, also where /proc hides some of it, shows an outer pid namespace, or is missing.

use std::fs;
use std::path::Path;

use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

use super::table::{self, Stat};

pub(crate) struct Descendant {
    /// In our own namespace, as `kill` takes it.
    pub pid: u32,
    /// `None` if /proc hides it. Its children are then hidden too, until it dies and they come to a subreaper.
    pub stat: Option<Stat>,
}

/// Our descendants, parents first. `descend` says whether to look below one. No child of our own is left out.
pub(crate) fn find(descend: impl Fn(&Descendant) -> bool) -> Vec<Descendant> {
    let view = View::new();
    let shown = view.as_ref().and_then(|view| view.children(view.own));
    let shows_all = shown.is_some() && view.as_ref().is_some_and(View::names_hidden_children);
    let mut found = shown.unwrap_or_default();
    if !shows_all {
        let is_new = |&pid: &u32| is_our_child(pid) && found.iter().all(|known| known.pid != pid);
        let hidden: Vec<u32> = (1..table::pid_limit()).filter(is_new).collect();
        found.extend(hidden.into_iter().map(|pid| Descendant { pid, stat: None }));
    }
    let mut next = 0;
    while let Some(process) = found.get(next) {
        if let (Some(view), Some(stat), true) = (&view, &process.stat, descend(process)) {
            // What is missed here becomes our child when its parent dies.
            found.extend(view.children(stat.pid).unwrap_or_default());
        }
        next += 1;
    }
    found
}

/// What /proc shows below our child `pid`, parents first.
pub(crate) fn below_child(pid: u32) -> Vec<Stat> {
    let Some(view) = View::new() else { return Vec::new() };
    let shown = match view.depth {
        0 => Some(pid),
        _ => view.children(view.own).into_iter().flatten().find(|it| it.pid == pid).and_then(|it| Some(it.stat?.pid)),
    };
    shown.map(|pid| view.below(pid)).unwrap_or_default()
}

/// The same below any process, whose `pid` is in /proc's numbering.
pub(crate) fn below_shown(pid: u32) -> Vec<Stat> {
    View::new().map(|view| view.below(pid)).unwrap_or_default()
}

/// Asks the kernel, and reaps nothing. Asking for every pid takes up to a second, so it is the last resort.
fn is_our_child(pid: u32) -> bool {
    let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    waitid(Id::Pid(Pid::from_raw(pid as i32)), flags) != Err(nix::errno::Errno::ECHILD)
}

/// /proc, in whose numbering all pids here are.
struct View {
    own: u32,
    depth: usize,
    /// Only on a kernel that is built without the `children` files.
    everyone: Option<Vec<Stat>>,
}

impl View {
    fn new() -> Option<Self> {
        let (own, depth) = (Stat::own()?.pid, table::depth()?);
        let everyone = match Path::new(&format!("/proc/self/task/{own}/children")).exists() {
            true => None,
            false => Some(table::numbers_in("/proc").ok()?.into_iter().filter_map(Stat::of).collect()),
        };
        Some(Self { own, depth, everyone })
    }

    fn below(&self, pid: u32) -> Vec<Stat> {
        let children = |parent| self.children(parent).into_iter().flatten().filter_map(|child| child.stat);
        let (mut found, mut next) = (Vec::from_iter(children(pid)), 0);
        while let Some(parent) = found.get(next).map(|stat| stat.pid) {
            found.extend(children(parent));
            next += 1;
        }
        found
    }

    fn names_hidden_children(&self) -> bool {
        self.depth == 0 && self.everyone.is_none() || !table::may_hide()
    }

    fn children(&self, parent: u32) -> Option<Vec<Descendant>> {
        let pids: Vec<u32> = match &self.everyone {
            Some(everyone) => everyone.iter().filter(|it| it.parent == parent).map(|it| it.pid).collect(),
            None => {
                let threads = table::numbers_in(&format!("/proc/{parent}/task")).ok()?;
                // A thread may end meanwhile.
                let of_thread = |thread| fs::read_to_string(format!("/proc/{parent}/task/{thread}/children")).ok();
                let pids = threads.into_iter().filter_map(of_thread).reduce(|all, more| all + &more)?;
                pids.split(' ').filter_map(|pid| pid.parse().ok()).collect()
            }
        };
        Some(pids.into_iter().filter_map(|pid| self.child(pid, parent)).collect())
    }

    fn child(&self, shown: u32, parent: u32) -> Option<Descendant> {
        let stat = Stat::of(shown);
        let pid = if self.depth == 0 { shown } else { *table::pids_of(shown)?.get(self.depth)? };
        // An orphan moves up to us. Any other parent means that the pid has been given out again.
        stat.as_ref().is_none_or(|stat| [parent, self.own].contains(&stat.parent)).then_some(Descendant { pid, stat })
    }
}
