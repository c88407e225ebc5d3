//! The order of the line. The plan's knows only times, and may leave large units to the end, when no small one is left
//! to fill the gaps beside them. No one rule is best for every suite, so a few are played through.

use plan::Micros;

use super::{Admission, Demand};

/// A longer line keeps its order.
const MOST_UNITS: usize = 10_000;

impl<T> Admission<T> {
    /// Call it before anything runs. The order changes only if that ends a fiftieth sooner.
    pub fn put_in_best_order(&mut self) {
        let demands: Vec<Demand> = self.line.iter().map(|(demand, _)| *demand).collect();
        if demands.len() > MOST_UNITS || demands.iter().all(|it| it.bytes <= self.share()) {
            return;
        }
        let end = |order: &[usize]| self.end_of(order.iter().map(|&place| demands[place]));
        let as_given = end(&Vec::from_iter(0..demands.len()));
        let best = self.orders(&demands).into_iter().map(|order| (end(&order), order)).min();
        if let Some((_, order)) = best.filter(|(end, _)| *end < as_given - as_given / 50) {
            let mut units: Vec<_> = self.line.drain(..).map(Some).collect();
            self.line.extend(order.into_iter().filter_map(|place| units[place].take()));
        }
    }

    fn orders(&self, demands: &[Demand]) -> Vec<Vec<usize>> {
        let sorted_by = |key: &dyn Fn(usize) -> u64| {
            let mut keyed: Vec<(u64, usize)> = (0..demands.len()).map(key).zip(0..).collect();
            keyed.sort_unstable();
            keyed.into_iter().map(|(_, place)| place).collect::<Vec<usize>>()
        };
        // How many of its like can run at once, and so how much of the run's time it takes.
        let at_once = |place: usize| (self.budget / demands[place].bytes.max(1)).clamp(1, self.workers as u64);
        let load = |place: usize| demands[place].micros / at_once(place);

        // Those of each size are spread over the whole line, so that memory and workers are both in use throughout.
        let (mut totals, mut before) = (vec![0; self.workers + 1], vec![0; demands.len()]);
        for place in sorted_by(&|place| !demands[place].micros) {
            before[place] = totals[at_once(place) as usize];
            totals[at_once(place) as usize] += demands[place].micros.max(1);
        }
        let spread = |place: usize| (before[place] as f64 / totals[at_once(place) as usize] as f64 * 1e9) as u64;

        let mut orders = vec![sorted_by(&at_once), sorted_by(&|place| !load(place)), sorted_by(&spread)];
        for few in [1, 2, 3] {
            orders
                .push(sorted_by(&|place| if at_once(place) <= few { at_once(place) } else { few + 1 + spread(place) }));
        }
        orders
    }

    /// When `line` would end, if its estimates were exact.
    pub(super) fn end_of(&self, line: impl Iterator<Item = Demand>) -> Micros {
        let mut play = Admission::new(Some(self.budget), self.workers);
        play.add(line.map(|demand| (demand, ())));
        let (mut now, mut free) = (0, Vec::from_iter(0..self.workers));
        loop {
            while free.last().is_some_and(|&worker| play.start(worker, now, &[]).is_some()) {
                free.pop();
            }
            let Some(next) = play.running.iter().min_by_key(|it| it.ends) else { return now };
            now = next.ends;
            free.extend(play.running.extract_if(.., |it| it.ends <= now).map(|it| it.worker));
        }
    }
}
