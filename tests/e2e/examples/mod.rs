//! The projects in `tests/examples/`, run as their pipelines run them.

mod chip;
mod compiler;
mod fpga;

use crate::harness::{Sandbox, project};

/// Copies an example into the sandbox's directory `to`, as a CI job's checkout does.
fn checkout(ci: &Sandbox, example: &str, to: &str) {
    let from = project().join("tests/examples").join(example).join(".");
    std::fs::create_dir_all(ci.path(to)).unwrap();
    ci.run(&["cp", "-R", from.to_str().unwrap(), to]).succeeds();
}
