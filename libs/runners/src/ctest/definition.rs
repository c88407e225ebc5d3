//! What decides a test besides its declared inputs, for `reuse`: its command line, its properties and its files.

use std::collections::HashMap;
use std::path::Path;

use common::Result;
use serde_json::json;

use super::listing::{self, Described};
use reuse::listed;

pub struct Definition {
    pub digest: String,
    /// Its program, the arguments that are files, and `REQUIRED_FILES`.
    pub files: Vec<String>,
}

/// By name, from the output of `--show-only=json-v1`. A test whose program is not built has none.
pub fn of_all(json: &str) -> Result<HashMap<String, Definition>> {
    let mut namesakes = HashMap::<String, Vec<Described>>::new();
    for test in listing::described(json)? {
        namesakes.entry(test.name.clone()).or_default().push(test);
    }
    namesakes.retain(|_, tests| tests.iter().all(|test| !test.command.is_empty()));
    let define = |tests: &[Described]| {
        let text = json!(tests.iter().map(|test| (&test.command, &test.properties)).collect::<Vec<_>>()).to_string();
        let digest = common::digest::of(listed::without_place(&text).as_bytes());
        Definition { digest, files: tests.iter().flat_map(files_of).collect() }
    };
    Ok(namesakes.into_iter().map(|(name, tests)| (name, define(&tests))).collect())
}

fn files_of(test: &Described) -> Vec<String> {
    let dir = test.properties.iter().find(|it| it.name == "WORKING_DIRECTORY").and_then(|it| it.value.as_str());
    let words = test.command.iter().map(String::as_str).chain(test.list("REQUIRED_FILES"));
    let paths = words.map(|word| Path::new(dir.unwrap_or_default()).join(word));
    paths.filter(|path| path.is_file()).map(|path| listed::portable(&path.to_string_lossy())).collect()
}
