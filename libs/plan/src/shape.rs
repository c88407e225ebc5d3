//! How many shards a stage gets when it says `auto`.

use crate::Micros;
use crate::balance::{self, Shape, Unit};
use crate::config::MOST_SHARDS;

/// A stage that wants a count. `shape.shards` is the least that its pins allow.
pub struct Wish<'a> {
    pub units: &'a [Unit],
    pub shape: Shape,
}

impl Wish<'_> {
    fn most(&self) -> usize {
        self.units.len().clamp(self.shape.shards, MOST_SHARDS as usize)
    }

    fn bound(&self, shards: usize) -> Micros {
        balance::lower_bound(self.units, Shape { shards, ..self.shape }).0
    }

    fn finish(&self, shards: usize) -> Micros {
        let shape = Shape { shards, ..self.shape };
        balance::balance(self.units, shape)
            .iter()
            .map(|list| balance::finish(self.units, list, shape))
            .max()
            .unwrap_or(0)
    }

    /// The fewest shards that end within `limit`; if none do, the fewest that end as early as any number can.
    pub fn fewest_within(&self, limit: Micros) -> usize {
        let limit = limit.max(self.bound(self.most()));
        let counts: Vec<usize> = (self.shape.shards..=self.most()).collect();
        let possible = &counts[counts.partition_point(|&shards| self.bound(shards) > limit)..];
        // The bound is nearly always met, so look close to it first.
        let mut reach = 1;
        while reach < possible.len() && self.finish(possible[reach - 1]) > limit {
            reach *= 2;
        }
        let near = &possible[reach / 2..reach.min(possible.len())];
        near[near[..near.len() - 1].partition_point(|&shards| self.finish(shards) > limit)]
    }
}

/// Shares `agents` among the stages: each further one goes to the stage that would end last, of those that it can help.
pub fn share_agents(wishes: &[Wish], caps: &[usize], agents: usize) -> Vec<usize> {
    let mut counts: Vec<usize> = wishes.iter().map(|wish| wish.shape.shards).collect();
    let floors: Vec<Micros> = wishes.iter().map(|wish| wish.bound(wish.most())).collect();
    let mut ends: Vec<Micros> = wishes.iter().map(|wish| wish.bound(wish.shape.shards)).collect();
    for _ in counts.iter().sum()..agents {
        let can_gain = |&at: &usize| counts[at] < caps[at].min(wishes[at].most()) && ends[at] > floors[at];
        let Some(slowest) = (0..wishes.len()).rev().filter(can_gain).max_by_key(|&at| ends[at]) else { break };
        counts[slowest] += 1;
        ends[slowest] = wishes[slowest].bound(counts[slowest]);
    }
    counts
}
