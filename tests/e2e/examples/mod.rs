//! The projects in `tests/examples/`, run as their pipelines run them.

mod chip;
mod cocotb;
mod compiler;
mod desk;
mod fpga;

use std::path::PathBuf;

use crate::harness::{Sandbox, have, project, python};

/// Copies an example into the sandbox's directory `to`, as a CI job's checkout does.
fn checkout(ci: &Sandbox, example: &str, to: &str) {
    let from = project().join("tests/examples").join(example).join(".");
    std::fs::create_dir_all(ci.path(to)).unwrap();
    ci.run(&["cp", "-R", from.to_str().unwrap(), to]).succeeds();
}

/// A machine with no shared storage, on which the real Bazel needs no download.
pub fn with_bazel() -> Option<Sandbox> {
    let ci = have("bazel").then(|| Sandbox::new().with("SHARDYARD_ROOT", ""))?;
    ci.run(&["sh", project().join("tests/e2e/examples/offline-bazel").to_str().unwrap()]).succeeds();
    Some(ci)
}

/// A machine with Icarus Verilog, whose pytest has cocotb.
pub fn with_cocotb() -> Option<Sandbox> {
    let ci = have("iverilog").then(Sandbox::new)?.with_pytest("SHARDYARD_TEST_HDL_PYTHON")?;
    let program = PathBuf::from(python("SHARDYARD_TEST_HDL_PYTHON")?).with_file_name("cocotb-config");
    ci.script("bin/cocotb-config", &format!(r#"exec '{}' "$@""#, program.display()));
    Some(ci)
}
