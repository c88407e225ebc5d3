//! VUnit, with GHDL.

use super::{SECOND, failed_after, make_second_checkout, ran_after, ran_in, with_stage};
use crate::harness::{Sandbox, vunit};

/// The test `a` uses the package in `rtl/widths.vhd`, and `b` reads the file `vectors`.
fn project(keys: &str) -> Option<Sandbox> {
    let ci = with_stage(vunit::project()?, &format!("runner = 'vunit'\n{keys}"));
    let script = ci.read("run.py").replace("for bench", "lib.add_source_files('rtl/*.vhd')\nfor bench");
    ci.write("first/run.py", script);
    ci.write("first/rtl/widths.vhd", "package widths is constant bits : natural := 8; end package;\n");
    ci.write("first/rtl/unused.vhd", "package unused is end package;\n");
    ci.write("first/tb_a.vhd", vunit::testbench("tb_a", "use work.widths.all;", &[("a", "check_equal(bits, 8);")]));
    let reads = r#"file_open(vectors, "vectors", read_mode); check(not endfile(vectors));"#;
    let bench = vunit::testbench("tb_b", "", &[("b", reads)]).replace("process\n", "process file vectors : text;\n");
    ci.write("first/tb_b.vhd", bench);
    ci.write("first/vectors", "1\n");
    Some(ci)
}

#[test]
fn an_edit_runs_just_the_testbenches_that_use_it_in_a_kept_workspace_and_in_a_new_one() {
    let Some(ci) = project("workers = 2") else { return };
    make_second_checkout(&ci);
    assert_eq!(ran_after(&ci, ""), "a b");
    assert!(ci.exists("first/vunit_out"));
    assert_eq!(ran_after(&ci, "echo >>README.md"), "");
    assert_eq!(ran_in(&ci, SECOND, ""), "");
    assert_eq!(ran_after(&ci, "echo >>tb_b.vhd"), "b");
    assert_eq!(ran_after(&ci, "echo >>rtl/widths.vhd"), "a");
    assert_eq!(ran_after(&ci, "echo >>vectors"), "b");
    // Those passes used what earlier builds had compiled.
    assert_eq!(ran_in(&ci, SECOND, "rm -rf vunit_out; echo | tee -a tb_b.vhd rtl/widths.vhd vectors"), "");
    assert_eq!(failed_after(&ci, "sed -i s/8/9/ rtl/widths.vhd"), "lib.tb_a.a");
}

#[test]
fn the_script_and_a_source_that_no_test_uses_count_for_all() {
    let Some(ci) = project("") else { return };
    assert_eq!(ran_after(&ci, ""), "a b");
    assert_eq!(ran_after(&ci, "echo >>run.py"), "a b");
    assert_eq!(failed_after(&ci, "echo wrong >>rtl/unused.vhd"), "lib.tb_a.a lib.tb_b.b");
}

#[test]
fn a_testbench_that_does_not_compile_is_red_also_if_it_leaves_the_stage() {
    let Some(ci) = project("") else { return };
    ci.write("first/shardyard.toml", format!("exclude = ['slow']\n{}", ci.read("first/shardyard.toml")));
    assert_eq!(ran_after(&ci, "cp tb_b.vhd $HOME"), "a b");
    // VUnit finds no testbench in it now.
    assert_eq!(failed_after(&ci, "sed -i 's/entity tb_b/entiy tb_b/' tb_b.vhd"), "lib.tb_a.a");
    ran_after(&ci, "cp $HOME/tb_b.vhd .");
    let leaves = "sed -i -e '/elsif run/a -- vunit: .slow' -e 's/end process/end wrong/' tb_b.vhd";
    assert_eq!(failed_after(&ci, leaves), "lib.tb_a.a");
}

#[test]
fn with_seeds_and_behind_a_wrapper_too_a_source_runs_just_the_testbenches_that_use_it() {
    let Some(ci) = project("seeds = 1\ncommand = 'wrapper'") else { return };
    ci.script("bin/wrapper", r#"env -i PATH="$PATH" NOTES="$NOTES" python3 "$@""#);
    make_second_checkout(&ci);
    assert_eq!(ran_after(&ci, ""), "a b");
    assert_eq!(ran_in(&ci, SECOND, ""), "");
    assert_eq!(ran_after(&ci, "echo >>rtl/widths.vhd"), "a");
}

#[test]
fn a_source_in_the_output_directory_counts() {
    let Some(ci) = project("targets = ['run.py', '--output-path', 'rtl']") else { return };
    assert_eq!(ran_after(&ci, ""), "a b");
    assert_eq!(failed_after(&ci, "sed -i s/8/9/ rtl/widths.vhd"), "lib.tb_a.a");
}
