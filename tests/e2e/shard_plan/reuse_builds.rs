//! Builds with reuse: the plan, the audit, the verdict and the reports.

use common::Exit;
use serde_json::{Value, json};

use super::{counts, failure, project, report, shards, take_ran};
use crate::harness::Sandbox;

/// The tests `a` to `d`, each with an input named after it, have passed in build 7. This is build 8.
fn passed_once(config: &str) -> Sandbox {
    passed_once_in_groups(config, "")
}

/// `grouped` are in one group.
fn passed_once_in_groups(config: &str, grouped: &str) -> Sandbox {
    let line = |id: &str| {
        let mut test = json!({ "id": id, "inputs": [format!("{id}.v")] });
        if grouped.contains(id) {
            test["group"] = "g".into();
        }
        format!("{test}\n")
    };
    let ci = project(&["a", "b", "c", "d"].map(line).concat(), config).with("SHARDYARD_BRANCH", "main");
    ci.sh(
        "touch a.v b.v c.v d.v; export SHARDYARD_COMMIT=c7; shard-plan make; shard-plan run --all; timing-merge update",
    )
    .succeeds();
    assert_eq!(take_ran(&ci), "a b c d");
    next(ci)
}

fn next(ci: Sandbox) -> Sandbox {
    let number = ci.var("SHARDYARD_BUILD").parse::<u32>().unwrap() + 1;
    ci.in_build("soc", &number.to_string()).with("SHARDYARD_COMMIT", &format!("c{number}"))
}

fn stage(keys: &str) -> String {
    format!("[[stage]]\nname = 'sim'\nreuse = true\n{keys}\n")
}

fn ids(list: &Value) -> String {
    list.as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn what_is_left_is_balanced_and_every_format_shows_the_rest() {
    let ci = passed_once(&stage("audit = 0\nshards = 2"));
    ci.sh("echo 1 | tee a.v >b.v; shard-plan make").succeeds().stdout_has("sim: 2 of 4 tests reused, which saves");
    assert_eq!(shards(&ci).iter().map(Vec::len).collect::<Vec<_>>(), [1, 1]);
    ci.sh("shard-plan why a").succeeds().stdout_has("a.v changed");
    let why = ci.sh("shard-plan why c --json").succeeds().json();
    let build = why["reused_from"].as_str().unwrap();
    assert!(why["shard"].is_null() && build.ends_with('7') && why["reason"].as_str().unwrap().contains(build), "{why}");
    assert_eq!(counts(&report(&ci, Exit::No)), [2, 0, 0, 0, 2]);

    ci.sh("shard-plan run --all").succeeds();
    assert_eq!(take_ran(&ci), "a b");
    let report = report(&ci, Exit::Done);
    assert_eq!((counts(&report), &report["tests"], &report["reused"]), ([4, 0, 0, 0, 0], &json!(4), &json!(2)));
    assert_eq!((&*ids(&report["reused_tests"]), &report["reused_tests"][0]["build"]), ("c d", &json!(build)));
    assert_eq!((&report["platforms"][0]["passed"], &report["platforms"][0]["reused"]), (&json!(4), &json!(2)));
    for format in ["text", "markdown", "html"] {
        ci.sh(&format!("timing-merge report --format {format}")).succeeds().stdout_has("2 reused").stdout_has("Reused");
    }
    ci.sh("timing-merge report --format junit | tee all.xml").succeeds().stdout_has(&format!("reused from {build}"));
    assert_eq!(ci.sh("timing-merge report --format json all.xml").succeeds().json()["passed"], 4);
    ci.sh("timing-merge update").succeeds().stderr_has("learned 2 times");
}

#[test]
fn a_build_that_reuses_everything_takes_no_machine() {
    let ci = passed_once(&stage("audit = 0\nshards = 'auto'"));
    ci.sh("shard-plan make --agents 3").succeeds().stdout_has("4 of 4 tests reused");
    assert!(shards(&ci).is_empty());
    assert_eq!(ci.sh("shard-plan matrix").succeeds().json()["jobs"], json!([]));
    for format in ["github", "github-jobs", "gitlab", "jenkins", "azure", "azure-jobs", "buildkite", "markdown"] {
        ci.sh(&format!("shard-plan matrix --format {format}")).succeeds().never_says("shard-plan run");
    }
    for command in ["run", "run --all", "run sim", "run sim-2", "work", "list", "rerun", "run --all", "work"] {
        ci.sh(&format!("shard-plan {command}")).succeeds();
    }
    ci.sh("shard-plan run other-1").fails_with(Exit::Usage);
    for format in ["text", "markdown", "html", "svg", "junit"] {
        ci.sh(&format!("timing-merge report --format {format}")).succeeds().never_says("NaN");
    }
    assert_eq!((counts(&report(&ci, Exit::Done)), &*take_ran(&ci)), ([4, 0, 0, 0, 0], ""));
    ci.sh("timing-merge update; timing-merge update; prune --dry-run").succeeds().stderr_has("learned 0 times");
    let history = ci.sh("timing-merge history --format json").succeeds().json();
    assert_eq!(history["builds"].as_array().unwrap().len(), 2, "{history}");

    let ci = next(ci);
    ci.sh("echo 1 >a.v; shard-plan make --agents 3").succeeds();
    assert_eq!(shards(&ci), [["a"]]);
    ci.sh("for n in 1 2 3; do GITLAB_CI=true CI_NODE_TOTAL=3 CI_NODE_INDEX=$n shard-plan run; done").succeeds();
    assert_eq!((counts(&report(&ci, Exit::Done)), &*take_ran(&ci)), ([4, 0, 0, 0, 0], "a"));
}

#[test]
fn a_reused_stage_hands_on_its_needs() {
    let lint = "[[stage]]\nname = 'lint'\nstep = '[ ! -e untidy ]'\n";
    let pack = "[[stage]]\nname = 'pack'\nneeds = ['sim']\nstep = 'touch packed'";
    let ci = passed_once(&format!("{lint}{}{pack}", stage("audit = 0\nshards = 'auto'\nneeds = ['lint']")));
    ci.sh("rm packed; touch untidy; shard-plan make; shard-plan run --all").fails_with(Exit::No);
    assert!(!ci.exists("packed"));
    ci.sh("rm untidy; shard-plan rerun; shard-plan work; timing-merge report").succeeds();
    assert!(ci.exists("packed") && take_ran(&ci).is_empty());
}

#[test]
fn a_group_is_reused_whole_or_not_at_all() {
    let ci = passed_once_in_groups(&stage("audit = 0"), "abc");
    ci.sh("echo 1 >b.v; shard-plan make; shard-plan why c").succeeds().stdout_has("b of its group must run");
    assert_eq!(shards(&ci), [["a", "b", "c"]]);

    let mut ci = passed_once_in_groups(&stage("audit = 0.5"), "abc");
    for _ in 0..4 {
        ci.sh("shard-plan make --seed 1").succeeds();
        assert!(["abc", "d"].contains(&&*shards(&ci)[0].concat()));
        ci = next(ci);
    }
}

#[test]
fn the_first_plan_says_what_is_reused() {
    let ci = passed_once(&stage("audit = 0"));
    ci.sh("echo 1 >a.v; shard-plan make; echo 1 >b.v; shard-plan make").succeeds().stderr_has("b: b.v changed");
    assert_eq!(shards(&ci), [["a"]]);
    ci.sh("shard-plan make --no-reuse").fails_with(Exit::BadInput).stderr_has("that reuses tests");
}

#[test]
fn nothing_is_reused_with_the_flag_or_with_no_root() {
    let ci = passed_once(&stage("audit = 0"));
    ci.sh("unset SHARDYARD_ROOT; shard-plan make --dry-run").succeeds().stdout_has("nothing is reused");
    ci.sh("echo 1 >a.v; shard-plan make --no-reuse; shard-plan why b").succeeds().stdout_has("not reused: `make` was");
    ci.sh("shard-plan run; timing-merge update").succeeds();
    assert_eq!((&*take_ran(&ci), &report(&ci, Exit::Done)["reused"]), ("a b c d", &json!(0)));
    next(ci).sh("shard-plan make").succeeds().stdout_has("4 of 4 tests reused");
}

#[test]
fn a_failed_audit_is_red_whatever_excuses_or_retries_it() {
    for run in ["run", "work"] {
        let ci = passed_once(&format!("quarantine = ['a']\n{}", stage("audit = 1\nretries = 1")));
        ci.sh("touch fail.a once.b once.c; echo 1 >c.v; shard-plan make").succeeds().stdout_has("3 audited");
        ci.sh("shard-plan why a").succeeds().stdout_has("it is audited");
        ci.sh(&format!("shard-plan {run}")).fails_with(Exit::No).stderr_has("b failed its audit");
        let failed = report(&ci, Exit::No);
        assert_eq!((counts(&failed), &failed["excused"], &failed["audited"]), ([2, 2, 0, 1, 0], &json!(0), &json!(3)));
        assert_eq!(ids(&failed["failed_audits"]), "a b");
        for id in ["a", "b"] {
            failure(&failed, id, &["undeclared input", "flaky", r#""audit":true"#]);
        }
        for format in ["text", "markdown", "html", "junit"] {
            let shown = ci.sh(&format!("timing-merge report --format {format}")).fails_with(Exit::No);
            shown.stdout_has("failed audit").stdout_has("undeclared input");
        }
        // A rerun is asked for, and may pass; the headline still tells.
        ci.sh(&format!("rm fail.a; shard-plan rerun; shard-plan {run}")).succeeds();
        ci.sh("timing-merge report | sed -n 1p; timing-merge update").succeeds().stdout_has("2 failed audits");
        report(&ci, Exit::Done);
        let ci = next(ci);
        ci.sh("shard-plan make; shard-plan why a; shard-plan why b").succeeds().never_says("it is audited");
    }
}

#[test]
fn neither_a_retry_nor_a_second_run_hides_a_failed_audit() {
    let ci = passed_once(&stage("audit = 1\nretries = 1\non_failure = 'cancel-build'"));
    ci.sh("touch once.b; shard-plan make; shard-plan work").fails_with(Exit::No);
    assert_eq!(counts(&report(&ci, Exit::No)), [3, 1, 0, 0, 0]);
    let ci = next(ci);
    ci.sh("touch once.b; shard-plan make; shard-plan run").fails_with(Exit::No);
    ci.sh("shard-plan run; timing-merge report").succeeds().stdout_has("1 failed audit");
}

#[test]
fn reused_passes_do_not_stand_for_another_command() {
    let ci = passed_once(&stage("audit = 0"));
    ci.sh("shard-plan make").succeeds();
    for run in ["run", "run sim-1", "run --all", "work"] {
        ci.sh(&format!("shard-plan {run} -- false")).fails_with(Exit::BadInput).stderr_has("another command");
        assert_eq!(report(&ci, Exit::No)["passed"], 0);
        ci.sh(&format!("shard-plan {run} -- one-test; timing-merge report")).succeeds();
    }
    let ci = next(ci);
    ci.sh("echo 1 >a.v; shard-plan make; shard-plan run -- true").fails_with(Exit::BadInput);
    report(&ci, Exit::No);
}

#[test]
fn a_reused_pass_mends_its_branch() {
    let ci = passed_once(&stage("audit = 0"));
    ci.sh("echo 1 >a.v; touch fail.a; shard-plan make; shard-plan run || true; timing-merge update").succeeds();
    let state =
        |ci: &Sandbox| ci.sh("timing-merge history --format json a").succeeds().json()["tests"][0]["state"].take();
    assert_eq!(state(&ci), "failing");
    let ci = next(ci);
    ci.sh(": >a.v; shard-plan make; timing-merge update").succeeds();
    assert_eq!((&*ids(&report(&ci, Exit::Done)["mended_tests"]), state(&ci)), ("a", json!("passing")));
}
