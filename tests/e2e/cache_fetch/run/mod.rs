//! `cache-fetch run`: any command, remembered by what it reads.

mod files;
mod inputs;
mod property;
mod safety;
mod together;

use crate::harness::Sandbox;

/// The checkouts `a` and `elsewhere/b`, each with the file `src`, and with `text` as `build.sh`.
fn checkouts(text: &str) -> Sandbox {
    let ci = Sandbox::new();
    for dir in ["a", "elsewhere/b"] {
        ci.write(&format!("{dir}/src"), "1\n");
        ci.write(&format!("{dir}/build.sh"), text);
    }
    ci
}

const RUN: &str = "cache-fetch run -- sh -e build.sh";

/// Runs `first` in `dir`, and then the script. Gives "hit", or else why it ran.
#[track_caller]
fn run(ci: &Sandbox, dir: &str, first: &str) -> String {
    let ran = ci.sh(&format!("cd {dir}\n{first}\n{RUN}")).succeeds();
    let why = ran.stderr.lines().find_map(|line| line.strip_prefix("cache-fetch: running \"sh\": "));
    why.unwrap_or("hit").to_owned()
}

const FIRST: &str = "no pass of it is recorded";
