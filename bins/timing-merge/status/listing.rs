//! What is shown of each build. The field names are an interface.

use std::time::SystemTime;

use common::Result;
use plan::config::distinct;
use results::outlook::{self, Counts, Outlook};
use results::provenance;
use results::verdict::{self, ShardVerdict, Status};
use serde::Serialize;
use store::builds::BuildDir;
use store::builds::unended::Unended;

#[derive(Serialize)]
pub struct Listing<'a> {
    pub builds: Vec<Build<'a>>,
}

#[derive(Serialize)]
pub struct Build<'a> {
    pub job: &'a str,
    pub build: &'a str,
    pub commit: Option<&'a str>,
    pub branch: Option<&'a str>,
    #[serde(flatten)]
    pub counts: Counts,
    pub eta_seconds: Option<f64>,
    pub shards: Vec<Shard<'a>>,
    pub failures: Vec<Failure<'a>>,
    pub unplanned_platforms: Vec<&'a str>,
}

#[derive(Serialize)]
pub struct Shard<'a> {
    pub name: &'a str,
    pub stage: &'a str,
    pub platform: &'a str,
    pub status: Status,
    pub why: String,
    pub dead: bool,
    #[serde(flatten)]
    pub counts: Counts,
    pub hosts: Vec<&'a str>,
    pub running: Vec<&'a str>,
    #[serde(skip)]
    pub is_open: bool,
    /// Where one of the agents that share it is dead, and another is not.
    #[serde(skip)]
    pub has_dead_agent: bool,
    #[serde(skip)]
    pub is_step: bool,
}

#[derive(Serialize)]
pub struct Failure<'a> {
    pub id: &'a str,
    pub shard: &'a str,
    pub message: &'a str,
}

/// `now` is by the server's clock.
pub fn build(Unended { id, facts }: &Unended, now: Option<SystemTime>) -> Result<Build<'_>> {
    let (verdict, revision) = (verdict::judge(facts)?, provenance::revision_of(&facts.plans));
    let seconds_left = Outlook::of(&verdict.shards, &BuildDir::ages_of_open_runs(facts, now)).seconds_left;
    let mut failures = Vec::new();
    for shard in &verdict.shards {
        let failed = outlook::failures(shard);
        failures.extend(failed.map(|it| Failure { id: &it.planned.id, shard: shard.name, message: it.message }));
    }
    let unplanned = verdict.platforms.iter().filter(|it| !it.has_plan && it.status != Status::Cancelled);
    let unplanned_platforms: Vec<&str> = unplanned.map(|it| &**it.name).collect();
    Ok(Build {
        job: &id.job,
        build: &id.build,
        commit: revision.and_then(|it| it.commit.as_deref()),
        branch: revision.and_then(|it| it.branch.as_deref()),
        counts: Counts::of_build(&verdict),
        eta_seconds: seconds_left.filter(|_| unplanned_platforms.is_empty()).map(|it| (it * 10.0).round() / 10.0),
        shards: verdict.shards.iter().map(shard).collect(),
        failures,
        unplanned_platforms,
    })
}

fn shard<'a>(shard: &ShardVerdict<'a>) -> Shard<'a> {
    let is_open = !shard.open_runs.is_empty();
    let open_hosts = shard.open_runs.iter().map(|it| &*it.recorded.run.host);
    Shard {
        name: shard.name,
        stage: &shard.recipe.name,
        platform: &shard.recipe.platform,
        status: shard.status,
        why: shard.why.clone(),
        dead: shard.is_dead(),
        counts: Counts::of(shard),
        hosts: if is_open { distinct(open_hosts) } else { distinct(shard.last_runs().map(|run| &*run.host)) },
        running: shard.running(),
        is_open,
        has_dead_agent: !shard.is_dead() && shard.open_runs.iter().any(|it| it.is_dead()),
        is_step: shard.recipe.step.is_some(),
    }
}
