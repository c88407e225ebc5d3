//! `shard-plan test`. `examples::desk` has it with real tools.

use common::Exit;
use serde_json::Value;

use crate::harness::terminal::{CTRL_C, Terminal};
use crate::harness::{Sandbox, wait_until};

/// A checkout in `work`, with no root. Each of `tests` is a script of its own name, and notes in `~/ran` that it ran.
fn project(tests: &str, stages: &str) -> Sandbox {
    let ci = Sandbox::new().with("SHARDYARD_ROOT", "");
    ci.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n");
    ci.script("bin/one-test", r#"echo "$SHARDYARD_TEST" >>~/ran; . "./$SHARDYARD_TEST""#);
    tests.split(' ').for_each(|test| ci.write(&format!("work/{test}"), "true\n"));
    ci.write("work/list", tests.replace(' ', "\n"));
    let stages = if stages.is_empty() { "[[stage]]\nname = 'sim'" } else { stages };
    let stages = stages.replace("[[stage]]", "[[stage]]\nignore = { paths = ['~/**'] }");
    let top = "name = 'soc'\nrunner = 'each'\ncollect = 'cat list'\ncommand = 'one-test'";
    ci.write("work/shardyard.toml", format!("{top}\n{stages}"));
    ci.sh("cd work; git init -qb main; git add .; git commit -qm first").succeeds();
    ci
}

/// In the order in which they began, since the last call.
fn ran(ci: &Sandbox) -> String {
    let ran = ci.lines("home/ran").join(" ");
    ci.write("home/ran", "");
    ran
}

#[track_caller]
fn report(ci: &Sandbox, words: &str, exit: Exit) -> Value {
    ci.sh(&format!("cd work; shard-plan test --workers 1 --format json {words}")).fails_with(exit).json()
}

#[test]
fn an_edit_runs_what_it_reaches_and_a_failure_goes_first() {
    let ci = project("a b c", "");
    assert_eq!(report(&ci, "", Exit::Done)["edited"], false);
    assert_eq!(ran(&ci).len(), 5);
    assert_eq!((&report(&ci, "", Exit::Done)["reused"], &*ran(&ci)), (&3.into(), ""));

    ci.sh("cd work; echo '[ ! -e new ] || cat new' >b; git commit -qam more; touch unread").succeeds();
    assert_eq!(report(&ci, "", Exit::Done)["edited"], false);
    assert_eq!((&report(&ci, "$(touch new)", Exit::Done)["edited"], &*ran(&ci)), (&true.into(), "b b"));
    ci.sh("cd work; rm new unread").succeeds();

    ci.write("work/c", "echo 'ERROR: the sum is 7'; false");
    for _ in 0..2 {
        let red = report(&ci, "", Exit::No);
        assert_eq!((&red["edited"], &red["failures"][0]["id"], &*ran(&ci)), (&true.into(), &"c".into(), "c"));
    }
    ci.sh("cd work; shard-plan why c").succeeds().stdout_has("c runs in sim-1");
    report(&ci, "--no-reuse", Exit::No);
    assert!(ran(&ci).starts_with("c "));

    ci.write("work/c", ": mended");
    for expected in ["c", ""] {
        report(&ci, "", Exit::Done);
        assert_eq!(ran(&ci), expected);
    }
    assert_eq!(ci.sh("cd work; git status --porcelain --ignored").stdout, " M c\n");
    assert_eq!(ci.sh("ls home/.cache/shardyard/builds/*").stdout.lines().count(), 5);
}

#[test]
fn a_committed_break_has_its_suspect() {
    let ci = project("a b", "");
    report(&ci, "", Exit::Done);
    ci.sh("cd work; echo false >a; git commit -qam break; echo : >b; git commit -qam other").succeeds();
    let suspects = &report(&ci, "", Exit::No)["failures"][0]["suspects"];
    assert_eq!((&suspects[0]["subject"], suspects.as_array().unwrap().len()), (&"break".into(), 1));
}

#[test]
fn a_pattern_chooses_tests_with_their_groups_and_all_that_they_need() {
    let stages = "[[stage]]\nname = 'synth'\nstep = 'echo synth >>~/ran; echo gates >netlist'\noutputs = ['netlist']\nreuse = false
        [[stage]]\nname = 'lint'\nstep = 'echo lint >>~/ran'\nreuse = false
        [[stage]]\nname = 'sim'\nneeds = ['synth']\nreuse = false\nshards = 3";
    let ci = project("fifo fifo2 uart setup", stages);
    ci.write("work/fifo", r#"grep -q gates "$SHARDYARD_INPUTS/synth-1/netlist""#);
    ci.write("work/list", "fifo\n{\"id\": \"fifo2\", \"pin\": 3}\n{\"id\": \"setup\", \"group\": \"g\"}\n{\"id\": \"uart\", \"group\": \"g\"}");
    let cases =
        [("fifo", "fifo synth"), ("if", "fifo fifo2 synth"), ("uar lint", "lint setup synth uart"), ("lint", "lint")];
    for (patterns, expected) in cases.into_iter().chain([("--stage sim", "fifo fifo2 setup synth uart")]) {
        report(&ci, patterns, Exit::Done);
        assert_eq!(super::sorted(ran(&ci).split(' ').map(str::to_owned).collect()).join(" "), expected, "{patterns}");
    }
    ci.sh("cd work; shard-plan test fifo uarts").fails_with(Exit::NotFound).stderr_has("did you mean uart?");
    ci.sh("cd work; shard-plan test --stage lint fifo").fails_with(Exit::NotFound);
    assert_eq!(ran(&ci), "");
}

#[test]
fn seeds_are_fixed_and_a_pattern_chooses_one_or_all() {
    let ci = project("a ab", "[[stage]]\nname = 'sim'\nseeds = 2");
    for (words, tests, reused) in [("a#2", 1, 0), ("a", 2, 1), ("", 4, 2), ("--seed 5 a", 2, 0)] {
        let report = report(&ci, words, Exit::Done);
        assert_eq!([&report["tests"], &report["reused"]], [tests, reused], "{words}");
    }
}

#[test]
fn it_reads_the_records_of_ci_and_writes_nothing_there() {
    let stages = "[[stage]]\nname = 'synth'\nstep = 'echo synth >>~/ran; cat a >netlist'\noutputs = ['netlist']\nreuse = true\naudit = 0
        [[stage]]\nname = 'sim'\nneeds = ['synth']\nreuse = true\naudit = 0\nhandoff = { boards = ['zcu'] }
        after = 'bitstream-handoff stage --board zcu netlist && bitstream-handoff publish'";
    let ci = project("a b", stages);
    let root = ci.path("root");
    let ci = ci.with("SHARDYARD_ROOT", root.to_str().unwrap()).in_build("nightly", "7");
    ci.write("work/shardyard.toml", ci.read("work/shardyard.toml").replace(" && bitstream-handoff publish", ""));
    ci.sh("cd work; shard-plan make; shard-plan run --all; timing-merge update; rm netlist; git checkout .").succeeds();
    let snapshot = || ci.sh("find root -printf '%p %T@ %s\\n' | sort").stdout;
    let (before, _) = (snapshot(), ran(&ci));

    assert_eq!((&report(&ci, "", Exit::Done)["reused"], &*ran(&ci)), (&2.into(), ""));
    assert_eq!(ci.read("work/netlist"), "true\n");
    ci.write("work/a", "cache-fetch get k ~/got -- sh -c 'echo made >\"$SHARDYARD_OUT\"'");
    report(&ci, "", Exit::Done);
    assert_eq!(ran(&ci), "synth a");
    ci.write("work/b", "false");
    report(&ci, "", Exit::No);
    assert_eq!(snapshot(), before);
    assert!(!ci.exists("home/.cache/shardyard/artifacts"));
}

/// Shell text for a test that runs until `~/go` is there.
const WAITS: &str = "touch ~/begun; while [ ! -e ~/go ]; do sleep 0.05; done";

#[test]
fn two_at_once_take_turns_and_status_shows_the_one_that_runs() {
    let ci = project("a b", "");
    ci.write("work/a", WAITS);
    let first = ci.start_sh("cd work; exec shard-plan test");
    ci.wait_for("home/begun");
    let second = ci.start_sh("cd work; exec shard-plan test --format json");
    second.wait_for_stderr("another `shard-plan test`");
    for root in ["", "root"] {
        let status = ci.sh(&format!("SHARDYARD_ROOT={root} timing-merge status --json")).json();
        assert!(status["builds"][0]["job"].as_str().unwrap().starts_with("desk.work."), "{status}");
    }
    ci.write("home/go", "");
    first.wait().succeeds();
    assert_eq!(second.wait().succeeds().json()["reused"], 2);
}

#[test]
fn one_that_is_killed_holds_up_no_other() {
    let ci = project("a", "");
    ci.write("work/a", WAITS);
    let killed = ci.start_sh("cd work; exec shard-plan test");
    ci.wait_for("home/begun");
    killed.signal_group("KILL");
    killed.wait();
    ci.write("home/go", "");
    assert_eq!(report(&ci, "", Exit::Done)["reused"], 0);
    assert_eq!(ci.sh("timing-merge status --json").json()["builds"], serde_json::json!([]));
}

#[test]
fn a_terminal_has_one_live_line_and_each_failure_at_once_and_ctrl_c_keeps_the_passes() {
    let ci = project("a b c", "").with("TERM", "xterm");
    ci.write("work/a", "echo chatter");
    ci.write("work/b", "echo 'ERROR: the sum is 7'; false");
    // It exits 0 when it is interrupted.
    ci.write("work/c", format!("trap 'exit 0' INT TERM; {WAITS}"));
    let Some(terminal) = Terminal::open(&ci) else { return };
    terminal.press("(cd work; exec shard-plan test --workers 3)\n");
    for text in
        ["\x1b[1;31mFAIL\x1b[0m b: ERROR: the sum is 7\r\n", "\r\x1b[K\x1b[?7l2 of 3 tests, 1 failed", "; running c"]
    {
        wait_until(&format!("the terminal shows {text:?}"), || terminal.screen().contains(text));
    }
    terminal.press(CTRL_C);
    assert_eq!(terminal.status_at(2), "130");
    assert!(!terminal.screen().contains("chatter"));
    assert_eq!(ci.sh("timing-merge status --json").json()["builds"], serde_json::json!([]));

    ci.sh(": >home/ran; touch home/go; rm status; echo true >work/b").succeeds();
    let before = terminal.screen().len();
    terminal.press("(cd work; NO_COLOR=1 exec shard-plan test --workers 1)\n");
    assert_eq!((&*terminal.status_at(4), &*ran(&ci)), ("0", "b c"));
    assert!(terminal.screen()[before..].contains("PASSED: ") && !terminal.screen()[before..].contains("\x1b[1;"));
}

#[test]
fn what_keeps_it_from_testing_is_said() {
    let ci = project("a", "");
    ci.sh("mkdir empty; cd empty; shard-plan test")
        .fails_with(Exit::NotFound)
        .stderr_has("test_*.py")
        .stderr_has("VUnit");
    ci.sh("cd work; shard-plan test --format pdf").fails_with(Exit::Usage);
    ci.write("work/a", "shard-plan test");
    ci.sh("cd work; shard-plan test").fails_with(Exit::No).stdout_has("would never end");
    ci.sh("cd work; sed -i '1i min_free = \"9000T\"' shardyard.toml; shard-plan test")
        .fails_with(Exit::Io)
        .stderr_has("min_free");
}

#[test]
fn pytest_without_xdist_still_uses_every_worker() {
    let Some(ci) = Sandbox::new().with_pytest("SHARDYARD_TEST_PYTHON") else { return };
    let ci = ci.with("PYTEST_PLUGINS", "");
    ci.write("work/test_it.py", "def test_a(): pass\ndef test_b(): pass\ndef test_other(): assert 0\n");
    let report = ci.sh("cd work; shard-plan test --workers 2 --format json test_a test_b").succeeds().json();
    assert_eq!([&report["shards"][0]["passed"], &report["shards"][1]["passed"], &report["tests"]], [1, 1, 2]);
}

#[test]
fn a_later_stage_finds_the_files_of_one_that_is_reused_unasked() {
    let stages = "[[stage]]\nname = 'gen'\n[[stage]]\nname = 'check'\nneeds = ['gen']\nstep = '! grep -q bad made'";
    let ci = project("a", stages);
    ci.write("work/a", "echo bad >made");
    report(&ci, "a", Exit::Done);
    ci.sh("cd work; rm made; mkdir below; cd below; shard-plan test").fails_with(Exit::No);
    assert_eq!(ran(&ci), "a");
}

#[test]
fn an_edit_while_it_runs_does_not_pass_for_the_commit() {
    let ci = project("a b", "");
    ci.sh("cd work; echo 'echo : >>b' >a; git commit -qam edits").succeeds();
    assert_eq!(report(&ci, "", Exit::Done)["edited"], true);
}

#[test]
fn cmake_tests_these_sources_as_they_are_now_and_overwrites_nobody_s_files() {
    let Some(ci) = ["cmake", "make"].into_iter().all(crate::harness::have).then(Sandbox::new) else { return };
    let tests = "file(GLOB all *.sh)\nforeach(it ${all})\nadd_test(NAME ${it} COMMAND sh ${it})\nendforeach()";
    let lists = format!("cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\ninclude(on.cmake)\n{tests}\n");
    for (name, text) in
        [("CMakeLists.txt", &*lists), ("on.cmake", "enable_testing()"), ("a.sh", ":"), ("build/Makefile", "mine")]
    {
        ci.write(&format!("work/hw/{name}"), text);
    }
    ci.sh("cd work; shard-plan test").succeeds().stdout_has("1 passed");
    assert_eq!(ci.read("work/hw/build/Makefile"), "mine");
    ci.sh("cp -a work copy; cd copy; echo false >hw/a.sh; shard-plan test").fails_with(Exit::No);
    ci.sh("cd copy; shard-plan test --runner ctest --target hw/cmake-build")
        .fails_with(Exit::BadInput)
        .stderr_has("is a copy");
    ci.sh("cd work; echo false >hw/b.sh; shard-plan test")
        .fails_with(Exit::No)
        .stdout_has("1 passed (1 reused), 1 failed");
}
