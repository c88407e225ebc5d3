//! From KEY and `--key-file` to an entry.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use common::digest::Hasher;
use common::{IoContext, Result};
use store::cache::{Key, Tree};

use crate::archive::Walk;
use crate::url;

/// The key of a file or a tree.
pub fn of_content(text: &str, files: &[PathBuf]) -> Result<Key> {
    if text.is_empty() {
        log::warn!("the key is empty; if a variable is unset, unrelated jobs will share this entry");
    }
    with_files(Tree::Cache, &url::redact(text), &[text], files)
}

/// The key of an image. Machines of two architectures build different images from the same files.
pub fn of_image(tag: &str, files: &[PathBuf]) -> Result<Key> {
    with_files(Tree::Images, tag, &[tag, std::env::consts::ARCH], files)
}

fn with_files(tree: Tree, label: &str, parts: &[&str], files: &[PathBuf]) -> Result<Key> {
    // Workspaces lie in different places, so only the contents count; globs expand by locale, so we pick the order.
    let mut files: Vec<&PathBuf> = files.iter().collect();
    files.sort();
    let digests = files.into_iter().map(|file| digest_of_key_file(file)).collect::<Result<Vec<_>>>()?;
    let parts: Vec<&str> = parts.iter().copied().chain(digests.iter().map(String::as_str)).collect();
    Ok(Key::new(tree, label, &parts))
}

fn digest_of_key_file(path: &Path) -> Result<String> {
    if !path.is_dir() {
        return digest_of_file(path).on("read the key file", path);
    }
    let mut hasher = Hasher::default();
    for found in Walk::new(path) {
        let (name, found) = found?;
        let inner = path.join(&name);
        hasher.field(name.as_os_str().as_bytes());
        if found.is_symlink() {
            hasher.field(b"link");
            hasher.field(fs::read_link(&inner).on("read the key file", &inner)?.as_os_str().as_bytes());
        } else if found.is_file() {
            hasher.field(if found.mode() & 0o100 == 0 { b"file" } else { b"exec" });
            hasher.field(digest_of_file(&inner).on("read the key file", &inner)?.as_bytes());
        } else {
            hasher.field(b"other");
        }
    }
    Ok(format!("directory {}", hasher.hex()))
}

pub fn digest_of_file(path: &Path) -> io::Result<String> {
    let mut hasher = Hasher::default();
    crate::archive::pour(&mut crate::archive::buffered(File::open(path)?), &mut hasher)?;
    Ok(hasher.hex())
}
