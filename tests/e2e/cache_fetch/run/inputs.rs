//! What a command depends on besides its files, and what keeps it from being remembered.

use super::{FIRST, RUN, checkouts, run};
use crate::harness::{Sandbox, have};

#[track_caller]
fn is_not_remembered(ci: &Sandbox, call: &str, why: &str) {
    for _ in 0..2 {
        ci.sh(&format!("cd a; {call}"))
            .succeeds()
            .stderr_has("running")
            .stderr_has("is not remembered")
            .stderr_has(why);
    }
}

#[test]
fn a_variable_counts_unless_it_is_ignored_and_the_option_is_named() {
    let ci = checkouts("cp src out");
    assert_eq!(run(&ci, "a", "export STAMP=1 BUILD_NUMBER=1"), FIRST);
    assert_eq!(run(&ci, "a", "export STAMP=1 BUILD_NUMBER=2"), "hit");
    assert!(run(&ci, "a", "export STAMP=2").contains("--ignore-env STAMP"));
    let ignoring = "cache-fetch run --ignore-env STAMP -- sh -e build.sh";
    ci.sh(&format!("cd a; STAMP=1 {ignoring} 2>&1; STAMP=2 {ignoring}")).stdout_has("running").stdout_has(FIRST);
    ci.sh(&format!("cd a; STAMP=3 {ignoring}")).succeeds().never_says("running");
    assert_eq!(run(&ci, "a", "export STAMP=1 SHARDYARD_NO_REUSE=1"), "SHARDYARD_NO_REUSE is set");
}

#[test]
fn standard_input_that_is_read_is_an_input_or_nothing_is_kept() {
    let ci = checkouts("cat >out");
    let out = |text: &str| {
        let ran = ci.sh(&format!("cd a; {text}; cat out")).succeeds();
        (ran.stdout, ran.stderr.contains("running"))
    };
    assert_eq!(out(&format!("{RUN} </dev/null")), (String::new(), true));
    assert_eq!(out(&format!("{RUN} <src")), ("1\n".to_owned(), true));
    assert_eq!(out(&format!("{{ {RUN}; cat; }} <src")), ("1\n".to_owned(), false));
    assert_eq!(out(&format!("echo 2 >other; {RUN} <other")), ("2\n".to_owned(), true));
    assert_eq!(out(&format!("{RUN} </dev/null")), (String::new(), false));
    for text in ["3", "4"] {
        assert_eq!(out(&format!("echo {text} | {RUN}")), (format!("{text}\n"), true));
    }
    for text in ["cat /dev/stdin", "exec 3<&0 </dev/null; cat <&3"] {
        is_not_remembered(&checkouts(text), &format!("echo 1 | {RUN}"), "reads its standard input");
    }
    is_not_remembered(&checkouts("read -r line"), &format!("seq 2 >two; {RUN} <two"), "a part of its standard input");
}

#[test]
fn standard_input_that_is_not_read_stays_for_the_caller() {
    let ci = checkouts("echo 1 | cat >out; read -r line <src");
    let ran = ci.sh(&format!("cd a; seq 3 | while read -r line; do {RUN}; echo $line; done")).stdout_is("1\n2\n3\n");
    assert_eq!(ran.stderr.matches("running").count(), 1, "{}", ran.stderr);
}

#[test]
fn a_descriptor_that_it_was_given_may_not_be_used() {
    is_not_remembered(&checkouts("echo 1 >&3"), &format!("{RUN} 3>log"), "uses the descriptor 3");
    is_not_remembered(&checkouts("cat /dev/fd/4"), &format!("echo 1 | {RUN} 4<&0 </dev/null"), "uses the descriptor 4");
    let ci = checkouts("cp src out");
    assert_eq!([run(&ci, "a", "exec 3>../log"), run(&ci, "a", "exec 3>../log")], [FIRST, "hit"]);
}

#[test]
fn a_change_that_cannot_be_put_back_is_named() {
    let cases = [
        ("date >~/journal", "it leaves a change in ~/journal, outside the checkout"),
        ("mkdir -p .git; date >.git/HEAD", "nothing is put into .git"),
        ("rm -f pipe; mkfifo pipe", "no file, directory or link"),
        ("echo 2 >linked", "has another name too"),
        ("sleep 5 >/dev/null 2>&1 &", "leaves a process running"),
    ];
    for (text, why) in cases {
        is_not_remembered(&checkouts(text), &format!("ln -f src linked; {RUN}"), why);
    }
    let ci = checkouts("date >~/journal; date >>~/.yosys_history; mkdir -p ~/.Xilinx; mktemp >/dev/null");
    let ran =
        ci.sh("cd a; for n in 1 2; do cache-fetch run --ignore-path '~/journal' -- sh -e build.sh; done").succeeds();
    assert_eq!(ran.stderr.matches("running").count(), 1, "{}", ran.stderr);
    is_not_remembered(&ci, "cache-fetch run -- sort -o \"$(mktemp -u)\" src", "outside the checkout");
}

#[test]
fn the_whole_checkout_cannot_be_ignored() {
    let ci = checkouts("");
    for pattern in ["'**'", "'*'", "\"$PWD\"", "\"${PWD%/*}/**\""] {
        let ran = ci.sh(&format!("cd a; cache-fetch run --ignore-path {pattern} -- true"));
        ran.fails_with(common::Exit::BadInput).stderr_has("cover the whole working directory");
    }
}

#[test]
fn a_command_that_a_watcher_hinders_still_succeeds() {
    if have("strace") {
        let ci = checkouts("strace -o /dev/null true; echo done");
        ci.sh(&format!("cd a; {RUN}")).succeeds().stderr_has("runs again unwatched").stdout_is("done\n");
        ci.sh(&format!("cd a; {RUN}")).succeeds().never_says("again").stdout_is("done\n");
    }
}

#[test]
fn inside_another_its_inputs_and_files_are_the_others_too_hit_or_miss() {
    let ci = checkouts("cat src parts/* >out; [ ! -e veto ]");
    let outer = format!("cache-fetch run -- sh -c '{RUN}; cp out final'");
    let runs = |dir: &str, first: &str| {
        let ran = ci.sh(&format!("cd {dir}; {first}; {outer} || :; cat final"));
        (ran.stderr.matches("running").count(), ran.stdout)
    };
    run(&ci, "a", "mkdir parts ../elsewhere/b/parts; touch parts/1 ../elsewhere/b/parts/1");
    assert_eq!([runs("a", "rm out"), runs("elsewhere/b", ":")], [(1, "1\n".to_owned()), (0, "1\n".to_owned())]);
    assert_eq!(ci.read("elsewhere/b/out"), "1\n");
    for edit in ["echo 2 >src", "echo 1 >src; touch parts/2", "rm parts/2; touch veto"] {
        assert_eq!(runs("a", edit).0, 2, "{edit}");
    }
}
