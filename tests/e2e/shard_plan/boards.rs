//! `by_tag`: in one stage, a failure on one board holds back no other.

use common::Exit;

use super::{planned, project, shards, sorted, take_ran};
use crate::harness::Sandbox;

fn inventory(tests: &[&str]) -> String {
    let line = |id: &&str| format!("{{\"id\": \"{id}\", \"tags\": [\"{}\"]}}\n", id[..1].to_uppercase());
    tests.iter().map(line).collect()
}

/// The test `a1` is tagged with the board `A`; `z1` with none.
fn sanity(tests: &[&str], count: usize) -> Sandbox {
    let config = format!(
        "[[stage]]\nname = 'sanity'\nshards = {count}\ncommand = 'build'\nafter = 'stage-own'\n\
         handoff = {{ boards = ['A', 'B', 'C', 'D'], by_tag = true }}"
    );
    let ci = planned(&inventory(tests), &config);
    ci.script(
        "bin/build",
        r#"mkdir -p "out/$SHARDYARD_SHARD"; echo bits >"out/$SHARDYARD_SHARD/$SHARDYARD_TEST"; one-test"#,
    );
    ci.script(
        "bin/stage-own",
        r#"for board in $SHARDYARD_BOARDS; do bitstream-handoff stage --board "$board" "out/$SHARDYARD_SHARD/."; done"#,
    );
    ci
}

/// Each published board with its files.
fn published(ci: &Sandbox) -> String {
    let list = "for b in A B C D; do if bitstream-handoff fetch --board $b got; then echo $b: $(ls got); fi; done";
    ci.sh(list).succeeds().stdout.trim().replace('\n', ", ")
}

#[test]
fn the_other_boards_are_published_whole_and_a_rerun_adds_only_the_failed_one() {
    for how in ["run --all", "work"] {
        let ci = sanity(&["a1", "a2", "a3", "b1", "b2", "c1", "d1"], 4);
        ci.sh(&format!("touch fail.b2; shard-plan {how}")).fails_with(Exit::No);
        ci.sh("bitstream-handoff publish").fails_with(Exit::No).stderr_has("default/B is not published");
        assert_eq!(published(&ci), "A: a1 a2 a3, C: c1, D: d1");
        take_ran(&ci);
        ci.sh(&format!("rm fail.b2; shard-plan rerun; shard-plan {how}; bitstream-handoff publish")).succeeds();
        assert_eq!((take_ran(&ci), published(&ci)), ("b1 b2".into(), "A: a1 a2 a3, B: b1 b2, C: c1, D: d1".into()));
    }
}

#[test]
fn a_test_of_no_board_holds_back_all_and_boards_that_share_a_shard_fall_together() {
    let ci = sanity(&["a1", "b1", "c1", "d1", "z1"], 5);
    ci.sh("touch fail.z1; shard-plan run --all").fails_with(Exit::No);
    ci.sh("bitstream-handoff publish").fails_with(Exit::No);
    assert_eq!(published(&ci), "");

    let ci = sanity(&["a1", "a2", "a3", "b1", "c1", "d1"], 2);
    assert_eq!(sorted(shards(&ci).into_iter().map(|tests| tests.concat()).collect()), ["a1a2a3", "b1c1d1"]);
    ci.sh("touch fail.c1; shard-plan run --all").fails_with(Exit::No);
    ci.sh("bitstream-handoff publish").fails_with(Exit::No);
    assert_eq!(published(&ci), "A: a1 a2 a3");
}

#[test]
fn a_failed_shard_holds_back_a_board_that_it_staged_for_without_the_tag() {
    let ci = sanity(&["a1", "b1", "c1", "d1"], 4);
    ci.sh(r#"echo '[ $SHARDYARD_TEST != b1 ] || { bitstream-handoff stage --board A tests.txt; false; }' >>bin/build"#)
        .succeeds();
    ci.sh("shard-plan run --all").fails_with(Exit::No);
    ci.sh("bitstream-handoff publish").fails_with(Exit::No);
    assert_eq!(published(&ci), "C: c1, D: d1");
}

#[test]
fn a_board_that_no_test_is_tagged_with_is_refused() {
    let config = "[[stage]]\nname = 'sanity'\nhandoff = { boards = ['A', 'U250'], by_tag = true }";
    let made = project(&inventory(&["a1", "b1"]), config).sh("shard-plan make").fails_with(Exit::BadInput);
    made.stderr_has("shardyard.toml:6: handoff: no test of the stage sanity has the tag U250");
}
