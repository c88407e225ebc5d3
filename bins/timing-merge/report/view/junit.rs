//! One JUnit file for the CI system's own test page. Whenever the verdict is not a pass, it has a failure or an error:
//! whoever reads only this file must not see green. An excused failure is written as skipped, with all its text.

use std::collections::HashMap;
use std::io::{self, Write};

use common::escape;
use reports::junit::OUTSIDE_ANY_TEST;
use reports::spelling;
use results::journal::State;
use results::verdict::Status;

use crate::report::causes::Failure;
use crate::report::summary::{Shard, Summary, Test};

/// The element inside a `<testcase>`.
#[derive(Clone, Copy, PartialEq)]
enum Child {
    None,
    Failure,
    Error,
    Skipped,
    Flaky,
    /// A pass of the build that the message names.
    Reused,
}

struct Case<'a> {
    classname: &'a str,
    name: &'a str,
    file: Option<&'a str>,
    seconds: Option<f64>,
    peak_bytes: Option<u64>,
    child: Child,
    message: &'a str,
    detail: &'a str,
    failure: Option<&'a Failure>,
}

struct Suite<'a> {
    name: &'a str,
    host: String,
    cases: Vec<Case<'a>>,
}

pub fn junit(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let mut suites: Vec<Suite> =
        summary.shards.iter().map(|it| Suite { name: &it.name, host: it.hosts.join(" "), cases: Vec::new() }).collect();
    // A shard's failed tests and its failures are in one order.
    let mut failures: HashMap<&str, Vec<&Failure>> = HashMap::new();
    for failure in summary.failures.all.iter().rev().filter(|it| it.is_test) {
        failures.entry(&failure.shard).or_default().push(failure);
    }
    for test in summary.tests.iter().flatten() {
        let shard = &summary.shards[test.shard];
        let failure = failures.get_mut(&*shard.name).filter(|_| test.state == State::Failed).and_then(Vec::pop);
        let case = case_of(test, shard);
        let child = if failure.is_some_and(|it| it.excused) { Child::Skipped } else { case.child };
        suites[test.shard].cases.push(Case { failure, child, ..case });
    }
    for (suite, shard) in suites.iter_mut().zip(&summary.shards) {
        let problems = summary.failures.all.iter().filter(|it| !it.is_test && it.shard == shard.name);
        suite.cases.extend(problems.map(|it| Case {
            detail: &it.evidence.detail,
            failure: Some(it),
            ..stray(&shard.name, &it.message)
        }));
        if shard.status == Status::Unfinished && !suite.cases.iter().any(is_red) {
            suite.cases.push(stray(&shard.name, &shard.why));
        }
    }
    let metrics = Vec::from_iter(summary.metrics.failing().map(|it| (it, summary.metrics.line(it))));
    if !metrics.is_empty() {
        let cases = metrics.iter().map(|(it, line)| Case { name: &it.name, ..stray(&it.id, line) });
        suites.push(Suite { name: "metrics", host: String::new(), cases: cases.collect() });
    }
    for platform in summary.platforms.iter().filter(|it| it.status != Status::Passed) {
        let mut own = suites.iter().zip(&summary.shards).filter(|(_, shard)| shard.platform == platform.name);
        let is_explained = own.any(|(suite, _)| suite.cases.iter().any(is_red))
            || metrics.iter().any(|(it, _)| it.platform == platform.name)
            || (platform.status == Status::Cancelled && suites.iter().flat_map(|suite| &suite.cases).any(is_red));
        if !is_explained {
            let why = summary.cancellations.first().filter(|_| platform.why.is_empty()).unwrap_or(&platform.why);
            let case = stray(&platform.name, if why.is_empty() { "did not pass" } else { why });
            suites.push(Suite { name: &platform.name, host: String::new(), cases: vec![case] });
        }
    }

    let reused: Vec<_> =
        summary.reused.iter().filter(|it| !it.is_step).map(|it| (it, spelling::class_and_name(&it.id))).collect();
    let stages = reused.chunk_by(|a, b| a.0.stage == b.0.stage);
    let names: Vec<String> = stages.clone().map(|tests| format!("{} (reused)", tests[0].0.stage)).collect();
    for (tests, name) in stages.zip(&names) {
        let cases = tests.iter().map(|(it, (class, name))| Case {
            name,
            child: Child::Reused,
            ..stray(if class.is_empty() { &it.stage } else { class }, &it.build)
        });
        suites.push(Suite { name, host: String::new(), cases: cases.collect() });
    }

    writeln!(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>")?;
    writeln!(out, "<testsuites{}>", totals(suites.iter().flat_map(|suite| &suite.cases)))?;
    for suite in &suites {
        let host = optional("hostname", Some(&*suite.host).filter(|host| !host.is_empty()));
        writeln!(out, "<testsuite name=\"{}\"{host}{}>", value(suite.name), totals(suite.cases.iter()))?;
        suite.cases.iter().try_for_each(|case| write_case(case, out))?;
        writeln!(out, "</testsuite>")?;
    }
    writeln!(out, "</testsuites>")
}

fn case_of<'a>(test: &'a Test, shard: &'a Shard) -> Case<'a> {
    let (child, message) = match test.state {
        State::Passed => (Child::None, ""),
        State::Flaky => (Child::Flaky, &*test.message),
        State::Skipped => (Child::Skipped, &*test.message),
        State::Failed => (Child::Failure, &*test.message),
        State::Missing if shard.status == Status::Cancelled => (Child::Skipped, &*shard.why),
        State::Missing => (Child::Error, "this test was planned, but has no result"),
    };
    let classname = if test.classname.is_empty() && !shard.stage.is_empty() { &shard.stage } else { &test.classname };
    Case {
        classname,
        name: &test.name,
        file: test.file.as_deref(),
        seconds: test.seconds,
        peak_bytes: test.peak_bytes,
        child,
        message,
        detail: &test.detail,
        failure: None,
    }
}

fn stray<'a>(owner: &'a str, message: &'a str) -> Case<'a> {
    Case {
        classname: owner,
        name: OUTSIDE_ANY_TEST,
        file: None,
        seconds: None,
        peak_bytes: None,
        child: Child::Error,
        message,
        detail: "",
        failure: None,
    }
}

fn is_red(case: &Case) -> bool {
    matches!(case.child, Child::Failure | Child::Error)
}

fn totals<'a>(cases: impl Iterator<Item = &'a Case<'a>> + Clone) -> String {
    let with = |child| cases.clone().filter(|case| case.child == child).count();
    let (failures, errors, skipped) = (with(Child::Failure), with(Child::Error), with(Child::Skipped));
    let seconds = cases.clone().filter_map(|case| case.seconds).fold(0.0, |sum, seconds| sum + seconds);
    format!(
        " tests=\"{}\" failures=\"{failures}\" errors=\"{errors}\" skipped=\"{skipped}\" time=\"{seconds:.3}\"",
        cases.count()
    )
}

/// An attribute's value, in which a reader would take a plain line break or tab for a space.
fn value(text: &str) -> String {
    escape::xml(text).replace('\n', "&#10;").replace('\t', "&#9;")
}

fn optional(name: &str, text: Option<&str>) -> String {
    text.map(|text| format!(" {name}=\"{}\"", value(text))).unwrap_or_default()
}

fn write_case(case: &Case, out: &mut dyn Write) -> io::Result<()> {
    let time = case.seconds.map(|seconds| format!("{seconds:.6}"));
    let more = optional("file", case.file) + &optional("time", time.as_deref());
    write!(out, "<testcase classname=\"{}\" name=\"{}\"{more}", value(case.classname), value(case.name))?;
    let peak = |bytes| format!("<properties><property name=\"peak_bytes\" value=\"{bytes}\"/></properties>");
    let properties = case.peak_bytes.map(peak).unwrap_or_default();
    let element = match case.child {
        Child::None if properties.is_empty() => return writeln!(out, "/>"),
        Child::None => return writeln!(out, ">{properties}</testcase>"),
        Child::Reused => {
            return writeln!(out, "><system-out>reused from {}</system-out></testcase>", value(case.message));
        }
        Child::Failure => "failure",
        Child::Error => "error",
        Child::Skipped => "skipped",
        Child::Flaky => "flakyFailure",
    };
    let message = case.failure.map_or_else(|| case.message.to_owned(), explained_message);
    let logs = case.failure.iter().flat_map(|it| &it.evidence.logs).map(|log| {
        let lines = log.errors.iter().map(|error| &*error.text).chain(log.end.iter().map(|line| &**line));
        format!("\n\nin {}:\n{}", log.path, lines.collect::<Vec<_>>().join("\n"))
    });
    let detail = case.detail.to_owned() + &logs.collect::<String>();
    // On one line, so that no line of a test's output begins a line of a CI log.
    writeln!(out, ">{properties}<{element} message=\"{}\">{}</{element}></testcase>", value(&message), value(&detail))
}

fn explained_message(failure: &Failure) -> String {
    let seed = failure.seed.map(|seed| format!(" (seed {seed})")).unwrap_or_default();
    super::once::lead(&failure.evidence.lead(&failure.message, usize::MAX))
        + &seed
        + &super::origin::note(failure, true)
}
