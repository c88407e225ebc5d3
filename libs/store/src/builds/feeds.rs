//! Which shards feed which packages, and how far they have come.

use std::collections::{BTreeMap, BTreeSet};

use common::names::Name;
use common::revision::Revision;
use common::settings::BuildId;
use common::{Error, Result};
use history::outcomes::Branch;
use results::verdict::{BuildProgress, ShardTally, Status};

use super::dir::BuildDir;

/// How far a planned build has come, for those who publish and prune.
#[derive(Debug)]
pub struct FeedProgress {
    pub has_ended: bool,
    pub feeds: Vec<Feed>,
    pub stage_of_run: BTreeMap<String, Name>,
    /// The runs and sessions whose output does not count, since others have done their work again; and those that were
    /// set aside.
    pub replaced: Vec<String>,
}

/// A shard that has work. Any may stage files, whatever the plan says.
#[derive(Debug)]
pub struct Feed {
    pub stage: Name,
    pub shard: String,
    /// The kinds and boards of its stage's `handoff`.
    pub named: Vec<(Name, Name)>,
    /// Those boards, without the ones for which `by_tag` says that it has nothing.
    pub own_boards: Vec<Name>,
    pub passed: bool,
    /// Its unended run, if that may publish what it has staged: a step or an `after`, in a stage with no `handoff`.
    pub publishing_run: Option<String>,
    /// The runs whose output counts: the shard's own, or the sessions that shared it.
    pub runs: Vec<String>,
    /// What those ran on.
    pub revisions: Vec<Revision>,
}

impl Feed {
    pub fn names(&self, kind: &Name, board: &Name) -> bool {
        self.named.iter().any(|named| (&named.0, &named.1) == (kind, board))
    }

    fn of(shard: &ShardTally) -> Result<Self> {
        let (recipe, name) = (shard.recipe, |text: &str| text.parse::<Name>().map_err(Error::bad_input));
        let named =
            recipe.handoff.iter().flat_map(|it| it.boards.iter().map(|board| Ok((name(&it.kind)?, name(board)?))));
        // A rerun of only the failed tests adds to what the others staged.
        let runs: Vec<_> = match recipe.step.is_some() || recipe.leaves_output() || recipe.gathers() {
            true => shard.last_runs().collect(),
            false => shard.runs.iter().map(|it| &it.run).collect(),
        };
        let may_publish = recipe.handoff.is_none() && (recipe.step.is_some() || recipe.after.is_some());
        Ok(Self {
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
}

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
        let feeds: Vec<Feed> = shards.iter().filter(|shard| shard.has_work()).map(Feed::of).collect::<Result<_>>()?;
        let stage_of_run: BTreeMap<_, _> =
            facts.runs.iter().map(|it| (it.run.id.clone(), it.run.stage.clone())).collect();
        let counted: BTreeSet<&String> = feeds.iter().flat_map(|feed| &feed.runs).collect();
        let replaced = stage_of_run.keys().filter(|id| !counted.contains(id)).cloned();
        let replaced = replaced.chain(self.earlier_runs()?).collect();
        Ok(Some(FeedProgress { has_ended, feeds, stage_of_run, replaced }))
    }

    /// The branch that was planned, and its configuration's `trunk`. With an `id`, another build's plan does not count.
    pub fn branch(&self, id: Option<&BuildId>) -> Result<Option<(Branch, Option<String>)>> {
        let plans = self.plan_heads().map_or_else(|| self.plans(), Ok)?;
        let own = plans.into_iter().find(|plan| plan.build.as_ref().zip(id).is_none_or(|(build, id)| build == id));
        Ok(own.map(|plan| (Branch::of(&plan.revision), plan.trunk)))
    }
}
