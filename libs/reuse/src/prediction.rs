//! What `make` expects to be reused. It goes by the checkout alone, since its machine may lack the tools.

use std::collections::{BTreeMap, HashSet};

use common::names::Name;
use common::{Error, Result};
use plan::Request;
use plan::config::{Recipe, StageConfig};
use plan::inventory::Test;
use plan::reuse::{Candidate, Off, Reuse};
use store::builds::BuildDir;
use store::record;

use crate::declared::Declared;
use crate::input::Input;
use crate::machine::{Environment, Machine};
use crate::record_dir::{RecordDir, shared_root};
use crate::records::{self, Question, Record, Standing, Subject};

#[derive(Default)]
pub struct Prediction {
    /// For [`Request::reuse`].
    pub of_stages: BTreeMap<usize, Reuse>,
    records: Vec<(Name, Record)>,
}

impl Prediction {
    /// Puts each stage's record beside the plan, for shards that have no root.
    pub fn bring_records(&self, build: &BuildDir) {
        for (stage, record) in &self.records {
            let written = record::write_new(&build.passes_of(stage), record);
            written.err().into_iter().for_each(|why| log::warn!("{why}; a shard with no root will reuse nothing"));
        }
    }
}

/// `lot` chooses the audit. `has_failed_last` tells of a test of a stage whether its last run failed. A mistake in
/// `inputs` is an error also with `no_reuse`.
pub fn predict(
    request: &Request,
    no_reuse: bool,
    lot: u64,
    has_failed_last: &dyn Fn(&Recipe, &[&Test]) -> Vec<bool>,
) -> Result<Prediction> {
    let (mut prediction, root) = (Prediction::default(), shared_root().ok().flatten());
    for (at, stage) in request.config.stages.iter().enumerate().filter(|&(at, _)| request.choice.planned[at]) {
        let (recipe, Some(rules)) = (&stage.recipe, &stage.recipe.reuse) else { continue };
        let tests: Vec<&Test> = request.selection.taken[at].iter().map(|&at| &request.tests[at as usize]).collect();
        let (subjects, mut declared) = (Subject::of_listed(stage, &tests), Declared::new(recipe));
        require_inputs(stage, &subjects, &mut declared)?;
        let Some(root) = &root else {
            log::warn!("{}: with no shared root nothing is reused; set SHARDYARD_ROOT", recipe.name);
            prediction.of_stages.insert(at, Reuse::switched_off(if no_reuse { Off::ByFlag } else { Off::NoRoot }));
            continue;
        };
        let mut record = RecordDir::of(root, &request.history, recipe).load().unwrap_or_else(|why| {
            log::warn!("{why}; nothing is reused in the stage {}", recipe.name);
            Record::default()
        });
        let reuse = if no_reuse {
            Reuse::switched_off(Off::ByFlag)
        } else {
            let needs = plan::config::all_needs(recipe, request.config.stages.iter().map(|it| &it.recipe));
            let machine = Machine::new(&Environment::with([]), &rules.ignore, needs);
            let passes = passes_of(&subjects, &mut declared, &machine, &mut record);
            let facts = tests.iter().zip(&request.estimates[at]).zip(passes).zip(has_failed_last(recipe, &tests));
            let candidates = facts.map(|(((test, &micros), pass), has_failed_last)| {
                let (group, seed) = (test.traits().group.as_deref(), test.traits().seed);
                Candidate { id: &test.id, group, micros, seed, pass, has_failed_last }
            });
            Reuse::predict(plan::units_of(candidates, |it| it.group), rules.audit, lot)
        };
        prediction.of_stages.insert(at, reuse);
        prediction.records.push((recipe.name.clone(), record));
    }
    Ok(prediction)
}

/// A pattern outside the checkout may match only where the tests run.
fn require_inputs<'a>(stage: &StageConfig, subjects: &[Subject<'a>], declared: &mut Declared<'a>) -> Result<()> {
    let within = |whose: &str, error: Error| Error { message: format!("{whose}: {}", error.message), ..error };
    let mut distinct = HashSet::new();
    for test in subjects {
        for pattern in declared.patterns(test).filter(|it| !it.starts_with('/') && distinct.insert(it.as_str())) {
            let own = |error| if test.inputs.contains(pattern) { within(test.id, error) } else { error };
            declared
                .files_of(pattern)
                .map_err(own)
                .map_err(|error| within(&format!("stage {}", stage.recipe.name), error))?;
        }
    }
    Ok(())
}

/// For each test, the build in which it passed on the files that the checkout has, or else why it must run.
fn passes_of<'a>(
    subjects: &[Subject<'a>],
    declared: &mut Declared<'a>,
    machine: &Machine,
    record: &mut Record,
) -> Vec<Result<String, String>> {
    let question = |test: &Subject<'a>| {
        // The files of a test that has no pass need not be read.
        let has_pass = record.trials(test.id).iter().any(|it| it.has_passed);
        let sets = has_pass.then(|| declared.sets_of(test, machine, &mut record.table).ok()).flatten();
        Question { id: test.id.to_owned(), declared: sets.unwrap_or_default() }
    };
    let (questions, now) = (Vec::from_iter(subjects.iter().map(question)), machine.now(None));
    let differences = |inputs: &[(&Input, &str)]| {
        let near: Vec<_> = inputs.iter().copied().filter(|(input, _)| input.is_relative()).collect();
        let mut answers = now.differences(&near).into_iter();
        inputs.iter().map(|(input, _)| input.is_relative().then(|| answers.next()).flatten().flatten()).collect()
    };
    let pass = |(test, standing): (&Subject, Standing)| match &standing {
        _ if !test.is_watched => Err("it has `watch = false`".to_owned()),
        Standing::Holds(places) => Ok(record.trials(test.id)[places[0]].name_of_build()),
        Standing::Missed(..) => Err(standing.why_missed().unwrap_or_default()),
    };
    subjects.iter().zip(records::standings(record, None, &questions, &differences)).map(pass).collect()
}
