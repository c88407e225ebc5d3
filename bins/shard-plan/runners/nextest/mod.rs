//! cargo-nextest. The list travels as the default filter of a profile, so without it nextest refuses to start.

mod arguments;
mod profile;

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::time::Duration;

use common::{Error, Exit, IoContext, Result};
use plan::Planned;
use plan::config::Source;
use plan::inventory::{Inventory, Test, Traits};
use serde::Deserialize;

use self::arguments::Arguments;
use super::custom::read_reports;
use super::exchange::Exchange;
use super::program::{Program, listing};
use crate::execute::Execution;

/// nextest holds each test against every term of the filter.
pub const MOST_TESTS: usize = 5000;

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

pub fn collect(source: &Source) -> Result<Inventory> {
    let spec = Program::of_source(source).with(&words(&["list", "--message-format", "json"], &source.targets));
    let printed = listing("nextest's listing", spec.leave_daemons(), &Exchange::here()?, &[])?;
    let listing = printed.lines().find_map(|line| serde_json::from_str::<Listing>(line).ok());
    let listing = listing.ok_or_else(|| Error::bad_input("nextest printed no list of tests, so there is no plan"))?;
    let mut tests = Vec::new();
    for (binary, suite) in listing.rust_suites {
        let traits = Traits { tags: vec![suite.package_name, suite.kind], ..Traits::default() };
        let wanted = suite.testcases.iter().filter(|(_, case)| case.filter_match.status == "matches");
        tests.extend(wanted.map(|(name, _)| Test::new(&plan::nextest::id(&binary, name), traits.clone())));
    }
    let environment = std::env::var(profile::VARIABLE).map(|name| (profile::VARIABLE.to_owned(), name));
    Ok(Inventory { tests, environment: environment.into_iter().collect(), ..Inventory::default() })
}

/// A balanced tree, since nextest walks the expression by recursion.
fn any_of(tests: &[&Planned]) -> String {
    match tests {
        [test] => plan::nextest::filter(&test.id),
        _ => format!("({} | {})", any_of(&tests[..tests.len() / 2]), any_of(&tests[tests.len() / 2..])),
    }
}

pub fn call<'a>(run: &mut Execution<'a, '_>, tests: &[&'a Planned]) -> Result<Exit> {
    let exchange = Exchange::here()?;
    // nextest takes only absolute paths here.
    let dir = std::path::absolute(exchange.dir()).on("find", exchange.dir())?;
    let source = &run.task.stage.recipe.source;
    let command = run.program.given().or_else(|| source.command.clone()).unwrap_or_default();
    let given = Arguments::read(&command, &source.targets);
    let planned = run.task.stage.environment.get(profile::VARIABLE).cloned();
    let name = profile::name([given.profile.clone(), planned, std::env::var(profile::VARIABLE).ok()]);
    let report = dir.join("junit.xml");
    exchange.write("tool.toml", profile::tool_config(&name, &any_of(tests), &report))?;
    let (tool, threads) = (format!("shardyard:{}", dir.join("tool.toml").display()), run.workers().to_string());
    let mut own =
        vec!["run", "--tool-config-file", &tool, "--profile", &name, "--no-fail-fast", "--test-threads", &threads];
    let config = match profile::project_config(&name, &given) {
        Some(text) => {
            Some(exchange.write("project.toml", text).map(|_| dir.join("project.toml").display().to_string())?)
        }
        None => given.config_file.clone(),
    };
    own.extend(config.iter().flat_map(|file| ["--config-file", file]));
    let paths = run.paths(tests)?;
    let spec = run.dress(run.program.with(&words(&own, &given.for_running)), &paths);
    let exit = run.supervise(spec, Duration::from_millis(100), |_| Ok(()))?;
    if let Ok(xml) = std::fs::read_to_string(&report) {
        std::fs::write(&report, without_good_setup_scripts(&xml)).on("write", &report)?;
    }
    let places: HashMap<&str, usize> = tests.iter().map(|test| &*test.id).zip(0..).collect();
    read_reports(run, tests, exit, exchange.dir(), |case| {
        places.get(&*plan::nextest::id(&case.classname, &case.name)).copied()
    });
    Ok(exit)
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
