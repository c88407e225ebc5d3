//! What decides a test besides what its processes read, for `reuse`: its command line and its properties.

use std::collections::HashMap;
use std::path::Path;

use common::Result;
use serde_json::json;

use super::listing::{self, Described};

/// A digest for each name, from the output of `--show-only=json-v1`. A test whose program is not built has none.
pub fn of_all(json: &str) -> Result<HashMap<String, String>> {
    let mut namesakes = HashMap::<String, Vec<Described>>::new();
    for test in listing::described(json)? {
        namesakes.entry(test.name.clone()).or_default().push(test);
    }
    namesakes.retain(|_, tests| tests.iter().all(|test| !test.command.is_empty()));
    let define = |tests: &[Described]| {
        let text =
            json!(tests.iter().map(|test| (&test.command, &test.properties, has_files(test))).collect::<Vec<_>>());
        common::digest::of(reuse::without_places(&text.to_string()).as_bytes())
    };
    Ok(namesakes.into_iter().map(|(name, tests)| (name, define(&tests))).collect())
}

/// ctest itself looks for these, and fails a test that lacks one.
fn has_files(test: &Described) -> bool {
    let dir = test.properties.iter().find(|it| it.name == "WORKING_DIRECTORY").and_then(|it| it.value.as_str());
    test.list("REQUIRED_FILES").all(|file| Path::new(dir.unwrap_or_default()).join(file).exists())
}
