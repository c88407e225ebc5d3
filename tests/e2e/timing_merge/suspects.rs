//! Which commits a failure is blamed on.

use common::Exit;
use serde_json::{Value, json};

use crate::harness::Sandbox;
use crate::harness::builds::build_after;

const EACH: &str = "runner = 'each'\ncollect = 'cat tests.txt'\n[[stage]]\nname = 'sim'\ncommand = 'sh $SHARDYARD_TEST'\nreuse = true\naudit = 0\n";

/// A project in `repo/hw`, and `commit SUBJECT TEXT`, which commits what that shell text does.
fn project(configuration: &str, tests: &[(&str, &str)]) -> Sandbox {
    let ci = Sandbox::new();
    ci.script("bin/commit", "sh -ec \"$2\"; git add -A :/; git commit -q --allow-empty -m \"$1\"");
    ci.write("home/.gitconfig", "[user]\nname = a\nemail = a@example.com\n[diff]\nrelative = true\n");
    ci.write("repo/hw/shardyard.toml", configuration);
    ci.write("repo/hw/tests.txt", String::from_iter(tests.iter().map(|(name, _)| format!("{name}\n"))));
    tests.iter().for_each(|(name, text)| ci.write(&format!("repo/hw/{name}"), text));
    let files =
        "mkdir rtl ../ip; for f in rtl/fifo.v rtl/uart.v ../ip/ram.v; do echo ok >$f; done; echo gen >.gitignore";
    ci.sh(&format!("git init -q -b main repo; cd repo/hw; commit first '{files}'")).succeeds();
    ci
}

fn failure<'a>(report: &'a Value, id: &str) -> &'a Value {
    report["failures"].as_array().unwrap().iter().find(|it| it["id"] == id).unwrap_or_else(|| panic!("{report:#}"))
}

/// Each suspect's subject and files, or null.
fn suspects(report: &Value, id: &str) -> Value {
    let all = failure(report, id)["suspects"].as_array();
    all.map_or(Value::Null, |all| all.iter().map(|it| json!([it["subject"], it["files"]])).collect())
}

#[test]
fn a_failure_is_blamed_on_the_commits_that_changed_what_it_read() {
    let tests = [
        ("reads", "grep -q ok rtl/fifo.v"),
        ("seeks", "test ! -e override.v"),
        ("lists", "set -- rtl/*; test $# = 2"),
        ("renamed", "cat ../ip/ram.v"),
        ("includes", "! grep -q bad $(cat list) </dev/null"),
        ("built_outside", "cat rtl/fifo.v; grep -q ok ~/built"),
        ("prebuilt", "cat rtl/fifo.v; grep -q ok gen"),
    ];
    let ci = project(EACH, &tests);
    assert!(
        build_after(&ci, "repo/hw", "commit list 'touch list extra.v'; echo ok | tee gen >~/built").failed.is_empty()
    );
    // The trunk moves on, and passes on other inputs, while a branch breaks everything.
    assert!(build_after(&ci, "repo/hw", "git branch work; commit trunk 'echo ok too >rtl/fifo.v'").failed.is_empty());
    let commits = "git checkout -q work; echo bad | tee gen >~/built
        commit include 'echo extra.v >list'
        commit uart 'echo >>rtl/uart.v'
        git checkout -q -b side; commit 'fifo <b>' 'echo bad >rtl/fifo.v'; git checkout -q work
        commit extra 'echo bad >extra.v'
        git merge -q --no-edit side
        commit override 'touch override.v'
        commit add 'mkdir rtl/new; touch rtl/new/a.v'
        commit deeper 'touch rtl/new/b.v'
        commit rename 'git mv ../ip/ram.v ../ip/sram.v'";
    let report = build_after(&ci, "repo/hw", commits).report;
    let expected = json!([
        [["fifo <b>", ["rtl/fifo.v"]]],
        [["override", ["override.v"]]],
        [["add", ["rtl/new"]]],
        [["rename", ["../ip/ram.v"]]],
        [["extra", ["extra.v"]], ["include", ["list"]]],
        null,
        null
    ]);
    let all = |report: &Value| Value::from_iter(tests.map(|(id, _)| suspects(report, id)));
    assert_eq!(all(&report), expected);

    assert_eq!(failure(&report, "built_outside")["also_changed"], json!(["~/built"]));

    // Another machine has the build directory, a clone, and no root.
    let ci = ci.in_build("soc", "3");
    ci.sh("cp -r root/builds/soc/3 carried; git clone -q repo clone;").succeeds();
    ci.sh("git clone -q --depth 2 file://$PWD/repo shallow").succeeds();
    let ci = ci.with("SHARDYARD_ROOT", "");
    let report_in = |dir: &str, format: &str| {
        ci.sh(&format!("cd {dir}; timing-merge report --build-dir ../carried --format {format}")).fails_with(Exit::No)
    };
    assert_eq!(all(&report_in("clone", "json").json()), expected);
    let of_shallow = report_in("shallow", "json");
    assert_eq!(of_shallow.stderr, "");
    assert_eq!(all(&of_shallow.json()), Value::from_iter(tests.map(|_| Value::Null)));
    let commit = failure(&report, "reads")["suspects"][0]["commit"].as_str().unwrap();
    report_in("clone", "text")
        .stdout_has(&format!("of 9 commits, only {commit:.12} changed what it reads: rtl/fifo.v\n"));

    assert_eq!(failure(&report, "reads")["bisect"], Value::Null);
    let (bisect, culprit) =
        (&failure(&report, "includes")["bisect"], &failure(&report, "includes")["suspects"][0]["commit"]);
    let found = ci.sh(&format!("cd clone/hw; {}", bisect.as_str().unwrap())).succeeds();
    found.stdout_has(&format!("{} is the first bad commit", culprit.as_str().unwrap()));
}

#[test]
fn a_step_is_blamed_through_what_its_need_hands_over_and_an_edit_on_no_commit() {
    let stages = "[[stage]]\nname = 'synth'\nstep = 'cat rtl/fifo.v >gen'\noutputs = ['gen']\nreuse = true\naudit = 0\n\
                  [[stage]]\nname = 'pnr'\nneeds = ['synth']\nreuse = true\naudit = 0\n\
                  step = 'cat rtl/uart.v; ! grep bad $SHARDYARD_INPUTS/*/gen gen'\n";
    let ci = project(stages, &[]);
    let after = |edit: &str| build_after(&ci, "repo/hw", edit).report;
    after("");
    let report = after("commit fifo 'echo bad >rtl/fifo.v'; commit ram 'echo >>../ip/ram.v'");
    assert_eq!(suspects(&report, "pnr-1"), json!([["fifo", ["rtl/fifo.v"]]]));
    // The need is reused this time.
    let report = after("commit comment 'echo >>shardyard.toml'");
    assert_eq!(
        (&report["reused_tests"][0]["id"], suspects(&report, "pnr-1")),
        (&json!("synth"), json!([["fifo", ["rtl/fifo.v"]]]))
    );
    let report = after("commit command 'sed -i s/cat.rtl.uart/head\\ rtl\\\\/uart/ shardyard.toml'");
    assert_eq!(suspects(&report, "pnr-1")[0], json!(["command", ["shardyard.toml"]]));
    let at_desk = ci.sh("cd repo/hw; commit mend 'echo ok >rtl/fifo.v'; shard-plan test >&2
        commit again 'echo bad >rtl/fifo.v'; shard-plan test --format json");
    assert_eq!(suspects(&at_desk.fails_with(Exit::No).json(), "pnr-1"), json!([["again", ["rtl/fifo.v"]]]));
    assert_eq!(suspects(&after("echo bad too >rtl/fifo.v"), "pnr-1"), Value::Null);
}
