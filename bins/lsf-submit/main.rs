//! Runs a command on an LSF or Slurm cluster as if it ran here.
//!
//! The submitter ([`run`]) and the job ([`job`]) meet only in the job's record on shared storage: see `store::jobs`.

mod environment;
mod feed;
mod follow;
mod hooks;
mod job;
mod logs;
mod options;
mod poll;
mod relay;
mod run;
mod shim;
mod submission;
mod submit;
mod submitter;
mod tracker;
mod withdraw;

use std::process::ExitCode;

use argh::{ArgsInfo, FromArgs};
use common::cli::{self, Command, Tail};
use common::{Exit, Result};

/// Run a command on an LSF or Slurm cluster as if it ran here.
#[derive(FromArgs, ArgsInfo)]
struct Args {
    #[argh(subcommand)]
    action: Action,
}

#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand)]
enum Action {
    Run(options::RunArgs),
    Shim(options::ShimArgs),
    PreExec(hooks::PreExecArgs),
    PostExec(hooks::PostExecArgs),
    Job(job::Args),
}

fn main() -> ExitCode {
    cli::main("lsf-submit", Command::AfterDashes(&["run"]), act)
}

fn act(args: Args, command: Tail) -> Result<Exit> {
    match args.action {
        Action::Run(args) => run::run(args.flags().resolve()?, command),
        Action::Shim(args) => shim::write(&args),
        Action::PreExec(_) => hooks::pre_exec(),
        Action::PostExec(_) => hooks::post_exec(),
        Action::Job(args) => job::run(&args),
    }
}
