//! Which tests `bazel test` would run. Only Bazel knows: a query sees no filter of `.bazelrc`.

use std::collections::BTreeSet;

use common::Result;
use common::exchange::Exchange;
use plan::config::Source;
use serde_json::Value;

use super::spelling::{PROGRAM, option, plain};
use exec::program::{Program, listing};

const TESTS_ONLY: &str = "--build_tests_only";

pub struct Choice {
    pub labels: BTreeSet<String>,
    /// The project's options that filter tests, as Bazel spells them.
    pub filters: Vec<String>,
    /// Whether the project's `bazel test` also builds the targets that are not tests.
    pub builds_others: bool,
}

/// Lets `bazel test` expand `patterns` and stop there. `None` if it wrote no such event.
pub fn ask(source: &Source, patterns: &[String], exchange: &Exchange) -> Result<Option<Choice>> {
    let events = exchange.path("choice.json");
    let args = [
        "test".into(),
        option("target_pattern_file", &exchange.write("patterns", patterns.join("\n"))?),
        option("build_event_json_file", &events),
        "--noanalyze".into(),
        TESTS_ONLY.into(),
        "--expand_test_suites".into(),
        // A project's dashboard would show this as a failed build.
        "--bes_backend=".into(),
    ];
    // That nothing was tested is status 4, and 1 in older releases.
    listing(
        "Bazel's choice of tests",
        Program::of_source(source, PROGRAM).with(&args).leave_daemons(),
        exchange,
        &[1, 4],
    )?;
    Ok(std::fs::read_to_string(events).ok().and_then(|events| read(&events)))
}

fn read(events: &str) -> Option<Choice> {
    let events: Vec<Value> = events.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let expansion = events.iter().find(|it| it["id"]["pattern"].is_object() && it["expanded"].is_object())?;
    let children = expansion["children"].as_array().into_iter().flatten();
    let labels = children.filter_map(|it| it["targetConfigured"]["label"].as_str()).map(|it| plain(it).to_owned());
    let options = events.iter().filter_map(|it| it["optionsParsed"]["cmdLine"].as_array()).flatten();
    let options: Vec<&str> = options.filter_map(Value::as_str).collect();
    let filters = ["tag", "size", "timeout", "lang"].into_iter().filter_map(|kind| {
        let last = options.iter().rfind(|it| it.starts_with(&format!("--test_{kind}_filters=")))?;
        (!last.ends_with('=')).then(|| (*last).to_owned())
    });
    // One of them is ours.
    let builds_others = options.iter().filter(|it| it.starts_with(TESTS_ONLY)).count() < 2;
    Some(Choice { labels: labels.collect(), filters: filters.collect(), builds_others })
}
