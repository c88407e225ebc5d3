//! Bazel: running tests, with results from its build events.

mod choice;
mod inventory;
mod spelling;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use common::exchange::{Exchange, Tail};
use common::{Exit, Result};
use plan::Planned;
use plan::config::{Config, Source};
use plan::inventory::Inventory;
use plan::rules::Feature;
use results::Outcome;
use results::journal::{Doubt, Finished, JournalEntry};
use serde_json::Value;

use self::spelling::{MANUAL, ONLY_BUILT, PROGRAM, option, plain};
use crate::runner::Runner;
use exec::Call;
use exec::RunContext;
use exec::captured::Captured;
use exec::limits;
use exec::patterns::Matcher;
use exec::process::supervise;
use exec::program::as_arguments;

/// Bazel's status where it ran no test, even if that is because it skipped them all.
const NO_TESTS: Exit = Exit::Code(4);

pub struct Bazel;

impl Runner for Bazel {
    fn name(&self) -> &'static str {
        "bazel"
    }

    fn usual_program(&self) -> &'static [&'static str] {
        PROGRAM
    }

    fn collector(&self) -> Option<fn(&Source, &Config) -> Result<Inventory>> {
        Some(|source, config| inventory::collect(source, &config.one_of))
    }

    fn only_if_named_tag(&self) -> Option<&'static str> {
        Some(MANUAL)
    }

    fn split_into_calls<'a>(&self, tests: Vec<&'a Planned>) -> Vec<Vec<&'a Planned>> {
        crate::batches::by_setup_and_group(tests, usize::MAX)
    }

    fn honours(&self) -> &'static [Feature] {
        &[Feature::TestTimeout]
    }

    fn run<'a>(&self, call: Call<'a, '_>, run: &mut dyn RunContext<'a>) -> Result<Exit> {
        crate::batches::run_group_members_in_turn(self, call, run, start)
    }

    fn means_failed_tests(&self, exit: Exit) -> bool {
        matches!(exit.code(), 1 | 3)
    }

    fn reproduce(&self, tests: &[&Planned], _: &Source, command: Option<&str>) -> Option<String> {
        let ids: Vec<&str> = tests.iter().map(|test| test.test_id()).collect();
        Some(format!("{} test {} --test_output=errors", command.unwrap_or("bazel"), as_arguments(&ids)))
    }
}

fn start<'a>(call: Call<'a, '_>, run: &mut dyn RunContext<'a>) -> Result<Exit> {
    let tests = call.tests;
    let exchange = Exchange::here()?;
    let only_built = only_built(call);
    let targets = tests.iter().map(|test| &*test.id).chain(only_built.iter().copied());
    let list = exchange.write("targets", targets.flat_map(|target| [target, "\n"]).collect::<String>())?;
    let mut args = vec![
        "test".into(),
        option("target_pattern_file", &list),
        option("build_event_json_file", &exchange.path("events.json")),
        format!("--local_test_jobs={}", call.workers()).into(),
        "--keep_going".into(),
        "--test_keep_going".into(),
        "--skip_incompatible_explicit_targets".into(),
    ];
    // Bazel takes only whole seconds.
    let timeout = call.stage.recipe.rules.timeout_of(tests[0]).map(f64::ceil);
    args.extend(timeout.map(|seconds| format!("--test_timeout={seconds}").into()));
    let paths = run.paths(tests)?;
    let (mut events, mut seen) = (Tail::new(exchange.path("events.json")), HashSet::new());
    let ids: HashMap<&str, &str> = tests.iter().map(|test| (plain(&test.id), &*test.id)).collect();
    let spec = run.with_run_environment(call.program.with(&args).leave_daemons(), &paths);
    let mut skipped = 0;
    let exit = supervise(run, spec, Duration::from_millis(100), |run| {
        let lines = events.read();
        for event in lines.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Value>(line).ok()) {
            let Some((mut finished, was_flaky)) = result_of(&event).filter(|(it, _)| seen.insert(it.id.clone())) else {
                continue;
            };
            finished.id = ids.get(&*finished.id).map_or(finished.id, |&id| id.to_owned());
            if finished.outcome == Outcome::Failed && run.is_stopped() {
                continue;
            }
            if only_built.contains(&*finished.id) {
                let problem = JournalEntry::Problem(format!("Bazel could not build {}", finished.id));
                run.record((finished.outcome == Outcome::Failed).then_some(problem).into_iter().collect());
                continue;
            }
            if let Some(log) =
                event["testSummary"]["failed"][0]["uri"].as_str().and_then(|uri| uri.strip_prefix("file://"))
                && let Ok(log) = Captured::of_file(log.as_ref(), Matcher::default())
            {
                let ending = if was_flaky { "Bazel says FAILED" } else { &finished.message };
                finished.fingerprint = finished.doubt.is_none().then(|| log.fingerprint(ending));
                (finished.detail, finished.printed) = (log.text(), log.printed());
            }
            if let Some(seconds) = timeout.filter(|_| event["testSummary"]["overallStatus"] == "TIMEOUT") {
                finished.message = limits::timed_out(seconds);
            }
            skipped += usize::from(finished.outcome == Outcome::Skipped);
            let earlier = was_flaky.then(|| Finished {
                detail: finished.detail.clone(),
                fingerprint: finished.fingerprint.take(),
                ..Finished::failed(&finished.id, "Bazel says FLAKY")
            });
            run.record(earlier.into_iter().chain([finished]).map(JournalEntry::Result).collect());
        }
        Ok(())
    })?;
    Ok(if exit.code() == NO_TESTS.code() && skipped == tests.len() { Exit::Done } else { exit })
}

/// The targets that this call builds besides its tests, so that a broken one fails the build as it fails `bazel test`.
fn only_built<'a>(call: Call<'a, '_>) -> BTreeSet<&'a str> {
    let first = call.stage.shards.iter().flat_map(|shard| &shard.tests).next();
    let has_first = first.is_some_and(|first| call.tests.iter().any(|test| test.id == first.id));
    let unlisted = call.stage.unlisted.iter().filter(|it| has_first && it.reason == ONLY_BUILT);
    unlisted.flat_map(|it| &it.tests).map(|label| &**label).collect()
}

/// A test's result, and whether it passed only on one of Bazel's own retries.
fn result_of(event: &Value) -> Option<(Finished, bool)> {
    let (kind, id) = event["id"].as_object()?.iter().next()?;
    let label = plain(id["label"].as_str().filter(|_| id.get("aspect").is_none())?);
    let summary = &event["testSummary"];
    // 64-bit numbers are strings in these events.
    let millis = |field: &str| summary[field].as_str()?.parse::<f64>().ok().map(|millis| millis / 1e3);
    let is_fresh = summary["totalNumCached"].as_u64().unwrap_or(0) == 0;
    let ran = |outcome| Finished {
        started: millis("firstStartTimeMillis").filter(|_| is_fresh),
        ..Finished::new(label, outcome, millis("totalRunDurationMillis").filter(|_| is_fresh))
    };
    let not_built =
        || Finished { doubt: Some(Doubt::OtherCauses), ..Finished::failed(label, "Bazel could not build it") };
    Some(match (kind.as_str(), summary["overallStatus"].as_str(), event["aborted"]["reason"].as_str()) {
        ("testSummary", Some("PASSED"), _) => (ran(Outcome::Passed), false),
        ("testSummary", Some("FLAKY"), _) => (Finished { seconds: None, ..ran(Outcome::Passed) }, true),
        ("testSummary", Some("FAILED_TO_BUILD"), _) => (not_built(), false),
        ("testSummary", Some(status @ ("FAILED" | "TIMEOUT" | "REMOTE_FAILURE")), _) => {
            // Only the first failed run's log is read.
            let doubt = summary["failed"].get(1).map(|_| Doubt::OtherCauses);
            (Finished { message: format!("Bazel says {status}"), doubt, ..ran(Outcome::Failed) }, false)
        }
        ("targetCompleted", _, Some("SKIPPED")) => (
            Finished {
                message: "it is incompatible with the platform".to_owned(),
                ..Finished::new(label, Outcome::Skipped, None)
            },
            false,
        ),
        ("targetCompleted" | "targetConfigured", _, Some("ANALYSIS_FAILURE" | "LOADING_FAILURE")) => {
            (not_built(), false)
        }
        ("targetCompleted", _, None) if event["completed"]["failureDetail"].is_object() => (not_built(), false),
        _ => return None,
    })
}
