//! LSF jobs whose submitter is gone.

use common::Exit;

use super::{full_farm, orphan, pending};
use crate::farm::Farm;
use crate::harness::{Running, Sandbox, missing, programs, project};

#[test]
fn with_nothing_to_do_it_says_nothing() {
    let silent = |ci: &Sandbox| assert_eq!(ci.sh("orphan-reaper 2>&1").succeeds().stdout, "");
    silent(&Sandbox::new());
    silent(&Sandbox::new().with("SHARDYARD_ROOT", ""));
    let farm = Farm::new();
    farm.sh("lsf-submit run -- true").succeeds();
    let (_live, _) = farm.hold("", "live");
    silent(&farm);
}

#[test]
fn among_200_jobs_it_kills_exactly_those_of_dead_builds() {
    let farm = Farm::new();
    // A job that starts sleeps before it reaches lsf-submit, so that none stops itself.
    farm.double("set slots=20 starter='sleep 1000;'");
    farm.sh("mkdir other").succeeds();
    let kinds = [("live", ""), ("dead", ""), ("foreign", "SHARDYARD_ROOT=$PWD/other")];
    let mut live: Vec<Running> = Vec::new();
    for build in 0..50 {
        let stranger = farm.start_sh(&format!("bsub -J sy-stranger-{build:032} -o /dev/null true"));
        let start = |(name, root): (&str, &str)| {
            let settings = format!("SHARDYARD_LOG=debug SHARDYARD_LSF_POLL=1h SHARDYARD_BUILD={name}{build} {root}");
            farm.submit(&settings, "", name)
        };
        let [alive, mut dead, mut foreign] = kinds.map(start);
        [&alive, &dead, &foreign].iter().for_each(|submitter| submitter.wait_for_stderr("has the record"));
        dead.kill();
        foreign.kill();
        stranger.wait().succeeds();
        live.push(alive);
    }
    for id in (1..=8).chain(193..=200) {
        farm.double(&format!("job {id} suspend"));
    }
    let is_dead = |name: &str| name.starts_with("sy-dead-");
    let jobs = farm.show().jobs;
    for state in ["RUN", "PEND", "SSUSP", "PSUSP"] {
        assert!(jobs.iter().any(|job| is_dead(&job.name) && job.state == state), "no orphan is {state}");
    }

    let said = farm.sh("orphan-reaper").succeeds().stdout;
    assert_eq!(said.lines().filter(|line| line.starts_with("stopped LSF job")).count(), 50, "{said}");
    let jobs = farm.show().jobs;
    assert_eq!(jobs.len(), 200);
    assert!(jobs.iter().all(|job| job.is_over() == is_dead(&job.name)), "{jobs:?}");
    let calls = (farm.calls("bjobs").len(), farm.calls("bkill").len());
    assert!(calls.0 <= 5 && calls.1 == 1, "{calls:?}");
    farm.sh("orphan-reaper 2>&1").succeeds().stdout_is("");
}

#[test]
fn when_bjobs_or_the_storage_fails_it_kills_nothing() {
    let farm = full_farm();
    orphan(&farm, "", "x");
    for fault in ["down", "garbage", "hang"] {
        farm.double(&format!("fault bjobs {fault}"));
        farm.sh("SHARDYARD_LSF_TIMEOUT=2s orphan-reaper")
            .fails_with(Exit::Unavailable)
            .stderr_has("bjobs")
            .stdout_is("");
    }
    farm.double("fault bjobs none");
    farm.sh("mv root away; orphan-reaper").fails_with(Exit::Unavailable);
    farm.sh("mv away root").succeeds();
    let without_lsf = format!("PATH=/nowhere {}/orphan-reaper", programs().display());
    farm.sh(&without_lsf).fails_with(Exit::Unavailable).stderr_has("on PATH");
    farm.sh(&format!("SHARDYARD_LSF_MODE=local {without_lsf}")).succeeds();
    assert!(farm.calls("bkill").is_empty());

    farm.double("fault bkill down 1");
    farm.sh("orphan-reaper").fails_with(Exit::Unavailable).stderr_has("cannot kill job 1");
    farm.sh("orphan-reaper").succeeds().stdout_has("stopped LSF job 1 ");
}

#[test]
fn just_after_an_outage_it_watches_and_kills_only_what_stays_silent() {
    let farm = full_farm();
    let (live, dead) = (pending(&farm, "SHARDYARD_LEASE=30s", "live"), pending(&farm, "SHARDYARD_LEASE=2s", "dead"));
    live.signal("STOP");
    dead.signal("STOP");
    farm.sh("touch -d '1 hour ago' root/jobs/*/*/").succeeds();
    let reaper = farm.start(&["orphan-reaper"]);
    reaper.wait_for_stderr("watching 2 silent leases");
    live.signal("CONT");
    reaper.wait().succeeds().stdout_has("stopped LSF job 2 ");
    assert_eq!([farm.state(1), farm.state(2)], ["PEND", "EXIT"]);
    dead.signal("CONT");
    dead.wait().fails_with(Exit::LeaseLost);
}

#[test]
fn a_dry_run_changes_nothing() {
    let farm = full_farm();
    orphan(&farm, "SHARDYARD_JOB=soc SHARDYARD_BUILD=7", "x");
    let files = || farm.sh("find root | sort").stdout;
    let before = files();
    farm.sh("orphan-reaper --dry-run")
        .succeeds()
        .stdout_has("would stop LSF job 1 ")
        .stdout_has("of soc #7: its owner is gone");
    let told = farm.sh("orphan-reaper --dry-run --json").succeeds().json();
    let action = &told["actions"][0];
    assert_eq!([&action["kind"], &action["build"], &action["reason"]], ["lsf", "7", "owner-gone"]);
    assert_eq!((files(), farm.state(1)), (before, "PEND".to_owned()));
}

#[test]
fn a_stranger_with_a_reused_id_lives_and_a_job_whose_id_nobody_saw_does_not() {
    let farm = full_farm();
    orphan(&farm, "", "forgotten");
    farm.sh("lsf-double job 1 forget; lsf-double set next_id=1; bsub -J sy-stranger true").succeeds();
    farm.double("fault bsub mute 1");
    let unseen = farm.submit("", "", "unseen");
    farm.wait_for_state(2, "PEND");
    unseen.signal_group("KILL");
    unseen.wait();
    farm.sh("orphan-reaper").succeeds();
    assert_eq!((farm.calls("bkill"), farm.state(1)), (vec![vec!["2".to_owned()]], "PEND".to_owned()));
}

#[test]
fn a_job_that_is_missing_from_one_answer_is_killed_next_time() {
    let farm = full_farm();
    orphan(&farm, "", "x");
    farm.double("fault bjobs omit 1");
    farm.sh("orphan-reaper").succeeds().stdout_is("");
    farm.sh("orphan-reaper").succeeds().stdout_has("stopped LSF job 1 ");
}

#[test]
fn a_job_that_will_not_die_is_killed_and_then_removed() {
    let farm = Farm::new();
    farm.double("set starter='sleep 1000;'");
    for (id, event) in [(1, "stick"), (2, "unreachable")] {
        orphan(&farm, "", event);
        farm.wait_for_state(id, "RUN");
        farm.double(&format!("job {id} {event}"));
    }
    farm.sh("orphan-reaper --grace 0.5s").succeeds().stdout_has("killed LSF job 1 ").stdout_has("removed LSF job 2 ");
    assert_eq!(farm.calls("bkill"), [&["1", "2"][..], &["-s", "KILL", "1", "2"], &["-r", "1", "2"]]);
    farm.wait_until_idle();
}

#[test]
fn several_reapers_at_once_all_succeed() {
    let farm = full_farm();
    (0..5).for_each(|_| orphan(&farm, "", "dead"));
    let _live = pending(&farm, "", "live");
    for reaper in [(); 4].map(|()| farm.start(&["orphan-reaper"])) {
        assert_eq!(reaper.wait().succeeds().stderr, "");
    }
    assert!(farm.show().jobs.iter().all(|job| job.is_over() == (job.id <= 5)));
    assert_eq!(farm.records().iter().filter(|record| record.join("closed").exists()).count(), 5);
}

#[test]
fn a_record_that_cannot_be_read_or_trusted_kills_nothing_and_hides_no_other() {
    let farm = full_farm();
    (0..4).for_each(|_| orphan(&farm, "", "x"));
    let text =
        r#"set -- root/jobs/*/job.json; echo '{"version":1,' >"$1"; echo '{"version":99}' >"$2"; chmod 666 "$3""#;
    farm.sh(text).succeeds();
    let ran = farm.sh("orphan-reaper").succeeds();
    ran.stderr_has("damaged job record").stderr_has("version 99").stderr_has("other users can change it");
    assert_eq!(farm.show().jobs.iter().filter(|job| job.is_over()).count(), 1);
}

#[test]
fn a_record_speaks_only_for_its_own_users_jobs() {
    if sys::host::uid() != 0 {
        return missing("root, to act as two users,");
    }
    let farm = full_farm();
    // The checkout may be closed to other users.
    let (ours, double) = (programs(), project().join("tests/lsf-double"));
    let (ours, double) = (ours.display(), double.display());
    farm.sh(&format!("chmod 777 root; cp {ours}/lsf-submit {ours}/orphan-reaper bin; cp -R {double} double"))
        .succeeds();
    let as_nobody = "PATH=$PWD/double/bin:$PATH exec setpriv --reuid 65534 --regid 65534 --clear-groups";
    let mut theirs = farm.start_sh(&format!("SHARDYARD_LOG=debug {as_nobody} lsf-submit run -- true"));
    theirs.wait_for_stderr("has the record");
    theirs.kill();
    orphan(&farm, "", "ours");

    farm.sh("chown 65534 $(grep -l sy-ours root/jobs/*/job.json); orphan-reaper").succeeds();
    assert_eq!([farm.state(1), farm.state(2)], ["EXIT", "PEND"]);
    orphan(&farm, "", "protected");
    farm.sh(&format!("{as_nobody} orphan-reaper --dry-run")).succeeds().stdout_is("").stderr_has("root has orphans");
    farm.sh(&format!("{as_nobody} orphan-reaper 2>&1")).succeeds().stdout_is("");
    assert_eq!(farm.state(3), "PEND");
}
