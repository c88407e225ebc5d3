//! Writes the entries of an archive below a new directory, and never outside it.
//!
//! The directory starts empty, every directory on an entry's way is one that we made, and nothing that exists is
//! opened. So no link that an archive holds can redirect a later entry.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use common::Error;

use crate::sparse::Sparse;

const BUFFER: usize = 256 << 10;

/// Which symbolic links an archive may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Links {
    /// Any: a toolchain links to `/usr/bin/python3`. They are stored and never followed.
    Anywhere,
    /// Those for which [`link_stays_inside`] holds.
    Inside,
}

#[derive(Debug)]
pub enum Failure {
    /// The archive holds something that it must not; the text names the entry.
    Refused(String),
    /// Reading an entry's content failed.
    Read(io::Error),
    Write(Error),
}

impl Failure {
    /// For a caller that only reports: 65 for what is wrong with `archive`, and 74 for failed I/O.
    pub fn in_archive(self, archive: &Path) -> Error {
        match self {
            Self::Refused(why) => Error::bad_input(format!("{archive:?}: {why}")),
            Self::Read(why) if why.raw_os_error().is_none() => Error::bad_input(format!("{archive:?}: {why}")),
            Self::Read(why) => Error::io("read", archive, why),
            Self::Write(error) => error,
        }
    }
}

/// What an archive says about an entry. Where it is silent, the umask and the clock decide.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes {
    /// Only the permission bits count, never set-user-id and its kin.
    pub mode: Option<u32>,
    pub modified: Option<SystemTime>,
}

pub struct Unpacker {
    top: PathBuf,
    links: Links,
    /// The directories that we made, by relative path. Their attributes wait for `finish`, as some are read-only.
    dirs: BTreeMap<PathBuf, Attributes>,
    buffer: Vec<u8>,
}

impl Unpacker {
    /// Creates `top`, which must not exist: usually [`sys::place::Staged::path`].
    pub fn create(top: &Path, links: Links) -> Result<Self, Failure> {
        fs::create_dir(top).map_err(|why| Failure::Write(Error::io("create", top, why)))?;
        let dirs = BTreeMap::from([(PathBuf::new(), Attributes::default())]);
        Ok(Self { top: top.to_owned(), links, dirs, buffer: vec![0; BUFFER] })
    }

    /// The name `.` is the top itself.
    pub fn dir(&mut self, name: &Path, attributes: Attributes) -> Result<(), Failure> {
        let relative = relative(name)?;
        self.make_dirs(name, &relative)?;
        // One that shuts others out does so before it has content.
        if let Some(mode) = attributes.mode.filter(|mode| mode & 0o055 != 0o055) {
            let path = self.top.join(&relative);
            let closed = Attributes { mode: Some(mode | 0o700), modified: None };
            apply_to_dir(&path, closed).map_err(|why| write_failure(name, &path, why))?;
        }
        self.dirs.insert(relative, attributes);
        Ok(())
    }

    pub fn file(&mut self, name: &Path, attributes: Attributes, content: &mut dyn Read) -> Result<(), Failure> {
        let path = self.make_way(name)?;
        let failed = |why| write_failure(name, &path, why);
        let first_mode = if attributes.mode.is_some() { 0o600 } else { 0o666 };
        let file = File::options().write(true).create_new(true).mode(first_mode).open(&path).map_err(failed)?;
        let mut out = Sparse::new(&file);
        loop {
            match content.read(&mut self.buffer) {
                Ok(0) => break,
                Ok(read) => out.write_all(&self.buffer[..read]).map_err(failed)?,
                Err(why) if why.kind() == ErrorKind::Interrupted => {}
                Err(why) => return Err(Failure::Read(why)),
            }
        }
        out.finish().map_err(failed)?;
        apply(&file, attributes, 0).and_then(|()| sys::place::close(file)).map_err(failed)
    }

    pub fn symlink(&mut self, name: &Path, target: &Path, modified: Option<SystemTime>) -> Result<(), Failure> {
        if self.links == Links::Inside && !link_stays_inside(name, target) {
            return Err(refuse(name, &format!("is a link to {target:?}, which may lie outside the destination")));
        }
        let path = self.make_way(name)?;
        std::os::unix::fs::symlink(target, &path).map_err(|why| write_failure(name, &path, why))?;
        // Some file systems keep no time for a link.
        let _ = modified.map(|time| sys::dir::set_link_modified(&path, time));
        Ok(())
    }

    /// A second name for the file that an earlier entry called `first`.
    pub fn hard_link(&mut self, name: &Path, first: &Path) -> Result<(), Failure> {
        let first = relative(first).ok().filter(|first| first.parent().is_some_and(|dir| self.dirs.contains_key(dir)));
        let first = first.map(|first| self.top.join(first));
        let first = first.filter(|first| fs::symlink_metadata(first).is_ok_and(|found| found.is_file()));
        let first = first.ok_or_else(|| refuse(name, "is a hard link to something other than an earlier file"))?;
        let path = self.make_way(name)?;
        fs::hard_link(first, &path).map_err(|why| write_failure(name, &path, why))
    }

    /// Gives the directories their attributes, the deepest first.
    pub fn finish(self) -> Result<(), Failure> {
        for (name, &attributes) in self.dirs.iter().rev() {
            let path = self.top.join(name);
            apply_to_dir(&path, attributes).map_err(|why| write_failure(name, &path, why))?;
        }
        Ok(())
    }

    /// Creates the directories above an entry, and gives its path.
    fn make_way(&mut self, name: &Path) -> Result<PathBuf, Failure> {
        let relative = relative(name)?;
        self.make_dirs(name, relative.parent().ok_or_else(|| refuse(name, "has no name"))?)?;
        Ok(self.top.join(relative))
    }

    fn make_dirs(&mut self, name: &Path, relative: &Path) -> Result<(), Failure> {
        let missing: Vec<&Path> = relative.ancestors().take_while(|dir| !self.dirs.contains_key(*dir)).collect();
        for dir in missing.into_iter().rev() {
            let path = self.top.join(dir);
            fs::create_dir(&path).map_err(|why| write_failure(name, &path, why))?;
            self.dirs.insert(dir.to_owned(), Attributes::default());
        }
        Ok(())
    }
}

/// Whether a symbolic link called `name` leads to a place in the tree, whatever other such links the tree holds. It may
/// climb only at its start: after a name, which could be another link, `..` could lead anywhere.
pub fn link_stays_inside(name: &Path, target: &Path) -> bool {
    let depth = name.components().filter(|part| matches!(part, Component::Normal(_))).count();
    let parts: Vec<Component> = target.components().filter(|part| *part != Component::CurDir).collect();
    let climbs = parts.iter().take_while(|part| **part == Component::ParentDir).count();
    climbs < depth && parts[climbs..].iter().all(|part| matches!(part, Component::Normal(_)))
}

fn relative(name: &Path) -> Result<PathBuf, Failure> {
    let plain = |part| match part {
        Component::Normal(part) => Ok(part),
        _ => Err(refuse(name, "points outside the destination")),
    };
    name.components().filter(|part| *part != Component::CurDir).map(plain).collect()
}

fn apply_to_dir(path: &Path, attributes: Attributes) -> io::Result<()> {
    const SETGID: u32 = 0o2000;
    File::open(path).and_then(|dir| apply(&dir, attributes, dir.metadata()?.mode() & SETGID))
}

fn apply(file: &File, attributes: Attributes, inherited: u32) -> io::Result<()> {
    attributes.modified.map_or(Ok(()), |time| file.set_modified(time))?;
    attributes.mode.map_or(Ok(()), |mode| file.set_permissions(Permissions::from_mode(mode & 0o777 | inherited)))
}

fn refuse(name: &Path, why: &str) -> Failure {
    Failure::Refused(format!("the entry {name:?} {why}"))
}

fn write_failure(name: &Path, path: &Path, why: io::Error) -> Failure {
    match why.kind() {
        ErrorKind::AlreadyExists => refuse(name, "would overwrite, or go through, an earlier entry"),
        ErrorKind::InvalidInput if why.raw_os_error().is_none() => refuse(name, "has a NUL in its name or its target"),
        _ => Failure::Write(Error::io("write", path, why)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add_file(tree: &mut Unpacker, name: &str) -> Result<(), Failure> {
        tree.file(name.as_ref(), Attributes { mode: Some(0o4750), modified: None }, &mut &b"new"[..])
    }

    #[test]
    fn no_entry_reaches_outside() {
        let scratch = tempfile::tempdir().unwrap();
        let outside = scratch.path().join("outside");
        fs::write(&outside, "old").unwrap();
        let mut tree = Unpacker::create(&scratch.path().join("top"), Links::Anywhere).unwrap();
        tree.symlink("up".as_ref(), "..".as_ref(), None).unwrap();
        tree.symlink("out".as_ref(), &outside, None).unwrap();
        for name in
            ["../outside", "a/../../outside", outside.to_str().unwrap(), "up/outside", "up/a/b", "out", "", "a\0"]
        {
            assert!(matches!(add_file(&mut tree, name), Err(Failure::Refused(_))), "{name:?}");
            assert!(matches!(tree.hard_link("h".as_ref(), name.as_ref()), Err(Failure::Refused(_))), "{name:?}");
        }
        assert!(matches!(tree.dir("up".as_ref(), Attributes::default()), Err(Failure::Refused(_))));
        assert_eq!(sys::dir::list(scratch.path()).unwrap(), ["outside", "top"]);
        assert_eq!(fs::read(outside).unwrap(), b"old");
    }

    #[test]
    fn modes_are_kept_without_set_user_id_even_below_a_read_only_directory() {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().join("top");
        let mut tree = Unpacker::create(&top, Links::Inside).unwrap();
        tree.dir("./a/".as_ref(), Attributes { mode: Some(0o555), modified: None }).unwrap();
        add_file(&mut tree, "a/b/tool").unwrap();
        tree.finish().unwrap();
        let mode = |name| fs::metadata(top.join(name)).unwrap().mode() & 0o7777;
        assert_eq!((mode("a"), mode("a/b/tool")), (0o555, 0o750));
        sys::remove::tree(&top).unwrap();
    }

    #[test]
    fn a_link_stays_inside_only_if_no_other_link_can_lead_it_out() {
        let inside = |name: &str, target: &str| link_stays_inside(name.as_ref(), target.as_ref());
        assert!(inside("a", "b/c") && inside("a/b", "../c") && inside("./a", "."));
        assert!(!inside("a", "..") && !inside("./a/b", "../../c") && !inside("a", "/etc") && !inside("a/b", "c/.."));
    }
}
