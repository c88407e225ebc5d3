//! A set of strings in one arena, numbered in order of arrival. A million test ids cost little more than their text.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use hashbrown::HashTable;

#[derive(Clone, Debug, Default)]
pub struct Keys {
    text: String,
    ends: Vec<usize>,
    /// Half of a key's hash, so that growing never reads the text, and its number.
    index: HashTable<(u32, u32)>,
}

fn short_hash(key: &str) -> u32 {
    FixedState::default().hash_one(key) as u32
}

/// The table takes a slot from the low bits and a tag from the high ones.
fn spread(short: u32) -> u64 {
    u64::from(short) << 32 | u64::from(short)
}

impl Keys {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn get(&self, number: usize) -> &str {
        &self.text[number.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[number]]
    }

    pub fn find(&self, key: &str) -> Option<usize> {
        self.find_hashed(key, short_hash(key))
    }

    fn find_hashed(&self, key: &str, hash: u32) -> Option<usize> {
        let found = self.index.find(spread(hash), |&(short, number)| short == hash && self.get(number as usize) == key);
        found.map(|&(_, number)| number as usize)
    }

    /// The number of `key`, which is the former [`Keys::len`] if it is new.
    pub fn add(&mut self, key: &str) -> usize {
        let hash = short_hash(key);
        self.find_hashed(key, hash).unwrap_or_else(|| {
            self.index.insert_unique(spread(hash), (hash, self.ends.len() as u32), |&(short, _)| spread(short));
            self.text.push_str(key);
            self.ends.push(self.text.len());
            self.ends.len() - 1
        })
    }
}

/// A value for each of some [`Keys`].
#[derive(Clone, Debug, Default)]
pub struct KeyMap<T> {
    pub keys: Keys,
    pub values: Vec<T>,
}

impl<T: Default> KeyMap<T> {
    pub fn get(&self, key: &str) -> Option<&T> {
        self.keys.find(key).map(|number| &self.values[number])
    }

    /// The number of `key`, which gets the default value if it is new.
    pub fn add(&mut self, key: &str) -> usize {
        let number = self.keys.add(key);
        self.values.resize_with(self.keys.len(), T::default);
        number
    }

    pub fn entry(&mut self, key: &str) -> &mut T {
        let number = self.add(key);
        &mut self.values[number]
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.values.iter().enumerate().map(|(number, value)| (self.keys.get(number), value))
    }
}
