//! Whose package a board gets, when several branches publish under one job.

use common::Exit;

use super::RUNS;
use crate::harness::{Ran, Sandbox, have};

const PUBLISH: &str = "echo $SHARDYARD_BUILD >bit; bitstream-handoff stage --board A bit; bitstream-handoff publish";
const MERGE_REQUEST: &str = "GITLAB_CI=true CI_MERGE_REQUEST_IID=7 CI_MERGE_REQUEST_SOURCE_BRANCH_NAME";

/// Runs `text` in a build of the job `soc`, whose commit is the build's number 40 times. `variables` name the branch.
fn in_build(ci: &Sandbox, build: u32, variables: &str, text: &str) -> Ran {
    let commit = build.to_string().repeat(40);
    ci.sh(&format!("export SHARDYARD_JOB=soc SHARDYARD_BUILD={build} SHARDYARD_COMMIT={commit} {variables}; {text}"))
}

fn publish(ci: &Sandbox, build: u32, branch: &str) {
    in_build(ci, build, &format!("SHARDYARD_BRANCH={branch}"), PUBLISH).succeeds();
}

/// Prints the build whose bitstream the lab gets.
fn lab(ci: &Sandbox, flags: &str) -> Ran {
    ci.sh(&format!(
        "rm -rf got; bitstream-handoff fetch --job soc --board A {flags} got || s=$?; cat got/bit || :; exit $s"
    ))
}

#[test]
fn the_lab_gets_the_trunks_package_unless_it_chooses_a_branch_or_a_commit() {
    let ci = Sandbox::new();
    publish(&ci, 1, "main");
    publish(&ci, 2, "topic");
    in_build(&ci, 3, &format!("{MERGE_REQUEST}=main"), PUBLISH).succeeds();
    in_build(&ci, 4, &format!("{MERGE_REQUEST}=fix"), PUBLISH).succeeds();
    in_build(&ci, 5, "GITLAB_CI=true CI_COMMIT_TAG=v1 CI_COMMIT_REF_NAME=v1", PUBLISH).succeeds();
    in_build(&ci, 6, &format!("{MERGE_REQUEST}=topic"), PUBLISH).succeeds();
    let chosen =
        ["", "--branch main", "--branch topic", "--branch fix", "--branch v1", "--commit 3333333", "--build 6"];
    assert_eq!(chosen.map(|flags| lab(&ci, flags).succeeds().stdout).concat(), "1\n1\n2\n4\n5\n3\n6\n");
    for flags in ["--branch other", "--commit 7777777", "--branch main --commit 2222222", "--branch main --build 3"] {
        lab(&ci, flags).fails_with(Exit::NotFound).stdout_is("");
    }
    let listed = ci.sh("bitstream-handoff list --json").succeeds().json();
    let newest = listed["packages"].as_array().unwrap().iter().filter(|row| row["newest"] == true);
    assert_eq!(Vec::from_iter(newest.map(|row| &row["branch"])), ["main"]);
    ci.sh("bitstream-handoff list").stdout_has("main (pull request)");
}

#[test]
fn a_build_gets_its_own_branchs_package_and_never_the_trunks_in_its_place() {
    let (ci, resolve) = (Sandbox::new(), "bitstream-handoff resolve --board A");
    publish(&ci, 1, "topic");
    for build in [2, 3] {
        in_build(&ci, build, &format!("{MERGE_REQUEST}=main"), PUBLISH).succeeds();
    }
    publish(&ci, 4, "main");
    in_build(&ci, 5, "SHARDYARD_BRANCH=topic", resolve).succeeds().stdout_has("/soc/1/");
    in_build(&ci, 1, "", resolve).succeeds().stdout_has("/soc/1/");
    in_build(&ci, 2, &format!("{MERGE_REQUEST}=main"), resolve).succeeds().stdout_has("/soc/2/");
    in_build(&ci, 5, "SHARDYARD_BRANCH=new", resolve).fails_with(Exit::NotFound).stderr_has("--branch");
    let other_job = format!("SHARDYARD_JOB=lab {resolve} --job soc");
    in_build(&ci, 5, "SHARDYARD_BRANCH=topic", &other_job).succeeds().stdout_has("/soc/4/");
}

#[test]
fn only_a_build_of_its_own_branch_makes_a_package_old_and_prune_keeps_the_trunks() {
    let ci = Sandbox::new();
    ci.write("shardyard.toml", "[[stage]]\nname = 's'\nstep = 'false'\nhandoff.boards = ['A']");
    let fail = |build, branch: &str| {
        in_build(&ci, build, &format!("SHARDYARD_BRANCH={branch}"), "shard-plan make; ! shard-plan run --all")
            .succeeds()
    };
    publish(&ci, 1, "main");
    publish(&ci, 2, "main");
    (3..=6).for_each(|build| publish(&ci, build, "topic"));
    fail(7, "topic");
    for _ in ["before", "after"] {
        lab(&ci, "").succeeds().stdout_is("2\n");
        lab(&ci, "--branch topic").fails_with(Exit::Older).stdout_is("6\n");
        ci.sh("prune --keep 0 --days 0").succeeds();
    }
    ci.sh(&format!("ls {RUNS}/soc")).stdout_is("2\n6\n");
    fail(8, "main");
    lab(&ci, "").fails_with(Exit::Older).stderr_has("build 8");
}

#[test]
fn the_configured_trunk_counts_with_or_without_a_plan() {
    let ci = Sandbox::new();
    publish(&ci, 1, "dev");
    lab(&ci, "").fails_with(Exit::NotFound).stderr_has("\"dev\"").stderr_has("`trunk`");
    let stage = "[[stage]]\nname = 's'\nstep = 'echo $SHARDYARD_BUILD >bit; bitstream-handoff stage --board A bit'";
    ci.write("shardyard.toml", format!("trunk = 'dev'\n{stage}"));
    publish(&ci, 2, "dev");
    publish(&ci, 3, "main");
    lab(&ci, "").succeeds().stdout_is("2\n");
    in_build(
        &ci,
        4,
        "",
        "SHARDYARD_BRANCH=dev shard-plan make; cd home; shard-plan run --all; bitstream-handoff publish",
    )
    .succeeds();
    lab(&ci, "").succeeds().stdout_is("4\n");
}

#[test]
fn a_package_of_no_known_branch_serves_until_the_job_has_a_trunk() {
    let ci = Sandbox::new();
    publish(&ci, 1, "");
    in_build(&ci, 2, &format!("{MERGE_REQUEST}=fix"), PUBLISH).succeeds();
    lab(&ci, "").succeeds().stdout_is("1\n");
    publish(&ci, 3, "dev");
    lab(&ci, "").fails_with(Exit::Older).stdout_is("1\n");
    publish(&ci, 4, "main");
    lab(&ci, "").succeeds().stdout_is("4\n");
    publish(&ci, 5, "");
    lab(&ci, "").fails_with(Exit::Older).stdout_is("4\n");
}

#[test]
fn publish_knows_better_than_a_container_that_saw_only_the_checkout() {
    if !have("git") {
        return;
    }
    let ci = Sandbox::new();
    ci.sh("git init -q -b main; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m a").succeeds();
    publish(&ci, 1, "");
    in_build(&ci, 2, "", "bitstream-handoff stage --board A bit").succeeds();
    in_build(&ci, 2, &format!("{MERGE_REQUEST}=main"), "bitstream-handoff publish").succeeds();
    ci.sh("bitstream-handoff resolve --job soc --board A").succeeds().stdout_has("/soc/1/");
}

#[test]
fn finn_is_shown_only_the_trunk_or_the_one_branch_of_a_multibranch_job() {
    let ci = Sandbox::new();
    for (build, branch) in [(1, "main"), (2, "dev")] {
        in_build(&ci, build, &format!("SHARDYARD_JOB=hw/dev SHARDYARD_BRANCH={branch}"), PUBLISH).succeeds();
    }
    ci.sh(&format!("ls {RUNS}/hw_dev")).stdout_is("1\n");
    in_build(&ci, 3, "SHARDYARD_JOB= BUILD_TAG=j JOB_NAME=finn/dev BRANCH_NAME=dev", PUBLISH).succeeds();
    ci.sh(&format!("ls {RUNS}/finn_dev; bitstream-handoff fetch --job finn/dev --board A got"))
        .succeeds()
        .stdout_is("3\n");
}
