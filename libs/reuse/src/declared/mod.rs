//! What is known to decide a task before it runs: the stage's keys, its own settings, and the files of `inputs`.

mod expand;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use common::{Error, Result};
use plan::config::Recipe;
use sys::pool;

use self::expand::Expander;
use crate::input::{Input, Kind};
use crate::machine::{Found, Machine};
use crate::records::{SetId, Subject, Table, keys_of};

/// One look at the declared files. Each pattern is expanded once.
pub struct Declared<'a> {
    recipe: &'a Recipe,
    keys: Option<SetId>,
    expander: Expander,
    /// An error is a clause.
    of_patterns: HashMap<&'a str, Result<SetId, String>>,
}

impl<'a> Declared<'a> {
    pub fn new(recipe: &'a Recipe) -> Self {
        Self { recipe, keys: None, expander: Expander::new(Path::new("")), of_patterns: HashMap::new() }
    }

    /// The stage's patterns, and then the task's own.
    pub fn patterns(&self, task: &Subject<'a>) -> impl Iterator<Item = &'a String> + use<'a> {
        self.recipe.reuse.iter().flat_map(|rules| &rules.inputs).chain(task.inputs)
    }

    /// The files that `pattern` matches. It is an error if there are none.
    pub fn files_of(&mut self, pattern: &str) -> Result<Vec<PathBuf>> {
        let mut files = self.expander.expand(pattern)?;
        // Another run in this checkout may be reading its clock.
        files.retain(|path| !path.file_name().is_some_and(sys::atomic::is_temp));
        if files.is_empty() {
            return Err(Error::bad_input(format!("the input {pattern:?} matches no file"))
                .hint("correct it; a pattern starts at the working directory"));
        }
        Ok(files)
    }

    /// For [`crate::records::Trial::declared`]. Give it the same table each time. The error is a clause.
    pub fn sets_of(&mut self, task: &Subject<'a>, machine: &Machine, table: &mut Table) -> Result<Vec<SetId>, String> {
        let keys = *self.keys.get_or_insert_with(|| table.add(keys_of(self.recipe, &machine.places)));
        let mut sets = vec![keys, table.add(task.settings())];
        for pattern in self.patterns(task) {
            if !self.of_patterns.contains_key(&**pattern) {
                let files = self.files_of(pattern).map_err(|why| why.message);
                let inputs = files.and_then(|files| measured(&files, machine));
                self.of_patterns.insert(pattern, inputs.map(|inputs| table.add(inputs)));
            }
            sets.push(self.of_patterns[&**pattern].clone()?);
        }
        Ok(sets)
    }
}

/// Links are followed. One that leads to no file counts by its target.
fn measured(files: &[PathBuf], machine: &Machine) -> Result<Vec<Input>, String> {
    let input = |path: &PathBuf| {
        let name = path.is_absolute().then(|| machine.places.name_of(path)).flatten();
        let name = name.unwrap_or_else(|| path.to_string_lossy().into_owned());
        let state = match sys::dir::find(path) {
            Ok(Some(found)) if found.is_file() => machine.contents.of(path, false).map(|(_, content)| content.state),
            Ok(_) => Ok(machine.places.text_without_places(&Found::at(path).state().unwrap_or_default())),
            Err(why) => Err(why),
        };
        state
            .map(|state| Input::new(Kind::Content, &name, state))
            .map_err(|why| format!("{name} cannot be read: {why}"))
    };
    pool::map(files, pool::threads_for(Path::new(".")), input).into_iter().collect()
}
