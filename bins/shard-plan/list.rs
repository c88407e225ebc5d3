//! `shard-plan list`: the shards and how far they have come, or one shard's tests.

use std::path::PathBuf;

use argh::{ArgsInfo, FromArgs};
use common::{Exit, Result, output, units};
use results::journal::State;
use results::verdict::{self, Session, SessionState, ShardVerdict, Status};
use serde::Serialize;
use store::builds::BuildDir;

/// List the shards, or one shard's tests.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "list")]
pub struct Args {
    /// print this shard's tests, one on a line, in running order
    #[argh(positional, arg_name = "SHARD")]
    shard: Option<String>,
    /// print JSON
    #[argh(switch)]
    json: bool,
    /// print only the commit that the shards are to run on, if it is known
    #[argh(switch)]
    commit: bool,
    /// the build's directory
    #[argh(option, arg_name = "DIR")]
    build_dir: Option<PathBuf>,
}

#[derive(Serialize)]
struct Listing<'a> {
    shards: Vec<Shard<'a>>,
    agents: Vec<Agent<'a>>,
}

#[derive(Serialize)]
struct Shard<'a> {
    name: &'a str,
    stage: &'a str,
    platform: &'a str,
    workers: u32,
    seconds: f64,
    /// After a rerun, those that are to run again.
    tests: Vec<&'a str>,
    status: Status,
    why: &'a str,
    finished: usize,
    hosts: Vec<&'a str>,
}

/// A session of `work`.
#[derive(Serialize)]
struct Agent<'a> {
    name: String,
    stage: &'a str,
    host: &'a str,
    state: SessionState,
    claims: usize,
    coordination_seconds: Option<f64>,
    seconds: Option<f64>,
    /// Those whose final result is its own.
    tests: Vec<&'a str>,
}

pub fn run(args: Args) -> Result<Exit> {
    let build = BuildDir::current_or_local(args.build_dir);
    let plans = build.required_plans()?;
    if args.commit {
        let commit = results::provenance::revision_of(&plans).and_then(|it| it.commit.as_deref());
        return commit.map_or(Ok(()), output::say).map(|()| Exit::Done);
    }
    let only = args
        .shard
        .map(|name| crate::choice::shard(&plans, &name).map(|(_, stage, at)| stage.shards[at].name.clone()))
        .transpose()?;
    let facts = build.facts_to_show(plans, |_| true)?;
    let verdict = verdict::judge(&facts)?;
    let last_rerun =
        |shard: &ShardVerdict| facts.reruns.iter().filter(|it| it.stage == shard.recipe.name).map(|it| it.round).max();
    let mut shards = Vec::new();
    for (_, stage) in plan::stages_of(&facts.plans) {
        let own = verdict.shards.iter().filter(|shard| shard.recipe.name == stage.recipe.name).enumerate();
        let rounds = stage.rounds(&facts.reruns);
        for (at, shard) in own.filter(|(_, shard)| only.as_ref().is_none_or(|only| only == shard.name)) {
            let is_left_out = last_rerun(shard) > Some(shard.round) && shard.status == Status::Passed;
            let round = rounds.iter().find(|round| round.number == shard.round).filter(|_| !is_left_out);
            shards.push(Shard {
                name: shard.name,
                stage: &shard.recipe.name,
                platform: &shard.recipe.platform,
                workers: shard.recipe.workers,
                seconds: shard.predicted,
                tests: round.iter().flat_map(|round| round.tests_of(at)).map(|test| &*test.id).collect(),
                status: shard.status,
                why: &shard.why,
                finished: shard.tests.iter().filter(|test| test.state != State::Missing).count(),
                hosts: plan::config::distinct(shard.runs.iter().map(|it| &*it.run.host)),
            });
        }
    }
    let sessions = verdict.sessions(&facts).into_iter().filter(|_| only.is_none());
    let listing = Listing { shards, agents: sessions.map(agent).collect() };
    match (args.json, only) {
        (true, _) => output::json(&listing),
        (false, Some(_)) => {
            output::write(|out| listing.shards.iter().flat_map(|it| &it.tests).try_for_each(|id| writeln!(out, "{id}")))
        }
        (false, None) => output::say(&tables(&listing, &verdict.shards)),
    }
    .map(|()| Exit::Done)
}

fn agent<'a>((session, tests): (Session<'a>, Vec<&'a str>)) -> Agent<'a> {
    let (run, seconds, coordination_seconds) = (session.run, session.seconds(), session.coordination_seconds());
    let Session { state, claims, .. } = session;
    Agent { name: run.name(), stage: &run.stage, host: &run.host, state, claims, coordination_seconds, seconds, tests }
}

fn tables(listing: &Listing, verdicts: &[ShardVerdict]) -> String {
    let heading = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect::<Vec<_>>();
    let shard = |(shard, verdict): (&Shard, &ShardVerdict)| {
        let status = match (shard.status, verdict.has_begun) {
            _ if verdict.is_dead() => format!("dead, {} done", shard.finished),
            (Status::Unfinished, false) => "waiting".to_owned(),
            (Status::Unfinished, true) => format!("started, {} done", shard.finished),
            (status, _) => status.to_string(),
        };
        let tests = if verdict.recipe.step.is_some() { "step".to_owned() } else { verdict.tests.len().to_string() };
        let (name, platform, time) =
            (shard.name.to_owned(), shard.platform.to_owned(), units::show_seconds(shard.seconds));
        vec![name, platform, shard.workers.to_string(), tests, time, status, shard.hosts.join(", ")]
    };
    let agent = |it: &Agent| {
        vec![
            it.name.clone(),
            it.host.to_owned(),
            it.state.to_string(),
            it.claims.to_string(),
            it.tests.len().to_string(),
        ]
    };
    let mut shards = vec![heading(&["shard", "platform", "workers", "tests", "predicted", "status", "on"])];
    shards.extend(listing.shards.iter().zip(verdicts).map(shard));
    let mut agents = vec![heading(&["agent", "on", "state", "claims", "tests"])];
    agents.extend(listing.agents.iter().map(agent));
    if listing.agents.is_empty() {
        output::table(&shards)
    } else {
        format!("{}\n{}", output::table(&shards), output::table(&agents))
    }
}
