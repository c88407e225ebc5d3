//! A result belongs to one build and one commit.

use common::Exit;

use super::{counts, held, project, report, strings, take_ran};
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
fn outside_a_build_or_in_another_repository_another_commit_is_a_warning_and_is_counted() {
    for elsewhere in ["unset SHARDYARD_BUILD", "git remote set-url origin /srv/boards.git"] {
        let Some(ci) = checkout("a b", TWO_SHARDS) else { return };
        let ci = ci.with("SHARDYARD_BUILD_DIR", "dir");
        ci.sh("git remote add origin https://ci:secret@localhost/soc.git; shard-plan make; shard-plan run s-1")
            .succeeds();
        commit(&ci, ":");
        ci.sh(&format!("{elsewhere}; shard-plan run s-2")).succeeds().stderr_has("warning: the plan is of the commit");
        ci.sh("timing-merge report | head -n 1").stdout_has("1 test kept from another commit");
        ci.sh("grep -r secret dir").fails_with(Exit::No);
    }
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
fn after_a_fix_a_rerun_says_which_results_are_of_which_commit() {
    for how in ["run --all", "work"] {
        let Some(ci) = checkout("a b c", TWO_SHARDS) else { return };
        let broken = commit(&ci, "touch fail.a");
        ci.sh(&format!("shard-plan make; shard-plan {how}")).fails_with(Exit::No);
        let mended = commit(&ci, "rm fail.a");
        take_ran(&ci);
        ci.sh(&format!("shard-plan rerun && shard-plan make && shard-plan {how}")).succeeds();
        assert_eq!(take_ran(&ci), "a");
        let json = report(&ci, Exit::Done);
        assert_eq!(
            (counts(&json), json["fixed"].as_u64(), json["commit"].as_str()),
            ([3, 0, 0, 0, 0], Some(1), Some(&*mended))
        );
        let of =
            |at: usize| (json["commits"][at]["commit"].as_str().unwrap(), strings(&json["commits"][at]["tests"]).len());
        assert_eq!([of(0), of(1)], [(&*mended, 1), (&*broken, 2)]);
        ci.sh("timing-merge report | head -n 1").stdout_has("3 passed (1 fixed); 2 tests kept from another commit");
    }
}

#[test]
fn a_package_never_mixes_commits() {
    let stage = |name: &str, board: &str| {
        format!(
            "[[stage]]\nname = '{name}'\nhandoff = {{ boards = ['{board}'] }}\n\
             step = 'echo {name} >>ran; cp source {name}.bit; test ! -e fail.{name} && bitstream-handoff stage --board {board} {name}.bit'\n"
        )
    };
    let Some(ci) = checkout("", &[stage("x", "A"), stage("y", "A"), stage("z", "B")].concat()) else { return };
    commit(&ci, "touch fail.y");
    ci.sh("shard-plan make; shard-plan run --all").fails_with(Exit::No);
    commit(&ci, "rm fail.y");
    ci.sh("shard-plan rerun --stage y && shard-plan run y").succeeds();
    ci.sh("bitstream-handoff publish").fails_with(Exit::No).stderr_has("different commits");
    take_ran(&ci);
    ci.sh("shard-plan rerun && shard-plan run --all && bitstream-handoff publish").succeeds();
    assert_eq!(take_ran(&ci), "x");
    ci.sh("bitstream-handoff fetch --board A got && cmp got/x.bit source && cmp got/y.bit source").succeeds();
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
fn a_second_leg_of_a_matrix_is_warned_of() {
    for how in ["run", "work"] {
        let ci = project("a", "").with("GITLAB_CI", "true");
        let leg = |job: u32| ci.sh(&format!("export CI_JOB_ID={job}; shard-plan make; shard-plan {how}")).succeeds();
        leg(1).never_says("--platform");
        leg(1).never_says("--platform");
        leg(2).stderr_has("warning").stderr_has("--platform");
    }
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
fn a_second_make_says_what_of_it_is_not_taken() {
    let ci = project("a b", "");
    ci.sh("shard-plan make && shard-plan make").succeeds().never_says("warning");
    ci.sh("shard-plan make --command false --shards 2").succeeds().stderr_has("keeps the first plan's command, shards");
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
