//! From the SOURCE arguments of `stage` to the paths of a package.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use common::{Error, IoContext, Result};
use sys::readers::Readers;

use super::contents::MANIFEST;
use crate::unpack::link_stays_inside;

pub(super) enum Source {
    File(PathBuf, Metadata),
    Directory { mode: u32 },
    Link { target: String },
}

/// What is to be staged, by its path in the package.
pub struct Sources {
    pub(super) entries: BTreeMap<String, Source>,
    /// Who may read all of it.
    pub(super) readers: Readers,
    follow_links: bool,
    /// The directories that we are in, since a link that is followed can lead back to one.
    above: Vec<(u64, u64)>,
}

impl Sources {
    /// As with `cp -r`, each source keeps its last name, and `dir/.` gives what is in `dir`. A source that is a link is
    /// followed; links further down are kept, unless `follow_links`.
    pub fn find(sources: &[PathBuf], follow_links: bool) -> Result<Self> {
        let mut all = Self { entries: BTreeMap::new(), readers: Readers::All, follow_links, above: Vec::new() };
        for source in sources {
            let found = fs::metadata(source).on("stage", source)?;
            let only_contents = source.to_string_lossy().trim_end_matches('/').ends_with("/.");
            match source.file_name().filter(|_| !only_contents) {
                Some(name) => all.add(source, text_of(name, source)?, found)?,
                None => all.add_contents(source, "", &found)?,
            }
        }
        Ok(all)
    }

    /// The number of files and links.
    pub fn files(&self) -> usize {
        self.entries.values().filter(|source| !matches!(source, Source::Directory { .. })).count()
    }

    pub fn bytes(&self) -> u64 {
        self.entries.values().map(|source| if let Source::File(_, found) = source { found.len() } else { 0 }).sum()
    }

    fn add(&mut self, path: &Path, name: &str, found: Metadata) -> Result<()> {
        let refuse = |why: &str| Error::bad_input(format!("cannot stage {path:?}: {why}"));
        self.readers = self.readers.and(Readers::of(&found));
        let source = if name == MANIFEST {
            return Err(refuse("the package's own manifest has that name").hint("rename it, or stage its directory"));
        } else if found.is_dir() {
            self.add_contents(path, &format!("{name}/"), &found)?;
            Source::Directory { mode: found.mode() & 0o777 }
        } else if found.is_file() {
            Source::File(path.to_owned(), found)
        } else if found.is_symlink() {
            let target = fs::read_link(path).on("read the link", path)?;
            if !link_stays_inside(Path::new(name), &target) {
                return Err(refuse(&format!("it is a link to {target:?}, which a board would not have"))
                    .hint("--follow-links stages what links point to"));
            }
            Source::Link { target: text_of(target.as_os_str(), path)?.to_owned() }
        } else {
            return Err(refuse("it is not a file, a directory or a link"));
        };
        match (self.entries.insert(name.to_owned(), source), &self.entries[name]) {
            (None, _) | (Some(Source::Directory { .. }), Source::Directory { .. }) => Ok(()),
            (Some(Source::Link { target: a }), Source::Link { target: b }) if a == *b => Ok(()),
            (Some(Source::File(_, a)), Source::File(_, b)) if identity(&a) == identity(b) => Ok(()),
            (Some(Source::File(first, _)), _) => Err(refuse(&format!("{first:?} is also to be called {name:?}"))),
            _ => Err(refuse(&format!("an earlier source also gives {name:?}"))),
        }
    }

    fn add_contents(&mut self, dir: &Path, prefix: &str, found: &Metadata) -> Result<()> {
        if self.above.contains(&identity(found)) {
            return Err(Error::bad_input(format!("cannot stage {dir:?}: it leads back to a directory above it")));
        }
        self.above.push(identity(found));
        for entry in fs::read_dir(dir).on("list", dir)? {
            let entry = entry.on("list", dir)?;
            let path = entry.path();
            let found = if self.follow_links { fs::metadata(&path) } else { entry.metadata() };
            self.add(&path, &format!("{prefix}{}", text_of(&entry.file_name(), &path)?), found.on("stage", &path)?)?;
        }
        self.above.pop();
        Ok(())
    }
}

fn identity(found: &Metadata) -> (u64, u64) {
    (found.dev(), found.ino())
}

fn text_of<'a>(name: &'a OsStr, path: &Path) -> Result<&'a str> {
    name.to_str().ok_or_else(|| {
        Error::bad_input(format!("cannot stage {path:?}: names in a zip are UTF-8, and {name:?} is not"))
            .hint("rename it")
    })
}
