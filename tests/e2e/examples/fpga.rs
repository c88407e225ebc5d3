//! tests/examples/fpga: on a laptop, on a cluster, under faults, and after edits.

use common::Exit;

use super::checkout;
use crate::farm::Farm;
use crate::harness::reproduce::all_fail_again;
use crate::harness::{Sandbox, have, programs, project, python};
use crate::mounts::with_own_mounts;
use crate::pipelines::run_groovy;
use crate::slurm::Slurm;

/// A checkout in `work`, with the real iCE40 tools, and stand-ins for Podman and the boards.
pub fn example() -> Option<Sandbox> {
    let has_tools = ["yosys", "nextpnr-ice40", "icepack", "iverilog"].into_iter().all(have);
    let ci = has_tools.then(Sandbox::new)?.with_pytest("SHARDYARD_TEST_PYTHON")?.with("SHARDYARD_ENGINE", "podman");
    checkout(&ci, "fpga", "work");
    // An audit would run a tool now and then.
    ci.sh("sed -i 's/^reuse = true/&\\naudit = 0/' work/shardyard.toml").succeeds();
    ci.sh("cp work/stand-ins/board work/stand-ins/podman bin").succeeds();
    Some(ci)
}

/// Takes from the icebreaker the pins that only the design `mac` needs.
pub const NO_PINS: &str = "sed -i '/ b/d' boards/icebreaker.pcf";

/// One board's test fails: the other board is published, coverage is combined, and the report is red.
fn one_board_fails(ci: &Sandbox) {
    let build = ci.sh(&format!("cd work; {NO_PINS}; ci/laptop")).fails_with(Exit::No);
    build
        .stdout_has("10 tests: 9 passed")
        .stdout_has("1 failed")
        .stdout_has("icebreaker/mac")
        .stdout_has("is unconstrained in PCF");
    assert!(ci.read("work/build/coverage.xml").contains(r#"filename="netc.py""#));
    ci.sh("cd work; ci/hardware icestick").succeeds().stdout_has("2 tests: 2 passed");
    // An iCE40 bitstream has a fixed size.
    assert_eq!(ci.path("work/build/icestick/mac.bin").metadata().unwrap().len(), 32_220);
}

#[test]
fn with_no_root_and_no_scheduler_one_board_s_failure_holds_back_no_other() {
    let Some(ci) = example() else { return };
    let ci = ci.with("SHARDYARD_ROOT", "");
    one_board_fails(&ci);
    all_fail_again(&ci, "work", "", &ci.sh("cd work; timing-merge report --format json").json());
    ci.sh("cd work; ci/hardware icebreaker").fails_with(Exit::NotFound);
}

/// The configuration, for where the unit tests and their coverage would only take time.
fn without_unit_tests(ci: &Sandbox) -> String {
    let config = ci.read("work/shardyard.toml");
    Vec::from_iter(config.split("[[stage]]").filter(|stage| !stage.contains("\"unit\""))).join("[[stage]]")
}

/// Runs `edit` in the checkout `dir`, and then a build. Gives the calls of the tools, and the packages' bitstreams.
#[track_caller]
fn build_after(ci: &Sandbox, dir: &str, edit: &str, options: &str) -> (String, String) {
    let build = ci.sh(&format!(": >home/calls; cd {dir}; {edit}; ci/laptop {options}")).succeeds();
    println!("== in {dir}, after {edit}\n{}", build.stdout);
    let fetch = "for board in icestick icebreaker; do bitstream-handoff fetch --job netc --board $board $board; done";
    let bitstreams = ci.sh(&format!("{fetch} >&2; sha256sum ice*/*.bin")).succeeds().stdout;
    assert_eq!(bitstreams.lines().count(), 4);
    (ci.sh("sort home/calls").stdout.trim().replace('\n', ", "), bitstreams)
}

#[test]
fn an_edit_runs_only_the_tools_that_it_reaches_and_the_bitstreams_are_those_of_a_full_build() {
    let Some(ci) = example() else { return };
    for tool in ["iverilog", "yosys", "nextpnr-ice40"] {
        let real = ci.sh(&format!("command -v {tool}")).succeeds().stdout;
        let note = format!("echo {tool} $SHARDYARD_TEST >>~/calls");
        ci.script(&format!("bin/{tool}"), &format!("{note}\nexec {} \"$@\"", real.trim()));
    }
    let config = without_unit_tests(&ci).replace("audit = 0", "audit = 0\nignore = { paths = ['~/calls'] }");
    ci.write("work/shardyard.toml", config);
    let (everything, first) = build_after(&ci, "work", ":", "--no-reuse");
    assert_eq!(everything.split(", ").count(), 7);

    let bench = build_after(&ci, "work", "sed -i s/30/40/ tests/adder_bench.v; echo Hello >README", "");
    assert_eq!(bench, ("iverilog bench".into(), first.clone()));

    let (calls, moved) = build_after(&ci, "work", "sed -i 's/ 96$/ 95/' boards/icestick.pcf", "");
    assert_eq!(calls, "nextpnr-ice40 icestick/adder, nextpnr-ice40 icestick/mac");
    assert_ne!(moved, first);

    let comment = build_after(&ci, "work", "echo '# The end.' >>designs/mac.net", "");
    assert_eq!(comment, ("yosys mac.net".into(), moved.clone()));

    ci.sh("cd work; git init -q; git add .; git checkout-index --all --prefix ../another/path/; rm -rf .git")
        .succeeds();
    assert_eq!(build_after(&ci, "another/path", ":", ""), (String::new(), moved.clone()));
    assert_eq!(build_after(&ci, "another/path", "rm -r build", "--no-reuse"), (everything, moved.clone()));

    let (calls, wider) = build_after(&ci, "work", "sed -i s/16/32/ designs/adder.net", "");
    assert_eq!(calls, "iverilog bench, nextpnr-ice40 icebreaker/adder, nextpnr-ice40 icestick/adder, yosys adder.net");
    assert_ne!(wider, moved);
}

#[test]
fn a_wider_adder_fails_on_fmax_until_that_is_accepted_and_a_further_loss_fails_again() {
    let Some(ci) = example() else { return };
    ci.write("work/shardyard.toml", without_unit_tests(&ci));
    ci.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n");
    let build =
        |edit: &str| ci.sh(&format!("cd work; {edit}; git add -A; git commit -qm next --allow-empty; ci/laptop"));
    // By nextpnr's own report, in the four digits that ours shows.
    let fmax = || {
        let report = ci.sh("cat work/build/route/icestick/adder.report.json").json();
        let achieved = report["fmax"].as_object().unwrap().values().next().unwrap()["achieved"].as_f64().unwrap();
        format!("{achieved:.*}", if achieved < 100.0 { 2 } else { 1 }).parse::<f64>().unwrap()
    };
    let failure = |from: f64, to: f64| format!("Fails: icestick/adder fmax {from} → {to} MHz");

    build("rm designs/mac.net; git init -qb main").succeeds();
    let narrow = fmax();
    let red = build("git checkout -qb wide; sed -i s/16/32/ designs/adder.net").fails_with(Exit::No);
    let wide = fmax();
    let red = red.stdout_has(&failure(narrow, wide)).stdout_has("Worse: adder.net ffs 16 → 32").stdout;

    let printed =
        red[red.find("[[accept]]").unwrap()..].lines().take_while(|it| it.is_empty() || it.contains(['[', '=']));
    ci.write("work/shardyard.toml", ci.read("work/shardyard.toml") + &Vec::from_iter(printed).join("\n"));
    build(":").succeeds();

    build("git checkout -q main; git merge -q wide").succeeds();
    // With the tables deleted, only the trunk's record can give the baseline.
    let wider =
        build("git checkout -qb wider; sed -i '/accept]]/,$d' shardyard.toml; sed -i s/32/48/ designs/adder.net");
    wider.fails_with(Exit::No).stdout_has(&failure(wide, fmax()));
}

#[test]
fn on_slurm_the_build_passes_and_then_a_board_that_fails_keeps_its_older_package() {
    let Some(slurm) = example().and_then(Slurm::shared) else { return };
    slurm.sh("cd work; ci/laptop").succeeds().stdout_has("10 tests: 10 passed");
    assert_eq!(slurm.calls("sbatch").len(), 4);
    one_board_fails(&slurm);
    assert_eq!(slurm.calls("sbatch").len(), 6, "only the icebreaker's designs are routed again");
    slurm.sh("cd work; ci/hardware icebreaker").fails_with(Exit::Older).stdout_has("2 tests: 2 passed");
}

#[test]
fn the_hardware_job_resets_rotates_and_is_unstable_for_a_dead_board_but_red_for_a_silent_test() {
    let Some(ci) = example() else { return };
    ci.sh("cd work; cp stand-ins/eda/* ../bin; ci/laptop").succeeds();
    let job = |before: &str| ci.sh(&format!("cd work; {before} ci/hardware icestick"));
    job("").succeeds().stdout_has("icestick-a is reset");
    job("OFFLINE=icestick-b").fails_with(Exit::Older).stderr_has("icestick-b does not answer").stdout_has("2 passed");
    ci.sh("nfs-lock --status root/boards").stdout_has("did not come back from a reset");
    job("").succeeds().never_says("icestick-b");

    ci.sh("sed -i s/10m/1s/ work/hardware.toml; sed -i '$i case $3 in *mac*) sleep 600 ;; esac' bin/board").succeeds();
    job("").fails_with(Exit::No).stdout_has("mac.net").stdout_has("1 failed");
    let report = ci.sh("cd work; timing-merge report --build-dir build/icestick.results --format json").json();
    // A board and a package are in no clone.
    all_fail_again(&ci, "work", "export SHARDYARD_SLOT=icestick-a PACKAGE=../work/build/icestick", &report);
    job("OFFLINE=icestick-a").fails_with(Exit::Older).never_says("passed");
}

#[test]
fn on_lsf_the_jenkinsfiles_run_with_an_agent_for_each_shard_and_so_does_the_crontab() {
    let Some(ci) = example().filter(|_| have("groovy")) else { return };
    let farm = Farm::on(ci.with("BUILD_TAG", "jenkins").with("BUILD_NUMBER", "7"));
    run_groovy(&farm, "export JOB_NAME=netc", "work/Jenkinsfile work").succeeds().stdout_has("report default: passed");
    assert_eq!(farm.show().jobs.len(), 4);
    let hardware = run_groovy(&farm, "export JOB_NAME=lab OFFLINE=icestick-a", "work/Jenkinsfile.hardware work");
    hardware.succeeds().stdout_has("icestick: unstable").never_says("icebreaker: unstable");
    // As Graphviz's does under cron, this one would leave no sign.
    farm.script("bin/prune", "touch stranger-ran");
    let commands = "sed 's/^\\([-0-9*/]* \\)\\{5\\}\\(. [^ ]* && \\)*//' work/ci/crontab | grep -v =";
    let site = format!("s|^/nfs/ci/bin|'{}'|", crate::harness::programs().display());
    farm.sh(&format!("{commands} | sed \"{site}\" | sh -ex")).succeeds().stderr_has("prune");
    assert!(!farm.exists("stranger-ran"));
}

#[test]
fn a_few_rounds_of_chaos_pass() {
    let (ci, Some(python)) = (Sandbox::new(), python("SHARDYARD_TEST_PYTHON")) else { return };
    if with_own_mounts(&ci, "true").is_some() {
        let ci = ci.with("SHARDYARD_BIN", programs().to_str().unwrap()).with("SHARDYARD_TEST_PYTHON", &python);
        let chaos = project().join("scripts/chaos");
        for seed in ["1", "2", "3"] {
            ci.run(&[chaos.to_str().unwrap(), "--rounds", "1", "--seed", seed])
                .succeeds()
                .stdout_has("1 rounds passed");
        }
    }
}
