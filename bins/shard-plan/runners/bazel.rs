//! Bazel: tests and tags from a query, results from its build events.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io::{Read, Seek, SeekFrom};
use std::time::Duration;

use common::{Exit, Result};
use plan::Planned;
use plan::config::Source;
use plan::inventory::{Inventory, Test, Traits};
use plan::variants;
use serde::Deserialize;
use serde_json::Value;
use timing::Outcome;
use timing::results::{Entry, Finished};

use super::exchange::{Exchange, Tail};
use super::program::{Program, listing};
use crate::execute::Execution;

#[derive(Deserialize)]
struct Target {
    rule: Rule,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    name: String,
    rule_class: String,
    #[serde(default)]
    attribute: Vec<Attribute>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attribute {
    name: String,
    #[serde(default)]
    string_list_value: Vec<String>,
}

impl Rule {
    fn list(&self, name: &str) -> &[String] {
        self.attribute.iter().find(|it| it.name == name).map_or(&[], |it| &it.string_list_value)
    }
}

fn option(name: &str, path: &std::path::Path) -> OsString {
    format!("--{name}={}", path.display()).into()
}

/// Target patterns as `bazel test` reads them, in which a leading `-` takes away.
fn query(targets: &[String]) -> String {
    let start = if targets.first().is_none_or(|first| first.starts_with('-')) { "//..." } else { "set()" };
    let term = |target: &String| match target.strip_prefix('-') {
        Some(target) => format!(" - \"{target}\" - tests(\"{target}\")"),
        None => format!(" + \"{target}\""),
    };
    format!("let all = {start}{} in tests($all) + kind(test_suite, $all)", targets.iter().map(term).collect::<String>())
}

pub fn collect(source: &Source, one_of: &[Vec<String>]) -> Result<Inventory> {
    let exchange = Exchange::here()?;
    let file = option("query_file", &exchange.write("query", query(&source.targets))?);
    let args =
        ["query".into(), file, "--output=streamed_jsonproto".into(), "--proto:output_rule_attrs=tags,tests".into()];
    let printed = listing("Bazel's query", Program::of_source(source).with(&args).leave_daemons(), &exchange, &[])?;
    let rules = printed.lines().filter_map(|line| serde_json::from_str::<Target>(line).ok()).map(|target| target.rule);
    Ok(Inventory { tests: tests_of(rules.collect(), one_of), ..Inventory::default() })
}

/// A `test_suite` marks one test's variants only if it looks so: its members have different environments, and none has a
/// sibling by name outside it. Taking a plain collection of tests for variants would silently drop all but one.
fn tests_of(mut rules: Vec<Rule>, one_of: &[Vec<String>]) -> Vec<Test> {
    rules.sort_by(|a, b| a.name.cmp(&b.name));
    let (suites, rules): (Vec<Rule>, Vec<Rule>) = rules.into_iter().partition(|rule| rule.rule_class == "test_suite");
    let test = |rule: &Rule, suite| {
        Test::new(&rule.name, Traits { tags: rule.list("tags").to_vec(), suite, ..Traits::default() })
    };
    let variant = |rule: &Rule| {
        let (list, rank) = variants::place(&test(rule, None), one_of)?;
        Some(((list, rank), variants::stem(&rule.name, &one_of[list][rank])))
    };
    let variants: HashMap<&str, _> = rules.iter().filter_map(|rule| Some((&*rule.name, variant(rule)?))).collect();
    let mut siblings: HashMap<&str, usize> = HashMap::new();
    variants.values().for_each(|(_, stem)| *siblings.entry(stem).or_default() += 1);

    let mut suite_of = HashMap::new();
    for suite in &suites {
        let members: Vec<_> = suite.list("tests").iter().filter_map(|name| variants.get_key_value(&**name)).collect();
        let places: HashSet<_> = members.iter().map(|(_, (place, _))| place).collect();
        let stems: HashSet<&str> = members.iter().map(|(_, (_, stem))| &**stem).collect();
        let is_named_alike = members.iter().all(|(name, _)| name.starts_with(&suite.name));
        if is_named_alike
            && places.len() == members.len()
            && stems.iter().map(|stem| siblings[stem]).sum::<usize>() == members.len()
        {
            suite_of.extend(members.iter().map(|(name, _)| (**name, &suite.name)));
        }
    }
    rules.iter().map(|rule| test(rule, suite_of.get(&*rule.name).map(|&suite| suite.clone()))).collect()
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
        "--skip_incompatible_explicit_targets".into(),
    ];
    let paths = run.paths(tests)?;
    let (mut events, mut seen) = (Tail::new(exchange.path("events.json")), HashSet::new());
    let ids: HashMap<&str, &str> = tests.iter().map(|test| (plain(&test.id), &*test.id)).collect();
    run.supervise(run.dress(run.program.with(&args).leave_daemons(), &paths), Duration::from_millis(100), |run| {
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
            let earlier = was_flaky.then(|| Finished {
                detail: finished.detail.clone(),
                ..Finished::failed(&finished.id, "Bazel says FLAKY")
            });
            run.record(earlier.into_iter().chain([finished]).map(Entry::Result));
        }
        Ok(())
    })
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
