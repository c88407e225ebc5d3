//! `timing-merge update --save`.

use std::path::Path;

use common::names::Name;
use common::{IoContext, Result, output, units};
use history::outcomes::Branch;
use reuse::StageTrials;
use store::builds::BuildDir;
use store::carried::signature::Key;
use store::carried::{self, Item, Kind, MOST_OUTPUT_BYTES, Pack};

use super::lesson::Lesson;
use crate::findings;

pub fn save(build: &BuildDir, platform: Option<&Name>, dir: &Path) -> Result<()> {
    let is_trunks = |plan: &plan::Plan| Branch::of(&plan.revision).is_trunk(plan.trunk.as_deref());
    if !build.plans_to_judge()?.iter().all(is_trunks) {
        log::info!("this is no build of the trunk, so the history stays as it is");
        return Ok(());
    }
    let (key, now) = (Key::here()?, sys::clock::wall().as_micros() as u64);
    let (findings, (trials, outputs)) = findings::of_build(build, platform, |facts| {
        let runs = facts.runs.iter().map(|it| &it.run).filter(|run| platform.is_none_or(|it| run.platform == *it));
        let outputs = runs.map(|run| build.handed_back(run)).collect::<Result<Vec<_>>>()?;
        Ok((StageTrials::of(build, facts, platform, now), outputs.concat()))
    })?;
    let mut items = vec![Item::new(Kind::Lesson, now, String::new(), Lesson { findings, trials }.encode()?)];
    let mut room = MOST_OUTPUT_BYTES;
    for (name, path) in outputs {
        let size = path.symlink_metadata().ok().filter(|found| found.is_file()).map(|found| found.len());
        let Some(left) = size.and_then(|size| room.checked_sub(size)) else { continue };
        room = left;
        items.push(Item::new(Kind::Output, now, name, std::fs::read(&path).on("read", &path)?));
    }
    key.iter().for_each(|key| items.iter_mut().for_each(|item| key.sign(item)));
    let pack = carried::dir::add(dir, Pack::of(items))?;
    let builds = output::count(pack.items.iter().filter(|it| it.kind == Kind::Lesson).count(), "build");
    let size = units::show_size(pack.items.iter().map(|it| it.bytes.len() as u64).sum());
    log::info!("the history in {dir:?} has {builds} now, in {size}");
    Ok(())
}
