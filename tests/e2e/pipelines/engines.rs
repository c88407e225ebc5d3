//! What `init` writes, unedited and with no root, through four builds under act and under gitlab-ci-local.

use std::path::Path;

use common::Exit;

use crate::harness::{Ran, Sandbox, have, programs, project};

const WHEEL: &str = "ci/shardyard-0-py3-none-any.whl";
const COMMIT: &str = "git add -A; git commit -qm change";

/// A checkout in `soc`, with six tests that each read a file of their own.
fn soc() -> Option<Sandbox> {
    let ci = Sandbox::new().with("SHARDYARD_ROOT", "").with_pytest("SHARDYARD_TEST_PYTHON")?;
    let ci = ci.with("PYTEST_PLUGINS", "");
    ci.write("home/.gitconfig", "[user]\nname = ci\nemail = ci@localhost\n");
    for unit in ["alu", "dma", "fifo", "rom", "timer", "uart"] {
        ci.write(&format!("soc/rtl/{unit}.v"), "good\n");
        ci.write(
            &format!("soc/test_{unit}.py"),
            format!("def test_it():\n    assert 'good' in open('rtl/{unit}.v').read()\n"),
        );
    }
    ci.sh("cd soc; git init -qb trunk; git remote add origin https://localhost/team/soc.git").succeeds();
    Some(ci)
}

/// `build` is given its number and its branch.
fn four_builds(ci: &Sandbox, build: impl Fn(u32, &str) -> Ran) {
    let change = |text: &str| ci.sh(&format!("cd soc; {text}; {COMMIT}")).succeeds();
    change("shard-plan check");
    build(1, "trunk").succeeds().stdout_has("cold start").stdout_has("6 tests: 6 passed").stdout_has("has 1 build now");

    change("echo edited >>rtl/alu.v");
    let second = build(2, "trunk").succeeds().stdout_has("6 of 6 tests have a timing").stdout_has("6 tests: 6 passed");
    has_reused(second.stdout_has("has 2 builds now").never_says("only the times"));

    change("git checkout -qb feature; echo broken >rtl/uart.v");
    let culprit = ci.sh("git -C soc rev-parse HEAD").stdout;
    change("echo edited >>rtl/dma.v");
    let third = build(3, "feature").fails_with(Exit::No).stdout_has("1 failed").never_says("builds now");
    has_reused(third.stdout_has(&format!("only {}", &culprit[..7])).stdout_has("changed what it reads: rtl/uart.v"));

    ci.sh("cd soc; git checkout -q trunk").succeeds();
    let fourth = build(4, "trunk").succeeds().stdout_has("restored the history of 2 builds");
    has_reused(fourth.stdout_has("6 tests: 6 passed").stdout_has("has 3 builds now").never_says("flaky"));
}

/// How many is up to the audit.
#[track_caller]
fn has_reused(build: Ran) {
    let is_summary = |line: &str| line.contains("6 tests: ") && line.contains(" reused") && !line.contains("0 reused");
    assert!(build.stdout.lines().any(is_summary), "{}", build.stdout);
}

/// Its programs only start those under test, which are large.
fn add_wheel(ci: &Sandbox) {
    for program in ["shard-plan", "timing-merge"] {
        let body = format!(r#"exec '{}' "$@""#, programs().join(program).display());
        ci.script(&format!("wheel/shardyard-0.data/scripts/{program}"), &body);
    }
    ci.write("wheel/shardyard-0.dist-info/METADATA", "Metadata-Version: 2.1\nName: shardyard\nVersion: 0\n");
    ci.write("wheel/shardyard-0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n");
    ci.write("wheel/shardyard-0.dist-info/RECORD", "");
    ci.sh(&format!("mkdir soc/ci; cd wheel; python3 -m zipfile -c ../soc/{WHEEL} *")).succeeds();
}

#[test]
fn githubs_workflow_installs_shardyard_and_learns_under_act() {
    let Some(ci) = soc().filter(|_| have("act")) else { return };
    add_wheel(&ci);
    ci.sh(&format!("cd soc; shard-plan init --ci github --from {WHEEL}")).succeeds();
    let path = ci.var("PATH").split(':').filter(|dir| !Path::new(dir).join("shard-plan").exists());
    let path = Vec::from_iter(path).join(":");
    let stand_in = |name: &str| {
        format!(" --local-repository actions/{name}@v4='{}/tests/e2e/pipelines/actions/{name}'", project().display())
    };
    let options = "-P ubuntu-latest=-self-hosted --pull=false --action-offline-mode --container-daemon-socket - \
        --no-cache-server --cache-server-addr 127.0.0.1 --artifact-server-addr 127.0.0.1 --eventpath ../event.json"
        .to_owned()
        + &["upload-artifact", "download-artifact", "cache"].map(stand_in).concat();
    four_builds(&ci, |number, branch| {
        let (event, details) = match branch {
            "trunk" => ("push", r#""ref": "refs/heads/trunk""#),
            _ => (
                "pull_request",
                r#""number": 1, "pull_request": {"head": {"ref": "feature"}, "base": {"ref": "trunk"}}"#,
            ),
        };
        ci.write("event.json", format!(r#"{{{details}, "repository": {{"default_branch": "trunk"}}}}"#));
        let variables = format!("--env GITHUB_RUN_ID={number} --env ACTIONS_STORE='{}'", ci.path("store").display());
        ci.sh(&format!("cd soc; PATH='{path}' ACT_DISABLE_VERSION_CHECK=1 act {event} {options} {variables} 2>&1"))
    });
    ci.sh("cd store; ls cache/refs; ls -d artifacts/4/*/history; ls artifacts/3/*/report.html")
        .stdout_is("heads\nartifacts/4/shardyard-build/history\nartifacts/3/shardyard-report_default/report.html\n");
}

#[test]
fn gitlabs_pipeline_learns_under_gitlab_ci_local_with_a_key_that_only_the_trunk_gets() {
    let Some(ci) = soc().filter(|_| have("gitlab-ci-local")) else { return };
    ci.sh("cd soc; shard-plan init --ci gitlab").succeeds().stdout_has("set SHARDYARD_HISTORY_KEY");
    four_builds(&ci, |number, branch| {
        let key = if branch == "trunk" { "--variable SHARDYARD_HISTORY_KEY=0123456789abcdefgh" } else { "" };
        let options =
            "--state-dir ../state --shell-isolation --no-artifacts-to-source --no-color --variable GITLAB_CI=true";
        // It would give a pipeline the artifacts of the last one.
        let fresh = "cd soc; rm -rf ../state/artifacts";
        ci.sh(&format!("{fresh}; gitlab-ci-local {options} --variable CI_PIPELINE_ID={number} {key} 2>&1"))
    });
    let restored = "find */shardyard-build/history -type f | cut -d / -f 1 | uniq";
    ci.sh(&format!("cd state/artifacts; {restored}")).stdout_is("plan\n");
}
