//! Small VUnit projects. Each test notes its name in `$NOTES`, or else in `ran`.

use super::{Sandbox, have, python};

pub const ONE_SIMULATION: &str = "-- vunit: run_all_in_same_sim";

const RUN_PY: &str = r#"import os, vunit
vu = vunit.VUnit.from_argv(**{"compile_builtins": False} if vunit.__version__ < "5" else {})
vu.add_vhdl_builtins()
lib = vu.add_library("lib")
lib.add_source_files("tb_*.vhd", allow_empty=True)
for bench in lib.get_test_benches(allow_empty=True):
    bench.set_generic("notes", os.path.abspath(os.environ.get("NOTES", "ran")))
    bench.set_generic("seed", os.environ.get("SHARDYARD_SEED", 1))
def post_run(results):
    assert not os.path.exists("post_run_fails") and results.get_report()
vu.main(post_run)
"#;

/// A sandbox with a `run.py` that takes `tb_*.vhd`, and a `python3` that has VUnit.
pub fn project() -> Option<Sandbox> {
    let python = python("SHARDYARD_TEST_HDL_PYTHON").filter(|_| have("ghdl"))?;
    let ci = Sandbox::new();
    ci.script("bin/python3", &format!(r#"exec '{python}' "$@""#));
    ci.write("run.py", RUN_PY);
    Some(ci.with("VUNIT_SIMULATOR", "ghdl"))
}

/// Whether the sandbox's VUnit is 5 or later. The tests run with 4 and with 5.
pub fn is_5(ci: &Sandbox) -> bool {
    ci.sh("python3 -c 'import vunit; print(vunit.__version__)'").succeeds().stdout.as_str() >= "5"
}

/// `tests` are names, each with its statements.
pub fn testbench(name: &str, comment: &str, tests: &[(&str, &str)]) -> String {
    let branch = |(name, body): &(&str, &str)| format!("elsif run(\"{name}\") then note(\"{name}\"); {body}\n");
    format!(
        "{comment}
        library vunit_lib; context vunit_lib.vunit_context; use std.textio.all;
        entity {name} is generic (runner_cfg : string; notes : string; seed : positive); end entity;
        architecture test of {name} is begin
          process
            procedure note(name : string) is
              file log : text open append_mode is notes;
            begin write(log, name & LF); file_close(log); end procedure;
          begin
            test_runner_setup(runner, runner_cfg);
            while test_suite loop if false then
            {} end if; end loop;
            test_runner_cleanup(runner);
          end process;
        end architecture;",
        tests.iter().map(branch).collect::<String>()
    )
}
