//! A command behaves as if it ran here.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

use common::Exit;

use crate::cluster::{Cluster, Phase, on_each_scheduler};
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

/// On a busy machine a job can pend for long enough to be mentioned.
const QUIET: &str = "SHARDYARD_LOG=warn";

fn through_a_shim_the_output_and_the_status_are_those_of_a_local_run(farm: &dyn Cluster) {
    farm.script("bin/tool", r#"end=$1; shift; printf '[%s]\n' "$@"; printf '<%s>' "$@" >&2; eval "$end""#);
    farm.sh("lsf-submit shim shims tool").succeeds();
    let ends = ["exit 0", "exit 3", "exit 127", "kill -s TERM $$", "kill -s KILL $$", "kill -s USR1 $$"];
    for end in ends {
        let run = |tool| farm.run(&[&["env", QUIET, tool, end][..], &AWKWARD].concat());
        let (here, there) = (run("bin/tool"), run("shims/tool"));
        assert_eq!((&there.stdout, &there.stderr), (&here.stdout, &here.stderr), "{end}");
        assert_eq!((there.status.code(), there.status.signal()), (here.status.code(), here.status.signal()), "{end}");
    }
    assert_eq!(farm.jobs().len(), ends.len());
}

fn bytes_that_are_not_text_and_long_arguments_and_output_pass_whole(farm: &dyn Cluster) {
    farm.script("bin/tool", r#"printf %s "$1" "$2"; head -c 3000000 /dev/urandom | tee -a "$3""#);
    let text = r#"odd=$(printf '\377\376 \001'); long=$(seq 15000); printf %s "$odd" "$long" >wanted
        lsf-submit run -- tool "$odd" "$long" wanted >got; cmp got wanted"#;
    farm.sh(text).succeeds();
}

fn the_directory_environment_and_umask_travel_but_secrets_are_never_stored(farm: &dyn Cluster) {
    let show = r#"sh -c 'pwd; umask; echo "$HOME $USER $TERM $PATH $BSUB_QUIET ${LSB_NTRIES-none}"; echo "$TOKEN" | cksum; exit 1'"#;
    let before = "mkdir -p 'a dir'; cd 'a dir'; umask 027; export USER=me TERM=vt52 BSUB_QUIET=1 TOKEN='hunter2, x\ny'";
    let here = farm.sh(&format!("{before}; {show}"));
    farm.sh(&format!("{before}; lsf-submit run -- {show}")).fails_with(Exit::No).stdout_is(&here.stdout);
    farm.wait_until_all_are_over();
    farm.sh("grep -r hunter2 root").fails_with(Exit::No);
    let tell =
        r#"API_TOKEN=hunter2-0f3a9c SHARDYARD_LOGS=logs lsf-submit run -- sh -c 'echo "using $API_TOKEN"; exit 1'"#;
    farm.sh(&format!("{tell} >/dev/null || cat logs/*stdout*")).stdout_is("using $API_TOKEN\n");
}

fn output_shows_while_the_job_runs(farm: &dyn Cluster) {
    let text = "echo early >&2; until [ -e go ]; do sleep 0.1; done; echo late";
    let job = farm.start(&["lsf-submit", "run", "--", "sh", "-c", text]);
    job.wait_for_stderr("early");
    farm.write("go", "");
    job.wait().succeeds().stdout_is("late\n");
}

fn streams_that_were_joined_keep_their_order(farm: &dyn Cluster) {
    let text = "lsf-submit run -- sh -c 'echo 1; echo 2 >&2; echo 3; echo 4 >/dev/stderr' 2>&1 | cat";
    farm.sh(&format!("{QUIET} {text}")).succeeds().stdout_is("1\n2\n3\n4\n");
}

fn input_comes_from_a_file_or_a_pipe_and_what_is_not_read_stays(farm: &dyn Cluster) {
    farm.write("script.tcl", "synth\n");
    farm.sh("lsf-submit run -- cat <script.tcl").succeeds().stdout_is("synth\n");
    farm.sh("echo piped | lsf-submit run --stdin -- cat").succeeds().stdout_is("piped\n");
    let each = r#"printf 'a\nb\n' | while read -r word; do lsf-submit run -- echo "$word"; done"#;
    farm.sh(each).succeeds().stdout_is("a\nb\n");
    farm.sh("echo 'exit 1' | lsf-submit run -- sh").fails_with(Exit::Code(1));
    farm.sh("seq 3 | { lsf-submit run -- sh -c 'read line; echo job $line'; cat; }").stdout_is("job 1\n2\n3\n");
    farm.sh("lsf-submit shim shims cksum; seq 3000000 | shims/cksum >there; seq 3000000 | cksum | cmp - there")
        .succeeds();
}

fn input_arrives_as_it_comes_and_need_never_end(farm: &dyn Cluster) {
    let talk = "echo one; until [ -e got.one ]; do sleep 0.05; done; echo two; until [ -e over ]; do sleep 0.05; done";
    let job = "read word; touch got.$word; read word; echo $word";
    farm.sh(&format!("({talk}) | {{ lsf-submit run -- sh -c '{job}'; touch over; }}")).succeeds().stdout_is("two\n");
    farm.sh("yes | lsf-submit run -- head -1").succeeds().stdout_is("y\n");
    // Node gives its children sockets for pipes.
    let (mut ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    std::io::Write::write_all(&mut ours, b"exit 3\n").unwrap();
    let mut command = farm.command(&["lsf-submit", "run", "--", "sh"]);
    assert_eq!(command.stdin(std::os::fd::OwnedFd::from(theirs)).output().unwrap().status.code(), Some(3));
}

fn another_directory_of_the_same_name_is_not_worked_in(farm: &dyn Cluster) {
    for (number, (flag, code)) in (1..).zip([("", 69), ("--any-dir", 0)]) {
        farm.close();
        let job = farm.start_sh(&format!("mkdir w{number}; cd w{number}; exec lsf-submit run {flag} -- touch ran"));
        farm.wait_for_job(number, Phase::Pending);
        farm.sh(&format!("mv w{number} old{number}; mkdir w{number}")).succeeds();
        farm.open();
        assert_eq!((job.wait().code(), farm.exists(&format!("w{number}/ran"))), (code, code == 0));
    }
}

fn a_command_that_cannot_start_exits_as_in_the_shell(farm: &dyn Cluster) {
    farm.write("plain", "");
    for mode in [farm.words().key, "local"] {
        let run = |command| farm.run(&["lsf-submit", "run", "--mode", mode, "--", command]);
        run("no-such-tool").fails_with(Exit::Code(127)).stderr_has("no-such-tool");
        run("./plain").fails_with(Exit::Code(126));
    }
}

fn a_reader_that_goes_away_ends_the_job(farm: &dyn Cluster) {
    farm.sh("lsf-submit run -- sh -c 'while echo y; do sleep 0.05; done' | head -1").succeeds().stdout_is("y\n");
    farm.wait_until_all_are_over();
}

fn a_job_runs_no_command_that_another_could_have_changed(farm: &dyn Cluster) {
    let tamperings: [fn(&std::path::Path); 2] = [
        |path| std::fs::set_permissions(path, PermissionsExt::from_mode(0o666)).unwrap(),
        |path| std::fs::write(path, std::fs::read_to_string(path).unwrap().replace("meant", "other")).unwrap(),
    ];
    for (number, tamper) in (1..).zip(tamperings) {
        farm.close();
        let job = farm.start(&["lsf-submit", "run", "--", "touch", "meant"]);
        farm.wait_for_job(number, Phase::Pending);
        tamper(&farm.records().iter().map(|record| record.join("command.json")).find(|path| path.exists()).unwrap());
        farm.open();
        job.wait().fails_with(Exit::Unavailable).stderr_has("before it reached its command");
        assert!(!farm.exists("meant") && !farm.exists("other"));
    }
}

fn a_hundred_waiters_share_their_calls(farm: &dyn Cluster) {
    const PERIOD: f64 = 2.0;
    farm.close();
    let start = std::time::Instant::now();
    let waiters: Vec<Running> =
        (0..100).map(|_| farm.submit(&format!("SHARDYARD_LSF_POLL={PERIOD}"), "", "w")).collect();
    waiters.iter().for_each(|waiter| waiter.wait_for_stderr(&format!("is pending: {}", farm.words().closed)));
    // A list in each period, and the reasons in every second one: 7.5 calls a minute with the default period.
    let calls = farm.count_calls(farm.words().programs[1]) as f64;
    let periods = start.elapsed().as_secs_f64() / PERIOD + 2.0;
    // The bound leaves room for a busy machine; waiters that did not share would make a hundred times as many.
    assert!(calls <= periods * 3.0, "{calls} calls in {periods} periods");
    wait_until("each has one job", || farm.jobs().len() == 100);
}

fn a_finished_job_is_noticed_without_asking_the_scheduler(farm: &dyn Cluster) {
    farm.sh("SHARDYARD_LSF_POLL=1h lsf-submit run -- sleep 1").succeeds();
    assert_eq!([farm.words().programs[1], "bhist"].map(|program| farm.count_calls(program)), [0, 0]);
}

fn a_function_that_bash_exports_reaches_the_job(farm: &dyn Cluster) {
    let text = r#"module() { echo "loaded $1"; }; export -f module; lsf-submit run -- bash -c 'module vivado'"#;
    farm.run(&["bash", "-c", text]).succeeds().stdout_is("loaded vivado\n");
}

fn a_tool_that_calls_another_stays_in_its_job(farm: &dyn Cluster) {
    let job = format!("${{{}-none}}", farm.words().job_id_variable);
    farm.script("bin/vivado", &format!(r#"echo "vivado in job {job}"; xsim"#));
    farm.script("bin/xsim", &format!(r#"echo "xsim in job {job}""#));
    farm.sh("lsf-submit shim shims vivado xsim").succeeds();
    let ran = farm.sh("SHARDYARD_LSF_MODE=local PATH=$PWD/shims:$PATH vivado").succeeds();
    let [job] = farm.jobs().try_into().unwrap();
    ran.stdout_is(&format!("vivado in job {0}\nxsim in job {0}\n", job.id));
}

fn a_background_child_is_stopped_when_the_command_exits(farm: &dyn Cluster) {
    let ran = farm.sh("lsf-submit run -- sh -c 'sleep 1000 & echo $!'").succeeds();
    assert!(!farm.runs(ran.stdout.trim().parse().unwrap()));
    farm.wait_for_job(1, Phase::Succeeded);
}

/// equinor/ert#13828
fn spaces_and_quotes_in_the_paths_of_the_root_and_the_program_do_no_harm(farm: &dyn Cluster) {
    let text = r#"odd="$PWD/it's a \$dir %J"; mkdir "$odd"; cp "$(command -v lsf-submit)" "$odd"; cd "$odd"
        SHARDYARD_ROOT=$odd ./lsf-submit run -- pwd"#;
    let hooks = u8::from(farm.words().key == "lsf");
    farm.sh(&format!("export SHARDYARD_LSF_HOOKS={hooks}; {text}")).succeeds().stdout_has("it's a $dir %J\n");
}

fn soft_limits_arrive(farm: &dyn Cluster) {
    let text = "ulimit -Ss 4321; ulimit -Sn 345; lsf-submit run -- sh -c 'ulimit -Ss; ulimit -Sn'";
    farm.sh(text).succeeds().stdout_is("4321\n345\n");
}

on_each_scheduler!(
    soft_limits_arrive,
    input_arrives_as_it_comes_and_need_never_end,
    another_directory_of_the_same_name_is_not_worked_in,
    through_a_shim_the_output_and_the_status_are_those_of_a_local_run,
    bytes_that_are_not_text_and_long_arguments_and_output_pass_whole,
    the_directory_environment_and_umask_travel_but_secrets_are_never_stored,
    output_shows_while_the_job_runs,
    streams_that_were_joined_keep_their_order,
    input_comes_from_a_file_or_a_pipe_and_what_is_not_read_stays,
    a_command_that_cannot_start_exits_as_in_the_shell,
    a_reader_that_goes_away_ends_the_job,
    a_job_runs_no_command_that_another_could_have_changed,
    a_hundred_waiters_share_their_calls,
    a_finished_job_is_noticed_without_asking_the_scheduler,
    a_function_that_bash_exports_reaches_the_job,
    a_tool_that_calls_another_stays_in_its_job,
    a_background_child_is_stopped_when_the_command_exits,
    spaces_and_quotes_in_the_paths_of_the_root_and_the_program_do_no_harm,
);
