//! The arguments with which this machine's ctest runs just the wanted tests. Another machine's build may number its
//! tests differently.

use std::collections::HashSet;
use std::ffi::OsString;

use common::exchange::Exchange;
use common::{IoContext, Result};

use super::listing::{self, Described};

/// Without `-FA`, a listing has tests that `-I` does not count.
pub const LIST_NAMES: &[&str] = &["-N", "-FA", ".*"];
/// The last `-I` stands, so ours replaces the project's, which the plan has applied already.
const EVERY_NUMBER: &[&str] = &["-I", "1,,1"];
/// Under `--union`, ctest adds what `-R` matches to what `-I` names.
const NO_NAME: &[&str] = &["-R", "^$"];

pub struct Selection {
    /// Of all tests here.
    pub names: Vec<String>,
    /// The wanted names, each as often as ctest has it.
    pub given: Vec<String>,
    /// What ctest will run, with the fixtures that it adds.
    pub described: Vec<Described>,
    pub words: Vec<OsString>,
}

/// Gives what ctest prints with these arguments.
pub type Ask<'f> = &'f dyn Fn(&[OsString]) -> Result<String>;

pub fn as_words(own: &[&str]) -> Vec<OsString> {
    own.iter().map(OsString::from).collect()
}

impl Selection {
    pub fn of(wanted: &HashSet<&str>, exchange: &Exchange, ask: Ask) -> Result<Self> {
        let selection = Self::with(&[], wanted, exchange, ask)?;
        if selection.described.iter().all(|test| wanted.contains(&*test.name) || test.is_of_a_fixture()) {
            return Ok(selection);
        }
        Self::with(NO_NAME, wanted, exchange, ask)
    }

    fn with(filter: &[&str], wanted: &HashSet<&str>, exchange: &Exchange, ask: Ask) -> Result<Self> {
        let printed = ask(&as_words(&[LIST_NAMES, EVERY_NUMBER, filter].concat()))?;
        let names: Vec<String> = listing::names(&printed).into_iter().map(str::to_owned).collect();
        let (numbers, given): (Vec<usize>, Vec<String>) = (1..)
            .zip(&names)
            .filter(|(_, name)| wanted.contains(&***name))
            .map(|(at, name)| (at, name.clone()))
            .unzip();
        // The first three are a range, which has no test.
        let list = numbers.iter().fold("0,0,1".to_owned(), |list, number| list + "," + &number.to_string());
        let file = exchange.write("numbers", list + "\n")?;
        let mut words = as_words(filter);
        words.extend(["-I".into(), std::path::absolute(&file).on("find", &file)?.into()]);
        let described = match given.is_empty() {
            true => Vec::new(),
            false => listing::described(&ask(&[as_words(&["--show-only=json-v1"]), words.clone()].concat())?)?,
        };
        Ok(Self { names, given, described, words })
    }
}
