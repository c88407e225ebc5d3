//! Balancing where a shard pays for each setup that it loads.
//!
//! Setups are poured into the shards one after another, each shard up to a common level, so that only a setup on a
//! boundary is loaded twice. Several orders of pouring are tried, and the best are evened out unit by unit.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::order;
use super::unit::{Shape, Unit};
use crate::Micros;

const POUR_STEPS: usize = 20_000_000;
const MOST_ORDERS: usize = 200;
const EVEN_STEPS: usize = 2_000_000;
/// So many of the best pourings are evened out.
const FINALISTS: usize = 12;

/// One shard. Its load counts a setup once for each worker, since all of them wait for it.
#[derive(Clone, Default)]
struct Bin {
    units: Vec<u32>,
    load: Micros,
    setups: BTreeMap<u32, usize>,
}

struct Pourer<'a> {
    units: &'a [Unit],
    shape: Shape,
    /// The bins with their pinned units.
    start: Vec<Bin>,
}

/// The best of `by_time` and the plans that keep setups together.
pub fn share(units: &[Unit], longest_first: &[u32], shape: Shape, by_time: Vec<Vec<u32>>) -> Vec<Vec<u32>> {
    let mut pourer = Pourer { units, shape, start: Vec::new() };
    let mut start = vec![Bin::default(); shape.shards];
    let mut families: BTreeMap<Option<u32>, Vec<u32>> = BTreeMap::new();
    for &at in longest_first {
        match units[at as usize] {
            Unit { pin: Some(pin), .. } => pourer.add(&mut start[pin as usize], at),
            Unit { setup, .. } => families.entry(setup).or_default().push(at),
        }
    }
    pourer.start = start;
    let loose = families.remove(&None).unwrap_or_default();
    let mut families: Vec<Vec<u32>> = families.into_values().collect();
    families.sort_by_key(|family| Reverse(pourer.time_of(family)));

    let mut poured = vec![pourer.whole(&families, &loose)];
    let orders = (POUR_STEPS / (30 * (units.len() * 2 + shape.shards))).clamp(1, MOST_ORDERS);
    let mut seed = 1u64;
    for _ in 0..orders.min((1..=families.len().min(6)).product::<usize>() * 4) {
        poured.push(pourer.lowest_level(&families, &loose));
        // A fixed sequence of shuffles, the same on every machine.
        for last in (1..families.len()).rev() {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            families.swap(last, (seed >> 33) as usize % (last + 1));
        }
    }
    poured[1..].sort_by_key(|bins| (highest(bins), bins.iter().map(|bin| bin.setups.len()).sum::<usize>()));
    poured.truncate(FINALISTS);

    let mut plans = vec![by_time];
    for mut bins in poured {
        pourer.even_out(&mut bins);
        plans.push(bins.into_iter().map(|bin| bin.units).collect());
    }
    let scores: Vec<(Micros, usize)> = plans.iter().map(|plan| pourer.score(plan)).collect();
    // Estimates are not that exact, so a thousandth of the time is worth less than one change of setup.
    let soonest = scores.iter().map(|score| score.0).min().unwrap_or(0);
    let close = (0..plans.len()).filter(|&at| scores[at].0 <= soonest + soonest / 1000);
    plans.swap_remove(close.min_by_key(|&at| (scores[at].1, scores[at].0)).unwrap_or(0))
}

fn highest(bins: &[Bin]) -> Micros {
    bins.iter().map(|bin| bin.load).max().unwrap_or(0)
}

impl Pourer<'_> {
    fn setup_load(&self) -> Micros {
        self.shape.setup_time * self.shape.workers as Micros
    }

    fn time_of(&self, units: &[u32]) -> Micros {
        units.iter().map(|&at| self.units[at as usize].time).sum()
    }

    /// What a unit weighs in a bin that has `others` units of its setup.
    fn weight(&self, bin: &Bin, at: u32, others: usize) -> Micros {
        let unit = self.units[at as usize];
        let is_alone = unit.setup.is_some_and(|setup| bin.setups.get(&setup).copied().unwrap_or(0) == others);
        unit.time + if is_alone { self.setup_load() } else { 0 }
    }

    fn add(&self, bin: &mut Bin, at: u32) {
        bin.load += self.weight(bin, at, 0);
        bin.units.push(at);
        if let Some(setup) = self.units[at as usize].setup {
            *bin.setups.entry(setup).or_default() += 1;
        }
    }

    fn remove(&self, bin: &mut Bin, at: u32) {
        bin.load -= self.weight(bin, at, 1);
        bin.units.retain(|&other| other != at);
        if let Some(setup) = self.units[at as usize].setup {
            bin.setups.entry(setup).and_modify(|count| *count -= 1);
            bin.setups.retain(|_, count| *count > 0);
        }
    }

    /// Gives each of `lots`, whole, to the bin in which it would end first.
    fn deal<'a>(&self, bins: &mut [Bin], lots: impl Iterator<Item = &'a [u32]>) {
        for lot in lots {
            let bin =
                bins.iter_mut().min_by_key(|bin| bin.load + self.weight(bin, lot[0], 0)).expect("there is a shard");
            lot.iter().for_each(|&at| self.add(bin, at));
        }
    }

    /// No setup is loaded twice.
    fn whole(&self, families: &[Vec<u32>], loose: &[u32]) -> Vec<Bin> {
        let mut lots: Vec<&[u32]> = families.iter().map(Vec::as_slice).chain(loose.chunks(1)).collect();
        lots.sort_by_cached_key(|lot| Reverse(self.time_of(lot)));
        let mut bins = self.start.clone();
        self.deal(&mut bins, lots.into_iter());
        bins
    }

    fn lowest_level(&self, families: &[Vec<u32>], loose: &[u32]) -> Vec<Bin> {
        let total: Micros = self.units.iter().map(|unit| unit.time).sum();
        let setups = self.setup_load().saturating_mul(families.len() as Micros);
        let (mut low, mut high) =
            (total / self.shape.shards as Micros, (highest(&self.start) + total).saturating_add(setups));
        let mut best = self.pour(families, loose, high).expect("the first shard holds everything at this level");
        while high - low > high / 10_000 + 1 {
            let level = low + (high - low) / 2;
            match self.pour(families, loose, level) {
                Some(bins) => (high, best) = (level, bins),
                None => low = level,
            }
        }
        self.deal(&mut best, loose[self.long_ones(loose)..].chunks(1));
        best
    }

    /// How many of the units with no setup are too long to serve as filling.
    fn long_ones(&self, loose: &[u32]) -> usize {
        let share = self.time_of(loose) / self.shape.shards as Micros;
        loose.partition_point(|&at| self.units[at as usize].time > share / 4)
    }

    /// Fills each bin up to `level`, leaving room for the short units with no setup.
    fn pour(&self, families: &[Vec<u32>], loose: &[u32], level: Micros) -> Option<Vec<Bin>> {
        let mut bins = self.start.clone();
        let (long, short) = loose.split_at(self.long_ones(loose));
        for &at in long {
            self.add(bins.iter_mut().find(|bin| bin.load + self.units[at as usize].time <= level)?, at);
        }
        let mut current = 0;
        for family in families {
            let mut left = family.clone();
            loop {
                let bin = bins.get_mut(current)?;
                left.retain(|&at| {
                    let fits = bin.load + self.weight(bin, at, 0) <= level;
                    if fits {
                        self.add(bin, at);
                    }
                    !fits
                });
                if left.is_empty() {
                    break;
                }
                current += 1;
            }
        }
        let room = bins.iter().map(|bin| level.saturating_sub(bin.load)).fold(0, Micros::saturating_add);
        (room >= self.time_of(short)).then_some(bins)
    }

    /// Narrows the gap between two bins by a move or a swap that loads no new setup, until no pair gains.
    fn even_out(&self, bins: &mut [Bin]) {
        let (mut steps, mut changed) = (0, true);
        while std::mem::take(&mut changed) {
            for (heavy, light) in (0..bins.len()).flat_map(|a| (0..self.shape.shards).map(move |b| (a, b))) {
                let Ok([heavy, light]) = bins.get_disjoint_mut([heavy, light]) else { continue };
                steps += 1 + heavy.units.len() + light.units.len();
                if steps > EVEN_STEPS {
                    return;
                }
                if let Some((out, back)) = self.best_trade(heavy, light) {
                    self.remove(heavy, out);
                    self.add(light, out);
                    if let Some(back) = back {
                        self.remove(light, back);
                        self.add(heavy, back);
                    }
                    changed = true;
                }
            }
        }
    }

    fn best_trade(&self, heavy: &Bin, light: &Bin) -> Option<(u32, Option<u32>)> {
        let gap = heavy.load.checked_sub(light.load).filter(|&gap| gap > heavy.load / 100_000)?;
        let time = |at: u32| self.units[at as usize].time;
        let welcome = |bin: &Bin, at: u32| {
            let unit = self.units[at as usize];
            unit.pin.is_none() && unit.setup.is_none_or(|setup| bin.setups.contains_key(&setup))
        };
        let mut theirs: Vec<u32> = light.units.iter().copied().filter(|&at| welcome(heavy, at)).collect();
        theirs.sort_by_key(|&at| (time(at), at));
        let trades = heavy.units.iter().filter(|&&at| welcome(light, at)).flat_map(|&out| {
            let near = theirs.partition_point(|&at| time(at) + gap / 2 < time(out));
            [None, theirs.get(near).copied(), theirs.get(near.wrapping_sub(1)).copied()].map(|back| (out, back))
        });
        let new_gap =
            |&(out, back): &(u32, Option<u32>)| gap.abs_diff(2 * time(out).saturating_sub(back.map_or(0, time)));
        trades.min_by_key(new_gap).filter(|trade| new_gap(trade) < gap)
    }

    /// When the plan ends, and how many setups it loads.
    fn score(&self, plan: &[Vec<u32>]) -> (Micros, usize) {
        let end = |shard: &Vec<u32>| order::finish(self.units, &order::by_setup(self.units, shard), self.shape);
        (plan.iter().map(end).max().unwrap_or(0), plan.iter().map(|shard| order::setups_in(self.units, shard)).sum())
    }
}
