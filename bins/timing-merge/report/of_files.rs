//! The summary of JUnit files that no plan explains. Each file stands for a shard.

use std::path::{Path, PathBuf};

use common::output::count;
use common::progress::Progress;
use common::{Error, Result};
use history::precedents::Precedents;
use plan::metrics::Yardstick;
use reports::junit::Case;
use results::Outcome;
use results::journal::State;
use results::metrics::Measured;
use results::verdict::{Status, TaskMetrics};
use store::reports::Source;

use super::causes::Reported;
use super::changes::{self, Tested};
use super::metrics::MetricsShown;
use super::summary::{Counts, Mention, Platform, Shard, Summary, Test};
use crate::metrics::OfReports;

pub fn fill(
    summary: &mut Summary,
    files: &[PathBuf],
    platform: &str,
    precedents: &Precedents,
    metrics: &mut OfReports,
) -> Result<()> {
    let mut progress = Progress::items("reading reports", Some(files.len() as u64));
    for path in files {
        add_file(summary, path, platform, precedents, metrics)?;
        progress.add(1);
    }
    let counts = summary.counts();
    for shard in summary.shards.iter_mut().filter(|shard| counts.tests == 0 && shard.status == Status::Passed) {
        (shard.status, shard.why) = (Status::Unfinished, "has no test case".to_owned());
    }
    for report in metrics.of_tools() {
        let (status, why) = match report.unread_reports.is_empty() {
            true => (Status::Passed, String::new()),
            false => (Status::Unfinished, "gives no number".to_owned()),
        };
        summary.shards.push(Shard {
            name: report.id.clone(),
            platform: platform.to_owned(),
            status,
            why,
            ..Shard::default()
        });
    }
    let status = summary.shards.iter().map(|shard| shard.status).max().unwrap_or(Status::Unfinished);
    summary.platforms.push(Platform { name: platform.to_owned(), status, why: String::new(), counts });
    Ok(())
}

/// `yardstick` is asked for only if there is anything to judge.
pub fn add_metrics(summary: &mut Summary, tasks: &[Measured], yardstick: impl FnOnce() -> Yardstick) {
    if tasks.is_empty() {
        return;
    }
    let yardstick = yardstick();
    let judged =
        |task: &Measured| TaskMetrics { judged: results::metrics::judge(task, &yardstick), measured: task.clone() };
    summary.metrics = MetricsShown::of(&Vec::from_iter(tasks.iter().map(judged)), &[&yardstick], true);
    if summary.metrics.failing().next().is_some() {
        summary.platforms.iter_mut().for_each(|platform| platform.status = Status::Failed);
    }
}

fn add_file(
    summary: &mut Summary,
    path: &Path,
    platform: &str,
    precedents: &Precedents,
    metrics: &mut OfReports,
) -> Result<()> {
    let source = Source::open(path)?;
    if source.is_json() {
        return Err(Error::at(
            path.display(),
            1,
            "this is JSON, but no known tool's report; a timing file does not say which tests passed",
        )
        .hint("give report JUnit XML; update and show read timing files"));
    }
    let (name, mut counts) = (path.display().to_string(), Counts::default());
    let reading = source.junit(|case| {
        metrics.add_case(&case, path);
        add_case(summary, &name, &mut counts, precedents, case)
    })?;
    let (status, why) = match (counts.failed, reading.complete) {
        (0, true) if reading.interrupted => {
            (Status::Unfinished, "ends in the middle of a test, so any later results are missing".to_owned())
        }
        (0, true) => (Status::Passed, String::new()),
        (failed, true) => (Status::Failed, format!("has {}", count(failed, "failed test"))),
        (failed, false) => {
            log::warn!("{}", reading.cut_short(&name));
            let status = if failed > 0 { Status::Failed } else { Status::Unfinished };
            (status, "is truncated, so any later results are missing".to_owned())
        }
    };
    summary.shards.push(Shard {
        name,
        stage: String::new(),
        platform: platform.to_owned(),
        status,
        why,
        predicted: None,
        seconds: Some(counts.test_seconds),
        counts,
        ..Shard::default()
    });
    Ok(())
}

fn add_case(summary: &mut Summary, shard: &str, counts: &mut Counts, precedents: &Precedents, case: Case) {
    let state = match case.outcome {
        Outcome::Passed if case.flaky => State::Flaky,
        outcome => State::Missing.after(outcome),
    };
    counts.add(state, case.seconds);
    summary.note_time(case.seconds, || case.id());
    let id = &case.id();
    summary.note_pass(state, id, shard, case.seconds, false);
    changes::note(summary, precedents, &Tested { id, shard, state, message: &case.message, is_quarantined: false });
    if state == State::Failed {
        let failure = Reported {
            id: Some(id),
            shard,
            message: &case.message,
            detail: &case.detail,
            seed: None,
            logs: Default::default(),
            origin: changes::origin(precedents, id, case.fingerprint.as_ref(), None),
            excuse: None,
            is_audit: false,
        };
        summary.failures.add(failure, |_| None);
    } else if state == State::Flaky {
        summary.flaky.push(Mention { id: case.id(), shard: shard.to_owned(), message: String::new() });
    }
    if let Some(tests) = &mut summary.tests {
        let Case { classname, name, file, seconds, message, detail, .. } = case;
        let shard = summary.shards.len();
        tests.push(Test { shard, classname, name, file, state, seconds, peak_bytes: None, message, detail });
    }
}
