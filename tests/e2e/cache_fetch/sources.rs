//! Which content a key gives, and who may read it.

use common::Exit;

use super::server::{Server, whole};
use super::{MAKE, entries};
use crate::harness::{Sandbox, have};

#[test]
fn another_command_is_another_entry_and_no_source_gives_the_newest() {
    let ci = Sandbox::new().with("SHARDYARD_LOCAL_CACHE", "local");
    let get = |word: &str| {
        let source = if word.is_empty() { String::new() } else { format!("-- say {word}") };
        ci.sh(&format!("cache-fetch get k dest {source}; cat dest")).succeeds().stdout.trim().to_owned()
    };
    ci.script("bin/say", r#"echo "$1" | tee -a runs >"$SHARDYARD_OUT""#);
    ci.sh("echo put >f; cache-fetch put k f").succeeds();
    assert_eq!(["a", "", "b", "a", ""].map(get), ["a", "a", "b", "a", "b"]);
    ci.sh("cache-fetch get k dest -- false").fails_with(Exit::Code(1));
    assert_eq!((get(""), ci.read("runs")), ("b".to_owned(), "a\nb\n".to_owned()));
    ci.sh("cache-fetch put k f").succeeds();
    assert_eq!(get(""), "put");
}

#[test]
fn another_url_is_another_entry_unless_only_its_credentials_differ_or_the_digest_is_known() {
    if !have("curl") {
        return;
    }
    let ci = Sandbox::new();
    let server = Server::start(|request| whole("200 OK", "", request.number.to_string().as_bytes()));
    let get = |user: &str, path: &str, flags: &str| {
        let url = format!("http://{user}{}/{path}", server.address);
        ci.sh(&format!("cache-fetch get k dest --url '{url}' {flags}; cat dest")).succeeds().stdout
    };
    assert_eq!([get("", "a", ""), get("", "b?v=1", ""), get("", "b?v=2", "")], ["0", "1", "2"]);
    assert_eq!([get("ci:pw@", "a", ""), get("", "b?token=x&v=1", "")], ["0", "1"]);
    assert_eq!(get("", "mirror", &format!("--sha256 {}", common::digest::of(b"1"))), "1");
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn a_key_file_that_changes_during_a_fill_stores_nothing() {
    for (key, change) in [
        ("rtl/a.v", "echo new >rtl/a.v; cp rtl/a.v $SHARDYARD_OUT"),
        ("rtl", "echo new >rtl/b.v; cp rtl/b.v $SHARDYARD_OUT"),
        ("rtl", "mv rtl/a.v a.v; echo new >rtl/a.v; cp rtl/a.v $SHARDYARD_OUT; sleep 0.02; mv a.v rtl"),
    ] {
        let ci = Sandbox::new();
        ci.write("rtl/a.v", "old");
        ci.sh(&format!("cache-fetch get k dest --key-file {key} -- sh -c '{change}'; cat dest"))
            .stdout_is("new\n")
            .stderr_has(&format!("\"{key}\" has changed"));
        assert!(entries(&ci).is_empty());
    }
    // What we make for DEST is no change.
    let ci = Sandbox::new();
    ci.write("rtl/a.v", "old");
    ci.sh(&format!("cache-fetch get k rtl/gen/dest --key-file rtl {MAKE}")).succeeds().never_says("warning");
}

#[test]
fn no_copy_is_open_to_more_users_than_its_source() {
    let ci = Sandbox::new().with("SHARDYARD_LOCAL_CACHE", "local");
    ci.sh("umask 22; mkdir local; chmod 755 root local; mkdir tree closed; chmod 700 closed
        for name in secret group open tree/secret tree/open closed/open; do echo text >$name; done
        chmod 600 secret tree/secret; chmod 640 group
        for name in secret group open tree closed; do SHARDYARD_LOCAL_CACHE= cache-fetch put $name $name; done
        for name in secret group open tree closed; do cache-fetch get $name got/$name; done
        cache-fetch get made got/made -- sh -c 'cp -p secret \"$SHARDYARD_OUT\"'")
        .succeeds();
    let mut wanted =
        vec![("secret", 600), ("group", 640), ("open", 644), ("tree", 600), ("closed", 600), ("made", 600)];
    if have("curl") {
        ci.sh("cache-fetch get url got/url --url \"file://$PWD/secret\"; stat -c %a got/url").stdout_is("600\n");
        wanted.push(("url", 600));
    }
    for (key, mode) in wanted {
        ci.sh(&format!("stat -c %a root/cache/{key}+*/content.* local/cache/{key}+*/content.*"))
            .stdout_is(&format!("{mode}\n{mode}\n"));
    }
}

#[test]
fn put_refuses_other_content_under_a_key_and_takes_the_same_again() {
    let ci = Sandbox::new();
    ci.sh("mkdir -p t/d; echo first | tee f >t/d/a; ln t/d/a t/twin; ln -s d t/link; cache-fetch put f f; cache-fetch put t t
        cp -r t same; cache-fetch put t same; cache-fetch put f t/d/a")
        .succeeds();
    for change in ["echo later >u/d/a", "touch u/new", "rm u/twin", "ln -sfn . u/link", "chmod +x u/d/a"] {
        ci.sh(&format!("rm -rf u; cp -r t u; {change}; cache-fetch put t u")).fails_with(Exit::BadInput);
    }
    for words in ["f t", "t f", "f later"] {
        ci.sh(&format!("echo later >later; cache-fetch put {words}")).fails_with(Exit::BadInput).stderr_has("new key");
    }
    ci.sh("cache-fetch get f a; cache-fetch get t b; cat a b/d/a").stdout_is("first\nfirst\n");
}

#[test]
fn an_empty_key_is_refused() {
    let ci = Sandbox::new();
    for words in ["put '' bin", "get '' dest"] {
        ci.sh(&format!("cache-fetch {words}")).fails_with(Exit::Usage).stderr_has("empty");
    }
}
