use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::expand::Expander;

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
}
