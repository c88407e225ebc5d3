//! `shardyard.toml`: the only place where the pipeline's shape is written.

mod desk;
mod honoured;
mod identity;
mod metrics;
mod needs;
mod read;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::str::FromStr;

pub use common::distinct;
use common::names::{self, Name, choose};
use common::{Error, Result};
pub use identity::Identity;
pub use needs::all_needs;
pub use read::{KEYS, STAGE_KEYS, parse};
use serde::{Deserialize, Serialize};

use crate::excuses::Policy;
use crate::glob::Globs;
use crate::rules::{Feature, ReuseRules, TestRules};
use crate::tags::Filter;

pub const FILE_NAME: &str = "shardyard.toml";
pub const LARGEST_FILE: u64 = 1 << 20;
pub const DEFAULT_PLATFORM: &str = "default";
pub const MOST_SHARDS: u32 = 10_000;
pub const MOST_WORKERS: u32 = 1_024;

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// What messages call the file; empty if there is none.
    pub file: String,
    /// Whose timing history.
    pub name: Option<String>,
    /// The branch whose outcomes judge the others' failures, if it is not `main` or `master`.
    pub trunk: Option<String>,
    /// A file of times, for as long as the history has none.
    pub timings: Option<String>,
    /// Where tests come from, for stages that do not say.
    pub source: Source,
    pub exclude: Vec<String>,
    pub unstaged: Option<Filter>,
    pub one_of: Vec<Vec<String>>,
    pub generated: Vec<String>,
    /// In the working directory.
    pub min_free: Option<u64>,
    /// By path, which may have variables.
    pub min_free_at: BTreeMap<String, u64>,
    /// Shell text that generated CI jobs run before shard-plan.
    pub prepare: Option<String>,
    pub excuses: Policy,
    pub metrics: crate::metrics::Rules,
    pub stages: Vec<StageConfig>,
}

/// How tests are listed. Stages with equal sources share one collection.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// The runner's name.
    pub runner: Option<String>,
    pub targets: Vec<String>,
    pub collect: Option<String>,
    /// Shell text that replaces the runner's program.
    pub command: Option<String>,
}

/// What the configuration needs to know of a runner that it may name.
#[derive(Clone, Copy, Debug, Default)]
pub struct KnownRunner {
    pub name: &'static str,
    /// It can list its own tests.
    pub can_collect: bool,
    pub honours: &'static [Feature],
}

impl KnownRunner {
    pub fn named<'a>(name: Option<&str>, runners: &'a [Self]) -> Option<&'a Self> {
        runners.iter().find(|runner| Some(runner.name) == name)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnFailure {
    #[default]
    Continue,
    CancelPlatform,
    CancelBuild,
}

impl FromStr for OnFailure {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let choices = [
            ("continue", Self::Continue),
            ("cancel-platform", Self::CancelPlatform),
            ("cancel-build", Self::CancelBuild),
        ];
        choose(text, &choices)
    }
}

/// Which of a stage's tests start first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    #[default]
    Inventory,
    Risk,
}

impl Order {
    pub fn is_inventory(&self) -> bool {
        *self == Self::Inventory
    }
}

impl FromStr for Order {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        choose(text, &[("inventory", Self::Inventory), ("risk", Self::Risk)])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shards {
    Fixed(u32),
    Auto,
}

/// The packages that a stage must feed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredHandoff")]
pub struct Handoff {
    pub kind: String,
    pub boards: Vec<String>,
    /// A shard feeds only the boards that its tests are tagged with: see [`crate::boards`].
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub by_tag: bool,
}

impl Handoff {
    pub fn feeds(&self, kind: &str, board: &str) -> bool {
        self.kind == kind && self.boards.iter().any(|own| own == board)
    }
}

/// A stored plan may have a kind or a board that is no [`Name`]. No package can be called so, so it feeds none.
#[derive(Deserialize)]
struct StoredHandoff {
    kind: String,
    boards: Vec<String>,
    #[serde(default)]
    by_tag: bool,
}

impl From<StoredHandoff> for Handoff {
    fn from(StoredHandoff { kind, mut boards, by_tag }: StoredHandoff) -> Self {
        boards.retain(|board| names::is_plain(&kind) && names::is_plain(board));
        Self { kind, boards, by_tag }
    }
}

/// How a stage runs. The plan carries it, so that running needs no configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub name: Name,
    pub platform: Name,
    pub agent: Option<String>,
    pub needs: Vec<Name>,
    pub step: Option<String>,
    pub source: Source,
    pub repeat: bool,
    pub workers: u32,
    pub after: Option<String>,
    pub cleanup: Option<String>,
    pub timeout_seconds: Option<f64>,
    pub retries: u32,
    pub on_failure: OnFailure,
    pub setup_seconds: f64,
    pub logs: Vec<String>,
    pub handoff: Option<Handoff>,
    #[serde(default, skip_serializing_if = "TestRules::is_empty")]
    pub rules: TestRules,
    #[serde(default, skip_serializing_if = "Order::is_inventory")]
    pub order: Order,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_failures: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reuse: Option<ReuseRules>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<String>,
    /// It runs once its needs have ended, however they did.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub always: bool,
    /// Those of the needs that the configuration gives it which have `outputs`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gathers_from: Vec<Name>,
    /// Patterns of the tools' reports that a task writes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub metrics: Vec<String>,
    /// The properties of a test that are metrics, since they have a rule. `make` fills them in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub properties: Vec<String>,
}

impl Recipe {
    /// The part of the timing history that is this stage's. A step, and tests that run another way, have their own.
    pub fn history_section(&self) -> String {
        match self.repeat || self.step.is_some() {
            true => format!("{}/{}", self.platform, self.name),
            false => self.platform.to_string(),
        }
    }

    /// Whether its tests make files that count only as a whole: `outputs`, the ones that `after` takes, or a package.
    pub fn leaves_output(&self) -> bool {
        !self.outputs.is_empty() || self.after.is_some() || self.handoff.is_some()
    }

    /// The needs from whose results its own is made, so that it holds only until they run again.
    pub fn gathered_needs(&self) -> &[Name] {
        if self.always { &self.needs } else { &self.gathers_from }
    }

    /// Whether what its reused tasks have left is put back.
    pub fn remembers(&self) -> bool {
        self.reuse.as_ref().is_some_and(|rules| rules.keeps_files || self.leaves_output() || self.step.is_some())
    }

    pub fn gathers(&self) -> bool {
        !self.gathered_needs().is_empty()
    }

    pub fn feeds_by_tag(&self) -> bool {
        self.handoff.as_ref().is_some_and(|handoff| handoff.by_tag)
    }

    /// A step has no tests, and a failed test may have left a package, or what `after` takes, unfinished.
    pub fn allows_excuses(&self) -> bool {
        self.step.is_none() && self.after.is_none() && self.handoff.is_none()
    }

    pub fn shard_name(&self, index: usize) -> String {
        format!("{}-{}", self.name, index + 1)
    }
}

#[derive(Clone, Debug)]
pub struct StageConfig {
    pub recipe: Recipe,
    pub line: usize,
    /// Of each key that it has.
    pub key_lines: Vec<(&'static str, usize)>,
    pub sets: Vec<Name>,
    /// The filter, and its text.
    pub tags: Option<(Filter, String)>,
    pub paths: Vec<String>,
    /// `None`: the stage does not say.
    pub shards: Option<Shards>,
    pub setups: Vec<String>,
    pub allow_empty: bool,
    /// Whether it lists other tests than the file's top does, so that `--tests` is not for it.
    pub collects_its_own: bool,
    /// The rules that it would reuse by, unless it says `reuse = false`.
    pub may_reuse: Option<ReuseRules>,
}

impl StageConfig {
    /// Its table's own line, if it lacks the key.
    pub fn line_of(&self, key: &str) -> usize {
        self.key_lines.iter().find(|(name, _)| *name == key).map_or(self.line, |(_, line)| *line)
    }

    /// A stage that takes every test.
    pub fn plain(name: Name, platform: Name, source: Source) -> Self {
        let recipe = Recipe {
            name,
            platform,
            agent: None,
            needs: Vec::new(),
            step: None,
            source,
            repeat: false,
            workers: 1,
            after: None,
            cleanup: None,
            timeout_seconds: None,
            retries: 0,
            on_failure: OnFailure::Continue,
            setup_seconds: 0.0,
            logs: Vec::new(),
            handoff: None,
            rules: TestRules::default(),
            order: Order::Inventory,
            max_failures: None,
            reuse: None,
            outputs: Vec::new(),
            always: false,
            gathers_from: Vec::new(),
            metrics: Vec::new(),
            properties: Vec::new(),
        };
        Self {
            recipe,
            line: 1,
            key_lines: Vec::new(),
            sets: Default::default(),
            tags: None,
            paths: Default::default(),
            shards: None,
            setups: Default::default(),
            allow_empty: false,
            collects_its_own: false,
            may_reuse: Some(ReuseRules::default()),
        }
    }
}

pub(crate) fn name(text: &str) -> Name {
    Name::from_str(text).expect("a constant that is a plain name")
}

impl Config {
    pub fn has_reuse(&self) -> bool {
        self.stages.iter().any(|stage| stage.recipe.reuse.is_some())
    }

    /// Gives a configuration with no stages its one: `tests`, or one named after each of `platforms`.
    pub fn ensure_stage(&mut self, platforms: &[Name]) {
        if self.stages.is_empty() {
            let mut platforms = platforms.to_vec();
            platforms.sort();
            platforms.dedup();
            self.stages =
                platforms.into_iter().map(|it| StageConfig::plain(it.clone(), it, self.source.clone())).collect();
        }
        if self.stages.is_empty() {
            self.stages.push(StageConfig::plain(name("tests"), name(DEFAULT_PLATFORM), self.source.clone()));
        }
    }

    /// Lays the command line over the top's source. What a stage says for itself stands.
    pub fn replace_source(&mut self, runner: Option<&str>, command: Option<&str>, targets: &[String]) {
        for stage in self.stages.iter_mut().filter(|stage| stage.recipe.step.is_none()) {
            let (source, top) = (&mut stage.recipe.source, &self.source);
            if source.runner == top.runner {
                source.runner = runner.map(str::to_owned).or(source.runner.take());
                let command = command.filter(|_| source.command == top.command);
                source.command = command.map(str::to_owned).or(source.command.take());
            }
            if !targets.is_empty() && !stage.collects_its_own {
                source.targets = targets.to_vec();
            }
        }
    }

    pub fn uses_tags(&self) -> bool {
        let in_stage =
            |stage: &StageConfig| stage.tags.is_some() || !stage.setups.is_empty() || stage.recipe.feeds_by_tag();
        !self.exclude.is_empty()
            || self.unstaged.is_some()
            || !self.one_of.is_empty()
            || self.stages.iter().any(in_stage)
    }

    /// Every set, in order of first mention.
    pub fn sets(&self) -> Vec<&str> {
        distinct(self.stages.iter().flat_map(|stage| &stage.sets).map(|set| &**set))
    }

    /// Bad input in a stage's table.
    pub fn error_in(&self, stage: &StageConfig, message: impl std::fmt::Display) -> Error {
        let message = format!("the stage {} {message}", stage.recipe.name);
        if self.file.is_empty() { Error::bad_input(message) } else { Error::at(&self.file, stage.line, message) }
    }
}

pub use common::names::suggest;

/// The places of `recipes`, each after those that it needs and otherwise as written. Any that a cycle holds up are left out.
pub fn in_order_of_needs(recipes: &[&Recipe]) -> Vec<usize> {
    let places = places_by_name(recipes.iter().copied());
    let (mut unmet, mut needed_by) = (vec![0usize; recipes.len()], vec![Vec::new(); recipes.len()]);
    for (at, recipe) in recipes.iter().enumerate() {
        for &need in recipe.needs.iter().filter_map(|need| places.get(&**need)) {
            unmet[at] += 1;
            needed_by[need].push(at);
        }
    }
    let mut ready: BinaryHeap<_> = (0..recipes.len()).filter(|&at| unmet[at] == 0).map(Reverse).collect();
    let mut order = Vec::new();
    while let Some(Reverse(next)) = ready.pop() {
        order.push(next);
        for &at in &needed_by[next] {
            unmet[at] -= 1;
            ready.extend((unmet[at] == 0).then_some(Reverse(at)));
        }
    }
    order
}

/// As [`in_order_of_needs`], and then those that a cycle holds up: plans of different configurations can need each other.
pub fn all_in_order_of_needs(recipes: &[&Recipe]) -> Vec<usize> {
    let (mut order, mut is_stuck) = (in_order_of_needs(recipes), vec![true; recipes.len()]);
    order.iter().for_each(|&at| is_stuck[at] = false);
    order.extend((0..recipes.len()).filter(|&at| is_stuck[at]));
    order
}

/// The place of the first of `recipes` with each name.
pub fn places_by_name<'a>(recipes: impl IntoIterator<Item = &'a Recipe>) -> HashMap<&'a str, usize> {
    let mut places = HashMap::new();
    for (at, recipe) in recipes.into_iter().enumerate() {
        places.entry(&*recipe.name).or_insert(at);
    }
    places
}

/// `--platform` and `--stage`.
#[derive(Clone, Debug, Default)]
pub struct Narrowing {
    pub platforms: Vec<Name>,
    pub stages: Vec<String>,
}

impl Narrowing {
    /// Which of `recipes` are left. A platform or a pattern that names none is wrong usage: a typo must not look green.
    pub fn apply(&self, recipes: &[&Recipe]) -> Result<Vec<bool>> {
        let platforms = distinct(recipes.iter().map(|recipe| &*recipe.platform));
        if let Some(unknown) = self.platforms.iter().find(|platform| !platforms.contains(&&***platform)) {
            return Err(Error::usage(format!("no selected stage has the platform {unknown}"))
                .hint(suggest(unknown, &platforms)));
        }
        let on_platform = |recipe: &Recipe| self.platforms.is_empty() || self.platforms.contains(&recipe.platform);
        let names: Vec<&str> =
            recipes.iter().filter(|recipe| on_platform(recipe)).map(|recipe| &*recipe.name).collect();
        for pattern in &self.stages {
            let glob = Globs::for_names(&[pattern]).map_err(|why| Error::usage(format!("--stage: {why}")))?;
            if !names.iter().any(|name| glob.is_match(name)) {
                return Err(Error::usage(format!("--stage {pattern:?} matches no selected stage"))
                    .hint(suggest(pattern, &names)));
            }
        }
        self.leaves(recipes)
    }

    /// As [`Narrowing::apply`], but what names nothing is no error.
    pub fn leaves(&self, recipes: &[&Recipe]) -> Result<Vec<bool>> {
        let on_platform = |recipe: &Recipe| self.platforms.is_empty() || self.platforms.contains(&recipe.platform);
        let patterns = Globs::for_names(&self.stages).map_err(Error::usage)?;
        Ok(recipes
            .iter()
            .map(|it| on_platform(it) && (self.stages.is_empty() || patterns.is_match(&*it.name)))
            .collect())
    }
}
