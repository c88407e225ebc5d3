//! timing-merge: learning from reports, judging them, and judging a build.

mod builds;
mod carried;
mod causes;
mod excuses;
mod formats;
mod history;
mod history_page;
mod links;
mod metrics;
mod record;
mod reports;
mod reproduce;
mod sameness;
mod suspects;
mod tools;
mod waiting;

use serde_json::Value;

use crate::harness::Sandbox;

/// A JUnit report of these cases.
fn suite(cases: &[String]) -> String {
    format!(
        "<?xml version=\"1.0\"?>\n<testsuites><testsuite name=\"s\">\n{}\n</testsuite></testsuites>\n",
        cases.join("\n")
    )
}

/// A `<testcase>` for `classname::name`, with `inside` as its content.
fn case(id: &str, seconds: f64, inside: &str) -> String {
    let (classname, name) = id.split_once("::").unwrap_or(("", id));
    format!("<testcase classname=\"{classname}\" name=\"{name}\" time=\"{seconds}\">{inside}</testcase>")
}

fn passes(times: &[(&str, f64)]) -> String {
    suite(&times.iter().map(|&(id, seconds)| case(id, seconds, "")).collect::<Vec<_>>())
}

/// Learns from a report that differs from every earlier one, as a new run's does.
fn learn(ci: &Sandbox, report: &str) {
    ci.write("next.xml", format!("{report}<!-- {} -->", sys::host::random_id()));
    ci.sh("timing-merge update next.xml").succeeds();
}

fn estimates(ci: &Sandbox, options: &str) -> Value {
    ci.sh(&format!("timing-merge show --json {options}")).succeeds().json()
}
