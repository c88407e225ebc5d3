//! Reuse under each runner, with its real tools. Nothing is declared, except where a test says so.
//!
//! A project lies in `first/`, and each of its tests notes its name in `$NOTES`, outside the checkout.

mod ctest;
mod each;
mod gtest;
mod pytest;
mod vunit;

use common::Exit;

use super::take_ran;
use crate::harness::Sandbox;
use crate::harness::builds::build_after;

const FIRST: &str = "first";
/// At another depth.
const SECOND: &str = "other/second";

/// `keys` choose the runner, and add to the stage.
fn with_stage(ci: Sandbox, keys: &str) -> Sandbox {
    ci.write("first/shardyard.toml", format!("[[stage]]\nname = 'sim'\nreuse = true\naudit = 0\n{keys}\n"));
    ci.write("first/README.md", "A project.\n");
    let notes = ci.path("ran");
    ci.with("NOTES", notes.to_str().unwrap())
}

/// Call it before the first build.
fn make_second_checkout(ci: &Sandbox) {
    ci.sh(&format!("mkdir other; cp -R {FIRST} {SECOND}")).succeeds();
}

/// The tests that run in the next build, which must be green.
#[track_caller]
fn ran_in(ci: &Sandbox, dir: &str, edit: &str) -> String {
    let build = build_after(ci, dir, edit);
    assert!(build.failed.is_empty(), "{:#}", build.report);
    take_ran(ci)
}

#[track_caller]
fn ran_after(ci: &Sandbox, edit: &str) -> String {
    ran_in(ci, FIRST, edit)
}

/// The ids of the tests that fail in the next build.
#[track_caller]
fn failed_after(ci: &Sandbox, edit: &str) -> String {
    let build = build_after(ci, FIRST, edit);
    take_ran(ci);
    build.failed.join(" ")
}

#[test]
fn the_other_runners_refuse_reuse() {
    for source in ["runner = 'bazel'", "runner = 'nextest'", "collect = 'echo a'\ncommand = 'true'"] {
        let refusal = with_stage(Sandbox::new(), source).sh("cd first; shard-plan check").fails_with(Exit::BadInput);
        refusal.stderr_has("reuse: ").stderr_has("cannot honour it");
    }
}
