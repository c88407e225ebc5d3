//! Inputs and sets of them, each stored once however many tests have it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

/// A file or a setting, in one state.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Input {
    /// A file's path, or what a sentence calls the setting.
    pub name: String,
    pub digest: String,
}

impl Input {
    /// Only a digest of `values` is kept, since they may be secret.
    pub fn setting(name: impl Into<String>, values: &[&[u8]]) -> Self {
        let (name, mut hasher) = (name.into(), common::digest::Hasher::default());
        hasher.field(name.as_bytes());
        values.iter().for_each(|value| hasher.field(value));
        Self { name, digest: hasher.hex() }
    }
}

/// Within one table, equal sets have equal ids.
pub type SetId = u32;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Table {
    inputs: Vec<Input>,
    /// Each is sorted places in `inputs`.
    sets: Vec<Vec<u32>>,
    #[serde(skip)]
    places: HashMap<Input, u32>,
    #[serde(skip)]
    ids: HashMap<Vec<u32>, SetId>,
}

impl Table {
    pub fn add(&mut self, inputs: impl IntoIterator<Item = Input>) -> SetId {
        // A table that was read has no index yet.
        if self.ids.is_empty() {
            self.places = self.inputs.iter().cloned().zip(0..).collect();
            self.ids = self.sets.iter().cloned().zip(0..).collect();
        }
        let place = |input| {
            *self.places.entry(input).or_insert_with_key(|input| {
                self.inputs.push(input.clone());
                self.inputs.len() as u32 - 1
            })
        };
        let mut set: Vec<u32> = inputs.into_iter().map(place).collect();
        set.sort_unstable();
        set.dedup();
        *self.ids.entry(set).or_insert_with_key(|set| {
            self.sets.push(set.clone());
            self.sets.len() as SetId - 1
        })
    }

    pub fn set(&self, id: SetId) -> impl Iterator<Item = &Input> {
        self.sets[id as usize].iter().map(|&place| &self.inputs[place as usize])
    }

    pub(super) fn digests(&self, id: SetId) -> HashMap<&str, &str> {
        self.set(id).map(|input| (&*input.name, &*input.digest)).collect()
    }

    pub(super) fn has(&self, id: SetId) -> bool {
        (id as usize) < self.sets.len()
    }

    pub(super) fn is_sound(&self) -> bool {
        self.sets.iter().flatten().all(|&place| (place as usize) < self.inputs.len())
    }
}
