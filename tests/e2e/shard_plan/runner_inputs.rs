//! Reuse: what tests list in `$SHARDYARD_DEPS`, and what each runner adds.

use common::Exit;

use super::pytest::{names, with_each_pytest};
use super::{project, sorted, take_ran};
use crate::harness::{Ran, Sandbox, have, vunit};

const STAGE: &str = "[[stage]]\nname = 'sim'\nreuse = true\naudit = 0\n";

/// Runs the shell text `edit`, and then the next build, which must be green.
#[track_caller]
fn build_after(ci: &Sandbox, edit: &str) -> Ran {
    let number = "echo >>\"$HOME/builds\"; export SHARDYARD_JOB=soc SHARDYARD_BUILD=$(wc -l <\"$HOME/builds\")";
    let build = "shard-plan make; shard-plan run --all; timing-merge update; timing-merge report";
    ci.sh(&format!("{number}\n{edit}\n{build}")).succeeds()
}

#[track_caller]
fn ran_after(ci: &Sandbox, edit: &str) -> String {
    build_after(ci, edit);
    take_ran(ci)
}

#[test]
fn each_takes_what_iverilog_and_gcc_list_and_records_nothing_for_a_list_that_is_wrong() {
    if !have("iverilog") || !have("g++") {
        return;
    }
    let ci = project("verilog c cut lost silent", STAGE);
    let test = r#"echo "$SHARDYARD_TEST" >>ran
        case $SHARDYARD_TEST in
        verilog) iverilog -M"$SHARDYARD_DEPS" -tnull -f files.f ;;
        c) g++ -MMD -MP -MF "$SHARDYARD_DEPS" -fsyntax-only "$PWD/model.cc" ;;
        cut) printf 'model.o: model.cc \\\n' >"$SHARDYARD_DEPS" ;;
        lost) printf 'model.cc\n../elsewhere.v\n' >"$SHARDYARD_DEPS" ;;
        esac"#;
    ci.script("bin/one-test", test);
    ci.write("files.f", "top.v\n");
    ci.write("top.v", "`include \"top.vh\"\nmodule top; endmodule\n");
    ci.write("model.cc", "#include \"a b#$.h\"\n");
    build_after(&ci, "touch top.vh 'a b#$.h'")
        .stderr_has("cut: this pass will not be reused: in $SHARDYARD_DEPS, line 1")
        .stderr_has("lost: this pass will not be reused: its input \"../elsewhere.v\" is not a file");
    assert_eq!(take_ran(&ci), "c cut lost silent verilog");
    assert_eq!(ran_after(&ci, "echo >>top.vh"), "cut lost silent verilog");
    assert_eq!(ran_after(&ci, "echo >>'a b#$.h'"), "c cut lost silent");
    assert_eq!(ran_after(&ci, "sed -i /^reuse/d shardyard.toml"), "c cut lost silent verilog");
}

#[test]
fn pytest_adds_sources_and_imports_and_gives_a_fixtures_list_to_all_its_users() {
    let module = r#"
def lists(path):
    with open(os.environ["SHARDYARD_DEPS"], "a") as deps: print(path, file=deps)
@pytest.fixture(scope="session")
def compiled(): lists("design.v")
def test_first(compiled): pass
def test_second(compiled): pass
def test_bare(): pass
def test_late():
    import model
    lists("vectors")
"#;
    with_each_pytest(module, |ci| {
        let ran_after = |edit| {
            ci.write("ran", "");
            build_after(&ci, edit);
            sorted(names(&ci)).join(" ")
        };
        let marked = "import pytest\npytestmark = pytest.mark.shardyard(inputs=['*.hex'])\n\
            @pytest.mark.shardyard(inputs=['map'])\ndef test_marked(): pass\n";
        ci.write("tests/test_a.py", marked);
        ci.write("shardyard.toml", format!("runner = 'pytest'\n{STAGE}"));
        assert_eq!(ran_after("touch design.v vectors model.py a.hex map"), "bare first late marked second");
        assert_eq!(ran_after("echo >>model.py; touch b.hex"), "bare late marked");
        assert_eq!(ran_after("echo >>tests/test_a.py"), "bare marked");
        assert_eq!(ran_after("echo >>design.v"), "bare first second");
        assert_eq!(ran_after("echo >>conftest.py"), "bare first late marked second");
    });
}

#[test]
fn gtest_adds_the_program_and_a_list_counts_for_all_cases_of_a_process() {
    let Some(ci) = Sandbox::new().with("NOTES", "ran").with("DO_b", "list").with_gtest() else { return };
    ci.write("shardyard.toml", format!("runner = 'gtest'\ntargets = ['own']\n{STAGE}"));
    assert_eq!(ran_after(&ci, "cp -L cases own; touch vectors"), "a b c d");
    assert_eq!(ran_after(&ci, "touch own vectors"), "");
    assert_eq!(ran_after(&ci, "echo >>vectors"), "a b c d");
    assert_eq!(ran_after(&ci, "echo >>own"), "a b c d");
}

#[test]
fn ctest_adds_the_command_line_the_properties_and_the_files_wherever_the_checkout_lies() {
    if !have("ctest") {
        return;
    }
    let ci = Sandbox::new();
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nenable_testing()
        add_test(NAME a COMMAND sh ${CMAKE_SOURCE_DIR}/a.sh 8)\nadd_test(NAME b COMMAND sh ../b.sh)
        set_tests_properties(b PROPERTIES ENVIRONMENT WIDTH=16)\n";
    ci.write("one/CMakeLists.txt", lists);
    for name in ["a", "b"] {
        ci.write(&format!("one/{name}.sh"), format!("echo {name} >>../../ran\n"));
    }
    ci.write("one/shardyard.toml", format!("runner = 'ctest'\ntargets = ['build']\n{STAGE}inputs = ['vectors']"));
    let after = |edit| ran_after(&ci, &format!("{edit}; cmake -B build"));
    assert_eq!(after("touch one/vectors; cp -R one two; cd one"), "a b");
    assert_eq!(after("cd two"), "");
    assert_eq!(after("cd two; echo >>b.sh"), "b");
    assert_eq!(after("cd two; sed -i 's/a.sh 8/a.sh 9/' CMakeLists.txt"), "a");
    assert_eq!(after("cd two; sed -i s/=16/=32/ CMakeLists.txt"), "b");

    let overwrites = "cd two; echo 'echo vectors >$SHARDYARD_DEPS' | tee -a a.sh >>b.sh";
    build_after(&ci, overwrites).stderr_has("append to it");
    assert_eq!((take_ran(&ci), after("cd two")), ("a b".into(), "a b".into()));
}

#[test]
fn vunit_adds_the_script_and_what_each_testbench_depends_on() {
    let Some(ci) = vunit::project() else { return };
    ci.write("tb_widths.vhd", "package widths is constant bits : natural := 8; end package;\n");
    ci.write("tb_a.vhd", vunit::testbench("tb_a", "use work.widths.all;", &[("a", "")]));
    ci.write("tb_b.vhd", vunit::testbench("tb_b", "", &[("b", "")]));
    ci.write("shardyard.toml", format!("runner = 'vunit'\n{STAGE}inputs = ['vectors']"));
    assert_eq!(ran_after(&ci, "touch vectors"), "a b");
    assert_eq!(ran_after(&ci, "sed -i s/8/9/ tb_widths.vhd"), "a");
    assert_eq!(ran_after(&ci, "echo >>run.py"), "a b");
}

#[test]
fn the_other_runners_refuse_reuse() {
    let ci = Sandbox::new();
    for source in ["runner = 'bazel'", "runner = 'nextest'", "collect = 'echo a'\ncommand = 'true'"] {
        ci.write("shardyard.toml", format!("{source}\n{STAGE}"));
        ci.sh("shard-plan check").fails_with(Exit::BadInput).stderr_has("reuse: ").stderr_has("cannot honour it");
    }
}
