//! What `get` may replace.

use common::Exit;

use super::MAKE;
use crate::harness::Sandbox;

fn with_two_trees() -> Sandbox {
    let ci = Sandbox::new();
    ci.sh(
        "mkdir -p one/sub two; echo 1 >one/sub/a.v; echo 2 >two/b.v; cache-fetch put one one; cache-fetch put two two",
    )
    .succeeds();
    ci
}

#[test]
fn a_directory_of_the_users_is_refused_before_any_fill_unless_replace_is_given() {
    let ci = with_two_trees();
    ci.write("rtl/mine.v", "mine");
    for words in ["one rtl/", &format!("new rtl {MAKE}")] {
        ci.sh(&format!("cache-fetch get {words}")).fails_with(Exit::Usage).stderr_has("mine.v").stderr_has("--replace");
    }
    assert!(ci.read("rtl/mine.v") == "mine" && !ci.exists("runs"));
    ci.sh("cache-fetch get one rtl --replace; diff -r one rtl; cache-fetch get two rtl; diff -r two rtl").succeeds();
}

#[test]
fn what_the_user_added_to_our_directory_or_edited_in_it_is_not_lost() {
    let ci = with_two_trees();
    for (change, name) in [("echo mine >ip/sub/mine.v", "sub/mine.v"), ("echo 9 >ip/sub/a.v", "sub/a.v")] {
        ci.sh(&format!("cache-fetch get one ip --replace; {change}")).succeeds();
        let before = ci.read(&format!("ip/{name}"));
        for key in ["one", "two"] {
            ci.sh(&format!("cache-fetch get {key} ip")).fails_with(Exit::Usage).stderr_has(name);
        }
        assert_eq!(ci.read(&format!("ip/{name}")), before);
    }
    ci.sh("rm -r ip; mkdir ip; echo mine >ip/b.v; cache-fetch get two ip").fails_with(Exit::Usage);
}

#[test]
fn a_tree_does_not_replace_the_users_file_or_link() {
    let ci = with_two_trees();
    ci.sh("echo mine >file; ln -s two link").succeeds();
    for dest in ["file", "link", "link/"] {
        ci.sh(&format!("cache-fetch get one {dest}")).fails_with(Exit::Usage).stderr_has("--replace");
    }
    ci.sh("cat file link/b.v; cache-fetch get one link --replace; cat two/b.v link/sub/a.v")
        .stdout_is("mine\n2\n2\n1\n");
}

#[test]
fn a_directory_that_would_lose_nothing_needs_no_flag_and_git_sees_no_receipt() {
    let ci = with_two_trees();
    ci.sh("git init -q w; cd w; mkdir empty; cp -r ../one copy
        cache-fetch get one empty; cache-fetch get one copy; rm copy/sub/a.v; mkdir copy/sub/__pycache__
        HOME=/nowhere cache-fetch get two copy
        diff -r ../two copy; git status --porcelain")
        .succeeds()
        .stdout_is("?? copy/\n?? empty/\n");
}
