//! Steps, and stages that hand on files, are reused with all that they left.

use common::Exit;

use crate::harness::Sandbox;
use crate::harness::builds::build_after;

const FLOW: &str = r#"
[[stage]]
name = "synth"
step = "mkdir -p build; grep -v '^#' top.v >build/top.json; echo synthesised"
outputs = ["build/top.json"]
reuse = true
audit = 0

[[stage]]
name = "route"
needs = ["synth"]
step = 'mkdir -p build; cat "$SHARDYARD_INPUTS"/*/build/top.json pins >build/top.bit'
reuse = true
audit = 0
"#;

/// In the checkout `a`.
fn project(config: &str) -> Sandbox {
    let ci = Sandbox::new();
    [("shardyard.toml", config), ("top.v", "adder\n"), ("pins", "1\n")]
        .iter()
        .for_each(|(name, text)| ci.write(&format!("a/{name}"), text));
    ci
}

const SECOND: &str = "mkdir ../b; cp *.* pins ../b; cd ../b";

#[test]
fn an_edit_runs_only_the_steps_that_it_reaches_and_stops_where_an_output_is_the_same() {
    let ci = project(FLOW);
    assert!(build_after(&ci, "a", "").reused.is_empty());
    let edits = [
        ("touch README", "route synth"),
        ("rm -r build", "route synth"),
        ("echo 2 >pins", "synth"),
        ("echo '# a comment' >>top.v", "route"),
        ("echo multiplier >top.v", ""),
        ("echo adder >top.v", "route synth"),
        (SECOND, "route synth"),
    ];
    edits.iter().for_each(|(edit, reused)| assert_eq!(build_after(&ci, "a", edit).reused.join(" "), *reused, "{edit}"));
    assert_eq!([ci.read("a/build/top.bit"), ci.read("b/build/top.bit")], ["adder\n2\n"; 2]);
}

#[test]
fn what_an_agent_hands_over_counts_as_a_shards_does() {
    let ci = project(FLOW);
    let reused_by = |build: u32, how: &str| {
        let build = format!("export SHARDYARD_JOB=soc SHARDYARD_BUILD={build}; cd a");
        let ran = ci.sh(&format!(
            "{build}; {{ shard-plan make; shard-plan {how}; timing-merge update; }} >&2; timing-merge report --format json"
        ));
        ran.succeeds().json()["reused_tests"].as_array().map_or(0, Vec::len)
    };
    assert_eq!([reused_by(1, "work"), reused_by(2, "work"), reused_by(3, "run --all")], [0, 2, 2]);
}

#[test]
fn the_plan_the_report_and_why_tell_of_a_reused_step_and_it_teaches_nothing() {
    let ci = project(&FLOW.replace("echo synthesised", "echo synthesised; sleep 0.5"));
    build_after(&ci, "a", "");
    let learned = ci.read("root/timings/soc.json");
    let build = build_after(&ci, "a", "");
    assert!(
        build.log.contains("synth: expects the step reused") && build.log.contains("synthesised\n"),
        "{}",
        build.log
    );
    assert!(build.report["reused"] == 0 && build.report["reused_tests"][0]["seconds"].as_f64() > Some(0.4));
    assert!(build.report["shards"][0]["predicted"].as_f64() < Some(0.1), "{:#}", build.report);
    assert_eq!(ci.read("root/timings/soc.json"), learned);
    let ci = ci.in_build("soc", "2");
    ci.sh("cd a; timing-merge report").succeeds().stdout_has("2 steps reused").stdout_has("2 steps did not run");
    assert_eq!(ci.sh("cd a; shard-plan why synth --json").json()["inputs"], serde_json::json!(["top.v"]));
    assert!(
        build_after(&ci, "a", "echo >>top.v").log.contains("route: it is not reused: synth may hand it other files")
    );
}

#[test]
fn the_trunk_takes_no_branchs_files_and_no_reuse_runs_remembered_commands_too() {
    let ci = project(&FLOW.replace("echo synthesised", "cache-fetch run -- cat pins"));
    let reused = |branch: &str| build_after(&ci, "a", &format!("export SHARDYARD_BRANCH={branch}")).reused.len();
    assert_eq!(["topic", "main", "main", "other"].map(reused), [0, 0, 2, 2]);
    let ran = ci.sh("cd a; SHARDYARD_BUILD=9 sh -ec 'shard-plan make --no-reuse; shard-plan run --all'").succeeds();
    ran.stderr_has("SHARDYARD_NO_REUSE is set");
}

#[test]
fn a_step_that_fails_its_audit_is_red_and_runs_next_time() {
    let step = "[[stage]]\nname = 's'\nstep = '[ ! -e ~/.Xilinx/broken ]'\nreuse = true\nretries = 1\naudit = 0";
    let ci = project(step).in_build("soc", "7");
    build_after(&ci, "a", "");
    let audit =
        "cd a; mkdir ~/.Xilinx; touch ~/.Xilinx/broken; sed -i 's/audit = 0/audit = 1/' *.toml; shard-plan make";
    ci.sh(&format!("{audit}; shard-plan run || timing-merge report"))
        .fails_with(Exit::No)
        .stderr_has("failed its audit");
    assert!(build_after(&ci, "a", "rm ~/.Xilinx/broken; sed -i 's/audit = 1/audit = 0/' *.toml").reused.is_empty());
}

const TESTS: &str = r#"runner = "each"
collect = "cat tests.txt"
command = "sh -e $SHARDYARD_TEST.sh"
[[stage]]
name = "flows"
after = "cat out/* >../package; rm -r out"
reuse = true
audit = 0
"#;

fn with_tests(list: &str, scripts: [&str; 3]) -> Sandbox {
    let ci = project(TESTS);
    ci.write("a/tests.txt", list);
    (1..).zip(scripts).for_each(|(number, text)| ci.write(&format!("a/t{number}.sh"), format!("mkdir -p out; {text}")));
    ci
}

#[test]
fn after_finds_the_files_of_tests_that_ran_and_of_those_that_did_not() {
    let group = r#"{"id": "t1", "group": "g"}
        {"id": "t2", "group": "g"}
        t3"#;
    let ci = with_tests(group, ["cp top.v net", "mv net out/2", "cp pins out/3"]);
    for (edit, reused, package) in
        [("", "", "adder\n1\n"), ("", "t1 t2 t3", "adder\n1\n"), ("echo 2 >pins", "t1 t2", "adder\n2\n")]
    {
        assert_eq!(build_after(&ci, "a", edit).reused.join(" "), reused);
        assert!(ci.read("package") == package && !ci.exists("a/net"));
    }
}

#[test]
fn tests_that_write_one_file_are_reused_together_or_not_at_all() {
    let ci = with_tests("t1\nt2\nt3\n", ["cat top.v >out/log", "cat pins >>out/log", "echo 3 >out/z"]);
    build_after(&ci, "a", "");
    assert_eq!(build_after(&ci, "a", "").reused, ["t1", "t2", "t3"]);
    assert_eq!(build_after(&ci, "a", "echo 2 >pins").reused, ["t3"]);
    assert_eq!(ci.read("package"), "adder\n2\n3\n");
}

#[test]
fn what_pytest_writes_for_all_tests_is_put_back_only_if_none_must_run() {
    let config = "runner = 'pytest'\n[[stage]]\nname = 'unit'\noutputs = ['total']\nreuse = true\naudit = 0";
    let Some(ci) = project(config).with_pytest("SHARDYARD_TEST_PYTHON") else { return };
    let count = "def pytest_runtest_call(item):\n    ran.append(item.name)\ndef pytest_sessionfinish():\n    ran and open('total', 'w').write(str(ran))";
    ci.write("a/conftest.py", format!("ran = []\n{count}"));
    ["a", "b"].iter().for_each(|name| ci.write(&format!("a/test_{name}.py"), format!("def test_{name}(): pass\n")));
    for (edit, reused) in [("", 0), ("rm total", 2), ("echo >>test_a.py", 0)] {
        assert_eq!(build_after(&ci, "a", edit).reused.len(), reused, "{edit}");
        assert_eq!(ci.read("a/total"), "['test_a', 'test_b']");
    }
}

#[test]
fn an_output_outside_the_checkout_is_put_back_and_any_other_change_there_is_named() {
    let step = "step = 'mkdir -p ~/scratch/out; cp top.v ~/scratch/out/top.bit'\nreuse = true\naudit = 0";
    let ci = project(&format!("[[stage]]\nname = 's'\n{step}\noutputs = ['$HOME/scratch/out/*.bit']"));
    build_after(&ci, "a", "");
    assert_eq!(build_after(&ci, "a", "rm -r ~/scratch").reused, ["s"]);
    assert_eq!(ci.read("home/scratch/out/top.bit"), "adder\n");
    let build = build_after(&ci, "a", "sed -i /^outputs/d shardyard.toml");
    assert!(
        build.report["not_reused"].to_string().contains("leaves a change in ~/scratch/out/top.bit"),
        "{}",
        build.report
    );
}

#[test]
fn a_step_with_seeds_is_reused_under_one_name() {
    let ci =
        project("[[stage]]\nname = 's'\nstep = 'cat top.v >$SHARDYARD_SEED.bit'\nseeds = 2\nreuse = true\naudit = 0");
    build_after(&ci, "a", "");
    assert_eq!(build_after(&ci, "a", "rm *.bit").reused, ["s"]);
    ci.sh("cat a/*.bit").stdout_is("adder\nadder\n");
}
