//! The runner `vunit`, with real VUnit and GHDL.

use common::Exit;
use serde_json::Value;

use super::{counts, report, take_ran};
use crate::harness::{Sandbox, is_alive, vunit};

fn project(stage: &str) -> Option<Sandbox> {
    let ci = vunit::project()?.in_build("soc", "7");
    ci.write(
        "shardyard.toml",
        format!("runner = 'vunit'\ntargets = ['run.py']\nexclude = ['off']\n[[stage]]\nname = 'sim'\n{stage}"),
    );
    Some(ci)
}

#[track_caller]
fn failure<'r>(report: &'r Value, id: &str) -> &'r Value {
    let found = report["failures"].as_array().unwrap().iter().find(|it| it["id"] == id);
    found.unwrap_or_else(|| panic!("{id} has not failed: {report:#}"))
}

#[track_caller]
fn says(report: &Value, id: &str, words: &str) {
    assert!(failure(report, id).to_string().contains(words), "{id} lacks {words:?}: {report:#}");
}

const HANG: &str = r#"report "before the hang"; loop wait for 0 ns; wait for 1 ns; end loop;"#;

#[test]
fn a_passing_a_failing_a_skipped_a_crashing_and_a_hanging_test_get_their_results_in_one_shard() {
    let stage = "workers = 2\nsilence_timeout = '4s'\nfail_patterns = ['BAD WORD']";
    let Some(ci) = project(stage) else { return };
    let tests = [
        ("a[1] *?", ""),
        ("a1 xy", ""),
        ("fails", r#"assert false report "widths differ" severity failure;"#),
        ("disabled", "\n-- vunit: .off\n"),
        ("crashes", ""),
        ("hangs", HANG),
        ("says", r#"report "BAD WORD";"#),
    ];
    ci.write("tb_a.vhd", vunit::testbench("tb_a", "", &tests));
    ci.write(
        "tb_b.vhd",
        vunit::testbench(
            "tb_b",
            vunit::ONE_SIMULATION,
            &[("one", ""), ("ends", "assert false severity failure;"), ("late", "")],
        ),
    );
    ci.script(
        "bin/ghdl",
        r#"PATH=${PATH#*:}
        case "$*" in *crashes*) kill -SEGV $$ ;; *hangs*) last=hangs ;; *runner_cfg*) last=none ;; *) exec ghdl "$@" ;; esac
        # A busy machine must not pass for silence.
        while ! grep -qsx $last ran; do echo working; sleep 1; done & talker=$!
        ghdl "$@" & echo $! >simulator.$last
        status=0; wait $! || status=$?; kill $talker; exit $status"#,
    );
    ci.sh("shard-plan make").succeeds();
    ci.sh("shard-plan run --all").fails_with(Exit::No);
    let found = report(&ci, Exit::No);
    assert_eq!(counts(&found), [3, 5, 1, 0, 0], "{found:#}");
    says(&found, "lib.tb_a.fails", "widths differ");
    says(&found, "lib.tb_a.says", "BAD WORD");
    says(&found, "lib.tb_a.hangs", "was silent for 4s");
    says(&found, "lib.tb_a.hangs", "before the hang");
    failure(&found, "lib.tb_a.crashes");
    assert!(!is_alive(ci.read("simulator.hangs").trim().parse().unwrap()));
    assert_eq!(take_ran(&ci), "a1 xy a[1] *? ends fails hangs one says");
}

#[test]
fn a_failed_check_leads_with_its_time_its_place_and_the_seed_that_vunit_drew() {
    let Some(ci) = project("") else { return };
    let (is_5, check) = (vunit::is_5(&ci), |text| format!("wait for 40 ns; check_equal(3, 4, {text});"));
    let check = check(if is_5 { "get_string_seed(runner_cfg)" } else { "\"sum\"" });
    ci.write("tb_a.vhd", vunit::testbench("tb_a", "", &[("sums", &check)]));
    ci.sh("shard-plan make; shard-plan run").fails_with(Exit::No);
    let found = report(&ci, Exit::No);
    let lead = &failure(&found, "lib.tb_a.sums")["cause_lines"];
    let seed = lead[0].as_str().unwrap().strip_prefix("at 40 ns, tb_a.vhd:12").expect("the time and the place");
    assert_eq!(seed.len(), if is_5 { ", seed ".len() + 16 } else { 0 }, "{lead}");
    crate::harness::reproduce::all_fail_again(&ci, ".", "", &found);
}

#[test]
fn shards_compile_once_and_a_seed_is_kept_by_retries_reruns_and_reproduce() {
    let Some(ci) = project("shards = 2\nseeds = 2\nretries = 1\ntest_timeout = '2m'\npass_patterns = ['seed']") else {
        return;
    };
    let show = r#"report "seed " & to_string(seed);"#;
    let fail = r#"assert false report "bad seed " & to_string(seed) severity failure;"#;
    ci.write("tb_a.vhd", vunit::testbench("tb_a", "", &[("a[1]", fail), ("a1", show)]));
    ci.sh("shard-plan make").succeeds();
    let ran = ci.sh("shard-plan work >one 2>&1 & shard-plan work >two 2>&1 || :; wait; cat one two");
    assert_eq!(
        ran.stdout.lines().filter(|it| it.starts_with("Compiling") && it.contains("tb_a.vhd")).count(),
        1,
        "{}",
        ran.stdout
    );
    assert_eq!(take_ran(&ci), "a1 a1 a[1] a[1] a[1] a[1]", "{}", ran.stdout);
    let found = report(&ci, Exit::No);
    assert_eq!(counts(&found), [2, 2, 0, 0, 0], "{found:#}");
    let failed = failure(&found, "lib.tb_a.a[1]#2");
    let seed = failed["reproduce"].as_str().unwrap().split(['=', ' ']).nth(1).unwrap();
    let words = format!("bad seed {seed}");
    says(&found, "lib.tb_a.a[1]#2", &words);
    ci.sh(failed["reproduce"].as_str().unwrap()).fails_with(Exit::No).stdout_has(&words);
    assert_eq!(take_ran(&ci), "a[1]");
    ci.sh("shard-plan rerun").succeeds();
    ci.sh("shard-plan work").stdout_has(&words);
    assert!(!take_ran(&ci).contains("a1"));
}

#[test]
fn a_project_that_cannot_be_listed_or_compiled_is_explained() {
    let Some(ci) = project("") else { return };
    ci.sh("shard-plan make").fails_with(Exit::BadInput).stderr_has("run.py lists no tests");
    ci.write("tb_a.vhd", vunit::testbench("tb_a", "", &[("a", "no_such_procedure;")]));
    ci.sh("shard-plan make").succeeds();
    ci.sh("shard-plan run --all").fails_with(Exit::No);
    let found = report(&ci, Exit::No);
    says(&found, "lib.tb_a.a", "VUnit could not compile");
    says(&found, "lib.tb_a.a", "no_such_procedure");
    let ci = ci.in_build("soc", "8");
    ci.sh(": >run.py; shard-plan make").fails_with(Exit::BadInput).stderr_has("without calling VUnit's main()");
    ci.sh("rm run.py; shard-plan make").fails_with(Exit::BadInput).stderr_has("\"run.py\" is not a file");
}

#[test]
fn the_tests_are_those_that_vunit_chooses_and_get_the_seed_and_the_script_from_it() {
    let Some(ci) = project("seeds = 1") else { return };
    let (widen, body, ran) = match vunit::is_5(&ci) {
        true => (
            "vu.update_test_pattern(['tb_b.vhd'])\n",
            r#"note(get(runner_cfg, "seed")); assert run_script_path(runner_cfg) = "SCRIPT";"#,
            "a b",
        ),
        false => ("", "", "a"),
    };
    ci.write("run.py", ci.read("run.py").replace("vu.main", &format!("{widen}vu.main")));
    ci.write("shardyard.toml", ci.read("shardyard.toml").replace("'run.py'", "'run.py', 'lib.tb_a.*', '--list'"));
    let body = body.replace("SCRIPT", ci.path("run.py").to_str().unwrap());
    for (name, body) in [("a", ""), ("b", &body), ("c", "")] {
        ci.write(&format!("tb_{name}.vhd"), vunit::testbench(&format!("tb_{name}"), "", &[(name, body)]));
    }
    ci.sh("shard-plan make; shard-plan run --all").succeeds();
    let seeds = ci.sh("ls vunit_out/test_output | sed -n '/lock$/d; s/^lib.tb_b.*_seed_//p'").succeeds().stdout;
    let mut expected = Vec::from_iter(ran.split(' ').map(str::to_owned));
    expected.extend(seeds.lines().map(|seed| format!("{:016x}", seed.parse::<u64>().unwrap())));
    expected.sort();
    assert_eq!(take_ran(&ci), expected.join(" "));
}

#[test]
fn a_vunit_with_other_internals_is_refused_and_fails_no_test() {
    let Some(ci) = project("") else { return };
    ci.write("tb_a.vhd", vunit::testbench("tb_a", "", &[("a", "")]));
    ci.sh("shard-plan make").succeeds();
    for change in [
        "vunit.test.suites.TestRun.run = lambda self, output_path, read_output, novelty: None",
        "del vunit.VUnit._main_run",
        "del vunit.VUnit._create_tests",
    ] {
        ci.write("later/sitecustomize.py", format!("import vunit\nvunit.__version__ = '9.1'\n{change}\n"));
        for command in ["SHARDYARD_BUILD=8 shard-plan make", "shard-plan run --all"] {
            ci.sh(&format!("export PYTHONPATH=$PWD/later; {command}"))
                .fails_with(Exit::Unavailable)
                .stderr_has("VUnit 9.1 does not fit")
                .stderr_has("4.7 and 5.");
        }
    }
    assert_eq!(counts(&report(&ci, Exit::No)), [0, 0, 0, 0, 1]);
}
