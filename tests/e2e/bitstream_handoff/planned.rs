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

/// The steps `x` and `y` feed the board A, each in a set of its name and on the platform given. `x` alone feeds B.
fn two_feeders(platforms: [&str; 2]) -> Sandbox {
    let ci = sandbox();
    let stage = |name: &str, platform: &str, boards: &[&str]| {
        let step =
            format!("touch {name}; for b in {}; do bitstream-handoff stage --board $b {name}; done", boards.join(" "));
        format!(
            "[[stage]]\nname = '{name}'\nsets = ['{name}']\nplatform = '{platform}'\nstep = '{step}'\nhandoff.boards = {boards:?}\n"
        )
    };
    ci.write("shardyard.toml", stage("x", platforms[0], &["A", "B"]) + &stage("y", platforms[1], &["A"]));
    ci
}

#[test]
fn a_board_waits_for_a_platform_that_is_not_planned_yet() {
    let ci = two_feeders(["p", "q"]);
    ci.sh("shard-plan make --platform p; shard-plan run x-1").succeeds();
    ci.sh("bitstream-handoff publish").fails_with(Exit::No).stderr_has("the stage y (platform q)").stdout_has("B.zip");
    ci.sh("bitstream-handoff publish --board A").fails_with(Exit::No);
    ci.sh("bitstream-handoff resolve --board A").fails_with(Exit::NotFound);
    ci.sh("shard-plan make --platform q; shard-plan run y-1; bitstream-handoff publish").succeeds();
    assert_eq!(fetched(&ci, "A"), "x y");
}

#[test]
fn only_a_set_may_leave_out_a_stage_that_feeds_a_board() {
    for platforms in [["p", "p"], ["p", "q"]] {
        let ci = two_feeders(platforms);
        ci.sh("shard-plan make --stage x; shard-plan run --all").succeeds();
        ci.sh("bitstream-handoff publish").fails_with(Exit::No).stderr_has("the stage y");
        ci.sh("bitstream-handoff resolve --board A").fails_with(Exit::NotFound);
        ci.sh("export SHARDYARD_BUILD=2; shard-plan make --set x; shard-plan run --all; bitstream-handoff publish")
            .succeeds();
        assert_eq!(fetched(&ci, "A"), "x");
    }
}

#[test]
fn a_board_or_a_kind_that_is_no_name_is_refused_at_once() {
    let ci = sandbox();
    for handoff in ["boards = ['A', 'Pynq Z1']", "kind = 'Pynq Z1', boards = ['A']"] {
        ci.write("shardyard.toml", format!("[[stage]]\nname = 'a'\nstep = 'true'\nhandoff = {{ {handoff} }}"));
        for command in ["shard-plan check", "shard-plan make"] {
            let ran = ci.sh(command).fails_with(Exit::BadInput).stderr_has("shardyard.toml:4: ");
            ran.stderr_has("\"Pynq Z1\" is not a name").never_says("names no boards");
        }
    }
}

#[test]
fn a_stored_plan_with_a_board_or_a_kind_that_is_no_name_hides_no_package() {
    for (name, exit) in [("B", Exit::Older), ("default", Exit::Done)] {
        let ci = project();
        in_build(&ci, 1, "shard-plan run --all; bitstream-handoff publish").succeeds();
        in_build(&ci, 2, "shard-plan cancel").succeeds();
        let path = "root/builds/soc/2/plans/default.json";
        let (plan, field) = (ci.read(path), if name == "B" { r#""boards":["# } else { r#""kind":"# });
        let spoilt = plan.replace(&format!("{field}\"{name}\""), &format!("{field}\"Pynq Z1\""));
        assert_ne!(spoilt, plan);
        ci.write(path, spoilt);
        ci.sh("bitstream-handoff resolve --board A").fails_with(exit).stdout_has("/soc/1/");
    }
}

#[test]
fn a_build_stays_until_prune_can_record_that_it_makes_a_package_old() {
    let ci = project();
    in_build(&ci, 1, "shard-plan run --all; bitstream-handoff publish").succeeds();
    for build in [2, 3] {
        in_build(&ci, build, "shard-plan run A-1; shard-plan cancel").succeeds();
    }
    let note = "root/artifacts/ci_runs/soc/1/zips/default/A.zip.OUTDATED";
    ci.sh(&format!("mkdir {note}; prune --keep 0 --days 0")).fails_with(Exit::Io).stderr_has("build 3 of soc stays");
    ci.sh(&format!("rmdir {note}; ls root/builds/soc")).stdout_is("3\n");
    ci.sh("bitstream-handoff resolve --board A").fails_with(Exit::Older).stderr_has("build 3");
    ci.sh("prune --keep 0 --days 0").succeeds();
    assert!(!ci.exists("root/builds/soc/3"));
    ci.sh("bitstream-handoff resolve --board A").fails_with(Exit::Older).stderr_has("build 3");
}

/// As [`project`], with no `handoff`.
fn undeclared() -> Sandbox {
    let ci = project();
    ci.sh("sed -i /handoff/d shardyard.toml").succeeds();
    ci
}

#[test]
fn without_handoff_a_shard_that_fails_after_staging_is_refused_and_its_rerun_adds_up() {
    let ci = undeclared();
    in_build(&ci, 1, "FAILS=A3 shard-plan run --all").fails_with(Exit::No);
    ci.sh("bitstream-handoff publish").fails_with(Exit::No).stderr_has("default/A is not").stdout_has("B.zip");
    ci.sh("bitstream-handoff resolve --board A").fails_with(Exit::NotFound);
    ci.sh("shard-plan rerun; shard-plan run --all; bitstream-handoff publish").succeeds();
    assert_eq!(fetched(&ci, "A"), "A1 A2 A3 A4");
}

#[test]
fn without_handoff_a_board_waits_for_the_whole_stage_that_staged_for_it() {
    let ci = undeclared();
    in_build(&ci, 1, "shard-plan run A-1; bitstream-handoff publish").fails_with(Exit::No).stderr_has("A-2");
    ci.sh("shard-plan work; bitstream-handoff publish").succeeds();
    assert_eq!([fetched(&ci, "A"), fetched(&ci, "B")], ["A1 A2 A3 A4", "B1 B2"]);
}

#[test]
fn a_step_may_publish_what_it_staged_but_its_cleanup_may_not_after_a_failure() {
    let ci = sandbox();
    let stage = "[[stage]]\nname = 's'\nstep = 'touch bit; bitstream-handoff stage --board A bit";
    ci.write("shardyard.toml", format!("{stage}; false'\ncleanup = 'bitstream-handoff publish'"));
    ci.sh("shard-plan make; shard-plan run --all").fails_with(Exit::No);
    ci.sh("bitstream-handoff resolve --board A").fails_with(Exit::NotFound);
    ci.write("shardyard.toml", format!("{stage}; bitstream-handoff publish'"));
    ci.sh("export SHARDYARD_BUILD=2; shard-plan make; shard-plan run --all").succeeds();
    assert_eq!(fetched(&ci, "A"), "bit");
}

#[test]
fn a_stage_that_names_a_board_and_stages_nothing_leaves_no_half_package() {
    let ci = two_feeders(["p", "p"]);
    ci.sh("sed -i 's/touch y/mkdir y/' shardyard.toml; shard-plan make; shard-plan run --all").succeeds();
    ci.sh("bitstream-handoff publish").fails_with(Exit::NotFound).stderr_has("the stage y").stdout_has("B.zip");
    ci.sh("bitstream-handoff resolve --board A").fails_with(Exit::NotFound);
}

#[test]
fn with_no_answer_from_shard_plan_nothing_is_published_served_or_pruned() {
    let ci = project();
    in_build(&ci, 1, "shard-plan run --all; bitstream-handoff publish").succeeds();
    in_build(&ci, 2, "shard-plan run --all").succeeds();
    ci.sh(r#"mkdir apart; cp "$(command -v prune)" "$(command -v bitstream-handoff)" apart"#).succeeds();
    let stored = || [files_in(&ci.path("root/builds/soc/2")), files_in(&ci.path("root/artifacts/ci_runs/soc/2"))];
    let before = stored();
    for stand_in in [None, Some("exit 64"), Some("true"), Some("kill -9 $$"), Some(r#"echo '{"version":99}'"#)] {
        if let Some(text) = stand_in {
            ci.script("apart/shard-plan", text);
        }
        for action in ["publish", "resolve --board A"] {
            let ran = ci.sh(&format!("PATH=/nowhere SHARDYARD_BUILD=2 apart/bitstream-handoff {action}"));
            ran.fails_with(Exit::Unavailable).stderr_has("put shard-plan");
        }
        ci.sh("PATH=/nowhere apart/prune --keep 0 --days 0").fails_with(Exit::Io).stderr_has("put shard-plan");
        assert_eq!(stored(), before, "{stand_in:?}");
    }
    in_build(&ci, 2, "rm apart/shard-plan; apart/bitstream-handoff publish").succeeds();
}

#[test]
fn a_build_that_was_seen_to_have_ended_is_unfinished_again_after_a_rerun() {
    let ci = project();
    in_build(&ci, 1, "shard-plan run --all; bitstream-handoff publish").succeeds();
    in_build(&ci, 2, "FAILS=A3 shard-plan run --all").fails_with(Exit::No);
    in_build(&ci, 2, "shard-plan progress").succeeds().stdout_has(r#""has_ended":true"#);
    in_build(&ci, 2, "shard-plan rerun; shard-plan progress").succeeds().stdout_has(r#""has_ended":false"#);
    ci.sh("prune --keep 0 --days 0; test -d root/builds/soc/2").succeeds();
    in_build(&ci, 2, "shard-plan run --all; bitstream-handoff publish").succeeds();
}
