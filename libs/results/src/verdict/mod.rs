//! From a build's plans and results to one answer. Green must be proven: whatever has no result counts against it.

mod session;
mod stage;

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::queue::Event;
use common::names::Name;
use common::{Error, Result};
use plan::config::{self, Recipe};
use plan::{Plan, Rerun};
use serde::Serialize;
pub use session::{Session, SessionState};

use crate::journal::{Cancellation, Finished, JournalEntry, Run, State};

/// Everything in a build directory.
#[derive(Debug, Default)]
pub struct Facts {
    pub plans: Vec<Plan>,
    pub reruns: Vec<Rerun>,
    pub runs: Vec<Recorded>,
    pub queues: Vec<QueueLog>,
    /// Those that have not been lifted.
    pub cancellations: Vec<Cancellation>,
}

#[derive(Debug)]
pub struct Recorded {
    pub run: Run,
    pub entries: Vec<JournalEntry>,
    /// Holds the tool logs that it kept, if it exists.
    pub logs: PathBuf,
}

/// One round of one stage that agents of `work` have a part in.
#[derive(Debug)]
pub struct QueueLog {
    pub stage: Name,
    pub round: u32,
    /// The shards that are the queue's.
    pub shards: BTreeSet<String>,
    pub events: Vec<Event>,
}

/// In rising order of how much they say about a platform.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    #[default]
    Unfinished,
    Cancelled,
    Failed,
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(["passed", "unfinished", "cancelled", "failed"][*self as usize])
    }
}

#[derive(Debug)]
pub struct Verdict<'a> {
    pub platforms: Vec<PlatformVerdict<'a>>,
    /// In the configuration's order.
    pub shards: Vec<ShardVerdict<'a>>,
    /// Those in force.
    pub cancellations: Vec<&'a Cancellation>,
}

#[derive(Debug)]
pub struct PlatformVerdict<'a> {
    pub name: &'a Name,
    pub status: Status,
    pub has_plan: bool,
}

#[derive(Debug)]
pub struct ShardVerdict<'a> {
    pub name: &'a str,
    pub recipe: &'a Recipe,
    pub status: Status,
    /// Why it did not pass, as the end of a sentence that starts with its name; empty if it passed.
    pub why: String,
    pub predicted: f64,
    /// How long its last run took. Tests that agents shared took no time of their own.
    pub seconds: Option<f64>,
    /// What failed outside any test, a step included.
    pub problems: Vec<String>,
    /// Whether one of them is more than an early end, which running the rest would make up for.
    pub has_failed_outside_tests: bool,
    pub tests: Vec<TestVerdict<'a>>,
    /// The runs whose results count, oldest first. A session is among those of every shard that it took from.
    pub runs: Vec<&'a Recorded>,
    /// The last round that has it.
    pub round: u32,
    /// Whether that round's work on it has begun, and whether it is over.
    pub has_begun: bool,
    pub has_ended: bool,
}

#[derive(Debug)]
pub struct TestVerdict<'a> {
    pub planned: &'a plan::Planned,
    pub state: State,
    /// It failed on one commit, and then passed on another. Its state is [`State::Passed`].
    pub is_fixed: bool,
    /// Of its last failure, if it has had one; otherwise why it was skipped.
    pub message: &'a str,
    pub detail: &'a str,
    /// The try that gave it its state, and the run that made it.
    pub last: Option<&'a Finished>,
    pub run: Option<&'a Recorded>,
}

impl<'a> ShardVerdict<'a> {
    /// Those of its runs that belong to its last round.
    pub fn last_runs(&self) -> impl Iterator<Item = &'a Run> {
        self.runs.iter().map(|it| &it.run).filter(|run| run.round == self.round)
    }

    pub fn has_work(&self) -> bool {
        self.recipe.step.is_some() || !self.tests.is_empty()
    }
}

impl Verdict<'_> {
    pub fn has_passed(&self) -> bool {
        self.platforms.iter().all(|platform| platform.status == Status::Passed)
    }

    /// Whether nothing more is to run.
    pub fn has_ended(&self) -> bool {
        let is_over = |shard: &ShardVerdict| shard.has_ended || (!shard.has_begun && shard.status == Status::Cancelled);
        self.platforms.iter().all(|it| it.has_plan || it.status == Status::Cancelled) && self.shards.iter().all(is_over)
    }

    /// The first of `recipe`'s needs that has failed or was cancelled.
    pub fn failed_need<'r>(&self, recipe: &'r Recipe) -> Option<&'r Name> {
        let is_lost = |need: &Name, it: &ShardVerdict| {
            it.recipe.name == *need && it.status >= Status::Cancelled && (it.has_ended || !it.has_begun)
        };
        recipe.needs.iter().find(|need| self.shards.iter().any(|shard| is_lost(need, shard)))
    }
}

pub fn judge(facts: &Facts) -> Result<Verdict<'_>> {
    refuse_other_plans(facts)?;
    let attempt = facts.runs.iter().map(|it| it.run.attempt).max().unwrap_or(0);
    let cancellations: Vec<_> = facts.cancellations.iter().filter(|it| it.attempt >= attempt).collect();
    let cancelled = |platform: &str| cancellations.iter().find(|it| it.stops(Some(platform), attempt)).copied();

    let stages = plan::stages_of(&facts.plans);
    let recipes: Vec<&Recipe> = stages.iter().map(|(_, stage)| &stage.recipe).collect();
    let mut verdict = Verdict { platforms: Vec::new(), shards: Vec::new(), cancellations: Vec::new() };
    // Plans that were made from different configurations can need each other.
    for at in config::distinct(config::in_order_of_needs(&recipes).into_iter().chain(0..recipes.len())) {
        let stopped = cancelled(&recipes[at].platform).map(|it| format!("was cancelled: {}", it.reason));
        let skipped =
            verdict.failed_need(recipes[at]).map(|need| format!("was skipped: it needs {need}, which did not pass"));
        verdict.shards.extend(stage::judge(facts, stages[at], stopped.as_deref(), skipped.as_deref()));
    }
    verdict.shards.sort_by_key(|shard| recipes.iter().position(|recipe| recipe.name == shard.recipe.name));

    let expected = facts.plans.iter().flat_map(|plan| plan.platforms.iter().chain([&plan.platform]));
    for name in config::distinct(expected.chain(facts.runs.iter().map(|it| &it.run.platform))) {
        let has_plan = facts.plans.iter().any(|plan| plan.platform == *name);
        let own = verdict.shards.iter().filter(|shard| shard.recipe.platform == *name);
        let status = match (has_plan, cancelled(name)) {
            (true, _) => own.map(|shard| shard.status).max().unwrap_or(Status::Passed),
            (false, Some(_)) => Status::Cancelled,
            (false, None) => Status::Unfinished,
        };
        verdict.platforms.push(PlatformVerdict { name, status, has_plan });
    }
    Ok(Verdict { cancellations, ..verdict })
}

fn refuse_other_plans(facts: &Facts) -> Result<()> {
    let stages = plan::stages_of(&facts.plans);
    let is_foreign =
        |stage: &Name, digest: &str| stages.iter().any(|(plan, it)| it.recipe.name == *stage && plan.digest != digest);
    let is_of_another =
        |run: &&Run| facts.plans.iter().any(|plan| plan.platform == run.platform && plan.digest != run.plan);
    let run = facts.runs.iter().map(|it| &it.run).find(is_of_another);
    let run = run.map(|run| format!("the results of {} from {}", run.shard.as_deref().unwrap_or(&run.stage), run.host));
    let rerun =
        facts.reruns.iter().find(|it| is_foreign(&it.stage, &it.plan)).map(|it| format!("the reruns of {}", it.stage));
    match run.or(rerun) {
        None => Ok(()),
        Some(what) => Err(Error::bad_input(format!(
            "{what} belong to a different plan than the one in the build directory"
        ))
        .hint(
            "make the plan once and copy the build directory to every machine, or give each the same tests and timings",
        )),
    }
}
