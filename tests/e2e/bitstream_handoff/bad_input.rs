//! Names, sources and zips that are wrong.

use std::fs;

use common::Exit;

use super::{RUNS, files_in, noise, publish, sandbox};
use crate::harness::{Ran, Sandbox, have};

const ZIP: &str = "root/artifacts/ci_runs/soc/1/zips/default/A.zip";

/// Fetches over an existing DEST, which must be as it was afterwards, with nothing left beside it.
fn refused(ci: &Sandbox) -> Ran {
    ci.write("work/dest/mine", "mine");
    let ran = ci.sh("bitstream-handoff fetch --board A work/dest").fails_with(Exit::BadInput);
    ci.sh("find work | sort; cat work/dest/mine").stdout_is("work\nwork/dest\nwork/dest/mine\nmine");
    ran
}

#[test]
fn no_name_leaves_its_directory() {
    let ci = sandbox();
    ci.write("a", "a");
    for name in ["../x", "..", "a/b", "/x", "", ".hidden"] {
        ci.run(&["bitstream-handoff", "stage", "--board", name, "a"]).fails_with(Exit::Usage);
        ci.run(&["bitstream-handoff", "publish", "--kind", name]).fails_with(Exit::Usage);
        ci.run(&["bitstream-handoff", "fetch", "--board", "A", "--kind", name, "got"]).fails_with(Exit::Usage);
    }
    assert_eq!(files_in(ci.dir()), ["a"]);

    let ci = ci.in_build("../../../x y", "../..");
    ci.sh("bitstream-handoff stage --board A a; bitstream-handoff publish").succeeds();
    let found =
        ci.sh("bitstream-handoff resolve --board A --job '../../../x y' --build ../.. --json").succeeds().json();
    assert_eq!([&found["job"], &found["build"]], ["../../../x y", "../.."]);
    assert!(
        files_in(ci.dir()).iter().all(|name| name == "a" || name.starts_with(RUNS) || name.starts_with("root/locks/"))
    );
    ci.sh("bitstream-handoff resolve --board A --job ..").fails_with(Exit::NotFound);
}

#[test]
fn our_own_job_is_not_taken_for_another_that_finn_would_call_the_same() {
    let ci = sandbox().in_build("a_b", "1");
    publish(&ci, "1", &["A"]);
    ci.sh("bitstream-handoff resolve --board A --job a/b").fails_with(Exit::NotFound);
}

#[test]
fn a_missing_root_or_build_is_said() {
    let ci = sandbox().with("SHARDYARD_BUILD", "");
    ci.sh("echo 1 > a; bitstream-handoff stage --board A a").fails_with(Exit::Usage).stderr_has("SHARDYARD_BUILD");
    let ci = ci.with("SHARDYARD_BUILD", "1").with("SHARDYARD_ROOT", "unmounted");
    for action in ["stage --board A a", "publish", "resolve --board A", "fetch --board A got", "list"] {
        ci.sh(&format!("bitstream-handoff {action}")).fails_with(Exit::Unavailable);
    }
    assert!(!ci.exists("unmounted"));
}

#[test]
fn a_source_that_a_board_could_not_use_stages_nothing() {
    let ci = sandbox();
    for (make, exit, says) in [
        ("rmdir d", Exit::NotFound, "No such file"),
        ("mkfifo d/pipe", Exit::BadInput, "d/./pipe"),
        ("ln -s ../a d/link", Exit::BadInput, "--follow-links"),
        ("touch \"d/$(printf '\\377')\"", Exit::BadInput, "UTF-8"),
        ("touch d/shardyard-manifest.json", Exit::BadInput, "manifest"),
        ("echo other > d/a", Exit::BadInput, "also"),
    ] {
        ci.sh(&format!("echo 1 > a; rm -rf d; mkdir d; {make}")).succeeds();
        ci.sh("bitstream-handoff stage --board A a d/.").fails_with(exit).stderr_has(says);
    }
    ci.sh("bitstream-handoff stage --board A").fails_with(Exit::Usage);
    assert_eq!(files_in(&ci.path("root")), [""; 0]);
}

#[test]
fn links_are_followed_on_request_but_not_in_a_circle() {
    let ci = sandbox();
    ci.sh("mkdir d; echo 1 > a; ln -s $PWD/a d/link; ln -s . d/self").succeeds();
    ci.sh("bitstream-handoff stage --board A --follow-links d").fails_with(Exit::BadInput).stderr_has("leads back");
    ci.sh("rm d/self; bitstream-handoff stage --board A --follow-links d; bitstream-handoff publish").succeeds();
    ci.sh("rm a; bitstream-handoff fetch --board A got; cat got/d/link").succeeds().stdout_is("1\n");
}

#[test]
fn a_damaged_zip_or_marker_exits_65_and_leaves_dest_alone() {
    let ci = sandbox();
    ci.write("top.bit", noise(3, 300_000));
    ci.sh("bitstream-handoff stage --board A top.bit; bitstream-handoff publish").succeeds();
    let (marker, mut zip) = (format!("{ZIP}.READY"), fs::read(ci.path(ZIP)).unwrap());
    zip[1000] ^= 1;
    ci.write(ZIP, &zip);
    refused(&ci).stderr_has(&common::digest::of(&zip));
    ci.write(ZIP, &zip[..2000]);
    refused(&ci).stderr_has("2000 bytes");

    ci.write(&marker, "");
    refused(&ci);
    ci.write(ZIP, &zip);
    refused(&ci).stderr_has("checksum");
    ci.write(&marker, "{\"version\":2}");
    refused(&ci).stderr_has("upgrade");
    ci.write(&marker, "{\"version\":1,");
    refused(&ci).stderr_has("A.zip.READY:1");
}

#[test]
fn entries_that_point_outside_dest_exit_65() {
    if !have("python3") {
        return;
    }
    let ci = sandbox();
    ci.write(&format!("{ZIP}.READY"), "");
    let make = "import sys, zipfile
with zipfile.ZipFile(sys.argv[1], 'w') as z:
    for word in ['fine'] + sys.argv[2].split():
        name, _, target = word.partition('->')
        info = zipfile.ZipInfo(name)
        info.external_attr = (0o120777 if target else 0o100644) << 16
        z.writestr(info, target)";
    let absolute = ci.path("work/escaped").display().to_string();
    for entries in [
        "../escaped",
        "a/../../escaped",
        &absolute,
        "up->.. up/escaped",
        &format!("link->{absolute}"),
        "fine",
        "fine/below",
    ] {
        ci.run(&["python3", "-c", make, ZIP, entries]).succeeds();
        refused(&ci);
    }
}

#[test]
fn a_dest_that_holds_the_working_directory_is_not_replaced() {
    let ci = sandbox();
    publish(&ci, "1", &["A"]);
    for dest in [".", "..", "../out", "../root"] {
        ci.sh(&format!("cd out; bitstream-handoff fetch --board A {dest}")).fails_with(Exit::Usage);
    }
    assert!(ci.exists("out/top.bit") && ci.exists(ZIP));
}
