//! cargo-nextest. The list travels as the default filter of a profile, so without it nextest refuses to start.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::time::Duration;

use common::{Error, Exit, IoContext, Result};
use plan::Planned;
use plan::config::Source;
use plan::inventory::{Inventory, Test, Traits};
use serde::Deserialize;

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

fn arguments(own: &[&str], source: &Source) -> Vec<OsString> {
    own.iter().copied().chain(source.targets.iter().map(String::as_str)).map(OsString::from).collect()
}

pub fn collect(source: &Source) -> Result<Inventory> {
    let spec = Program::of_source(source).with(&arguments(&["list", "--message-format", "json"], source));
    let printed = listing("nextest's listing", spec.leave_daemons(), &Exchange::here()?, &[])?;
    let listing = printed.lines().find_map(|line| serde_json::from_str::<Listing>(line).ok());
    let listing = listing.ok_or_else(|| Error::bad_input("nextest printed no list of tests, so there is no plan"))?;
    let mut tests = Vec::new();
    for (binary, suite) in listing.rust_suites {
        let traits = Traits { tags: vec![suite.package_name, suite.kind], ..Traits::default() };
        let wanted = suite.testcases.iter().filter(|(_, case)| case.filter_match.status == "matches");
        tests.extend(wanted.map(|(name, _)| Test::new(&plan::nextest::id(&binary, name), traits.clone())));
    }
    Ok(Inventory { tests, ..Inventory::default() })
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
    // A JSON string is a TOML string too.
    let (filter, report) =
        (serde_json::json!(any_of(tests)), serde_json::json!(dir.join("junit.xml").to_string_lossy()));
    exchange
        .write("nextest.toml", format!("[profile.shardyard]\ndefault-filter = {filter}\njunit.path = {report}\n"))?;
    let (config, threads) = (format!("shardyard:{}", dir.join("nextest.toml").display()), run.workers().to_string());
    let own =
        ["run", "--tool-config-file", &config, "--profile", "shardyard", "--no-fail-fast", "--test-threads", &threads];
    let paths = run.paths(tests)?;
    let spec = run.dress(run.program.with(&arguments(&own, &run.task.stage.recipe.source)), &paths);
    let exit = run.supervise(spec, Duration::from_millis(100), |_| Ok(()))?;
    let places: HashMap<&str, usize> = tests.iter().map(|test| &*test.id).zip(0..).collect();
    read_reports(run, tests, exit, exchange.dir(), |case| {
        places.get(&*plan::nextest::id(&case.classname, &case.name)).copied()
    });
    Ok(exit)
}
