//! GoogleTest's JSON file, which is its listing and its report alike.

use std::path::Path;

use results::Outcome;
use serde::Deserialize;
use serde_json::Value;

/// A variable and not a flag, so that a project's own flag wins.
pub const VARIABLE: &str = "GTEST_OUTPUT";
pub const FILE: &str = "shardyard-gtest.json";

#[derive(Deserialize)]
struct Report {
    testsuites: Vec<Suite>,
}

#[derive(Deserialize)]
struct Suite {
    name: String,
    /// Each is read by itself, so that one of an unknown form leaves the others good.
    testsuite: Vec<Value>,
}

pub struct Case {
    /// `None` for what failed outside any case.
    pub name: Option<String>,
    pub state: State,
    pub seconds: f64,
    pub failures: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub enum State {
    Ended(Outcome),
    Disabled,
    /// A global environment failed or skipped.
    NeverStarted,
    /// In GoogleTest's words.
    Unknown(String),
}

/// The value of [`VARIABLE`] that asks for `file`.
pub fn request(file: &Path) -> String {
    format!("json:{}", file.display())
}

/// Reads `file` and removes it. There is none after a crash, or if `main` or a wrapper has sent it elsewhere.
pub fn take(file: &Path) -> Option<Vec<Case>> {
    let bytes = std::fs::read(file).ok()?;
    let _ = std::fs::remove_file(file);
    cases(&String::from_utf8_lossy(&bytes))
}

fn cases(json: &str) -> Option<Vec<Case>> {
    let Report { testsuites } = serde_json::from_str(json).ok()?;
    Some(testsuites.iter().flat_map(|suite| suite.testsuite.iter().map(|it| case(&suite.name, it))).collect())
}

fn case(suite: &str, fields: &Value) -> Case {
    let field = |key: &str| fields[key].as_str().unwrap_or_default();
    let failures = fields["failures"].as_array().into_iter().flatten();
    let failures: Vec<String> = failures.map(|it| as_written(it["failure"].as_str().unwrap_or_default())).collect();
    let state = match (field("status"), field("result")) {
        _ if !failures.is_empty() => State::Ended(Outcome::Failed),
        ("NOTRUN", _) => State::Disabled,
        ("RUN", "SKIPPED") => State::Ended(Outcome::Skipped),
        // Only its start, at the epoch in local time, tells it from a pass.
        ("RUN", "COMPLETED") if field("timestamp").starts_with("19") => State::NeverStarted,
        ("RUN", "COMPLETED") => State::Ended(Outcome::Passed),
        (status, result) => State::Unknown(format!("status {status:?}, result {result:?}")),
    };
    Case {
        name: (!field("name").is_empty()).then(|| as_written(&format!("{suite}.{}", field("name")))),
        state,
        seconds: field("time").trim_end_matches('s').parse().unwrap_or_default(),
        failures,
    }
}

/// Where `char` is signed, GoogleTest escapes each byte of UTF-8 as if it were a character.
fn as_written(text: &str) -> String {
    let bytes: Option<Vec<u8>> = text.chars().map(|it| u8::try_from(it).ok()).collect();
    bytes.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_else(|| text.to_owned())
}

#[test]
fn a_case_of_an_unknown_form_leaves_the_others_good() {
    let json = r#"{"testsuites": [{"name": "A", "testsuite": [{"name": "b", "status": "RUN", "result": "PUT_OFF"},
        {"name": "\u00C3\u00A9", "status": "RUN", "result": "COMPLETED"}]}]}"#;
    let found = cases(json).unwrap();
    assert!(matches!(&found[0].state, State::Unknown(words) if words.contains("PUT_OFF")));
    assert_eq!((found[1].name.as_deref(), &found[1].state), (Some("A.é"), &State::Ended(Outcome::Passed)));
}
