//! Which shards feed which packages, and how far they have come.

use common::names::Name;
use common::revision::Revision;
use common::{Error, Result};
use results::verdict::{BuildProgress, Status};

use super::dir::BuildDir;

/// How far a planned build has come, for those who publish and prune.
#[derive(Debug)]
pub struct FeedProgress {
    pub has_ended: bool,
    pub feeds: Vec<Feed>,
    /// The runs and sessions of feeding stages whose output does not count, since others have done their work again;
    /// and those that were set aside.
    pub replaced: Vec<String>,
}

/// A shard that the plan says feeds a package.
#[derive(Debug)]
pub struct Feed {
    pub kind: Name,
    pub board: Name,
    pub shard: String,
    /// False where `by_tag` says that it has nothing for this board. It then counts only if it has staged for it.
    pub is_expected: bool,
    pub passed: bool,
    /// The runs whose output counts: the shard's last, or the sessions that shared it.
    pub runs: Vec<String>,
    /// What those ran on.
    pub revisions: Vec<Revision>,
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
        let mut feeds = Vec::new();
        for shard in shards.iter().filter(|shard| shard.has_work()) {
            let Some(handoff) = &shard.recipe.handoff else { continue };
            let (runs, revisions): (Vec<String>, Vec<Revision>) =
                shard.last_runs().map(|run| (run.id.clone(), run.revision.clone())).unzip();
            for board in &handoff.boards {
                let is_expected = shard.shard.fed_boards(shard.recipe).contains(board);
                let name = |text: &str| text.parse().map_err(Error::bad_input);
                let (kind, board, passed) = (name(&handoff.kind)?, name(board)?, shard.status() == Status::Passed);
                feeds.push(Feed {
                    kind,
                    board,
                    shard: shard.shard.name.clone(),
                    is_expected,
                    passed,
                    runs: runs.clone(),
                    revisions: revisions.clone(),
                });
            }
        }
        let does_feed = |stage: &Name| shards.iter().any(|it| it.recipe.name == *stage && it.recipe.handoff.is_some());
        let runs = facts.runs.iter().map(|it| &it.run).filter(|run| does_feed(&run.stage)).map(|run| run.id.clone());
        let replaced = runs.filter(|id| !feeds.iter().any(|feed| feed.runs.contains(id)));
        let replaced = replaced.chain(self.earlier_runs()?).collect();
        Ok(Some(FeedProgress { has_ended, feeds, replaced }))
    }
}
