//! One build after another, with an edit before each, as reuse meets them.

use serde_json::Value;

use super::Sandbox;

/// What a build's report says. Its ids are sorted.
pub struct Build {
    pub reused: Vec<String>,
    pub failed: Vec<String>,
    pub report: Value,
    /// All that its commands printed.
    pub log: String,
}

/// Runs the shell text `edit` in the checkout `dir`, and then the next build there, with a fixed seed.
#[track_caller]
pub fn build_after(ci: &Sandbox, dir: &str, edit: &str) -> Build {
    let ran = ci.sh(&format!(
        r#"echo >>"$HOME/builds"; export SHARDYARD_JOB=soc SHARDYARD_BUILD=$(wc -l <"$HOME/builds"); cd {dir}
        {{ :
        {edit}
        shard-plan make --seed 1; shard-plan run --all || :; timing-merge update; }} >&2
        timing-merge report --format json"#
    ));
    println!("== in {dir}, after {edit}\n{}", ran.stderr);
    let (log, is_green) = (ran.stderr.clone(), ran.code() == 0);
    let report = ran.json();
    let ids = |list: &str| {
        let tests = report[list].as_array().into_iter().flatten();
        let mut ids = Vec::from_iter(tests.map(|it| it["id"].as_str().unwrap().to_owned()));
        ids.sort();
        ids
    };
    let (reused, failed) = (ids("reused_tests"), ids("failures"));
    assert!(report["missing"] == 0 && is_green == failed.is_empty(), "{report:#}");
    Build { reused, failed, report, log }
}
