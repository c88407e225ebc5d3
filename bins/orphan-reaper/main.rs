//! Ends the LSF and Slurm jobs and local process trees whose owner is gone or whose build was cancelled, and nothing else.
//!
//! Watch first, revoke, then act. Each step may be repeated, so two reapers can run at once, and one that dies leaves
//! the rest to the next.

mod cluster;
mod find;
mod orphan;
mod report;
mod trees;

use std::process::ExitCode;
use std::time::Duration;

use argh::{ArgsInfo, FromArgs};
use common::cli::{self, Command, Tail};
use common::{Exit, Result, units};
use scheduler::Client;
use store::Root;
use store::jobs::Kind;

use crate::find::{Found, Scope};
use crate::report::Report;

/// LSF's own sequence of signals takes 20 seconds, and Slurm's 30.
const DEFAULT_GRACE: Duration = Duration::from_secs(30);

/// End the LSF and Slurm jobs and local processes of builds that have died or were cancelled.
#[derive(FromArgs, ArgsInfo)]
struct Args {
    /// say what would be ended, and change nothing
    #[argh(switch)]
    dry_run: bool,
    /// print the actions as JSON
    #[argh(switch)]
    json: bool,
    /// how long a job may take to end before it is killed by force (default 30s)
    #[argh(option, from_str_fn(units::parse_duration), default = "DEFAULT_GRACE")]
    grace: Duration,
    /// end everything of the current build, alive or not, and nothing of any other
    #[argh(switch)]
    this_build: bool,
}

fn main() -> ExitCode {
    cli::main("orphan-reaper", Command::None, run)
}

fn run(args: Args, _: Tail) -> Result<Exit> {
    let scope = if args.this_build { Scope::this_build()? } else { Scope::Orphans };
    let root = Root::open()?;
    let clients = scheduler::ALL.iter().map(|&scheduler| Client::from_env(scheduler)).collect::<Result<Vec<_>>>()?;
    let report = Report::new(args.dry_run, args.json);
    let Found { mut orphans, own_schedulers } = find::find(&root, &scope, &report)?;

    // A scheduler may hang, and each has a grace to wait out, so none waits for another.
    std::thread::scope(|threads| {
        let (grace, report) = (args.grace, &report);
        for client in clients {
            let key = client.scheduler.description().key;
            let jobs = orphans.extract_if(.., |orphan| orphan.job.kind.scheduler() == Some(key)).collect();
            let has_own_jobs = own_schedulers.contains(key);
            threads.spawn(move || cluster::reap(client, jobs, has_own_jobs, grace, report));
        }
        orphans.retain(|orphan| matches!(orphan.job.kind, Kind::Tree { .. }));
        trees::reap(orphans, grace, report);
    });
    report.finish()
}
