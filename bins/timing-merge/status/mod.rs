//! `timing-merge status`: the root's builds that have not ended.

mod text;

use std::time::SystemTime;

use argh::{ArgsInfo, FromArgs};
use common::settings::compare_numbered;
use common::{Exit, Result, output};
use plan::config::distinct;
use results::outlook::{self, Counts, Outlook};
use results::provenance;
use results::verdict::{self, ShardVerdict, Status};
use serde::Serialize;
use store::Root;
use store::builds::BuildDir;
use store::builds::unended::{self, Unended};

/// Show the root's builds that have not ended: their progress, failures and expected end, and what runs where.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "status")]
pub struct Args {
    /// print JSON
    #[argh(switch)]
    json: bool,
}

/// The field names, here and below, are an interface.
#[derive(Serialize)]
struct Listing<'a> {
    builds: Vec<Build<'a>>,
}

#[derive(Serialize)]
struct Build<'a> {
    job: &'a str,
    build: &'a str,
    commit: Option<&'a str>,
    branch: Option<&'a str>,
    #[serde(flatten)]
    counts: Counts,
    eta_seconds: Option<f64>,
    shards: Vec<Shard<'a>>,
    failures: Vec<Failure<'a>>,
    unplanned_platforms: Vec<&'a str>,
}

#[derive(Serialize)]
struct Shard<'a> {
    name: &'a str,
    stage: &'a str,
    platform: &'a str,
    status: Status,
    why: String,
    dead: bool,
    #[serde(flatten)]
    counts: Counts,
    hosts: Vec<&'a str>,
    running: Vec<&'a str>,
    #[serde(skip)]
    is_open: bool,
    /// Where one of the agents that share it is dead, and another is not.
    #[serde(skip)]
    has_dead_agent: bool,
    #[serde(skip)]
    is_step: bool,
}

#[derive(Serialize)]
struct Failure<'a> {
    id: &'a str,
    shard: &'a str,
    message: &'a str,
}

pub fn run(args: Args) -> Result<Exit> {
    let root = Root::open()?;
    let mut found = unended::find(&root)?;
    found.sort_by(|Unended { id: a, .. }, Unended { id: b, .. }| {
        let is_numbered = |build: &str| compare_numbered(build, build).is_some();
        let by_build = compare_numbered(&a.build, &b.build).unwrap_or_else(|| a.build.cmp(&b.build));
        (&a.job, is_numbered(&a.build)).cmp(&(&b.job, is_numbered(&b.build))).then(by_build)
    });
    // Whoever may not write cannot ask the server's clock.
    let now = sys::clock::server_now(root.path()).ok();
    let builds = found.iter().map(|it| build(it, now)).collect::<Result<_>>()?;
    let listing = Listing { builds };
    if args.json { output::json(&listing) } else { output::say(&text::of(&listing.builds)) }.map(|()| Exit::Done)
}

fn build(Unended { id, facts }: &Unended, now: Option<SystemTime>) -> Result<Build<'_>> {
    let (verdict, revision) = (verdict::judge(facts)?, provenance::newest(&facts.plans, &facts.reruns, |_| true));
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
