//! `update` and `show` on reports.

use common::Exit;
use serde_json::json;

use super::{case, estimates, learn, passes, suite};
use crate::harness::{Random, Sandbox};

const HISTORY: &str = "root/timings/default.json";

#[test]
fn each_shard_adds_its_share_and_an_absent_test_keeps_its_time() {
    let ci = Sandbox::new();
    assert_eq!(estimates(&ci, ""), json!({}));
    ci.write("out/1/r.xml", passes(&[("m::a", 1.5)]));
    ci.write("out/2/r.xml", passes(&[("m::b", 90.0)]));
    ci.write("out/coverage.xml", "<coverage/>");
    ci.sh("timing-merge update out").succeeds().stderr_has("2 times from 2 reports").stderr_has("coverage.xml");
    learn(&ci, &passes(&[("n::c[1]", 0.25)]));
    assert_eq!(estimates(&ci, ""), json!({"m::a": 1.5, "m::b": 90.0, "n::c[1]": 0.25}));
    ci.sh("timing-merge show 'm::*'").succeeds().stdout_is("  1m30s  m::b\n   1.5s  m::a\n");
    assert_eq!(estimates(&ci, "'n::c[1]'"), json!({"n::c[1]": 0.25}));
}

#[test]
fn one_outlier_changes_nothing_and_a_lasting_change_is_learned_within_three_runs() {
    let ci = Sandbox::new();
    for (seconds, expected) in [(10.0, 10.0), (300.0, 10.0), (10.0, 10.0), (10.0, 10.0), (40.0, 10.0), (40.0, 40.0)] {
        learn(&ci, &passes(&[("m::a", seconds)]));
        assert_eq!(estimates(&ci, ""), json!({"m::a": expected}));
    }
}

#[test]
fn the_same_report_counts_once_under_any_name() {
    let ci = Sandbox::new();
    learn(&ci, &passes(&[("m::a", 10.0)]));
    ci.write("slow.xml", passes(&[("m::a", 300.0)]));
    ci.sh("timing-merge update slow.xml; cp slow.xml copy.xml").succeeds();
    let before = ci.read(HISTORY);
    ci.sh("timing-merge update copy.xml; cat slow.xml | timing-merge update -")
        .succeeds()
        .stderr_has("already counted");
    assert_eq!((ci.read(HISTORY), estimates(&ci, "")), (before, json!({"m::a": 10.0})));
}

#[test]
fn skips_crashes_early_failures_and_missing_times_teach_nothing_false() {
    let ci = Sandbox::new();
    learn(&ci, &passes(&[("m::a", 60.0), ("m::b", 60.0), ("m::c", 60.0), ("m::d", 60.0)]));
    let untimed = "<testcase classname='m' name='d'/>".to_owned();
    let bad =
        [case("m::a", 0.0, "<skipped/>"), case("m::b", 0.1, "<error/>"), case("m::c", 0.2, "<failure/>"), untimed];
    (0..3).for_each(|_| learn(&ci, &suite(&bad)));
    assert_eq!(estimates(&ci, ""), json!({"m::a": 60.0, "m::b": 60.0, "m::c": 60.0, "m::d": 60.0}));
}

#[test]
fn a_test_has_one_key_in_every_spelling_and_with_or_without_its_group() {
    let ci = Sandbox::new();
    learn(&ci, &passes(&[("t.test_a.A::x[1]@bnn", 4.0)]));
    ci.write("durations", r#"{"t/test_a.py::A::x[1]": 5}"#);
    ci.sh("timing-merge update durations").succeeds();
    assert_eq!(estimates(&ci, ""), json!({"t/test_a.py::A::x[1]": 4.5}));
}

#[test]
fn planning_finds_times_by_class_and_says_what_did_not_match() {
    let ci = Sandbox::new();
    learn(&ci, &passes(&[("t.test_a::x", 7.0), ("j.Outer$Inner::y", 2.0), ("j.Outer::z", 3.0), ("old::gone", 1.0)]));
    ci.write("tests.txt", "t/test_a.py::x\nj.Outer\nbrand::new\n");
    let made = ci.sh("shard-plan make --tests tests.txt --shards 3").succeeds();
    let said = format!("{}{}", made.stdout, made.stderr);
    assert!(["2 of 3", "brand::new", "old::gone"].iter().all(|part| said.contains(part)), "{said}");
    let plan = ci.sh("shard-plan list --json").succeeds().json();
    let seconds =
        |id| &plan["shards"].as_array().unwrap().iter().find(|shard| shard["tests"][0] == id).unwrap()["seconds"];
    assert_eq!((seconds("t/test_a.py::x"), seconds("j.Outer")), (&json!(7.0), &json!(5.0)));
}

#[test]
fn platforms_and_pipelines_have_their_own_times_and_branches_share_them() {
    let ci = Sandbox::new().with("BUILD_TAG", "x").with("BUILD_NUMBER", "1");
    let ci = ci.with("JOB_NAME", "hw/soc/main").with("BRANCH_NAME", "main");
    learn(&ci, &passes(&[("m::a", 1.0), ("m::b", 2.0)]));
    ci.write("fpga.xml", passes(&[("m::a", 50.0)]));
    ci.sh("timing-merge update --platform fpga fpga.xml").succeeds();
    let ci = ci.with("JOB_NAME", "hw/soc/PR-7").with("BRANCH_NAME", "PR-7");
    assert_eq!(estimates(&ci, ""), json!({"m::a": 1.0, "m::b": 2.0}));
    assert_eq!(estimates(&ci, "--platform fpga"), json!({"m::a": 50.0, "m::b": 2.0}));
    ci.write("shardyard.toml", "name = \"other\"\n");
    assert_eq!(estimates(&ci, ""), json!({}));
    assert_eq!(estimates(&ci, "--name hw/soc")["m::a"], 1.0);
}

#[test]
fn bad_input_is_named_and_leaves_the_history_untouched() {
    let ci = Sandbox::new();
    learn(&ci, &passes(&[("m::a", 1.0)]));
    ci.write("good.xml", passes(&[("m::b", 1.0)]));
    let before = ci.read(HISTORY);
    for (content, complaint) in [
        ("{\"a\": -1.0}".to_owned(), "-1.0 is not a possible time"),
        ("{\"a\": 1,\n\"b\": NaN}".to_owned(), "bad:2: a time is not a finite number"),
        ("{\"a\": \"slow\"}".to_owned(), "bad:1: "),
        ("{\"a\": 1".to_owned(), "not valid JSON"),
        ("<html>502 Bad Gateway</html>".to_owned(), "not a JUnit report"),
        ("all tests passed\n".to_owned(), "not a JUnit report"),
        (String::new(), "not a JUnit report"),
    ] {
        ci.write("bad", content);
        ci.sh("timing-merge update good.xml bad").fails_with(Exit::BadInput).stderr_has(complaint);
    }
    ci.sh("timing-merge update good.xml absent.xml").fails_with(Exit::NotFound).stderr_has("absent.xml");
    ci.sh("timing-merge update good.xml home").fails_with(Exit::NotFound).stderr_has("no JUnit report");
    ci.sh("timing-merge update").fails_with(Exit::NotFound).stderr_has("no plan");
    assert_eq!(ci.read(HISTORY), before);
}

#[test]
fn an_impossible_time_in_a_report_is_named_and_not_learned() {
    for (seconds, complaint) in [(-1.0, "r.xml:3: -1.0 is not a possible"), (f64::INFINITY, "r.xml:3: inf is not a")] {
        let ci = Sandbox::new();
        ci.write("r.xml", passes(&[("m::a", seconds), ("m::b", 2.0)]));
        ci.sh("timing-merge update r.xml").succeeds().stderr_has(complaint);
        assert_eq!(estimates(&ci, ""), json!({"m::b": 2.0}));
    }
}

#[test]
fn a_truncated_report_teaches_its_whole_cases_with_a_warning() {
    let (ci, report) = (Sandbox::new(), passes(&[("m::a", 1.0), ("m::b", 2.0)]));
    ci.write("cut.xml", &report[..report.rfind("</testcase>").unwrap()]);
    ci.sh("timing-merge update cut.xml").succeeds().stderr_has("truncated");
    assert_eq!(estimates(&ci, ""), json!({"m::a": 1.0}));
}

#[test]
fn a_damaged_history_is_set_aside_and_planning_goes_on() {
    let ci = Sandbox::new();
    ci.write("tests.txt", "a\n");
    for (damage, copy) in [(&b"{\"version\":1,\"sec"[..], "damaged"), (b"\0\xff\0", "damaged-2"), (b"[7]", "damaged-3")]
    {
        ci.write(HISTORY, damage);
        ci.sh("shard-plan make --tests tests.txt").succeeds().stderr_has("warning");
        ci.write("r.xml", passes(&[("m::a", 1.0)]));
        ci.sh("timing-merge update r.xml").succeeds().stderr_has("set aside");
        assert_eq!(std::fs::read(ci.path(&format!("{HISTORY}.{copy}"))).unwrap(), damage);
        assert_eq!(estimates(&ci, ""), json!({"m::a": 1.0}));
    }
}

#[test]
fn a_newer_history_and_a_file_named_by_mistake_are_never_overwritten() {
    let ci = Sandbox::new();
    ci.write("r.xml", passes(&[("m::a", 1.0)]));
    let (newer, report) = ("{\"version\":2,\"sections\":7}", ci.read("r.xml"));
    for (path, option, content) in [
        (HISTORY, "", newer),
        ("f", "--timings f", newer),
        ("f", "--timings f", "{\"name\": \"package\"}"),
        ("f", "--timings f", &report),
    ] {
        ci.write(path, content);
        ci.sh(&format!("timing-merge update {option} r.xml")).fails_with(Exit::BadInput);
        assert_eq!(ci.read(path), content);
    }
}

#[test]
fn a_history_of_the_first_version_is_read() {
    let ci = Sandbox::new();
    let tests = r#""a":[1.0,1.2],"b":{"seconds":[3.0],"provisional":true,"missed":2,"idle":1,"file":"b.js"}"#;
    ci.write(
        HISTORY,
        format!(r#"{{"version":1,"sections":{{"default":{{"day":1,"reports":[],"tests":{{{tests}}}}}}}}}"#),
    );
    assert_eq!(estimates(&ci, ""), json!({"a": 1.1, "b": 3.0}));
}

#[test]
fn another_tool_s_file_is_adopted_through_a_link_and_a_copy_is_kept() {
    let (ci, original) = (Sandbox::new().with("SHARDYARD_ROOT", "/nonexistent"), r#"{"t/a.py::x": 3.5}"#);
    ci.write("ci/.test_durations", original);
    ci.write("r.xml", passes(&[("t.a::y", 1.0)]));
    ci.sh("ln -s ci/.test_durations link; timing-merge update --timings link r.xml; test -L link").succeeds();
    assert_eq!(estimates(&ci, "--timings link"), json!({"t/a.py::x": 3.5, "t.a::y": 1.0}));
    assert_eq!(ci.read("ci/.test_durations.original"), original);
    ci.sh("ls -A ci").stdout_is(".test_durations\n.test_durations.original\n");
    ci.sh("timing-merge update r.xml").fails_with(Exit::Unavailable);
}

#[test]
fn finn_s_files_and_other_histories_are_learned() {
    let ci = Sandbox::new();
    ci.write("master.json", r#"{"schema_version": 1, "groups": {"bnn": {"samples": [600, 9000, 600]}}}"#);
    ci.write("reports/s_1.timings.json", r#"{"groups": [{"name": "cnv", "seconds": 70.5, "count": 9}]}"#);
    ci.sh("timing-merge update --timings h.json master.json reports; timing-merge update h.json").succeeds();
    assert_eq!(estimates(&ci, ""), json!({"bnn": 600.0, "cnv": 70.5}));
}

#[test]
fn thirty_two_updates_at_once_lose_no_sample() {
    for option in ["", "--timings shared.json"] {
        let ci = Sandbox::new();
        // Each test gets one sample from each of four updates, and its estimate is their mean.
        let seconds = |number: usize| 100.0 + [0.0, 1.0, 4.0, 15.0][number / 8];
        (0..32).for_each(|n| ci.write(&format!("{n}.xml"), passes(&[(&format!("m::t{}", n % 8), seconds(n))])));
        let updates: Vec<_> = (0..32).map(|n| ci.start_sh(&format!("timing-merge update {option} {n}.xml"))).collect();
        updates.into_iter().for_each(|update| drop(update.wait().succeeds()));
        let expected: serde_json::Value = (0..8).map(|number| (format!("m::t{number}"), 105.0)).collect();
        assert_eq!(estimates(&ci, option), expected);
    }
}

#[test]
fn an_update_killed_at_any_instant_leaves_a_whole_history() {
    let (ci, mut random) = (Sandbox::new(), Random(7));
    let ids: Vec<String> = (0..2000).map(|number| format!("m::t{number}")).collect();
    let report = |seconds| passes(&ids.iter().map(|id| (id.as_str(), seconds)).collect::<Vec<_>>());
    let start = std::time::Instant::now();
    learn(&ci, &report(1.0));
    let whole = start.elapsed();
    for round in 0..10 {
        ci.write("r.xml", report(f64::from(round)));
        let mut update = ci.start(&["timing-merge", "update", "r.xml"]);
        std::thread::sleep(whole * random.below(100) as u32 / 80);
        update.kill();
        update.wait();
        assert_eq!(estimates(&ci, "").as_object().unwrap().len(), ids.len());
    }
    learn(&ci, &report(2.0));
}
