//! `timing-merge update`. Everything is read before the history is touched, so bad input changes nothing.

use std::path::{Path, PathBuf};

use argh::{ArgsInfo, FromArgs};
use common::names::Name;
use common::output::count;
use common::progress::Progress;
use common::{Error, Exit, Result, settings};
use history::times::{DEFAULT_SECTION, Learned};
use store::builds::BuildDir;
use store::reports::Source;

use crate::findings::{self, BuildsMetrics, Findings};
use crate::outcomes::OfReports;
use crate::{carried, place};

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
    /// with no root: add the build to the history in this directory, which the CI system caches
    #[argh(option, arg_name = "DIR")]
    save: Option<PathBuf>,
    /// the build's directory
    #[argh(option, arg_name = "DIR")]
    build_dir: Option<PathBuf>,
    /// JUnit files or directories, tools' reports of metrics, .test_durations files, FINN's timing files or other histories
    #[argh(positional, arg_name = "REPORT")]
    reports: Vec<PathBuf>,
}

pub fn run(args: Args) -> Result<Exit> {
    if args.outcomes.is_some() && args.outcomes == args.timings {
        return Err(Error::usage("--outcomes and --timings must name two files"));
    }
    if args.save.is_some()
        && (args.timings.is_some() || args.outcomes.is_some() || args.name.is_some() || !args.reports.is_empty())
    {
        return Err(Error::usage(
            "--save carries all that a build teaches, so it takes no REPORT, --timings, --outcomes or --name",
        ));
    }
    let (findings, noun) = if args.reports.is_empty() {
        let (build, platform) = (BuildDir::current(args.build_dir.clone())?, args.platform.as_ref());
        if let Some(dir) = args.save.as_ref().filter(|_| settings::path("SHARDYARD_ROOT").is_none()) {
            return carried::save(&build, platform, dir).map(|()| Exit::Done);
        }
        (findings::of_build(&build, platform, |facts| reuse::learn(&build, facts, platform))?.0, "run")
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

fn trunk_of(findings: &Findings) -> Result<Option<String>> {
    findings.planned_with.as_ref().map_or_else(|| Ok(place::configuration()?.trunk), |(_, trunk)| Ok(trunk.clone()))
}

fn record_outcomes(findings: &Findings, file: Option<&Path>, name: Option<&str>) -> Result<()> {
    if findings.observed.is_empty() {
        if file.is_some() && findings.planned_with.is_none() && settings::build().is_none() {
            log::warn!("only a known build records outcomes; outside a CI system, set SHARDYARD_BUILD");
        }
        return Ok(());
    }
    let (trunk, record) = (trunk_of(findings)?, place::outcomes(file, name)?);
    if record.update(&findings.observed, trunk.as_deref())? {
        log::info!("recorded the outcomes in {:?}", record.path());
    }
    Ok(())
}

/// To lose a baseline lets the next loss through, so that is an error.
fn record_metrics(findings: &Findings, outcomes: Option<&Path>, name: Option<&str>) -> Result<()> {
    for metrics in findings.metrics.iter().filter(|it| it.has_news()) {
        let record = place::metrics(outcomes, name)?;
        if metrics.add_to(&record, trunk_of(findings)?.as_deref())? {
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
