//! `timing-merge restore`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use argh::{ArgsInfo, FromArgs};
use common::revision::RefKind;
use common::{Exit, Result, checkout, output, settings};
use history::outcomes::Branch;
use reuse::StageTrials;
use store::Root;
use store::builds::{BuildDir, carried::restore_entry};
use store::carried::signature::{self, Key};
use store::carried::{self, Item, Kind};

use super::lesson::Lesson;
use crate::findings::Findings;

/// With no root: give this build the history that `update --save` has left in a cached directory. Run it before `make`.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "restore")]
pub struct Args {
    /// the directory that the CI system caches
    #[argh(positional, arg_name = "DIR")]
    dir: PathBuf,
    /// the CI system lets no other branch write what the trunk reads, so that needs no signature
    #[argh(switch)]
    trusted: bool,
    /// the build's directory
    #[argh(option, arg_name = "DIR")]
    build_dir: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<Exit> {
    if settings::path("SHARDYARD_ROOT").is_some() {
        log::info!("SHARDYARD_ROOT has the history, so there is nothing to restore");
        return Ok(Exit::Done);
    }
    let (build, key) = (BuildDir::current(args.build_dir)?, Key::here()?);
    let is_believed = |item: &Item| key.as_ref().is_some_and(|key| key.has_signed(item));
    // A branch has no key. Its author can forge its verdict anyway, and the trunk tests the change again.
    let believes_all = args.trusted || (key.is_none() && !is_trunk_or_tag());
    let root = build.new_restored_root()?;
    if let Err(why) = restore(&args.dir, &root, &|item| believes_all || is_believed(item)) {
        log::warn!("{why}; this is a cold start");
        build.new_restored_root()?;
    }
    Ok(Exit::Done)
}

/// If the configuration cannot be read, it may be.
fn is_trunk_or_tag() -> bool {
    let branch = Branch::of(&checkout::revision_whatever_its_edits());
    branch.kind == RefKind::Tag || store::history::trunk().map_or(true, |trunk| branch.is_trunk(trunk.as_deref()))
}

/// Of a lesson that is not believed it takes only what can turn nothing green: times and failures.
fn restore(dir: &Path, root: &Root, is_believed: &dyn Fn(&Item) -> bool) -> Result<()> {
    let pack = carried::dir::read(dir)?;
    let (mut all, mut trials, mut doubted) = (Vec::new(), Vec::new(), 0);
    for item in &pack.items {
        match (item.kind, is_believed(item)) {
            (Kind::Output, true) => restore_entry(root, &item.name, &item.bytes)?,
            (Kind::Output, false) => {}
            (Kind::Lesson, true) => {
                let lesson = Lesson::decode(&item.bytes)?;
                all.push(lesson.findings);
                trials.extend(lesson.trials);
            }
            (Kind::Lesson, false) => {
                let lesson = Lesson::decode(&item.bytes)?;
                let Findings { measured_runs, planned_with, .. } = lesson.findings;
                trials.extend(lesson.trials.into_iter().map(StageTrials::only_failures));
                all.push(Findings { measured_runs, planned_with, ..Findings::default() });
                doubted += 1;
            }
        }
    }
    if all.is_empty() {
        log::info!("there is no history in {dir:?}, so this is a cold start");
        return Ok(());
    }
    let builds = output::count(all.len(), "build");
    record(all, root)?;
    StageTrials::record(&trials, root, pack.forgotten_until())?;
    log::info!("restored the history of {builds}");
    if doubted > 0 {
        let (doubted, key) = (output::count(doubted, "build"), signature::VARIABLE);
        log::warn!(
            "the passes of {doubted} are not taken, since a branch could have forged them; the trunk's builds sign theirs \
             if they, and no others, have a random secret in {key}"
        );
    }
    Ok(())
}

/// `all` have the oldest first.
fn record(all: Vec<Findings>, root: &Root) -> Result<()> {
    let mut histories = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for Findings { measured_runs, observed, planned_with, metrics } in all {
        let Some((name, trunk)) = planned_with else { continue };
        for of_build in metrics.iter().filter(|it| it.has_news()) {
            of_build.add_to(&store::metrics::Place::new(None, &name, || Ok(root.clone()))?, trunk.as_deref())?;
        }
        let own = histories.entry((name, trunk)).or_default();
        own.0.extend(measured_runs);
        own.1.extend(observed);
    }
    for ((name, trunk), (runs, observed)) in histories {
        store::history::Place::under(root, &name).update(&runs)?;
        store::outcomes::Place::under(root, &name).update(&observed, trunk.as_deref())?;
    }
    Ok(())
}
