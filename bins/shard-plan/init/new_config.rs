//! The text of a first `shardyard.toml`.

use std::path::Path;

use common::output;
use plan::config::KnownRunner;
use plan::rules::Feature;
use runners::detect::Found;

use super::checkout;

const SHARDS: u32 = 3;
const PYTEST_SPLITS_FILE: &str = ".test_durations";

/// A JSON string is one of TOML too.
fn quoted(text: &str) -> String {
    output::json_line(&text)
}

pub fn text(found: Vec<Found>, pipeline: &str) -> String {
    let mut lines = vec![format!("name = {}", quoted(&checkout::name()))];
    lines.extend(checkout::trunk().map(|name| format!("trunk = {}", quoted(&name))));
    lines.push(format!("generated = [{}]  # after an edit here, run `shard-plan check --fix`", quoted(pipeline)));
    if Path::new(PYTEST_SPLITS_FILE).is_file() {
        lines.push(format!("timings = {}  # until the history has times", quoted(PYTEST_SPLITS_FILE)));
    }
    let (is_alone, known) = (found.len() == 1, runners::table::known());
    for Found { name, source } in found {
        lines.push(format!("\n[[stage]]\nname = {}", quoted(&name)));
        let texts = [("runner", &source.runner), ("collect", &source.collect), ("command", &source.command)];
        lines.extend(texts.iter().filter_map(|(key, text)| Some(format!("{key} = {}", quoted(text.as_ref()?)))));
        lines.extend(source.targets.first().map(|_| format!("targets = {}", output::json_line(&source.targets))));
        lines.push(format!("shards = {SHARDS}"));
        if KnownRunner::named(source.runner.as_deref(), &known).is_some_and(|it| it.honours.contains(&Feature::Reuse)) {
            lines.push("reuse = true".to_owned());
        }
        if name == "pytest" && !is_alone {
            lines.push(
                "allow_empty = true  # remove this if pytest has tests here, and not only others' helpers".into(),
            );
        }
    }
    lines.join("\n") + "\n"
}
