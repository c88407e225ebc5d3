//! Metrics: where they come from, what they are compared with, and when they fail a build.

mod baselines;
mod history;
mod sources;

use serde_json::Value;

use crate::harness::Sandbox;

/// A git repository in `soc`, on the trunk, with this configuration.
fn repository(config: &str) -> Sandbox {
    let ci = Sandbox::new();
    ci.write("soc/shardyard.toml", config);
    ci.write("soc/.gitignore", "build/\n__pycache__/\n");
    ci.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n");
    ci.sh("cd soc; git init -qb main").succeeds();
    ci
}

/// Runs `edit`, commits, and makes a whole build. Gives its report.
#[track_caller]
fn build(ci: &Sandbox, edit: &str) -> Value {
    let ran = ci.sh(&format!(
        r#"echo >>builds; export SHARDYARD_JOB=soc SHARDYARD_BUILD=$(wc -l <builds); cd soc
        {{ {edit}
        git add -A; git commit -qm next --allow-empty; shard-plan make --seed 1; shard-plan run --all || :; timing-merge update; }} >&2
        timing-merge report --format json"#
    ));
    println!("== after {edit}\n{}", ran.stderr);
    let is_green = ran.code() == 0;
    let report = ran.json();
    assert_eq!(is_green, report["status"] == "passed");
    report
}

/// The verdict, and each metric as `id name baseline value status`.
fn said(report: &Value) -> String {
    let word =
        |it: &Value| it.as_str().map_or_else(|| it.as_f64().map_or("-".to_owned(), |it| it.to_string()), str::to_owned);
    let metric = |it: &Value| ["id", "name", "baseline", "value", "status"].map(|key| word(&it[key])).join(" ");
    let metrics = Vec::from_iter(report["metrics"].as_array().unwrap().iter().map(metric));
    format!("{}: {}", word(&report["status"]), metrics.join("; "))
}

/// The last build's report in `format`.
fn report(ci: &Sandbox, format: &str) -> String {
    ci.sh(&format!(
        "export SHARDYARD_JOB=soc SHARDYARD_BUILD=$(wc -l <builds); cd soc; timing-merge report --format {format}"
    ))
    .stdout
}
