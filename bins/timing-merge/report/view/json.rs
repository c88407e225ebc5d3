//! For scripts. The field names are an interface.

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
    #[serde(flatten)]
    counts: Counts,
    seconds: f64,
    platforms: &'a [Platform],
    shards: &'a [Shard],
    agents: &'a [Agent],
    cancellations: &'a [String],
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
        counts,
        seconds: plan::seconds(plan::micros(counts.test_seconds)),
        platforms: &summary.platforms,
        shards: &summary.shards,
        agents: &summary.agents,
        cancellations: &summary.cancellations,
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
struct NotReusedIn<'a> {
    stage: &'a str,
    #[serde(flatten)]
    reason: &'a results::journal::NotReused,
}
