//! What a remembered pass has left, and where the cache has it.

use std::collections::BTreeSet;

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
}

/// The states are those of [`crate::input::Kind::Content`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeftPath {
    pub name: String,
    pub found: Option<String>,
    pub left: String,
    /// As [`crate::products::Product`] has them.
    pub is_new: bool,
    pub is_whole: bool,
}

impl Left {
    /// Whether one can be put back wherever the other can.
    pub fn is_alike(&self, other: &Self) -> bool {
        let found = |left: &Self| Vec::from_iter(left.paths.iter().map(|it| (it.name.clone(), it.found.clone())));
        (self.is_trunks, &self.places, self.tasks) == (other.is_trunks, &other.places, other.tasks)
            && found(self) == found(other)
    }
}
