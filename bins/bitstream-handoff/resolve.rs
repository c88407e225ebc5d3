use argh::{ArgsInfo, FromArgs};
use common::names::{self, Name};
use common::{Error, Exit, Result, output, settings};
use store::Root;
use store::packages::{Job, Resolved, Slot};

use crate::list::Row;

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
    let wanted = Wanted { slot: store::packages::Slot::new(args.kind, args.board), job: args.job, build: args.build };
    let found = wanted.find(&Root::open()?)?;
    match args.json {
        true => output::json(&Row::resolved(&wanted.slot, &found))?,
        false => output::print(&format!("{}\n", found.package.path.display()))?,
    }
    Ok(wanted.verdict(&found, args.allow_older))
}

pub struct Wanted {
    pub slot: Slot,
    pub job: Option<String>,
    pub build: Option<String>,
}

impl Wanted {
    pub fn find(&self, root: &Root) -> Result<Resolved> {
        let name = self.job.clone().or_else(settings::job).unwrap_or_else(|| "default".to_owned());
        let job = Job::named(root, &name)?;
        job.resolve(&self.slot, self.build.as_deref())?.ok_or_else(|| {
            let which = self.build.as_ref().map_or("no build".to_owned(), |build| format!("no build {build:?}"));
            Error::not_found(format!("{which} of the job {name:?} has a ready package for {}", self.slot))
                .hint(self.hint(&job))
        })
    }

    fn hint(&self, job: &Job) -> String {
        let builds = job.builds().unwrap_or_default();
        let slots: Vec<Slot> = builds.iter().flat_map(|build| build.marked().unwrap_or_default()).collect();
        let board = names::nearest(&self.slot.board, slots.iter().map(|slot| &*slot.board));
        match slots.iter().find(|slot| Some(&*slot.board) == board) {
            Some(near) if !slots.contains(&self.slot) => {
                format!("did you mean --kind {} --board {}?", near.kind, near.board)
            }
            _ => "bitstream-handoff list shows what there is".to_owned(),
        }
    }

    pub fn verdict(&self, found: &Resolved, allow_older: bool) -> Exit {
        let Some(lacking) = &found.lacking else { return Exit::Done };
        log::warn!(
            "build {lacking} finished without a package for {}; this one is from {}",
            self.slot,
            found.build.id()
        );
        if allow_older { Exit::Done } else { Exit::Older }
    }
}
