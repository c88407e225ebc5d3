//! The tasks that the PATTERNs of `shard-plan test` choose.

use std::collections::HashSet;

use common::{Error, Result, names};

use crate::config::Config;
use crate::inventory::Test;
use crate::make::Estimates;
use crate::select::{Choice, Selection};

pub struct Patterns<'a> {
    pub texts: &'a [String],
    /// For each stage, whether they choose among its tasks.
    pub among: Vec<bool>,
}

/// A test, by its place in the pool; or a step, by its stage's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Task {
    Test(u32),
    Step(usize),
}

impl<'a> Patterns<'a> {
    /// Adds to `choice` the stages that may be needed. If only steps are named, no tests need be listed.
    pub fn new(texts: &'a [String], config: &Config, choice: &mut Choice) -> Self {
        let step = |at: usize| config.stages[at].recipe.step.as_ref().map(|_| &*config.stages[at].recipe.name);
        let places = || 0..config.stages.len();
        let is_a_step = |text: &String| places().any(|at| choice.planned[at] && step(at) == Some(text));
        let among = match !texts.is_empty() && texts.iter().all(is_a_step) {
            true => places().map(|at| step(at).is_some_and(|name| texts.iter().any(|it| it == name))).collect(),
            false => choice.planned.clone(),
        };
        choice.narrow_with_needs(config, &among);
        Self { texts, among }
    }

    /// Leaves the chosen tasks with their groups, and the whole of the stages that they need. Seeds have been expanded.
    pub fn narrow(
        &self,
        config: &Config,
        tests: &[Test],
        (choice, selection, estimates): (&mut Choice, &mut Selection, &mut Estimates),
    ) -> Result<()> {
        if self.texts.is_empty() {
            return Ok(());
        }
        let chosen = self.chosen(config, tests, selection)?;
        let has_chosen = |at: usize| {
            let mut own = selection.taken[at].iter().map(|&test| Task::Test(test)).chain([Task::Step(at)]);
            self.among[at] && own.any(|task| chosen.contains(&task))
        };
        let is_needed = choice.narrow_with_needs(config, &Vec::from_iter((0..self.among.len()).map(has_chosen)));
        let test = |at: u32| &tests[at as usize];
        for at in (0..is_needed.len()).filter(|&at| !is_needed[at] && config.stages[at].recipe.step.is_none()) {
            let is_chosen = |place: u32| choice.planned[at] && chosen.contains(&Task::Test(place));
            let taken = std::mem::take(&mut selection.taken[at]);
            let own = taken.iter().copied().filter(|&it| is_chosen(it));
            let groups: HashSet<_> = own.filter_map(|it| test(it).traits().group.as_ref()).collect();
            let stays = |&(it, _): &(u32, _)| {
                is_chosen(it) || test(it).traits().group.as_ref().is_some_and(|group| groups.contains(group))
            };
            let (kept, left): (Vec<_>, Vec<_>) =
                taken.into_iter().zip(std::mem::take(&mut estimates[at])).partition(stays);
            (selection.taken[at], estimates[at]) = kept.into_iter().unzip();
            if let Some(census) = &mut selection.censuses[at] {
                census.leave_out(left.iter().map(|&(it, _)| test(it).id_of_all_seeds()));
            }
            selection.left_out.extend(left.into_iter().map(|(it, _)| (it, "no PATTERN chose it".to_owned())));
        }
        Ok(())
    }

    /// Each pattern chooses the id that equals it, or else all that contain it.
    fn chosen(&self, config: &Config, tests: &[Test], selection: &Selection) -> Result<HashSet<Task>> {
        // Each with its id, and the one that all its seeds share.
        let mut all: Vec<(Task, [&str; 2])> = Vec::new();
        for (at, stage) in config.stages.iter().enumerate().filter(|(at, _)| self.among[*at]) {
            all.extend(stage.recipe.step.as_ref().map(|_| (Task::Step(at), [&*stage.recipe.name; 2])));
            let own = selection.taken[at].iter().map(|&place| (Task::Test(place), &tests[place as usize]));
            all.extend(own.map(|(task, test)| (task, [&*test.id, test.id_of_all_seeds()])));
        }
        let mut chosen = HashSet::new();
        for text in self.texts.iter().map(String::as_str) {
            let mut found = Vec::from_iter(all.iter().filter(|(_, ids)| ids.contains(&text)));
            if found.is_empty() {
                found.extend(all.iter().filter(|(_, [id, _])| id.contains(text)));
            }
            if found.is_empty() {
                let nearest = names::nearest(text, all.iter().map(|(_, [_, id])| *id).take(100_000));
                let example = all.first().map(|(_, [id, _])| format!("ids look like {id}"));
                let error = Error::not_found(format!("no test or step has {text:?} in its id"));
                return Err(Error { hint: nearest.map(|id| format!("did you mean {id}?")).or(example), ..error });
            }
            chosen.extend(found.into_iter().map(|(task, _)| *task));
        }
        Ok(chosen)
    }
}
