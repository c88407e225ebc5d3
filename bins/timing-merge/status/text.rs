//! The builds for people: a headline for each, a row for each shard that has not passed, and the failures so far.

use common::output;
use results::verdict::Status;

use super::listing::{Build, Shard};

const MOST_TESTS_IN_A_ROW: usize = 4;
const MOST_FAILURES: usize = 10;

pub fn of(builds: &[Build]) -> String {
    if builds.is_empty() {
        return "No build is running.".to_owned();
    }
    builds.iter().map(build).collect::<Vec<_>>().join("\n")
}

fn build(build: &Build) -> String {
    let commit = build.commit.map(|commit| format!(" at {commit:.12}")).unwrap_or_default();
    let branch = build.branch.map(|branch| format!(" on {branch}")).unwrap_or_default();
    let headline =
        format!("{} #{}{commit}{branch}: {}", build.job, build.build, build.counts.describe(build.eta_seconds));
    let rows: Vec<_> = build.shards.iter().filter(|shard| shard.status != Status::Passed).map(row).collect();
    let mut lines: Vec<String> = output::table(&rows).lines().map(str::to_owned).collect();
    let passed = build.shards.len() - rows.len();
    lines.extend((passed > 0).then(|| format!("{} passed", output::count(passed, "shard"))));
    lines.extend(build.unplanned_platforms.iter().map(|name| format!("the platform {name} has no plan")));
    for failure in build.failures.iter().take(MOST_FAILURES) {
        let message = failure.message.lines().next().map(|line| format!(": {line:.200}")).unwrap_or_default();
        lines.push(format!("failed: {}{message}", failure.id));
    }
    let more = build.failures.len().saturating_sub(MOST_FAILURES);
    lines.extend((more > 0).then(|| format!("and {more} more failed")));
    lines.iter().fold(headline + "\n", |text, line| text + "  " + line + "\n")
}

fn row(shard: &Shard) -> Vec<String> {
    let state = match shard.status {
        _ if shard.dead => "DEAD".to_owned(),
        _ if shard.is_open => "running".to_owned(),
        Status::Unfinished => "waiting".to_owned(),
        status => status.to_string(),
    };
    let progress =
        if shard.is_step { "step".to_owned() } else { format!("{}/{}", shard.counts.finished, shard.counts.tests) };
    let mut tests = shard.running[..shard.running.len().min(MOST_TESTS_IN_A_ROW)].join(", ");
    if shard.running.len() > MOST_TESTS_IN_A_ROW {
        tests += &format!(" and {} more", shard.running.len() - MOST_TESTS_IN_A_ROW);
    }
    let detail = match (shard.is_open && !shard.dead && !shard.has_dead_agent, tests.is_empty()) {
        (true, _) => tests,
        (false, true) => shard.why.clone(),
        (false, false) => format!("{tests} ({})", shard.why),
    };
    vec![shard.name.to_owned(), state, progress, shard.hosts.join(", "), detail]
}
