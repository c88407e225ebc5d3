//! `each`, with Icarus Verilog and g++.

use super::{FIRST, SECOND, failed_after, make_second_checkout, ran_after, ran_in, with_stage};
use crate::harness::builds::build_after;
use crate::harness::{Sandbox, have};

fn project(tests: &str, script: &str) -> Sandbox {
    let keys = format!("runner = 'each'\ncollect = 'echo {tests} | xargs -n 1'\ncommand = 'sh test.sh'");
    let ci = with_stage(Sandbox::new(), &keys);
    ci.write("first/test.sh", format!("set -e; t=$SHARDYARD_TEST; echo $t >>\"$NOTES\"\n{script}\n"));
    ci
}

#[test]
fn icarus_reads_a_memory_image_and_misses_a_header_that_later_shadows_another() {
    if !have("iverilog") {
        return;
    }
    let ci = project("rom width", "iverilog -I local -I common -o $t.vvp $t.v; vvp $t.vvp");
    let rom = r#"reg [7:0] rom [0:0]; initial begin $readmemh("rom.hex", rom); if (rom[0] !== 42) $fatal; end"#;
    ci.write("first/rom.v", format!("module top; {rom} endmodule\n"));
    ci.write("first/rom.hex", "2a\n");
    ci.write("first/width.v", "`include \"width.vh\"\nmodule top; initial if (`WIDTH != 8) $fatal; endmodule\n");
    ci.write("first/common/width.vh", "`define WIDTH 8\n");
    ci.write("first/local/other.vh", "");
    make_second_checkout(&ci);
    assert_eq!(ran_after(&ci, ""), "rom width");
    assert_eq!(ran_after(&ci, "echo >>README.md; touch local/unused.vh"), "");
    assert_eq!(ran_in(&ci, SECOND, ""), "");
    assert_eq!(ran_after(&ci, "echo >>rom.hex"), "rom");
    assert_eq!(failed_after(&ci, "echo 2b >rom.hex; echo '`define WIDTH 9' >local/width.vh"), "rom width");
}

#[test]
fn a_list_in_deps_adds_files_and_one_that_is_wrong_records_nothing() {
    if !have("g++") {
        return;
    }
    let lists = r#"case $t in
        lines) echo vectors >"$SHARDYARD_DEPS" ;;
        c) g++ -MMD -MP -MF "$SHARDYARD_DEPS" -fsyntax-only "$PWD/model.cc" ;;
        cut) printf 'model.o: model.cc \\\n' >"$SHARDYARD_DEPS" ;;
        lost) printf 'model.cc\n../elsewhere.v\n' >"$SHARDYARD_DEPS" ;;
        esac"#;
    let ci = project("lines c cut lost silent", lists);
    ci.write("first/model.cc", "#include \"a b#$.h\"\n");
    let log = build_after(&ci, FIRST, "touch vectors 'a b#$.h'").log;
    assert!(log.contains("has a wrong $SHARDYARD_DEPS") && log.contains("\"../elsewhere.v\" is no file"), "{log}");
    ci.write("ran", "");
    assert_eq!(ran_after(&ci, "echo >>vectors"), "cut lines lost");
    assert_eq!(ran_after(&ci, "echo >>'a b#$.h'"), "c cut lost");
}
