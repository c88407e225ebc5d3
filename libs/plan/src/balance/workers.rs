//! Balancing by time alone: longest first onto every worker of every shard, then two bounded searches.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::unit::{Shape, Unit};
use crate::Micros;

const EXCHANGE_STEPS: usize = 4_000_000;
const EXHAUSTIVE_STEPS: usize = 4_000_000;
/// Up to this many units, two workers' lists are split again in every possible way.
const SMALL_PAIR: usize = 13;
/// Up to this many units, every assignment is tried, within the steps allowed.
const FEW_UNITS: usize = 40;

/// Worker `w` belongs to shard `w % shards`, so that the first units go to different shards.
struct Workers<'a> {
    units: &'a [Unit],
    shards: usize,
    lists: Vec<Vec<u32>>,
    loads: Vec<Micros>,
}

/// Each shard's units, in the order in which they are meant to start.
pub fn share(units: &[Unit], longest_first: &[u32], shape: Shape, bound: Micros) -> Vec<Vec<u32>> {
    let count = shape.shards * shape.workers.min(units.len().max(1));
    let mut workers = Workers { units, shards: shape.shards, lists: vec![Vec::new(); count], loads: vec![0; count] };
    workers.deal(longest_first);
    let good_enough = bound + bound / 100_000;
    workers.exchange(good_enough);
    if units.len() <= FEW_UNITS {
        workers.try_everything(longest_first, good_enough);
    }
    workers.into_shards()
}

impl Workers<'_> {
    fn time(&self, unit: u32) -> Micros {
        self.units[unit as usize].time
    }

    fn may_take(&self, worker: usize, unit: u32) -> bool {
        self.units[unit as usize].pin.is_none_or(|pin| pin as usize == worker % self.shards)
    }

    fn give(&mut self, worker: usize, unit: u32) {
        self.lists[worker].push(unit);
        self.loads[worker] += self.time(unit);
    }

    fn set(&mut self, worker: usize, mut list: Vec<u32>) {
        list.sort_by_key(|&unit| (Reverse(self.time(unit)), unit));
        self.loads[worker] = list.iter().map(|&unit| self.time(unit)).sum();
        self.lists[worker] = list;
    }

    fn finish(&self) -> Micros {
        self.loads.iter().copied().max().unwrap_or(0)
    }

    fn deal(&mut self, longest_first: &[u32]) {
        let units = self.units;
        for (unit, pin) in longest_first.iter().filter_map(|&unit| Some((unit, units[unit as usize].pin?))) {
            let own = (pin as usize..self.loads.len()).step_by(self.shards);
            self.give(own.min_by_key(|&worker| self.loads[worker]).expect("a shard has a worker"), unit);
        }
        let pinned: Vec<usize> = (0..self.lists.len()).filter(|&worker| !self.lists[worker].is_empty()).collect();
        let mut lightest: BinaryHeap<_> = self.loads.iter().copied().zip(0..).map(Reverse).collect();
        for &unit in longest_first.iter().filter(|&&unit| units[unit as usize].pin.is_none()) {
            let mut top = lightest.peek_mut().expect("there is a worker");
            let Reverse((_, worker)) = *top;
            self.give(worker, unit);
            *top = Reverse((self.loads[worker], worker));
        }
        pinned.into_iter().for_each(|worker| self.set(worker, self.lists[worker].clone()));
    }

    /// Lightens the heaviest worker by trading with another, until nobody can help it.
    fn exchange(&mut self, good_enough: Micros) {
        let mut steps = 0;
        while self.finish() > good_enough && steps < EXCHANGE_STEPS {
            let mut by_load: Vec<usize> = (0..self.loads.len()).collect();
            by_load.sort_by_key(|&worker| self.loads[worker]);
            steps += by_load.len() * 4;
            let heavy = by_load.pop().expect("there is a worker");
            let helped = by_load.into_iter().any(|light| {
                let size = self.lists[heavy].len() + self.lists[light].len();
                if steps >= EXCHANGE_STEPS || self.loads[light] + 1 >= self.loads[heavy] {
                    return false;
                }
                steps += if size <= SMALL_PAIR { 1 << size.saturating_sub(2) } else { size * 8 };
                if size <= SMALL_PAIR { self.split_again(heavy, light) } else { self.swap(heavy, light) }
            });
            if !helped {
                return;
            }
        }
    }

    /// Makes the move, or the swap of one unit for one, that best evens out two workers.
    fn swap(&mut self, heavy: usize, light: usize) -> bool {
        let gap = self.loads[heavy] - self.loads[light];
        let theirs: Vec<u32> = self.lists[light].iter().copied().filter(|&unit| self.may_take(heavy, unit)).collect();
        let mut best = (gap, 0, None);
        for &out in self.lists[heavy].iter().filter(|&&unit| self.may_take(light, unit)) {
            let ideal = self.time(out).saturating_sub(gap / 2);
            let near = theirs.partition_point(|&unit| self.time(unit) > ideal);
            for back in [None, theirs.get(near).copied(), theirs.get(near.wrapping_sub(1)).copied()] {
                let moved = self.time(out).saturating_sub(back.map_or(0, |unit| self.time(unit)));
                if gap.abs_diff(2 * moved) < best.0 {
                    best = (gap.abs_diff(2 * moved), out, back);
                }
            }
        }
        let (new_gap, out, back) = best;
        if new_gap < gap {
            self.set(heavy, self.lists[heavy].iter().copied().filter(|&unit| unit != out).chain(back).collect());
            self.set(
                light,
                self.lists[light].iter().copied().filter(|&unit| Some(unit) != back).chain([out]).collect(),
            );
        }
        new_gap < gap
    }

    /// Finds the best of all ways to split two workers' units, visiting them so that one unit moves at each step.
    fn split_again(&mut self, heavy: usize, light: usize) -> bool {
        let both = [&self.lists[heavy][..], &self.lists[light][..]].concat();
        let (free, fixed): (Vec<u32>, Vec<u32>) =
            both.iter().partition(|&&it| self.may_take(heavy, it) && self.may_take(light, it));
        let (fixed_heavy, fixed_light): (Vec<u32>, Vec<u32>) =
            fixed.iter().partition(|&&unit| self.may_take(heavy, unit));
        let total = self.loads[heavy] + self.loads[light];
        let mut load: Micros = fixed_heavy.iter().map(|&unit| self.time(unit)).sum();
        let (mut mask, mut best) = (0usize, (load.max(total - load), 0));
        for step in 1..1usize << free.len() {
            let bit = step.trailing_zeros() as usize;
            mask ^= 1 << bit;
            load = if mask >> bit & 1 == 1 { load + self.time(free[bit]) } else { load - self.time(free[bit]) };
            best = best.min((load.max(total - load), mask));
        }
        let better = best.0 < self.loads[heavy];
        if better {
            let side = |wanted| (0..free.len()).filter(move |bit| best.1 >> bit & 1 == wanted).map(|bit| free[bit]);
            self.set(heavy, side(1).chain(fixed_heavy).collect());
            self.set(light, side(0).chain(fixed_light).collect());
        }
        better
    }

    fn try_everything(&mut self, longest_first: &[u32], good_enough: Micros) {
        let mut search = Search {
            workers: self,
            units: longest_first,
            has_pins: self.units.iter().any(|unit| unit.pin.is_some()),
            loads: vec![0; self.loads.len()],
            path: Vec::new(),
            best: (self.finish(), Vec::new()),
            good_enough,
            steps: 0,
        };
        search.descend(self.loads.iter().sum());
        let (_, owners) = search.best;
        if !owners.is_empty() {
            self.lists.fill(Vec::new());
            self.loads.fill(0);
            owners.into_iter().zip(longest_first).for_each(|(worker, &unit)| self.give(worker, unit));
        }
    }

    /// Workers that take units in order of their planned starts end no later than planned.
    fn into_shards(self) -> Vec<Vec<u32>> {
        let mut shards = vec![Vec::new(); self.shards];
        for (worker, list) in self.lists.iter().enumerate() {
            let mut start = 0;
            for &unit in list {
                shards[worker % self.shards].push((start, Reverse(self.time(unit)), unit));
                start += self.time(unit);
            }
        }
        let in_order = |mut starts: Vec<(Micros, Reverse<Micros>, u32)>| {
            starts.sort_unstable();
            starts.into_iter().map(|(_, _, unit)| unit).collect()
        };
        shards.into_iter().map(in_order).collect()
    }
}

/// Branch and bound over which worker takes each unit, longest first.
struct Search<'a> {
    workers: &'a Workers<'a>,
    units: &'a [u32],
    has_pins: bool,
    loads: Vec<Micros>,
    path: Vec<usize>,
    best: (Micros, Vec<usize>),
    good_enough: Micros,
    steps: usize,
}

impl Search<'_> {
    fn descend(&mut self, left: Micros) {
        let (Some(&unit), Some(&shortest)) = (self.units.get(self.path.len()), self.units.last()) else {
            self.best = (self.loads.iter().copied().max().unwrap_or(0), self.path.clone());
            return;
        };
        let (time, shortest) = (self.workers.time(unit), self.workers.time(shortest));
        let room = self.loads.iter().map(|load| self.best.0.saturating_sub(load + 1)).filter(|&room| room >= shortest);
        if room.fold(0, Micros::saturating_add) < left {
            return;
        }
        for worker in 0..self.loads.len() {
            self.steps += self.loads.len();
            if self.steps > EXHAUSTIVE_STEPS
                || self.best.0 <= self.good_enough
                || self.loads.iter().any(|&it| it >= self.best.0)
            {
                return;
            }
            let stride = if self.has_pins { self.workers.shards } else { 1 };
            let has_twin =
                (worker % stride..worker).step_by(stride).any(|other| self.loads[other] == self.loads[worker]);
            if !has_twin && self.loads[worker] + time < self.best.0 && self.workers.may_take(worker, unit) {
                self.loads[worker] += time;
                self.path.push(worker);
                self.descend(left - time);
                self.path.pop();
                self.loads[worker] -= time;
            }
        }
    }
}
