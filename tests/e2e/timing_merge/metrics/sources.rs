//! Reports, lines and properties, of tests and steps and of REPORTs.

use common::Exit;

use super::{build, report, repository, said};

/// Shell text that prints LCOV in which so many of four lines are covered.
fn lcov(covered: &str) -> String {
    format!(
        "{{ echo SF:a.v; for n in 1 2 3 4; do echo DA:$n,$((n <= {covered})); done; echo LF:4; echo LH:{covered}; echo end_of_record; }}"
    )
}

#[test]
fn each_test_has_the_report_that_it_wrote_and_no_older_or_broken_one() {
    let stage = "[[stage]]\nname = 's'\nworkers = 2\nmetrics = ['build/$SHARDYARD_TEST/*.info']";
    let ci =
        repository(&format!("runner = 'each'\ncollect = 'seq 3'\ncommand = 'sh test'\n{stage}\n[metric.coverage]"));
    let write = format!("n=$SHARDYARD_TEST; mkdir -p build/$n; {} >build/$n/a.info", lcov("$SHARDYARD_TEST"));
    ci.write("soc/test", &write);
    assert_eq!(said(&build(&ci, "")), "passed: 1 coverage - 25 new; 2 coverage - 50 new; 3 coverage - 75 new");
    ci.write("soc/test", format!("[ $SHARDYARD_TEST != 1 ] || exit 0; {write}; [ $SHARDYARD_TEST = 2 ] && truncate -s 20 build/2/a.info || echo '<html>' >build/3/a.info"));
    assert_eq!(
        said(&build(&ci, "")),
        "failed: 1 coverage 25 - missing; 2 coverage 50 - missing; 3 coverage 75 - missing"
    );
    let text = report(&ci, "text");
    for note in ["build/1/a.info is left from before", "build/2/a.info is ", "build/3/a.info is no report of a tool"] {
        assert!(text.contains(note), "{text}");
    }
    let shared = "cd soc; sed -i 's/.SHARDYARD_TEST/*/' shardyard.toml; shard-plan make";
    ci.sh(shared).fails_with(Exit::BadInput).stderr_has(":7: metrics: nothing tells which task has written");
}

#[test]
fn lines_read_however_they_are_saved_and_a_value_that_is_no_number_fails_its_task() {
    let ci = repository(
        "excuse = ['known']\nrunner = 'each'\ncollect = 'echo t'\ncommand = 'cat numbers >$SHARDYARD_METRICS'",
    );
    let utf16 = Vec::from_iter("\u{feff}luts 1\r\n\r\nluts\t2\r\n".encode_utf16().flat_map(u16::to_le_bytes));
    ci.write("soc/numbers", utf16);
    assert_eq!(said(&build(&ci, "")), "passed: t luts - 2 new");
    for wrong in ["luts nan", "luts nan", "luts 1,234", "luts 1,5", "luts 12 cells", "luts"] {
        let found = build(&ci, &format!("printf '\\n{wrong}\\n' >numbers"));
        let message = found["failures"][0]["message"].as_str().unwrap();
        assert!(found["status"] == "failed" && message.starts_with("$SHARDYARD_METRICS: line 2"), "{found:#}");
    }
}

#[test]
fn of_seeds_the_median_counts_for_a_test_and_a_step() {
    let next = "seeds = 3\nworkers = 1\n";
    let state = "'echo >>../count; echo fmax $(sed -n $(wc -l <../count)p values) >$SHARDYARD_METRICS'";
    for stage in [format!("step = {state}"), format!("runner = 'each'\ncollect = 'echo s'\ncommand = {state}")] {
        let ci = repository(&format!("[[stage]]\nname = 's'\n{next}{stage}\n[metric.fmax]\nmin = 100"));
        assert_eq!(said(&build(&ci, "printf '900\\n10\\n120\\n' >values")), "passed: s fmax - 120 new");
    }
}

#[test]
fn a_reused_task_brings_its_own_and_they_are_judged_again() {
    for stage in ["step = 'sh test'", "runner = 'each'\ncollect = 'echo s'\ncommand = 'sh test'"] {
        let ci = repository(&format!(
            "[[stage]]\nname = 's'\nreuse = true\naudit = 0\nmetrics = ['build/a.info']\n{stage}\n[metric.luts]\n"
        ));
        ci.write("soc/test", format!("mkdir -p build; {} >build/a.info; echo luts 7 >>$SHARDYARD_METRICS", lcov("1")));
        build(&ci, "");
        let found = build(&ci, "rm -r build; echo 'max = 6' >>shardyard.toml");
        assert_eq!(said(&found), "failed: s luts 7 7 outside; s coverage 25 25 ok");
        assert_eq!(found["reused_tests"][0]["id"], "s");
    }
}

#[test]
fn pytest_gives_properties_that_have_a_rule_and_lines_and_no_quarantine_excuses_them() {
    let tests = "import os
def test_a(record_property):
    record_property('cycles', 12)
    record_property('note', 'private text')
def test_b(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    open(os.environ['SHARDYARD_METRICS'], 'w').write('power 2')";
    for workers in [1, 2] {
        let config = format!(
            "runner = 'pytest'\nquarantine = ['*test_a']\n[[stage]]\nname = 's'\nworkers = {workers}\n[metric.cycles]\nmax = 10"
        );
        let Some(ci) = repository(&config).with_pytest("SHARDYARD_TEST_PYTHON") else { return };
        ci.write("soc/test_it.py", tests);
        assert_eq!(
            said(&build(&ci, "")),
            "failed: test_it.py::test_a cycles - 12 outside; test_it.py::test_b power - 2 new"
        );
        ci.sh("grep -r 'private text' root").fails_with(Exit::No);
    }
}

#[test]
fn a_commands_junit_gives_properties_and_lines_of_no_single_task_are_refused() {
    let ci = repository("collect = 'echo a'\ncommand = 'sh test'\n[metric.cycles]");
    ci.write("soc/test", r#"echo '<testsuite><testcase name="a"><properties><property name="cycles" value="3"/></properties></testcase></testsuite>' >$SHARDYARD_RESULTS/a.xml"#);
    assert_eq!(said(&build(&ci, "")), "passed: a cycles - 3 new");
    assert_eq!(build(&ci, "printf '\\necho luts 1 >$SHARDYARD_METRICS' >>test")["status"], "failed");
    assert!(report(&ci, "text").contains("$SHARDYARD_METRICS was written by no single test or step"));
}

#[test]
fn report_and_update_take_metrics_from_reports_with_no_plan() {
    let ci = repository("[metric.coverage]\ntolerance = 5\n[metric.cycles]\nbetter = 'lower'\ntolerance = '0%'");
    let ci = ci.with("SHARDYARD_JOB", "soc");
    let with = |number: u32, first: &str, covered: &str, cycles: &str| {
        let case = format!(
            r#"<testcase name="a"><properties><property name="cycles" value="{cycles}"/></properties></testcase>"#
        );
        ci.write("soc/build/junit.xml", format!("<testsuite>{case}</testsuite>"));
        ci.sh(&format!(
            "cd soc; export SHARDYARD_BUILD={number}; {} >build/a.info; {first}; git add -A; git commit -qm next --allow-empty
            timing-merge update ./build/a.info build; timing-merge report --format json build/a.info build",
            lcov(covered)
        ))
    };
    assert_eq!(
        said(&with(1, ":", "3", "10").succeeds().json()),
        "passed: build/a.info coverage - 75 new; a cycles - 10 new"
    );
    let worse = with(2, "git checkout -qb topic", "2", "9").fails_with(Exit::No);
    assert_eq!(said(&worse.json()), "failed: build/a.info coverage 75 50 worse; a cycles 10 9 better");
    with(3, "truncate -s 20 build/a.info", "3", "10").fails_with(Exit::No).stdout_has("has no number from a report");
    with(4, ":", "3", "1,0").fails_with(Exit::BadInput).stderr_has("junit.xml: a: the property cycles");
    ci.sh("cd soc; timing-merge report build/a.info").succeeds();
}

#[test]
fn a_repeated_test_and_one_with_a_steps_name_are_tasks_of_their_own() {
    let ci = repository(
        "runner = 'each'\ncollect = 'echo a'\ncommand = 'echo fmax $(cat $SHARDYARD_STAGE) >$SHARDYARD_METRICS'
        [[stage]]\nname = 'a'\nstep = 'echo fmax 900 >$SHARDYARD_METRICS'
        [[stage]]\nname = 'first'\n[[stage]]\nname = 'again'\nrepeat = true\n[metric.fmax]\ntolerance = 0",
    );
    build(&ci, "echo 200 >first; echo 100 >again");
    assert_eq!(
        said(&build(&ci, "git checkout -qb topic; echo 90 >again")),
        "failed: again: a fmax 100 90 worse; a fmax 900 900 ok; first: a fmax 200 200 ok"
    );
}

#[test]
fn a_retry_has_the_report_of_its_first_try_but_not_one_from_before() {
    let ci = repository(
        "[[stage]]\nname = 's'\nstep = 'sh test'\nretries = 1\nmetrics = ['build/a.info']\n[metric.coverage]",
    );
    ci.write("soc/test", format!("mkdir -p build; [ -e build/a.info ] || {} >build/a.info; ! rm ../flake", lcov("1")));
    assert_eq!(said(&build(&ci, "touch ../flake")), "passed: s coverage - 25 new");
    assert_eq!(said(&build(&ci, "touch ../flake")), "failed: s coverage 25 - missing");
}

#[test]
fn a_record_that_is_committed_is_no_edit_that_keeps_update_from_recording() {
    let ci = repository("[metric.coverage]").with("SHARDYARD_JOB", "soc").with("SHARDYARD_BUILD", "1");
    let update = "timing-merge update --outcomes kept build/a.info";
    ci.sh(&format!(
        "cd soc; mkdir build; {} >build/a.info; touch kept.metrics; git add -A; git commit -qm a; {update}",
        lcov("1")
    ))
    .succeeds();
    ci.sh(&format!("cd soc; {update} --platform arm")).succeeds().stderr_has("recorded the metrics");
}
