use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use super::measure::measure;
use super::*;

fn tree(files: &[&str], links: &[(&str, &str)]) -> tempfile::TempDir {
    let top = tempfile::tempdir().unwrap();
    for file in files {
        fs::create_dir_all(top.path().join(file).parent().unwrap()).unwrap();
        fs::write(top.path().join(file), file).unwrap();
    }
    links.iter().for_each(|(link, target)| symlink(target, top.path().join(link)).unwrap());
    top
}

fn expanded(top: &Path, pattern: &str) -> String {
    let paths = Expander::new(top).expand(pattern).unwrap();
    paths.iter().map(|path| path.to_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_pattern_gives_its_files_in_order() {
    let top = tree(&["a.v", "b[0].v", "r/.h", "r/c.v", "r/s/d.v", "r/.git/HEAD", "r/__pycache__/e", "t/r/f.sv"], &[]);
    for (pattern, files) in [
        ("a.v", "a.v"),
        ("./r//c.v", "r/c.v"),
        ("*.v", "a.v b[0].v"),
        ("b[0].v", "b[0].v"),
        ("r", "r/.h r/c.v r/s/d.v"),
        ("r/**", "r/.h r/c.v r/s/d.v"),
        ("r/*", "r/.h r/c.v r/s/d.v"),
        ("r/.git/HEAD", "r/.git/HEAD"),
        ("**/*.v", "a.v b[0].v r/c.v r/s/d.v"),
        ("**/r", "r/.h r/c.v r/s/d.v t/r/f.sv"),
        ("*/s/?.v", "r/s/d.v"),
        ("{a.v,t/**/*.{v,sv}}", "a.v t/r/f.sv"),
        ("r/s/../c.v", "r/s/../c.v"),
        ("a.v/*", ""),
        ("none/**", ""),
        ("", ""),
    ] {
        assert_eq!(expanded(top.path(), pattern), files, "{pattern}");
    }
    let absolute = top.path().to_str().unwrap();
    assert_eq!(expanded(Path::new(""), &format!("{absolute}/r/*.v")), format!("{absolute}/r/c.v"));
    for wrong in ["{a", "a}", "[a", &"{a,b}".repeat(40)] {
        assert!(Expander::new(top.path()).expand(wrong).is_err(), "{wrong}");
    }
}

#[test]
fn links_are_followed_and_loops_end() {
    let links = [("r/ip", "../ip"), ("r/gone", "none"), ("r/self", "self"), ("ip/back", "../r"), ("r/here", ".")];
    let top = tree(&["r/a", "ip/b"], &links);
    let top = top.path();
    assert_eq!(expanded(top, "r"), "r/a r/gone r/here r/ip/b r/ip/back r/self");
    assert_eq!(expanded(top, "r/gone"), "");
    let contents = ["r/gone", "r/self", "r/here", "r/ip/back"].map(|path| measure(top, Path::new(path)).content);
    assert_eq!(contents, [Content::Absent, Content::Absent, Content::Loop(0), Content::Loop(1)]);
    assert_eq!(measure(top, Path::new("r/ip/b")).content, measure(top, Path::new("ip/b")).content);
}

#[test]
fn content_is_the_bytes_and_the_executable_bit() {
    let top = tree(&["a", "d/b"], &[("null", "/dev/null"), ("link", "d")]);
    let measured = measure_all(top.path(), ["a", "d", "link", "none", "null", "a"]);
    let keys: Vec<_> = measured.values().map(|it| it.content.for_key()).collect();
    assert_eq!(keys, [Some(common::digest::of(b"a")), None, None, Some("absent".to_owned()), None]);
    fs::set_permissions(top.path().join("a"), Permissions::from_mode(0o755)).unwrap();
    assert_ne!(measure(top.path(), Path::new("a")).content.for_key(), keys[0]);
}

#[test]
fn a_stamp_shows_a_change_that_was_undone() {
    let top = tree(&["d/a"], &[("inner", "d"), ("outer", "inner")]);
    let (top, path) = (top.path(), Path::new("outer/a"));
    let rewrite = || fs::write(top.join("d/a"), "d/a").unwrap();
    let relink = || fs::remove_file(top.join("inner")).and_then(|()| symlink("d", top.join("inner"))).unwrap();
    for change in [&rewrite as &dyn Fn(), &relink] {
        let before = measure(top, path);
        // Longer than a tick of the kernel's clock for files.
        std::thread::sleep(std::time::Duration::from_millis(25));
        change();
        let after = measure(top, path);
        assert_eq!(after.content, before.content);
        assert!(after.stamp.unwrap().changed_at > before.stamp.unwrap().changed_at);
    }
}
