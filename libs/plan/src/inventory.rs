//! The list of tests: bare ids, or JSON Lines.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};

use common::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::rules::{self, Feature, MOST_SEEDS};

pub const LARGEST_FILE: u64 = 1 << 30;
pub(crate) const MOST_TESTS: usize = 5_000_000;
const LONGEST_ID: usize = 1 << 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Test {
    pub id: Box<str>,
    /// Boxed, since most tests of a very large suite have none.
    traits: Option<Box<Traits>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Traits {
    pub tags: Vec<String>,
    pub group: Option<String>,
    /// A shard's number, from 1.
    pub pin: Option<u32>,
    pub suite: Option<String>,
    pub env: Option<String>,
    pub setup: Option<String>,
    pub inclusion: Inclusion,
    /// In place of the stage's.
    pub timeout_seconds: Option<f64>,
    pub seeds: Option<u32>,
    /// In bytes, in place of what has been learned.
    pub memory: Option<u64>,
    /// Of a test that stands for one of another's seeds.
    pub seed: Option<u32>,
    /// Patterns of the files that it is declared to read.
    pub inputs: Vec<String>,
    /// `watch = false`.
    pub is_unwatched: bool,
    /// A digest of what else its runner knows to decide it, such as its command line.
    pub definition: Option<String>,
    /// By which its runner finds it again, if its id may mean another of the same function's cases elsewhere.
    pub case: Option<String>,
    /// It is a file or directory that skipped itself where it was listed, and may have tests on another machine.
    pub is_stand_in: bool,
}

impl Traits {
    /// The keys that are set and that only some runners honour.
    pub fn keys(&self) -> impl Iterator<Item = (&'static str, Feature)> {
        let timeout = self.timeout_seconds.map(|_| ("timeout", Feature::TestTimeout));
        let seeds = self.seeds.map(|_| ("seeds", Feature::Seeds));
        [timeout, seeds, self.memory.map(|_| ("memory", Feature::Memory))].into_iter().flatten()
    }
}

/// Whether a wildcard among the targets takes a test. If two listings differ, the later variant holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Inclusion {
    #[default]
    Always,
    /// This tag of the test keeps it out, as if the configuration excluded the tag.
    OnlyIfNamed(&'static str),
    /// It has such a tag, but the targets name it, or a suite that has it.
    Named,
}

/// A line's number, from 1, and its text.
pub type NumberedLine<'a> = (usize, &'a str);

static NO_TRAITS: Traits = Traits {
    tags: Vec::new(),
    group: None,
    pin: None,
    suite: None,
    env: None,
    setup: None,
    inclusion: Inclusion::Always,
    timeout_seconds: None,
    seeds: None,
    memory: None,
    seed: None,
    inputs: Vec::new(),
    is_unwatched: false,
    definition: None,
    case: None,
    is_stand_in: false,
};

impl Test {
    pub fn new(id: &str, traits: Traits) -> Self {
        Self { id: id.into(), traits: (traits != NO_TRAITS).then(|| Box::new(traits)) }
    }

    pub fn traits(&self) -> &Traits {
        self.traits.as_deref().unwrap_or(&NO_TRAITS)
    }

    /// Its own, or else the first of a stage's `setups` that is among its tags.
    pub fn setup<'a>(&'a self, setups: &'a [String]) -> Option<&'a str> {
        self.traits().setup.as_ref().or_else(|| setups.iter().find(|tag| self.has_tag(tag))).map(String::as_str)
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        self.traits().tags.iter().any(|own| own == tag)
    }

    pub fn unpin(&mut self) {
        self.traits.iter_mut().for_each(|traits| traits.pin = None);
    }

    /// Its id without the number of its seed.
    pub fn id_of_all_seeds(&self) -> &str {
        self.traits().seed.and_then(|_| self.id.rsplit_once('#')).map_or(&self.id, |(id, _)| id)
    }

    /// Keeps the test out if it has `tag`, unless the targets name it.
    pub fn include_only_if_named(&mut self, tag: &'static str) {
        if self.has_tag(tag) {
            let traits = self.traits.get_or_insert_default();
            traits.inclusion = traits.inclusion.max(Inclusion::OnlyIfNamed(tag));
        }
    }

    /// Adds what a repeat of this id says, so that the order of the two does not matter.
    fn absorb(&mut self, other: &Traits) -> Result<(), String> {
        fn agree<T: PartialEq + Clone>(key: &str, own: &mut Option<T>, other: &Option<T>) -> Result<(), String> {
            if own.is_some() && other.is_some() && own != other {
                return Err(format!("is listed twice, each time with another {key}"));
            }
            *own = own.take().or_else(|| other.clone());
            Ok(())
        }
        if other == self.traits() {
            return Ok(());
        }
        let own = self.traits.get_or_insert_default();
        own.is_unwatched |= other.is_unwatched;
        for (list, more) in [(&mut own.tags, &other.tags), (&mut own.inputs, &other.inputs)] {
            list.extend(more.iter().cloned());
            list.sort();
            list.dedup();
        }
        own.inclusion = own.inclusion.max(other.inclusion);
        agree("group", &mut own.group, &other.group)?;
        own.definition = own.definition.take().or_else(|| other.definition.clone());
        own.case = own.case.take().filter(|case| other.case.as_ref() == Some(case));
        agree("pin", &mut own.pin, &other.pin)?;
        agree("suite", &mut own.suite, &other.suite)?;
        agree("timeout", &mut own.timeout_seconds, &other.timeout_seconds)?;
        agree("number of seeds", &mut own.seeds, &other.seeds)?;
        agree("memory", &mut own.memory, &other.memory)?;
        agree("env", &mut own.env, &other.env)?;
        agree("setup", &mut own.setup, &other.setup)
    }
}

/// Tests in the order in which they were listed, each once.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    pub tests: Vec<Test>,
    /// The runner from whose own listing it was read. Such a listing has no markers or groups.
    pub own_listing_of: Option<&'static str>,
    /// What the runner knows of but did not list, such as what its own filters leave out. `make` and the report name it.
    pub unlisted: Vec<LeftOut>,
    /// It is all that the runner finds on this machine, and not somebody's choice from that.
    pub is_whole: bool,
    /// Variables that the listing depended on, and that its tests must run with.
    pub environment: BTreeMap<String, String>,
    /// As it is installed here, the runner can have only one worker.
    pub is_serial: bool,
}

/// One line of JSON.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    id: String,
    tags: Option<Vec<String>>,
    group: Option<String>,
    pin: Option<u32>,
    suite: Option<String>,
    env: Option<String>,
    setup: Option<String>,
    /// Seconds, or text such as "20m".
    timeout: Option<serde_json::Value>,
    seeds: Option<u32>,
    /// Bytes, or text such as "4G".
    memory: Option<serde_json::Value>,
    inputs: Option<Vec<String>>,
    watch: Option<bool>,
    /// This and those below are written by our own plug-ins.
    definition: Option<String>,
    case: Option<String>,
    #[serde(default)]
    is_stand_in: bool,
    /// On the first line of a whole listing: how many tests that has.
    first_of: Option<usize>,
}

/// Tests that run nowhere, for one reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    pub reason: String,
    pub tests: Vec<Box<str>>,
}

/// Reads an inventory that messages call `file`.
pub fn parse(text: &str, file: &str) -> Result<Inventory> {
    parse_lines(&numbered_lines(text).take(MOST_TESTS + 1).collect::<Vec<_>>(), file)
}

/// Reads the lines of `file` that are tests.
pub fn parse_lines(lines: &[NumberedLine], file: &str) -> Result<Inventory> {
    if let Some(&(line, _)) = lines.get(MOST_TESTS) {
        return Err(Error::at(file, line, format_args!("more than the limit of {MOST_TESTS} tests")));
    }
    let tests = lines.iter().map(|&(line, text)| read_line(text).map_err(|error| locate(error, file, line)));
    let tests = tests.collect::<Result<Vec<_>>>()?;
    let (tests, _) = without_repeats(tests).map_err(|(at, error)| locate(error, file, lines[at].0))?;
    let first = lines.first().and_then(|(_, text)| serde_json::from_str::<Line>(text).ok());
    let is_whole = first.is_some_and(|line| line.first_of == Some(tests.len()));
    Ok(Inventory { tests, is_whole, ..Inventory::default() })
}

/// The lines that are not blank, trimmed.
pub fn numbered_lines(text: &str) -> impl Iterator<Item = NumberedLine<'_>> {
    // Files that were joined with `cat` keep their byte order marks.
    let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}').trim());
    (1..).zip(lines).filter(|(_, line)| !line.is_empty())
}

fn locate(error: Error, file: &str, line: usize) -> Error {
    Error { message: format!("{file}:{line}: {}", error.message), ..error }
}

fn read_line(text: &str) -> Result<Test> {
    const FORM: &str = r#"put one test on each line: a bare id, or an object like {"id": "a", "tags": ["slow"]}"#;
    let is_array =
        text.strip_prefix('[').is_some_and(|rest| rest.is_empty() || rest.trim_start().starts_with(['"', '{', ']']));
    if is_array {
        return Err(Error::bad_input("this is a JSON array").hint(FORM));
    }
    if !text.starts_with('{') {
        return check_id(text).map(|()| Test { id: text.into(), traits: None });
    }
    let line: Line = serde_json::from_str(text)
        .map_err(|why| Error::bad_input(why.to_string().replace(" at line 1 column ", " at column ")).hint(FORM))?;
    check_id(&line.id)?;
    if line.pin == Some(0) {
        return Err(Error::bad_input(format!("{:?} has the pin 0", line.id)).hint("a pin is a shard's number, from 1"));
    }
    let named = |text: Option<String>| text.filter(|text| !text.is_empty());
    let (group, suite, env, setup) = (named(line.group), named(line.suite), named(line.env), named(line.setup));
    let tags = line.tags.unwrap_or_default();
    let as_text = |value: serde_json::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let memory = (line.memory.map(as_text).as_deref().map(rules::parse_memory).transpose())
        .map_err(|why| Error::bad_input(format!("the memory of {:?}: {why}", line.id)))?;
    let timeout_seconds = (line.timeout.map(as_text).as_deref().map(rules::parse_timeout).transpose())
        .map_err(|why| Error::bad_input(format!("the timeout of {:?}: {why}", line.id)))?;
    if let Some(seeds) = line.seeds.filter(|seeds| !(1..=MOST_SEEDS).contains(seeds)) {
        let hint = format!("give from 1 to {MOST_SEEDS}");
        return Err(Error::bad_input(format!("{:?} has {seeds} seeds", line.id)).hint(hint));
    }
    let (pin, seeds) = (line.pin, line.seeds);
    Ok(Test::new(
        &line.id,
        Traits {
            tags,
            group,
            pin,
            suite,
            env,
            setup,
            timeout_seconds,
            seeds,
            memory,
            inputs: line.inputs.unwrap_or_default(),
            is_unwatched: line.watch == Some(false),
            definition: line.definition,
            case: line.case,
            is_stand_in: line.is_stand_in,
            ..Traits::default()
        },
    ))
}

fn check_id(id: &str) -> Result<()> {
    if id.len() > LONGEST_ID {
        return Err(Error::bad_input(format!("an id is longer than the limit of {LONGEST_ID} bytes")));
    }
    if id.trim().is_empty() || id.bytes().fold(false, |found, byte| found | matches!(byte, b'\n' | b'\r' | 0)) {
        return Err(Error::bad_input(format!("the id {id:?} is empty, or has a line break or a NUL"))
            .hint("shards list their tests one on a line, so rename the test"));
    }
    Ok(())
}

/// Each id once, in order of first mention, and where each of `tests` went. An error comes with its place in `tests`.
pub(crate) fn without_repeats(tests: Vec<Test>) -> Result<(Vec<Test>, Vec<u32>), (usize, Error)> {
    let mut seen = HashMap::with_capacity(tests.len());
    let mut places = Vec::with_capacity(tests.len());
    for test in &tests {
        let next = seen.len() as u32;
        places.push(match seen.entry(&*test.id) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(free) => *free.insert(next),
        });
    }
    if seen.len() == tests.len() {
        return Ok((tests, places));
    }
    let mut kept: Vec<Test> = Vec::with_capacity(seen.len());
    for (at, (test, &place)) in tests.into_iter().zip(&places).enumerate() {
        match kept.get_mut(place as usize) {
            None => kept.push(test),
            Some(first) => first
                .absorb(test.traits())
                .map_err(|why| (at, Error::bad_input(format!("{:?} {why}", test.id)).hint("list it once")))?,
        }
    }
    Ok((kept, places))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bare_ids_and_json_mix_and_a_repeat_counts_once() {
        let text = " a \n\n{\"id\": \"b\", \"tags\": [\"x\"], \"group\": null}\n{\"id\": \"a\", \"pin\": 2}\n-c [1]\n";
        let tests = parse(text, "f").unwrap().tests;
        assert_eq!(tests.iter().map(|test| &*test.id).collect::<Vec<_>>(), ["a", "b", "-c [1]"]);
        assert_eq!(tests[0].traits().pin, Some(2));
        assert!(tests[1].has_tag("x"));
    }

    #[test]
    fn bad_lines_are_named() {
        for (line, words) in [
            (r#"{"id": "b""#, "EOF"),
            (r#"{"id": "b", "grup": "g"}"#, "grup"),
            (r#"{"id": "b", "pin": 0}"#, "pin 0"),
            (r#"{"id": "b", "pin": -1}"#, "-1"),
            (r#"{"id": "b\nc"}"#, "line break"),
            (r#"{"id": "a", "group": "h"}"#, "another group"),
            (r#"["a", "b"]"#, "array"),
        ] {
            let error = parse(&format!("{{\"id\": \"a\", \"group\": \"g\"}}\n\n{line}\n"), "f").unwrap_err();
            assert!(error.message.starts_with("f:3: ") && error.message.contains(words), "{error}");
        }
    }
}
