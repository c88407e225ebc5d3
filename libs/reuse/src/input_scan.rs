//! One look at the inputs on this machine. Each pattern is expanded once, each file read once, each command run once.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use crate::files::{self, Content, Expander, Measured};
use crate::records::{Input, SetId, Subject, Table, settings_of};
use common::digest::Hasher;
use common::{Error, Exit, Result, output};
use plan::config::Recipe;
use sys::child::Stream;

const SHOWN_BYTES: usize = 4096;
const COMMAND_LIMIT: Duration = Duration::from_secs(600);

pub struct InputScan {
    /// The working directory.
    place: String,
    expander: Expander,
    matches: HashMap<String, Vec<PathBuf>>,
    measured_patterns: HashSet<String>,
    files: HashMap<OsString, Measured>,
    outputs: HashMap<String, Input>,
}

/// The sets that a stage's tests share, in one table. An error is a clause that says why there is no such set.
pub struct SharedSets {
    settings: SetId,
    of_patterns: HashMap<String, Result<SetId, String>>,
}

impl SharedSets {
    pub fn new(settings: Vec<Input>, table: &mut Table) -> Self {
        Self { settings: table.add(settings), of_patterns: HashMap::new() }
    }
}

/// The stage's patterns, and then the test's own.
pub fn patterns<'a>(recipe: &'a Recipe, test: &Subject<'a>) -> impl Iterator<Item = &'a String> + use<'a> {
    recipe.reuse.iter().flat_map(|rules| &rules.inputs).chain(test.inputs)
}

impl InputScan {
    pub fn new() -> Self {
        Self {
            place: std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned(),
            expander: Expander::new(Path::new("")),
            matches: HashMap::new(),
            measured_patterns: HashSet::new(),
            files: HashMap::new(),
            outputs: HashMap::new(),
        }
    }

    /// The stage's inputs that are not files. `command` was given after `--`.
    pub fn settings(&mut self, recipe: &Recipe, command: Option<&str>) -> Result<Vec<Input>> {
        let mut settings: Vec<Input> = settings_of(recipe, command, &self.place).collect();
        for name in recipe.reuse.iter().flat_map(|rules| &rules.input_env) {
            let value = std::env::var_os(name);
            let value = value.as_ref().map(|value| value.as_encoded_bytes());
            settings.push(Input::setting(format!("the variable {name}"), value.as_slice()));
        }
        for text in recipe.reuse.iter().flat_map(|rules| &rules.input_commands) {
            if !self.outputs.contains_key(text) {
                self.outputs.insert(text.clone(), output_of(text)?);
            }
            settings.push(self.outputs[text].clone());
        }
        Ok(settings)
    }

    /// The files that `pattern` matches. It is an error if there are none.
    pub fn expand(&mut self, pattern: &str) -> Result<&[PathBuf]> {
        if !self.matches.contains_key(pattern) {
            let mut files = self.expander.expand(pattern)?;
            // Another run in this checkout may be reading its clock.
            files.retain(|path| !path.file_name().is_some_and(sys::atomic::is_temp));
            for path in files.iter_mut().filter(|_| self.place.len() > 1) {
                if let Ok(inside) = path.strip_prefix(&self.place) {
                    *path = inside.to_owned();
                }
            }
            self.matches.insert(pattern.to_owned(), files);
        }
        match &self.matches[pattern][..] {
            [] => Err(Error::bad_input(format!("the input {pattern:?} matches no file"))
                .hint("correct it; a pattern starts at the working directory")),
            files => Ok(files),
        }
    }

    /// Reads, on all cores, the `known` files and those of `patterns`, which have been expanded.
    pub fn measure(&mut self, mut patterns: Vec<&str>, known: &[&str]) {
        patterns.retain(|it| !self.measured_patterns.contains(*it) && self.measured_patterns.insert((*it).to_owned()));
        let matched = patterns.iter().filter_map(|it| self.matches.get(*it)).flatten().map(PathBuf::as_path);
        let paths = matched.chain(known.iter().map(Path::new));
        let new: Vec<&Path> = paths.filter(|path| !self.files.contains_key(path.as_os_str())).collect();
        if !new.is_empty() {
            let measured = files::measure_all(Path::new(""), &new);
            let as_spelt = |path: &&Path| Some((path.as_os_str().to_owned(), measured.get(*path)?.clone()));
            self.files.extend(new.iter().filter_map(as_spelt));
        }
    }

    pub fn file(&self, path: &Path) -> Option<&Measured> {
        self.files.get(path.as_os_str())
    }

    pub fn files_of(&self, pattern: &str) -> &[PathBuf] {
        self.matches.get(pattern).map_or(&[], Vec::as_slice)
    }

    /// The error is a clause.
    pub fn input(&self, path: &Path) -> Result<Input, String> {
        let (name, content) = (path.to_string_lossy().into_owned(), self.file(path).map(|it| &it.content));
        match (content.and_then(Content::for_key), content) {
            (Some(digest), _) => Ok(Input { name, digest }),
            (_, Some(Content::Unreadable(why))) => Err(format!("{name} cannot be read: {why}")),
            _ => Err(format!("{name} was not read")),
        }
    }

    /// All that is known to decide `test` before it runs, once that has been measured. The error is a clause.
    pub fn declared(
        &self,
        recipe: &Recipe,
        test: &Subject,
        shared: &mut SharedSets,
        table: &mut Table,
    ) -> Result<Vec<SetId>, String> {
        let known: Result<Vec<Input>, _> = test.known_inputs.iter().map(|path| self.input(Path::new(path))).collect();
        let mut sets = vec![shared.settings, table.add(test.settings()), table.add(known?)];
        for pattern in patterns(recipe, test) {
            let set = shared.of_patterns.entry(pattern.clone()).or_insert_with(|| {
                let inputs: Result<Vec<Input>, _> = self.files_of(pattern).iter().map(|it| self.input(it)).collect();
                let inputs = Some(inputs?).filter(|inputs| !inputs.is_empty());
                Ok(table.add(inputs.ok_or_else(|| format!("the input {pattern:?} matches no file"))?))
            });
            sets.push(set.clone()?);
        }
        Ok(sets)
    }
}

/// Some tools print their version on standard error, so that counts too.
fn output_of(text: &str) -> Result<Input> {
    let failed = |how: String| {
        Error::bad_input(format!("input_commands: `{text}` {how}"))
            .hint("it must succeed where `make` runs, and where the tests do")
    };
    let (mut digests, mut said) = ([Hasher::default(), Hasher::default()], Vec::new());
    let status = common::shell::strict(text).stdin(Stdio::null()).copy_output(COMMAND_LIMIT, |stream, bytes| {
        digests[stream as usize].update(bytes);
        if stream == Stream::Err && said.len() < SHOWN_BYTES {
            said.extend_from_slice(bytes);
        }
    });
    if let Some(signal) = sys::signal::received() {
        return Err(Error::new(Exit::Signal(signal), format!("`{text}` was interrupted")));
    }
    let status = status.map_err(|why| failed(format!("gave no answer: {why}")))?;
    if !status.success() {
        let said = String::from_utf8_lossy(&said);
        let (how, lines) = (results::ledger::describe(status.into()), said.lines().collect::<Vec<_>>());
        return Err(failed(format!("{how}{}", output::some(&lines, 10))));
    }
    let [out, err] = digests.map(|digest| digest.hex());
    Ok(Input::setting(format!("the output of `{text}`"), &[out.as_bytes(), err.as_bytes()]))
}
