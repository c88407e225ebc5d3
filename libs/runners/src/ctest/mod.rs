//! CTest. One ctest runs a call's tests, so that it keeps their fixtures, dependencies and locks itself. They travel
//! as numbers in a file, which suits any name and any count.

mod definition;
mod listing;
mod resources;
mod selection;
mod transcript;
mod watching;

use std::collections::HashSet;
use std::ffi::OsString;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use common::escape::shell;
use common::exchange::Exchange;
use common::{Error, Exit, Result};
use plan::Planned;
use plan::config::{Config, Source};
use plan::inventory::{Inventory, Test, Traits};
use plan::rules::Feature;
use results::journal::{Finished, JournalEntry};

use self::selection::{LIST_NAMES, Selection, as_words};
use self::transcript::Transcript;
use crate::runner::Runner;
use exec::Call;
use exec::RunContext;
use exec::Watching;
use exec::follower;
use exec::patterns::Patterns;
use exec::process::supervise;
use exec::program::{self, Program};
use exec::relay::{Relay, lock};
use exec::watch::Watch;

const PROGRAM: &[&str] = &["ctest"];
/// ctest looks through all its waiting tests each time that one ends.
const MOST_TESTS: usize = 2000;
const DESCRIBE: &[&str] = &["--show-only=json-v1", "-FA", ".*"];
const KNOWN_VERSIONS: &str = "3.20 to 4.5";
const TESTS_FAILED: u8 = 8;

pub struct Ctest;

impl Runner for Ctest {
    fn name(&self) -> &'static str {
        "ctest"
    }

    fn usual_program(&self) -> &'static [&'static str] {
        PROGRAM
    }

    fn collector(&self) -> Option<fn(&Source, &Config) -> Result<Inventory>> {
        Some(|source, config| collect(source, config.has_reuse()))
    }

    fn honours(&self) -> &'static [Feature] {
        &[Feature::TestTimeout, Feature::Patterns, Feature::Reuse]
    }

    /// A call has one setup, and whole groups.
    fn split_into_calls<'a>(&self, tests: Vec<&'a Planned>) -> Vec<Vec<&'a Planned>> {
        let mut calls: Vec<Vec<&Planned>> = Vec::new();
        for unit in plan::units_of(tests, |test| test.group.as_deref()) {
            match calls.last_mut() {
                Some(call) if call.len() < MOST_TESTS && call[0].setup == unit[0].setup => call.extend(unit),
                _ => calls.push(unit),
            }
        }
        calls
    }

    fn watching(&self, _: &Program) -> Watching {
        Watching::WholeCallsOnceDefined
    }

    /// ctest takes one timeout for all, so it starts once for each that the inventory has.
    fn run<'a>(&self, call: Call<'a, '_>, run: &mut dyn RunContext<'a>) -> Result<Exit> {
        let mut by_timeout = without_reusable(call, run)?;
        by_timeout.sort_by_key(|test| test.timeout_seconds.map(f64::to_bits));
        start_in_turn(call, by_timeout.chunk_by(|a, b| a.timeout_seconds == b.timeout_seconds), run)
    }

    fn means_failed_tests(&self, exit: Exit) -> bool {
        exit.code() == TESTS_FAILED
    }

    /// ctest adds the fixtures that the test needs.
    fn reproduce(&self, tests: &[&Planned], source: &Source, command: Option<&str>) -> Option<String> {
        let mut expression = String::new();
        // CTest would run a test's fixtures, but not the rest of its group.
        let [test] = tests else { return None };
        for character in test.id.chars() {
            expression.extend(r"\^$.[]()|?*+".contains(character).then_some('\\').into_iter().chain([character]));
        }
        let dir = source.targets.first().map(|dir| format!(" --test-dir {}", shell(dir))).unwrap_or_default();
        let expression = format!("^{expression}$");
        Some(format!("{}{dir} --output-on-failure -R {}", command.unwrap_or("ctest"), shell(&expression)))
    }
}

fn words(source: &Source, own: &[&str]) -> Result<Vec<OsString>> {
    if source.targets.len() > 1 {
        return Err(Error::bad_input("the runner ctest takes one target, the build directory")
            .hint("put ctest's options in `command`, and give another directory a stage of its own"));
    }
    let dir = source.targets.iter().flat_map(|dir| ["--test-dir", dir]);
    Ok(dir.chain(own.iter().copied()).map(OsString::from).collect())
}

fn collect(source: &Source, has_reuse: bool) -> Result<Inventory> {
    let (program, exchange) = (Program::of_source(source, PROGRAM), Exchange::here()?);
    let list = |own| program::listing("ctest's listing", program.with(&words(source, own)?), &exchange, &[]);
    let (names, json) = (list(LIST_NAMES)?, list(DESCRIBE)?);
    let names = listing::names(&names);
    let described = || listing::described(&json).map_err(|why| why.hint(versions(list(&["--version"]))));
    let mut tests = if names.is_empty() { Vec::new() } else { listing::tests(&names, &described()?)? };
    if has_reuse && !tests.is_empty() {
        let mut definitions = definition::of_all(&json)?;
        for test in &mut tests {
            *test = Test::new(&test.id, Traits { definition: definitions.remove(&*test.id), ..test.traits().clone() });
        }
    }
    Ok(Inventory { tests, ..Inventory::default() })
}

/// A test is checked as this machine defines it, which a need or an edit may have changed since the plan.
fn without_reusable<'a>(call: Call<'a, '_>, run: &mut dyn RunContext<'a>) -> Result<Vec<&'a Planned>> {
    if run.reuse().is_none() {
        return Ok(call.tests.to_vec());
    }
    let (exchange, paths) = (Exchange::here()?, run.paths(call.tests)?);
    let spec = run.with_run_environment(call.program.with(&words(&call.stage.recipe.source, DESCRIBE)?), &paths);
    let mut definitions =
        definition::of_all(&program::listing("ctest's listing", spec, &exchange, &[])?).unwrap_or_default();
    if let Some(reuse) = run.reuse() {
        call.tests.iter().for_each(|test| reuse.define(&test.id, definitions.remove(&*test.id)));
    }
    Ok(run.without_reusable(call.tests))
}

fn start_in_turn<'a: 'c, 'c>(
    call: Call<'a, 'c>,
    parts: impl Iterator<Item = &'c [&'a Planned]>,
    run: &mut dyn RunContext<'a>,
) -> Result<Exit> {
    let mut status = Exit::Done;
    for tests in parts {
        if run.must_stop().is_none() && (status == Exit::Done || status.code() == TESTS_FAILED) {
            let exit = start(Call { tests, ..call }, run)?;
            status = if exit == Exit::Done { status } else { exit };
        }
    }
    Ok(status)
}

/// For an answer whose form we do not know. `printed` is from `ctest --version`.
fn versions(printed: Result<String>) -> String {
    let printed = printed.unwrap_or_default();
    let met = printed.lines().find(|line| line.contains(" version ")).unwrap_or("a ctest that tells no version");
    format!("this is {met}, and we know {KNOWN_VERSIONS}")
}

fn start<'a>(call: Call<'a, '_>, run: &mut dyn RunContext<'a>) -> Result<Exit> {
    let (recipe, exchange, paths) = (&call.stage.recipe, Exchange::here()?, run.paths(call.tests)?);
    let directory = words(&recipe.source, &[])?;
    let ask = |run: &dyn RunContext<'a>, own: &[OsString]| {
        let spec = run.with_run_environment(call.program.with(&[&directory, own].concat()), &paths);
        program::listing("ctest's listing", spec, &exchange, &[])
    };
    let wanted: HashSet<&str> = call.tests.iter().map(|test| &*test.id).collect();
    let Selection { names, given, described, words: selecting } =
        Selection::of(&wanted, &exchange, &|own| ask(run, own))?;
    if names.is_empty() {
        return Err(Error::unavailable("ctest lists no tests here").hint("build the project before the shard runs"));
    }
    let types = resources::types(&described);
    let mut locks = resources::try_to_take(&types)?;
    if locks.is_none() {
        let parts = resources::free_and_needy(call.tests, &described);
        if parts.iter().all(|part| !part.is_empty()) {
            return start_in_turn(call, parts.iter().map(Vec::as_slice), run);
        }
        locks = resources::wait_for(&types, run)?;
    }
    let Some(locks) = locks else { return Ok(Exit::Done) };

    let known: HashSet<&str> = given.iter().map(String::as_str).collect();
    let unknown = call.tests.iter().filter(|test| !known.contains(&*test.id));
    run.record(
        unknown.map(|it| JournalEntry::Result(Finished::failed(&it.id, "ctest has no such test here"))).collect(),
    );
    if given.is_empty() {
        return Ok(Exit::Code(TESTS_FAILED));
    }

    let workers = call.workers().to_string();
    let timeout = recipe.rules.timeout_of(call.tests[0]).map(|seconds| seconds.to_string());
    let mut own = vec!["--verbose", "--parallel", &workers];
    own.extend(timeout.iter().flat_map(|seconds| ["--timeout", seconds]));
    let mut words = words(&recipe.source, &own)?;
    words.extend(selecting);
    let mut watch = watching::begin(&described, &exchange, call, run)?;
    let spec =
        Watch::around(watch.as_ref(), run.with_run_environment(call.program.with(&words), &paths)).stdin(Stdio::null());
    let spec = locks.iter().fold(spec, |spec, held| held.guard(spec));
    let spec = spec.env_remove("CTEST_OUTPUT_ON_FAILURE").env_remove("CLICOLOR_FORCE");

    let transcript = Arc::new(Mutex::new(Transcript::new(&given, names, Patterns::of(&recipe.rules)?)));
    let reader = transcript.clone();
    let (spec, relay) = Relay::follow(spec, move |line| lock(&reader).line(line))?;
    let mut record = |run: &mut dyn RunContext<'a>| {
        let entries = lock(&transcript).take_entries();
        watch.iter_mut().for_each(|watch| watch.take_in(run));
        // A test that was stopped with the run has not failed.
        if !run.is_stopped() {
            follower::record(entries, run);
        }
        Ok(())
    };
    let exit = supervise(run, spec, Duration::from_millis(100), &mut record)?;
    relay.finish(|| run.is_stopped() || sys::signal::received().is_some());
    record(run)?;
    watch.map(|watch| watch.end(run));
    let transcript = lock(&transcript);
    let count = transcript.unanswered();
    // After a failure, `--stop-on-failure` leaves tests without a word too.
    if count > 0 && !run.is_stopped() && (exit == Exit::Done || transcript.unknown_line().is_some()) {
        let said = transcript.unknown_line().map_or("nothing that we know".to_owned(), |line| format!("{line:?}"));
        let versions = versions(ask(run, &as_words(&["--version"])));
        log::error!("no result for {count} of the tests, since ctest printed {said}: {versions}");
    }
    Ok(exit)
}
