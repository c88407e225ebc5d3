//! Follows a path as the kernel would for a watched process, and notes every link on the way.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use sys::watch::{Spelled, Tracee};

use crate::machine::Found;

/// As Linux has it.
const MOST_LINKS: usize = 40;
const MOST_DIRECTORIES: usize = 100_000;

#[derive(Clone, Debug)]
pub struct Resolved {
    /// With no link in it, except at its end if the call does not follow that.
    pub path: PathBuf,
    pub found: Found,
    /// The links, and the directories that it has left by `..`.
    pub passed: Vec<(PathBuf, Found)>,
    /// It has gone up by `..`, and not started again at the top since.
    pub has_climbed: bool,
}

/// Remembers where directories lead. A link that somebody else changes is noticed when its task ends.
#[derive(Default)]
pub struct Resolver {
    directories: HashMap<OsString, Resolved>,
}

impl Resolver {
    /// Call it when a watched process has removed or moved something.
    pub fn forget(&mut self) {
        self.directories.clear();
    }

    /// `None` for what has no path: a pipe or a removed file behind /proc, or a stream that the caller was given.
    pub fn resolve(&mut self, caller: Tracee, spelled: &Spelled) -> Option<Resolved> {
        let start =
            Resolved { path: spelled.base.clone(), found: Found::Directory, passed: Vec::new(), has_climbed: false };
        if !spelled.base.is_absolute() {
            return None;
        }
        if spelled.path.as_os_str().is_empty() {
            return Some(Resolved { found: Found::at(&spelled.base), ..start });
        }
        let text = spelled.path.as_os_str().as_encoded_bytes();
        let follows = spelled.follows || text.ends_with(b"/") || text.ends_with(b"/.");
        let (Some(dir), Some(name)) = (spelled.path.parent(), spelled.path.file_name()) else {
            return walk(caller, start, &spelled.path, true, &mut 0);
        };
        let key = [spelled.base.as_os_str(), dir.as_os_str()].join("\0".as_ref());
        let above = match self.directories.get(&key) {
            Some(known) => known.clone(),
            None => {
                let above = walk(caller, start, dir, true, &mut 0)?;
                let is_of_caller =
                    above.path.starts_with("/proc") || above.passed.iter().any(|(it, _)| it.starts_with("/proc"));
                if above.found == Found::Directory && !is_of_caller && self.directories.len() < MOST_DIRECTORIES {
                    self.directories.insert(key, above.clone());
                }
                above
            }
        };
        walk(caller, above, name.as_ref(), follows, &mut 0)
    }
}

fn walk(caller: Tracee, mut at: Resolved, path: &Path, follows: bool, links: &mut usize) -> Option<Resolved> {
    let mut parts = path.components().peekable();
    while let Some(part) = parts.next() {
        match part {
            Component::RootDir => (at.path, at.found, at.has_climbed) = ("/".into(), Found::Directory, false),
            Component::CurDir | Component::Prefix(_) => {}
            // Below what is absent, all is. The whole path stays absent for longer than its start does.
            Component::Normal(name) if at.found == Found::Absent => at.path.push(name),
            _ if at.found != Found::Directory => break,
            Component::ParentDir => {
                at.passed.push((at.path.clone(), Found::Directory));
                at.path.pop();
                at.has_climbed = true;
            }
            Component::Normal(name) if at.path == Path::new("/proc") && (name == "self" || name == "thread-self") => {
                at.path = caller.dir();
            }
            Component::Normal(name) => {
                at.path.push(name);
                at.found = Found::at(&at.path);
                let is_last = parts.peek().is_none();
                let Found::Link(target) = at.found.clone() else { continue };
                *links += 1;
                if (is_last && !follows) || *links > MOST_LINKS {
                    break;
                }
                if at.path.starts_with("/proc") {
                    let is_a_stream = is_last && (at.path.ends_with("fd/1") || at.path.ends_with("fd/2"));
                    if is_a_stream || !target.is_absolute() || Found::at(&target) == Found::Absent {
                        return None;
                    }
                }
                at.passed.push((at.path.clone(), std::mem::replace(&mut at.found, Found::Directory)));
                at.path.pop();
                at = walk(caller, at, &target, true, links)?;
            }
        }
    }
    Some(at)
}
