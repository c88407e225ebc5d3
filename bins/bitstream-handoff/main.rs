//! Hands a board's package from the build that made it to the job that tests it on hardware.

mod fetch;
mod found;
mod list;
mod origin;
mod publish;
mod resolve;
mod stage;
mod wanted;

use std::process::ExitCode;

use argh::{ArgsInfo, FromArgs};
use common::{Exit, Result, cli};

/// Hand a board's package from the build that made it to the job that tests it on hardware.
#[derive(FromArgs, ArgsInfo)]
struct Args {
    #[argh(subcommand)]
    action: Action,
}

#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand)]
enum Action {
    Stage(stage::Args),
    Publish(publish::Args),
    Resolve(resolve::Args),
    Fetch(fetch::Args),
    List(list::Args),
}

fn main() -> ExitCode {
    cli::main("bitstream-handoff", cli::Command::None, run)
}

fn run(args: Args, _: cli::Tail) -> Result<Exit> {
    match args.action {
        Action::Stage(args) => stage::run(args),
        Action::Publish(args) => publish::run(args),
        Action::Resolve(args) => resolve::run(args),
        Action::Fetch(args) => fetch::run(args),
        Action::List(args) => list::run(args),
    }
}
