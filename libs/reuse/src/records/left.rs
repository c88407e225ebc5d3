//! What a remembered pass has left, and where the cache has it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use store::planned::makers::Makers;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Left {
    /// Names the entry of the cache.
    pub entry: String,
    /// How many tasks have left it together. They are reused together or not at all, and the first has the paths.
    pub tasks: usize,
    /// A process that served them all has written some of it, so no other task may run beside them.
    pub is_of_whole_shard: bool,
    /// Sorted by name. The entry calls each by its place here.
    pub paths: Vec<LeftPath>,
    pub bytes: u64,
    pub is_trunks: bool,
    /// The spellings of the checkout's path that it holds.
    pub places: BTreeSet<String>,
    /// Of the files that its own run had put back.
    #[serde(default, skip_serializing_if = "Makers::is_empty")]
    pub earlier_makers: Makers,
    pub umask: u32,
    /// By name, the permissions of the checkout's files that were only read, where the umask would give others.
    pub unusual_modes: BTreeMap<String, u32>,
}

/// The states are those of [`crate::input::Kind::Content`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeftPath {
    pub name: String,
    pub found: Option<String>,
    pub left: String,
    /// The permissions of a file or a directory.
    pub found_mode: Option<u32>,
    pub left_mode: Option<u32>,
    /// The first of the paths that are left as one file with it, by its place; and how many they are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub linked: Option<(usize, u64)>,
    /// As [`crate::products::Product`] has them.
    pub is_new: bool,
    pub is_whole: bool,
}

impl Left {
    /// Whether one can be put back wherever the other can.
    pub fn is_alike(&self, other: &Self) -> bool {
        let found = |left: &Self| {
            Vec::from_iter(left.paths.iter().map(|it| (it.name.clone(), it.found.clone(), it.found_mode)))
        };
        (self.is_trunks, &self.places, self.tasks) == (other.is_trunks, &other.places, other.tasks)
            && (self.umask, &self.unusual_modes) == (other.umask, &other.unusual_modes)
            && found(self) == found(other)
    }
}
