//! `timing-merge history`, over records that the real `update` wrote.

use common::Exit;
use serde_json::json;

use super::{case, suite};
use crate::harness::Sandbox;

const FAILS: &str = "<failure message=\"timing not met\"/>";

fn commit(number: u32) -> String {
    format!("{number:02}").repeat(20)
}

/// Records a build, at the commit with this number.
fn record(ci: &Sandbox, branch: &str, build: u32, number: u32, cases: &[String]) {
    ci.write("next.xml", format!("{}<!-- {build} -->", suite(cases)));
    let settings = format!("SHARDYARD_BUILD={build} SHARDYARD_BRANCH={branch} SHARDYARD_COMMIT={}", commit(number));
    ci.sh(&format!("{settings} timing-merge update next.xml")).succeeds();
}

fn project() -> Sandbox {
    Sandbox::new().with("SHARDYARD_JOB", "chip")
}

/// `broken` fails from the third build. `shaky` fails in the fourth, and passes in the fifth, which is of the same commit.
fn five_builds() -> Sandbox {
    let ci = project();
    for build in 1..=5 {
        let fails_if = |it: bool| if it { FAILS } else { "" };
        let cases = [
            case("t::steady", 100.0, ""),
            case("t::broken", 10.0, fails_if(build >= 3)),
            case("t::shaky", 10.0, fails_if(build == 4)),
        ];
        record(&ci, "main", build, build.min(4), &cases);
    }
    ci
}

fn has_row(text: &str, words: &str) -> bool {
    text.lines().any(|line| line.split_whitespace().collect::<Vec<_>>().join(" ").starts_with(words))
}

#[test]
fn each_test_has_a_state_and_the_commits_between_which_it_broke() {
    let ci = five_builds();
    let history = ci.sh("timing-merge history --format json").succeeds().json();
    let test = |id, state, failures, since: Option<u32>, last_passed: Option<u32>| {
        json!({"id": id, "platform": "default", "state": state, "runs": 5, "failures": failures,
               "since": since.map(commit), "last_passed": last_passed.map(commit)})
    };
    let expected = [
        test("t::broken", "failing", 3, Some(3), Some(2)),
        test("t::shaky", "flaky", 1, None, None),
        test("t::steady", "passing", 0, None, None),
    ];
    assert_eq!(history["tests"], json!(expected));
    let statuses: Vec<_> = history["builds"].as_array().unwrap().iter().map(|it| &it["status"]).collect();
    assert_eq!(statuses, ["passed", "passed", "failed", "failed", "failed"]);

    let text = ci.sh("timing-merge history").succeeds().never_says("t::steady").stdout;
    assert!(has_row(&text, "t::broken failing ..FFF 3 of 5"), "{text}");
    assert!(has_row(&text, "since 030303030303, last passed 020202020202: timing not met"), "{text}");
    assert!(has_row(&text, "t::shaky flaky ...F. 1 of 5"), "{text}");
    assert!(has_row(&text, "2m00s 1 t::shaky"), "{text}");
    ci.sh("timing-merge history '*steady'").succeeds().stdout_has("t::steady").never_says("t::broken");
}

#[test]
fn a_slowdown_names_its_build_and_the_tests_that_grew_or_arrived() {
    let ci = project();
    for build in 1..=12 {
        let mut cases = vec![case("t::same", 50.0, ""), case("t::grew", if build < 7 { 10.0 } else { 40.0 }, "")];
        cases.extend((build >= 7).then(|| case("t::arrived", 20.0, "")));
        record(&ci, "main", build, build, &cases);
    }
    let text = ci.sh("timing-merge history").succeeds().stdout_has("Slower from build 7").never_says("t::same").stdout;
    assert!(has_row(&text, "+30.0s 10.0s 40.0s t::grew") && has_row(&text, "+20.0s new 20.0s t::arrived"), "{text}");
}

#[test]
fn names_and_output_stay_text_and_what_is_left_out_is_counted() {
    let ci = project();
    let markup = "&lt;script&gt;x&lt;/script&gt;|##[error]";
    let failure = format!("<failure message=\"{markup}\"/>");
    let cases: Vec<String> = (0..250).map(|it| case(&format!("t::{markup}{it}"), 1.0, &failure)).collect();
    record(&ci, "'<script>'", 1, 1, &cases);
    for (format, left_out) in [("html", "150 more tests"), ("markdown", "220 more tests"), ("text", "220 more tests")] {
        let ran = ci.sh(&format!("timing-merge history --branch '<script>' --format {format}")).succeeds();
        let ran = ran.stdout_has(left_out).never_says("##[");
        if format != "text" {
            ran.never_says("<script").stdout_has("&lt;script").never_says("src=").never_says("href=");
        }
    }
    let history = ci.sh("timing-merge history --branch '<script>' --format json").succeeds().json();
    assert_eq!(history["tests"].as_array().unwrap().len(), 250);
}

#[test]
fn what_is_not_in_the_record_is_explained() {
    let ci = project();
    let history = ci.sh("timing-merge history --format json").succeeds().stderr_has("timing-merge update").json();
    assert_eq!(history, json!({"tests": [], "builds": [], "metrics": []}));
    record(&ci, "develop", 1, 1, &[case("t::a", 1.0, "")]);
    ci.sh("timing-merge history").fails_with(Exit::NotFound).stderr_has("--branch").stderr_has("develop");
    ci.sh("timing-merge history --branch develp").fails_with(Exit::NotFound).stderr_has("develop");
    ci.sh("timing-merge history --branch develop --platform u250").fails_with(Exit::NotFound).stderr_has("default");
    ci.sh("timing-merge history --branch develop 'x*'").succeeds().stderr_has("no test matches");
    ci.write("damaged", "not a record");
    ci.sh("timing-merge history --outcomes damaged").fails_with(Exit::BadInput).stderr_has("damaged");
}

#[test]
fn a_test_that_has_passed_for_fifty_builds_is_steady_again() {
    let ci = project();
    for build in 1..=50 {
        record(&ci, "main", build, build, &[case("t::mended", 1.0, if build == 1 { FAILS } else { "" })]);
    }
    ci.sh("timing-merge history").succeeds().stdout_has("last failed in build 1 ");
    record(&ci, "main", 51, 51, &[case("t::mended", 1.0, "")]);
    ci.sh("timing-merge history").succeeds().stdout_has("No test has failed in the last 50 builds");
}
