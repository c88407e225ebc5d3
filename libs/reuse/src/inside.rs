//! The check behind a wrapper, such as `docker run`. Only there are the tools and variables that the tasks would meet, so
//! the run leaves its questions beside the trace, and the watcher answers them before the runner starts.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::input::Input;
use crate::machine::{Now, Variables};
use crate::products::Products;
use crate::records::{self, Question, Record};
use crate::settings::Given;
use crate::surroundings::Surroundings;
use crate::trace::Line;

pub const FILE: &str = "check.json";

#[derive(Serialize, Deserialize)]
pub struct Check<'a> {
    pub record: Cow<'a, Record>,
    pub given: Cow<'a, Given>,
    pub products: Cow<'a, Products>,
    pub tasks: Cow<'a, BTreeMap<String, String>>,
    pub questions: Vec<Question>,
}

/// `None` if nothing is asked. `command` starts the runner.
pub fn answer(trace: &Path, command: &[OsString], around: &Surroundings) -> io::Result<Option<Line>> {
    let Some((bytes, orders)) = sys::dir::read_fresh(&trace.with_file_name(FILE))?.zip(around.orders.as_ref()) else {
        return Ok(None);
    };
    let Check { mut record, given, products, tasks, questions } = serde_json::from_slice(&bytes)?;
    let (places, contents) = (&around.places, &around.contents);
    // Our own words differ from run to run.
    let is_ours = |word: &str| word.contains(".shardyard-run") || word.starts_with("--numprocesses=");
    let words = command.iter().map(|word| word.to_string_lossy()).filter(|word| !is_ours(word));
    let words: Vec<Vec<u8>> = words.map(|word| places.without_places(word.as_bytes())).collect();
    let words = Input::setting("the runner's command line", &Vec::from_iter(words.iter().map(Vec::as_slice)));
    let variables = Variables::of(&around.environment, places, &orders.ignore.env);
    let settings = given.with(variables, Some(words.clone()), places.place(), &mut record.to_mut().table);
    let (variables, digest) = (&settings.variables, Some(&*settings.digest));
    let now = Now {
        places,
        contents,
        variables,
        products: &products,
        tasks: &tasks,
        settings: digest,
        known: Default::default(),
    };
    let standings = records::standings(&record, Some(settings.set), &questions, &|inputs| now.differences(inputs));
    Ok(Some(Line::Inside { variables: settings.variables.clone(), words, place: settings.place.clone(), standings }))
}
