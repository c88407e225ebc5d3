//! What `shard-plan init` writes, and what it leaves alone. `engines.rs` runs it.

use common::Exit;

use super::hosted::actionlint;
use super::run_groovy;
use crate::harness::{Sandbox, have, project};

const STEP: &str = "[[stage]]\nname = 'lint'\nstep = 'true'\nreuse = true\naudit = 0\n";
const SET_UP: &str = "bash -eo pipefail -c '. ./shardyard-setup.sh tests'";

fn checkout() -> Sandbox {
    let ci = Sandbox::new().with("SHARDYARD_ROOT", "");
    ci.write("home/.gitconfig", "[user]\nname = ci\nemail = ci@localhost\n");
    ci.sh("git init -qb main soc").succeeds();
    ci
}

#[test]
fn it_goes_by_the_remote_and_takes_over_pytest_splits_times_until_there_is_a_history() {
    let Some(ci) = checkout().with_pytest("SHARDYARD_TEST_PYTHON") else { return };
    ci.write("soc/test_a.py", "def test_a(): pass\ndef test_b(): pass\n");
    ci.write("soc/.test_durations", r#"{"test_a.py::test_a": 7200, "test_a.py::test_b": 1}"#);
    let remote = "git remote add origin git@gitlab.example:team/chip.git
        git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/develop";
    ci.sh(&format!("cd soc; {remote}; shard-plan init; shard-plan check"))
        .succeeds()
        .stdout_has("wrote .gitlab-ci.yml")
        .stdout_has(" 0 warnings");
    assert!(ci.read("soc/shardyard.toml").starts_with("name = \"chip\"\ntrunk = \"develop\"\n"));
    let longest = |before: &str| {
        let list = ci.sh(&format!("cd soc; {before}; shard-plan make >&2; shard-plan list --json")).succeeds().json();
        list["shards"].as_array().unwrap().iter().map(|it| it["seconds"].as_f64().unwrap()).fold(0.0, f64::max)
    };
    assert_eq!(longest("true"), 7200.0);
    assert!(longest("shard-plan run --all >&2; timing-merge update") < 7200.0);
}

#[test]
fn it_overwrites_nothing_and_writes_nothing_by_halves() {
    let ci = checkout();
    let refused = |command: &str, exit, why| {
        let before = ci.sh("find soc -type f | sort | xargs cksum").stdout;
        ci.sh(&format!("cd soc; {command}")).fails_with(exit).stderr_has(why);
        ci.sh("find soc -type f | sort | xargs cksum").stdout_is(&before);
    };
    refused("shard-plan init", Exit::Usage, "give --ci");
    refused("shard-plan init --ci gitlab", Exit::NotFound, "found no tests");
    refused("mkdir rtl; cd rtl; shard-plan init --ci gitlab", Exit::Usage, "top of the checkout");
    ci.write("soc/test_a.py", "");
    ci.write("soc/.github", "in the way");
    refused("shard-plan init --ci github", Exit::Io, ".github");
    ci.write("soc/shardyard.toml", "name = 'soc'");
    refused("shard-plan init --ci gitlab", Exit::BadInput, "does not say which tests");

    ci.write("soc/shardyard.toml", STEP);
    refused("shard-plan init --ci gitlab --from https://me:hunter22@pip.invalid/a.whl", Exit::BadInput, "password");
    ci.sh("cd soc; git checkout -qb develop").succeeds();
    refused("shard-plan init --ci gitlab", Exit::BadInput, "add `trunk = \"develop\"`");
    ci.sh("cd soc; git checkout -qb main").succeeds();
    ci.write("soc/.gitlab-ci.yml", "own: {script: make}");
    let written = ci.sh(r#"cd soc; shard-plan init --from "it's \$(touch pwned)""#).succeeds();
    written.stdout_has("wrote .gitlab/shardyard.yml").stdout_has("under `include:`").stdout_has("under `generated`");
    assert_eq!([ci.read("soc/shardyard.toml"), ci.read("soc/.gitlab-ci.yml")], [STEP, "own: {script: make}"]);
    ci.script("bin/python3", r#"printf '%s\n' "$@""#);
    ci.sh(&format!("cd soc; {SET_UP}")).succeeds().stdout_has("\n--\nit's $(touch pwned)\n");
    ci.sh("cd soc; grep -rl pwned .").stdout_is("./shardyard-setup.sh\n");
    refused("shard-plan init", Exit::Usage, "has shardyard's jobs already");
    refused("shard-plan init --ci azure --from other", Exit::Usage, "edit that file");
}

#[test]
fn the_jobs_install_only_what_is_missing_and_never_guess_where_shardyard_is() {
    let ci = checkout();
    let examples = project().join("tests/examples");
    ci.sh(&format!("cd soc; cp -R '{0}/cocotb/'[rt]* '{0}/ctest' '{0}/vunit' .; touch Cargo.toml", examples.display()))
        .succeeds();
    ci.write("soc/requirements-dev.txt", "numpy\n");
    ci.write("soc/docs/requirements.txt", "sphinx\n");
    ci.sh("cd soc; shard-plan init --ci github").succeeds().stdout_has("fill in shardyard_from");
    if have("shellcheck") {
        ci.sh("shellcheck soc/shardyard-setup.sh").succeeds();
    }
    // A runner with no simulator and no package, whose installers only say what they are asked.
    ci.sh("cd bin; for it in bash env sha256sum cat mkdir flock rm touch nproc ln; do ln -s $(command -v $it); done")
        .succeeds();
    for tool in ["apt-get", "cmake", "make", "c++", "cargo", "pip"] {
        ci.script(&format!("bin/{tool}"), &format!(r#"echo {tool} "$@""#));
    }
    ci.script("bin/id", "echo 0");
    ci.script("bin/python3", r#"case $2 in pip) exit 1 ;; venv) mkdir "$3"; ln -s "$PATH" "$3/bin" ;; esac"#);
    let job = format!("cd soc; PATH='{}'; {SET_UP}", ci.path("bin").display());
    ci.sh(&job).fails_with(Exit::Unavailable).stderr_has("fill in the line shardyard_from=").stdout_is("");
    ci.script("bin/shard-plan", "");
    let first = ci.sh(&job).succeeds().stdout_has("-y iverilog\n").stdout_has("-y ghdl\n").never_says("-y cmake");
    let first = first.stdout_has(" pytest cocotb ").stdout_has(" vunit_hdl -r requirements-dev.txt\n");
    first.stdout_has("cmake -S ./ctest -B ./ctest/build\ncmake --build ./ctest/build ");
    ci.sh(&job).succeeds().never_says("pip install");
    ci.write("soc/requirements-dev.txt", "scipy\n");
    ci.sh(&job).succeeds().stdout_has("pip install");
}

#[test]
fn a_job_fetches_the_submodules() {
    let ci = checkout();
    ci.write("home/.gitconfig", ci.read("home/.gitconfig") + "[protocol \"file\"]\nallow = always\n");
    ci.write("ip/test_ip.py", "");
    ci.write("soc/shardyard.toml", STEP);
    ci.sh("cd ip; git init -q; git add .; git commit -qm ip; cd ../soc; git submodule -q add \"$OLDPWD\"").succeeds();
    ci.sh("cd soc; shard-plan init --ci github; git add .; git commit -qm ci; git clone -q . ../job").succeeds();
    ci.sh(&format!("cd job; {SET_UP}; ls ip/test_ip.py")).succeeds();
}

#[test]
fn what_it_writes_for_the_hosted_systems_is_valid() {
    if !have("actionlint") || !have("check-jsonschema") {
        return;
    }
    let ci = checkout();
    let (github, azure, buildkite) =
        (".github/workflows/shardyard.yml", "azure-pipelines.yml", ".buildkite/pipeline.yml");
    ci.write("soc/shardyard.toml", format!("generated = {:?}\n{STEP}", [github, azure, buildkite]));
    ci.sh("cd soc; for it in github azure buildkite; do shard-plan init --ci $it; done; shard-plan check").succeeds();
    actionlint(&ci, &format!("soc/{github}"));
    let queue = format!(
        "cd soc; sed -i 's/--artifacts/& --queue/' {github}; shard-plan check --fix; grep 'queue: max' {github}"
    );
    ci.sh(&queue).succeeds();
    for (schema, file) in [("github-workflows", github), ("azure-pipelines", azure), ("buildkite", buildkite)] {
        ci.sh(&format!("check-jsonschema --builtin-schema vendor.{schema} soc/{file}")).succeeds();
    }
}

#[test]
fn its_jenkinsfile_keeps_the_history_on_the_node_that_plans() {
    if !have("groovy") {
        return;
    }
    let ci = checkout().with("SHARDYARD_HISTORY_KEY", "0123456789abcdefgh");
    ci.write("soc/shardyard.toml", STEP);
    ci.sh("cd soc; shard-plan init --ci jenkins; git add -A; git commit -qm ci").succeeds();
    let build = |number: u32| {
        let variables = format!("export BUILD_TAG=t JOB_NAME=team/soc/main BRANCH_NAME=main BUILD_NUMBER={number}");
        run_groovy(&ci, &variables, "soc/Jenkinsfile soc").succeeds().stdout_has("learn: passed")
    };
    build(1).stderr_has("shardyard-history/team/soc\" has 1 build now");
    build(2).stderr_has("restored the history of 1 build").stderr_has("reused");
}

#[test]
fn make_keeps_the_plan_where_a_block_with_artifacts_looks_although_a_root_is_set() {
    for (other, place) in [("sets", "./shardyard-build/plans\n"), ("jenkins", "./root/builds/soc/1/plans\n")] {
        let ci = Sandbox::new().in_build("soc", "1");
        ci.write("shardyard.toml", format!("generated = ['a', 'b']\n{STEP}"));
        ci.write("a", "# shardyard:begin gitlab --plan-job plan --artifacts\n# shardyard:end");
        ci.write("b", format!("# shardyard:begin {other}\n# shardyard:end"));
        ci.sh("shard-plan make >&2; find . -name plans").succeeds().stdout_is(place);
    }
}
