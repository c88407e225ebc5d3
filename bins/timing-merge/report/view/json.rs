//! For scripts. The field names are an interface.

use plan::metrics::{Baseline, Origin};
use results::metrics::Judged;
use results::verdict::Status;
use serde::Serialize;

use crate::report::causes::Failure;
use crate::report::summary::{Agent, Counts, Mention, Peak, Platform, Reused, Shard, Summary};

#[derive(Serialize)]
pub struct Json<'a> {
    status: Status,
    build: Option<&'a str>,
    commit: Option<&'a str>,
    branch: Option<&'a str>,
    edited: bool,
    #[serde(flatten)]
    counts: Counts,
    seconds: f64,
    platforms: &'a [Platform],
    shards: &'a [Shard],
    agents: &'a [Agent],
    cancellations: &'a [String],
    metrics: Vec<Metric<'a>>,
    metric_notes: &'a [String],
    failures: Vec<&'a Failure>,
    flaky_tests: &'a [Mention],
    missing_tests: &'a [Mention],
    reused_tests: &'a [Reused],
    not_reused: Vec<NotReusedIn<'a>>,
    failed_audits: &'a [Mention],
    mended_tests: &'a [Mention],
    newly_skipped_tests: &'a [Mention],
    needless_quarantine: &'a [Mention],
    unplanned: &'a [Mention],
    peaks: &'a [Peak],
}

pub fn json(summary: &Summary) -> Json<'_> {
    let counts = summary.counts();
    let mut failures = Vec::from_iter(&summary.failures.all);
    failures.sort_by_key(|it| it.rank());
    Json {
        status: summary.status(),
        build: summary.build.as_deref(),
        commit: summary.commit.as_deref(),
        branch: summary.branch.as_deref(),
        edited: summary.is_edited,
        counts,
        seconds: plan::seconds(plan::micros(counts.test_seconds)),
        platforms: &summary.platforms,
        shards: &summary.shards,
        agents: &summary.agents,
        cancellations: &summary.cancellations,
        metrics: summary.metrics.all.iter().map(Metric::of).collect(),
        metric_notes: &summary.metrics.notes,
        failures,
        flaky_tests: &summary.flaky,
        missing_tests: &summary.missing,
        reused_tests: &summary.reused,
        not_reused: summary.not_reused.iter().map(|(stage, reason)| NotReusedIn { stage, reason }).collect(),
        failed_audits: &summary.failed_audits,
        mended_tests: &summary.mended,
        newly_skipped_tests: &summary.newly_skipped,
        needless_quarantine: &summary.needless_quarantine,
        unplanned: &summary.unlisted,
        peaks: &summary.peaks,
    }
}

#[derive(Serialize)]
struct Metric<'a> {
    id: &'a str,
    platform: &'a str,
    name: &'a str,
    value: Option<f64>,
    baseline: Option<f64>,
    baseline_commit: Option<&'a str>,
    status: results::metrics::Status,
    fails: bool,
    accept: Option<String>,
}

impl<'a> Metric<'a> {
    fn of(it: &'a Judged) -> Self {
        let (Judged { id, platform, name, .. }, baseline) = (it, it.baseline.as_ref());
        let commit = |it: &'a Baseline| if let Origin::Ancestor(commit) = &it.origin { Some(&**commit) } else { None };
        let (baseline, baseline_commit) = (baseline.map(|it| it.value), baseline.and_then(commit));
        let accept = crate::report::metrics::accepting(it);
        Self {
            id,
            platform,
            name,
            value: it.value,
            baseline,
            baseline_commit,
            status: it.status,
            fails: it.fails(),
            accept,
        }
    }
}

#[derive(Serialize)]
struct NotReusedIn<'a> {
    stage: &'a str,
    #[serde(flatten)]
    reason: &'a results::journal::NotReused,
}
