//! Where a metric stepped, and where it drifted. The values are the oldest first, and a place is an index among them.

use std::ops::Range;

use plan::metrics::Tolerance;

/// With no tolerance, a move must be larger than this, and so many times the noise.
const LEAST_MOVE: Tolerance = Tolerance::Percent(1.0);
const TIMES_THE_NOISE: f64 = 8.0;
/// Of the changes, so many tell the noise.
const SAMPLES: usize = 200;
/// A metric that changes in few builds, but this often, has the noise of those changes.
const MANY_CHANGES: usize = 10;
/// At most so many values are averaged, so that noise is not taken for a drift.
const WIDEST: usize = 10;
/// A move of exactly the tolerance is none, however its values were rounded.
const ROUNDING: f64 = 1e-9;

/// From the value at one place to that at a later one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Move {
    pub from: usize,
    pub to: usize,
}

#[derive(Debug, Default, PartialEq)]
pub struct Trend {
    /// The oldest first.
    pub steps: Vec<Move>,
    /// The largest fall and the largest rise that have no step in them.
    pub drifts: Vec<Move>,
}

impl Move {
    pub fn values(self, values: &[f64]) -> [f64; 2] {
        [values[self.from], values[self.to]]
    }

    pub fn size(self, values: &[f64]) -> f64 {
        (values[self.to] - values[self.from]).abs()
    }
}

pub fn trend(values: &[f64], tolerance: Option<Tolerance>) -> Trend {
    let least = if tolerance.is_some() { 0.0 } else { TIMES_THE_NOISE * usual_change(values) };
    let (mut steps, mut stretches, mut start) = (Vec::new(), Vec::new(), 0);
    for to in 1..values.len() {
        let change = (values[to] - values[to - 1]).abs();
        if change > least && change > allowed(tolerance, values[to - 1]) {
            steps.push(Move { from: to - 1, to });
            stretches.push(std::mem::replace(&mut start, to)..to);
        }
    }
    stretches.push(start..values.len());
    let found = Vec::from_iter(stretches.into_iter().map(|stretch| drifts(values, stretch, tolerance)));
    let largest =
        |way: usize| found.iter().filter_map(|it| it[way]).max_by(|a, b| a.size(values).total_cmp(&b.size(values)));
    Trend { steps, drifts: (0..2).filter_map(largest).collect() }
}

fn allowed(tolerance: Option<Tolerance>, from: f64) -> f64 {
    tolerance.unwrap_or(LEAST_MOVE).around(from) + from.abs() * ROUNDING
}

/// The median size of a change from one value to the next. A single change tells nothing of noise.
fn usual_change(values: &[f64]) -> f64 {
    let pairs = values.windows(2).step_by(values.len() / SAMPLES + 1);
    let mut changes = Vec::from_iter(pairs.map(|pair| (pair[1] - pair[0]).abs()));
    if changes.iter().filter(|&&it| it > 0.0).count() >= MANY_CHANGES {
        changes.retain(|&it| it > 0.0);
    }
    match changes.len() {
        0 | 1 => 0.0,
        all => *changes.select_nth_unstable_by((all - 1) / 2, f64::total_cmp).1,
    }
}

/// The largest fall and the largest rise in a stretch with no step, where they are large enough.
fn drifts(values: &[f64], stretch: Range<usize>, tolerance: Option<Tolerance>) -> [Option<Move>; 2] {
    let (own, length) = (&values[stretch.clone()], stretch.len());
    if length < 3 {
        return [None; 2];
    }
    // An even slope is no noise.
    let slope = (own[length - 1] - own[0]) / (length - 1) as f64;
    let scatter = own.windows(2).map(|pair| (pair[1] - pair[0] - slope).abs()).sum::<f64>() / (length - 1) as f64;
    let noise = TIMES_THE_NOISE * scatter;
    let width = ((noise / allowed(tolerance, own[0])).powi(2) as usize).min(length / WIDEST).clamp(1, WIDEST);
    let least = if tolerance.is_some() { 0.0 } else { noise / (width as f64).sqrt() };
    let means = Vec::from_iter(own.rchunks_exact(width).rev().map(|it| it.iter().sum::<f64>() / width as f64));
    let first = stretch.start + length % width;
    let in_values = |it: Move| Move { from: first + it.from * width, to: first + (it.to + 1) * width - 1 };
    [-1.0, 1.0].map(|sign| {
        let is_large = |[from, to]: [f64; 2]| sign * (to - from) > least.max(allowed(tolerance, from));
        let is_a_drift = |it: &Move| is_large(it.values(&means)) && is_large(in_values(*it).values(values));
        let whole = Some(largest_rise(&means, sign)).filter(is_a_drift)?;
        let inner = without_level_ends(&means, whole, sign, 2.0 * scatter / (width as f64).sqrt());
        Some(in_values(Some(inner).filter(is_a_drift).unwrap_or(whole)))
    })
}

/// In noise, the lowest value may lie long before a rise began, and the highest long after it ended.
fn without_level_ends(values: &[f64], rise: Move, sign: f64, noise: f64) -> Move {
    let own = &values[rise.from..=rise.to];
    let has_noise = own.windows(2).any(|pair| sign * (pair[1] - pair[0]) < 0.0);
    let is_near = |value: f64, end: usize| has_noise && (value - values[end]).abs() <= noise;
    let from = rise.from + own.iter().rposition(|&it| is_near(it, rise.from)).unwrap_or(0);
    let to = (from..rise.to).find(|&place| is_near(values[place], rise.to)).unwrap_or(rise.to);
    // A short end may as well be a part of the slope.
    let is_long = |end: usize| end * 4 > own.len();
    Move {
        from: if is_long(from - rise.from) { from } else { rise.from },
        to: if is_long(rise.to - to) { to } else { rise.to },
    }
}

/// Of the values times `sign`. Of equal rises, the shortest.
fn largest_rise(values: &[f64], sign: f64) -> Move {
    let (mut best, mut most, mut lowest) = (Move { from: 0, to: 0 }, 0.0, 0);
    for (to, value) in values.iter().enumerate() {
        let rise = sign * (value - values[lowest]);
        if rise <= 0.0 {
            lowest = to;
        } else if rise > most {
            (best, most) = (Move { from: lowest, to }, rise);
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;

    const THREE_PERCENT: Option<Tolerance> = Some(Tolerance::Percent(3.0));

    /// Around `level`, by up to 1.
    fn noisy(level: impl Fn(usize) -> f64) -> Vec<f64> {
        let mut state = 27_u64;
        let mut noise = move || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 40) as f64 / f64::from(1 << 23) - 1.0
        };
        (0..300).map(|place| level(place) + noise()).collect()
    }

    #[test]
    fn noise_is_neither_a_step_nor_a_drift() {
        let values = noisy(|_| 100.0);
        for tolerance in [None, THREE_PERCENT] {
            (10..=300).for_each(|end| assert_eq!(trend(&values[..end], tolerance), Trend::default(), "{end}"));
        }
        assert_eq!([trend(&[], None), trend(&[0.0; 5], None)], [Trend::default(), Trend::default()]);
        assert_eq!(trend(&[0.7, 0.63], Some(Tolerance::Percent(10.0))), Trend::default());
    }

    #[test]
    fn a_step_and_a_drift_are_found_in_noise() {
        for tolerance in [None, THREE_PERCENT] {
            let stepped = trend(&noisy(|place| if place < 120 { 100.0 } else { 110.0 }), tolerance);
            assert_eq!(stepped, Trend { steps: vec![Move { from: 119, to: 120 }], drifts: vec![] });
            let Trend { steps, drifts } = trend(&noisy(|place| 100.0 - place as f64 / 30.0), tolerance);
            assert!(steps.is_empty() && matches!(drifts[..], [Move { from: ..40, to: 260.. }]), "{drifts:?}");
        }
    }

    #[test]
    fn the_level_noise_before_a_drift_is_no_part_of_it() {
        let drifts = trend(&noisy(|place| 100.0 - place.saturating_sub(200) as f64 / 5.0), THREE_PERCENT).drifts;
        assert!(matches!(drifts[..], [Move { from: 190..215, to: 285.. }]), "{drifts:?}");
    }

    #[test]
    fn a_drift_has_its_own_builds_and_no_step_in_it() {
        let values = [&[200.0][..], &[100.0; 50], &[98.0, 96.0, 94.0], &[94.0; 5]].concat();
        let expected = Trend { steps: vec![Move { from: 0, to: 1 }], drifts: vec![Move { from: 50, to: 53 }] };
        assert_eq!(trend(&values, THREE_PERCENT), expected);
    }
}
