use argh::{ArgsInfo, FromArgs};
use common::names::Name;
use common::{Exit, Result, output};
use store::Root;
use store::packages::Slot;

use crate::found::Found;
use crate::wanted::Wanted;

/// Print the path of a board's newest ready package.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "resolve")]
pub struct Args {
    /// the board that the package is for
    #[argh(option)]
    board: Name,
    /// which of the board's packages (default: default)
    #[argh(option)]
    kind: Option<Name>,
    /// the job that builds it (default: this job)
    #[argh(option)]
    job: Option<String>,
    /// the newest of that branch, or of a tag or pull request of that name (default: the trunk, or this build's own)
    #[argh(option)]
    branch: Option<String>,
    /// the newest that was built from that commit, on any branch
    #[argh(option)]
    commit: Option<String>,
    /// that very build's package, and no other
    #[argh(option)]
    build: Option<String>,
    /// exit 0, not 82, if a newer build lacks the package
    #[argh(switch)]
    allow_older: bool,
    /// print the package's path, origin and digest as JSON
    #[argh(switch)]
    json: bool,
}

pub fn run(args: Args) -> Result<Exit> {
    let (slot, job, build) = (Slot::new(args.kind, args.board), args.job, args.build);
    let wanted = Wanted { slot, job, build, branch: args.branch, commit: args.commit };
    let found = wanted.find(&Root::open()?)?;
    let shown = Found::new(&wanted.slot, &found);
    shown.tell_of_reused_files();
    match args.json {
        true => output::json(&shown)?,
        false => output::print(&format!("{}\n", found.package.path.display()))?,
    }
    Ok(wanted.verdict(&found, args.allow_older))
}
