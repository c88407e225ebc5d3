//! What a hit puts back and prints.

use common::Exit;

use super::{FIRST, RUN, checkouts, run};
use crate::harness::have;

#[test]
fn a_hit_in_a_kept_checkout_a_fresh_one_and_another_puts_back_the_same() {
    let ci = checkouts(
        "mkdir -p out/empty; cp src out/bit; chmod 750 out/bit; ln -sf bit out/link; rm -f old; printf 'a\\0b'; echo said >&2",
    );
    let tree = |dir: &str| ci.sh(&format!("cd {dir}; find . -printf '%p %y %m %l\\n' | sort; cat out/bit")).stdout;
    assert_eq!(run(&ci, "a", "touch old ../elsewhere/b/old"), FIRST);
    let made = tree("a");
    assert_eq!(
        [run(&ci, "a", "touch old"), run(&ci, "a", "rm -r out; touch old"), run(&ci, "elsewhere/b", "")],
        ["hit"; 3]
    );
    assert_eq!([tree("a"), tree("elsewhere/b")], [&*made; 2]);
    let ran = ci.sh(&format!("cd a; touch old; {RUN}")).stdout_is("a\0b");
    assert_eq!(ran.stderr, "said\n");
}

#[test]
fn a_compiler_hits_over_what_other_runs_and_commands_have_left() {
    let ci = checkouts("cc -c x.c");
    let version = |number: u32| format!("echo 'int x = {number};' >x.c");
    assert_eq!(run(&ci, "a", &version(1)), FIRST);
    assert!(run(&ci, "elsewhere/b", &version(2)).starts_with("x.c changed"));
    assert_eq!([run(&ci, "a", &version(2)), run(&ci, "a", &version(1))], ["hit"; 2]);
    ci.sh("cp -r a copy; cp a/x.o first.o; cd a; cache-fetch run -- cc -g -c x.c").succeeds();
    assert_eq!(run(&ci, "copy", ""), "hit");
    run(&ci, "a", "");
    assert_eq!(run(&ci, "a", "cache-fetch run -- cc -g -c x.c"), "hit");
    ci.sh("cmp a/x.o first.o").succeeds();
}

#[test]
fn yosys_hits_although_a_new_file_lies_beside_its_sources() {
    if have("yosys") {
        let ci = checkouts("yosys -q -p 'synth; abc' -o top.json top.v");
        let design = "echo 'module top(input a, b, c, output y); assign y = a & b ^ c; endmodule' >top.v";
        assert_eq!([run(&ci, "a", design), run(&ci, "a", "touch top.asc")], [FIRST, "hit"]);
    }
}

#[test]
fn files_come_back_with_fresh_dates_in_their_order_and_linked_as_they_were() {
    let ci = checkouts("echo 1 >z; touch -d 2001-01-01 z; echo 2 >y; touch -d 2002-01-01 y; echo 3 >x; ln x w");
    assert_eq!([run(&ci, "a", ""), run(&ci, "elsewhere/b", "touch -d 2020-01-01 src")], [FIRST, "hit"]);
    ci.sh("cd elsewhere/b; [ z -nt src ]; [ y -nt z ]; [ x -nt y ]; [ x -ef w ]; [ $(stat -c %h x) = 2 ]").succeeds();
}

#[test]
fn what_holds_the_checkouts_path_is_put_back_only_there_but_printed_text_follows() {
    for text in ["pwd >where", "ln -s $PWD/src link", "printf '\\0%s' $PWD"] {
        let ci = checkouts(text);
        assert_eq!([run(&ci, "a", ""), run(&ci, "a", "rm -f where link")], [FIRST, "hit"]);
        assert!(run(&ci, "elsewhere/b", "").ends_with("/a, and is put back only there"), "{text}");
        assert_eq!(run(&ci, "a", "rm -f where link"), "hit");
    }
    let ci = checkouts("echo in $PWD/src");
    run(&ci, "a", "");
    ci.sh(&format!("cd elsewhere/b; {RUN}")).never_says("running").stdout_has("/elsewhere/b/src\n");
}

#[test]
fn a_file_that_it_adds_to_or_counts_in_is_an_input() {
    for text in ["echo more >>log", "n=$(cat log 2>/dev/null || :); echo \"$n.\" >log"] {
        let ci = checkouts(text);
        let sizes = [(); 3].map(|()| (run(&ci, "a", "") == "hit", ci.read("a/log").len()));
        assert!(sizes.is_sorted_by(|a, b| !b.0 && a.1 < b.1), "{text}: {sizes:?}");
        assert_eq!((run(&ci, "a", "rm log"), ci.read("a/log").len()), ("hit".to_owned(), sizes[0].1));
    }
}

#[test]
fn a_run_over_its_own_earlier_files_does_not_stand_for_a_fresh_one() {
    if !have("make") {
        return;
    }
    let ci = checkouts("make -rs");
    let makefile = "printf 'all: x.o y.o\\n%%.o: %%; cp $< $@\\n' >Makefile; echo 1 >x; echo 1 >y";
    run(&ci, "a", makefile);
    assert!(run(&ci, "a", "touch -d 2020-01-01 x x.o y.o; echo 2 >y") != "hit");
    run(&ci, "elsewhere/b", &format!("{makefile}; echo 2 >y"));
    assert_eq!([ci.read("elsewhere/b/x.o"), ci.read("elsewhere/b/y.o")], ["1\n", "2\n"]);
}

#[test]
fn a_run_that_found_its_directories_does_not_stand_for_one_that_makes_an_empty_one() {
    for (dirs, is_a_hit) in [("out", true), ("out logs", false)] {
        let ci = checkouts(&format!("mkdir -p {dirs}; cp src out/bit"));
        run(&ci, "a", "");
        run(&ci, "a", "echo 2 >src");
        assert_eq!(run(&ci, "elsewhere/b", "echo 2 >src") == "hit", is_a_hit, "{dirs}");
        ci.sh("diff -r a elsewhere/b").succeeds();
    }
}

#[test]
fn a_file_that_it_makes_and_removes_must_not_be_there() {
    let ci = checkouts("echo >busy; cp src out; rm busy");
    assert_eq!([run(&ci, "a", ""), run(&ci, "a", "")], [FIRST, "hit"]);
    assert!(run(&ci, "a", "touch busy").starts_with("busy is new"));
    assert!(!ci.exists("a/busy"));
}

#[test]
fn a_hit_leaves_no_file_of_another_run_that_the_command_would_have_cleared() {
    for clear in ["rm -rf out; mkdir out", "mkdir -p out; rm -f out/*"] {
        let ci = checkouts(&format!("{clear}; echo >out/$(cat src).bit"));
        run(&ci, "a", "");
        run(&ci, "elsewhere/b", "echo 2 >src");
        run(&ci, "a", "echo 2 >src");
        ci.sh("ls a/out").stdout_is("2.bit\n");
    }
}

#[test]
fn commands_that_share_a_directory_all_hit_and_see_each_others_new_files() {
    let ci = checkouts("mkdir -p gen; for name in $(cat src); do echo $name >gen/$name.v; done");
    let flow = format!("cd a; {RUN}; cache-fetch run -- sh -c 'mkdir -p gen; cat gen/*.v >all'; cat all");
    ci.sh(&flow).stdout_is("1\n");
    ci.sh(&flow).never_says("running");
    ci.sh(&format!("echo 1 2 >a/src; {flow}")).stdout_is("1\n2\n");
}

#[test]
fn only_a_success_is_kept_and_why_runs_nothing() {
    let ci = checkouts("cp src out; exit $(cat status)");
    let why = || ci.sh("cd a; cache-fetch run --why -- sh -e build.sh");
    for _ in 0..2 {
        assert_eq!(ci.sh(&format!("cd a; echo 7 >status; {RUN}")).stderr_has("running").code(), 7);
    }
    run(&ci, "a", "echo 0 >status");
    ci.sh("rm a/out").succeeds();
    why().succeeds().stdout_has("A hit");
    ci.write("a/src", "2");
    why().fails_with(Exit::No).stdout_has("src changed");
    assert!(!ci.exists("a/out"));
    ci.sh("cache-fetch run --").fails_with(Exit::Usage);
    assert_eq!(ci.sh("cache-fetch run -- no-such-tool").code(), 127);
}

#[test]
fn a_hit_on_the_trunks_files_starts_no_program_and_waits_for_no_disk() {
    if !have("strace") {
        return;
    }
    let ci = checkouts("cp src out").with("SHARDYARD_BRANCH", "main");
    run(&ci, "a", "");
    ci.sh(&format!("cd a; rm out; strace -f -qq -o ../calls -e signal=none -e execve,fsync,fdatasync {RUN}"))
        .succeeds();
    assert_eq!((ci.lines("calls").len(), ci.read("a/out")), (1, "1\n".to_owned()), "{}", ci.read("calls"));
}
