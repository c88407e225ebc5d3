//! pytest inside real Podman, behind a wrapper that passes no variables and splits its arguments again. Podman's service
//! starts the containers, as Docker's daemon would, so no signal of shard-plan's reaches them.

use common::Exit;

use super::{counts, failure, report};
use crate::harness::{Running, Sandbox, have, python, wait_until};

/// The container has this machine's programs, but its own processes, and the working directory at another path.
const IN_CONTAINER: &str = r#"exec podman --url "unix://$SANDBOX/.store/socket" run --rm --network none \
    --ulimit nofile=1024:1024 --ulimit nproc=4096:4096 \
    $(cat "$SANDBOX/volumes") $OPTIONS --volume "$PWD:${AT:=/project}" --workdir "$AT" --rootfs "$SANDBOX/rootfs" $*"#;

const TESTS: &str = r#"import os, subprocess
def test_hangs():
    subprocess.check_call("setsid flock held sh -c 'echo >started; sleep 600' & echo waiting; sleep 600", shell=True)
def test_holds():
    subprocess.check_call("dd if=/dev/zero bs=100M count=1 | { head -c 1 >/dev/null; sleep 1; }", shell=True)
def test_is_inside():
    assert os.getcwd() == "/project" and "NOT_OURS" not in os.environ
    assert os.environ["SHARDYARD_BUILD"] == "7" and os.environ["SHARDYARD_TEST"].endswith("test_is_inside")
"#;

/// Notes each test that runs in the image's own `/tmp/ran`.
const NOTER: &str = "def pytest_runtest_call(item): open('/tmp/ran', 'a').write(item.name[5:] + '\\n')\n";

/// Stands in for FINN's script, with its settings, its talk on stdout, and its second splitting of arguments. What it builds
/// is only an image's name, since the container has this machine's programs.
const RUN_DOCKER: &str = r#"echo 'Running container with passed arguments'
    [ "${FINN_SKIP_DEP_REPOS:-0}" != 0 ] || echo fetched >>../finn.log
    [ "${FINN_DOCKER_PREBUILT:-0}" != 0 ] || { echo built >>../finn.log; tar -c docker | docker import - "$FINN_DOCKER_TAG"; }
    docker image exists "$FINN_DOCKER_TAG" || exit
    export AT=$PWD OPTIONS="--tmpfs /usr/local/sbin $FINN_DOCKER_EXTRA"
    if [ -n "$SHARDYARD_RUN" ] && rm ../leave-a-container 2>/dev/null; then
        OPTIONS="--detach $OPTIONS" in-container sleep 600 || exit
    fi"#;

/// A sandbox with Podman's service and an image, and the `command` that runs the pytest of the Python in `variable` there.
/// The image's own programs are in `rootfs/tools`.
fn with_podman(variable: &str) -> Option<(Sandbox, Running, String)> {
    let python = python(variable).filter(|_| have("podman") && have("runc"))?;
    let ci = Sandbox::new().in_build("soc", "7").with("NOT_OURS", "1");
    let dir = ci.dir().display();
    let private = format!(r#"--root "{dir}/.store/root" --runroot "{dir}/.store/run" --tmpdir "{dir}/.store/tmp""#);
    // crun refuses a machine that has both versions of cgroups. With no events, `run --rm` can miss a quick container's status.
    let flags = "--storage-driver vfs --cgroup-manager cgroupfs --events-backend file --runtime runc";
    ci.script("bin/private-podman", &format!(r#"exec podman {private} {flags} "$@""#));
    ci.script("bin/in-container", &format!("SANDBOX='{dir}'\n{IN_CONTAINER}"));
    ci.sh("mkdir -p rootfs/tmp rootfs/tools; for it in bin lib lib64; do ln -s usr/$it rootfs; done").succeeds();
    let volumes = "import sys\nfor it in {'/usr', sys.prefix, sys.base_prefix}: print(f'--volume {it}:{it}:ro')";
    ci.write("volumes", ci.run(&[&python, "-c", volumes]).succeeds().stdout);
    let path = format!("/tools:{}:/usr/local/sbin:/usr/bin", python.rsplit_once('/')?.0);
    let plugins = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTEST_PLUGINS=xdist.plugin";
    let command = format!("in-container env PATH={path} {plugins} {python} -m pytest");
    let service =
        ci.start_sh(r#"mkdir .store; exec private-podman system service --time 0 "unix://$PWD/.store/socket""#);
    ci.wait_for(".store/socket");
    Some((ci, service, command))
}

fn project(stage: &str) -> Option<(Sandbox, Running)> {
    let (ci, service, command) = with_podman("SHARDYARD_TEST_PYTHON")?;
    ci.write("test_it.py", TESTS);
    let runner = format!("runner = 'pytest'\ntargets = ['test_it.py']\ncommand = '{command}'");
    ci.write("shardyard.toml", format!("{runner}\n[[stage]]\nname = 'sim'\n{stage}"));
    Some((ci, service))
}

/// Makes `first` a checkout whose stage has `reuse`, and these further keys.
fn with_reuse(ci: &Sandbox, command: &str, keys: &str) {
    let stage = format!("[[stage]]\nname = 'sim'\nreuse = true\naudit = 0\n{keys}");
    ci.write("first/shardyard.toml", format!("name = 'soc'\nrunner = 'pytest'\ncommand = '{command}'\n{stage}"));
    ci.write("first/conftest.py", NOTER);
}

/// A new build after the shell text `before`, which enters a checkout. It must run `tests`, and have the verdict `exit`.
#[track_caller]
fn builds(ci: &Sandbox, before: &str, tests: &str, exit: Exit) {
    let ran = ci.sh(&format!(
        "exec 2>&1; : >rootfs/tmp/ran; echo >>builds; export SHARDYARD_BUILD=$(wc -l <builds); {before}
        shard-plan make; shard-plan run --all || :; timing-merge update; timing-merge report"
    ));
    let mut noted = ci.lines("rootfs/tmp/ran");
    noted.sort();
    assert_eq!((&*noted.join(" "), ran.code()), (tests, exit.code().into()), "{}", ran.stdout);
}

/// The hanging test's process holds a lock for as long as it lives.
fn hanging_test_lives(ci: &Sandbox) -> bool {
    assert!(ci.exists("started"));
    ci.sh("flock --nonblock held true").code() != 0
}

#[test]
fn a_hanging_test_is_stopped_a_peak_is_measured_and_our_variables_arrive() {
    let Some((ci, _service)) = project("test_timeout = '8s'\nworkers = 2") else { return };
    ci.sh("shard-plan make; shard-plan run --all").fails_with(Exit::No);
    assert!(!hanging_test_lives(&ci));
    let found = report(&ci, Exit::No);
    assert_eq!(counts(&found), [2, 1, 0, 0, 0], "{found:#}");
    failure(&found, "test_it.py::test_hangs", &["timed out after 8s", "waiting"]);
    assert_eq!(found["peaks"][0]["id"], "test_it.py::test_holds");
    assert!((100..250).contains(&(found["peaks"][0]["bytes"].as_u64().unwrap() >> 20)), "{found:#}");
}

#[test]
fn a_shard_that_is_cancelled_or_killed_leaves_no_test_running() {
    let stages = [("TERM", ""), ("KILL", ""), ("KILL", "workers = 2"), ("KILL", "reuse = true")];
    for (signal, stage) in stages {
        let Some((ci, _service)) = project(stage) else { return };
        let shard = ci.start_sh("shard-plan make; exec shard-plan run --all");
        ci.wait_for("started");
        assert!(hanging_test_lives(&ci));
        shard.signal(signal);
        wait_until("the test's end", || !hanging_test_lives(&ci));
        wait_until("the container's end", || ci.sh("private-podman ps --all --quiet").succeeds().stdout.is_empty());
        assert_ne!(shard.wait().code(), 0);
    }
}

#[test]
fn cocotb_is_watched_and_checked_inside_with_the_images_own_tools() {
    let Some((ci, _service, command)) = with_podman("SHARDYARD_TEST_HDL_PYTHON").filter(|_| have("iverilog")) else {
        return;
    };
    let example = crate::harness::project().join("tests/examples/cocotb");
    ci.run(&["cp", "-r", example.to_str().unwrap(), "first"]).succeeds();
    with_reuse(&ci, &command, "");
    ci.script("rootfs/tools/vvp", r#"exec /usr/bin/vvp "$@""#);
    builds(&ci, "cd first; echo one >README.md", "accumulator saturating_add", Exit::Done);
    builds(&ci, "cd first; echo two >README.md", "", Exit::Done);
    builds(&ci, "cd first; echo '# More.' >>tests/bench_saturating_add.py", "saturating_add", Exit::Done);
    builds(&ci, "cd first; echo '// More.' >>rtl/accumulator.v", "accumulator", Exit::Done);
    // The wrapper passes no variable on, so the new one is no input.
    builds(&ci, "cp -r first second; cd second; export AT=/elsewhere/second", "", Exit::Done);
    ci.script("rootfs/tools/vvp", "exit 1");
    builds(&ci, "cd first", "accumulator saturating_add", Exit::No);
}

#[test]
fn in_the_finn_example_workers_inside_are_watched_but_a_test_that_traces_runs_again_unwatched() {
    let Some((ci, _service, command)) = with_podman("SHARDYARD_TEST_PYTHON").filter(|_| have("strace")) else { return };
    let example = crate::harness::project().join("tests/examples/finn");
    ci.run(&["cp", "-r", example.to_str().unwrap(), "first"]).succeeds();
    ci.sh("cd first; echo 'audit = 0' >>shardyard.toml; mkdir docker; touch docker/Dockerfile.finn requirements.txt")
        .succeeds();
    ci.write("first/conftest.py", NOTER);
    let in_image = command.rsplitn(4, ' ').last().unwrap();
    ci.script("first/run-docker.sh", &format!("{RUN_DOCKER}\nexec {in_image} $*"));
    ci.script("bin/docker", &format!(r#"exec podman --url 'unix://{}' "$@""#, ci.path(".store/socket").display()));
    let tests = "import subprocess
def test_a(): subprocess.check_call(['grep', 'good', 'a.v'])
def test_b(): subprocess.check_call(['grep', 'good', 'b.v'])
def test_traces():
    subprocess.check_call(['strace', '-o', '/dev/null', 'true'])
    subprocess.check_call('nfs-lock $SHARDYARD_ROOT/licence touch $SHARDYARD_LOGS/locked && cache-fetch list', shell=True)
";
    ci.write("first/test_it.py", tests);
    builds(&ci, "touch leave-a-container; cd first; echo good | tee a.v >b.v", "a b traces traces", Exit::Done);
    ci.sh("find root -name locked").stdout_has("locked");
    assert!(!ci.exists("leave-a-container"));
    wait_until("cleanup has ended it", || ci.sh("docker ps --quiet").succeeds().stdout.is_empty());
    builds(&ci, "cd first; echo bad >b.v", "b traces", Exit::No);
    assert_eq!(ci.lines("finn.log"), ["built"]);
}

#[test]
fn where_our_program_cannot_run_tests_still_do_but_a_timeout_is_refused() {
    let Some(ci) = Sandbox::new().in_build("soc", "7").with_pytest("SHARDYARD_TEST_PYTHON") else { return };
    let for_another_machine = r#"for it in $(find .shardyard-run -name deputy); do rm "$it"; echo >"$it"; done"#;
    ci.script("bin/foreign", &format!(r#"{for_another_machine}; exec "$@""#));
    ci.write("test_it.py", "def test_it(): open('ran', 'a').write('it\\n')\n");
    let config = "runner = 'pytest'\ncommand = 'foreign pytest'\n[[stage]]\nname = 'sim'\n";
    ci.write("shardyard.toml", config);
    ci.sh("shard-plan make; shard-plan run --all; timing-merge report; rm ran").succeeds();

    ci.write("shardyard.toml", format!("{config}reuse = true\naudit = 0"));
    for build in [5, 6] {
        let steps = "shard-plan make; shard-plan run --all; timing-merge update; timing-merge report; rm ran";
        ci.sh(&format!("export SHARDYARD_BUILD={build}; {steps}")).succeeds().stdout_has("cannot be recorded");
    }

    ci.write("shardyard.toml", format!("{config}test_timeout = '1m'"));
    let ci = ci.in_build("soc", "8");
    assert_ne!(ci.sh("shard-plan make; shard-plan run --all").stderr_has("static").code(), 0);
    assert!(!ci.exists("ran") && ci.sh("timing-merge report").code() != 0);
}
