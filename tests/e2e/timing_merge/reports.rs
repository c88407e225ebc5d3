//! `report` on files.

use common::Exit;
use serde_json::{Value, json};

use super::{case, passes, suite};
use crate::harness::Sandbox;

fn counts(report: &Value) -> [u64; 5] {
    ["tests", "passed", "failed", "skipped", "flaky"].map(|name| report[name].as_u64().unwrap())
}

#[test]
fn cases_are_counted_and_a_failure_is_exit_1() {
    let ci = Sandbox::new();
    ci.write("out/a.xml", suite(&[case("m::ok", 1.0, ""), case("m::again", 0.5, "<flakyFailure/>")]));
    ci.sh("timing-merge report out out/a.xml").succeeds().stdout_has("PASSED: 2 tests: 2 passed (1 flaky)");
    ci.write("out/b.xml", suite(&[case("m::bad", 2.0, "<failure message='boom'/>"), case("m::no", 0.0, "<skipped/>")]));
    let report = ci.sh("timing-merge report --format json out").fails_with(Exit::No).json();
    assert_eq!((counts(&report), &report["seconds"], &report["missing"]), ([4, 2, 1, 1, 1], &json!(3.5), &json!(0)));
    assert_eq!(["id", "message", "shard"].map(|name| &report["failures"][0][name]), ["m::bad", "boom", "out/b.xml"]);
    assert_eq!(report["platforms"][0]["status"], "failed");
}

#[test]
fn a_truncated_report_never_passes_in_any_format() {
    let (ci, whole) = (Sandbox::new(), passes(&[("m::a", 1.0)]));
    ci.write("cut.xml", &whole[..whole.find("</testsuite>").unwrap()]);
    for format in ["text", "json", "markdown", "html", "junit"] {
        ci.sh(&format!("timing-merge report --format {format} cut.xml")).fails_with(Exit::No).stdout_has("truncated");
    }
    ci.sh("timing-merge report --format junit cut.xml | timing-merge report -").fails_with(Exit::No);
}

#[test]
fn an_error_outside_any_test_stays_a_failure_whatever_passes_later() {
    let ci = Sandbox::new();
    ci.write("2.xml", passes(&[("m::a", 1.0)]));
    for error in ["<testcase name=''><error message='cannot compile'/></testcase>", "<error>cannot compile</error>"] {
        ci.write("1.xml", suite(&[error.to_owned()]));
        ci.sh("timing-merge report 1.xml 2.xml").fails_with(Exit::No).stdout_has("cannot compile");
    }
}

#[test]
fn what_proves_nothing_is_no_pass() {
    let ci = Sandbox::new();
    ci.write("times.json", r#"{"a": 1}"#);
    ci.write("empty/r.xml", "");
    ci.sh("timing-merge report times.json").fails_with(Exit::BadInput).stderr_has("which tests passed");
    ci.sh("timing-merge report empty").fails_with(Exit::BadInput).stderr_has("empty/r.xml");
    ci.sh("timing-merge report home").fails_with(Exit::NotFound);
    ci.sh("timing-merge report").fails_with(Exit::NotFound).stderr_has("no plan");
    ci.sh("timing-merge report --format pdf").fails_with(Exit::Usage).stderr_has("markdown");
}

#[test]
fn a_report_reads_alike_however_it_was_saved() {
    let (ci, text) = (Sandbox::new(), suite(&[case("m::é", 1.0, "<failure>one\ntwo</failure>")]));
    let read = |bytes: Vec<u8>| {
        ci.write("r.xml", bytes);
        ci.sh("timing-merge report --format json r.xml").fails_with(Exit::No).json()
    };
    let (clean, windows) = (read(text.clone().into()), format!("\u{feff}\r\n{}", text.replace('\n', "\r\n")));
    assert_eq!(read(windows.encode_utf16().flat_map(u16::to_le_bytes).collect()), clean);
    assert_eq!(read(windows.into()), clean);
}

#[test]
fn captured_output_needs_no_memory() {
    let ci = Sandbox::new();
    let start = "<testsuite><testcase name='a'><failure/><system-out><![CDATA[";
    let report =
        format!("echo \"{start}\"; head -c 200000000 /dev/zero; echo ']]></system-out></testcase></testsuite>'");
    let ran = ci.sh(&format!("({report}) | (ulimit -v 100000; exec timing-merge report -)"));
    ran.fails_with(Exit::No).stdout_has("1 test: 1 failed");
}

#[test]
fn real_reports_of_many_runners_give_their_known_counts() {
    let Some(dir) = crate::harness::data("junit") else { return };
    let (ci, expected) = (Sandbox::new(), std::fs::read(dir.join("expected.json")).unwrap());
    let expected: serde_json::Map<String, Value> = serde_json::from_slice(&expected).unwrap();
    assert!(!expected.is_empty());
    for (name, expected) in expected {
        let is_red = expected["failed"] != 0 || expected["truncated"] == true || expected["tests"] == 0;
        let exit = if is_red { Exit::No } else { Exit::Done };
        let path = dir.join(&name);
        let report =
            ci.run(&["timing-merge", "report", "--format", "json", path.to_str().unwrap()]).fails_with(exit).json();
        for field in ["tests", "failed", "skipped", "seconds"] {
            assert_eq!(report[field], expected[field], "{field} of {name}");
        }
    }
}

#[test]
fn reports_with_no_case_are_not_green() {
    let ci = Sandbox::new();
    ci.write("out/a.xml", suite(&[]));
    ci.sh("timing-merge report out").fails_with(Exit::No).stdout_has("has no test case");
    ci.write("out/b.xml", passes(&[("m::a", 1.0)]));
    ci.sh("timing-merge report out").succeeds();
}

#[test]
fn a_failure_in_a_report_of_another_format_is_not_green() {
    let ci = Sandbox::new();
    ci.write("out/junit.xml", passes(&[("m::a", 1.0)]));
    ci.write("out/coverage.xml", "<coverage errors='3'/>");
    for (form, good, bad) in [
        ("<test-run result='?'><test-case name='a'/></test-run>", "Passed", "Failed"),
        ("<test-results><test-case name='a' result='?'/></test-results>", "Success", "Failure"),
        ("<assemblies><assembly total='1' failed='?'/></assemblies>", "0", "1"),
        ("<Site><Testing><Test Status='?'/></Testing></Site>", "passed", "failed"),
    ] {
        ci.write("out/other.xml", form.replace('?', good));
        ci.sh("timing-merge report out").succeeds();
        ci.write("out/other.xml", form.replace('?', bad));
        ci.sh("timing-merge report out").fails_with(Exit::No).stdout_has("out/other.xml");
    }
    let config = "runner = 'each'\ncollect = 'echo one'\ncommand = 'cp out/* $SHARDYARD_RESULTS'";
    ci.write("shardyard.toml", config);
    ci.sh("shard-plan make; shard-plan run --all").fails_with(Exit::No).stderr_has("has a failure");
}
