//! A command behaves as if it ran here.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

use common::Exit;

use crate::farm::Farm;
use crate::harness::{Running, wait_until};

const AWKWARD: [&str; 14] = [
    "a b",
    "say \"hi\"",
    "it's $5 each",
    "x$HOME",
    "",
    "two\nlines\n",
    "*",
    "`echo b`",
    "one;true",
    "--",
    "--help",
    "%J\\",
    "#BSUB -q nosuch",
    "",
];

#[test]
fn through_a_shim_the_output_and_the_status_are_those_of_a_local_run() {
    let farm = Farm::new();
    farm.script("bin/tool", r#"end=$1; shift; printf '[%s]\n' "$@"; printf '<%s>' "$@" >&2; eval "$end""#);
    farm.sh("lsf-submit shim shims tool").succeeds();
    let ends = ["exit 0", "exit 3", "exit 127", "kill -s TERM $$", "kill -s KILL $$", "kill -s USR1 $$"];
    for end in ends {
        let run = |tool| farm.run(&[&[tool, end][..], &AWKWARD].concat());
        let (here, there) = (run("bin/tool"), run("shims/tool"));
        assert_eq!((&there.stdout, &there.stderr), (&here.stdout, &here.stderr), "{end}");
        assert_eq!((there.status.code(), there.status.signal()), (here.status.code(), here.status.signal()), "{end}");
    }
    assert_eq!(farm.show().jobs.len(), ends.len());
}

#[test]
fn bytes_that_are_not_text_and_long_arguments_and_output_pass_whole() {
    let farm = Farm::new();
    farm.script("bin/tool", r#"printf %s "$1" "$2"; head -c 3000000 /dev/urandom | tee -a "$3""#);
    let text = r#"odd=$(printf '\377\376 \001'); long=$(seq 15000); printf %s "$odd" "$long" >wanted
        lsf-submit run -- tool "$odd" "$long" wanted >got; cmp got wanted"#;
    farm.sh(text).succeeds();
}

#[test]
fn the_directory_environment_and_umask_travel_but_secrets_are_never_stored() {
    let farm = Farm::new();
    let show = r#"sh -c 'pwd; umask; echo "$HOME $USER $TERM $PATH $BSUB_QUIET ${LSB_NTRIES-none}"; echo "$TOKEN" | cksum; exit 1'"#;
    let before = "mkdir -p 'a dir'; cd 'a dir'; umask 027; export USER=me TERM=vt52 BSUB_QUIET=1 TOKEN='hunter2, x\ny'";
    let here = farm.sh(&format!("{before}; {show}"));
    farm.sh(&format!("{before}; lsf-submit run -- {show}")).fails_with(Exit::No).stdout_is(&here.stdout);
    farm.wait_until_idle();
    farm.sh("grep -r hunter2 root").fails_with(Exit::No);
}

#[test]
fn output_shows_while_the_job_runs() {
    let farm = Farm::new();
    let text = "echo early >&2; until [ -e go ]; do sleep 0.1; done; echo late";
    let job = farm.start(&["lsf-submit", "run", "--", "sh", "-c", text]);
    job.wait_for_stderr("early");
    farm.write("go", "");
    job.wait().succeeds().stdout_is("late\n");
}

#[test]
fn streams_that_were_joined_keep_their_order() {
    let farm = Farm::new();
    let text = "lsf-submit run -- sh -c 'echo 1; echo 2 >&2; echo 3; echo 4 >/dev/stderr' 2>&1 | cat";
    farm.sh(text).succeeds().stdout_is("1\n2\n3\n4\n");
}

#[test]
fn input_comes_from_a_file_and_from_a_pipe_only_on_request() {
    let farm = Farm::new();
    farm.write("script.tcl", "synth\n");
    farm.sh("lsf-submit run -- cat <script.tcl").succeeds().stdout_is("synth\n");
    farm.sh("echo piped | lsf-submit run --stdin -- cat").succeeds().stdout_is("piped\n");
    let each = r#"printf 'a\nb\n' | while read -r word; do lsf-submit run -- echo "$word"; done"#;
    farm.sh(each).succeeds().stdout_is("a\nb\n");
}

#[test]
fn a_command_that_cannot_start_exits_as_in_the_shell() {
    let farm = Farm::new();
    farm.write("plain", "");
    for mode in ["lsf", "local"] {
        let run = |command| farm.run(&["lsf-submit", "run", "--mode", mode, "--", command]);
        run("no-such-tool").fails_with(Exit::Code(127)).stderr_has("no-such-tool");
        run("./plain").fails_with(Exit::Code(126));
    }
}

#[test]
fn a_reader_that_goes_away_ends_the_job() {
    let farm = Farm::new();
    farm.sh("lsf-submit run -- sh -c 'while echo y; do sleep 0.05; done' | head -1").succeeds().stdout_is("y\n");
    farm.wait_until_idle();
}

#[test]
fn a_job_runs_no_command_that_another_could_have_changed() {
    let farm = Farm::new();
    let tamperings: [fn(&std::path::Path); 2] = [
        |path| std::fs::set_permissions(path, PermissionsExt::from_mode(0o666)).unwrap(),
        |path| std::fs::write(path, std::fs::read_to_string(path).unwrap().replace("meant", "other")).unwrap(),
    ];
    for (id, tamper) in (1..).zip(tamperings) {
        farm.double("set slots=0");
        let job = farm.start(&["lsf-submit", "run", "--", "touch", "meant"]);
        farm.wait_for_state(id, "PEND");
        tamper(&farm.records().iter().map(|record| record.join("command.json")).find(|path| path.exists()).unwrap());
        farm.double("set slots=1");
        job.wait().fails_with(Exit::Unavailable).stderr_has("before it reached its command");
        assert!(!farm.exists("meant") && !farm.exists("other"));
    }
}

#[test]
fn a_hundred_waiters_share_their_calls_to_bjobs() {
    const PERIOD: f64 = 2.0;
    let farm = Farm::new();
    farm.double("set slots=0");
    let start = std::time::Instant::now();
    let waiters: Vec<Running> =
        (0..100).map(|_| farm.submit(&format!("SHARDYARD_LSF_POLL={PERIOD}"), "", "w")).collect();
    waiters.iter().for_each(|waiter| waiter.wait_for_stderr("is pending: Job slot limit reached"));
    // A list in each period, and the reasons in every second one: 7.5 calls a minute with the default period.
    let calls = farm.calls("bjobs").len() as f64;
    let periods = start.elapsed().as_secs_f64() / PERIOD + 2.0;
    assert!(calls <= periods * 1.5, "{calls} calls in {periods} periods");
    wait_until("each has one job", || farm.show().jobs.len() == 100);
}

#[test]
fn a_finished_job_is_noticed_without_asking_lsf() {
    let farm = Farm::new();
    farm.sh("SHARDYARD_LSF_POLL=1h lsf-submit run -- sleep 1").succeeds();
    assert!(farm.calls("bjobs").is_empty() && farm.calls("bhist").is_empty());
}

#[test]
fn a_function_that_bash_exports_reaches_the_job() {
    let farm = Farm::new();
    let text = r#"module() { echo "loaded $1"; }; export -f module; lsf-submit run -- bash -c 'module vivado'"#;
    farm.run(&["bash", "-c", text]).succeeds().stdout_is("loaded vivado\n");
}
