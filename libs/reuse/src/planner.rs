//! Tells `make` which tests have passed on the inputs that this machine has.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use crate::records::{Lookup, Record, Standing, Subject};
use common::{Error, Result, checkout, output};
use plan::config::StageConfig;
use plan::inventory::Test;

use crate::input_scan::{InputScan, SharedSets, patterns};
use crate::record_dir::{RecordDir, shared_root};
use store::Root;

/// One serves all the stages of a plan, so that no file is read twice.
pub struct Planner {
    root: Option<Root>,
    history: String,
    scan: InputScan,
    ignored: Option<HashSet<PathBuf>>,
}

impl Planner {
    /// `history` is the name of the timing history.
    pub fn new(history: &str) -> Self {
        let root = shared_root().ok().flatten();
        Self { root, history: history.to_owned(), scan: InputScan::new(), ignored: None }
    }

    /// Without one, every test must run.
    pub fn has_shared_root(&self) -> bool {
        self.root.is_some()
    }

    /// A standing for each of `tests`, which are all that `stage` takes, with their seeds. It warns of declared inputs
    /// that git ignores, and fails if a pattern matches nothing or one of `input_commands` fails.
    pub fn standings(&mut self, stage: &StageConfig, tests: &[&Test]) -> Result<Vec<Standing>> {
        let (recipe, subjects) = (&stage.recipe, Subject::of_listed(stage, tests));
        let within = |whose: String, error: Error| Error { message: format!("{whose}: {}", error.message), ..error };
        let of_stage = |error| within(format!("stage {}", recipe.name), error);
        let settings = self.scan.settings(recipe, None).map_err(of_stage)?;
        let mut distinct = HashSet::new();
        for test in &subjects {
            for pattern in patterns(recipe, test).filter(|pattern| distinct.insert(pattern.as_str())) {
                let own = |error| if test.inputs.contains(pattern) { within(test.id.to_owned(), error) } else { error };
                self.scan.expand(pattern).map_err(own).map_err(of_stage)?;
            }
        }
        self.warn_of_ignored(&recipe.name, &distinct);

        let record_dir = self.root.as_ref().map(|root| RecordDir::of(root, &self.history, recipe));
        let mut record =
            record_dir.as_ref().map_or_else(|| Ok(Record::default()), RecordDir::load).unwrap_or_else(|why| {
                log::warn!("{why}; nothing is reused in the stage {}", recipe.name);
                Record::default()
            });
        // The files of a test that has no pass need not be read.
        let has_pass: Vec<bool> =
            subjects.iter().map(|it| record.trials(it.id).iter().any(|it| it.has_passed)).collect();
        let candidates = || subjects.iter().zip(&has_pass).filter(|(_, has_pass)| **has_pass).map(|(test, _)| test);
        let mut known = record.seen_by(&candidates().map(|test| test.id).collect::<Vec<_>>());
        known.extend(candidates().flat_map(|test| test.known_inputs).map(String::as_str));
        self.scan.measure(candidates().flat_map(|it| patterns(recipe, it)).map(String::as_str).collect(), &known);

        let mut shared = SharedSets::new(settings, &mut record.table);
        let declared = |(test, &has_pass): (&Subject, &bool)| match has_pass {
            true => self.scan.declared(recipe, test, &mut shared, &mut record.table),
            false if record_dir.is_none() => Err("there is no shared root".to_owned()),
            false if patterns(recipe, test).next().is_some() => Err("no pass of it is recorded".to_owned()),
            false => Err("it declares no inputs, and no pass of it that listed any is recorded".to_owned()),
        };
        let declared: Vec<_> = subjects.iter().zip(&has_pass).map(declared).collect();
        let digest_of = |path: &str| self.scan.file(Path::new(path))?.content.for_key();
        let mut lookup = Lookup::new(&record, &digest_of);
        let standing = |(test, declared): (&Subject, Result<Vec<_>, String>)| {
            declared.map_or_else(|why| Standing::MustRun { why }, |sets| lookup.standing(test.id, &sets))
        };
        let standings: Vec<Standing> = subjects.iter().zip(declared).map(standing).collect();
        if standings.iter().any(|standing| matches!(standing, Standing::Reusable { .. })) {
            record_dir.iter().for_each(RecordDir::touch);
        }
        Ok(standings)
    }

    fn warn_of_ignored(&mut self, stage: &str, patterns: &HashSet<&str>) {
        if patterns.is_empty() {
            return;
        }
        let ignored = self.ignored.get_or_insert_with(|| checkout::ignored().into_iter().collect());
        let files = patterns.iter().flat_map(|pattern| self.scan.files_of(pattern));
        let files = files.filter(|file| !ignored.is_empty() && file.ancestors().any(|it| ignored.contains(it)));
        let files: BTreeSet<String> = files.map(|file| file.display().to_string()).collect();
        if !files.is_empty() {
            log::warn!(
                "stage {stage}: git ignores {}; a generated file's sources must be inputs too:{}",
                output::count(files.len(), "declared input"),
                output::some(&Vec::from_iter(files), 5)
            );
        }
    }
}
