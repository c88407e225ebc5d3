use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use argh::{ArgsInfo, FromArgs};
use common::names::Name;
use common::{Error, Exit, IoContext, Result, output};
use store::packages::{self, Resolved, Slot};
use store::{Root, in_use};
use sys::place::{self, Staged};

use crate::found::Found;
use crate::wanted::Wanted;

/// How often we look again because the package was pruned under us.
const TRIES: usize = 10;

/// Verify a board's newest ready package, and unpack it.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "fetch")]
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
    /// delete what DEST holds even if bitstream-handoff did not put it there
    #[argh(switch)]
    replace: bool,
    /// the directory to make, or an earlier fetch's
    #[argh(positional, arg_name = "DEST")]
    dest: PathBuf,
}

pub fn run(args: Args) -> Result<Exit> {
    place::check(&args.dest).map_err(|why| cannot_place(&args.dest, why))?;
    store::check_dest(&args.dest)?;
    let root = Root::open()?;
    let (slot, job, build) = (Slot::new(args.kind, args.board), args.job, args.build);
    let wanted = Wanted { slot, job, build, branch: args.branch, commit: args.commit };
    let mut tries = 1;
    let found = loop {
        let found = wanted.find(&root)?;
        match unpack(&root, &found, &args.dest, args.replace) {
            Err(_) if tries < TRIES && matches!(found.build.package(&wanted.slot), Ok(None)) => tries += 1,
            outcome => break outcome.map(|()| found)?,
        }
    };
    log::info!("fetched {} of {} into {:?}", wanted.slot, found.build.id(), args.dest);
    let shown = Found::new(&wanted.slot, &found);
    shown.tell_of_reused_files();
    if args.json {
        output::json(&shown)?;
    }
    Ok(wanted.verdict(&found, args.allow_older))
}

fn unpack(root: &Root, found: &Resolved, dest: &Path, replace: bool) -> Result<()> {
    // A board's machine often mounts the root read-only. Without the lock, the worst is that we have to look again.
    let _in_use = in_use::share(root, &found.build.relative).inspect_err(|why| log::debug!("reading unlocked: {why}"));
    let path = &found.package.path;
    let zip = std::fs::File::open(path).on("open", path)?;
    let staged = Staged::beside(dest).map_err(|why| cannot_place(dest, why))?.replacing(replace);
    packages::unpack(&zip, path, found.package.marker.as_ref().map(|marker| &*marker.sha256), staged.path())?;
    staged.commit().map_err(|why| cannot_place(dest, why))
}

fn cannot_place(dest: &Path, why: io::Error) -> Error {
    let exit = if why.kind() == ErrorKind::InvalidInput { Exit::Usage } else { Exit::Io };
    Error::io("unpack into", dest, why).with_exit(exit)
}
