//! The history of a pipeline with no root. Each job has a new machine, and only the build's directory and `cache` travel.

use common::Exit;
use serde_json::Value;

use crate::harness::{Ran, Sandbox};

const STAGES: &str = r#"
name = "soc"
excuse = ["known"]
[[stage]]
name = "synth"
step = 'cat design >netlist; echo fmax $(cat design) >"$SHARDYARD_METRICS"'
outputs = ["netlist"]
reuse = true
audit = 0
[[stage]]
name = "sim"
needs = ["synth"]
runner = "each"
collect = "printf 'a\nb\n'"
command = '. "./$SHARDYARD_TEST"'
reuse = true
audit = 0
ignore = { env = ["UNLUCKY", "MAKE"] }
[metric.fmax]
tolerance = "3%"
"#;

/// `build NUMBER OPTION...` runs a build up to its report, and leaves its directory in `NUMBER`. `learn NUMBER CACHE`.
fn project() -> Sandbox {
    let ci = Sandbox::new().with("SHARDYARD_ROOT", "").with("SHARDYARD_JOB", "soc");
    ci.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n");
    for (name, text) in [("shardyard.toml", STAGES), ("design", "100"), ("a", r#"[ -z "$UNLUCKY" ]"#), ("b", "true")] {
        ci.write(&format!("repo/{name}"), text);
    }
    ci.sh("cd repo; git init -qb main; git add .; git commit -qm first").succeeds();
    let job = r#"set -e; top=$PWD; export SHARDYARD_BUILD=$1; shift; mkdir -p $SHARDYARD_BUILD
        job() {
            rm -rf work home/.cache; git clone -q repo work; cp -R $SHARDYARD_BUILD work/shardyard-build
            (cd work; sh -c "$1") && status=0 || status=$?
            cp -R work/shardyard-build/. $SHARDYARD_BUILD; return $status
        }"#;
    let build = r#"job "timing-merge restore $top/cache $* && shard-plan make ${MAKE:-}" >&2
        job 'shard-plan run --all' >&2 || true
        job 'timing-merge report --format json'"#;
    ci.script("bin/build", &format!("{job}\n{build}"));
    ci.script("bin/learn", &format!("{job}\njob \"timing-merge update --save $top/$1\""));
    ci
}

fn reused(build: Ran) -> String {
    let ids = build.json()["reused_tests"].as_array().unwrap().iter().map(|it| it["id"].to_string()).collect();
    crate::shard_plan::sorted(ids).concat().replace('"', " ").split_whitespace().collect::<Vec<_>>().join(" ")
}

fn on_a_branch(ci: &Sandbox, edit: &str, build: &str) -> Value {
    let text = format!("(cd repo; git checkout -qB work main; {edit}; git commit -qam edit --allow-empty); {build}");
    let report = ci.sh(&text).json();
    ci.sh("cd repo; git checkout -q main").succeeds();
    report
}

#[test]
fn times_outcomes_metrics_passes_and_outputs_travel_and_a_branch_changes_none() {
    let ci = project();
    ci.sh("build 1 --trusted; learn 1 cache").succeeds().stderr_has("cold start");
    assert_eq!(reused(ci.sh("build 2 --trusted").succeeds().stderr_has("2 of 2 tests have a timing")), "a b synth");
    assert_eq!(ci.sh("cat 2/results/synth-1/*/outputs/netlist").stdout, "100");

    let before = ci.sh("ls cache").stdout;
    let red = on_a_branch(&ci, "echo 90 >design; echo false >b", "build 3 --trusted || learn 3 cache");
    assert_eq!([&red["metrics"][0]["status"], &red["failures"][0]["suspects"][0]["subject"]], ["worse", "edit"]);
    assert_eq!(ci.sh("ls cache").stdout, before);
    let cold = on_a_branch(&ci, "echo 90 >design", "mv cache away; build 30 --trusted; mv away cache");
    assert!(cold["metric_notes"][0].as_str().unwrap().starts_with("No baseline could be read"), "{cold}");

    ci.sh("cd repo; echo 'echo ERROR: broken; false' >b; git commit -qam break").succeeds();
    ci.sh("build 4 --trusted || learn 4 cache").succeeds();
    let excused = on_a_branch(&ci, ":", "build 5 --trusted");
    assert_eq!([&excused["status"], &excused["failures"][0]["history"]], ["passed", "known"]);
}

#[test]
fn no_failure_is_lost_to_a_build_that_ran_beside_it() {
    let ci = project();
    ci.sh("build 1 --trusted; learn 1 cache; cp -R cache one; cp -R cache other").succeeds();
    ci.sh("UNLUCKY=1 MAKE=--no-reuse build 2 --trusted").fails_with(Exit::No);
    ci.sh("build 3 --trusted; learn 2 one; learn 3 other; rm -r cache").succeeds();
    assert_eq!(reused(ci.sh("cp -R other cache; build 4 --trusted")), "a b synth");
    assert_eq!(reused(ci.sh("cp one/* cache; build 5 --trusted")), "b synth");
    assert_eq!(ci.sh("learn 3 cache; ls cache").stdout.lines().count(), 1);
    assert_eq!(reused(ci.sh("build 6 --trusted")), "b synth");
}

#[test]
fn a_cache_that_is_damaged_or_of_a_later_release_is_a_cold_start() {
    let ci = project();
    ci.sh("build 1 --trusted; learn 1 whole").succeeds();
    let later = format!(r#"echo '{{"version":99}}' >cache/{}.history"#, "0".repeat(64));
    for (number, damage) in (2..).zip(["truncate -s -9 cache/*", "sed -i '1s/\"at\":1/\"at\":2/' cache/*", &later]) {
        let build = ci.sh(&format!("rm -rf cache; cp -R whole cache; {damage}; build {number} --trusted"));
        assert_eq!(reused(build.succeeds().stderr_has("cold start")), "", "{damage}");
    }
    assert_eq!(reused(ci.sh("learn 4 cache; build 5 --trusted").stderr_has("starts anew")), "a b synth");
    assert!(ci.read("cache/later-release").contains("99"));
}

#[test]
fn where_a_branch_can_write_the_cache_the_trunk_takes_only_times_and_what_it_has_signed() {
    let ci = project();
    ci.sh("build 1; learn 1 cache").succeeds();
    let unsigned = ci.sh("build 2").stderr_has("2 of 2 tests have a timing").stderr_has("SHARDYARD_HISTORY_KEY");
    assert_eq!(reused(unsigned), "");
    assert_eq!(on_a_branch(&ci, ":", "build 3")["reused"], 2);

    let [key, guessed] =
        ["0123456789abcdef", "fedcba9876543210"].map(|it| format!("export SHARDYARD_HISTORY_KEY={it}"));
    assert_eq!(reused(ci.sh(&format!("({guessed}; learn 1 cache); {key}; build 4"))), "");
    assert_eq!(reused(ci.sh(&format!("{key}; learn 4 cache; build 5"))), "a b synth");

    // A failure counts although it was saved without the key, and no test can tell the key.
    ci.sh(&format!("({key}; UNLUCKY=1 MAKE=--no-reuse build 6) || learn 6 cache")).succeeds();
    assert_eq!(reused(ci.sh(&format!("{key}; build 7"))), "b synth");
    let tells = "cd repo; echo 'echo \"ERROR: <$SHARDYARD_HISTORY_KEY>\"; false' >b; git commit -qam tell; cd ..";
    ci.sh(&format!("{key}; {tells}; build 8")).fails_with(Exit::No).stdout_has("ERROR: <>");
}
