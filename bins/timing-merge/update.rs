//! `timing-merge update`. Everything is read before the history is touched, so bad input changes nothing.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use argh::{ArgsInfo, FromArgs};
use common::names::Name;
use common::output::count;
use common::progress::Progress;
use common::{Exit, Result, settings};
use history::times::{DEFAULT_SECTION, Learned, MeasuredRun, Times};
use results::Outcome;
use results::journal::Run;
use results::queue::Change;
use results::verdict::{self, Facts, LeaseHolder, ShardVerdict, Status};
use store::builds::{BuildDir, BuildView, WhenInDoubt};
use store::reports::Source;

use crate::{place, report};

/// Learn the times of this build's tests, or of the reports given, so that the next plan is better.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "update")]
pub struct Args {
    /// keep the history in this file, and not under the root
    #[argh(option, arg_name = "FILE")]
    timings: Option<PathBuf>,
    /// whose history under the root (default: the configuration's name, else the job's)
    #[argh(option)]
    name: Option<String>,
    /// the platform on which the reports were made; of a build, learn only this one
    #[argh(option, arg_name = "P")]
    platform: Option<Name>,
    /// the build's directory
    #[argh(option, arg_name = "DIR")]
    build_dir: Option<PathBuf>,
    /// JUnit files or directories, .test_durations files, FINN's timing files or other histories
    #[argh(positional, arg_name = "REPORT")]
    reports: Vec<PathBuf>,
}

pub fn run(args: Args) -> Result<Exit> {
    let (measured_runs, name, noun) = if args.reports.is_empty() {
        let (measured_runs, planned_with) = of_build(&BuildDir::current(args.build_dir)?, args.platform.as_ref())?;
        (measured_runs, args.name.or(planned_with), "run")
    } else {
        let platform =
            args.platform.map_or_else(|| settings::parsed("SHARDYARD_PLATFORM", str::parse), |it| Ok(Some(it)))?;
        (of_reports(&args.reports, platform.as_deref().unwrap_or(DEFAULT_SECTION))?, args.name, "report")
    };
    let history = place::history(args.timings.as_deref(), name.as_deref())?;
    let learned = history.update(&measured_runs)?;
    log::info!("{} in {:?}", describe(learned, noun), history.path());
    Ok(Exit::Done)
}

fn describe(learned: Learned, noun: &str) -> String {
    let mut parts = vec![format!("learned {} from {}", count(learned.times, "time"), count(learned.reports, noun))];
    parts.extend((learned.repeated > 0).then(|| format!("{} already counted", count(learned.repeated, noun))));
    parts.extend((learned.dropped > 0).then(|| format!("{} aged out", count(learned.dropped, "test"))));
    parts.push(count(learned.added, "new test"));
    parts.join("; ")
}

fn of_reports(named: &[PathBuf], section: &str) -> Result<Vec<MeasuredRun>> {
    let files = place::report_files(named)?;
    let (mut measured_runs, mut progress) = (Vec::new(), Progress::items("reading reports", Some(files.len() as u64)));
    for path in &files {
        measured_runs.extend(Source::open(path)?.measured_runs(section)?);
        progress.add(1);
    }
    Ok(measured_runs)
}

/// A measured run for each run, and the name of the history that the plan was made from.
fn of_build(build: &BuildDir, platform: Option<&Name>) -> Result<(Vec<MeasuredRun>, Option<String>)> {
    let _held = build.hold()?;
    let mut view = BuildView::new(build, build.required_plans()?);
    view.refresh()?;
    let runs = view.facts().runs.iter().map(|it| &it.run);
    let open: Vec<LeaseHolder> =
        runs.filter(|run| run.end.is_none() && run.shard.is_some()).map(LeaseHolder::of).collect();
    for holder in open {
        // A lock that cannot be read does not keep a run's times from being learned.
        let _ = view.look_at_leases(&[holder], WhenInDoubt::CountAsAlive);
    }
    let facts = view.facts();
    let mut verdict = verdict::judge(facts)?;
    if let Some(platform) = platform {
        report::narrow(&mut verdict, platform)?;
    }
    let ripe = ripe_runs(facts);
    let mut measured_runs = BTreeMap::new();
    verdict.shards.iter().for_each(|shard| teach(shard, &ripe, &mut measured_runs));
    let own = facts.plans.iter().find(|plan| platform.is_none_or(|platform| plan.platform == *platform));
    Ok((measured_runs.into_values().collect(), own.map(|plan| plan.history.clone())))
}

/// A run counts once, so one that goes on is left for a later update. A cancelled one may have cut tests short.
fn ripe_runs<'a>(facts: &'a Facts) -> HashSet<&'a str> {
    let events = facts.queues.iter().flat_map(|log| &log.events);
    let closed: HashSet<&str> =
        events.filter(|event| matches!(event.change, Change::Close(_))).map(|event| &*event.session).collect();
    let is_ripe = |run: &&'a Run| match (&run.end, &run.shard) {
        (Some(end), _) if end.cancelled.is_some() => false,
        (_, None) => closed.contains(&*run.id),
        (end, Some(_)) => end.is_some() || !facts.liveness.is_known_alive(&LeaseHolder::of(run)),
    };
    facts.runs.iter().map(|recorded| &recorded.run).filter(is_ripe).map(|run| &*run.id).collect()
}

fn teach<'a>(shard: &ShardVerdict<'a>, ripe: &HashSet<&str>, measured_runs: &mut BTreeMap<&'a str, MeasuredRun>) {
    let mut add = |run: &'a Run, id: &str, outcome, seconds| {
        if ripe.contains(&*run.id) {
            let new = || MeasuredRun {
                section: shard.recipe.history_section(),
                source: run.id.clone(),
                times: Times::default(),
            };
            measured_runs.entry(&run.id).or_insert_with(new).times.add(id, outcome, seconds);
        }
    };
    // The seeds of a test share one estimate, so a run teaches their mean.
    let mut of_seeds = BTreeMap::<_, (&Run, Vec<f64>)>::new();
    for test in &shard.tests {
        let Some((last, recorded)) = test.last.zip(test.run) else { continue };
        let (run, id) = (&recorded.run, test.planned.test_id());
        match (test.planned.seed, last.seconds.filter(|_| last.outcome != Outcome::Skipped)) {
            (Some(_), Some(seconds)) => {
                let has_failed = last.outcome == Outcome::Failed;
                of_seeds.entry((&run.id, id, has_failed)).or_insert((run, Vec::new())).1.push(seconds);
            }
            _ => add(run, id, last.outcome, last.seconds),
        }
    }
    for ((_, id, has_failed), (run, times)) in of_seeds {
        let outcome = if has_failed { Outcome::Failed } else { Outcome::Passed };
        add(run, id, outcome, Some(times.iter().sum::<f64>() / times.len() as f64));
    }
    if let Some(recorded) = shard.runs.last().filter(|_| shard.recipe.step.is_some() && shard.status == Status::Passed)
    {
        add(&recorded.run, &shard.recipe.name, Outcome::Passed, shard.seconds);
    }
}
