//! Tests that only a shard's machine has. There, and not for `make`, the variable `BOARD` is set.

use common::Exit;

use crate::harness::Sandbox;
use crate::shard_plan::pytest::{names, with_each_pytest};
use crate::shard_plan::{counts, report};

const PLAIN: &str = "def test_a(): pass\ndef test_b(): pass";
const SKIPS: &str = "if 'BOARD' not in os.environ: pytest.skip('no board', allow_module_level=True)";
/// The parameter `u250` has the tag `slow`.
const BY_BOARD: &str = r#"
boards = [pytest.param("u250", marks=pytest.mark.slow)] if "BOARD" in os.environ else []
@pytest.mark.parametrize("board", ["sim", *boards])
def test_on(board): assert board == "sim"
"#;

fn project(files: &[(&str, &str)]) -> Option<Sandbox> {
    let ci = Sandbox::new().with("SHARDYARD_BUILD_DIR", "build").with_pytest("SHARDYARD_TEST_PYTHON")?;
    ci.write("pytest.ini", "[pytest]\nmarkers = slow");
    for (name, text) in [("test_plain.py", PLAIN)].iter().chain(files) {
        ci.write(name, format!("import os, pytest\n{text}"));
    }
    Some(ci)
}

/// Gives the report, which must end with `exit`. `config` may end in arguments for `make`, after a `#`.
#[track_caller]
fn build(ci: &Sandbox, config: &str, run: &str, exit: Exit) -> String {
    ci.write("shardyard.toml", format!("runner = 'pytest'\n{config}"));
    let arguments = config.split_once('#').unwrap_or_default().1;
    ci.sh(&format!("rm -rf build; shard-plan make {arguments}")).succeeds();
    ci.sh(&format!("export BOARD=1; {run}")).fails_with(exit);
    ci.sh("timing-merge report").fails_with(exit).stdout
}

#[track_caller]
fn is_red_for(ci: &Sandbox, config: &str, run: &str, test: &str) {
    let report = build(ci, config, run, Exit::No);
    assert!(report.contains(&format!("1 test that `make` did not see, such as {test}")), "{report}");
}

#[test]
fn a_module_that_skips_itself_for_make_is_green_only_if_it_skips_on_the_agent_too() {
    with_each_pytest("def test_a(): pass", |ci| {
        ci.write("tests/test_board.py", "import pytest\npytest.importorskip('pynq')\ndef test_b(): assert False");
        ci.write("shardyard.toml", "runner = 'pytest'\n[[stage]]\nname = 's'\nshards = 2\nseeds = 2");
        ci.sh("shard-plan make; shard-plan run --all").succeeds();
        assert_eq!((counts(&report(&ci, Exit::Done)), names(&ci).concat()), ([2, 0, 1, 0, 0], "aa".to_owned()));

        let ci = ci.in_build("soc", "8");
        ci.sh("shard-plan make; touch pynq.py; shard-plan run --all").fails_with(Exit::No);
        ci.sh("timing-merge report").fails_with(Exit::No).stdout_has("tests/test_board.py::test_b");
    });
}

#[test]
fn a_parameter_that_only_the_shard_s_environment_gives_is_red() {
    let Some(ci) = project(&[("test_it.py", BY_BOARD)]) else { return };
    for (config, run) in [
        ("[[stage]]\nname = 's'\nshards = 3\nretries = 1", "shard-plan run --all"),
        ("[[stage]]\nname = 's'\nworkers = 2", "shard-plan work"),
        // No listed test has the tag, so that this stage never starts pytest.
        ("[[stage]]\nname = 'hw'\ntags = 'slow'\nallow_empty = true\n[[stage]]\nname = 's'", "shard-plan run --all"),
        ("[[stage]]\nname = 's'\ntags = 'not slow'", "shard-plan run --all"),
    ] {
        is_red_for(&ci, config, run, "test_it.py::test_on[u250]");
    }
}

#[test]
fn neither_a_rerun_nor_reuse_hides_a_test_that_the_plan_lacks() {
    let Some(ci) = project(&[("test_it.py", BY_BOARD)]) else { return };
    let ci = ci.with("SHARDYARD_BUILD_DIR", "").in_build("soc", "7");
    ci.write("shardyard.toml", "runner = 'pytest'\n[[stage]]\nname = 's'\nreuse = true\ninputs = ['*.py']");
    for steps in ["shard-plan make", "shard-plan rerun", "export SHARDYARD_BUILD=8; shard-plan make"] {
        ci.sh(&format!("{steps}; BOARD=1 shard-plan run --all || timing-merge update; timing-merge report"))
            .fails_with(Exit::No)
            .stdout_has("test_on[u250]");
    }
}

#[test]
fn a_stage_looks_for_its_tests_in_the_modules_of_other_platforms_which_may_fail_there() {
    let Some(ci) = project(&[
        ("test_it.py", BY_BOARD),
        ("test_hw.py", "@pytest.mark.slow\ndef test_hw(): pass"),
        ("test_cpu.py", "assert 'BOARD' not in os.environ\ndef test_cpu(): pass"),
    ]) else {
        return;
    };
    let config = "[[stage]]\nname = 'hw'\nplatform = 'lab'\ntags = 'slow'\n[[stage]]\nname = 's'\ntags = 'not slow'";
    let run = "env -u BOARD shard-plan run s-1; shard-plan run hw-1";
    is_red_for(&ci, config, run, "test_it.py::test_on[u250]");
    ci.sh("rm test_it.py").succeeds();
    build(&ci, config, run, Exit::Done);
}

#[test]
fn a_test_that_the_configuration_would_leave_out_may_be_missing_from_the_plan() {
    let slow = "@pytest.mark.slow\ndef test_slow(): assert False";
    let Some(ci) = project(&[("test_it.py", BY_BOARD), ("test_skips.py", &format!("{SKIPS}\n{slow}"))]) else { return };
    for config in [
        "exclude = ['slow']",
        "unstaged = 'slow'\n[[stage]]\nname = 's'\ntags = 'not slow'",
        "[[stage]]\nname = 'hw'\ntags = 'slow'\n[[stage]]\nname = 's'\n# --stage s",
    ] {
        build(&ci, config, "shard-plan run --all", Exit::Done);
    }
}

#[test]
fn a_module_or_directory_that_only_the_shard_s_environment_gives_is_red() {
    let ignores = "collect_ignore = [] if 'BOARD' in os.environ else ['test_hw.py']";
    for conftest in [ignores, SKIPS] {
        let Some(ci) = project(&[("hw/conftest.py", conftest), ("hw/test_hw.py", "def test_hw(): pass")]) else {
            return;
        };
        is_red_for(&ci, "[[stage]]\nname = 's'\nshards = 2", "shard-plan run --all", "hw/test_hw.py::test_hw");
    }
}

#[test]
fn a_platform_with_no_listed_test_still_looks_into_a_module_that_skipped_itself() {
    let Some(ci) = project(&[("test_hw.py", &format!("{SKIPS}\n@pytest.mark.slow\ndef test_hw(): pass"))]) else {
        return;
    };
    let config = "[[stage]]\nname = 'hw'\nplatform = 'lab'\ntags = 'slow'\nallow_empty = true\n\
        [[stage]]\nname = 's'\ntags = 'not slow'";
    is_red_for(&ci, config, "shard-plan run s-1; shard-plan run hw-1", "test_hw.py::test_hw");
}

#[test]
fn a_carried_plug_in_loses_neither_a_module_nor_a_parameter() {
    let Some(ci) = project(&[("test_hw.py", &format!("{SKIPS}\ndef test_hw(): assert False"))]) else { return };
    let config = "collect = 'pytest -p carried --shardyard-collect $SHARDYARD_OUT'\ncommand = 'pytest -p carried'";
    ci.write("shardyard.toml", config);
    ci.sh("shard-plan adapter pytest >carried.py; shard-plan make; shard-plan run; timing-merge report").succeeds();
    ci.sh("rm -r build; shard-plan make; BOARD=1 shard-plan run || timing-merge report")
        .fails_with(Exit::No)
        .stdout_has("test_hw.py");
    ci.write("test_hw.py", format!("import os, pytest\n{BY_BOARD}"));
    ci.sh("rm -r build; shard-plan make; BOARD=1 shard-plan run || timing-merge report")
        .fails_with(Exit::No)
        .stdout_has("test_on[u250]");
}
