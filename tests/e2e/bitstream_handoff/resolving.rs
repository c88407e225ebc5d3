//! `resolve`, `fetch` and `list`.

use common::Exit;

use super::{RUNS, files_in, finn_build, publish, sandbox, stage};
use crate::harness::{Ran, Sandbox, have};

fn resolve(ci: &Sandbox, flags: &str) -> Ran {
    ci.sh(&format!("bitstream-handoff resolve {flags}"))
}

#[test]
fn when_one_board_of_four_fails_it_alone_falls_back_and_prune_keeps_its_package() {
    let ci = sandbox();
    for build in ["10", "11"] {
        publish(&ci, build, &["A", "B", "C", "D"]);
    }
    publish(&ci, "12", &["A", "B", "C"]);
    for _ in ["before", "after"] {
        for board in ["A", "B", "C"] {
            resolve(&ci, &format!("--board {board}"))
                .succeeds()
                .stdout_has(&format!("/soc/12/zips/default/{board}.zip\n"));
        }
        resolve(&ci, "--board D").fails_with(Exit::Older).stdout_has("/soc/11/").stderr_has("build 12");
        resolve(&ci, "--board D --allow-older").succeeds().stdout_has("/soc/11/");
        ci.sh("rm -rf got; bitstream-handoff fetch --board D got").fails_with(Exit::Older);
        assert_eq!(ci.read("got/top.bit"), "D 11");
        ci.sh("prune --keep 1 --days 0").succeeds();
    }
    ci.sh(&format!("ls -A {RUNS}/soc")).stdout_is("11\n12\n");
}

#[test]
fn a_package_is_still_old_once_the_build_that_lacked_it_is_pruned() {
    let ci = sandbox();
    publish(&ci, "1", &["A", "B"]);
    publish(&ci, "2", &["A"]);
    stage(&ci, "3", &["A"]);
    ci.sh("SHARDYARD_BUILD=3 bitstream-handoff publish --board A; prune --keep 0 --days 0").succeeds();
    assert!(!ci.exists(&format!("{RUNS}/soc/2")));
    resolve(&ci, "--board B").fails_with(Exit::Older).stderr_has("build 2");
    publish(&ci, "4", &["B"]);
    resolve(&ci, "--board B").succeeds();
}

#[test]
fn builds_order_by_number_and_names_by_creation() {
    let ci = sandbox();
    for build in ["10", "9"] {
        publish(&ci, build, &["A"]);
    }
    resolve(&ci, "--board A").succeeds().stdout_has("/10/");
    for build in ["zeta", "alpha"] {
        publish(&ci, build, &["A"]);
    }
    ci.sh(&format!("cd {RUNS}/soc; touch zeta; cp -r 9 9.bak; ln -s 9 latest")).succeeds();
    resolve(&ci, "--board A").succeeds().stdout_has("/alpha/");
}

#[test]
fn a_build_still_running_or_of_another_kind_makes_no_package_old() {
    let ci = sandbox();
    publish(&ci, "1", &["A", "B"]);
    stage(&ci, "2", &["A"]);
    ci.sh("SHARDYARD_BUILD=2 bitstream-handoff publish --board A").succeeds();
    ci.sh("export SHARDYARD_BUILD=3; bitstream-handoff stage --kind quick --board A out; bitstream-handoff publish")
        .succeeds();
    ci.sh("export SHARDYARD_BUILD=2; bitstream-handoff stage --kind quick --board A out; bitstream-handoff publish --kind quick").succeeds();
    resolve(&ci, "--board B").succeeds().stdout_has("/1/");
    ci.sh("SHARDYARD_BUILD=2 bitstream-handoff publish").succeeds();
    resolve(&ci, "--board B").fails_with(Exit::Older);
}

#[test]
fn a_named_build_never_falls_back_and_is_never_old() {
    let ci = sandbox();
    publish(&ci, "1", &["A", "B"]);
    publish(&ci, "2", &["A"]);
    resolve(&ci, "--board B --build 1").succeeds().stdout_has("/1/");
    for flags in ["--build 2", "--build 2 --allow-older", "--build 7", "--build ../soc/1"] {
        resolve(&ci, &format!("--board B {flags}")).fails_with(Exit::NotFound).stdout_is("");
    }
}

#[test]
fn a_wrong_job_board_or_kind_is_told_what_there_is() {
    let ci = sandbox();
    publish(&ci, "1", &["U250"]);
    resolve(&ci, "--board U250 --job hardware").fails_with(Exit::NotFound).stderr_has("--job: \"soc\"");
    resolve(&ci, "--board u250 --kind full").fails_with(Exit::NotFound).stderr_has("--kind default --board U250");
}

#[test]
fn the_trees_of_finns_pipeline_are_read() {
    if !have("zip") {
        return;
    }
    let ci = sandbox();
    finn_build(&ci, "fpga_finn", "9", &["U250", "Pynq-Z1"]);
    finn_build(&ci, "fpga_finn", "10", &["U250", "Pynq-Z1"]);
    finn_build(&ci, "fpga_finn", "11", &["U250", "Pynq-Z1"]);
    finn_build(&ci, "fpga_finn", "12", &[]);
    ci.sh(&format!("rm {RUNS}/fpga_finn/11/zips/full/Pynq-Z1.zip.READY")).succeeds();
    let before = files_in(&ci.path(RUNS));

    ci.sh("bitstream-handoff fetch --job fpga/finn --kind full --board U250 got").succeeds();
    assert_eq!(ci.read("got/U250/model/top.bit"), "U250 11");
    ci.sh("bitstream-handoff fetch --job fpga_finn --kind full --board Pynq-Z1 got").fails_with(Exit::Older);
    assert_eq!((files_in(&ci.path("got")).len(), ci.read("got/Pynq-Z1/model/top.bit")), (1, "Pynq-Z1 10".into()));
    assert_eq!(ci.sh("bitstream-handoff list --json").succeeds().json()["packages"].as_array().unwrap().len(), 5);
    assert_eq!(files_in(&ci.path(RUNS)), before);
}

#[test]
fn list_shows_which_package_each_board_gets_and_goes_on_past_a_damaged_one() {
    let ci = sandbox();
    assert_eq!(ci.sh("bitstream-handoff list --json").succeeds().json()["packages"], serde_json::json!([]));
    publish(&ci, "9", &["A", "B"]);
    publish(&ci, "10", &["A"]);
    let listed = ci.sh("bitstream-handoff list --json").succeeds().json();
    let row = |row: &serde_json::Value| {
        ["build", "board", "newest", "outdated_by"].map(|field| row[field].to_string()).join(" ")
    };
    let rows: Vec<String> = listed["packages"].as_array().unwrap().iter().map(row).collect();
    assert_eq!(rows, [r#""10" "A" true null"#, r#""9" "A" false null"#, r#""9" "B" true "10""#]);
    ci.sh("bitstream-handoff list --board B").succeeds().stdout_has("build 10 lacks it").never_says(" A ");

    ci.write(&format!("{RUNS}/soc/10/zips/default/A.zip"), "cut");
    ci.sh("bitstream-handoff list").fails_with(Exit::BadInput).stderr_has("10/zips/default/A.zip").stdout_has(" B ");
}

#[test]
fn a_low_number_that_was_built_late_never_hides_a_higher_one() {
    let ci = sandbox();
    ["10", "abc", "9"].into_iter().for_each(|build| publish(&ci, build, &["A"]));
    ci.sh("bitstream-handoff resolve --board A").succeeds().stdout_has("/soc/abc/");
}

#[test]
fn nothing_is_fetched_over_what_the_root_keeps() {
    let ci = sandbox();
    publish(&ci, "1", &["A"]);
    ci.sh("cache-fetch put tools out; ln -s root/artifacts link").succeeds();
    let before = files_in(&ci.path("root"));
    for dest in ["root/artifacts", "root/artifacts/ci_runs/soc/1", "link/ci_runs", "root/cache", "root/builds/soc"] {
        ci.sh(&format!("bitstream-handoff fetch --board A {dest}")).fails_with(Exit::Usage).stderr_has("own files");
        ci.sh(&format!("cache-fetch get tools {dest}")).fails_with(Exit::Usage).stderr_has("own files");
    }
    assert_eq!(files_in(&ci.path("root")), before);
    ci.sh("cache-fetch get tools root/work/tools; cache-fetch get tools root/builds/soc/1/tools").succeeds();
}

#[test]
fn finn_s_hardware_job_finds_a_job_with_a_slash_and_no_other_job_takes_its_packages() {
    let ci = Sandbox::new();
    let finns = "root/artifacts/ci_runs/fpga_finn";
    ci.sh(&format!("mkdir -p {finns}/5/zips/full; cd {finns}/5/zips/full; touch U250.zip U250.zip.READY")).succeeds();
    let publish = |job: &str, build: u32| {
        let stage = "echo $SHARDYARD_JOB >who; bitstream-handoff stage --kind full --board U250 who";
        ci.sh(&format!("export SHARDYARD_JOB='{job}' SHARDYARD_BUILD={build}; {stage}; bitstream-handoff publish"))
            .succeeds()
    };
    let zip = |build: u32| format!("{finns}/{build}/zips/full/U250.zip");
    let ours = [6, 7, 8].map(|build| publish("fpga/finn", build).never_says("warning").stdout);
    assert_eq!(ci.path(&zip(8)).canonicalize().unwrap().to_str(), Some(ours[2].trim()));
    assert!(ci.exists(&format!("{}.READY", zip(8))));
    publish("fpga finn", 9).stderr_has("FINN's hardware job would not find");
    assert!(!ci.exists(&zip(9)));

    let fetch = "bitstream-handoff fetch --kind full --board U250 got --job";
    ci.sh(&format!("{fetch} fpga_finn --build 8")).fails_with(Exit::NotFound);
    publish("fpga_finn", 7);
    ci.sh(&format!("for job in fpga_finn fpga/finn; do {fetch} $job --build 7; cat got/who; done"))
        .stdout_is("fpga_finn\nfpga/finn\n");
    ci.sh(&format!("prune --keep 0 --days 0 >&2; prune >&2; ls {finns}")).succeeds().stdout_is("7\n8\n");
}

#[test]
fn a_checkout_is_not_fetched_over_without_replace_but_an_earlier_fetch_is() {
    if !have("git") {
        return;
    }
    let ci = sandbox();
    publish(&ci, "1", &["B"]);
    ci.sh("git init -q hw; echo mine >hw/mine.v").succeeds();
    let before = files_in(&ci.path("hw"));
    ci.sh("bitstream-handoff fetch --board B hw").fails_with(Exit::Usage).stderr_has("--replace");
    assert_eq!(files_in(&ci.path("hw")), before);
    ci.sh("bitstream-handoff fetch --board B --replace hw; ls -A hw").succeeds().stdout_is("top.bit\n");
    publish(&ci, "2", &["B"]);
    ci.sh("bitstream-handoff fetch --board B hw; cat hw/top.bit").succeeds().stdout_is("B 2");
}
