//! Whether a tree on disk is the one that an entry stores.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::{self, BufRead, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use common::digest::{self, Hasher};
use common::{IoContext, Result};
use store::cache::archive::{special, walk};
use tar::EntryType;

/// What each name in a tree holds. Times and most permissions are left out, since they differ between two checkouts.
pub type Listing = BTreeMap<PathBuf, Listed>;

#[derive(Clone, PartialEq, Eq)]
pub enum Listed {
    Directory,
    Link(PathBuf),
    File { sha256: String, is_program: bool },
}

pub fn of_tree(top: &Path) -> Result<Listing> {
    let list = |path: &Path, found: &Metadata| match found {
        _ if found.is_dir() => Ok(Listed::Directory),
        _ if found.is_symlink() => fs::read_link(path).map(Listed::Link).on("read", path),
        _ if !found.is_file() => Err(special(path)),
        _ => {
            Ok(Listed::File { sha256: digest::of_file(path).on("read", path)?, is_program: found.mode() & 0o100 != 0 })
        }
    };
    walk(top)
        .map(|found| found.and_then(|(name, found)| Ok((top.join(&name), list(&top.join(name), &found)?))))
        .collect()
}

/// As [`of_tree`] would list the stored tree, were it at `top`.
pub fn of_stored(content: &mut dyn BufRead, top: &Path) -> io::Result<Listing> {
    let mut listing = Listing::new();
    for entry in tar::Archive::new(zstd::Decoder::with_buffer(content)?).entries()? {
        let (mut entry, mut hasher) = (entry?, Hasher::default());
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        io::copy(&mut entry, &mut hasher)?;
        let listed = match entry.header().entry_type() {
            EntryType::Directory => Listed::Directory,
            EntryType::Symlink => Listed::Link(target),
            EntryType::Link => listing.get(&top.join(target)).ok_or(ErrorKind::InvalidData)?.clone(),
            _ => Listed::File { sha256: hasher.hex(), is_program: entry.header().mode()? & 0o100 != 0 },
        };
        listing.insert(top.join(entry.path()?), listed);
    }
    Ok(listing)
}
