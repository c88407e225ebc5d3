//! The runner `nextest`, with the real one.

use common::Exit;

use super::{counts, report, shards, sorted, take_ran};
use crate::harness::{Sandbox, have};

const TESTS: &str = r#"
fn note(name: &str) {
    let mut file = std::fs::File::options().create(true).append(true).open("ran").unwrap();
    std::io::Write::write_all(&mut file, format!("{name}\n").as_bytes()).unwrap();
    assert!(!std::path::Path::new(&format!("fail.{name}")).exists(), "told to fail");
}
#[test] fn add() { note(concat!(env!("CARGO_CRATE_NAME"), ".add")) }
#[test] fn add_more() { note(concat!(env!("CARGO_CRATE_NAME"), ".add_more")) }
#[test] #[ignore] fn ignored() { note("ignored") }
"#;

#[test]
fn each_test_of_each_binary_runs_once_and_a_rerun_takes_only_the_failed_one() {
    if !have("cargo-nextest") {
        return;
    }
    let rustup = std::env::var("RUSTUP_HOME").unwrap_or_else(|_| format!("{}/.rustup", std::env::var("HOME").unwrap()));
    let ci = Sandbox::new().with("RUSTUP_HOME", &rustup);
    ci.write("Cargo.toml", "[package]\nname = 'calc'\nversion = '0.1.0'\nedition = '2021'\n[workspace]");
    ci.write("src/lib.rs", format!("#![cfg(test)]{TESTS}"));
    ci.write("tests/outer.rs", TESTS);
    ci.sh("shard-plan make --runner nextest --shards 2 --workers 2").succeeds();
    assert_eq!(sorted(shards(&ci).concat()), ["calc add", "calc add_more", "calc::outer add", "calc::outer add_more"]);

    // The harness would take the failing test's panic for ours.
    ci.sh("touch fail.outer.add; shard-plan run --all 2>&1").fails_with(Exit::Code(100));
    let found = report(&ci, Exit::No);
    assert_eq!(
        (take_ran(&ci), counts(&found)),
        ("calc.add calc.add_more outer.add outer.add_more".into(), [3, 1, 0, 0, 0])
    );
    ci.sh(&format!("{} 2>&1", found["failures"][0]["reproduce"].as_str().unwrap())).stdout_has("told to fail");
    ci.sh("rm fail.*; shard-plan rerun; shard-plan run --all; timing-merge report; timing-merge update").succeeds();
    assert_eq!(take_ran(&ci), "outer.add outer.add");
    ci.sh("shard-plan make --runner nextest").succeeds().stderr_has("4 of 4 tests have a timing");
}
