use std::collections::BTreeSet;
use std::path::PathBuf;

use argh::{ArgsInfo, FromArgs};
use common::names::Name;
use common::{Exit, Result, checkout, output, settings, units};
use store::Root;
use store::builds::BuildDir;
use store::packages::{Progress, Published, Writer};
use store::planned::progress;

use crate::origin;

/// Make one zip for each board from what was staged, then its marker.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "publish")]
pub struct Args {
    /// only this board; without it, the build counts as finished afterwards
    #[argh(option)]
    board: Option<Name>,
    /// only packages of this kind (default: every kind)
    #[argh(option)]
    kind: Option<Name>,
    /// where the build's plan and results are (default: SHARDYARD_BUILD_DIR, or under the root)
    #[argh(option)]
    build_dir: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<Exit> {
    if settings::is_at_desk() {
        log::info!("`shard-plan test` hands nothing to the boards");
        return Ok(Exit::Done);
    }
    let (root, id) = (Root::open()?, origin::build()?);
    let build = BuildDir::current(args.build_dir)?;
    let plan = progress::ask(build.path())?;
    let writer = Writer::open(&root, &id, origin::branch(&id, &build)?)?;
    let mut slots = writer.expected(plan.as_ref())?;
    slots.retain(|slot| {
        args.board.iter().all(|board| *board == slot.board) && args.kind.iter().all(|kind| *kind == slot.kind)
    });
    if slots.is_empty() {
        slots.extend(args.board.clone().map(|board| store::packages::Slot::new(args.kind.clone(), board)));
    }

    let (caller, mut exit) = (settings::var("SHARDYARD_RUN"), Exit::Done);
    let progress = Progress { plan: plan.as_ref(), caller: caller.as_deref() };
    for slot in &slots {
        match writer.publish(slot, &progress, checkout::revision().commit.as_deref()) {
            Ok(Published { package, is_new }) => {
                let done = if is_new { "published" } else { "already published:" };
                log::info!("{done} {slot} of {id} ({})", units::show_size(package.size));
                output::print(&format!("{}\n", package.path.display()))?;
            }
            Err(error) => {
                error.log();
                exit = std::cmp::max_by_key(exit, error.exit, |exit| exit.code());
            }
        }
    }
    if let Err(error) = writer.link_for_finn() {
        log::warn!("FINN's hardware job would not find {id}: {error}");
    }
    if args.board.is_none() {
        let kinds: BTreeSet<Name> = slots.iter().map(|slot| slot.kind.clone()).chain(args.kind.clone()).collect();
        writer.finish(&kinds)?;
    }
    match args.kind {
        _ if !slots.is_empty() => Ok(exit),
        Some(kind) => Err(common::Error::not_found(format!("{id} planned and staged nothing of the kind {kind}"))),
        None => {
            log::warn!("{id} planned and staged nothing, so there is nothing to publish");
            Ok(Exit::Done)
        }
    }
}
