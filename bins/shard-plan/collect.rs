//! Lists the tests that the chosen stages can see, each source once.

use std::path::Path;

use common::{Error, Result, text};
use plan::Listing;
use plan::config::{Config, Source};
use plan::inventory::{self, Inventory, Test};
use plan::select::{Choice, Pool};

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
        runner: source.runner.filter(|_| source.collect.is_none()),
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

    let (mut lists, mut listings) = (Vec::new(), Vec::new());
    for source in &sources {
        let (inventory, origin) = match (source, file) {
            (Some(source), _) => (crate::runners::collect(source, config)?, "the collection".to_owned()),
            (None, file) => read(file.unwrap_or(Path::new("-")))?,
        };
        let may_be_empty = allow_empty || stages().all(|at| keys[at] != **source || config.stages[at].allow_empty);
        listings.push(Listing {
            is_by_runner: source.as_ref().is_some_and(|source| source.collect.is_none()),
            unlisted: inventory.unlisted.clone(),
            environment: inventory.environment.clone(),
        });
        lists.push(accept(inventory, &origin, config, may_be_empty)?);
    }
    let of_stage: Vec<Option<usize>> = (0..keys.len())
        .map(|at| sources.iter().position(|source| **source == keys[at]).filter(|_| has_tests(&at)))
        .collect();
    let listings = of_stage.iter().map(|source| source.map(|at| listings[at].clone()).unwrap_or_default()).collect();
    Ok(Collected { pool: Pool::new(lists, of_stage)?, listings })
}

fn read(path: &Path) -> Result<(Inventory, String)> {
    let origin = if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() };
    Ok((inventory::parse(&text::read("the inventory", path, inventory::LARGEST_FILE)?, &origin)?, origin))
}

fn accept(inventory: Inventory, origin: &str, config: &Config, may_be_empty: bool) -> Result<Vec<Test>> {
    if inventory.is_pytest_listing && config.uses_tags() {
        return Err(Error::bad_input(format!(
            "{origin} is pytest's own listing, which has no markers, but {} uses tags",
            config.file
        ))
        .hint("let the runner pytest collect the tests"));
    }
    if inventory.is_pytest_listing {
        log::warn!(
            "{origin} is pytest's own listing, which has no markers or groups; --runner pytest without --tests collects them"
        );
    }
    // Leaving such a line out could drop a test, and running it can only fail.
    let is_comment = |test: &&Test| ["# ", "// ", "```"].iter().any(|start| test.id.starts_with(start));
    if let Some(test) = inventory.tests.iter().find(is_comment) {
        log::warn!("{origin}: {:?} looks like a comment, but every line of an inventory is a test", test.id);
    }
    if inventory.tests.is_empty() && !may_be_empty {
        return Err(Error::bad_input(format!("{origin} has no tests, which usually means that listing them broke"))
            .hint("give --allow-empty if there really are none"));
    }
    Ok(inventory.tests)
}
