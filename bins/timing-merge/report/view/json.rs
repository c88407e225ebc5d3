//! For scripts. The field names are an interface.

use results::verdict::Status;
use serde::Serialize;

use crate::report::causes::Failure;
use crate::report::summary::{Agent, Counts, Mention, OfCommit, Platform, Shard, Summary};

#[derive(Serialize)]
pub struct Json<'a> {
    status: Status,
    build: Option<&'a str>,
    commit: Option<&'a str>,
    branch: Option<&'a str>,
    commits: &'a [OfCommit],
    #[serde(flatten)]
    counts: Counts,
    seconds: f64,
    platforms: &'a [Platform],
    shards: &'a [Shard],
    agents: &'a [Agent],
    cancellations: &'a [String],
    failures: &'a [Failure],
    flaky_tests: &'a [Mention],
    fixed_tests: &'a [Mention],
    missing_tests: &'a [Mention],
    unplanned: &'a [Mention],
}

pub fn json(summary: &Summary) -> Json<'_> {
    let counts = summary.counts();
    Json {
        status: summary.status(),
        build: summary.build.as_deref(),
        commit: summary.commit.as_deref(),
        branch: summary.branch.as_deref(),
        commits: &summary.commits,
        counts,
        seconds: plan::seconds(plan::micros(counts.test_seconds)),
        platforms: &summary.platforms,
        shards: &summary.shards,
        agents: &summary.agents,
        cancellations: &summary.cancellations,
        failures: &summary.failures.all,
        flaky_tests: &summary.flaky,
        fixed_tests: &summary.fixed,
        missing_tests: &summary.missing,
        unplanned: &summary.unlisted,
    }
}
