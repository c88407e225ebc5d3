//! `order = "risk"`: what is most likely to fail, for the time that it takes, goes first, unless the stage would end later.
//!
//! One worker ends at the same time in any order. Several must start their long units at once and end with short ones,
//! so only the start of their list is ordered by risk.

use std::cmp::{Ordering, Reverse};

use super::order::{finish, gather_setups};
use super::unit::{Shape, Unit};
use crate::Micros;

/// The predicted finish may be later by one part in this many.
const PRICE_OF_RISK: Micros = 100;
/// With several workers, the risky units that go first make up one part in this many of the work. If that ends too
/// late, the next number is tried.
const PARTS_OF_THE_WORK: [Micros; 5] = [5, 10, 20, 40, 80];
/// An estimate counts as at least one part in this many of the mean, since tiny times are mostly noise.
const PARTS_OF_THE_MEAN: Micros = 100;
const MOST_SWAPS: usize = 1_000;
const SWAP_STEPS: usize = 8_000_000;

/// Reorders `shards`, which are balanced and in their usual running order, and spreads the risky units over them.
pub fn risky_first(units: &[Unit], mut shards: Vec<Vec<u32>>, shape: Shape) -> Vec<Vec<u32>> {
    let last = shards.iter().map(|list| finish(units, list, shape)).max().unwrap_or(0);
    let urgency = Urgency::of(units);
    spread(&urgency, &mut shards, shape, last + last / PRICE_OF_RISK / 2);
    let reorder = |list: Vec<u32>| match shape.workers {
        1 => gather_setups(units, urgency.sorted(&list)),
        _ => with_lead(&urgency, &list, shape, last + last / PRICE_OF_RISK).map_or(list, |(order, _)| order),
    };
    shards.into_iter().map(reorder).collect()
}

/// The units that agents take before all others, in order. The queue keeps setups together by itself.
pub fn lead_of_queue(units: &[Unit], shape: Shape) -> Vec<u32> {
    let units: Vec<Unit> = units.iter().map(|&unit| Unit { setup: None, ..unit }).collect();
    // Any number of agents may come, so the order must suit several even if one was planned.
    let shape = Shape { shards: 1, workers: (shape.shards * shape.workers).max(2), ..shape };
    let list = longest_first(&units, (0..units.len() as u32).collect());
    let last = finish(&units, &list, shape);
    let found = with_lead(&Urgency::of(&units), &list, shape, last + last / PRICE_OF_RISK);
    found.map(|(order, leading)| order[..leading].to_vec()).unwrap_or_default()
}

/// Compares units by their risk over their time.
struct Urgency<'a> {
    units: &'a [Unit],
    least_time: Micros,
}

impl<'a> Urgency<'a> {
    fn of(units: &'a [Unit]) -> Self {
        let mean = units.iter().map(|unit| unit.time).sum::<Micros>() / units.len().max(1) as Micros;
        Self { units, least_time: mean / PARTS_OF_THE_MEAN }
    }

    /// `Less` if `a` goes first.
    fn compare(&self, a: u32, b: u32) -> Ordering {
        let (a, b) = (self.units[a as usize], self.units[b as usize]);
        let product = |risk: u32, time: Micros| u128::from(risk) * u128::from(time.max(self.least_time));
        product(b.risk, a.time).cmp(&product(a.risk, b.time))
    }

    /// Equal units keep the inventory's order.
    fn sorted(&self, list: &[u32]) -> Vec<u32> {
        let mut list = list.to_vec();
        list.sort_by(|&a, &b| {
            self.compare(a, b).then_with(|| self.units[a as usize].position.cmp(&self.units[b as usize].position))
        });
        list
    }
}

fn longest_first(units: &[Unit], mut list: Vec<u32>) -> Vec<u32> {
    list.sort_by_key(|&at| Reverse(units[at as usize].time));
    list
}

/// `list` with a lead before the rest: the units that take half its time or more, and then the most urgent. Gives the
/// first such order that ends by `limit`, and the length of its lead.
fn with_lead(urgency: &Urgency, list: &[u32], shape: Shape, limit: Micros) -> Option<(Vec<u32>, usize)> {
    let units = urgency.units;
    let time = |at: &u32| units[*at as usize].time;
    let (end, total) = (finish(units, list, shape), list.iter().map(time).sum::<Micros>());
    let (long, short): (Vec<u32>, Vec<u32>) = list.iter().partition(|at| time(at) * 2 >= end);
    let (urgent_long, urgent_short) = (urgency.sorted(&long), urgency.sorted(&short));
    for parts in PARTS_OF_THE_WORK {
        let mut spent = 0;
        let has_room = |at: &&u32| {
            spent += time(at);
            spent - time(at) <= total / parts
        };
        let (risky, others) = urgent_short.split_at(urgent_short.iter().take_while(has_room).count());
        let mut is_risky = risky.to_vec();
        is_risky.sort_unstable();
        let as_balanced: Vec<u32> = short.iter().copied().filter(|at| is_risky.binary_search(at).is_err()).collect();
        let by_length = longest_first(units, others.to_vec());
        for (long, rest) in
            [(&urgent_long, &by_length), (&urgent_long, &as_balanced), (&long, &by_length), (&long, &as_balanced)]
        {
            let order = gather_setups(units, [long, risky, rest].concat());
            if finish(units, &order, shape) <= limit {
                return Some((order, long.len() + risky.len()));
            }
        }
    }
    None
}

/// Deals the units of more than the mean risk to the shards, the most urgent first, so that none waits behind another
/// while a shard has nothing risky to run. A unit moves by trading places with a safe one of its setup and nearly its time.
fn spread(urgency: &Urgency, shards: &mut [Vec<u32>], shape: Shape, limit: Micros) {
    let units = urgency.units;
    let mean = units.iter().map(|unit| u64::from(unit.risk)).sum::<u64>() / units.len().max(1) as u64;
    let is_risky = |at: &u32| u64::from(units[*at as usize].risk) > mean;
    let mut places = vec![(0, 0); units.len()];
    for (shard, list) in shards.iter().enumerate() {
        list.iter().enumerate().for_each(|(place, &at)| places[at as usize] = (shard, place));
    }
    // The inventory's order must move no test to another shard.
    let mut risky: Vec<u32> = (0..units.len() as u32).filter(is_risky).collect();
    risky.sort_by(|&a, &b| urgency.compare(a, b));
    let (mut risky_time, mut steps) = (vec![0; shards.len()], 0);
    for at in risky.into_iter().take(MOST_SWAPS) {
        let (unit, (own, place)) = (units[at as usize], places[at as usize]);
        let other = (0..shards.len()).min_by_key(|&shard| (risky_time[shard], shard != own)).unwrap_or(own);
        let mut home = own;
        if other != own && unit.pin.is_none() && steps < SWAP_STEPS {
            steps += shards[own].len() + 2 * shards[other].len();
            let partners = shards[other].iter().copied().enumerate().filter(|(_, partner)| {
                !is_risky(partner)
                    && units[*partner as usize].pin.is_none()
                    && units[*partner as usize].setup == unit.setup
            });
            if let Some((there, partner)) =
                partners.min_by_key(|&(_, it)| (units[it as usize].time.abs_diff(unit.time), it))
            {
                (shards[own][place], shards[other][there]) = (partner, at);
                if [own, other].iter().all(|&shard| finish(units, &shards[shard], shape) <= limit) {
                    home = other;
                } else {
                    (shards[own][place], shards[other][there]) = (at, partner);
                }
            }
        }
        risky_time[home] += unit.time;
    }
}
