//! From KEY and `--key-file` to an entry.

use std::collections::{HashMap, VecDeque};
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use common::digest::{self, Hasher};
use common::{IoContext, Result};
use store::cache::{Key, Tree};

use crate::archive::walk;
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
        return digest::of_file(path).on("read the key file", path);
    }
    let top = path.canonicalize().on("read the key file", path)?;
    let mut tree = KeyTree::default();
    tree.add_directory(&top)?;
    while let Some(link) = tree.links.pop_front() {
        tree.add_target(&link, &top)?;
    }
    Ok(format!("directory {}", tree.hasher.hex()))
}

/// The digest of a directory, and then of what its symbolic links lead to.
#[derive(Default)]
struct KeyTree {
    hasher: Hasher,
    /// A number for each directory that was added, by its real path. A link to one adds only that, which ends any loop.
    directories: HashMap<PathBuf, usize>,
    /// Those whose targets are still to be added.
    links: VecDeque<PathBuf>,
}

impl KeyTree {
    fn add_directory(&mut self, real: &Path) -> Result<()> {
        for found in walk(real) {
            let (name, found) = found?;
            self.hasher.field(name.as_os_str().as_bytes());
            self.add(real.join(name), &found)?;
        }
        Ok(())
    }

    fn add(&mut self, path: PathBuf, found: &Metadata) -> Result<()> {
        if found.is_symlink() {
            self.hasher.field(b"link");
            self.hasher.field(fs::read_link(&path).on("read the key file", &path)?.as_os_str().as_bytes());
            self.links.push_back(path);
        } else if found.is_file() {
            self.hasher.field(if found.mode() & 0o100 == 0 { b"file" } else { b"exec" });
            self.hasher.field(digest::of_file(&path).on("read the key file", &path)?.as_bytes());
        } else {
            self.hasher.field(b"other");
            if found.is_dir() {
                let number = self.directories.len();
                self.directories.entry(path).or_insert(number);
            }
        }
        Ok(())
    }

    fn add_target(&mut self, link: &Path, top: &Path) -> Result<()> {
        self.hasher.field(b"target");
        let real = match link.canonicalize() {
            Err(why) if sys::dir::leads_nowhere(&why) => {
                self.hasher.field(b"nothing");
                return Ok(());
            }
            other => other.on("follow the link", link)?,
        };
        if let Some(number) = self.directories.get(&real) {
            self.hasher.field(format!("directory {number}").as_bytes());
            return Ok(());
        }
        let found = fs::metadata(&real).on("follow the link", link)?;
        if !found.is_dir() {
            return self.add(real, &found);
        }
        if top.starts_with(&real) {
            log::warn!("{link:?} leads above the key's directory, so all of {real:?} is part of the key");
        }
        self.add_directory(&real)
    }
}
