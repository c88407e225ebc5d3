//! Bazel: running tests, with results from its build events.

mod choice;
mod inventory;

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io::{Read, Seek, SeekFrom};
use std::time::Duration;

use common::{Exit, Result};
pub use inventory::collect;
use plan::Planned;
use results::Outcome;
use results::journal::{Finished, JournalEntry};
use serde_json::Value;

use super::exchange::{Exchange, Tail};
use crate::execute::Execution;

/// Bazel's status where it ran no test, even if that is because it skipped them all.
const NO_TESTS: Exit = Exit::Code(4);

fn option(name: &str, path: &std::path::Path) -> OsString {
    format!("--{name}={}", path.display()).into()
}

pub fn call<'a>(run: &mut Execution<'a, '_>, tests: &[&'a Planned]) -> Result<Exit> {
    let exchange = Exchange::here()?;
    let list = exchange.write("targets", tests.iter().flat_map(|test| [&*test.id, "\n"]).collect::<String>())?;
    let args = [
        "test".into(),
        option("target_pattern_file", &list),
        option("build_event_json_file", &exchange.path("events.json")),
        format!("--local_test_jobs={}", run.workers()).into(),
        "--keep_going".into(),
        "--test_keep_going".into(),
        "--skip_incompatible_explicit_targets".into(),
    ];
    let paths = run.paths(tests)?;
    let (mut events, mut seen) = (Tail::new(exchange.path("events.json")), HashSet::new());
    let ids: HashMap<&str, &str> = tests.iter().map(|test| (plain(&test.id), &*test.id)).collect();
    let spec = run.dress(run.program.with(&args).leave_daemons(), &paths);
    let mut skipped = 0;
    let exit = run.supervise(spec, Duration::from_millis(100), |run| {
        let lines = events.read();
        for event in lines.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Value>(line).ok()) {
            let Some((mut finished, was_flaky)) = result_of(&event).filter(|(it, _)| seen.insert(it.id.clone())) else {
                continue;
            };
            finished.id = ids.get(&*finished.id).map_or(finished.id, |&id| id.to_owned());
            if finished.outcome == Outcome::Failed && run.is_stopped() {
                continue;
            }
            if let Some(log) =
                event["testSummary"]["failed"][0]["uri"].as_str().and_then(|uri| uri.strip_prefix("file://"))
            {
                finished.detail = end_of(log).unwrap_or_default();
            }
            skipped += usize::from(finished.outcome == Outcome::Skipped);
            let earlier = was_flaky.then(|| Finished {
                detail: finished.detail.clone(),
                ..Finished::failed(&finished.id, "Bazel says FLAKY")
            });
            run.record(earlier.into_iter().chain([finished]).map(JournalEntry::Result));
        }
        Ok(())
    })?;
    Ok(if exit.code() == NO_TESTS.code() && skipped == tests.len() { Exit::Done } else { exit })
}

/// A label of the main repository, without the `@` or `@@` that some releases put before it.
fn plain(label: &str) -> &str {
    Some(label.trim_start_matches('@')).filter(|rest| rest.starts_with("//")).unwrap_or(label)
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
    let not_built = || Finished::failed(label, "Bazel could not build it");
    Some(match (kind.as_str(), summary["overallStatus"].as_str(), event["aborted"]["reason"].as_str()) {
        ("testSummary", Some("PASSED"), _) => (ran(Outcome::Passed), false),
        ("testSummary", Some("FLAKY"), _) => (Finished { seconds: None, ..ran(Outcome::Passed) }, true),
        ("testSummary", Some("FAILED_TO_BUILD"), _) => (not_built(), false),
        ("testSummary", Some(status @ ("FAILED" | "TIMEOUT" | "REMOTE_FAILURE")), _) => {
            (Finished { message: format!("Bazel says {status}"), ..ran(Outcome::Failed) }, false)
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

fn end_of(log: &str) -> std::io::Result<String> {
    let (mut file, mut bytes) = (std::fs::File::open(log)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(4000)))?;
    file.take(4000).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
