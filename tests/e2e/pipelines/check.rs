//! What `check` finds in the configuration and on the machine.

use common::Exit;

use super::{alone, configure, project};
use crate::harness::Sandbox;
use crate::mounts::with_own_mounts;

#[test]
fn a_sound_project_passes_and_nothing_runs_or_is_left() {
    let ci = project(Sandbox::new());
    ci.sh("shard-plan check; ls -A root").succeeds().stdout_is("no problems, 0 warnings\n");
    assert!(!ci.exists("ran") && !ci.exists("shardyard-build"));
    Sandbox::new().sh("shard-plan check").succeeds().stderr_has("there is no shardyard.toml");
}

#[test]
fn every_problem_is_found_in_one_pass() {
    let ci = Sandbox::new().with("SHARDYARD_ROOT", "unmounted/root").with("SHARDYARD_LEASE", "soon");
    let lines = [
        "generated = ['absent']",
        "min_free = '900P'",
        "[[stage]]",
        "name = 'a'",
        "shrads = 2",
        "tags = 'x and and'",
        "command = 'no-such-tool -x'",
        "[[stage]]",
        "name = 'b'",
        "needs = ['b']",
        "step = 'touch ran; if true'",
    ];
    ci.write("shardyard.toml", lines.join("\n"));
    let said = [
        "toml:5: ",
        "did you mean shards",
        "toml:6: ",
        "cycle",
        "\"absent\"",
        "SHARDYARD_LEASE",
        "unmounted/root",
        "min_free",
        "toml:3: the stage a runs no-such-tool",
        "toml:8: the stage b has a step that is not valid shell text",
        "9 problems",
    ];
    said.into_iter().fold(ci.sh("shard-plan check").fails_with(Exit::BadInput), |ran, text| ran.stderr_has(text));
    assert!(!ci.exists("ran") && !ci.exists("unmounted"));
}

#[test]
fn a_missing_tool_fails_only_where_this_machine_is_known_to_need_it() {
    let ci = alone();
    ci.write("shardyard.toml", "[[stage]]\nname = 'a'\nstep = './tool'");
    ci.sh("shard-plan check").fails_with(Exit::Unavailable).stderr_has("./tool");
    ci.sh("touch tool; shard-plan check").fails_with(Exit::Unavailable);
    ci.sh("chmod +x tool; shard-plan check").succeeds();
    ci.write("shardyard.toml", "[[stage]]\nname = 'a'\nagent = 'farm'\nstep = 'no-such-tool'");
    ci.sh("shard-plan check").succeeds().stderr_has("warning").stderr_has("no-such-tool");
}

#[test]
fn what_would_quietly_not_hold_is_a_warning() {
    let ci = alone();
    configure(&ci, "[[stage]]\nname = 'late'\nstep = 'true'\nneeds = ['7nm.sim']\non_failure = 'cancel-build'");
    ci.sh("shard-plan check").succeeds().stderr_has("without it in the set quick").stderr_has("no other machine");
}

#[test]
fn another_prune_that_comes_first_is_a_warning_and_is_not_run() {
    let (ci, ours) = (project(Sandbox::new()), crate::harness::programs().join("prune"));
    ci.script("bin/prune", "touch stranger-ran");
    let ran = ci.sh("shard-plan check").succeeds();
    ran.stdout_is("no problems, 1 warning\n").stderr_has("bin/prune").stderr_has(ours.to_str().unwrap());
    assert!(!ci.exists("stranger-ran"));
    let is_quiet = |text: &str| ci.sh(text).succeeds().stdout == "no problems, 0 warnings\n";
    assert!(is_quiet("mkdir late; mv bin/prune late; PATH=$PATH:$PWD/late; shard-plan check"));
    assert!(is_quiet(&format!("ln -s '{}' bin/prune; shard-plan check", ours.display())));
}

#[test]
fn a_root_that_is_a_mount_point_is_a_warning_and_one_that_takes_no_file_a_problem() {
    let ci = project(Sandbox::new());
    let Some(ran) = with_own_mounts(&ci, "mount -t tmpfs none root; shard-plan check") else { return };
    ran.succeeds().stderr_has("is a mount point");
    for spoil in ["-o ro none root", "-o size=4k none root; echo >root/full"] {
        let ran = with_own_mounts(&ci, &format!("mount -t tmpfs {spoil}; shard-plan check")).unwrap();
        ran.fails_with(Exit::Io).stderr_has("cannot write in SHARDYARD_ROOT");
    }
}
