//! nfs-lock: run a command while holding a lock that machines share.

mod args;
mod run;
mod service;
mod status;

use std::process::ExitCode;

use args::{Args, Task};
use common::cli::{self, Command};

fn main() -> ExitCode {
    cli::main("nfs-lock", Command::AfterOperands(1), |args: Args, tail| match args.task(tail)? {
        Task::Run(request) => run::run(request),
        Task::Status { lock, json } => status::show(&lock, json),
        Task::Disable { lock, names, reason } => service::disable(&lock, &names, reason),
        Task::Enable { lock, names } => service::enable(&lock, &names),
    })
}
