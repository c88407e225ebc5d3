//! cargo-nextest. The list travels as the default filter of a profile, so without it nextest refuses to start.

mod arguments;
mod naming;
mod profile;

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::time::Duration;

use common::escape::shell;
use common::exchange::Exchange;
use common::{Error, Exit, IoContext, Result};
use plan::Planned;
use plan::config::{Config, Source};
use plan::inventory::{Inventory, Test, Traits};
use plan::rules::Feature;
use serde::Deserialize;

use self::arguments::{Arguments, PROFILE_VARIABLE};
use crate::recording;
use crate::runner::Runner;
use exec::Call;
use exec::RunContext;
use exec::limits;
use exec::process::supervise;
use exec::program::{Program, listing};

/// nextest holds each test against every term of the filter.
const MOST_TESTS: usize = 5000;
const PROGRAM: &[&str] = &["cargo", "nextest"];

pub struct Nextest;

impl Runner for Nextest {
    fn name(&self) -> &'static str {
        "nextest"
    }

    fn usual_program(&self) -> &'static [&'static str] {
        PROGRAM
    }

    fn collector(&self) -> Option<fn(&Source, &Config) -> Result<Inventory>> {
        Some(|source, _| collect(source))
    }

    fn executable(&self) -> Option<&'static str> {
        Some("cargo-nextest")
    }

    fn split_into_calls<'a>(&self, tests: Vec<&'a Planned>) -> Vec<Vec<&'a Planned>> {
        crate::batches::by_setup_and_group(tests, MOST_TESTS)
    }

    fn honours(&self) -> &'static [Feature] {
        &[Feature::TestTimeout]
    }

    fn run<'a>(&self, call: Call<'a, '_>, run: &mut dyn RunContext<'a>) -> Result<Exit> {
        crate::batches::run_group_members_in_turn(self, call, run, start)
    }

    fn means_failed_tests(&self, exit: Exit) -> bool {
        exit.code() == 100
    }

    fn reproduce(&self, tests: &[&Planned], _: &Source, command: Option<&str>) -> Option<String> {
        let ids: Vec<&str> = tests.iter().map(|test| test.test_id()).collect();
        let filter = ids.iter().map(|id| naming::filter(id)).collect::<Vec<_>>().join(" | ");
        Some(format!("{} run -E {}", command.unwrap_or("cargo nextest"), shell(&filter)))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Listing {
    rust_suites: BTreeMap<String, Suite>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Suite {
    package_name: String,
    kind: String,
    #[serde(default)]
    testcases: BTreeMap<String, Case>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Case {
    filter_match: Match,
}

#[derive(Deserialize)]
struct Match {
    status: String,
}

fn words<'a>(own: &[&'a str], targets: impl IntoIterator<Item = &'a String>) -> Vec<OsString> {
    own.iter().copied().chain(targets.into_iter().map(String::as_str)).map(OsString::from).collect()
}

fn collect(source: &Source) -> Result<Inventory> {
    Arguments::read(source.command.as_deref().unwrap_or_default(), &source.targets)?;
    let spec = Program::of_source(source, PROGRAM).with(&words(&["list", "--message-format", "json"], &source.targets));
    let printed = listing("nextest's listing", spec.leave_daemons(), &Exchange::here()?, &[])?;
    let listing = printed.lines().find_map(|line| serde_json::from_str::<Listing>(line).ok());
    let listing = listing.ok_or_else(|| Error::bad_input("nextest printed no list of tests, so there is no plan"))?;
    let mut tests = Vec::new();
    for (binary, suite) in listing.rust_suites {
        let traits = Traits { tags: vec![suite.package_name, suite.kind], ..Traits::default() };
        let wanted = suite.testcases.iter().filter(|(_, case)| case.filter_match.status == "matches");
        tests.extend(wanted.map(|(name, _)| Test::new(&naming::id(&binary, name), traits.clone())));
    }
    let environment = std::env::var(PROFILE_VARIABLE).map(|name| (PROFILE_VARIABLE.to_owned(), name));
    Ok(Inventory { tests, environment: environment.into_iter().collect(), ..Inventory::default() })
}

/// A balanced tree, since nextest walks the expression by recursion.
fn any_of(tests: &[&Planned]) -> String {
    match tests {
        [test] => naming::filter(&test.id),
        _ => format!("({} | {})", any_of(&tests[..tests.len() / 2]), any_of(&tests[tests.len() / 2..])),
    }
}

fn start<'a>(call: Call<'a, '_>, run: &mut dyn RunContext<'a>) -> Result<Exit> {
    let tests = call.tests;
    let exchange = Exchange::here()?;
    // nextest takes only absolute paths here.
    let dir = std::path::absolute(exchange.dir()).on("find", exchange.dir())?;
    let source = &call.stage.recipe.source;
    let command = call.program.given().or_else(|| source.command.clone()).unwrap_or_default();
    let given = Arguments::read(&command, &source.targets)?;
    let planned = call.stage.environment.get(PROFILE_VARIABLE).cloned();
    let name = profile::name([given.profile.clone(), planned, std::env::var(PROFILE_VARIABLE).ok()]);
    let report = dir.join("junit.xml");
    let timeout = call.stage.recipe.rules.timeout_of(tests[0]);
    exchange.write("tool.toml", profile::tool_config(&name, &any_of(tests), &report, timeout))?;
    let (tool, threads) = (format!("shardyard:{}", dir.join("tool.toml").display()), call.workers().to_string());
    let mut own =
        vec!["run", "--tool-config-file", &tool, "--profile", &name, "--no-fail-fast", "--test-threads", &threads];
    let config = match profile::project_config(&name, &given, timeout.is_some()) {
        Some(text) => {
            Some(exchange.write("project.toml", text).map(|_| dir.join("project.toml").display().to_string())?)
        }
        None => given.config_file.clone(),
    };
    own.extend(config.iter().flat_map(|file| ["--config-file", file]));
    let paths = run.paths(tests)?;
    let spec = run.with_run_environment(call.program.with(&words(&own, &given.for_running)), &paths);
    let exit = supervise(run, spec, Duration::from_millis(100), |_| Ok(()))?;
    if let Ok(xml) = std::fs::read_to_string(&report) {
        let xml = match timeout {
            Some(seconds) => with_timeouts_in_words(&xml, seconds),
            None => xml,
        };
        std::fs::write(&report, without_good_setup_scripts(&xml)).on("write", &report)?;
    }
    let places: HashMap<&str, usize> = tests.iter().map(|test| &*test.id).zip(0..).collect();
    recording::record_list(run, tests, exit, exchange.dir(), |case| {
        places.get(&*naming::id(&case.classname, &case.name)).copied()
    });
    Ok(exit)
}

/// nextest gives a timeout no message.
fn with_timeouts_in_words(xml: &str, seconds: f64) -> String {
    xml.replace("<failure type=\"test timeout\"", &format!("<failure message=\"{}\"", limits::timed_out(seconds)))
}

/// nextest reports each setup script as a suite with one test. One that failed stays, as a failure outside any test.
fn without_good_setup_scripts(xml: &str) -> String {
    let kept =
        xml.split_inclusive("</testsuite>").map(|part| match part.split_once("<testsuite name=\"@setup-script:") {
            Some((before, suite)) if !suite.contains("<failure") && !suite.contains("<error") => before,
            _ => part,
        });
    kept.collect()
}
