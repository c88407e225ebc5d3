//! Ends the LSF jobs and local process trees whose owner is gone or whose build was cancelled, and nothing else.
//!
//! Watch first, revoke, then act. Each step may be repeated, so two reapers can run at once, and one that dies leaves
//! the rest to the next.

mod cluster;
mod orphans;
mod report;
mod trees;

use std::process::ExitCode;
use std::time::Duration;

use argh::{ArgsInfo, FromArgs};
use common::cli::{self, Command, Tail};
use common::{Exit, Result, units};
use store::Root;
use store::jobs::Kind;

use crate::orphans::Scope;
use crate::report::Report;

/// LSF's own sequence of signals takes 20 seconds.
const DEFAULT_GRACE: Duration = Duration::from_secs(30);

/// End the LSF jobs and local processes of builds that have died or were cancelled.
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
    let (root, client) = (Root::open()?, lsf::Client::from_env()?);
    let report = Report::new(args.dry_run, args.json);
    let found = orphans::find(&root, &scope, &report)?;
    let (jobs, trees): (Vec<_>, Vec<_>) =
        found.orphans.into_iter().partition(|orphan| matches!(orphan.job.kind, Kind::Lsf { .. }));

    // LSF may hang, and each has a grace to wait out, so neither waits for the other.
    std::thread::scope(|threads| {
        threads.spawn(|| trees::reap(trees, args.grace, &report));
        cluster::reap(client, jobs, found.has_own_jobs, args.grace, &report);
    });
    report.finish()
}
