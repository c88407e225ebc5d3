//! Builds with reuse: the plan, the audit, the verdict and the reports.

use common::Exit;
use serde_json::{Value, json};

use super::{counts, failure, project, report, shards, sorted, take_ran};
use crate::harness::Sandbox;

/// A test reads only the file that is named after it. It fails by `$HOME/.Xilinx/fail.<id>`, or once by `once.<id>` there,
/// which no watcher counts.
const ONE_TEST: &str = r#"t=$SHARDYARD_TEST
echo "$t" >>ran; cat "$t.v"
if rm "home/.Xilinx/once.$t" 2>/dev/null; then exit 1; fi
[ ! -e "home/.Xilinx/fail.$t" ]"#;

/// The tests `a` to `d` have passed in build 7. This is build 8.
fn passed_once(config: &str) -> Sandbox {
    passed_once_in_groups(config, "")
}

/// `grouped` are in one group.
fn passed_once_in_groups(config: &str, grouped: &str) -> Sandbox {
    let line = |id: &str| format!("{}\n", json!({ "id": id, "group": grouped.contains(id).then_some("g") }));
    let ci = project(&["a", "b", "c", "d"].map(line).concat(), config).with("SHARDYARD_BRANCH", "main");
    ci.script("bin/one-test", ONE_TEST);
    ci.sh("mkdir home/.Xilinx; touch a.v b.v c.v d.v").succeeds();
    ci.sh("export SHARDYARD_COMMIT=c7; shard-plan make; shard-plan run --all; timing-merge update").succeeds();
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
    sorted(list.as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap().to_owned()).collect()).join(" ")
}

#[test]
fn what_is_left_is_balanced_and_every_format_shows_the_rest() {
    let ci = passed_once(&stage("audit = 0\nshards = 2"));
    ci.sh("echo 1 | tee a.v >b.v; shard-plan make")
        .succeeds()
        .stdout_has("sim: expects 2 of 4 tests reused, which saves");
    assert!(shards(&ci).iter().all(|tests| tests.iter().filter(|id| ["a", "b"].contains(&&***id)).count() == 1));
    ci.sh("shard-plan why a").succeeds().stdout_has("a.v changed");
    let why = ci.sh("shard-plan why c --json").succeeds().json();
    let build = why["reused_from"].as_str().unwrap();
    assert!(build.ends_with('7') && why["reason"].as_str().unwrap().contains(build), "{why}");
    assert_eq!((&why["inputs"], &why["unseen"]), (&json!(["bin/one-test", "c.v"]), &Value::Null));
    assert_eq!(counts(&report(&ci, Exit::No)), [0, 0, 0, 0, 4]);

    ci.sh("shard-plan run --all").succeeds();
    assert_eq!(take_ran(&ci), "a b");
    let report = report(&ci, Exit::Done);
    assert_eq!((counts(&report), &report["tests"], &report["reused"]), ([4, 0, 0, 0, 0], &json!(4), &json!(2)));
    assert_eq!((&*ids(&report["reused_tests"]), &report["reused_tests"][0]["build"]), ("c d", &json!(build)));
    ci.sh("shard-plan why c").succeeds().stdout_has("it is reused");
    assert_eq!((&report["platforms"][0]["passed"], &report["platforms"][0]["reused"]), (&json!(4), &json!(2)));
    for format in ["text", "markdown", "html"] {
        ci.sh(&format!("timing-merge report --format {format}")).succeeds().stdout_has("2 reused").stdout_has("Reused");
    }
    ci.sh("timing-merge report --format junit | tee all.xml").succeeds().stdout_has(&format!("reused from {build}"));
    assert_eq!(ci.sh("timing-merge report --format json all.xml").succeeds().json()["passed"], 4);
    ci.sh("timing-merge update").succeeds().stderr_has("learned 2 times");
}

#[test]
fn a_build_that_reuses_everything_takes_one_machine() {
    let ci = passed_once(&stage("audit = 0\nshards = 'auto'"));
    ci.sh("shard-plan make --within 1h").succeeds().stdout_has("4 of 4 tests reused");
    assert_eq!(shards(&ci).len(), 1);
    for command in ["work", "run sim-2", "run", "list", "rerun", "run --all", "work"] {
        ci.sh(&format!("shard-plan {command}")).succeeds();
    }
    ci.sh("shard-plan run other-1").fails_with(Exit::Usage);
    for format in ["text", "markdown", "html", "svg", "junit"] {
        ci.sh(&format!("timing-merge report --format {format}")).succeeds().never_says("NaN");
    }
    assert_eq!((counts(&report(&ci, Exit::Done)), &*take_ran(&ci)), ([4, 0, 0, 0, 0], ""));
    ci.sh("timing-merge update; timing-merge update; prune --dry-run").succeeds().stderr_has("learned 0 times");

    let ci = next(ci);
    ci.sh("echo 1 >a.v; shard-plan make --within 1h").succeeds();
    ci.sh("for n in 1 2 3; do GITLAB_CI=true CI_NODE_TOTAL=3 CI_NODE_INDEX=$n shard-plan run; done").succeeds();
    assert_eq!((counts(&report(&ci, Exit::Done)), &*take_ran(&ci)), ([4, 0, 0, 0, 0], "a"));
}

#[test]
fn the_machine_that_would_run_a_test_has_the_last_word() {
    for run in ["run --all", "work"] {
        let ci = passed_once(&stage("audit = 0\nshards = 2"));
        ci.sh("echo 1 >a.v; SIMULATOR=elsewhere shard-plan make").succeeds().stdout_has("3 of 4 tests reused");
        ci.sh(&format!(": >a.v; echo 1 >b.v; shard-plan {run}; shard-plan why b")).succeeds().stdout_has("b.v changed");
        assert_eq!((&*take_ran(&ci), &*ids(&report(&ci, Exit::Done)["reused_tests"])), ("b", "a c d"));
    }
}

#[test]
fn a_shard_needs_no_root() {
    let ci = passed_once(&stage("audit = 0"));
    let build = |ci: &Sandbox, edit: &str| {
        let run = "env -u SHARDYARD_ROOT shard-plan run || true";
        ci.sh(&format!(
            "{edit}; export SHARDYARD_BUILD_DIR=$PWD/b$SHARDYARD_BUILD; shard-plan make; {run}; timing-merge update"
        ))
        .succeeds();
        take_ran(ci)
    };
    assert_eq!(build(&ci, "echo 1 >a.v"), "a");
    let ci = next(ci);
    assert_eq!(build(&ci, "echo 1 >b.v; touch home/.Xilinx/once.b"), "b");
    assert_eq!(build(&next(ci), ":"), "b");
}

#[test]
fn where_little_is_reused_the_report_says_why_and_what_would_mend_it() {
    let ci = passed_once(&stage("audit = 0"));
    let ran = ci.sh("export RUN_STAMP=1; shard-plan make; shard-plan run; timing-merge update; timing-merge report");
    let remedy = r#"ignore = { env = ["RUN_STAMP"] }"#;
    ran.succeeds().stdout_has("sim: 4 tasks had to run: the variable RUN_STAMP is new").stdout_has(remedy);
    assert_eq!(report(&ci, Exit::Done)["not_reused"][0]["remedy"], remedy);
    ci.write("shardyard.toml", ci.read("shardyard.toml") + remedy);
    let mut ci = ci;
    for (stamp, reused) in [(2, 0), (3, 4)] {
        ci = next(ci);
        ci.sh(&format!("export RUN_STAMP={stamp}; shard-plan make; shard-plan run; timing-merge update")).succeeds();
        assert_eq!(report(&ci, Exit::Done)["reused"], reused);
    }
    ci.sh("timing-merge report").succeeds().never_says("Not reused");
}

#[test]
fn a_reused_stage_still_waits_for_its_needs() {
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
    ci.sh("shard-plan run; shard-plan why c").succeeds().stdout_has("another of its group must run");
    assert_eq!(take_ran(&ci), "a b c");

    let mut ci = passed_once_in_groups(&stage("audit = 0.5"), "abc");
    for _ in 0..4 {
        ci.sh("shard-plan make --seed 1; shard-plan run").succeeds();
        assert!(["a b c", "d"].contains(&&*take_ran(&ci)));
        ci = next(ci);
    }
}

#[test]
fn a_build_whose_plan_may_reuse_refuses_a_later_no_reuse() {
    let ci = passed_once(&stage("audit = 0"));
    ci.sh("shard-plan make; shard-plan make --no-reuse").fails_with(Exit::BadInput).stderr_has("that reuses tests");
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
        ci.sh("(cd home/.Xilinx; touch fail.a once.b once.c); echo 1 >c.v; shard-plan make")
            .succeeds()
            .stdout_has("3 audited");
        ci.sh("shard-plan why a").succeeds().stdout_has("it is audited");
        ci.sh(&format!("shard-plan {run}")).fails_with(Exit::No).stderr_has("b failed its audit");
        let failed = report(&ci, Exit::No);
        assert_eq!((counts(&failed), &failed["excused"], &failed["audited"]), ([2, 2, 0, 1, 0], &json!(0), &json!(3)));
        assert_eq!(ids(&failed["failed_audits"]), "a b");
        for id in ["a", "b"] {
            failure(&failed, id, &["ignored", "flaky", r#""audit":true"#]);
        }
        for format in ["text", "markdown", "html", "junit"] {
            let shown = ci.sh(&format!("timing-merge report --format {format}")).fails_with(Exit::No);
            shown.stdout_has("failed audit").stdout_has("is ignored");
        }
        // A rerun is asked for, and may pass; the headline still tells.
        ci.sh(&format!("rm home/.Xilinx/fail.a; shard-plan rerun; shard-plan {run}")).succeeds();
        ci.sh("timing-merge report | sed -n 1p; timing-merge update").succeeds().stdout_has("2 failed audits");
        report(&ci, Exit::Done);
        let ci = next(ci);
        ci.sh("shard-plan make; shard-plan why a; shard-plan why b").succeeds().never_says("it is audited");
    }
}

#[test]
fn neither_a_retry_nor_a_second_run_hides_a_failed_audit() {
    let ci = passed_once(&stage("audit = 1\nretries = 1\non_failure = 'cancel-build'"));
    ci.sh("touch home/.Xilinx/once.b; shard-plan make; shard-plan work").fails_with(Exit::No);
    assert_eq!(counts(&report(&ci, Exit::No)), [3, 1, 0, 0, 0]);
    let ci = passed_once(&stage("audit = 1\nretries = 1"));
    ci.sh("touch home/.Xilinx/once.b; shard-plan make; shard-plan run").fails_with(Exit::No);
    ci.sh("shard-plan run; timing-merge report").succeeds().stdout_has("1 failed audit");
}

#[test]
fn reused_passes_do_not_stand_for_another_command() {
    let ci = passed_once(&stage("audit = 0"));
    ci.sh("shard-plan make; shard-plan run -- false").fails_with(Exit::No);
    assert_eq!(counts(&report(&ci, Exit::No)), [0, 4, 0, 0, 0]);
    let ci = next(ci);
    ci.sh("shard-plan make; shard-plan run -- one-test").succeeds();
    assert_eq!(report(&ci, Exit::Done)["reused"], 4);
}

#[test]
fn a_test_that_failed_last_runs_again_although_a_pass_holds_and_that_mends_its_branch() {
    let ci = passed_once(&stage("audit = 0"));
    ci.sh("rm a.v; touch home/.Xilinx/once.a; shard-plan make; shard-plan run || true; timing-merge update").succeeds();
    let state =
        |ci: &Sandbox| ci.sh("timing-merge history --format json a").succeeds().json()["tests"][0]["state"].take();
    assert_eq!((state(&ci), &*take_ran(&ci)), (json!("failing"), "a"));
    let ci = next(ci);
    ci.sh(": >a.v; shard-plan make; shard-plan run; timing-merge update").succeeds();
    assert_eq!((&*ids(&report(&ci, Exit::Done)["mended_tests"]), state(&ci)), ("a", json!("passing")));
    assert_eq!(take_ran(&ci), "a");
}

#[test]
fn a_reused_pass_makes_no_test_flaky_and_is_not_its_last_pass() {
    let ci = passed_once(&format!("excuse = ['flaky']\n{}", stage("audit = 0")));
    ci.script("bin/fails", "echo 'ERROR: the FIFO has overflowed'; exit 1");
    ci.sh("shard-plan make; shard-plan run; timing-merge update").succeeds();
    // The nightly build of the same commit fails, and so does the next.
    let ci = next(ci).with("SHARDYARD_COMMIT", "c8");
    let red = "shard-plan make --no-reuse; shard-plan run -- fails || true; timing-merge update";
    ci.sh(red).succeeds();
    let ci = next(ci);
    ci.sh(red).succeeds();
    let failed = report(&ci, Exit::No);
    assert_eq!((&failed["excused"], &failed["failures"][0]["last_passed"]), (&json!(0), &json!("c7")), "{failed:#}");
}
