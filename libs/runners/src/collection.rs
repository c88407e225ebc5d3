//! Lists the tests that the chosen stages can see, each source once.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use common::exchange::Exchange;
use common::{Error, IoContext, Result, text};
use plan::Listing;
use plan::config::{Config, Source};
use plan::inventory::{self, Inventory, Test};
use plan::select::{Choice, Pool};

use crate::table::{self, RUNNERS};
use exec::program::{Program, listing};

pub struct Collected {
    pub pool: Pool,
    /// One for each stage.
    pub listings: Vec<Listing>,
}

/// `file` is `--tests`, which serves the stages that do not list their own.
pub fn collect(config: &Config, choice: &Choice, file: Option<&Path>, allow_empty: bool) -> Result<Collected> {
    // Stages that differ only in how they run see the same tests. `None` is the file.
    let key = |source: &Source| Source {
        command: source.command.clone().filter(|_| source.collect.is_none()),
        runner: source.runner.clone().filter(|_| source.collect.is_none()),
        ..source.clone()
    };
    let keys: Vec<Option<Source>> = config
        .stages
        .iter()
        .map(|it| (file.is_none() || it.collects_its_own).then(|| key(&it.recipe.source)))
        .collect();
    let has_tests = |at: &usize| config.stages[*at].recipe.step.is_none();
    // An earlier stage of the platform takes tests first, and `one_of` looks at every selected stage.
    let bears_on = |at: usize, planned: usize| {
        at == planned
            || !config.one_of.is_empty()
            || (at < planned && config.stages[at].recipe.platform == config.stages[planned].recipe.platform)
    };
    let stages = || (0..config.stages.len()).filter(has_tests);
    let needed = stages()
        .filter(|&at| choice.selected[at] && stages().any(|planned| choice.planned[planned] && bears_on(at, planned)));
    let sources = plan::config::distinct(needed.map(|at| &keys[at]));

    let (mut lists, mut listings, mut whole) = (Vec::new(), Vec::new(), BTreeSet::new());
    for source in &sources {
        let (mut inventory, origin) = match (source, file) {
            (Some(source), _) => (list(source, config)?, "the collection".to_owned()),
            (None, file) => read(file.unwrap_or(Path::new("-")))?,
        };
        for at in stages().filter(|&at| keys[at] == **source) {
            if let Some(tag) = table::of(&config.stages[at].recipe.source)?.only_if_named_tag() {
                inventory.tests.iter_mut().for_each(|test| test.include_only_if_named(tag));
            }
        }
        let may_be_empty = allow_empty || stages().all(|at| keys[at] != **source || config.stages[at].allow_empty);
        listings.push(Listing {
            is_by_runner: source.as_ref().is_some_and(|source| source.collect.is_none()),
            unlisted: inventory.unlisted.clone(),
            environment: inventory.environment.clone(),
            is_serial: inventory.is_serial,
        });
        whole.extend(inventory.is_whole.then_some(lists.len()));
        lists.push(accept(inventory, &origin, config, may_be_empty)?);
    }
    let of_stage: Vec<Option<usize>> = (0..keys.len())
        .map(|at| sources.iter().position(|source| **source == keys[at]).filter(|_| has_tests(&at)))
        .collect();
    let listings = of_stage.iter().map(|source| source.map(|at| listings[at].clone()).unwrap_or_default()).collect();
    let mut pool = Pool::new(lists, of_stage)?;
    pool.whole = whole;
    Ok(Collected { pool, listings })
}

fn list(source: &Source, config: &Config) -> Result<Inventory> {
    match (&source.collect, table::of(source)?.collector()) {
        (Some(collect), _) => run_collect_command(collect, &source.targets),
        (None, Some(collector)) => collector(source, config),
        (None, None) => Err(Error::usage("nothing says which tests there are")
            .hint("give --tests FILE, or --runner pytest, bazel or nextest, or `collect` in shardyard.toml")),
    }
}

/// The inventory is what `collect` writes to `$SHARDYARD_OUT`, or else what it prints.
fn run_collect_command(collect: &str, targets: &[String]) -> Result<Inventory> {
    let exchange = Exchange::here()?;
    let file = exchange.path("inventory");
    let spec = Program::Shell(collect.to_owned()).with(&[]).arg("sh").args(targets.iter().map(OsString::from));
    let spec = spec.env("SHARDYARD_OUT", std::path::absolute(&file).on("find", &file)?);
    let printed = listing("`collect`", spec, &exchange, &[])?;
    let listed = if file.exists() { text::read("the inventory", &file, inventory::LARGEST_FILE)? } else { printed };
    parse_inventory(&listed, "the output of `collect`")
}

/// Reads an inventory that messages call `file`: in our own form, or as some runner lists its tests.
pub fn parse_inventory(text: &str, file: &str) -> Result<Inventory> {
    for runner in RUNNERS {
        if let Some(ids) = runner.read_own_listing(text, file)? {
            return Ok(Inventory { own_listing_of: Some(runner.name()), ..inventory::parse_lines(&ids, file)? });
        }
    }
    inventory::parse(text, file)
}

fn read(path: &Path) -> Result<(Inventory, String)> {
    let origin = if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() };
    Ok((parse_inventory(&text::read("the inventory", path, inventory::LARGEST_FILE)?, &origin)?, origin))
}

fn accept(inventory: Inventory, origin: &str, config: &Config, may_be_empty: bool) -> Result<Vec<Test>> {
    if let Some(runner) = inventory.own_listing_of {
        if config.uses_tags() {
            return Err(Error::bad_input(format!(
                "{origin} is {runner}'s own listing, which has no markers, but {} uses tags",
                config.file
            ))
            .hint(format!("let the runner {runner} collect the tests")));
        }
        log::warn!(
            "{origin} is {runner}'s own listing, which has no markers or groups; --runner {runner} without --tests collects them"
        );
    }
    // Leaving such a line out could drop a test, and running it can only fail.
    let is_comment = |test: &&Test| ["# ", "// ", "```"].iter().any(|start| test.id.starts_with(start));
    if let Some(test) = inventory.tests.iter().find(is_comment) {
        log::warn!("{origin}: {:?} looks like a comment, but every line of an inventory is a test", test.id);
    }
    if inventory.tests.is_empty() && !may_be_empty {
        return Err(Error::bad_input(format!("{origin} has no tests, which usually means that listing them broke"))
            .hint("if there really are none, give `make` --allow-empty, or the stage allow_empty = true"));
    }
    Ok(inventory.tests)
}
