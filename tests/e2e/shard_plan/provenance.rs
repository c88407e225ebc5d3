//! A result belongs to one build and one commit.

use common::Exit;

use super::{counts, held, project, report, take_ran};
use crate::harness::{Sandbox, have};

/// As [`project`], as a git checkout of the branch `main`. Files named `fail.*` are part of a commit.
fn checkout(tests: &str, config: &str) -> Option<Sandbox> {
    let ci = have("git").then(|| project(tests, config))?;
    ci.write("home/.gitconfig", "[user]\nname = ci\nemail = ci@localhost\n");
    ci.write(".gitignore", "/*\n!/.gitignore\n!/fail.*\n!/source\n!/tests.txt\n!/shardyard.toml\n");
    ci.sh("git init -q -b main").succeeds();
    commit(&ci, ":");
    Some(ci)
}

/// Commits what the shell text `change` does, and gives the commit.
fn commit(ci: &Sandbox, change: &str) -> String {
    let text = format!("{change}; echo x >>source; git add -A; git commit -qm x; git rev-parse HEAD");
    ci.sh(&text).succeeds().stdout.trim().to_owned()
}

const TWO_SHARDS: &str = "[[stage]]\nname = 's'\nshards = 2";

#[test]
fn a_fixed_build_directory_gives_a_build_nothing_of_the_one_before() {
    let ci = project("a b", "").with("SHARDYARD_BUILD_DIR", "fixed");
    ci.sh("shard-plan make && shard-plan work && timing-merge report").succeeds();
    let ci = ci.in_build("soc", "8");
    ci.sh("touch fail.a; shard-plan make").succeeds().stderr_has("of the build soc #7 are set aside");
    ci.sh("shard-plan work").fails_with(Exit::No);
    assert_eq!(counts(&report(&ci, Exit::No)), [1, 1, 0, 0, 0]);
    ci.sh("timing-merge report --build-dir fixed/.earlier/1").succeeds().stdout_has("PASSED: soc #7");
}

#[test]
fn a_workspace_keeps_ten_earlier_builds_and_a_named_directory_all() {
    let ci = project("a", "").with("SHARDYARD_ROOT", "");
    ci.sh("for n in $(seq 13); do for d in '' named; do SHARDYARD_BUILD=$n SHARDYARD_BUILD_DIR=$d shard-plan make; done; done")
        .succeeds();
    ci.sh("ls shardyard-build/.earlier | wc -l; ls named/.earlier | wc -l").stdout_is("10\n12\n");
}

#[test]
fn a_build_number_that_comes_twice_on_another_commit_starts_afresh() {
    let Some(ci) = checkout("a b", "") else { return };
    ci.sh("shard-plan make && shard-plan work && shard-plan make && timing-merge report").succeeds();
    let second = commit(&ci, "touch fail.a");
    ci.sh("shard-plan make").succeeds().stderr_has("set aside");
    ci.sh("shard-plan work").fails_with(Exit::No);
    let report = report(&ci, Exit::No);
    assert_eq!((report["commit"].as_str(), report["branch"].as_str()), (Some(&*second), Some("main")));
    ci.sh("timing-merge report | head -n 1").stdout_has(&format!("commit {}, branch main", &second[..12]));
}

#[test]
fn a_build_that_still_runs_is_not_set_aside() {
    for how in ["run", "work"] {
        let ci = project("a", "").with("SHARDYARD_BUILD_DIR", "fixed");
        let first = ci.start_sh(&format!("touch hold.a; shard-plan make; exec shard-plan {how}"));
        held(&ci, "a");
        ci.sh("SHARDYARD_BUILD=8 shard-plan make").fails_with(Exit::BadInput).stderr_has("#7, which is still running");
        ci.sh("rm hold.a").succeeds();
        first.wait().succeeds();
        report(&ci, Exit::Done);
    }
}

#[test]
fn a_shard_on_another_commit_is_refused_unless_the_user_overrules_that() {
    let Some(ci) = checkout("a b", TWO_SHARDS) else { return };
    let planned = commit(&ci, ":");
    ci.sh("shard-plan make && shard-plan run s-1").succeeds();
    let other = commit(&ci, "touch fail.a");
    take_ran(&ci);
    for how in ["run s-2", "run --all", "work"] {
        let refused = ci.sh(&format!("shard-plan {how}")).fails_with(Exit::BadInput);
        refused.stderr_has(&planned).stderr_has(&other).stderr_has("SHARDYARD_COMMIT");
    }
    ci.sh("SHARDYARD_ATTEMPT=2 shard-plan work").fails_with(Exit::BadInput);
    assert_eq!(take_ran(&ci), "");
    report(&ci, Exit::No);
    ci.sh(&format!("SHARDYARD_COMMIT={planned} shard-plan run s-2")).succeeds();
    report(&ci, Exit::Done);
}

#[test]
fn two_commits_with_one_tree_are_one_unless_the_user_states_them() {
    let Some(ci) = checkout("a b", TWO_SHARDS) else { return };
    ci.sh("shard-plan make; shard-plan run s-1; git commit -q --amend -m merged; shard-plan make; shard-plan run s-2")
        .succeeds()
        .never_says("warning");
    ci.sh("timing-merge report").succeeds().never_says("another commit");
    ci.sh("SHARDYARD_COMMIT=$(git rev-parse HEAD) shard-plan run s-2").fails_with(Exit::BadInput);
}

#[test]
fn another_commit_is_refused_also_outside_a_build_and_in_a_clone_of_a_mirror() {
    for elsewhere in ["unset SHARDYARD_BUILD", "git remote set-url origin /srv/mirror.git"] {
        let Some(ci) = checkout("a b", TWO_SHARDS) else { return };
        let ci = ci.with("SHARDYARD_BUILD_DIR", "dir");
        ci.sh("git remote add origin /srv/soc.git; shard-plan make; shard-plan run s-1").succeeds();
        commit(&ci, ":");
        ci.sh(&format!("{elsewhere}; shard-plan run s-2")).fails_with(Exit::BadInput).stderr_has("`shard-plan make`");
        report(&ci, Exit::No);
    }
}

#[test]
fn a_kept_directory_is_not_green_for_a_build_whose_make_did_not_run() {
    let Some(ci) = checkout("a", "") else { return };
    let ci = ci.with("SHARDYARD_BUILD_DIR", "kept");
    ci.sh("shard-plan make; shard-plan run; timing-merge report").succeeds();
    for command in ["timing-merge report", "shard-plan run", "shard-plan work"] {
        ci.sh(&format!("SHARDYARD_BUILD=8 {command}")).fails_with(Exit::BadInput).stderr_has("from the build soc #7");
    }
    commit(&ci, ":");
    for unknown in ["SHARDYARD_BUILD=", "SHARDYARD_JOB=other"] {
        ci.sh(&format!("{unknown} timing-merge report")).fails_with(Exit::BadInput).stderr_has("is of the commit");
    }
    // The report's own job may have checked out what the branch has by now.
    report(&ci, Exit::Done);
}

#[test]
fn make_removes_and_sets_aside_only_what_builds_wrote() {
    let ci = project("a", "").with("SHARDYARD_BUILD", "");
    let mine = ["results/mine.txt", "results/tests-1/mine.txt", "results/mine/1/x", "shards/notes.txt", "queue/mine/x"];
    ci.sh("shard-plan make --build-dir build; shard-plan run --build-dir build").succeeds();
    mine.iter().for_each(|name| ci.write(&format!("build/{name}"), "mine"));
    for build in ["", "SHARDYARD_BUILD=8"] {
        ci.sh(&format!("export SHARDYARD_BUILD_DIR=build {build}; shard-plan make; ! timing-merge report")).succeeds();
        ci.sh(&format!("export SHARDYARD_BUILD_DIR=build {build}; shard-plan work; timing-merge report")).succeeds();
        mine.iter().for_each(|name| assert_eq!(ci.read(&format!("build/{name}")), "mine"));
    }
    ci.sh("shard-plan make --build-dir other; echo '{}' >other/plans/mine.json").succeeds();
    ci.sh("shard-plan make --build-dir other").fails_with(Exit::BadInput).stderr_has("mine.json");
    assert!(ci.exists("other/plans/mine.json"));
}

#[test]
fn a_job_that_checks_out_a_pull_request_records_no_outcome_of_the_trunk() {
    let Some(ci) = checkout("a", "excuse = ['known']") else { return };
    let trunk = commit(&ci, ":");
    let ci = ci.with("GITHUB_ACTIONS", "true").with("GITHUB_REF_NAME", "main").with("GITHUB_SHA", &trunk);
    let build = "shard-plan make; shard-plan run || :; timing-merge update";
    ci.sh(build).succeeds();
    commit(&ci, "touch fail.a");
    ci.sh(&format!("export SHARDYARD_BUILD=8; {build}")).succeeds();
    let history = ci.sh("timing-merge history --format json").succeeds().json();
    assert_eq!((history["builds"].as_array().unwrap().len(), &history["tests"][0]["state"]), (1, &"passing".into()));
}

#[test]
fn directories_of_two_commits_that_are_copied_over_one_another_are_not_green() {
    for (other, name) in [("SHARDYARD_COMMIT=two", "the commit two"), ("SHARDYARD_BUILD=6", "the build soc #6")] {
        let ci = project("a b", TWO_SHARDS).with("SHARDYARD_COMMIT", "one");
        ci.sh("export SHARDYARD_BUILD_DIR=1; shard-plan make; shard-plan run s-1").succeeds();
        ci.sh(&format!("export SHARDYARD_BUILD_DIR=2 {other}; shard-plan make; shard-plan run s-2; cp -R 1/. 2"))
            .succeeds();
        let report = ci.sh("timing-merge report --build-dir 2").fails_with(Exit::No);
        report.stdout_has(&format!("the results of {name} do not count"));
        ci.sh("shard-plan run s-2 --build-dir 2 && timing-merge report --build-dir 2").succeeds();
    }
}

#[test]
fn a_plan_of_one_job_runs_in_another_and_with_no_git() {
    let ci = project("a b", TWO_SHARDS).with("SHARDYARD_BUILD_DIR", "dir");
    ci.sh("SHARDYARD_COMMIT=one shard-plan make").succeeds();
    let ci = ci.in_build("farm", "99");
    ci.sh("shard-plan run s-1 && shard-plan make && shard-plan work").succeeds().never_says("warning");
    let report = report(&ci, Exit::Done);
    assert_eq!((report["build"].as_str(), report["commit"].as_str()), (Some("soc #7"), Some("one")));
}

#[test]
fn after_a_fix_rerun_is_refused_and_make_runs_every_test_of_the_new_commit() {
    let Some(ci) = checkout("a b c", TWO_SHARDS) else { return };
    commit(&ci, "touch fail.a");
    ci.sh("shard-plan make; shard-plan run --all").fails_with(Exit::No);
    ci.sh("touch source; shard-plan rerun --dry-run").succeeds();
    ci.sh("mv fail.a fail.b; shard-plan rerun").fails_with(Exit::BadInput).stderr_has("have been edited");
    commit(&ci, ":");
    ci.sh("shard-plan rerun").fails_with(Exit::BadInput).stderr_has("`shard-plan make` again");
    assert!(!ci.exists("root/builds/soc/7/reruns"));
    ci.sh("shard-plan make; shard-plan run --all").fails_with(Exit::No);
    assert_eq!(report(&ci, Exit::No)["failures"][0]["id"], "b");
}

#[test]
fn what_a_build_that_was_set_aside_has_staged_is_in_no_package() {
    let config = "[[stage]]\nname = 's'\nhandoff = { boards = ['A'] }\n\
                  after = 'touch $SHARDYARD_SHARD.bit; bitstream-handoff stage --board A $SHARDYARD_SHARD.bit'";
    let ci = project("a b", config);
    ci.sh("export SHARDYARD_COMMIT=one; shard-plan make --shards 2; shard-plan run --all").succeeds();
    ci.sh("export SHARDYARD_COMMIT=two; shard-plan make; shard-plan run --all; bitstream-handoff publish").succeeds();
    ci.sh("bitstream-handoff fetch --board A got >&2; ls got | grep bit").stdout_is("s-1.bit\n");
}

#[test]
fn a_make_that_cannot_list_the_tests_leaves_no_earlier_green() {
    let ci = project("a", "").with("SHARDYARD_BUILD", "");
    ci.sh("shard-plan make && shard-plan run --all && rm tests.txt").succeeds();
    ci.sh("shard-plan make --dry-run").fails_with(Exit::BadInput);
    ci.sh("shard-plan make --stage typo").fails_with(Exit::Usage);
    report(&ci, Exit::Done);
    ci.sh("shard-plan make").fails_with(Exit::BadInput);
    ci.sh("shard-plan run --all").fails_with(Exit::NotFound);
    ci.sh("timing-merge report").fails_with(Exit::NotFound);

    let ci = project("a", "").with("SHARDYARD_BUILD_DIR", "fixed");
    ci.sh("shard-plan make && shard-plan run --all && rm tests.txt; shard-plan make").fails_with(Exit::BadInput);
    report(&ci, Exit::Done);
    ci.sh("export SHARDYARD_BUILD=8; shard-plan make || timing-merge report").fails_with(Exit::NotFound);
}

#[test]
fn workers_may_be_the_cores_of_the_machine_that_plans() {
    let ci = project("a", "");
    let listing = ci.sh("shard-plan make --workers auto >&2; shard-plan list --json").succeeds().json();
    assert_eq!(listing["shards"][0]["workers"], std::thread::available_parallelism().unwrap().get());
    ci.sh("shard-plan make --workers many").fails_with(Exit::Usage).stderr_has("give a number, or auto");
}

#[test]
fn shards_that_agents_shared_have_no_time_of_their_own() {
    let ci = project("a b", TWO_SHARDS);
    ci.sh("shard-plan make && shard-plan work").succeeds();
    let json = report(&ci, Exit::Done);
    assert!(json["shards"][0]["seconds"].is_null() && json["agents"][0]["seconds"].is_number());
    ci.sh("timing-merge report").never_says("ACTUAL").never_says("PREDICTED").stdout_has("TIME");
}

#[test]
fn the_headline_has_the_reason_for_a_failure_outside_any_test() {
    let ci = project("a b", "[[stage]]\nname = 's'\nafter = 'exit 3'");
    ci.sh("shard-plan make; shard-plan run || timing-merge report | head -n 1")
        .stdout_has("FAILED: soc #7, 2 tests: 2 passed; s-1 failed: `after` exited with status 3");
}

#[test]
fn an_earlier_build_s_results_are_set_aside_also_when_warnings_are_not_logged() {
    let ci = super::project("a", "").with("SHARDYARD_BUILD_DIR", "kept").with("SHARDYARD_LOG", "error");
    ci.sh("shard-plan make; shard-plan run; timing-merge report").succeeds();
    let ci = ci.in_build("soc", "8");
    ci.sh("echo b >tests.txt; shard-plan make").succeeds();
    assert_eq!(super::shards(&ci), [["b"]]);
    assert_eq!(super::counts(&super::report(&ci, Exit::No)), [0, 0, 0, 0, 1]);
}
