//! Runs odd suites both plainly and through shardyard, and compares which tests ran, and the verdict.
//!
//! Each test appends a line with its name to the file `$NOTES` when it runs. It may keep files in the directory `$STATE`.
//! Both paths are absolute and the same for every run in a sandbox, and both are empty when a run starts.

mod bazel;
mod ctest;
mod gtest;
mod nextest;
mod pytest;
mod shape;
mod suite;
mod vunit;
mod watched;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::harness::Sandbox;
use shape::{Shape, Twist};
use suite::Suite;

/// What one run of a suite did.
struct Seen {
    is_red: bool,
    notes: Counts,
    output: String,
}

type Counts = BTreeMap<String, usize>;

fn counts<'a>(names: impl Iterator<Item = &'a str>) -> Counts {
    let mut counts = Counts::new();
    names.for_each(|name| *counts.entry(name.to_owned()).or_default() += 1);
    counts
}

/// Runs `suite` plainly, and then in `samples` of the 16 shapes and perhaps one with a twist, or in all if `SHARDYARD_ALL_SHAPES` is set.
/// Suites with consecutive `place`s get different shapes, so that `16 / samples` of them cover all.
#[track_caller]
pub fn compare(ci: &Sandbox, suite: &Suite, place: usize, samples: usize) {
    compare_in(ci, suite, Shape::sample(suite, place, samples));
}

#[track_caller]
fn compare_in(ci: &Sandbox, suite: &Suite, shapes: Vec<Shape>) {
    let plain = observe(ci, suite, |run| run(suite.plain));
    assert!(
        (plain.is_red, &plain.notes) == (suite.is_red, &counts(suite.runs.split_whitespace())),
        "{}: the plain command does not do what the suite states: red is {}, and it ran {:?}\n{}",
        suite.name,
        plain.is_red,
        plain.notes,
        plain.output
    );
    for shape in shapes {
        if shape.twist == Some(Twist::Reuse) {
            // An earlier suite in this sandbox may have had the same tests.
            ci.sh("rm -rf root/reuse root/timings").succeeds();
        }
        let (seen, faults) = through_shardyard(ci, suite, shape);
        let faults = [faults, differences(suite, shape, &plain, &seen)].concat();
        assert!(faults.is_empty(), "{} with {shape:?}:\n{}\n\n{}", suite.name, faults.join("\n"), seen.output);
        if shape.twist == Some(Twist::Reuse) {
            let (second, faults) = through_shardyard(ci, suite, shape);
            let faults = [faults, differences_under_reuse(suite, &seen, &second)].concat().join("\n");
            let output = [seen.output, second.output].concat();
            assert!(faults.is_empty(), "{} with {shape:?}, in the second build:\n{faults}\n\n{output}", suite.name);
        }
    }
}

/// Compares every suite, each after `prepare` has written its files, and fails only at the end.
pub fn compare_each<T>(ci: &Sandbox, suites: &[(T, Suite)], samples: usize, prepare: impl Fn(&T)) {
    let fails = |(place, (files, suite)): &(usize, &(T, Suite))| {
        prepare(files);
        std::panic::catch_unwind(|| compare(ci, suite, *place, samples)).is_err()
    };
    let failed: Vec<&str> = suites.iter().enumerate().filter(fails).map(|(_, (_, suite))| suite.name).collect();
    assert!(failed.is_empty(), "these suites differ: {failed:?}");
}

/// Runs shell text, and gives whether it failed, and all that it printed.
type Run<'a> = &'a dyn Fn(&str) -> (bool, String);

/// Lets `steps` run commands in a build of their own, with no notes and no state. They give the verdict and the output.
fn observe(ci: &Sandbox, suite: &Suite, steps: impl FnOnce(Run) -> (bool, String)) -> Seen {
    static BUILDS: AtomicUsize = AtomicUsize::new(1);
    let build = BUILDS.fetch_add(1, Ordering::Relaxed);
    ci.sh("rm -rf differential-state; mkdir differential-state; : >differential-notes").succeeds();
    let settings = format!(
        r#"export NOTES="$PWD/differential-notes" STATE="$PWD/differential-state" CONFIG="$PWD/differential.toml"
        export SHARDYARD_ROOT="$PWD/root" SHARDYARD_JOB=differential SHARDYARD_BUILD={build} ON_AGENT=1"#
    );
    let (is_red, output) = steps(&|text| {
        let ran = ci.sh(&format!("exec 2>&1\n{settings}\n{}\n{text}", suite.prelude));
        (ran.code() != 0, format!("$ {text}\n{}", ran.stdout))
    });
    Seen { is_red, notes: counts(ci.read("differential-notes").lines()), output }
}

/// One build, and what it failed to say.
fn through_shardyard(ci: &Sandbox, suite: &Suite, shape: Shape) -> (Seen, Vec<String>) {
    ci.write("differential.toml", shape.config(suite));
    let mut faults = Vec::new();
    let seen = observe(ci, suite, |run| {
        let run = |text: &str| run(&(shape.prelude() + text));
        let (has_no_plan, made) = run(&shape.make());
        if has_no_plan {
            return (true, made);
        }
        let (has_failed, ran) = run(&shape.command());
        let (is_red, report) = run("timing-merge report");
        let updated = if shape.twist == Some(Twist::Reuse) { run("timing-merge update").1 } else { String::new() };
        if has_failed && !is_red {
            faults.push("shard-plan failed, but the report is green".to_owned());
        }
        for words in suite.says.iter().filter(|words| !made.contains(**words) || !report.contains(**words)) {
            faults.push(format!("`make` and the report do not both say {words:?}"));
        }
        if suite.flakes && shape.has_retries && !report.contains("flaky") {
            faults.push("the report calls no test flaky".to_owned());
        }
        (is_red, [made, ran, report, updated].concat())
    });
    (seen, faults)
}

fn lists(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|it| it == name)
}

/// Where a build departs from the plain run in a way that the suite does not state.
fn differences(suite: &Suite, shape: Shape, plain: &Seen, seen: &Seen) -> Vec<String> {
    let mut faults = Vec::new();
    let unseen = if shape.twist == Some(Twist::OtherEnvironment) { suite.only_on_agent } else { "" };
    let must_be_red =
        suite.refused.is_some() || !unseen.is_empty() || (plain.is_red && !(suite.flakes && shape.has_retries));
    if seen.is_red != must_be_red {
        faults.push(format!("the build is {}", if seen.is_red { "red" } else { "green" }));
    }
    if let Some(words) = suite.refused.filter(|words| !seen.output.contains(words)) {
        faults.push(format!("nothing says {words:?}"));
    }
    for name in plain.notes.keys().chain(seen.notes.keys().filter(|name| !plain.notes.contains_key(*name))) {
        let [plainly, here] = [plain, seen].map(|it| it.notes.get(name).copied().unwrap_or(0));
        let (least, most) =
            if lists(suite.may_differ, name) || lists(unseen, name) { (0, plainly.max(1)) } else { (plainly, plainly) };
        let tries = if shape.has_retries && lists(suite.retried, name) { 2 } else { 1 };
        let in_vain = usize::from(shape.twist == Some(Twist::Reuse) && lists(suite.hindered, name));
        if !(least + in_vain..=most * tries + in_vain).contains(&here) {
            faults.push(format!("{name} ran {here} times, and plainly {plainly} times"));
        }
    }
    faults
}

/// Where the `second` build with reuse departs from the `first`. It has the same verdict, and after a green suite it runs
/// only what cannot be reused.
fn differences_under_reuse(suite: &Suite, first: &Seen, second: &Seen) -> Vec<String> {
    let verdict = format!("the build is {}", if second.is_red { "red" } else { "green" });
    let mut faults = Vec::from_iter((second.is_red != first.is_red).then_some(verdict));
    for name in first.notes.keys().chain(second.notes.keys().filter(|name| !first.notes.contains_key(*name))) {
        let [before, here] = [first, second].map(|it| it.notes.get(name).copied().unwrap_or(0));
        let times = match () {
            () if lists(suite.hindered, name) => before - 1..=before - 1,
            () if lists(suite.not_reused, name) => before..=before,
            // Which test a crash falls on may differ between the builds.
            () if suite.is_red && lists(suite.retried, name) => 0..=before.max(2),
            () if suite.is_red || first.is_red => 0..=before.max(usize::from(lists(suite.may_differ, name))),
            () => 0..=0,
        };
        if !times.contains(&here) {
            faults.push(format!("{name} ran {here} times, and in the first build {before} times"));
        }
    }
    faults
}

#[test]
fn the_comparison_notices_a_false_green_a_lost_test_and_one_that_ran_twice() {
    let seen = |is_red, notes: &str| Seen { is_red, notes: counts(notes.split(' ')), output: String::new() };
    let (suite, plain) = (Suite { retried: "b", ..Suite::default() }, seen(true, "a b"));
    let faults = |has_retries, is_red, notes| {
        let shape = Shape { has_retries, ..Shape::at(1) };
        differences(&suite, shape, &plain, &seen(is_red, notes)).join("; ")
    };
    assert_eq!(faults(true, true, "a b b"), "");
    assert_eq!(faults(true, false, "a b"), "the build is green");
    assert_eq!(faults(false, true, "a b b"), "b ran 2 times, and plainly 1 times");
    assert_eq!(faults(true, true, "b c"), "a ran 0 times, and plainly 1 times; c ran 1 times, and plainly 0 times");
    let faults = differences_under_reuse(&suite, &seen(false, "a b"), &seen(true, "a"));
    assert_eq!(faults, ["the build is red", "a ran 1 times, and in the first build 1 times"]);
}

#[test]
fn a_script_for_each_test_gives_the_same_in_every_shape() {
    let ci = Sandbox::new();
    ci.script("bin/one", r#"t=${1:-$SHARDYARD_TEST}; echo $t >>"$NOTES"; [ $t != b ] || ! mkdir "$STATE/b""#);
    let suite = Suite {
        name: "a flake",
        plain: "for t in a b c; do one $t || status=1; done; exit $status",
        config: "runner = 'each'\ncollect = 'printf \"%s\\n\" a b c'\ncommand = 'one'",
        runs: "a b c",
        is_red: true,
        retried: "b",
        flakes: true,
        ..Suite::default()
    };
    compare(&ci, &suite, 0, 16);
}
