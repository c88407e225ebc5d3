//! One GoogleTest program for all tests, compiled once for each version of its source.

use std::path::Path;
use std::sync::OnceLock;

use super::{Sandbox, have, missing, project};

impl Sandbox {
    /// Links `./cases` to the program of `cases.cc`.
    pub fn with_gtest(self) -> Option<Self> {
        static IS_BUILT: OnceLock<bool> = OnceLock::new();
        let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("gtest-cases");
        let source = project().join("tests/e2e/harness/cases.cc");
        let build = r#"[ "$1" -nt "$0" ] || { g++ -o "$1.$$" "$0" -lgtest -pthread && mv "$1.$$" "$1"; }"#;
        let words = ["sh", "-c", build, source.to_str().unwrap(), program.to_str().unwrap()];
        if !IS_BUILT.get_or_init(|| have("g++") && self.run(&words).code() == 0) {
            missing("GoogleTest");
            return None;
        }
        std::os::unix::fs::symlink(program, self.path("cases")).unwrap();
        Some(self)
    }
}
