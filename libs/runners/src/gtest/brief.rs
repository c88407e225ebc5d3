//! Undoes a `main` that turns on brief output, in which no case is seen to start or to pass.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::sync::Mutex;

use memchr::memmem::Finder;

use exec::relay::lock;

/// The flag's name, and its line in GoogleTest's help, which a stripped program still has.
const TRACES: [&str; 2] = ["gtest_brief", "brief=1@D"];

/// The flag for `program`, if its file has a trace of it: before 1.11, GoogleTest would print its help and run
/// nothing. Asking the program would run its `main` once more.
pub fn flag(program: &str) -> Option<String> {
    static KNOWN: Mutex<BTreeMap<String, bool>> = Mutex::new(BTreeMap::new());
    let has_flag = *lock(&KNOWN).entry(program.to_owned()).or_insert_with(|| has_trace(program).unwrap_or(false));
    has_flag.then(|| "--gtest_brief=0".to_owned())
}

fn has_trace(program: &str) -> std::io::Result<bool> {
    let traces = TRACES.map(Finder::new);
    for piece in BufReader::with_capacity(1 << 16, File::open(program)?).split(b'\n') {
        let piece = piece?;
        if traces.iter().any(|trace| trace.find(&piece).is_some()) {
            return Ok(true);
        }
    }
    Ok(false)
}
