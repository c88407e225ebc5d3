//! Gives each kind of unit its own shards, as far as there are enough.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::unit::Unit;
use crate::Micros;

/// The units of one kind, and the shards that they go to.
#[derive(Default)]
pub struct Share {
    pub units: Vec<u32>,
    pub shards: Vec<usize>,
    time: Micros,
    unpinned: usize,
}

impl Share {
    /// Its units, with pins and setups numbered as if there were no others.
    pub fn as_a_stage(&self, units: &[Unit]) -> Vec<Unit> {
        let mut setups = BTreeMap::new();
        let own = self.units.iter().map(|&at| {
            let unit = units[at as usize];
            let pin = self.shards.iter().zip(0..).find(|(shard, _)| unit.pin == Some(**shard as u32)).map(|it| it.1);
            let next = setups.len() as u32;
            Unit { pin, setup: unit.setup.map(|setup| *setups.entry(setup).or_insert(next)), ..unit }
        });
        own.collect()
    }

    fn time_of_a_shard(&self) -> Micros {
        self.time / self.shards.len() as Micros
    }
}

/// A kind has the shards that its units are pinned to, or else the emptiest. The rest go where they gain the most.
pub fn share<Kind: Ord>(units: &[Unit], kinds: &[Kind], shards: usize) -> Vec<Share> {
    let (mut shares, mut loads) = (BTreeMap::<&Kind, Share>::new(), vec![0; shards]);
    for ((at, unit), kind) in (0..).zip(units).zip(kinds) {
        let share = shares.entry(kind).or_default();
        share.units.push(at);
        share.time += unit.time;
        share.unpinned += usize::from(unit.pin.is_none());
        if let Some(pin) = unit.pin.map(|pin| pin as usize) {
            loads[pin] += unit.time;
            share.shards.extend((!share.shards.contains(&pin)).then_some(pin));
        }
    }
    let mut shares: Vec<Share> = shares.into_values().collect();
    shares.sort_by_key(|share| Reverse(share.time));
    for share in shares.iter_mut().filter(|share| share.shards.is_empty()) {
        let emptiest = (0..shards).min_by_key(|&shard| loads[shard]).expect("there is a shard");
        share.shards.push(emptiest);
        share.unpinned -= 1;
        loads[emptiest] += share.time;
    }
    for spare in (0..shards).filter(|&shard| loads[shard] == 0) {
        let can_use_it = |share: &&mut Share| share.unpinned > 0 && share.units.len() > share.shards.len();
        let Some(share) = shares.iter_mut().filter(can_use_it).max_by_key(|it| it.time_of_a_shard()) else { break };
        share.shards.push(spare);
        share.unpinned -= 1;
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::super::{Shape, apart};
    use super::*;

    /// Each shard's kinds. A unit is its kind, its time and its pin.
    fn shared(units: &[(char, Micros, Option<u32>)], shards: usize) -> Vec<String> {
        let kinds: Vec<char> = units.iter().map(|it| it.0).collect();
        let unit = |(&(_, time, pin), position)| Unit { time, pin, setup: None, position, risk: 0 };
        let units: Vec<Unit> = units.iter().zip(0..).map(unit).collect();
        let lists = apart(&units, &kinds, Shape { shards, workers: 1, setup_time: 0 });
        lists.iter().map(|list| list.iter().map(|&at| kinds[at as usize]).collect()).collect()
    }

    #[test]
    fn kinds_meet_only_for_want_of_shards_or_by_pins() {
        let units = [('a', 9, None), ('a', 9, None), ('b', 4, None), ('b', 3, None), ('c', 1, None)];
        assert_eq!(shared(&units, 2), ["aa", "bbc"]);
        assert_eq!(shared(&units, 3), ["aa", "bb", "c"]);
        assert_eq!(shared(&units, 4), ["a", "bb", "c", "a"]);
        assert_eq!(shared(&units, 6), ["a", "b", "c", "a", "b", ""]);
        let pinned = [('a', 9, Some(2)), ('a', 1, None), ('b', 4, Some(2)), ('c', 1, None)];
        assert_eq!(shared(&pinned, 3), ["c", "a", "ab"]);
    }
}
