//! Ending orphans' processes on this machine. They are found by the mark in their environment, never by a stored pid,
//! which may be another process's by now.

use std::time::Duration;

use common::{Error, Exit};
use scheduler::Force;
use store::jobs::Kind;
use sys::process::{Life, Process, Tree};
use sys::{clock, signal};

use crate::orphan::Orphan;
use crate::report::{Report, Target};

const TICK: Duration = Duration::from_millis(100);
/// A process that outlasts this after KILL is stuck in the kernel.
const AFTER_KILL: Duration = Duration::from_secs(5);

fn tree(orphan: &Orphan) -> Tree {
    orphan.job.owner.marked(&orphan.job.lease, orphan.uid)
}

fn processes(orphan: &Orphan) -> Vec<Process> {
    tree(orphan).to_stop
}

pub fn reap(mut orphans: Vec<Orphan>, grace: Duration, report: &Report) {
    if report.is_dry_run {
        return orphans.iter().for_each(|orphan| tell(orphan, &processes(orphan), Force::Ask, report));
    }
    orphans.retain(|orphan| {
        orphan.condemn().unwrap_or_else(|error| {
            report.fail(Error::unavailable(error.message));
            false
        })
    });
    for (force, signal, limit) in [(Force::Ask, signal::TERM, grace), (Force::Kill, signal::KILL, AFTER_KILL)] {
        let send = |orphan: &Orphan| processes(orphan).into_iter().filter(|process| process.signal(signal)).collect();
        for orphan in &orphans {
            let signalled: Vec<Process> = send(orphan);
            tell(orphan, &signalled, force, report);
        }
        // TERM goes out once, since what starts later may be clearing up. KILL also catches what was being forked.
        let is_left =
            |orphan: &Orphan| !(if force == Force::Kill { send(orphan) } else { processes(orphan) }).is_empty();
        let end = clock::monotonic().saturating_add(limit);
        while orphans.iter().any(is_left) && clock::monotonic() < end {
            std::thread::sleep(TICK);
        }
    }
    for orphan in orphans {
        let left = tree(&orphan);
        match left.to_stop.first() {
            Some(Process { pid, name, .. }) => {
                let error = Error::new(Exit::Busy, format!("process {pid} ({name}) lives on after KILL"));
                report.fail(error.hint("it is probably waiting for storage that does not answer"));
            }
            None if left.life == Life::Unknown => {
                log::debug!("keeping {:?}: processes that we cannot see may be its own", orphan.record.path());
            }
            None if orphan.is_abandoned() => orphan.record.remove().unwrap_or_else(|error| log::debug!("{error}")),
            None => {}
        }
    }
}

fn tell(orphan: &Orphan, processes: &[Process], force: Force, report: &Report) {
    if let (Kind::Tree { shard }, [_, ..]) = (&orphan.job.kind, processes) {
        let pids = processes.iter().map(|process| process.pid).collect();
        report.action(orphan, force, Target::Tree { shard: shard.clone(), pids });
    }
}
