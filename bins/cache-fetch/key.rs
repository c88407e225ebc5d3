//! From KEY, `--key-file` and the source to an entry.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use common::digest::{self, Hasher};
use common::{Error, IoContext, Result};
use store::cache::archive::walk;
use store::cache::{Key, Tree};

use crate::url;

/// The key of a file or a tree.
pub fn of_content(text: &str, files: &KeyFiles) -> Result<Key> {
    if text.is_empty() {
        return Err(Error::usage("the key is empty, so unrelated jobs would share it").hint("is a variable unset?"));
    }
    Ok(files.key(Tree::Cache, &url::redact(text), &[text]))
}

/// The key of an image. Machines of two architectures build different images from the same files.
pub fn of_image(tag: &str, files: &KeyFiles) -> Key {
    files.key(Tree::Images, tag, &[tag, std::env::consts::ARCH])
}

/// The entry that a command makes for `key`.
pub fn of_command(key: &Key, words: &[OsString]) -> Key {
    let bytes = |word: &OsString| match word.to_str() {
        Some(text) => url::without_credentials(text).into_bytes(),
        None => word.as_bytes().to_vec(),
    };
    key.made_by(&Vec::from_iter(words.iter().map(bytes)))
}

/// The entry that a download makes for `key`.
pub fn of_url(key: &Key, url: &str) -> Key {
    key.made_by(&[url::without_credentials(url).into_bytes()])
}

/// The key files, as they were when the key was made.
pub struct KeyFiles(Vec<(PathBuf, Reading)>);

struct Reading {
    digest: String,
    /// A digest of each file's content and of when it last changed, so that a change that was undone shows too.
    stamp: String,
}

impl KeyFiles {
    pub fn read(mut paths: Vec<PathBuf>) -> Result<Self> {
        // Workspaces lie in different places, so only the contents count; globs expand by locale, so we pick the order.
        paths.sort();
        paths.into_iter().map(|path| read(&path).map(|reading| (path, reading))).collect::<Result<_>>().map(Self)
    }

    fn key(&self, tree: Tree, label: &str, parts: &[&str]) -> Key {
        let digests = self.0.iter().map(|(_, reading)| reading.digest.as_str());
        Key::new(tree, label, &Vec::from_iter(parts.iter().copied().chain(digests)))
    }

    /// One that is no longer as it was. A pipe can be read only once, and so cannot have changed.
    pub fn changed(&self) -> Option<PathBuf> {
        let is_pipe = |path: &Path| fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir());
        let is_as =
            |path: &Path, before: &Reading| is_pipe(path) || read(path).is_ok_and(|now| now.stamp == before.stamp);
        self.0.iter().find(|(path, before)| !is_as(path, before)).map(|(path, _)| path.clone())
    }
}

fn read(path: &Path) -> Result<Reading> {
    let (mut tree, found) = (KeyTree::default(), fs::metadata(path).on("read the key file", path)?);
    if !found.is_dir() {
        return Ok(Reading { digest: tree.read_file(path, &found)?, stamp: tree.stamp.hex() });
    }
    let top = path.canonicalize().on("read the key file", path)?;
    tree.add_directory(&top)?;
    while let Some(link) = tree.links.pop_front() {
        tree.add_target(&link, &top)?;
    }
    Ok(Reading { digest: format!("directory {}", tree.hasher.hex()), stamp: tree.stamp.hex() })
}

/// The digest of a directory, and then of what its symbolic links lead to.
#[derive(Default)]
struct KeyTree {
    hasher: Hasher,
    stamp: Hasher,
    /// A number for each directory that was added, by its real path. A link to one adds only that, which ends any loop.
    directories: HashMap<PathBuf, usize>,
    /// Those whose targets are still to be added.
    links: VecDeque<PathBuf>,
}

impl KeyTree {
    fn read_file(&mut self, path: &Path, found: &Metadata) -> Result<String> {
        let digest = digest::of_file(path).on("read the key file", path)?;
        self.stamp.field(format!("{path:?} {digest} {}.{}", found.ctime(), found.ctime_nsec()).as_bytes());
        Ok(digest)
    }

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
            let target = fs::read_link(&path).on("read the key file", &path)?;
            self.hasher.field(target.as_os_str().as_bytes());
            self.stamp.field(format!("{path:?} {target:?}").as_bytes());
            self.links.push_back(path);
        } else if found.is_file() {
            self.hasher.field(if found.mode() & 0o100 == 0 { b"file" } else { b"exec" });
            let digest = self.read_file(&path, found)?;
            self.hasher.field(digest.as_bytes());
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
