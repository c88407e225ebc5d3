//! The inputs that a run's tests really had. It looks before they start and after the last has ended, and vouches only
//! for what was not touched in between.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use crate::records::{Input, Record, Subject, Trial};
use common::{Result, output};
use plan::config::Recipe;
use plan::{Plan, Planned, Stage};
use results::Outcome;
use results::journal::{Finished, JournalEntry, Run};

use crate::change_mark::{ChangeMark, changed};
use crate::input_scan::{InputScan, SharedSets, patterns};
use crate::record_dir::{RecordDir, shared_root};
use store::builds::BuildDir;
use store::record;

pub struct RunInputs<'a> {
    recipe: &'a Recipe,
    subjects: HashMap<&'a str, Subject<'a>>,
    record_dir: RecordDir,
    /// On the root's clock.
    began: u64,
    mark: ChangeMark,
    before: InputScan,
    settings: Vec<Input>,
}

impl<'a> RunInputs<'a> {
    /// `None` if the stage has no `reuse`, or this run can record nothing. The tests run all the same.
    pub fn begin(plan: &Plan, stage: &'a Stage, run: &Run) -> Option<Self> {
        let recipe = &stage.recipe;
        recipe.reuse.as_ref()?;
        let begin = || -> Result<Option<Self>> {
            let Some(root) = shared_root()? else { return Ok(None) };
            let (record_dir, mut before) = (RecordDir::of(&root, &plan.history, recipe), InputScan::new());
            let settings = before.settings(recipe, run.command.as_deref())?;
            let (subjects, mark, began) = (Subject::of_planned(stage), ChangeMark::now(), record_dir.now()?);
            // A runner may read a test's files long before an agent claims it.
            expand(&mut before, recipe, &Vec::from_iter(&subjects));
            let subjects = subjects.into_iter().map(|test| (test.id, test)).collect();
            Ok(Some(Self { recipe, subjects, record_dir, began, mark, before, settings }))
        };
        begin().inspect_err(|why| log::warn!("{why}; the passes of {} will not be reused", run.name())).ok().flatten()
    }

    /// Call it before `tests` start.
    pub fn look_before(&mut self, tests: &[&Planned]) {
        let tests: Vec<&Subject> = tests.iter().filter_map(|test| self.subjects.get(&*test.id)).collect();
        look(&mut self.before, self.recipe, &tests, Vec::new());
    }

    /// Leaves the run's trials in its directory, for `update`. Call it once its journals are whole.
    pub fn end(self, build: &BuildDir, run: &Run, is_stopped: bool) {
        if let Err(why) = self.write(build, run, is_stopped) {
            log::warn!("{why}; the passes of {} will not be reused", run.name());
        }
    }

    fn write(&self, build: &BuildDir, run: &Run, is_stopped: bool) -> Result<()> {
        let Some(recorded) = build.recorded(run.shard.as_deref().unwrap_or(&run.stage), &run.id)? else {
            return Ok(());
        };
        // What fails outside the tests, such as their common teardown, would not fail again if they did not run.
        let has_problem = recorded.entries.iter().any(|entry| matches!(entry, JournalEntry::Problem(_)));
        let is_cut_short = is_stopped || recorded.entries.iter().any(|entry| matches!(entry, JournalEntry::Cut(_)));
        let mut tried = BTreeMap::<&str, Tries>::new();
        for result in recorded.entries.iter().filter_map(JournalEntry::finished) {
            tried.entry(&result.id).or_insert(Tries { has_failed: has_problem, ..Tries::default() }).add(result);
        }
        let mut trials = Record::default();
        tried.iter().filter(|(_, tries)| tries.has_listed).for_each(|(id, _)| trials.note_listing(id));
        tried.retain(|id, tries| {
            let Some(test) = self.subjects.get(id) else { return false };
            let has_inputs = tries.has_listed || patterns(self.recipe, test).next().is_some();
            tries.has_failed || (has_inputs && !tries.is_in_doubt && !is_cut_short)
        });
        if !tried.is_empty() && sys::signal::received().is_none() {
            self.add_trials(&tried, run, &mut trials)?;
        }
        record::write(&build.trials_of(run), &trials)
    }

    fn add_trials(&self, tried: &BTreeMap<&str, Tries>, run: &Run, trials: &mut Record) -> Result<()> {
        // A test may fail before it lists anything. The files of its earlier passes tell which of them that withdraws.
        let failed: Vec<&str> = tried.iter().filter(|(_, tries)| tries.has_failed).map(|(id, _)| *id).collect();
        let earlier = if failed.is_empty() { Record::default() } else { self.record_dir.load().unwrap_or_default() };
        let tests: Vec<&Subject> = tried.keys().map(|id| &self.subjects[id]).collect();
        let mut seen: BTreeSet<&str> = tried.values().flat_map(|tries| &tries.seen).copied().collect();
        seen.extend(earlier.seen_by(&failed));
        let mut after = InputScan::new();
        let settings = after.settings(self.recipe, run.command.as_deref())?;
        look(&mut after, self.recipe, &tests, seen.iter().copied().collect());
        let untouched = |path: &str| self.mark.untouched(&after, Path::new(path));
        let seen: HashMap<&str, Result<Input, String>> = seen.into_iter().map(|path| (path, untouched(path))).collect();

        let changed_setting = self.settings.iter().zip(&settings).find(|(old, new)| old != new);
        let mut changes =
            Changes { before: &self.before, after: &after, mark: &self.mark, of_patterns: HashMap::new() };
        let (mut shared, ended) = (SharedSets::new(self.settings.clone(), &mut trials.table), self.record_dir.now()?);
        let mut unrecorded = BTreeMap::<String, usize>::new();
        for (test, tries) in tests.into_iter().zip(tried.values()) {
            let declared =
                match changed_setting.map(|(it, _)| it.name.clone()).or_else(|| changes.of(self.recipe, test)) {
                    Some(name) => Err(changed(&name)),
                    None => self.before.declared(self.recipe, test, &mut shared, &mut trials.table),
                };
            let own = tries.seen.iter().map(|path| seen[path].clone());
            let (declared, inputs, at) = if tries.has_failed {
                // Of a file that is gone, all that matters is that it is not the one of the pass.
                let or_gone = |path: &str| seen[path].clone().ok().or_else(|| self.mark.gone(&after, Path::new(path)));
                let of_earlier = earlier.seen_by(&[test.id]).into_iter().filter_map(or_gone);
                (declared.unwrap_or_default(), own.flatten().chain(of_earlier).collect(), ended)
            } else {
                match declared.and_then(|declared| Ok((declared, own.collect::<Result<Vec<_>, _>>()?))) {
                    Ok((declared, inputs)) => (declared, inputs, self.began),
                    Err(why) => {
                        *unrecorded.entry(why).or_default() += 1;
                        continue;
                    }
                }
            };
            let (has_passed, has_listed, seen) = (!tries.has_failed, tries.has_listed, trials.table.add(inputs));
            trials.add(test.id, Trial { has_passed, declared, seen, has_listed, at, build: run.build.clone() });
        }
        if !unrecorded.is_empty() {
            let tests = output::count(unrecorded.values().sum(), "test");
            let reasons = output::some(&Vec::from_iter(unrecorded.keys()), 5);
            log::warn!("{}: {tests} passed, but will not be reused:{reasons}", run.name());
        }
        Ok(())
    }
}

/// Gives the patterns of `tests`. One that fails has no files, and so its tests get no record.
fn expand<'a>(scan: &mut InputScan, recipe: &'a Recipe, tests: &[&Subject<'a>]) -> Vec<&'a str> {
    let all: BTreeSet<&str> = tests.iter().flat_map(|test| patterns(recipe, test)).map(String::as_str).collect();
    all.into_iter().filter(|pattern| scan.expand(pattern).is_ok()).collect()
}

/// Measures what `tests` declare, and the files `also`.
fn look<'a>(scan: &mut InputScan, recipe: &'a Recipe, tests: &[&Subject<'a>], mut also: Vec<&'a str>) {
    let patterns = expand(scan, recipe, tests);
    also.extend(tests.iter().flat_map(|test| test.known_inputs).map(String::as_str));
    scan.measure(patterns, &also);
}

/// All the tries of one test in one run.
#[derive(Default)]
struct Tries<'a> {
    has_failed: bool,
    /// It was skipped, or what it read is not known.
    is_in_doubt: bool,
    has_listed: bool,
    seen: BTreeSet<&'a str>,
}

impl<'a> Tries<'a> {
    fn add(&mut self, result: &'a Finished) {
        self.has_failed |= result.outcome == Outcome::Failed;
        self.is_in_doubt |= result.outcome == Outcome::Skipped || result.has_unreadable_deps;
        self.has_listed |= !result.listed.is_empty();
        self.seen.extend(result.listed.iter().chain(&result.read).map(String::as_str));
    }
}

/// Between two looks at the declared files.
struct Changes<'a> {
    before: &'a InputScan,
    after: &'a InputScan,
    mark: &'a ChangeMark,
    of_patterns: HashMap<&'a str, Option<&'a Path>>,
}

impl<'a> Changes<'a> {
    /// A file of `test` that came, went or was touched.
    fn of(&mut self, recipe: &'a Recipe, test: &Subject<'a>) -> Option<String> {
        let Self { before, after, mark, .. } = *self;
        let differs = |path: &&Path| before.file(path) != after.file(path) || mark.was_touched(after, path);
        let of_pattern = |pattern: &'a String| {
            *self.of_patterns.entry(pattern).or_insert_with(|| {
                let files = |scan: &'a InputScan| BTreeSet::from_iter(scan.files_of(pattern).iter().map(Path::new));
                let (old, new) = (files(before), files(after));
                old.symmetric_difference(&new).next().copied().or_else(|| old.iter().copied().find(differs))
            })
        };
        let path = patterns(recipe, test).find_map(of_pattern);
        let path = path.or_else(|| test.known_inputs.iter().map(Path::new).find(differs))?;
        Some(path.display().to_string())
    }
}
