//! Publishing in a build that has a plan.

use common::Exit;

use super::{files_in, sandbox};
use crate::harness::{Ran, Sandbox};

/// Two stages, for the boards A and B. Each test stages a file named after it, and then fails if it is told to.
fn project() -> Sandbox {
    let ci = sandbox();
    let stage = |board: &str| {
        format!("[[stage]]\nname = '{board}'\npaths = ['{board}*']\nshards = 2\nhandoff = {{ boards = ['{board}'] }}\n")
    };
    ci.write("shardyard.toml", format!("runner = 'each'\ncommand = './build'\n{}{}", stage("A"), stage("B")));
    ci.write("tests", "A1\nA2\nA3\nA4\nB1\nB2\n");
    ci.script(
        "build",
        r#"echo "$SHARDYARD_BUILD" > "$SHARDYARD_TEST"
        bitstream-handoff stage --board "${SHARDYARD_TEST%?}" "$SHARDYARD_TEST" && [ "$SHARDYARD_TEST" != "$FAILS" ]"#,
    );
    ci
}

fn in_build(ci: &Sandbox, build: u32, text: &str) -> Ran {
    ci.sh(&format!("export SHARDYARD_BUILD={build}; shard-plan make --tests tests; {text}"))
}

fn fetched(ci: &Sandbox, board: &str) -> String {
    ci.sh(&format!("bitstream-handoff fetch --board {board} got")).succeeds();
    files_in(&ci.path("got")).join(" ")
}

#[test]
fn a_board_whose_shard_failed_after_staging_is_not_published_until_a_rerun_passes() {
    let ci = project();
    in_build(&ci, 1, "shard-plan run --all; bitstream-handoff publish").succeeds();
    in_build(&ci, 2, "FAILS=A3 shard-plan run --all").fails_with(Exit::No);
    in_build(&ci, 2, "bitstream-handoff publish").fails_with(Exit::No).stderr_has("default/A is not published");
    ci.sh("bitstream-handoff resolve --board A").fails_with(Exit::Older).stdout_has("/soc/1/");
    ci.sh("bitstream-handoff resolve --board B").succeeds().stdout_has("/soc/2/");

    in_build(&ci, 2, "shard-plan rerun; shard-plan run --all; bitstream-handoff publish").succeeds();
    assert_eq!((fetched(&ci, "A"), ci.read("got/A1")), ("A1 A2 A3 A4".into(), "2\n".into()));
}

#[test]
fn a_board_waits_for_every_shard_that_feeds_it() {
    let ci = project();
    in_build(&ci, 1, "shard-plan run A-1; bitstream-handoff publish --board A").fails_with(Exit::No).stderr_has("A-2");
    in_build(&ci, 1, "shard-plan run A-2; bitstream-handoff publish --board A").succeeds();
    assert_eq!(fetched(&ci, "A"), "A1 A2 A3 A4");
}

#[test]
fn agents_that_share_the_work_make_one_whole_package() {
    let ci = project();
    let agents = "shard-plan work & a=$!; shard-plan work & b=$!; shard-plan work; wait $a; wait $b";
    in_build(&ci, 1, &format!("{agents}; bitstream-handoff publish")).succeeds();
    assert_eq!([fetched(&ci, "A"), fetched(&ci, "B")], ["A1 A2 A3 A4", "B1 B2"]);
}

#[test]
fn a_plan_that_has_ended_makes_a_package_old_though_publish_never_ran_and_it_is_pruned() {
    let ci = project();
    in_build(&ci, 1, "shard-plan run --all; bitstream-handoff publish").succeeds();
    in_build(&ci, 2, "shard-plan run A-1; bitstream-handoff resolve --board A").succeeds();
    in_build(&ci, 2, "shard-plan cancel; bitstream-handoff resolve --board A").fails_with(Exit::Older);
    ci.sh("prune --keep 0 --days 0 > /dev/null; ls root/builds/soc root/artifacts/ci_runs/soc | grep -x .")
        .stdout_is("1\n");
    ci.sh("bitstream-handoff resolve --board A").fails_with(Exit::Older).stderr_has("build 2");
}

#[test]
fn a_build_goes_whole_whichever_of_its_directories_records_its_end() {
    let ci = project();
    for build in 1..=12 {
        let end = if build % 2 == 0 { "shard-plan cancel" } else { "! bitstream-handoff publish" };
        in_build(&ci, build, &format!("shard-plan run A-1; {end}")).succeeds();
    }
    ci.sh("prune --keep 0 --days 0 >&2; find root/builds root/artifacts/ci_runs -path '*/soc/*'")
        .succeeds()
        .stdout_is("");
}

#[test]
fn what_shards_staged_is_not_published_without_their_plan() {
    let ci = project().with("SHARDYARD_BUILD_DIR", "artifact");
    in_build(&ci, 1, "FAILS=A1 shard-plan run --all").fails_with(Exit::No);
    ci.sh("SHARDYARD_BUILD_DIR= bitstream-handoff publish").fails_with(Exit::NotFound).stderr_has("--build-dir");
    ci.sh("SHARDYARD_BUILD_DIR= bitstream-handoff publish --build-dir artifact")
        .fails_with(Exit::No)
        .stdout_has("B.zip");
}

#[test]
fn a_planned_board_for_which_nothing_was_staged_is_an_error() {
    let ci = project();
    in_build(&ci, 1, "shard-plan run --all -- true; bitstream-handoff publish")
        .fails_with(Exit::NotFound)
        .stderr_has("default/A is not published")
        .stderr_has("default/B is not published");
}

#[test]
fn prune_leaves_a_build_that_has_passed_and_awaits_publish() {
    let ci = project();
    in_build(&ci, 1, "shard-plan run --all; prune --keep 0 --days 0; bitstream-handoff publish").succeeds();
    assert_eq!(fetched(&ci, "A"), "A1 A2 A3 A4");
}
