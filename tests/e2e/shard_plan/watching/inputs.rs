//! Each way in which a test comes to depend on something.

use crate::harness::{Sandbox, have};
use crate::shard_plan::reuse_records::{build, reusing};

/// `c` does `text`, after `first`. It must be reused until `edit`, and then run.
#[track_caller]
pub fn sees(first: &str, text: &str, edit: &str) -> Sandbox {
    let ci = reusing("");
    ci.write("tests.txt", "c\n");
    ci.write("do.c", text);
    assert_eq!(build(&ci, first), "c");
    let why = || ci.sh("SHARDYARD_BUILD=$(cat ~/number) shard-plan why c").stdout;
    assert_eq!(build(&ci, ""), "", "{text}: {}", why());
    assert_eq!(build(&ci, edit), "c", "{text}: {edit}");
    ci
}

#[test]
fn the_command_its_interpreter_and_a_tool_outside_the_checkout() {
    sees("", ":", "echo >>bin/one-test");
    sees("cp /bin/sh ~/shell; printf '#!%s\n' ~/shell >tool; chmod +x tool", "./tool", "echo >>~/shell");
    let tool = "mkdir ~/old ~/new; cp /bin/true ~/old/tool";
    sees(tool, "PATH=~/new:~/old tool", "echo >>~/old/tool");
    sees(tool, "PATH=~/new:~/old tool", "cp /bin/true ~/new/tool");
    sees("echo 1 >~/lib.v", "[ ~/lib.v -nt a.v ] || :", "echo 2 >~/lib.v");
}

#[test]
fn a_memory_image_and_a_header_that_shadows_another() {
    if !have("iverilog") {
        return;
    }
    let design = r#"mkdir first; echo 1 >image.hex; cat >top.v <<'END'
`include "c.vh"
module top; reg [7:0] m [0:0]; initial $readmemh("image.hex", m); endmodule
END"#;
    for edit in ["echo 2 >image.hex", "touch first/c.vh"] {
        sees(design, "iverilog -I first -I inc -o sim top.v; vvp sim", edit);
    }
}

#[test]
fn what_a_wildcard_or_a_search_would_find() {
    sees("", "cat rtl/*.v rtl/*.sv 2>/dev/null || :", "touch rtl/new.sv");
    sees("mkdir -p rtl/deep/er", "find rtl -name '*.vh'", "touch rtl/deep/er/x.vh");
    sees("", "[ ! -e no/such/file ]", "mkdir -p no/such; touch no/such/file");
    sees("", "[ -d inc ]", "rm -r inc");
}

#[test]
fn every_link_on_the_way_and_no_dots_folded_as_text() {
    let trees = "mkdir -p v1/sub v2/sub; echo 1 >v1/f; echo 2 >v2/f; ln -s v1/sub now; ln -s now way";
    sees(trees, "cat way/../f", "ln -sfn v2/sub now");
    sees(trees, "cat way/../f", "echo 3 >v1/f");
    sees(trees, "readlink now", "ln -sfn v2/sub now");
    sees("ln -s target dangling", "[ ! -e dangling ]", "touch target");
    sees("", "cd rtl; cat /proc/self/cwd/b.v", "echo >rtl/b.v");
    sees("", "(cd inc; cat ../rtl/b.v) & wait", "echo >rtl/b.v");
}

#[test]
fn threads_descriptors_and_programs_executed_by_a_thread() {
    if !have("python3") {
        return;
    }
    let thread = |work: &str| {
        format!("/usr/bin/python3 -c 'import os, threading; threading.Thread(target=lambda: {work}).start()'")
    };
    sees("", &thread(r#"os.open("c.vh", 0, dir_fd=os.open("inc", 0))"#), "echo >inc/c.vh");
    sees("", &thread(r#"os.execv("/bin/cat", ["cat", "inc/c.vh"])"#), "echo >inc/c.vh");
}

#[test]
fn a_file_that_it_moves_links_or_changes_counts_as_it_was() {
    let put_back = "mv away inc";
    sees("", &format!("mv inc away; cat away/c.vh; {put_back}"), "echo >inc/c.vh");
    sees("", "ln -f inc/c.vh linked; cat linked; rm linked", "echo >inc/c.vh");
    sees("", "cp inc/c.vh copy; echo more >>inc/c.vh; cat inc/c.vh; mv copy inc/c.vh", "echo >inc/c.vh");
    // Each run finds another count.
    let ci = reusing("");
    ci.write("do.c", "echo $(($(cat count) + 1)) >count");
    assert_eq!([build(&ci, "echo 0 >count"), build(&ci, ""), build(&ci, "echo 0 >count")], ["a b c", "c", ""]);
}

#[test]
fn what_would_stay_in_a_file_that_it_makes_or_stand_in_its_way() {
    sees("", "touch local.cfg; . ./local.cfg", "echo : >local.cfg");
    sees("", "echo W=8 >>defs.sh; . ./defs.sh; rm defs.sh", "echo : >defs.sh");
    sees("", "mkdir work; rmdir work", "mkdir work; touch work/keep");
    sees("mkdir out; touch out/.gitkeep out/log", "echo 1 >out/log", "rm -r out");
    sees("", "echo 1 >sim", "rm sim; mkdir sim");
    sees("", "cp a.v new; mv new run", "rm run; mkdir run");
    sees("mkdir d", "rmdir d; mkdir d", "touch d/x");
}

#[test]
fn a_limit_of_the_shell() {
    sees("", ":", "ulimit -s 1000");
}

#[test]
fn a_variable_of_the_job_counts_only_where_it_is_named() {
    let ci = reusing("");
    ci.write("do.c", "echo \"$BUILD_NUMBER\"");
    assert_eq!(build(&ci, "export BUILD_NUMBER=1 GITHUB_TOKEN=a TERM=vt100"), "a b c");
    assert_eq!(build(&ci, "export BUILD_NUMBER=1 GITHUB_TOKEN=b HOSTNAME=other"), "");
    assert_eq!(build(&ci, "export BUILD_NUMBER=2"), "c");
    assert_eq!(build(&ci, "export BUILD_NUMBER=2 BUILD_TYPE=debug"), "a b c");
    assert_eq!(build(&ci, "sed -i \"s/^command.*/command = 'one-test \\$JOB_NAME'/\" shardyard.toml"), "a b c");
    assert_eq!(build(&ci, "export JOB_NAME=other"), "a b c");
}

/// Builds in `dir` from now on, which gets a copy of the project if it has none.
fn in_checkout(dir: &str) -> String {
    format!(
        "[ -d {dir} ] || {{ mkdir -p {dir}; cp -r *.* rtl inc {dir}; ln -s ~/../ran {dir}/ran; }}
        cd {dir}; export DESIGN=$PWD/rtl"
    )
}

/// Its tests note their runs outside the checkouts.
fn for_several_checkouts(text: &str) -> Sandbox {
    let ci = reusing("ignore = { paths = ['ran'] }");
    ci.write("do.c", text);
    ci
}

#[test]
fn another_checkout_reuses_although_variables_and_links_hold_its_path() {
    let ci = for_several_checkouts("cat $DESIGN/b.v own; echo $PWD >out; cat out");
    let link = "ln -s $PWD/a.v own";
    assert_eq!(build(&ci, &format!("{}; {link}", in_checkout("one"))), "a b c");
    assert_eq!(build(&ci, &format!("{}; {link}", in_checkout("deeper/two"))), "");
    assert_eq!(build(&ci, &format!("{}; echo >a.v", in_checkout("deeper/two"))), "a c");
}

#[test]
fn what_lies_beside_one_checkout_does_not_stand_for_what_lies_beside_another() {
    for text in ["cat ../ip/core.v", "cat \"$(dirname \"$PWD\")/ip/core.v\""] {
        let ci = for_several_checkouts(text);
        ci.write("first/ip/core.v", "1");
        ci.write("second/ip/core.v", "2");
        ci.write("third/ip/core.v", "1");
        assert_eq!(build(&ci, &in_checkout("first/soc")), "a b c");
        assert_eq!(build(&ci, &in_checkout("second/soc")), "c", "{text}");
        assert_eq!(build(&ci, &in_checkout("third/soc")), "", "{text}");
    }
}

#[test]
fn a_large_tool_is_read_once_on_each_host() {
    if !have("strace") {
        return;
    }
    let ci = reusing("");
    ci.write("do.c", "head -c 1 ~/tool");
    assert_eq!(build(&ci, "head -c 4M /dev/zero >~/tool; sleep 0.1"), "a b c");
    let check =
        "shard-plan make; strace -f -y -e trace=read -o calls shard-plan run; grep -c 'home/tool>' calls || true";
    ci.sh(check).succeeds().stderr_has("3 reused").stdout_has("\n0\n");
    assert_eq!(build(&ci, "printf x | dd of=home/tool bs=1 seek=100 conv=notrunc"), "c");
}
