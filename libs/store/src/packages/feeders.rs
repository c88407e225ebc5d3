//! Which shards a package waits for, and whether what they staged is whole and of one commit. Pure.

use common::revision::Revision;
use common::{Error, Exit, Result};

use super::Slot;
use super::contents::{self, Counted, Part};
use crate::planned::progress::{Feed, FeedProgress};

/// What `publish` knows of its build.
pub struct Progress<'a> {
    pub plan: Option<&'a FeedProgress>,
    /// The run of a shard that has called us, if one has.
    pub caller: Option<&'a str>,
}

impl Progress<'_> {
    /// Those of `staged` that make the package, and the commit that they are of.
    pub(super) fn whole_parts<'p>(&self, slot: &Slot, staged: &'p [Part]) -> Result<(Vec<&'p Part>, Option<String>)> {
        self.check_all_planned(slot)?;
        let feeds = self.feeds(slot, staged);
        self.check_passed(slot, &feeds)?;
        let counted = Counted {
            shards: feeds.iter().map(|feed| &*feed.shard).collect(),
            runs: feeds.iter().flat_map(|feed| &feed.runs).map(String::as_str).collect(),
            replaced: self.plan.iter().flat_map(|plan| &plan.replaced).map(String::as_str).collect(),
        };
        let parts = contents::current(staged, &counted);
        let unplanned = parts.iter().filter(|part| !counted.runs.contains(&*part.run));
        let of_runs = feeds.iter().flat_map(|feed| feed.revisions.iter().map(|revision| (&*feed.shard, revision)));
        let revisions: Vec<_> = of_runs.chain(unplanned.map(|part| (&*part.shard, &part.revision))).collect();
        check_each_stage_staged(slot, &feeds, &parts)?;
        Ok((parts, one_commit(slot, &revisions)?))
    }

    /// Without `handoff`, nothing says which of a stage's shards have files for a board. So if one has, all may.
    fn feeds(&self, slot: &Slot, staged: &[Part]) -> Vec<&Feed> {
        let Some(plan) = self.plan else { return Vec::new() };
        let stages: Vec<_> = staged.iter().filter_map(|part| plan.stage_of_run.get(&part.run)).collect();
        let has_staged = |feed: &Feed| staged.iter().any(|part| feed.runs.contains(&part.run));
        let does_feed = |feed: &&Feed| match feed.names(&slot.kind, &slot.board) {
            true => feed.own_boards.contains(&slot.board) || has_staged(feed),
            false => stages.contains(&&feed.stage),
        };
        plan.feeds.iter().filter(does_feed).collect()
    }

    fn check_all_planned(&self, slot: &Slot) -> Result<()> {
        let unplanned = self.plan.iter().flat_map(|plan| &plan.unplanned);
        let absent = unplanned.filter(|feeder| feeder.handoff.feeds(&slot.kind, &slot.board));
        let absent: Vec<_> = absent.map(|it| format!("the stage {} (platform {})", it.stage, it.platform)).collect();
        if absent.is_empty() {
            return Ok(());
        }
        let why = format!("it is also fed by what this build has not planned: {}", absent.join(", "));
        Err(refusal(Exit::No, slot, &why).hint("plan and run every stage that feeds it; only --set may leave one out"))
    }

    fn check_passed(&self, slot: &Slot, feeds: &[&Feed]) -> Result<()> {
        let is_caller = |feed: &Feed| self.caller.is_some() && feed.publishing_run.as_deref() == self.caller;
        let failed: Vec<_> = feeds.iter().filter(|feed| !feed.passed && !is_caller(feed)).collect();
        if failed.is_empty() {
            return Ok(());
        }
        let names: Vec<&str> = failed.iter().map(|feed| &*feed.shard).collect();
        let error = refusal(Exit::No, slot, &format!("{} did not pass", names.join(", ")));
        Err(match failed.iter().find(|feed| !feed.names(&slot.kind, &slot.board)) {
            Some(Feed { stage, .. }) => error.hint(format!(
                "the stage {stage} staged for it, so it waits for all its shards; `handoff` with `by_tag` keeps boards apart"
            )),
            None => error,
        })
    }

    /// Without its results, a shard that failed after staging would look like one that passed.
    pub(super) fn check_runs_known(&self, slot: &Slot, parts: &[&Part]) -> Result<()> {
        let is_known = |part: &Part| self.plan.is_some_and(|plan| plan.stage_of_run.contains_key(&part.run));
        let Some(part) = parts.iter().find(|part| part.planned && !is_known(part)) else { return Ok(()) };
        Err(refusal(Exit::NotFound, slot, &format!("the plan that ran {:?} is not here", part.shard))
            .hint("name the shards' build directory with --build-dir"))
    }
}

fn refusal(exit: Exit, slot: &Slot, why: &str) -> Error {
    Error::new(exit, format!("{slot} is not published: {why}"))
}

/// One shard may have no test that makes a file, but a whole stage that names the board must have.
fn check_each_stage_staged(slot: &Slot, feeds: &[&Feed], parts: &[&Part]) -> Result<()> {
    let with_files: Vec<_> = parts.iter().filter(|part| part.entries.values().any(|it| !it.is_directory())).collect();
    // What was staged outside any shard may be any stage's, such as by the next command of its CI job.
    let is_of = |part: &Part, feed: &Feed| !part.planned || feed.runs.contains(&part.run);
    let has_staged = |feed: &&&Feed| with_files.iter().any(|part| is_of(part, feed));
    let stages: Vec<_> = feeds.iter().filter(has_staged).map(|feed| &feed.stage).collect();
    let why = match feeds.iter().find(|feed| feed.names(&slot.kind, &slot.board) && !stages.contains(&&feed.stage)) {
        Some(idle) => format!("the stage {} names it in `handoff`, and staged no file for it", idle.stage),
        None if with_files.is_empty() => "no file was staged for it".to_owned(),
        None => return Ok(()),
    };
    let hint =
        format!("a shard stages with: bitstream-handoff stage --kind {} --board {} SOURCE", slot.kind, slot.board);
    Err(refusal(Exit::NotFound, slot, &why).hint(hint))
}

/// `revisions` are by shard.
fn one_commit(slot: &Slot, revisions: &[(&str, &Revision)]) -> Result<Option<String>> {
    let mut known = revisions.iter().filter(|(_, revision)| revision.commit.is_some());
    let Some((shard, first)) = known.next() else { return Ok(None) };
    let Some((other, second)) = known.find(|(_, revision)| revision.differs_from(first)) else {
        return Ok(first.commit.clone());
    };
    let (a, b) = (first.short_commit(), second.short_commit());
    Err(refusal(Exit::No, slot, &format!("{shard} and {other} ran on different commits, {a} and {b}"))
        .hint("run them on one commit, or start a new build"))
}
