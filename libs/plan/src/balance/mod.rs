//! Shares units among shards, so that the last worker of the last shard ends as early as possible.
//!
//! A shard's workers each take the next unit of its list when they are free, and the shard pays for each setup that it
//! loads. Every search is bounded by a count of steps, never by a clock, so that all machines agree.

mod kinds;
mod order;
mod risk;
mod setups;
mod unit;
mod workers;

pub use order::finish;
pub use risk::{lead_of_queue, risky_first};
pub use unit::{CERTAIN, Shape, Unit};

use crate::Micros;

/// Each shard's units, in running order. Equal units are told apart by their place in `units`.
pub fn balance(units: &[Unit], shape: Shape) -> Vec<Vec<u32>> {
    let mut longest_first: Vec<(Micros, u32)> = (0..).zip(units).map(|(at, unit)| (!unit.time, at)).collect();
    longest_first.sort_unstable();
    let longest_first: Vec<u32> = longest_first.into_iter().map(|(_, at)| at).collect();
    let bound = lower_bound(units, shape).0;
    let mut shards = workers::share(units, &longest_first, shape, bound);
    if units.iter().any(|unit| unit.setup.is_some()) {
        shards = setups::share(units, &longest_first, shape, shards);
    }
    fill_empty_shards(units, &mut shards);
    order::arrange(units, shards, shape)
}

/// As [`balance`], but units of different `kinds` share a shard only where there are too few shards, or pins say so.
pub fn apart<Kind: Ord>(units: &[Unit], kinds: &[Kind], shape: Shape) -> Vec<Vec<u32>> {
    let mut shards = vec![Vec::new(); shape.shards];
    for share in kinds::share(units, kinds, shape.shards) {
        let lists = balance(&share.as_a_stage(units), Shape { shards: share.shards.len(), ..shape });
        for (list, &shard) in lists.iter().zip(&share.shards) {
            shards[shard].extend(list.iter().map(|&at| share.units[at as usize]));
        }
    }
    order::arrange(units, shards, shape)
}

/// A runner given no tests may fail or run everything, and a machine would be wasted.
fn fill_empty_shards(units: &[Unit], shards: &mut [Vec<u32>]) {
    while let Some(empty) = shards.iter().position(Vec::is_empty) {
        let movable =
            |shard: usize| Some((shard, shards[shard].iter().rposition(|&at| units[at as usize].pin.is_none())?));
        let donors = (0..shards.len()).filter(|&shard| shards[shard].len() > 1).filter_map(movable);
        let Some((donor, place)) = donors.max_by_key(|&(shard, _)| shards[shard].len()) else { return };
        let unit = shards[donor].remove(place);
        shards[empty].push(unit);
    }
}

/// What sets the lower bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// All the work, shared evenly.
    Total,
    /// This one unit.
    Longest(usize),
    /// There are more long units than workers, so one worker must take this many.
    Crowded(usize),
    /// The units pinned to this shard.
    Pins(usize),
}

pub fn lower_bound(units: &[Unit], shape: Shape) -> (Micros, Limit) {
    let (workers, all_workers) = (shape.workers as Micros, shape.shards * shape.workers);
    let setups = units.iter().filter_map(|unit| unit.setup).max().map_or(0, |last| Micros::from(last) + 1);
    let total = units.iter().map(|unit| unit.time).sum::<Micros>() + setups * shape.setup_time * workers;
    let mut limits = vec![(total / all_workers as Micros, Limit::Total)];

    let alone = |unit: &Unit| unit.time + unit.setup.map_or(0, |_| shape.setup_time);
    limits.extend(
        units.iter().enumerate().map(|(at, unit)| (alone(unit), at)).max().map(|(time, at)| (time, Limit::Longest(at))),
    );

    // Of the longest `k * all_workers + 1` units, some worker gets `k + 1`.
    const DEEPEST: usize = 8;
    let mut times: Vec<Micros> = units.iter().map(|unit| !unit.time).collect();
    if times.len() > DEEPEST * all_workers + 1 {
        times.select_nth_unstable(DEEPEST * all_workers);
        times.truncate(DEEPEST * all_workers + 1);
    }
    times.sort_unstable();
    for k in (1..=DEEPEST).take_while(|k| k * all_workers < times.len()) {
        limits
            .push((times[k * all_workers - k..=k * all_workers].iter().map(|time| !time).sum(), Limit::Crowded(k + 1)));
    }

    let mut pinned = vec![0; shape.shards];
    units.iter().filter_map(|unit| Some((unit.pin?, unit.time))).for_each(|(pin, time)| pinned[pin as usize] += time);
    limits.extend(pinned.iter().enumerate().map(|(shard, time)| (time / workers, Limit::Pins(shard))));
    limits.into_iter().reduce(|best, next| if next.0 > best.0 { next } else { best }).unwrap_or((0, Limit::Total))
}
