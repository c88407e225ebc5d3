//! Who may read a file, so that a copy of it is open to nobody else.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readers {
    Owner,
    /// The owner, and the group with this id.
    Group(u32),
    All,
}

impl Readers {
    pub fn of(found: &Metadata) -> Self {
        let needed = if found.is_dir() { 0o5 } else { 0o4 };
        match [found.mode() >> 3, found.mode()].map(|bits| bits & needed == needed) {
            [true, true] => Self::All,
            [true, false] => Self::Group(found.gid()),
            [false, _] => Self::Owner,
        }
    }

    /// Those who may read both.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::All, fewer) | (fewer, Self::All) => fewer,
            _ if self == other => self,
            _ => Self::Owner,
        }
    }
}
