//! Whose failure it is, and the only ways to a green build with a failure in it.

use common::Exit;
use serde_json::{Value, json};

use super::{case, suite};
use crate::harness::{Ran, Sandbox, vunit};

const BOTH: &str = "excuse = ['known', 'flaky']";
const PARITY: &str = "echo 'ERROR: wrong parity'; exit 1";
const OVERFLOW: &str = "echo 'ERROR: the fifo overflows'; exit 1";
const DRIVERS: [&str; 2] = ["shard-plan run sim-1", "shard-plan work"];

/// Three tests, each a shell script that passes until it is rewritten.
struct Project {
    ci: Sandbox,
    builds: u32,
    settings: String,
}

impl Project {
    fn new(top: &str, stage: &str) -> Self {
        Self::in_sandbox(
            Sandbox::new(),
            &format!("runner = 'each'\ncollect = 'ls t'\ncommand = 'sh t/$SHARDYARD_TEST'\n{top}"),
            stage,
        )
    }

    fn in_sandbox(ci: Sandbox, top: &str, stage: &str) -> Self {
        ci.write("shardyard.toml", format!("name = 'chip'\n{top}\n[[stage]]\nname = 'sim'\n{stage}\n"));
        ["spi", "uart", "usb"].iter().for_each(|test| ci.write(&format!("t/{test}"), "true"));
        Self { ci, builds: 0, settings: String::new() }
    }

    fn set(&self, test: &str, script: &str) {
        self.ci.write(&format!("t/{test}"), script);
    }

    /// Turns to a new build, whose commit is `c` and its number.
    fn next(&mut self, branch: &str) {
        self.builds += 1;
        let number = self.builds;
        self.settings = format!(
            "export SHARDYARD_JOB=soc SHARDYARD_BUILD={number} SHARDYARD_COMMIT=c{number} SHARDYARD_BRANCH={branch}"
        );
    }

    fn sh(&self, text: &str) -> Ran {
        self.ci.sh(&format!("{}; {text}", self.settings))
    }

    /// A whole build, which is recorded. `driver` and the report must agree.
    #[track_caller]
    fn build_with(&mut self, branch: &str, driver: &str, is_green: bool) -> Value {
        self.next(branch);
        self.sh("shard-plan make").succeeds();
        let ran = self.sh(driver);
        assert_eq!(ran.code() == 0, is_green, "{driver}: {}", ran.stderr);
        self.sh("timing-merge update").succeeds();
        self.report("", is_green)
    }

    #[track_caller]
    fn build(&mut self, branch: &str, is_green: bool) -> Value {
        self.build_with(branch, DRIVERS[0], is_green)
    }

    #[track_caller]
    fn report(&self, arguments: &str, is_green: bool) -> Value {
        let ran = self.sh(&format!("timing-merge report --format json {arguments}"));
        if is_green { ran.succeeds() } else { ran.fails_with(Exit::No) }.json()
    }

    /// The trunk passes on c1, and `uart` fails on c2.
    fn with_broken_trunk(mut self, script: &str) -> Self {
        self.build("main", true);
        self.set("uart", script);
        self.build("main", false);
        self
    }
}

fn fields(list: &Value, names: &[&str]) -> Value {
    let row = |it: &Value| names.iter().map(|name| it[name].clone()).collect::<Value>();
    list.as_array().unwrap().iter().map(row).collect()
}

fn labels(report: &Value) -> Value {
    fields(&report["failures"], &["id", "history", "excused"])
}

#[test]
fn every_format_says_whose_failure_it_is_and_nothing_is_excused_by_default() {
    let mut it = Project::new("", "").with_broken_trunk(PARITY);
    assert_eq!(labels(&it.report("", false)), json!([["uart", "new", false]]), "its own outcomes do not count");
    it.set("usb", PARITY);
    let report = it.build("topic", false);
    assert_eq!(
        fields(&report["failures"], &["id", "history", "last_passed", "since"]),
        json!([["usb", "new", "c2", "c3"], ["uart", "known", "c1", "c2"]])
    );
    for format in ["text", "markdown", "html", "junit"] {
        let page = it.sh(&format!("timing-merge report --format {format}")).fails_with(Exit::No).stdout;
        let at = |text| page.find(text).unwrap_or_else(|| panic!("no {text} in {page}"));
        assert!(at("new, broke between c2 and c3") < at("known, broke between c1 and c2") || format == "junit");
    }
    it.set("uart", "true");
    let report = it.build("topic", false);
    assert_eq!(fields(&report["failures"], &["history", "last_passed", "since"]), json!([["new", "c2", "c3"]]));
    assert_eq!(fields(&report["mended_tests"], &["id"]), json!([["uart"]]));
    it.sh("timing-merge report").stdout_has("Mended");
}

#[test]
fn report_files_are_compared_with_the_trunk_too() {
    let mut it = Project::new(BOTH, "");
    let failure = |message| format!("<failure message='ERROR: {message}'/>");
    let write = |it: &Project, results: [&str; 4]| {
        let cases = ["t::a", "t::b", "t::c", "t::d"].iter().zip(results).map(|(id, inside)| case(id, 1.0, inside));
        it.ci.write("r.xml", suite(&cases.collect::<Vec<_>>()));
    };
    it.next("main");
    write(&it, [&failure("wrong parity"), &failure("too late"), "", ""]);
    it.sh("timing-merge update r.xml").succeeds();
    it.next("topic");
    write(&it, [&failure("wrong parity"), "", "<skipped/>", &failure("too wide")]);
    let report = it.report("r.xml", false);
    assert_eq!(labels(&report), json!([["t::d", "new", false], ["t::a", "known", false]]));
    assert_eq!(fields(&report["mended_tests"], &["id"]), json!([["t::b"]]));
    assert_eq!(fields(&report["newly_skipped_tests"], &["id"]), json!([["t::c"]]));
}

#[test]
fn a_known_failure_is_shown_and_counted_but_stops_nothing() {
    let stages = "on_failure = 'cancel-build'\n[[stage]]\nname = 'pack'\nstep = 'true'\nneeds = ['sim']";
    let mut it = Project::new(BOTH, stages);
    it.set("uart", PARITY);
    it.build("main", false);
    for driver in ["shard-plan run sim-1 && shard-plan run pack-1", "shard-plan work"] {
        let report = it.build_with("topic", driver, true);
        assert_eq!(labels(&report), json!([["uart", "known", true]]));
        assert_eq!([&report["failed"], &report["excused"], &report["shards"][0]["excused"]], [1, 1, 1]);
        assert_eq!(report["cancellations"], json!([]));
    }
    it.sh("timing-merge report | head -1").stdout_has("1 failed (1 excused)");
    it.sh("timing-merge report --format junit | tee all.xml")
        .stdout_has("failures=\"0\" errors=\"0\"")
        .stdout_has("<skipped message=\"ERROR: wrong parity")
        .stdout_has("excused")
        .never_says("<failure");
}

#[test]
fn known_excuses_nothing_on_the_trunk_a_tag_or_an_unknown_branch() {
    let mut it = Project::new(BOTH, "").with_broken_trunk(PARITY);
    for branch in ["main", "", "'' GITHUB_ACTIONS=true GITHUB_REF=refs/tags/v1 GITHUB_REF_NAME=v1 GITHUB_REF_TYPE=tag"]
    {
        assert_eq!(labels(&it.build(branch, false)), json!([["uart", "known", false]]), "{branch}");
    }
    it.build("topic", true);
}

#[test]
fn another_cause_a_further_cause_a_crash_or_the_own_branch_excuses_nothing() {
    let mut it = Project::new(BOTH, "").with_broken_trunk(PARITY);
    let further = format!("echo 'ERROR: wrong parity'; {OVERFLOW}");
    for script in [OVERFLOW, OVERFLOW, &further, "echo 'ERROR: wrong parity'; exit 139"] {
        it.set("uart", script);
        assert_eq!(it.build("topic", false)["excused"], 0, "{script}");
    }
    it.set("uart", "true");
    it.build("main", true);
    it.set("uart", PARITY);
    assert_eq!(labels(&it.build("topic", false)), json!([["uart", "new", false]]));
}

#[test]
fn history_never_excuses_a_bare_status_a_signal_or_a_timeout() {
    for script in ["exit 3", "kill -ABRT $$", "echo 'ERROR: wrong parity'; sleep 60"] {
        let limit = if script.contains("sleep") { "test_timeout = '1s'" } else { "" };
        let mut it = Project::new(BOTH, limit);
        it.set("uart", script);
        it.build("main", false);
        assert_eq!(it.build("topic", false)["excused"], 0, "{script}");
    }
}

#[test]
fn every_failed_try_must_match_and_a_rerun_leaves_the_excused_out() {
    let mut it = Project::new(BOTH, "retries = 1").with_broken_trunk(PARITY);
    it.set("uart", &format!("mkdir tried$SHARDYARD_BUILD 2>/dev/null && {{ {OVERFLOW}; }}; {PARITY}"));
    for driver in DRIVERS {
        assert_eq!(it.build_with("topic", driver, false)["excused"], 0);
    }
    it.set("uart", &format!("echo >>runs; {PARITY}"));
    it.set("usb", OVERFLOW);
    assert_eq!(labels(&it.build("topic", false)), json!([["usb", "new", false], ["uart", "known", true]]));
    it.set("usb", "true");
    it.sh("shard-plan rerun && shard-plan run sim-1").succeeds();
    assert_eq!(it.report("", true)["excused"], 1);
    assert_eq!(it.ci.read("runs"), "\n\n");
}

#[test]
fn a_flake_of_the_trunk_is_excused_and_one_of_a_branch_is_not() {
    let mut it = Project::new("excuse = ['flaky']", "retries = 1");
    let once = format!("mkdir tried$SHARDYARD_BUILD 2>/dev/null || exit 0; {PARITY}");
    for (branch, label, is_excused) in [("topic", "new", false), ("main", "flaky", true)] {
        it.set("uart", &once);
        it.build(branch, true);
        it.set("uart", PARITY);
        assert_eq!(labels(&it.build("topic", is_excused)), json!([["uart", label, is_excused]]));
    }
    it.build("main", true);
}

#[test]
fn the_plan_decides_whatever_the_trunk_does_later() {
    let mut it = Project::new(BOTH, "").with_broken_trunk(PARITY);
    it.next("topic");
    it.sh("shard-plan make").succeeds();
    let planned = it.settings.clone();
    it.set("uart", "true");
    it.build("main", true);
    it.set("uart", PARITY);
    it.settings = planned;
    it.sh("shard-plan run sim-1").succeeds();
    assert_eq!(labels(&it.report("", true)), json!([["uart", "known", true]]));
}

#[test]
fn quarantine_excuses_any_cause_but_not_where_output_is_left() {
    for (stage, is_green) in
        [("", true), ("after = 'touch published'", false), ("handoff = { boards = ['U250'] }", false)]
    {
        let mut it = Project::new("quarantine = ['ua*']", stage);
        it.set("uart", "exit 3");
        for driver in DRIVERS {
            assert_eq!(labels(&it.build_with("main", driver, is_green))[0][2], is_green, "{stage}");
        }
        assert!(!it.ci.exists("published"));
    }
    let mut it = Project::new("quarantine = ['*']", "");
    it.ci.write("shardyard.toml", "quarantine = ['*']\n[[stage]]\nname = 'sim'\nstep = 'false'");
    it.build("main", false);
}

#[test]
fn the_stage_s_timeout_is_never_excused() {
    let mut it = Project::new("quarantine = ['*']", "timeout = '1s'");
    it.set("spi", PARITY);
    it.set("usb", "sleep 60");
    for driver in DRIVERS {
        it.build_with("main", driver, false);
    }
}

#[test]
fn the_report_says_when_a_quarantined_test_has_long_been_passing() {
    let mut it = Project::new("quarantine = ['uart', 'usb']", "");
    it.set("usb", PARITY);
    for number in 0..=history::precedents::LONG_PASSING {
        let named = fields(&it.build("main", true)["needless_quarantine"], &["id"]);
        assert_eq!(named, if number < history::precedents::LONG_PASSING { json!([]) } else { json!([["uart"]]) });
    }
    it.sh("timing-merge report").stdout_has("In quarantine, but long passing");
}

#[test]
fn a_second_failed_case_of_one_id_is_not_hidden_by_the_first() {
    let command = "collect = 'echo bus'\ncommand = 'cp r.xml $SHARDYARD_RESULTS; exit 1'";
    let mut it = Project::in_sandbox(Sandbox::new(), &format!("{BOTH}\n{command}"), "");
    let (first, failure) =
        (case("bus::a", 1.0, "<failure message='ERROR: wrong parity'/>"), "<failure message='ERROR: late'/>");
    it.ci.write("r.xml", suite(&[first.clone(), case("bus::b", 1.0, "")]));
    it.build("main", false);
    it.build("topic", true);
    it.ci.write("r.xml", suite(&[first, case("bus::b", 1.0, failure)]));
    it.build("topic", false);
}

#[test]
fn an_excused_failure_hides_nothing_else_that_goes_wrong_in_pytest() {
    let Some(ci) = Sandbox::new().with_pytest("SHARDYARD_TEST_PYTHON") else { return };
    let mut it = Project::in_sandbox(ci, &format!("runner = 'pytest'\n{BOTH}\nquarantine = ['*::test_c']"), "");
    let tests = "import os, pytest\nFAULT = os.environ.get('FAULT')\n\
        @pytest.fixture(scope='session')\ndef board():\n    yield\n    assert FAULT != 'session'\n\
        @pytest.fixture\ndef probe(board):\n    yield\n    assert FAULT != 'teardown'\n\
        def test_a(probe):\n    raise ValueError('the parity is wrong')\n\
        def test_b():\n    pass\n\
        def test_c():\n    if FAULT == 'crash':\n        os._exit(1)\n";
    it.ci.write("test_bus.py", tests);
    it.build("main", false);
    it.build("topic", true);
    for fault in ["PYTEST_ADDOPTS=-x", "FAULT=session", "FAULT=teardown", "FAULT=crash"] {
        it.build_with("topic", &format!("{fault} {}", DRIVERS[0]), false);
    }
}

#[test]
fn a_wrong_word_in_excuse_is_refused() {
    let it = Project::new("excuse = ['new']", "");
    it.ci.sh("shard-plan make").fails_with(Exit::BadInput).stderr_has("not one of known, flaky");
}

#[test]
fn a_failure_that_was_recorded_with_no_fingerprint_shows_and_excuses_nothing() {
    let mut it = Project::new(BOTH, "").with_broken_trunk(PARITY);
    it.ci.sh(r"sed -i -E 's/\\n=[0-9a-f]{32}//' root/timings/chip.outcomes").succeeds();
    it.sh("timing-merge history").succeeds().stdout_has("wrong parity");
    assert_eq!(labels(&it.build("topic", false)), json!([["uart", "new", false]]));
}

#[test]
fn brackets_in_a_quarantined_id_are_text() {
    for (entry, other) in [("lane[12]", "lane1"), ("lane[fast-sim]", "lanes")] {
        let mut it = Project::new(&format!("quarantine = ['{entry}', 'gone*']"), "");
        it.ci.write(
            "shardyard.toml",
            it.ci.read("shardyard.toml").replace("t/$SHARDYARD_TEST", "\"t/$SHARDYARD_TEST\""),
        );
        [entry, other].iter().for_each(|test| it.set(test, PARITY));
        assert_eq!(labels(&it.build("main", false)), json!([[other, "new", false], [entry, "new", true]]));
        let made = it.sh("SHARDYARD_BUILD=9 shard-plan make").succeeds();
        made.stderr_has("\"gone*\" matches no test").never_says("]\" matches");
    }
}

#[test]
fn what_a_command_leaves_out_after_a_known_failure_is_not_green() {
    let Some(ci) = Sandbox::new().with_pytest("SHARDYARD_TEST_PYTHON") else { return };
    let command = "pytest -q $(cat $SHARDYARD_TESTS) --junitxml $SHARDYARD_RESULTS/r.xml";
    let mut it = Project::in_sandbox(ci, &format!("{BOTH}\ncollect = 'echo test_bus.py'\ncommand = '{command}'"), "");
    it.ci.write("test_bus.py", "def test_a():\n    raise ValueError('the parity is wrong')\ndef test_b():\n    pass\n");
    it.build("main", false);
    it.build("topic", true);
    let stopping = format!("PYTEST_ADDOPTS=-x {}", DRIVERS[0]);
    let message = &it.build_with("topic", &stopping, false)["failures"][0]["message"];
    assert!(message.as_str().unwrap().contains("cases may be missing"), "{message}");

    let each = "quarantine = ['*']\nrunner = 'each'\ncollect = 'echo test_bus.py'\ncommand = 'pytest $SHARDYARD_TEST'";
    let mut it = Project { builds: it.builds, ..Project::in_sandbox(it.ci, each, "") };
    it.build("topic", true);
    it.build_with("topic", &stopping, false);
}

#[test]
fn tests_that_are_skipped_for_no_reason_but_an_excused_failure_are_missing() {
    let top =
        "quarantine = ['t::b']\ncollect = 'printf \"t::a\\nt::b\\n\"'\ncommand = 'cp r.xml $SHARDYARD_RESULTS; exit 1'";
    let mut it = Project::in_sandbox(Sandbox::new(), top, "");
    for (skip, missing) in [("<skipped message='no board'/>", 0), ("<skipped/>", 1)] {
        it.ci.write("r.xml", suite(&[case("t::b", 1.0, "<failure/>"), case("t::a", 0.0, skip)]));
        assert_eq!(it.build("topic", missing == 0)["missing"], missing);
    }
}

#[test]
fn tests_after_a_quarantined_one_that_ends_their_simulation_are_missing() {
    let Some(ci) = vunit::project() else { return };
    let tests = [("one", ""), ("ends", "assert false severity failure;"), ("late", "")];
    ci.write("tb_b.vhd", vunit::testbench("tb_b", vunit::ONE_SIMULATION, &tests));
    let mut it = Project::in_sandbox(ci, "runner = 'vunit'\nquarantine = ['*.ends']", "");
    for driver in DRIVERS {
        let report = it.build_with("topic", driver, false);
        assert_eq!(fields(&report["missing_tests"], &["id"]), json!([["lib.tb_b.late"]]), "{report:#}");
        assert_eq!([&report["passed"], &report["failed"], &report["excused"]], [1, 1, 1]);
    }
}

#[test]
fn a_failure_in_one_job_and_a_pass_in_another_is_no_flake() {
    for legs in ["bad good", "good bad"] {
        let mut it = Project::new("excuse = ['flaky']", "");
        it.set("uart", &format!("[ $CI_JOB_NAME = good ] && exit; {PARITY}"));
        let driver = format!("for leg in {legs}; do GITLAB_CI=true CI_JOB_NAME=$leg {} || :; done; false", DRIVERS[0]);
        it.build_with("main", &driver, false);
        assert_eq!(labels(&it.build_with("topic", &driver, false)), json!([["uart", "known", false]]), "{legs}");
    }
}
