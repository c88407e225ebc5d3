//! What `make` expects to be reused. It goes by the checkout alone, since its machine may lack the tools.

use std::collections::{BTreeMap, HashSet};

use common::names::Name;
use common::{Error, Result};
use history::outcomes::Branch;
use plan::config::{Recipe, StageConfig};
use plan::inventory::Test;
use plan::reuse::{Candidate, Off, Reuse};
use plan::{Micros, Request};
use store::builds::BuildDir;
use store::{Root, record};

use crate::declared::Declared;
use crate::input::Input;
use crate::kept::Trust;
use crate::machine::{Environment, Machine};
use crate::record_dir::RecordDir;
use crate::records::{self, Question, Record, Standing, Subject, Trial};

/// What is expected of putting back a task's files, as from a disk or a fast network.
const LEAST_RESTORING: Micros = 10_000;
const RESTORED_BYTES_IN_A_MICRO: u64 = 200;

#[derive(Default)]
pub struct Prediction {
    /// For [`Request::reuse`].
    pub of_stages: BTreeMap<usize, Reuse>,
    records: Vec<(Name, Record)>,
}

impl Prediction {
    fn reuses_all_of(&self, stage: &Name, recipes: &[&Recipe]) -> bool {
        let reuse = recipes.iter().position(|it| it.name == *stage).and_then(|at| self.of_stages.get(&at));
        reuse.is_some_and(|it| it.must_run.is_empty() && it.off.is_none())
    }

    /// Puts each stage's record beside the plan, for shards that have no root.
    pub fn bring_records(&self, build: &BuildDir) {
        for (stage, record) in &self.records {
            let written = record::write_new(&build.passes_of(stage), record);
            written.err().into_iter().for_each(|why| log::warn!("{why}; a shard with no root will reuse nothing"));
        }
    }
}

pub struct Seeds {
    pub of_tests: u64,
    pub of_audit: u64,
}

/// The build in which a task passed, and the time that its files take to put back; or else why it must run.
type Expectation = Result<(String, Micros), String>;

/// `has_failed_last` tells of a test of a stage whether its last run failed. A mistake in `inputs` is an error also with
/// `no_reuse`.
pub fn predict(
    request: &Request,
    no_reuse: bool,
    seeds: Seeds,
    has_failed_last: &dyn Fn(&Recipe, &[&Test]) -> Vec<bool>,
) -> Result<Prediction> {
    let (mut prediction, root) = (Prediction::default(), Root::shared_records().ok().flatten());
    let recipes = Vec::from_iter(request.config.stages.iter().map(|stage| &stage.recipe));
    let trust = Trust::of(&Branch::of(&request.revision), request.config.trunk.as_deref());
    for at in plan::config::in_order_of_needs(&recipes).into_iter().filter(|&at| request.choice.planned[at]) {
        let (stage, recipe) = (&request.config.stages[at], recipes[at]);
        let Some(rules) = &recipe.reuse else { continue };
        let tests: Vec<&Test> = request.selection.taken[at].iter().map(|&at| &request.tests[at as usize]).collect();
        let of_step = plan::tasks_of_step(recipe, &plan::seeds::of_step(recipe, seeds.of_tests), None);
        let subjects = [Subject::of_listed(stage, &tests), Subject::of_planned(of_step.iter())].concat();
        let mut declared = Declared::new(recipe);
        require_inputs(stage, &subjects, &mut declared)?;
        let Some(root) = &root else {
            log::warn!(
                "{}: with no shared root nothing is reused; set SHARDYARD_ROOT, or run `timing-merge restore` first",
                recipe.name
            );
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
            let needs = plan::config::all_needs(recipe, recipes.iter().copied());
            let mut machine = Machine::new(&Environment::with([]), &rules.ignore, needs);
            machine.places.refuse_ignored_checkout()?;
            machine.products.is_remembering = recipe.remembers();
            let passes = passes_of(&subjects, &mut declared, (&machine, trust), &mut record);
            let running_need = recipe.gathers_from.iter().find(|need| !prediction.reuses_all_of(need, &recipes));
            let failed_last = has_failed_last(recipe, &tests).into_iter().chain(std::iter::repeat(false));
            let of_a_seed = request.estimates[at].first().map_or(0, |all| all / of_step.len().max(1) as Micros);
            let times = request.estimates[at].iter().copied().take(tests.len()).chain(std::iter::repeat(of_a_seed));
            let facts = subjects.iter().zip(times).zip(passes).zip(failed_last);
            let candidates = facts.map(|(((task, micros), pass), has_failed_last)| {
                let handed = |it| running_need.map_or(Ok(it), |need| Err(format!("{need} may hand it other files")));
                let (pass, group) = (pass.and_then(handed), task.group.as_deref());
                let (restoring, pass) = (pass.as_ref().map_or(0, |it| it.1), pass.map(|it| it.0));
                Candidate { id: task.id, group, micros, restoring, seed: task.seed, pass, has_failed_last }
            });
            Reuse::predict(plan::units_of(candidates, |it| it.group), rules.audit, seeds.of_audit)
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

/// For each task, by the files that the checkout has.
fn passes_of<'a>(
    subjects: &[Subject<'a>],
    declared: &mut Declared<'a>,
    (machine, trust): (&Machine, Trust),
    record: &mut Record,
) -> Vec<Expectation> {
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
        Standing::Holds(places) => {
            let expect = |pass: &Trial| {
                let left =
                    pass.left.as_ref().map(|left| trust.admits(left, false, &machine.places).map(|()| left.bytes));
                let restoring =
                    left.transpose()?.map_or(0, |bytes| LEAST_RESTORING + bytes / RESTORED_BYTES_IN_A_MICRO);
                Ok((pass.name_of_build(), restoring))
            };
            let all = places.iter().map(|&at| expect(&record.trials(test.id)[at]));
            all.reduce(|first: Expectation, next| if first.is_ok() { first } else { next }).expect("a pass holds")
        }
        Standing::Missed(..) => Err(standing.why_missed().unwrap_or_default()),
    };
    subjects.iter().zip(records::standings(record, None, &questions, &differences)).map(pass).collect()
}
