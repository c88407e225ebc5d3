//! Works out which shards feed which packages, and how far they have come.

use std::collections::{BTreeMap, BTreeSet};

use common::names::Name;
use common::{Error, Result};
use results::verdict::{BuildProgress, ShardTally, Status, metrics_of};

use super::dir::BuildDir;
use crate::planned::progress::{Feed, FeedProgress};

impl BuildDir {
    /// `None` if nothing is planned.
    pub fn feed_progress(&self) -> Result<Option<FeedProgress>> {
        let plans = self.plans()?;
        if plans.is_empty() {
            return Ok(None);
        }
        let facts = self.facts_of(plans, |_| true)?;
        let progress = BuildProgress::of(&facts)?;
        let (has_ended, shards) = (progress.has_ended(), progress.into_shards_as_configured(&facts));
        let mut feeds: Vec<Feed> =
            shards.iter().filter(|shard| shard.has_work()).map(feed_of).collect::<Result<_>>()?;
        for task in metrics_of(&shards).iter().filter(|task| task.fails()) {
            feeds
                .iter_mut()
                .filter(|feed| task.measured.shards.contains(&feed.shard))
                .for_each(|feed| feed.passed = false);
        }
        let stage_of_run: BTreeMap<_, _> =
            facts.runs.iter().map(|it| (it.run.id.clone(), it.run.stage.clone())).collect();
        let counted: BTreeSet<&String> = feeds.iter().flat_map(|feed| &feed.runs).collect();
        let replaced = stage_of_run.keys().filter(|id| !counted.contains(id)).cloned();
        let replaced = replaced.chain(self.earlier_runs()?).collect();
        let unplanned = plan::unplanned_feeders(&facts.plans).into_iter().cloned().collect();
        Ok(Some(FeedProgress { has_ended, feeds, unplanned, stage_of_run, replaced }))
    }
}

fn feed_of(shard: &ShardTally) -> Result<Feed> {
    let (recipe, name) = (shard.recipe, |text: &str| text.parse::<Name>().map_err(Error::bad_input));
    let named = recipe.handoff.iter().flat_map(|it| it.boards.iter().map(|board| Ok((name(&it.kind)?, name(board)?))));
    // A rerun of only the failed tests adds to what the others staged.
    let runs: Vec<_> = match recipe.step.is_some() || recipe.leaves_output() || recipe.gathers() {
        true => shard.last_runs().collect(),
        false => shard.runs.iter().map(|it| &it.run).collect(),
    };
    let may_publish = recipe.handoff.is_none() && (recipe.step.is_some() || recipe.after.is_some());
    Ok(Feed {
        stage: recipe.name.clone(),
        shard: shard.shard.name.clone(),
        named: named.collect::<Result<_>>()?,
        own_boards: shard.shard.fed_boards(recipe).iter().map(|board| name(board)).collect::<Result<_>>()?,
        passed: shard.status() == Status::Passed,
        publishing_run: shard.open_run().filter(|_| may_publish).map(|run| run.id.clone()),
        runs: runs.iter().map(|run| run.id.clone()).collect(),
        revisions: runs.iter().map(|run| run.revision.clone()).collect(),
    })
}
