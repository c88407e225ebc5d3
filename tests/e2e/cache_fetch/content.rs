//! What `get` and `put` keep, and what they refuse.

use std::fs;
use std::io::Write;

use common::Exit;
use store::cache::{CacheEntry, Key, Kind, Tree};

use super::{MAKE, damage, entries, noise, nothing_is_left_over, the_one};
use crate::harness::Sandbox;

#[test]
fn a_file_comes_back_with_its_mode_and_changing_it_never_changes_the_cache() {
    let ci = Sandbox::new();
    ci.script("tool", "echo works");
    ci.sh("cache-fetch get tool new/dir/tool").fails_with(Exit::No).stderr_has(r#""tool" is not cached"#);
    ci.sh("cache-fetch put tool tool; cache-fetch get tool new/dir/tool; new/dir/tool").succeeds().stdout_is("works\n");
    ci.sh("echo exit 1 | tee -a tool >>new/dir/tool; cache-fetch get tool new/dir/tool; new/dir/tool").succeeds();
    ci.sh(": >empty; cache-fetch put none empty; cache-fetch get none copy; cmp empty copy").succeeds();
    nothing_is_left_over(&ci);
}

#[test]
fn a_tree_keeps_modes_times_links_odd_names_and_empty_directories_and_replaces_dest_whole() {
    let ci = Sandbox::new();
    ci.write("tree/big", noise(1, 3 << 20));
    ci.sh(r#"cd tree; long=$(printf %0200d 0); mkdir -p empty locked "$long/$long"
        echo a >"$long/$long/a"; echo b >"$(printf 'new\nline \377')"; echo c >locked/c; ln "$long/$long/a" twin
        ln -s /usr/bin/python3 absolute; ln -s 'locked//./c' untidy; ln -s "$long/$long/a" far; ln -s .. up
        chmod 750 big; chmod 444 locked/c; find . ! -type l -exec touch -d @1000000000 {} +; chmod 555 locked ."#)
        .succeeds();
    ci.write("dest/stale", "");
    ci.sh(r#"cache-fetch put k tree; cache-fetch get k dest/ --replace; cache-fetch get k dest
        cache-fetch get other made -- sh -c 'cp -a tree "$SHARDYARD_OUT"'; cache-fetch get other again"#)
        .succeeds();
    let describe = |dir: &str| {
        let text = format!("cd {dir}; find . -type l -printf '%p %l\n' -o -printf '%p %y %m %n %Ts\n' | sort");
        ci.sh(&format!("diff -r --no-dereference tree {dir}; {text}")).succeeds().stdout
    };
    assert_eq!(["dest", "made", "again"].map(describe), ["tree"; 3].map(describe));
    nothing_is_left_over(&ci);
    ci.sh("chmod -R u+w .").succeeds();
}

#[test]
fn a_tree_keeps_its_times_to_the_nanosecond() {
    let ci = Sandbox::new();
    ci.sh(r#"mkdir -p tree/dir; cd tree; long=dir/$(printf %0200d 0); ln -s $long link
        touch -d @1000000000.1 target; touch -d @1000000000.6 source; touch -d @1000000000 whole; touch -d @-1.25 early
        touch -d @1000000000.000000001 $long; ln $long twin; touch -h -d @1000000000.999999999 link dir
        cd ..; cache-fetch put k tree; cache-fetch get k dest; test dest/source -nt dest/target"#)
        .succeeds();
    let times = |dir: &str| ci.sh(&format!("cd {dir}; find . -printf '%p %l %T@\n' | sort")).succeeds().stdout;
    assert_eq!(times("dest"), times("tree"));
}

#[test]
fn any_text_is_a_key_of_its_own() {
    let ci = Sandbox::new();
    let long = "k".repeat(100_000);
    let keys = ["../../up", "/abs", ".", "a/b", "a_b", "A_B", "a b\n$(id)", "é", "help", &long, &long[1..]];
    for (number, key) in keys.iter().enumerate() {
        ci.write("source", number.to_string());
        ci.run(&["cache-fetch", "put", key, "source"]).succeeds();
    }
    for (number, key) in keys.iter().enumerate() {
        ci.run(&["cache-fetch", "get", key, "dest"]).succeeds();
        assert_eq!(ci.read("dest"), number.to_string());
    }
    assert_eq!(fs::read_dir(ci.path("root/cache")).unwrap().count(), keys.len());
    ci.sh("ls . root").stdout_is(".:\nbin\ndest\nhome\nroot\nsource\n\nroot:\ncache\nlocks\n");
}

#[test]
fn key_files_count_by_content_and_not_by_place_or_order() {
    let ci = Sandbox::new();
    ci.sh("mkdir -p one/dir; cd one; echo 1 >a; echo 2 >b; echo 3 >dir/c; cp -r . ../two").succeeds();
    let runs_after = |change: &str, files: &str| {
        let flags: String = files.split(' ').map(|file| format!(" --key-file {file}")).collect();
        ci.sh(&format!("{change}; cache-fetch get k dest{flags} {MAKE}")).succeeds();
        ci.lines("runs").len()
    };
    assert_eq!(runs_after(":", "one/a one/b one/dir"), 1);
    assert_eq!(runs_after(":", "two/dir two/b two/a"), 1);
    assert_eq!(runs_after("echo 2 >two/a; echo 1 >two/b", "two/a two/b two/dir"), 2);
    assert_eq!(runs_after("mv one/dir/c one/dir/d", "one/a one/b one/dir"), 3);
    assert_eq!(runs_after("echo 4 >one/dir/d", "one/a one/b one/dir"), 4);
    ci.sh(&format!("cache-fetch get k dest --key-file nope {MAKE}")).fails_with(Exit::NotFound).stderr_has("nope");
}

#[test]
fn what_a_link_in_a_key_directory_leads_to_is_part_of_the_key() {
    let ci = Sandbox::new();
    ci.sh("mkdir -p w/rtl w/vendor w/deep; cd w; echo 1 | tee vendor/a deep/b top.v
        ln -s ../vendor rtl/ip; ln -s ../deep vendor/deep; ln -s ../top.v rtl/top.v; ln -s ../later rtl/later
        ln -s . rtl/self; ln -s ../rtl vendor/back; ln -s knot rtl/knot; ln -s top.v/x rtl/through; ln -s /dev/null rtl/null")
        .succeeds();
    let runs_after = |change: &str, dir: &str| {
        ci.sh(&format!("{change}; cache-fetch get k dest --key-file {dir}/rtl {MAKE}")).succeeds();
        ci.lines("runs").len()
    };
    assert_eq!(runs_after(":", "w"), 1);
    for (runs, file) in (2..).zip(["vendor/a", "deep/b", "top.v", "later"]) {
        assert_eq!(runs_after(&format!("echo 2 >w/{file}"), "w"), runs, "{file}");
    }
    assert_eq!(runs_after("cp -a w elsewhere; touch elsewhere/unrelated", "elsewhere"), 5);
    ci.sh(&format!("ln -s .. w/rtl/up; cache-fetch get k dest --key-file w/rtl {MAKE}"))
        .succeeds()
        .stderr_has("leads above");
}

#[test]
fn the_key_of_a_directory_with_no_link_never_changes() {
    let ci = Sandbox::new();
    ci.sh("mkdir -p rtl/empty rtl/sub; echo 1 >rtl/a; echo 2 >rtl/sub/b; chmod +x rtl/a").succeeds();
    ci.sh("cache-fetch put k rtl/a --key-file rtl; ls root/cache")
        .succeeds()
        .stdout_is("k+0d54ee28ba19352a5763d3a436ff2dc2\n");
}

#[test]
fn a_sparse_file_stays_sparse_in_the_cache_and_out_of_it() {
    let ci = Sandbox::new();
    ci.sh("mkdir tree; truncate -s 8M tree/disk; echo data >>tree/disk; truncate -s 16M tree/disk
        cache-fetch put file tree/disk; cache-fetch put tree tree; cache-fetch get file disk; cache-fetch get tree got
        cmp tree/disk disk; cmp tree/disk got/disk")
        .succeeds();
    for path in ["root", "disk", "got"] {
        let used = ci.sh(&format!("du -sk {path} | cut -f1")).succeeds().stdout;
        assert!(used.trim().parse::<u32>().unwrap() < 1024, "{path} takes {used} KB");
    }
}

#[test]
fn a_failure_is_never_cached_and_dest_survives_it() {
    let ci = Sandbox::new();
    ci.write("dest", "old");
    let get = |text: &str| ci.run(&["cache-fetch", "get", "k", "dest", "--", "sh", "-c", text]);
    get(r#"echo half >"$SHARDYARD_OUT"; exit 3"#).fails_with(Exit::Code(3)).stderr_has("nothing was cached");
    get(r#"echo half >"$SHARDYARD_OUT"; kill -9 $$"#).fails_with(Exit::Signal(9));
    get("true").fails_with(Exit::BadInput).stderr_has("$SHARDYARD_OUT");
    get(r#"mkdir "$SHARDYARD_OUT"; mkfifo "$SHARDYARD_OUT/pipe""#).fails_with(Exit::BadInput).stderr_has("pipe");
    get("cache-fetch get k other").fails_with(Exit::Usage).stderr_has("waiting would deadlock");
    ci.sh("cache-fetch get k dest -- no-such-program").fails_with(Exit::Code(127));
    assert_eq!((ci.read("dest"), entries(&ci)), ("old".to_owned(), vec![]));
    nothing_is_left_over(&ci);
}

#[test]
fn a_wrong_digest_names_both_and_stores_nothing() {
    let ci = Sandbox::new();
    let (right, wrong) = (common::digest::of(b"made\n"), "0".repeat(64));
    let get = |digest: &str| ci.sh(&format!("cache-fetch get k dest --sha256 {digest} {MAKE}"));
    get(&wrong).fails_with(Exit::BadInput).stderr_has(&right).stderr_has(&wrong);
    assert!(!ci.exists("dest") && entries(&ci).is_empty());
    get(&right.to_uppercase()).succeeds();
    get(&wrong).fails_with(Exit::BadInput).stderr_has(&right).stderr_has(&wrong).stderr_has("use a new key");
    get("abc").fails_with(Exit::Usage);
    ci.sh(&format!("cache-fetch put t bin; cache-fetch get t tree --sha256 {right}")).fails_with(Exit::BadInput);
    assert_eq!(ci.lines("runs").len(), 2);
}

#[test]
fn a_dest_or_source_that_nobody_can_mean_is_refused() {
    let ci = Sandbox::new();
    ci.sh("mkdir dir; echo needed >dir/f; cache-fetch put file dir/f; cache-fetch put tree dir").succeeds();
    for words in [
        "get file dir",
        "get file new/",
        "get tree .",
        "get tree \"$PWD\"",
        "get tree home",
        "get tree root",
        "put all .",
    ] {
        ci.sh(&format!("cache-fetch {words}")).fails_with(Exit::Usage);
    }
    ci.sh("cache-fetch get k dest --url file:///a -- true").fails_with(Exit::Usage);
    ci.sh(r#"cache-fetch get k dest --url "file://$PWD""#).fails_with(Exit::Usage).stderr_has("is a directory");
    ci.sh("cache-fetch put k nope").fails_with(Exit::NotFound);
    assert_eq!(ci.read("dir/f"), "needed\n");
}

#[test]
fn a_flipped_byte_in_a_file_or_a_tree_is_noticed_and_repaired() {
    for (source, length) in [("source/data", 100), ("source/data", 3 << 20), ("source", 100), ("source", 3 << 20)] {
        let ci = Sandbox::new();
        ci.write("source/data", noise(2, length));
        let get = format!(r#"cache-fetch get k dest -- sh -c 'echo >>runs; cp -r {source} "$SHARDYARD_OUT"'"#);
        let same = format!("diff -r {source} dest");
        ci.sh(&get).succeeds();
        damage(&ci, "root");
        ci.sh(&format!("rm -r dest; {get}; {same}; {get}; {same}")).succeeds().stderr_has("set aside");
        assert_eq!(ci.lines("runs").len(), 2);
        damage(&ci, "root");
        ci.sh("cache-fetch get k dest").fails_with(Exit::No).stderr_has("set aside");
        ci.sh(&format!("{same}; cache-fetch put k {source}")).succeeds();
        damage(&ci, "root");
        ci.sh(&format!("rm -r dest; cache-fetch put k {source}; cache-fetch get k dest; {same}")).succeeds();
    }
}

#[test]
fn a_lost_or_spoiled_part_of_an_entry_is_repaired() {
    let ci = Sandbox::new();
    let harms = ["rm content.*", "truncate -s 2 content.*", ": >entry.json", "rm entry.json", "sed -i s/:4/:5/ e*"];
    ci.sh(&format!("umask 22; cache-fetch get k dest {MAKE}")).succeeds();
    for harm in harms {
        ci.sh(&format!(
            "umask 22; rm dest; (cd root/cache/k+*[0-9a-f][0-9a-f][0-9a-f]; {harm})
            cache-fetch get k dest {MAKE}; cat dest"
        ))
        .stdout_is("made\n");
        the_one(&ci, "root", "content.*");
    }
    assert_eq!(ci.lines("runs").len(), 1 + harms.len());
}

#[test]
fn an_entry_of_a_later_release_is_refused_and_left_alone() {
    let ci = Sandbox::new();
    ci.sh(&format!("cache-fetch get k f {MAKE}")).succeeds();
    let record = the_one(&ci, "root", "entry.json");
    fs::write(&record, r#"{"version":2}"#).unwrap();
    ci.sh("cache-fetch get k dest").fails_with(Exit::BadInput).stderr_has("upgrade shardyard");
    ci.sh(&format!("cache-fetch get k dest {MAKE}; cat dest")).stdout_is("made\n").stderr_has("version 2");
    ci.sh("cache-fetch verify").fails_with(Exit::Io).stdout_has("1 unreadable");
    assert_eq!(fs::read_to_string(record).unwrap(), r#"{"version":2}"#);
}

#[test]
fn a_stored_tree_cannot_write_outside_dest() {
    let ci = Sandbox::new();
    ci.write("dest/old", "");
    let absolute = ci.path("escaped").display().to_string();
    for (number, name) in ["../escaped", &absolute, "up/escaped"].into_iter().enumerate() {
        ci.sh(&format!(
            "mkdir -p in; cd in; ln -sfn .. up; echo bad >f; tar -cPf ../t up f --transform 's,^f$,{name},'"
        ))
        .succeeds();
        let (root, text) = (store::Root::at(&ci.path("root")).unwrap(), number.to_string());
        let key = Key::new(Tree::Cache, &text, &[&text]);
        let entry = CacheEntry::at(&root, key.relative());
        let mut writer = entry.writer().unwrap();
        writer.write_all(&zstd::encode_all(fs::File::open(ci.path("t")).unwrap(), 1).unwrap()).unwrap();
        writer.publish(key.label(), Kind::Tree, sys::readers::Readers::All).unwrap();

        ci.run(&["cache-fetch", "get", &text, "dest"]).fails_with(Exit::BadInput).stderr_has(name);
        assert!(!ci.exists("escaped") && ci.exists("dest/old"));
    }
}
