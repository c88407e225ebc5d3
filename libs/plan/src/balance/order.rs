//! The order inside a shard, which costs more than the packing does if it is wrong.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use super::unit::{Shape, Unit};
use crate::Micros;

/// The finish may be later by one part in this many, if short units then keep their order and so share fixtures.
const PRICE_OF_ORDER: Micros = 5_000;

/// When the last worker ends, if each takes the next of `list` as soon as it is free.
pub fn finish(units: &[Unit], list: &[u32], shape: Shape) -> Micros {
    let mut workers = BinaryHeap::from(vec![Reverse(0); shape.workers.min(list.len())]);
    for &at in list {
        workers.peek_mut().expect("there is a worker").0 += units[at as usize].time;
    }
    workers.into_iter().map(|Reverse(end)| end).max().unwrap_or(0) + setups_in(units, list) as Micros * shape.setup_time
}

pub(super) fn setups_in(units: &[Unit], list: &[u32]) -> usize {
    list.iter().filter_map(|&at| units[at as usize].setup).collect::<BTreeSet<_>>().len()
}

/// Each setup's units together, longest first; the setup with the longest unit leads.
pub(super) fn by_setup(units: &[Unit], list: &[u32]) -> Vec<u32> {
    let mut list = list.to_vec();
    list.sort_by_key(|&at| (Reverse(units[at as usize].time), at));
    gather_setups(units, list)
}

/// Moves each unit up to the first that has its setup.
pub(super) fn gather_setups(units: &[Unit], mut list: Vec<u32>) -> Vec<u32> {
    let mut ranks = BTreeMap::new();
    for &at in &list {
        let next = ranks.len();
        ranks.entry(units[at as usize].setup).or_insert(next);
    }
    if ranks.len() > 1 {
        list.sort_by_key(|&at| ranks[&units[at as usize].setup]);
    }
    list
}

/// Units longer than `short` first, longest first; then the others as the inventory has them.
fn long_first(units: &[Unit], list: &[u32], short: Micros) -> Vec<u32> {
    let key = |unit: Unit| (Reverse(if unit.time > short { unit.time } else { 0 }), unit.position);
    let mut keyed: Vec<_> = list.iter().map(|&at| (key(units[at as usize]), at)).collect();
    keyed.sort_unstable();
    gather_setups(units, keyed.into_iter().map(|(_, at)| at).collect())
}

/// Puts each shard in running order. They arrive in the order in which their units were meant to start.
pub fn arrange(units: &[Unit], shards: Vec<Vec<u32>>, shape: Shape) -> Vec<Vec<u32>> {
    if shape.workers == 1 {
        return shards.iter().map(|list| long_first(units, list, Micros::MAX)).collect();
    }
    let end = |list: &Vec<u32>| finish(units, list, shape);
    let soonest = |list: Vec<u32>| {
        let orders = [long_first(units, &list, 0), by_setup(units, &list), gather_setups(units, list)];
        orders.into_iter().min_by_key(end).unwrap_or_default()
    };
    let shards: Vec<Vec<u32>> = shards.into_iter().map(soonest).collect();
    let last = shards.iter().map(end).max().unwrap_or(0);
    let relax = |list: Vec<u32>| {
        // Nothing over a twentieth of the shard counts as short, since its estimate may be low.
        let limits = std::iter::successors(Some(end(&list) / 20), |&short| (short > 0).then_some(short / 2));
        let mut orders = limits.map(|short| long_first(units, &list, short));
        orders.find(|order| end(order) <= last + last / PRICE_OF_ORDER).unwrap_or(list)
    };
    shards.into_iter().map(relax).collect()
}
