//! What decides a test besides its files. `make` and a run must see it alike.

use std::collections::HashMap;

use common::digest::Hasher;
use plan::Planned;
use plan::config::{self, Recipe};
use plan::inventory::Test;

use crate::input::{Input, digest_of};
use crate::machine::Places;

/// The names of two settings.
pub const SEED: &str = "its seed";
pub const WORKING_DIRECTORY: &str = "the working directory";

/// A test, as far as reuse is concerned.
#[derive(Clone, Debug, Default)]
pub struct Subject<'a> {
    pub id: &'a str,
    /// Patterns.
    pub inputs: &'a [String],
    pub is_watched: bool,
    pub seed: Option<u32>,
    timeout_seconds: Option<f64>,
    pub definition: Option<String>,
    setup: Option<&'a str>,
    /// Its group's name, and then a digest of the members' ids.
    pub group: Option<String>,
}

impl<'a> Subject<'a> {
    pub fn of_listed(stage: &'a config::StageConfig, tests: &[&'a Test]) -> Vec<Self> {
        let subject = |&test: &&'a Test| {
            let traits = test.traits();
            Self {
                id: &test.id,
                inputs: &traits.inputs,
                is_watched: !traits.is_unwatched,
                seed: traits.seed,
                timeout_seconds: traits.timeout_seconds,
                definition: traits.definition.clone(),
                setup: test.setup(&stage.setups),
                group: traits.group.clone(),
            }
        };
        with_groups(tests.iter().map(subject).collect())
    }

    pub fn of_planned(tasks: impl Iterator<Item = &'a Planned>) -> Vec<Self> {
        let subject = |test: &'a Planned| Self {
            id: &test.id,
            inputs: &test.depends().inputs,
            is_watched: !test.depends().is_unwatched,
            seed: test.seed,
            timeout_seconds: test.timeout_seconds,
            definition: test.depends().definition.clone(),
            setup: test.setup.as_deref(),
            group: test.group.as_deref().map(str::to_owned),
        };
        with_groups(tasks.map(subject).collect())
    }

    pub fn settings(&self) -> impl Iterator<Item = Input> {
        given([
            (SEED, self.seed.map(|seed| seed.to_string())),
            ("its timeout", self.timeout_seconds.map(|seconds| seconds.to_string())),
            ("its definition", self.definition.clone()),
            ("its setup", self.setup.map(str::to_owned)),
            ("its group", self.group.clone()),
        ])
    }

    /// Of an [`crate::input::Kind::Task`].
    pub fn state(&self) -> String {
        digest_of([format!("{:?} {:?}", self.seed, self.setup)])
    }
}

/// A test may rely on the others of its group. As in a plan, they all have the setup of the first that has one.
fn with_groups(mut subjects: Vec<Subject>) -> Vec<Subject> {
    let mut groups = HashMap::<String, Vec<usize>>::new();
    for (at, subject) in subjects.iter_mut().enumerate() {
        if let Some(group) = subject.group.take() {
            groups.entry(group).or_default().push(at);
        }
    }
    for mut members in groups.into_values() {
        members.sort_by_key(|&at| subjects[at].id);
        let mut ids = Hasher::default();
        members.iter().for_each(|&at| ids.field(subjects[at].id.as_bytes()));
        let (digest, setup) = (ids.hex(), members.iter().find_map(|&at| subjects[at].setup));
        for at in members {
            (subjects[at].group, subjects[at].setup) = (Some(digest.clone()), setup);
        }
    }
    subjects
}

/// What a stage's keys say.
pub fn keys_of(recipe: &Recipe, places: &Places) -> impl Iterator<Item = Input> {
    let (source, rules) = (&recipe.source, &recipe.rules);
    let portable = |text: &str| places.text_without_places(text);
    let list = |items: &[String]| (!items.is_empty()).then(|| items.join("\0\0"));
    given([
        // It goes up whenever a run that used to pass could now fail, so that no such pass is reused.
        ("how it is judged", Some(3.to_string())),
        (WORKING_DIRECTORY, Some(places.way_from_the_top())),
        ("`runner`", source.runner.clone()),
        ("`targets`", list(&source.targets).as_deref().map(portable)),
        ("the command", source.command.as_deref().map(portable)),
        ("the step", recipe.step.as_deref().map(portable)),
        ("what is kept of it", recipe.remembers().then(|| portable(&recipe.outputs.join("\0\0")))),
        ("`metrics`", list(&recipe.metrics).as_deref().map(portable)),
        ("the list of metrics with a rule", list(&recipe.properties)),
        ("`ignore`", recipe.reuse.as_ref().map(|rules| format!("{:?}", rules.ignore))),
        ("`test_timeout`", rules.timeout_seconds.map(|seconds| seconds.to_string())),
        ("`silence_timeout`", rules.silence_seconds.map(|seconds| seconds.to_string())),
        ("`timeout`", recipe.timeout_seconds.map(|seconds| seconds.to_string())),
        ("`fail_patterns`", list(&rules.fail_patterns).or(rules.ignores_simulator_errors.then(|| "[]".to_owned()))),
        ("`pass_patterns`", list(&rules.pass_patterns)),
    ])
}

fn given<const N: usize>(settings: [(&'static str, Option<String>); N]) -> impl Iterator<Item = Input> {
    settings.into_iter().filter_map(|(name, value)| Some(Input::setting(name, &[value?.as_bytes()])))
}
