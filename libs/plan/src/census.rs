//! A runner may find tests on a shard's machine that it did not list for `make`. A stage's census tells which of them
//! would have been planned, and so must not go unnoticed.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use crate::config::{self, Config};
use crate::glob::Globs;
use crate::inventory::Test;
use crate::tags::Filter;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Census {
    /// The first that a test fits says whether it is due. One that fits none is: `make` would have refused it.
    rules: Vec<Rule>,
    /// Listed tests that the rules call due, but that have another fate, as by `one_of`.
    settled: Vec<Box<str>>,
    /// The files of the listed tests that the stage does not have.
    pub other_files: BTreeSet<String>,
    /// As [`crate::inventory::Traits::is_stand_in`].
    pub stand_ins: BTreeSet<Box<str>>,
    /// The groups of which other stages have a part.
    pub parted_groups: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Rule {
    tags: Option<Filter>,
    paths: Vec<String>,
    is_due: bool,
}

/// A test's id and its tags.
pub type Found<'a> = (&'a str, &'a [String]);

/// Another stage that could take the same tests.
pub(crate) struct Rival<'a> {
    pub stage: &'a config::StageConfig,
    /// It takes its tests away from the stage of the census.
    pub goes_first: bool,
    /// It is planned on the same platform, but may never start its runner, and so find nothing by itself.
    pub may_be_idle: bool,
}

/// The file of a test, or the whole id if it names none.
pub fn file_of(id: &str) -> &str {
    id.split_once("::").map_or(id, |(file, _)| file)
}

/// Whether a stage's `paths` take the test `id`.
pub(crate) fn is_among(paths: &Globs, id: &str) -> bool {
    paths.is_match(id) || id.split_once("::").is_some_and(|(file, _)| paths.is_match(file))
}

impl Census {
    /// `others` are the listed tests that are not among the stage's `own`.
    pub(crate) fn new(
        config: &Config,
        stage: &config::StageConfig,
        rivals: &[Rival],
        own: &[&Test],
        others: &[&Test],
    ) -> Self {
        let of_stage = |stage: &config::StageConfig, is_due| Rule {
            tags: stage.tags.as_ref().map(|(filter, _)| filter.clone()),
            paths: stage.paths.clone(),
            is_due,
        };
        let left_out = |tags| Rule { tags: Some(tags), paths: Vec::new(), is_due: false };
        let (first, mut later): (Vec<_>, Vec<_>) = rivals.iter().partition(|rival| rival.goes_first);
        later.sort_by_key(|rival| !rival.may_be_idle);
        let mut rules: Vec<Rule> = config.exclude.iter().cloned().map(Filter::Tag).map(left_out).collect();
        rules.extend(first.iter().map(|rival| of_stage(rival.stage, rival.may_be_idle)));
        rules.push(of_stage(stage, true));
        rules.extend(later.iter().map(|rival| of_stage(rival.stage, rival.may_be_idle)));
        rules.extend(config.unstaged.clone().map(left_out));

        let census = Self { rules, ..Self::default() };
        let due = census.due(others.iter().map(|test| (&*test.id, &test.traits().tags[..])));
        Self {
            settled: due.into_iter().map(Box::from).collect(),
            other_files: others.iter().map(|test| file_of(&test.id).to_owned()).collect(),
            stand_ins: own.iter().filter(|test| test.traits().is_stand_in).map(|test| test.id.clone()).collect(),
            ..census
        }
    }

    /// For tests of the stage that are not to run.
    pub(crate) fn leave_out<'a>(&mut self, ids: impl Iterator<Item = &'a str>) {
        for id in ids {
            self.settled.push(id.into());
            self.other_files.insert(file_of(id).to_owned());
        }
    }

    /// Of tests that the stage does not have, those that it would have had if `make` had seen them.
    pub fn due<'a>(&self, found: impl Iterator<Item = Found<'a>>) -> Vec<&'a str> {
        let globs = |rule: &Rule| Globs::for_names(&rule.paths).ok().filter(|_| !rule.paths.is_empty());
        let rules: Vec<_> = self.rules.iter().map(|rule| (rule, globs(rule))).collect();
        let settled: HashSet<&str> = self.settled.iter().map(|id| &**id).collect();
        let is_due = |&(id, tags): &Found| {
            let fits = |(rule, paths): &&(&Rule, Option<Globs>)| {
                rule.tags.as_ref().is_none_or(|filter| filter.matches(tags))
                    && paths.as_ref().is_none_or(|paths| is_among(paths, id))
            };
            !settled.contains(id) && rules.iter().find(fits).is_none_or(|(rule, _)| rule.is_due)
        };
        found.filter(is_due).map(|(id, _)| id).collect()
    }
}
