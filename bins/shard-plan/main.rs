//! shard-plan: split tests into balanced shards, and run them. Planning and running meet only in the plan file.

mod adapter;
mod agent;
mod cancel;
mod check;
mod choice;
mod configuration;
mod execute;
mod init;
mod list;
mod make;
mod matrix;
mod planning;
mod progress;
mod rerun;
mod run;
mod run_all;
mod run_progress;
mod space;
mod summary;
mod test;
mod why;
mod work;

use std::process::ExitCode;

use argh::{ArgsInfo, FromArgs};
use common::cli::{self, Command, Tail};
use common::{Exit, Result};

/// Split tests into balanced shards, and run them.
#[derive(FromArgs, ArgsInfo)]
struct Args {
    #[argh(subcommand)]
    action: Action,
}

#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand)]
enum Action {
    Test(test::Args),
    Init(init::Args),
    Make(make::Args),
    List(list::Args),
    Run(run::Args),
    Work(work::Args),
    Why(why::Args),
    Matrix(matrix::Args),
    Check(check::Args),
    Cancel(cancel::Args),
    Rerun(rerun::Args),
    Adapter(adapter::Args),
    Progress(progress::Args),
}

fn main() -> ExitCode {
    let beside_tests = reuse::watcher::main().or_else(exec::crew::deputy::main);
    beside_tests.unwrap_or_else(|| cli::main("shard-plan", Command::AfterDashes(&["run", "work"]), run))
}

fn run(args: Args, command: Tail) -> Result<Exit> {
    // Only timing-merge needs it, and a test that printed it would hand it to every branch.
    if common::settings::path(store::carried::signature::VARIABLE).is_some() {
        sys::host::set_variables([(store::carried::signature::VARIABLE, "".as_ref())]);
    }
    match args.action {
        Action::Test(args) => test::run(args),
        Action::Init(args) => init::run(args),
        Action::Make(args) => make::run(args),
        Action::List(args) => list::run(args),
        Action::Run(args) => run::run(args, command),
        Action::Work(args) => work::run(args, command),
        Action::Why(args) => why::run(args),
        Action::Matrix(args) => matrix::run(args),
        Action::Check(args) => check::run(args),
        Action::Cancel(args) => cancel::run(args),
        Action::Rerun(args) => rerun::run(args),
        Action::Adapter(args) => adapter::run(args),
        Action::Progress(args) => progress::run(args),
    }
}
