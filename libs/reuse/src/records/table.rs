//! Inputs and sets of them, each stored once however many tasks have it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::input::{Input, Kind};

/// Within one table, equal inputs have equal ids, and so have equal sets.
pub type InputId = u32;
pub type SetId = u32;

/// How many inputs a set has on average, of the checkout and of the machine, where a task's are cut into sets.
const NEAR_SET: u32 = 32;
const FAR_SET: u32 = 256;

/// An earlier set that it extends, and its own inputs, sorted.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Set(Option<SetId>, Vec<InputId>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Table {
    inputs: Vec<Input>,
    sets: Vec<Set>,
    #[serde(skip)]
    input_ids: HashMap<Input, InputId>,
    #[serde(skip)]
    set_ids: HashMap<Set, SetId>,
}

/// What has been copied from one table to another.
#[derive(Default)]
pub struct Copied {
    inputs: HashMap<InputId, InputId>,
    sets: HashMap<SetId, SetId>,
}

impl Table {
    pub fn id_of(&mut self, input: Input) -> InputId {
        // A table that was read has no index yet.
        if self.input_ids.is_empty() {
            self.input_ids = self.inputs.iter().cloned().zip(0..).collect();
        }
        *self.input_ids.entry(input).or_insert_with_key(|input| {
            self.inputs.push(input.clone());
            self.inputs.len() as InputId - 1
        })
    }

    pub fn add(&mut self, inputs: impl IntoIterator<Item = Input>) -> SetId {
        let ids = inputs.into_iter().map(|input| self.id_of(input)).collect();
        self.extend(None, ids)
    }

    pub fn extend(&mut self, earlier: Option<SetId>, mut inputs: Vec<InputId>) -> SetId {
        if self.set_ids.is_empty() {
            self.set_ids = self.sets.iter().cloned().zip(0..).collect();
        }
        inputs.sort_unstable();
        inputs.dedup();
        *self.set_ids.entry(Set(earlier, inputs)).or_insert_with_key(|set| {
            self.sets.push(set.clone());
            self.sets.len() as SetId - 1
        })
    }

    /// Cuts `inputs` into sets at places that their names decide. So tasks that have most inputs in common have most sets
    /// in common.
    pub fn add_in_pieces(&mut self, mut inputs: Vec<InputId>) -> Vec<SetId> {
        inputs.sort_unstable_by_key(|&id| (self.input(id).is_relative(), &self.input(id).name, id));
        let stay_together = |&one: &InputId, &next: &InputId| {
            let (one, next) = (self.input(one), self.input(next));
            let dir = |input: &Input| input.is_relative().then(|| input.name.rfind('/').unwrap_or(0));
            let lot = next.name.bytes().fold(0_u32, |sum, byte| (sum ^ u32::from(byte)).wrapping_mul(0x0100_0193)) >> 8;
            match (dir(one), dir(next)) {
                (None, None) => lot % FAR_SET != 0,
                (Some(a), Some(b)) => one.name[..a] == next.name[..b] && lot % NEAR_SET != 0,
                _ => false,
            }
        };
        let pieces: Vec<Vec<InputId>> = inputs.chunk_by(stay_together).map(<[_]>::to_vec).collect();
        pieces.into_iter().map(|piece| self.extend(None, piece)).collect()
    }

    pub fn input(&self, id: InputId) -> &Input {
        &self.inputs[id as usize]
    }

    pub fn names_of(&self, kind: Kind) -> impl Iterator<Item = &String> {
        self.inputs.iter().filter(move |input| input.kind == kind).map(|input| &input.name)
    }

    pub fn earlier_of(&self, id: SetId) -> Option<SetId> {
        self.sets[id as usize].0
    }

    /// Without those of the set that it extends.
    pub fn own_inputs(&self, id: SetId) -> &[InputId] {
        &self.sets[id as usize].1
    }

    /// The set, and those that it extends.
    pub fn chain(&self, id: SetId) -> impl Iterator<Item = SetId> {
        std::iter::successors(Some(id), |&id| self.earlier_of(id))
    }

    pub fn inputs_of(&self, sets: &[SetId]) -> impl Iterator<Item = &Input> {
        sets.iter().flat_map(|&id| self.chain(id)).flat_map(|id| self.own_inputs(id)).map(|&id| self.input(id))
    }

    /// Gives the id here of a set of `other`.
    pub fn copy(&mut self, other: &Self, id: SetId, copied: &mut Copied) -> SetId {
        let new: Vec<SetId> = other.chain(id).take_while(|id| !copied.sets.contains_key(id)).collect();
        for id in new.into_iter().rev() {
            let own = |&id: &InputId| *copied.inputs.entry(id).or_insert_with(|| self.id_of(other.input(id).clone()));
            let inputs = other.own_inputs(id).iter().map(own).collect();
            let set = self.extend(other.earlier_of(id).map(|earlier| copied.sets[&earlier]), inputs);
            copied.sets.insert(id, set);
        }
        copied.sets[&id]
    }

    pub fn copy_all(&mut self, other: &Self, ids: &[SetId], copied: &mut Copied) -> Vec<SetId> {
        ids.iter().map(|&id| self.copy(other, id, copied)).collect()
    }

    pub fn has(&self, id: SetId) -> bool {
        (id as usize) < self.sets.len()
    }

    pub fn is_sound(&self) -> bool {
        let is_sound = |(Set(earlier, inputs), id): (&Set, SetId)| {
            earlier.is_none_or(|earlier| earlier < id) && inputs.iter().all(|&it| (it as usize) < self.inputs.len())
        };
        self.sets.iter().zip(0..).all(is_sound)
    }
}
