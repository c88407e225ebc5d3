//! `stage` and `publish`.

use std::fs;
use std::os::unix::fs::MetadataExt;

use common::Exit;

use super::{RUNS, files_in, noise, publish, sandbox, stage};
use crate::harness::have;

const ZIP: &str = "root/artifacts/ci_runs/soc/1/zips/default/U250.zip";
const MARKER: &str = "root/artifacts/ci_runs/soc/1/zips/default/U250.zip.READY";

#[test]
fn a_tree_arrives_with_its_modes_links_and_empty_directories() {
    let ci = sandbox();
    ci.write("deploy/driver/run me é.sh", "#!/bin/sh\n");
    ci.write("deploy/top.bit", noise(1, 600_000));
    ci.write("deploy/.zeros", vec![0; 600_000]);
    ci.write("deploy/back\\slash\nline", "");
    ci.write("notes.txt", "notes");
    ci.sh("cd deploy; mkdir empty; chmod 750 driver/run*; ln -s ../top.bit driver/link; chmod 555 driver").succeeds();
    ci.sh("bitstream-handoff stage --board U250 deploy notes.txt").succeeds().stderr_has("6 files");
    ci.sh("bitstream-handoff publish").succeeds().stdout_is(&format!("{}\n", ci.path(ZIP).display()));
    ci.sh("umask 077; bitstream-handoff fetch --board U250 got").succeeds();

    let listing =
        |dir| ci.sh(&format!("cd {dir}; find deploy notes.txt -printf '%p %m %y %l\\n' | sort")).succeeds().stdout;
    assert_eq!(listing("got"), listing("."));
    ci.sh("diff -r deploy got/deploy; ls -A got; chmod -R u+w .").succeeds().stdout_is("deploy\nnotes.txt\n");
    assert!((600_000..610_000).contains(&fs::metadata(ci.path(ZIP)).unwrap().len()), "the zeros are compressed");
}

#[test]
fn other_tools_read_the_zip_and_its_manifest_and_marker_tell_its_origin() {
    if !have("unzip") || !have("python3") {
        return;
    }
    let ci = sandbox();
    ci.script("deploy/run", "echo ran");
    ci.sh("bitstream-handoff stage --board U250 deploy/.; bitstream-handoff publish").succeeds();
    ci.sh(&format!("unzip -tq {ZIP}; python3 -m zipfile -t {ZIP}; unzip -q {ZIP} -d got; got/run"))
        .succeeds()
        .stdout_has("ran");

    let digest = |name: &str| ci.run(&["sha256sum", name]).succeeds().stdout[..64].to_owned();
    let manifest = ci.sh("cat got/shardyard-manifest.json").json();
    let marker = ci.run(&["cat", MARKER]).json();
    assert_eq!(manifest["entries"]["run"]["sha256"], digest("deploy/run"));
    assert_eq!(marker["sha256"], digest(ZIP));
    for record in [manifest, marker] {
        assert_eq!([&record["job"], &record["build"], &record["commit"]], ["soc", "1", "c0ffee"]);
    }
}

#[test]
fn a_file_over_four_gigabytes_needs_zip64() {
    if !have("unzip") || !have("python3") {
        return;
    }
    let ci = sandbox();
    ci.sh("mkdir d; truncate -s 4100M d/big.bit; echo end >> d/big.bit; echo after > d/z").succeeds();
    ci.sh("bitstream-handoff stage --board U250 d; bitstream-handoff publish").succeeds();
    let check =
        "import sys, zipfile; z = zipfile.ZipFile(sys.argv[1]); print(z.testzip(), z.getinfo('d/big.bit').file_size)";
    ci.run(&["python3", "-c", check, ZIP]).succeeds().stdout_is("None 4299161604\n");
    ci.sh(&format!("unzip -l {ZIP}; unzip -p {ZIP} d/z")).succeeds().stdout_has("4299161604").stdout_has("after");
}

#[test]
fn the_same_files_give_the_same_zip_however_they_were_shared_out() {
    let zips = [["s1 a", "s2 b"], ["t9 b", "t1 a"], ["one a b", "two b"]].map(|shards| {
        let ci = sandbox();
        ci.write("a/x.bit", "x".repeat(5000));
        ci.write("b/y.bit", noise(2, 300_000));
        for (day, (shard, sources)) in shards.iter().map(|shard| shard.split_once(' ').unwrap()).enumerate() {
            ci.sh(&format!("touch -d '{day} days ago' a/* b/*; TZ=EST5 SHARDYARD_SHARD={shard} bitstream-handoff stage --board U250 {sources}")).succeeds();
        }
        ci.sh("bitstream-handoff publish").succeeds();
        fs::read(ci.path(ZIP)).unwrap()
    });
    assert!(zips[0] == zips[1] && zips[1] == zips[2]);
}

#[test]
fn many_shards_stage_at_once_and_many_publishers_make_one_package() {
    let ci = sandbox();
    (0..12).for_each(|shard| ci.write(&format!("s{shard}/U250/model{shard}/top.bit"), noise(shard, 100_000)));
    let stage =
        |shard| ci.start_sh(&format!("SHARDYARD_SHARD=s{shard} bitstream-handoff stage --board U250 s{shard}/U250"));
    (0..12).map(stage).collect::<Vec<_>>().into_iter().for_each(|shard| drop(shard.wait().succeeds()));
    let publishers: Vec<_> = (0..6).map(|_| ci.start_sh("bitstream-handoff publish")).collect();
    let said: Vec<String> = publishers.into_iter().map(|publisher| publisher.wait().succeeds().stderr).collect();
    assert_eq!(said.iter().filter(|said| !said.contains("already")).count(), 1, "{said:?}");
    ci.sh("bitstream-handoff fetch --board U250 got").succeeds();
    assert_eq!(files_in(&ci.path("got/U250")).len(), 12);
    let zips: Vec<String> = files_in(&ci.path(RUNS)).into_iter().filter(|name| !name.ends_with(".json")).collect();
    assert_eq!(zips, ["soc/1/zips/default/U250.zip", "soc/1/zips/default/U250.zip.READY"], "staged copies are cleared");
}

#[test]
fn calls_of_one_run_add_up_and_a_rerun_replaces_them() {
    let ci = sandbox();
    ci.sh("echo 1 > a; echo 1 > b; echo 1 > c; echo 1 > other").succeeds();
    let stage = |shard: &str, run: &str, file: &str| {
        ci.sh(&format!("SHARDYARD_SHARD={shard} SHARDYARD_RUN={run} bitstream-handoff stage --board U250 {file}"))
            .succeeds()
    };
    stage("s2", "", "other");
    stage("s1", "first", "a b");
    ci.write("b", "2");
    stage("s1", "second", "b");
    stage("s1", "second", "c");
    ci.sh("bitstream-handoff publish; bitstream-handoff fetch --board U250 got").succeeds();
    assert_eq!((files_in(&ci.path("got")).join(" "), ci.read("got/b")), ("b c other".into(), "2".into()));
}

#[test]
fn a_call_that_may_be_a_retry_or_not_is_refused_if_it_would_drop_a_file() {
    let ci = sandbox().with("SHARDYARD_SHARD", "s");
    ci.sh("echo 1 > a; echo 1 > b; bitstream-handoff stage --board U250 a").succeeds();
    let before = files_in(&ci.path(RUNS));
    let refused = ci.sh("bitstream-handoff stage --board U250 b").fails_with(Exit::Usage);
    refused.stderr_has(r#"has staged "a""#).stderr_has("SHARDYARD_RUN");
    assert_eq!(files_in(&ci.path(RUNS)), before);
    ci.sh("echo 2 > a; bitstream-handoff stage --board U250 a b; bitstream-handoff publish").succeeds();
    ci.sh("bitstream-handoff fetch --board U250 got >&2; cat got/a got/b").succeeds().stdout_is("2\n1\n");
}

#[test]
fn without_a_shards_name_no_call_drops_the_files_of_another() {
    let ci = sandbox();
    ci.sh("mkdir d; echo 1 > d/a; echo 1 > d/b; bitstream-handoff stage --board U250 d").succeeds();
    ci.sh("rm d/a; echo 2 > d/b; bitstream-handoff stage --board U250 d").succeeds();
    ci.sh("bitstream-handoff publish; bitstream-handoff fetch --board U250 got; cat got/d/a got/d/b")
        .succeeds()
        .stdout_has("1\n2\n");
}

#[test]
fn two_shards_that_disagree_are_both_named_and_hold_back_no_other_board() {
    let ci = sandbox();
    ci.sh("for s in left right; do echo $s > top.bit; SHARDYARD_SHARD=$s bitstream-handoff stage --board U250 top.bit; done").succeeds();
    stage(&ci, "1", &["KV260", "ZCU104"]);
    ci.sh("bitstream-handoff publish")
        .fails_with(Exit::BadInput)
        .stderr_has(r#""left" and "right" staged different content for "top.bit""#);
    assert!(!ci.exists(ZIP) && !ci.exists(MARKER));
    ci.sh("bitstream-handoff resolve --board KV260; bitstream-handoff resolve --board ZCU104").succeeds();

    ci.sh("SHARDYARD_SHARD=left bitstream-handoff stage --board U250 top.bit; bitstream-handoff publish").succeeds();
}

#[test]
fn a_board_with_no_file_staged_is_an_error() {
    let ci = sandbox();
    ci.sh("bitstream-handoff publish --board U250").fails_with(Exit::NotFound).stderr_has("default/U250");
    ci.sh("bitstream-handoff publish --kind full").fails_with(Exit::NotFound);
    ci.sh("bitstream-handoff publish").succeeds().stderr_has("nothing to publish");
    ci.sh("mkdir empty; bitstream-handoff stage --board U250 empty").succeeds().stderr_has("0 files");
    ci.sh("bitstream-handoff publish").fails_with(Exit::NotFound);
    assert!(!ci.exists(MARKER));
}

#[test]
fn publishing_again_changes_nothing_and_other_content_is_refused() {
    let ci = sandbox();
    publish(&ci, "1", &["U250"]);
    let state = || {
        [ZIP, MARKER]
            .map(|name| fs::metadata(ci.path(name)).map(|found| (found.ino(), found.modified().unwrap())).unwrap())
    };
    let first = state();
    ci.sh("bitstream-handoff publish").succeeds().stderr_has("already published");
    let again = "bitstream-handoff stage --board U250 out/top.bit";
    ci.sh(&format!("{again}; SHARDYARD_COMMIT=other bitstream-handoff publish")).succeeds();
    ci.sh(&format!("echo new > out/top.bit; {again}")).fails_with(Exit::BadInput).stderr_has("\"top.bit\" differs");
    ci.sh("bitstream-handoff publish").succeeds();
    assert_eq!(state(), first);
}

#[test]
fn a_zip_left_without_its_marker_is_not_served_and_the_next_publish_marks_it() {
    let ci = sandbox();
    publish(&ci, "1", &["U250"]);
    let marker = ci.read(MARKER);
    fs::remove_file(ci.path(MARKER)).unwrap();
    ci.sh("bitstream-handoff resolve --board U250").fails_with(Exit::NotFound);
    ci.sh("bitstream-handoff publish").succeeds();
    assert_eq!(ci.read(MARKER), marker);
}

#[test]
fn a_damaged_part_is_never_published() {
    let ci = sandbox();
    stage(&ci, "1", &["U250"]);
    ci.sh(&format!("printf X | dd of=$(echo {RUNS}/soc/1/staged/*/*/*.zip) bs=1 seek=40 conv=notrunc")).succeeds();
    ci.sh("bitstream-handoff publish").fails_with(Exit::BadInput).stderr_has("is damaged");
    assert!(!ci.exists(ZIP));
}

#[test]
fn what_is_written_is_open_to_the_roots_group_whatever_the_umask() {
    let ci = sandbox();
    ci.sh("chmod 2770 root; echo 1 > a; umask 077; bitstream-handoff stage --board U250 a; bitstream-handoff publish")
        .succeeds();
    // A lock's empty files are only ever listed and renamed.
    ci.sh("find root ! -perm -g+rw ! '(' -path '*.lease/*' -type f -empty ')'").succeeds().stdout_is("");
}

#[test]
fn the_commit_is_that_of_the_working_directory_where_nothing_else_names_one() {
    if !have("git") {
        return;
    }
    let ci = sandbox().with("SHARDYARD_COMMIT", "");
    let head = ci
        .sh("git init -q; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m a; git rev-parse HEAD")
        .succeeds();
    publish(&ci, "1", &["U250"]);
    assert_eq!(ci.sh("bitstream-handoff resolve --board U250 --json").json()["commit"], head.stdout.trim());
}

#[test]
fn shards_that_built_different_commits_make_no_package() {
    let ci = sandbox();
    ci.sh("for c in old new; do touch $c; SHARDYARD_COMMIT=$c bitstream-handoff stage --board U250 $c; done")
        .succeeds();
    ci.sh("bitstream-handoff publish").fails_with(Exit::No).stderr_has("different commits, old and new");
    assert!(!ci.exists(ZIP));
}

#[test]
fn a_named_shards_calls_add_up_within_one_ci_job_and_a_retry_replaces_them() {
    let ci = sandbox().with("GITLAB_CI", "true").with("CI_JOB_NAME", "synth").with("SHARDYARD_SHARD", "s");
    for (retries, file) in [(0, "a"), (1, "b"), (1, "c")] {
        ci.sh(&format!("touch {file}; CI_JOB_RETRY_COUNT={retries} bitstream-handoff stage --board U250 {file}"))
            .succeeds();
    }
    ci.sh("bitstream-handoff publish; bitstream-handoff fetch --board U250 got").succeeds();
    assert_eq!(files_in(&ci.path("got")), ["b", "c"]);
}

#[test]
fn a_package_is_no_more_widely_readable_than_its_files() {
    let ci = sandbox();
    ci.sh("chmod 755 root; echo open >open; echo secret >key; chmod 644 open; chmod 600 key").succeeds();
    let stage = "bitstream-handoff stage --board";
    ci.sh(&format!("{stage} U250 key; {stage} U250 open; {stage} KV260 open")).succeeds();
    let private = "find root -name '*.zip' ! -perm /044";
    ci.sh(&format!("{private} | wc -l")).stdout_is("1\n");
    ci.sh(&format!("bitstream-handoff publish >&2; {private}")).succeeds().stdout_is(&format!("{ZIP}\n"));
}
