//! What each format shows, and that users' text stays text in it.

use common::Exit;

use super::{case, suite};
use crate::harness::Sandbox;

/// As an attribute's value.
const AWKWARD: &str =
    "&lt;script&gt;x&lt;/script&gt; | ``` [a](b) ]]&gt; &quot;&amp;&#10;::error::x&#10;##[group]y ##vso[z]&#10;--- w";

fn report(ci: &Sandbox, format: &str) -> String {
    ci.sh(&format!("timing-merge report --format {format} r.xml")).fails_with(Exit::No).stdout
}

#[test]
fn failures_with_one_cause_are_folded() {
    let ci = Sandbox::new();
    let down =
        |n| case(&format!("m::t{n}"), 1.0, &format!("<failure message='no licence after {n}s'>the trace</failure>"));
    let other = case("m::odd", 1.0, "<failure message='timing not met'/>");
    ci.write("r.xml", suite(&[other].into_iter().chain((0..300).map(down)).collect::<Vec<_>>()));
    for format in ["text", "markdown", "html"] {
        let page = report(&ci, format);
        assert!(page.contains("301 failures with 2 causes") && page.contains("timing not met"), "{page}");
        assert_eq!(page.matches("the trace").count(), 1, "{page}");
    }
    let json: serde_json::Value = serde_json::from_str(&report(&ci, "json")).unwrap();
    assert_eq!(json["failures"].as_array().unwrap().len(), 301);
}

#[test]
fn names_and_messages_stay_text() {
    let ci = Sandbox::new();
    let failure = format!("<failure message=\"{AWKWARD}\">{AWKWARD}\x1b[31m\x07</failure>");
    let (first, second) = (format!("m::{AWKWARD}"), format!("n::{AWKWARD}"));
    ci.write(
        "r.xml",
        suite(&[case(&first, 1.0, &failure), case(&second, 1.0, &failure), case(&first, 1.0, "<flakyFailure/>")]),
    );
    for format in ["text", "json", "markdown", "html", "junit"] {
        let page = report(&ci, format);
        let is_command = |line: &str| ["::", "--- "].iter().any(|start| line.trim_start().starts_with(start));
        assert!(!page.lines().any(is_command), "{page}");
        assert!(!["##[", "##vso[", "\x1b", "\x07"].iter().any(|part| page.contains(part)), "{page}");
        assert!(matches!(format, "text" | "json") || !page.contains("<script"), "{page}");
        assert!(format != "markdown" || !page.contains("```"), "{page}");
    }
    ci.write("out.xml", report(&ci, "junit"));
    let name = "import sys, xml.etree.ElementTree as x; print(x.parse('out.xml').find('.//testcase').get('name'))";
    let name = ci.run(&["python3", "-c", name]).succeeds();
    name.stdout_is("<script>x</script> | ``` [a](b) ]]> \"&\n::error::x\n##[group]y ##vso[z]\n--- w\n");
}

#[test]
fn markdown_fits_a_comment_and_counts_what_it_leaves_out() {
    let ci = Sandbox::new();
    let failure = |n: usize| {
        let cause: String = n.to_string().bytes().map(|digit| char::from(digit + 49)).collect();
        let trace = format!("{}\n", "&lt;".repeat(100)).repeat(9);
        case(&format!("m::{}{n}", "*".repeat(500)), 1.0, &format!("<failure message='cause {cause}'>{trace}</failure>"))
    };
    ci.write("r.xml", suite(&(0..1200).map(failure).collect::<Vec<_>>()));
    let page = report(&ci, "markdown");
    assert!(page.len() < 65_536 && page.contains("1200 failures") && page.contains("more causes"), "{}", page.len());
}

#[test]
fn the_junit_that_is_written_reads_back_with_the_same_counts() {
    let ci = Sandbox::new();
    let kinds = ["", "<skipped/>", "<failure/>", "<error/>", "<flakyFailure/>"];
    ci.write("r.xml", suite(&kinds.map(|inside| case("m::a", 0.25, inside))));
    let first_line = |text: String| text.lines().next().map(str::to_owned);
    let again = ci.sh("timing-merge report --format junit r.xml | timing-merge report -").fails_with(Exit::No);
    assert_eq!(first_line(again.stdout), first_line(report(&ci, "text")));
}
