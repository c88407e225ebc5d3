//! timing-merge: learn how long tests take, and give one verdict for a whole build.

mod carried;
mod findings;
mod history;
mod metrics;
mod outcomes;
mod place;
mod report;
mod show;
mod status;
mod update;

use std::process::ExitCode;

use argh::{ArgsInfo, FromArgs};
use common::cli::{self, Command, Tail};
use common::{Exit, Result};

/// Learn how long tests take, and give one verdict for a whole build.
#[derive(FromArgs, ArgsInfo)]
struct Args {
    #[argh(subcommand)]
    action: Action,
}

#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand)]
enum Action {
    Update(update::Args),
    Restore(carried::restore::Args),
    Show(show::Args),
    Report(report::Args),
    History(history::Args),
    Status(status::Args),
}

fn main() -> ExitCode {
    cli::main("timing-merge", Command::None, run)
}

fn run(args: Args, _: Tail) -> Result<Exit> {
    match args.action {
        Action::Update(args) => update::run(args),
        Action::Restore(args) => carried::restore::run(args),
        Action::Show(args) => show::run(args),
        Action::Report(args) => report::run(args),
        Action::History(args) => history::run(args),
        Action::Status(args) => status::run(args),
    }
}
