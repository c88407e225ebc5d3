//! What tests make hides no source, and keeps no fresh or kept checkout from reusing.

use common::Exit;

use super::inputs::sees;
use crate::harness::{Sandbox, have};
use crate::shard_plan::reuse_records::{build, reusing};

const MAKEFILE: &str = "out/sim: out/gen.v inc/c.vh\n\tcat $^ >$@\nout/gen.v: gen.sh\n\tmkdir -p out; sh gen.sh >$@\n";

fn with_makefile(keys: &str) -> Option<Sandbox> {
    let ci = have("make").then(|| reusing(keys))?;
    ci.write("Makefile", MAKEFILE);
    ci.write("gen.sh", "cat a.v");
    Some(ci)
}

#[test]
fn a_source_behind_an_incremental_make_counts_in_a_fresh_checkout_and_a_kept_one() {
    let Some(ci) = with_makefile("") else { return };
    ci.write("do.c", "make; cat out/sim; ls . out");
    assert_eq!(build(&ci, ""), "a b c");
    assert_eq!([build(&ci, ""), build(&ci, "rm -r out")], ["", ""]);
    assert_eq!([build(&ci, "echo 1 >inc/c.vh"), build(&ci, "echo 2 >inc/c.vh"), build(&ci, "")], ["c", "c", ""]);
    // make does not know that the generator reads this.
    assert_eq!(build(&ci, "echo 1 >a.v"), "a c");
    // That pass was of an old product, and says nothing of a new one.
    assert_eq!([build(&ci, ""), build(&ci, "rm -r out")], ["", "c"]);
}

#[test]
fn tests_that_share_one_build_are_all_reused_in_a_fresh_checkout_until_its_sources_change() {
    let Some(ci) = with_makefile("") else { return };
    ["a", "b", "c"].iter().for_each(|id| ci.write(&format!("do.{id}"), "[ -e out/sim ] || make; cat out/sim"));
    assert_eq!([build(&ci, ""), build(&ci, ""), build(&ci, "rm -r out")], ["a b c", "", ""]);
    assert_eq!(build(&ci, "echo 1 >a.v"), "a b c");
}

#[test]
fn a_product_of_an_earlier_test_stands_for_its_sources_and_for_that_test() {
    let ci = reusing("");
    ci.write("do.a", "cp a.v gen.v");
    ci.write("do.c", "cat gen.v");
    assert_eq!([build(&ci, ""), build(&ci, "echo 1 >a.v"), build(&ci, "rm gen.v")], ["a b c", "a c", ""]);
    assert_eq!(build(&ci, "printf 'b\nc\n' >tests.txt"), "c");
    ci.sh("SHARDYARD_BUILD=$(cat ~/number) timing-merge report").fails_with(Exit::No);
}

#[test]
fn a_stamp_is_a_product_too() {
    let ci = reusing("");
    ci.write("do.a", "touch stamp");
    ci.write("do.c", "[ -e stamp ]");
    assert_eq!([build(&ci, ""), build(&ci, "rm stamp")], ["a b c", ""]);
}

#[test]
fn a_product_of_a_test_that_is_not_watched_keeps_its_user_from_being_recorded() {
    let ci = reusing("");
    ci.write("tests.txt", "{\"id\": \"a\", \"watch\": false}\nc\n");
    ci.write("do.a", "sleep 0.05; cp a.v gen.v");
    ci.write("do.c", "cat gen.v");
    assert_eq!([build(&ci, ""), build(&ci, "echo 1 >a.v")], ["a c", "a c"]);
}

#[test]
fn a_file_that_a_need_rebuilds_counts_by_its_content() {
    let ci = reusing("needs = ['gen']\n[[stage]]\nname = 'gen'\nstep = 'head -1 source >inc/c.vh'");
    ci.write("do.c", "cat inc/c.vh");
    assert_eq!(
        [build(&ci, "echo 1 >source"), build(&ci, "echo 2 >>source"), build(&ci, "echo 2 >source")],
        ["a b c", "", "c"]
    );
}

#[test]
fn a_file_of_the_users_where_the_test_would_make_its_own_counts() {
    sees("", "[ -e golden ] || echo 1 >golden; cat golden", "echo 2 >golden");
    sees("", "[ -d golden ] || { mkdir golden; echo 1 >golden/1; }; cat golden/*", "touch golden/2");
    sees("", "find rtl -name '*.sv'; mkdir -p rtl/out; touch rtl/out/log", "touch rtl/out/mine.sv");
}

#[test]
fn its_own_product_of_other_inputs_is_not_taken_for_granted() {
    let ci = reusing("");
    ci.write("do.c", "[ -e cached ] || cp inc/c.vh cached; cat cached");
    assert_eq!([build(&ci, ""), build(&ci, "rm cached; echo 2 >inc/c.vh")], ["a b c", "c"]);
    assert_eq!(build(&ci, ": >inc/c.vh"), "c");
}

#[test]
fn a_directory_that_it_no_longer_makes_counts_as_it_is() {
    let ci = reusing("");
    ci.write("do.c", "mkdir -p out; echo 1 >out/log");
    assert_eq!([build(&ci, ""), build(&ci, "echo >>do.c"), build(&ci, "rm -r out")], ["a b c", "c", ""]);
    assert_eq!(build(&ci, "echo >>do.c"), "c");
    assert_eq!([build(&ci, "echo 'echo 1 >out/log' >do.c"), build(&ci, "rm -r out")], ["c", "c"]);
}

#[test]
fn a_test_is_not_reused_over_its_product_of_other_inputs_if_another_may_use_that() {
    let later_stage = "[[stage]]\nname = 'later'\nneeds = ['s']\nstep = 'cat prog'";
    for (keys, user) in [(later_stage, ":"), ("", "cat prog")] {
        let ci = reusing(keys);
        ci.write("do.a", "cat a.v >prog");
        ci.write("do.c", user);
        for version in ["1", "2", "3", "1"] {
            assert!(build(&ci, &format!("echo {version} >a.v")).starts_with('a'));
        }
        assert_eq!([ci.read("prog"), build(&ci, "")], ["1\n", ""]);
    }
}

#[test]
fn temporary_files_and_our_own_locks_and_cache_are_no_inputs() {
    let text = r#"dir=$(mktemp -d); cp inc/c.vh "$dir/a"; mv "$dir" "$dir.moved"; cat "$dir.moved"/*; rm -r "$dir.moved"
        echo 1 >"$SHARDYARD_LOGS/log"; nfs-lock ~/board cache-fetch get ip fetched -- sh -c 'echo 1 >"$SHARDYARD_OUT"'"#;
    sees("", text, "echo >inc/c.vh");
}
