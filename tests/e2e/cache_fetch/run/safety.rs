//! Nothing is lost, shown or trusted that should not be.

use std::os::unix::fs::PermissionsExt;

use super::{FIRST, RUN, checkouts, run};
use crate::cache_fetch::{damage, find, the_one};
use crate::harness::have;

#[test]
fn a_path_that_no_recorded_run_found_or_left_is_a_miss_and_why_touches_nothing() {
    let ci = checkouts("cat src >out; mkdir -p deep; cat src >deep/out");
    run(&ci, "a", "");
    let in_the_way = [
        "echo mine >out",
        "mkdir out",
        "echo mine >../mine; ln -s ../mine out",
        "mkdir -p ../there; ln -s ../there deep",
        "echo mine >mine; ln mine out",
    ];
    for first in in_the_way {
        let why = ci.sh(&format!("cd elsewhere/b; rm -rf out deep; {first}; cache-fetch run --why -- sh -e build.sh"));
        assert_eq!(why.stdout_has("A miss").code(), 1, "{first}");
    }
    assert!(run(&ci, "elsewhere/b", "rm out; echo mine >out").starts_with("out is not as any recorded run"));
    assert_eq!(run(&ci, "a", "echo mine >out"), "hit");
}

#[test]
fn a_record_that_names_a_path_outside_or_in_git_is_a_miss() {
    for name in ["../../escaped", ".git/hooks/pre-commit", "~/.profile"] {
        let ci = checkouts("cat src >out");
        run(&ci, "a", "");
        let file = the_one(&ci, "root/reuse", "*.json");
        let text = std::fs::read_to_string(&file).unwrap().replace(r#""name":"out""#, &format!(r#""name":"{name}""#));
        std::fs::write(file.with_file_name(format!("0-{}.json", common::digest::of(text.as_bytes()))), text).unwrap();
        std::fs::remove_file(file).unwrap();
        assert_eq!(run(&ci, "elsewhere/b", ""), format!("nothing may be put back at {name}"));
    }
}

#[test]
fn a_damaged_or_pruned_entry_or_record_is_a_miss_and_the_command_runs() {
    let ci = checkouts("cp src out");
    run(&ci, "a", "");
    damage(&ci, "root");
    assert_eq!([run(&ci, "a", "rm out"), run(&ci, "a", "rm out")], ["what it left is no longer in the cache", "hit"]);
    for loss in ["prune --tree cache --days 0", "prune --tree reuse --days 0", "truncate -s 9 ../root/reuse/*/*"] {
        assert_ne!(run(&ci, "a", &format!("rm out; {loss}")), "hit", "{loss}");
        assert_eq!((run(&ci, "a", "rm out"), ci.read("a/out")), ("hit".to_owned(), "1\n".to_owned()));
    }
    ci.sh("ls -A a").stdout_is("build.sh\nout\nsrc\n");
}

#[test]
fn the_local_tier_serves_and_a_missing_root_stops_nothing() {
    let ci = checkouts("cp src out");
    let local = "export SHARDYARD_LOCAL_CACHE=$HOME/local";
    assert_eq!([run(&ci, "a", ""), run(&ci, "a", local)], [FIRST, "hit"]);
    assert_eq!(find(&ci, "home/local", "content.*").len(), 1);
    assert_eq!(run(&ci, "a", &format!("{local}; rm -r out ../root/cache")), "hit");
    let lost = "export SHARDYARD_ROOT=/nonexistent/root";
    assert_eq!([run(&ci, "a", lost), run(&ci, "a", lost)], [FIRST, "hit"]);
}

#[test]
fn the_trunk_and_tags_get_only_what_the_trunk_made() {
    let ci = checkouts("echo $$ >out");
    let (trunk, topic, tag) =
        ("export SHARDYARD_BRANCH=main", "export SHARDYARD_BRANCH=topic", "export CI_COMMIT_TAG=v1 GITLAB_CI=true");
    assert_eq!(run(&ci, "a", topic), FIRST);
    for first in [tag, tag, trunk] {
        assert_eq!(run(&ci, "a", first), "the trunk and tags take only files that the trunk made");
    }
    let of_trunk = ci.read("a/out");
    run(&ci, "a", &format!("{topic} SHARDYARD_NO_REUSE=1"));
    for first in [tag, trunk] {
        assert_eq!((run(&ci, "a", first), ci.read("a/out")), ("hit".to_owned(), of_trunk.clone()));
    }
}

#[test]
fn a_secret_is_stored_by_its_name_or_not_at_all_and_a_private_file_stays_private() {
    let ci = checkouts("printf hun; sleep 0.1; echo ter2-x; umask 077; echo 1 >key").with("API_TOKEN", "hunter2-x");
    ci.sh(&format!("cd a; {RUN}; {RUN}")).stdout_is("hunter2-x\n$API_TOKEN\n");
    assert_eq!(the_one(&ci, "root", "content.*").metadata().unwrap().permissions().mode() & 0o077, 0);
    ci.write("a/build.sh", "echo $API_TOKEN >login");
    ci.sh(&format!("cd a; {RUN}")).stderr_has("it leaves the value of API_TOKEN in login");
    ci.write("a/build.sh", "echo >$API_TOKEN.log");
    ci.sh(&format!("cd a; {RUN}; rm *.log")).stderr_has("it has the value of API_TOKEN in a file's name");
    ci.sh("cd a; cache-fetch run -- true $API_TOKEN; ! grep -r hunter2 ../root ../home --exclude=products-*")
        .succeeds();
    assert_eq!(find(&ci, "root", "content.*").len(), 2);
}

#[test]
fn a_secret_in_a_path_that_is_only_looked_for_is_stored_nowhere() {
    let ci = checkouts("[ ! -e keys/$API_TOKEN ]").with("API_TOKEN", "hunter2-x");
    ci.sh(&format!("cd a; {RUN}; ! grep -r hunter2 ../root ../home"))
        .succeeds()
        .stderr_has("API_TOKEN in a file's name");
}

#[test]
fn a_kill_at_any_move_leaves_only_whole_files_and_the_next_call_all() {
    if !have("strace") {
        return;
    }
    let ci = checkouts("for n in 1 2 3; do seq ${n}000 >$n.out; done");
    run(&ci, "a", "");
    for call in 1..=3 {
        let kill = format!("strace -o /dev/null -e inject=?rename,?renameat,renameat2:signal=KILL:when={call}");
        assert_ne!(ci.sh(&format!("cd elsewhere/b; rm -f *.out; {kill} {RUN}")).code(), 0);
        ci.sh("cd elsewhere/b; [ ! -e 3.out ]; for it in $(find . -name '*.out'); do cmp $it ../../a/$it; done")
            .succeeds();
        assert_eq!(run(&ci, "elsewhere/b", ""), "hit");
        ci.sh("diff -r a elsewhere/b").succeeds();
    }
}

#[test]
fn on_a_full_disk_nothing_is_touched_and_the_command_has_its_say() {
    let ci = checkouts("echo 1 >small; head -c 3M /dev/urandom >large");
    run(&ci, "a", "");
    let text =
        format!("mkdir tiny; mount -t tmpfs -o size=1M none tiny; cp a/build.sh a/src tiny; cd tiny; ! {RUN}; ls -A");
    if let Some(ran) = ci.on_own_machine(&["cache-fetch"], &text) {
        ran.stderr_has("cannot be fetched").stderr_has("head: ").stdout_is("build.sh\nlarge\nsmall\nsrc\n");
    }
}

#[test]
fn a_hit_opens_nothing_that_a_run_would_leave_private() {
    let cases = [
        ("cat src >out", "umask 077", "the umask"),
        ("cat src >out", "cp src out; chmod 600 out", "the permissions of out"),
        ("cp src out", "chmod 600 src", "the permissions of src"),
        ("mv src out", "chmod 600 src", "the permissions of src"),
        ("mkdir -p out", "mkdir -m 700 out", ""),
    ];
    for (text, first, what) in cases {
        let ci = checkouts(text);
        run(&ci, "a", "");
        let why = run(&ci, "elsewhere/b", first);
        assert!(why != "hit" && why.starts_with(what), "{first}: {why}");
        assert_eq!(ci.path("elsewhere/b/out").metadata().unwrap().permissions().mode() & 0o077, 0, "{first}");
    }
}

#[test]
fn a_hit_parts_no_names_of_one_file() {
    let ci = checkouts("cat src >out");
    run(&ci, "a", "");
    assert_eq!(run(&ci, "a", "ln out twin"), "out has another name too");
    ci.sh("[ a/out -ef a/twin ]").succeeds();
    let ci = checkouts("chmod 700 twin; rm twin");
    ["a", "elsewhere/b"].iter().for_each(|dir| _ = run(&ci, dir, "ln src twin"));
    ci.sh("[ -x elsewhere/b/src ]").succeeds();
}
