//! Which waiting unit a free worker starts, so that those that run fit a budget of memory together.
//!
//! The first in line starts as soon as it fits, or nothing else runs. Until then a later one that fits may pass it, if by
//! the estimates that delays it not at all: the later one ends before there is room for the first, or both fit side by
//! side. Wrong estimates can delay the first, but cannot starve it: once the time that it was promised has come, only
//! what fits beside it starts.

mod order;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use plan::{Micros, Planned};

/// How far down the line a gap is offered.
pub const LOOKAHEAD: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Demand {
    pub bytes: u64,
    pub micros: Micros,
}

impl Demand {
    /// Of tests that run in a row. One whose memory is not known takes `share`.
    pub fn of(unit: &[&Planned], share: u64, memory_of: impl Fn(&Planned) -> Option<u64>) -> Self {
        Self {
            bytes: unit.iter().map(|test| memory_of(test).unwrap_or(share)).max().unwrap_or(0),
            micros: unit.iter().map(|test| test.micros.max(1)).sum(),
        }
    }
}

/// What a run can take from a queue without keeping it from agents that could start it.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub free_bytes: u64,
    /// One worker's part of the budget.
    pub share: u64,
    /// Whether it also takes one unit that does not fit yet. Otherwise a large one might be left to the very end.
    pub has_empty_line: bool,
}

struct Running {
    worker: usize,
    bytes: u64,
    ends: Micros,
    /// It has passed the first in line because both fit, so its end is not counted on.
    is_beside_first: bool,
}

pub struct Admission<T> {
    budget: u64,
    workers: usize,
    line: VecDeque<(Demand, T)>,
    running: Vec<Running>,
}

impl<T> Admission<T> {
    /// With no budget, units start in the order in which they are added.
    pub fn new(budget: Option<u64>, workers: usize) -> Self {
        Self { budget: budget.unwrap_or(u64::MAX), workers: workers.max(1), line: VecDeque::new(), running: Vec::new() }
    }

    /// What a test takes whose memory is not known, so that every worker can have one.
    pub fn share(&self) -> u64 {
        self.budget / self.workers as u64
    }

    pub fn waiting(&self) -> usize {
        self.line.len()
    }

    pub fn add(&mut self, units: impl IntoIterator<Item = (Demand, T)>) {
        self.line.extend(units);
    }

    /// Frees what `worker` ran, and says whether it ran anything.
    pub fn end(&mut self, worker: usize) -> bool {
        self.running.extract_if(.., |it| it.worker == worker).count() > 0
    }

    pub fn room(&self) -> Room {
        let spoken_for = self.running.iter().map(|it| it.bytes).chain(self.line.iter().skip(1).map(|it| it.0.bytes));
        let free_bytes = spoken_for.fold(self.budget, u64::saturating_sub);
        Room { free_bytes, share: self.share(), has_empty_line: self.line.is_empty() }
    }

    /// The unit that the free `worker` is to start `now`, if any. `idle` has the bytes that each free worker holds all
    /// the same, as a pytest process does; a demand includes its own worker's.
    pub fn start(&mut self, worker: usize, now: Micros, idle: &[u64]) -> Option<T> {
        let (place, is_beside_first) = self.choose(now, idle)?;
        let (Demand { bytes, micros }, unit) = self.line.remove(place)?;
        if place == 0 {
            self.running.iter_mut().for_each(|it| it.is_beside_first = false);
        }
        self.running.push(Running { worker, bytes, ends: now.saturating_add(micros), is_beside_first });
        Some(unit)
    }

    fn choose(&self, now: Micros, idle: &[u64]) -> Option<(usize, bool)> {
        let least = i128::from(idle.iter().copied().min().unwrap_or(0));
        let added = |bytes: u64| (i128::from(bytes) - least).max(0);
        let of_workers = least * self.workers as i128 + idle.iter().map(|&bytes| added(bytes)).sum::<i128>();
        let free = i128::from(self.budget) - of_workers - self.running.iter().map(|it| added(it.bytes)).sum::<i128>();
        let first = added(self.line.front()?.0.bytes);
        if first <= free || self.running.is_empty() {
            return Some((0, false));
        }

        let counted_on = self.running.iter().filter(|it| !it.is_beside_first);
        let mut endings: Vec<(Micros, i128)> = counted_on.map(|it| (it.ends.max(now), added(it.bytes))).collect();
        endings.sort_unstable();
        // When the first will start, and what it will leave free.
        let (mut promised, mut spare) = (now, free - first);
        for (ends, bytes) in endings {
            if spare < 0 || ends == promised {
                (promised, spare) = (ends, spare + bytes);
            }
        }
        self.line.iter().enumerate().take(LOOKAHEAD).skip(1).find_map(|(place, (demand, _))| {
            let (bytes, ends_in_time) = (added(demand.bytes), now.saturating_add(demand.micros.max(1)) <= promised);
            (bytes <= free && (ends_in_time || bytes <= spare)).then_some((place, !ends_in_time))
        })
    }
}
