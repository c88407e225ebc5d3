//! `timing-merge update`. Everything is read before the history is touched, so bad input changes nothing.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use argh::{ArgsInfo, FromArgs};
use common::names::Name;
use common::output::count;
use common::progress::Progress;
use common::revision::Revision;
use common::settings::BuildId;
use common::{Exit, Result, settings};
use history::outcomes::Observed;
use history::times::{DEFAULT_SECTION, Learned, MeasuredRun, Times};
use plan::metrics::Rules;
use results::Outcome;
use results::journal::Run;
use results::metrics::Measured;
use results::own_time::OwnTime;
use results::queue::Change;
use results::verdict::{self, Facts, LeaseHolder, ShardVerdict, Status};
use store::builds::{BuildDir, BuildView, WhenInDoubt};
use store::metrics::Subject;
use store::reports::Source;

use crate::outcomes::{self, OfReports};
use crate::{place, report};

/// Learn the times and outcomes of this build's tests, or of the reports given.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "update")]
pub struct Args {
    /// keep the history in this file, and not under the root
    #[argh(option, arg_name = "FILE")]
    timings: Option<PathBuf>,
    /// keep the record of outcomes in this file, and not under the root
    #[argh(option, arg_name = "FILE")]
    outcomes: Option<PathBuf>,
    /// whose history under the root (default: the configuration's name, else the job's)
    #[argh(option)]
    name: Option<String>,
    /// the platform on which the reports were made; of a build, learn only this one
    #[argh(option, arg_name = "P")]
    platform: Option<Name>,
    /// the build's directory
    #[argh(option, arg_name = "DIR")]
    build_dir: Option<PathBuf>,
    /// JUnit files or directories, tools' reports of metrics, .test_durations files, FINN's timing files or other histories
    #[argh(positional, arg_name = "REPORT")]
    reports: Vec<PathBuf>,
}

/// What was read.
#[derive(Default)]
struct Findings {
    measured_runs: Vec<MeasuredRun>,
    observed: Vec<Observed>,
    /// Of a build: the name of the history that its plan was made from, and the plan's `trunk`.
    planned_with: Option<(String, Option<String>)>,
    metrics: Vec<BuildsMetrics>,
}

/// Those of one platform, made from a commit with no edits.
struct BuildsMetrics {
    id: Option<BuildId>,
    revision: Revision,
    rules: Rules,
    tasks: Vec<Measured>,
}

impl Findings {
    fn trunk(&self) -> Result<Option<String>> {
        self.planned_with.as_ref().map_or_else(|| Ok(place::configuration()?.trunk), |(_, trunk)| Ok(trunk.clone()))
    }
}

pub fn run(args: Args) -> Result<Exit> {
    if args.outcomes.is_some() && args.outcomes == args.timings {
        return Err(common::Error::usage("--outcomes and --timings must name two files"));
    }
    let (findings, noun) = if args.reports.is_empty() {
        (of_build(&BuildDir::current(args.build_dir.clone())?, args.platform.as_ref())?, "run")
    } else {
        let named = args.platform.clone();
        let platform = named.map_or_else(|| settings::parsed("SHARDYARD_PLATFORM", str::parse), |it| Ok(Some(it)))?;
        (of_reports(&args, platform.as_deref().unwrap_or(DEFAULT_SECTION))?, "report")
    };
    let name = args.name.as_deref().or(findings.planned_with.as_ref().map(|(name, _)| &**name));
    let history = place::history(args.timings.as_deref(), name)?;
    let learned = history.update(&findings.measured_runs)?;
    log::info!("{} in {:?}", describe(learned, noun), history.path());
    match record_outcomes(&findings, args.outcomes.as_deref(), name) {
        Err(why) if matches!(why.exit, Exit::Signal(_)) || (why.exit == Exit::Io && args.outcomes.is_some()) => {
            return Err(why);
        }
        Err(why) => log::warn!("{why}; this build's outcomes are not recorded"),
        Ok(()) => {}
    }
    record_metrics(&findings, args.outcomes.as_deref(), name).map(|()| Exit::Done)
}

fn record_outcomes(findings: &Findings, file: Option<&Path>, name: Option<&str>) -> Result<()> {
    if findings.observed.is_empty() {
        if file.is_some() && findings.planned_with.is_none() && settings::build().is_none() {
            log::warn!("only a known build records outcomes; outside a CI system, set SHARDYARD_BUILD");
        }
        return Ok(());
    }
    let (trunk, record) = (findings.trunk()?, place::outcomes(file, name)?);
    if record.update(&findings.observed, trunk.as_deref())? {
        log::info!("recorded the outcomes in {:?}", record.path());
    }
    Ok(())
}

/// To lose a baseline lets the next loss through, so that is an error.
fn record_metrics(findings: &Findings, outcomes: Option<&Path>, name: Option<&str>) -> Result<()> {
    let has_news =
        |it: &&BuildsMetrics| it.rules.accepts_an_end() || it.tasks.iter().any(|task| !task.values.is_empty());
    for BuildsMetrics { id, revision, rules, tasks } in findings.metrics.iter().filter(has_news) {
        let (record, trunk) = (place::metrics(outcomes, name)?, findings.trunk()?);
        let build = Subject { id: id.as_ref(), revision, trunk: trunk.as_deref(), rules };
        if record.update(&build, &Vec::from_iter(tasks))? {
            log::info!("recorded the metrics in {:?}", record.path());
        }
    }
    Ok(())
}

fn describe(learned: Learned, noun: &str) -> String {
    let mut parts = vec![format!("learned {} from {}", count(learned.times, "time"), count(learned.reports, noun))];
    parts.extend((learned.repeated > 0).then(|| format!("{} already counted", count(learned.repeated, noun))));
    parts.extend((learned.dropped > 0).then(|| format!("{} aged out", count(learned.dropped, "test"))));
    parts.push(count(learned.added, "new test"));
    parts.join("; ")
}

fn of_reports(args: &Args, section: &str) -> Result<Findings> {
    let (mut files, rules) = (place::report_files(&args.reports)?, place::metric_rules()?);
    let mut metrics = crate::metrics::OfReports::take(&mut files, section, &rules);
    metrics.of_tools().iter().flat_map(|it| &it.unread_reports).for_each(|why| log::warn!("{why}"));
    let (mut findings, mut progress) =
        (Findings::default(), Progress::items("reading reports", Some(files.len() as u64)));
    let of_metrics = args.outcomes.as_deref().map(store::metrics::Place::beside);
    let own_files: Vec<&Path> =
        [&args.timings, &args.outcomes, &of_metrics].into_iter().filter_map(|it| it.as_deref()).collect();
    let mut cases = OfReports::new(section, &own_files);
    for path in &files {
        let (measured_runs, is_whole) = Source::open(path)?.measured_runs_and_cases(section, |case| {
            cases.iter_mut().for_each(|it| it.add(&case));
            metrics.add_case(&case, path);
        })?;
        findings.measured_runs.extend(measured_runs);
        cases.iter_mut().for_each(|it| it.end_file(is_whole));
        progress.add(1);
    }
    let (tasks, revision) = (metrics.finish()?, common::checkout::revision().clone());
    findings.metrics.extend(cases.as_ref().map(|_| BuildsMetrics { id: settings::build(), revision, rules, tasks }));
    findings.observed.extend(cases.map(|it| it.observed).filter(|it| !it.is_empty()));
    Ok(findings)
}

fn of_build(build: &BuildDir, platform: Option<&Name>) -> Result<Findings> {
    let _held = build.hold()?;
    let plans = build.required_plans()?;
    let mut view = BuildView::new(build, plans.clone());
    let forget = |why: &common::Error| {
        (why.exit == Exit::BadInput).then(|| reuse::forget(&plans).unwrap_or_else(|error| error.log()));
    };
    view.refresh().inspect_err(forget)?;
    let runs = view.facts().runs.iter().map(|it| &it.run);
    let open: Vec<LeaseHolder> =
        runs.filter(|run| run.end.is_none() && run.shard.is_some()).map(LeaseHolder::of).collect();
    for holder in open {
        // A lock that cannot be read does not keep a run's times from being learned.
        let _ = view.look_at_leases(&[holder], WhenInDoubt::CountAsAlive);
    }
    let facts = view.facts();
    let mut verdict = verdict::judge(facts).inspect_err(forget)?;
    if let Some(platform) = platform {
        report::narrow(&mut verdict, platform)?;
    }
    reuse::learn(build, facts, platform)?;
    let over = runs_that_are_over(facts);
    // A cancelled run may have cut tests short.
    let is_cancelled = |run: &Run| run.end.as_ref().is_some_and(|end| end.cancelled.is_some());
    let uncancelled = facts.runs.iter().filter(|it| !is_cancelled(&it.run)).map(|it| &*it.run.id);
    let ripe = uncancelled.filter(|id| over.contains(id)).collect();
    let mut measured_runs = BTreeMap::new();
    verdict.shards.iter().for_each(|shard| teach(shard, &ripe, &mut measured_runs));
    let own = facts.plans.iter().find(|plan| platform.is_none_or(|platform| plan.platform == *platform));
    Ok(Findings {
        measured_runs: measured_runs.into_values().collect(),
        observed: outcomes::of_build(facts, &verdict, &over),
        planned_with: own.map(|plan| (plan.history.clone(), plan.trunk.clone())),
        metrics: facts.plans.iter().filter_map(|plan| metrics_of(plan, &verdict)).collect(),
    })
}

/// An edit since the plan is the build's own, such as a version stamp that a stage writes.
fn metrics_of(plan: &plan::Plan, verdict: &verdict::Verdict) -> Option<BuildsMetrics> {
    let own = verdict.metrics.iter().map(|it| &it.measured).filter(|task| task.platform == *plan.platform);
    let (id, revision, rules) = (plan.build.clone(), plan.revision.clone(), plan.metrics.rules.clone());
    (!plan.revision.has_edits).then(|| BuildsMetrics { id, revision, rules, tasks: own.cloned().collect() })
}

/// A run counts once, so one that goes on is left for a later update.
fn runs_that_are_over<'a>(facts: &'a Facts) -> HashSet<&'a str> {
    let events = facts.queues.iter().flat_map(|log| &log.events);
    let closed: HashSet<&str> =
        events.filter(|event| matches!(event.change, Change::Close(_))).map(|event| &*event.session).collect();
    let is_over = |run: &&'a Run| match (&run.end, &run.shard) {
        (_, None) => closed.contains(&*run.id),
        (end, Some(_)) => end.is_some() || !facts.liveness.is_known_alive(&LeaseHolder::of(run)),
    };
    facts.runs.iter().map(|recorded| &recorded.run).filter(is_over).map(|run| &*run.id).collect()
}

fn teach<'a>(shard: &ShardVerdict<'a>, ripe: &HashSet<&str>, measured_runs: &mut BTreeMap<&'a str, MeasuredRun>) {
    let mut add = |run: &'a Run, id: &str, outcome, own: Option<OwnTime>, peak: Option<u64>| {
        if ripe.contains(&*run.id) {
            let new = || MeasuredRun {
                section: shard.recipe.history_section(),
                source: run.id.clone(),
                times: Times::default(),
            };
            let times = &mut measured_runs.entry(&run.id).or_insert_with(new).times;
            times.add(id, outcome, own.map(|own| own.seconds));
            if own.is_some_and(|own| own.is_spared) {
                times.mark_as_lower_bound(id);
            }
            peak.into_iter().for_each(|bytes| times.add_peak(id, bytes));
        }
    };
    // The seeds of a test share one estimate, so a run teaches their mean time, and their highest peak.
    let mut of_seeds = BTreeMap::<_, (&Run, Vec<OwnTime>)>::new();
    for test in &shard.tests {
        let Some((last, recorded)) = test.last.zip(test.run) else { continue };
        let (run, id) = (&recorded.run, test.planned.test_id());
        let own = recorded.own_time(last);
        let peak = last.peak_bytes.filter(|_| last.outcome != Outcome::Skipped);
        match (test.planned.seed, own.filter(|_| last.outcome != Outcome::Skipped)) {
            (Some(_), Some(own)) => {
                let has_failed = last.outcome == Outcome::Failed;
                of_seeds.entry((&run.id, id, has_failed)).or_insert((run, Vec::new())).1.push(own);
                add(run, id, last.outcome, None, peak);
            }
            _ => add(run, id, last.outcome, own, peak),
        }
    }
    for ((_, id, has_failed), (run, times)) in of_seeds {
        let outcome = if has_failed { Outcome::Failed } else { Outcome::Passed };
        let seconds = times.iter().map(|own| own.seconds).sum::<f64>() / times.len() as f64;
        add(run, id, outcome, Some(OwnTime { seconds, is_spared: times.iter().any(|own| own.is_spared) }), None);
    }
    let has_run_whole = |run: &Run| run.end.iter().flat_map(|end| &end.results_of_step).all(|it| it.reused.is_none());
    let of_step = shard.runs.last().filter(|_| shard.recipe.step.is_some() && shard.status == Status::Passed);
    if let Some(recorded) = of_step.filter(|it| has_run_whole(&it.run)) {
        add(
            &recorded.run,
            &shard.recipe.name,
            Outcome::Passed,
            shard.seconds.map(|it| recorded.own_time_of_step(it)),
            recorded.run.end.as_ref().and_then(|end| end.peak_bytes),
        );
    }
}
