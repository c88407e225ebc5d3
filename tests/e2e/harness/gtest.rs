//! One GoogleTest program for all tests, compiled once for each version of its source and of GoogleTest.

use std::path::Path;
use std::sync::OnceLock;

use super::{Sandbox, have, missing, project};

/// The directory in which another GoogleTest than the system's is installed.
fn prefix() -> Option<String> {
    std::env::var("SHARDYARD_TEST_GTEST").ok().filter(|dir| !dir.is_empty())
}

impl Sandbox {
    /// The words with which g++ finds GoogleTest.
    pub fn gtest_flags(&self) -> String {
        let own = prefix().map(|dir| format!("-I'{dir}/include' -L'{dir}/lib' -Wl,-rpath,'{dir}/lib' "));
        own.unwrap_or_default() + "-lgtest -pthread"
    }

    /// Links `./cases` to the program of `cases.cc`.
    pub fn with_gtest(self) -> Option<Self> {
        static IS_BUILT: OnceLock<bool> = OnceLock::new();
        let header = format!("{}/include/gtest/gtest.h", prefix().as_deref().unwrap_or("/usr"));
        let version = common::digest::of(&[header.as_bytes(), &std::fs::read(&header).unwrap_or_default()].concat());
        let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("gtest-cases-{}", &version[..8]));
        let source = project().join("tests/e2e/harness/cases.cc");
        let build =
            format!(r#"[ "$1" -nt "$0" ] || {{ g++ -o "$1.$$" "$0" {} && mv "$1.$$" "$1"; }}"#, self.gtest_flags());
        let words = ["sh", "-c", &build, source.to_str().unwrap(), program.to_str().unwrap()];
        if !IS_BUILT.get_or_init(|| have("g++") && self.run(&words).code() == 0) {
            missing("GoogleTest");
            return None;
        }
        std::os::unix::fs::symlink(program, self.path("cases")).unwrap();
        Some(self)
    }
}
