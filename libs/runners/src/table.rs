//! Every runner that has a name.

use common::{Error, Result};
use plan::config::{KnownRunner, Recipe, Source};

use crate::runner::Runner;

#[rustfmt::skip]
pub const RUNNERS: &[&dyn Runner] = &[
    &crate::pytest::Pytest,
    &crate::nextest::Nextest,
    &crate::bazel::Bazel,
    &crate::ctest::Ctest,
    &crate::gtest::Gtest,
    &crate::vunit::Vunit,
    &crate::each::Each,
];

/// The error lists the names.
pub fn named(name: &str) -> Result<&'static dyn Runner, String> {
    common::names::choose(name, &RUNNERS.iter().map(|&runner| (runner.name(), runner)).collect::<Vec<_>>())
}

/// The runner of a stage's tests, or of its step.
pub fn of_recipe(recipe: &Recipe) -> Result<&'static dyn Runner> {
    if recipe.step.is_some() { Ok(&crate::step::Step) } else { of(&recipe.source) }
}

/// The runner that `source` names, or else the one that starts a project's own `command`.
pub fn of(source: &Source) -> Result<&'static dyn Runner> {
    let Some(name) = &source.runner else { return Ok(&crate::custom::Custom) };
    named(name).map_err(|why| {
        Error::bad_input(format!("the plan's runner {why}")).hint("run it with the release of shardyard that made it")
    })
}

/// For the reader of the configuration.
pub fn known() -> Vec<KnownRunner> {
    let describe = |runner: &&dyn Runner| KnownRunner {
        name: runner.name(),
        can_collect: runner.collector().is_some(),
        honours: runner.honours(),
    };
    RUNNERS.iter().map(describe).collect()
}

#[test]
fn a_plan_with_an_unknown_runner_is_refused() {
    let source = |name: &str| Source { runner: Some(name.to_owned()), ..Source::default() };
    assert_eq!(of(&source("bazel")).unwrap().name(), "bazel");
    let error = of(&source("later")).err().unwrap();
    assert!(error.message.contains("\"later\" is not one of pytest, "), "{error}");
}
