//! Spells paths so that they do not depend on the checkout's place.

use std::path::{Component, Path, PathBuf};

use common::checkout::directories;

/// `path` from the working directory, if it is in the checkout. Links in the checkout stay, since they may change.
pub fn portable(path: &str) -> String {
    let ((here, top), path) = (directories(), Path::new(path));
    let through_link = || {
        let outermost_first = path.ancestors().collect::<Vec<_>>().into_iter().rev();
        let resolved = |dir: &Path| Some((dir.canonicalize().ok()?, path.strip_prefix(dir).ok()?));
        outermost_first.filter_map(resolved).find(|(dir, _)| dir.starts_with(top)).map(|(dir, rest)| dir.join(rest))
    };
    let inside = match path {
        _ if path.is_relative() => None,
        _ if path.starts_with(top) => Some(path.to_owned()),
        _ => through_link(),
    };
    let path = inside.map_or_else(|| path.to_owned(), |path| relative(&path, here));
    path.components().filter(|part| *part != Component::CurDir).collect::<PathBuf>().to_string_lossy().into_owned()
}

/// `text` with a fixed word in place of the checkout's path.
pub fn without_place(text: &str) -> String {
    text.replace(&*directories().1.to_string_lossy(), "<checkout>")
}

fn relative(path: &Path, from: &Path) -> PathBuf {
    let shared = path.components().zip(from.components()).take_while(|(a, b)| a == b).count();
    from.components().skip(shared).map(|_| Component::ParentDir).chain(path.components().skip(shared)).collect()
}

#[test]
fn a_path_in_the_checkout_is_relative_also_through_a_link() {
    let (here, top) = directories();
    assert_eq!(portable(&format!("{}/./a/../b.v", here.display())), "a/../b.v");
    assert_eq!(portable("/proc/self/cwd/b.v"), "b.v");
    assert_eq!(portable("./b.v"), "b.v");
    assert!(top == Path::new("/") || portable("/elsewhere/b.v") == "/elsewhere/b.v");
    assert_eq!(relative(Path::new("/p/rtl/a.v"), Path::new("/p/sim/x")), Path::new("../../rtl/a.v"));
}
