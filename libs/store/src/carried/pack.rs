//! A set of items that never change. Merging is a union that keeps the newest, so its order cannot matter. Pure.
//!
//! Stored, it is a line of JSON that lists the items, and then their bytes.

use std::cmp::Reverse;
use std::path::Path;

use common::versioned::{self, Format, Unreadable};
use common::{Error, digest};
use serde::{Deserialize, Serialize};

const MOST_LESSON_BYTES: u64 = 20 << 20;
const MOST_LESSONS: u64 = 200;
/// They travel in the plan's artifact too, of which GitLab takes 100 MB by default.
pub const MOST_OUTPUT_BYTES: u64 = 50 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Lesson,
    /// The content of the cache's entry for what a task has left.
    Output,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Item {
    pub kind: Kind,
    /// When it was added, in microseconds since 1970.
    pub at: u64,
    /// Of an output, its entry's.
    pub name: String,
    pub(super) sha256: String,
    pub(super) signature: Option<String>,
    size: u64,
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

impl Item {
    pub fn new(kind: Kind, at: u64, name: String, bytes: Vec<u8>) -> Self {
        Self { kind, at, name, sha256: digest::of(&bytes), signature: None, size: bytes.len() as u64, bytes }
    }

    /// What it counts for, and how much its kind may. A lesson that is too large by itself still stays until the next.
    fn weight(&self) -> (u64, u64) {
        match self.kind {
            Kind::Lesson => (self.size.clamp(MOST_LESSON_BYTES / MOST_LESSONS, MOST_LESSON_BYTES), MOST_LESSON_BYTES),
            Kind::Output => (self.size, MOST_OUTPUT_BYTES),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pack {
    /// By kind, and then the oldest first.
    pub items: Vec<Item>,
    /// For each kind, the time of the newest item that was dropped. Nothing as old may come back from another copy.
    dropped_until: [u64; 2],
}

impl Format for Pack {
    const NAME: &'static str = "carried history";
    const VERSION: u32 = 1;
}

impl Pack {
    pub fn of(items: Vec<Item>) -> Self {
        Self::default().merged(Self { items, ..Self::default() })
    }

    /// No lesson that was added until then is here.
    pub fn forgotten_until(&self) -> u64 {
        self.dropped_until[Kind::Lesson as usize]
    }

    #[must_use]
    pub fn merged(mut self, other: Self) -> Self {
        self.items.extend(other.items);
        self.items.sort_by(|a, b| Reverse(a).cmp(&Reverse(b)));
        self.items.dedup();
        let (mut until, mut totals) = ([0, 1].map(|at| self.dropped_until[at].max(other.dropped_until[at])), [0; 2]);
        for item in &self.items {
            let ((weight, most), kind) = (item.weight(), item.kind as usize);
            totals[kind] += weight;
            if totals[kind] > most {
                until[kind] = until[kind].max(item.at);
            }
        }
        self.items.retain(|item| item.at > until[item.kind as usize]);
        self.items.reverse();
        Self { dropped_until: until, ..self }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = versioned::encode(self);
        self.items.iter().for_each(|item| bytes.extend(&item.bytes));
        bytes
    }

    pub fn decode(bytes: &[u8], path: &Path) -> Result<Self, Unreadable> {
        let damaged = || Unreadable::Damaged(Error::bad_input(format!("{path:?} is cut short or damaged")));
        let (list, mut rest) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n').ok_or_else(damaged)? + 1);
        let mut pack: Self = versioned::decode(list, path)?;
        for item in &mut pack.items {
            let own = rest.split_off(..item.size as usize).filter(|own| digest::of(own) == item.sha256);
            item.bytes = own.ok_or_else(damaged)?.to_vec();
        }
        Ok(pack)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Few times, so that many are equal; and sizes such that a few items fill a pack.
    fn items() -> impl Strategy<Value = Vec<Item>> {
        let item = |(is_lesson, at, content, megabytes): (bool, u64, u8, u64)| {
            let (kind, size) =
                if is_lesson { (Kind::Lesson, megabytes << 18) } else { (Kind::Output, megabytes << 20) };
            Item { size, ..Item::new(kind, at, String::new(), vec![content]) }
        };
        prop::collection::vec((any::<bool>(), 1..30u64, 0..3u8, 0..30u64).prop_map(item), 0..8)
    }

    proptest! {
        #[test]
        fn histories_merge_into_the_same_one_in_any_order(
            copies in prop::collection::vec(items(), 1..6),
            picks in prop::collection::vec((any::<prop::sample::Index>(), any::<prop::sample::Index>(), any::<bool>()), 12),
        ) {
            let whole = Pack::of(copies.concat());
            // Any two meet, and one of them may stay behind to be met again.
            let mut left = Vec::from_iter(copies.into_iter().map(Pack::of));
            for (one, other, stays) in picks {
                let at = one.index(left.len());
                let one = if stays || left.len() == 1 { left[at].clone() } else { left.swap_remove(at) };
                let other = left.swap_remove(other.index(left.len()));
                left.push(one.merged(other));
            }
            prop_assert_eq!(left.into_iter().reduce(Pack::merged).unwrap().encode(), whole.encode());
        }
    }

    #[test]
    fn the_newest_lessons_stay_and_nothing_else_is_lost() {
        let lesson = |at| Item::new(Kind::Lesson, at, String::new(), vec![1]);
        let [odd, even] = [1, 2].map(|first| Pack::of((first..=250).step_by(2).map(lesson).collect()));
        let both = odd.merged(even);
        assert_eq!(Vec::from_iter(both.items.iter().map(|it| it.at)), Vec::from_iter(51..=250));
        assert_eq!(both.forgotten_until(), 50);
    }

    #[test]
    fn no_part_of_a_pack_reads_as_one() {
        let pack = Pack::of([Kind::Lesson, Kind::Output].map(|kind| Item::new(kind, 7, "n".into(), vec![1, 2])).into());
        let bytes = pack.encode();
        assert_eq!(Pack::decode(&bytes, "p".as_ref()).unwrap(), pack);
        assert!((0..bytes.len()).all(|end| Pack::decode(&bytes[..end], "p".as_ref()).is_err()));
    }
}
