//! Finding the builds at which the tests came to take longer, and stayed so.

use std::ops::Range;

/// Builds on each side of a comparison. Their median is not moved by a slow machine or a build that stopped early.
const WINDOW: usize = 7;
const FEWEST_BUILDS: usize = 3;
const LEAST_GROWTH: f64 = 1.1;
const MOST_STEPS: usize = 3;

/// The builds `after` took longer than the builds `before`. Growth that was gradual has builds between the two.
#[derive(Debug, PartialEq)]
pub struct Rise {
    pub before: Range<usize>,
    pub after: Range<usize>,
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

impl Rise {
    pub fn is_gradual(&self) -> bool {
        self.before.end < self.after.start
    }

    pub fn medians(&self, seconds: &[f64]) -> [f64; 2] {
        [&self.before, &self.after].map(|builds| median(seconds[builds.clone()].iter().copied()).unwrap_or(0.0))
    }

    fn growth(&self, seconds: &[f64]) -> f64 {
        let [before, after] = self.medians(seconds);
        after - before
    }

    /// The share of the pairs of a build before and a build after in which the later is clearly slower.
    fn clarity(&self, seconds: &[f64]) -> f64 {
        let (before, after) = (&seconds[self.before.clone()], &seconds[self.after.clone()]);
        let slower = |early: &f64| after.iter().filter(|&&late| late > early * LEAST_GROWTH).count();
        before.iter().map(slower).sum::<usize>() as f64 / (before.len() * after.len()) as f64
    }

    fn is_clear(&self, seconds: &[f64]) -> bool {
        self.clarity(seconds) >= 0.9
    }
}

/// The largest steps in the builds' `seconds`, the newest first; then the growth from first to last, if they do not explain it.
pub fn rises(seconds: &[f64]) -> Vec<Rise> {
    let end = seconds.len();
    let step = |at: usize| Rise { before: at.saturating_sub(WINDOW)..at, after: at..end.min(at + WINDOW) };
    let places = FEWEST_BUILDS..(end + 1).saturating_sub(FEWEST_BUILDS);
    let mut candidates: Vec<Rise> = places.map(step).filter(|it| it.is_clear(seconds)).collect();
    candidates.sort_by(|a, b| b.clarity(seconds).total_cmp(&a.clarity(seconds)));
    let mut steps: Vec<Rise> = Vec::new();
    for candidate in candidates {
        if steps.iter().all(|it| it.after.start.abs_diff(candidate.after.start) >= WINDOW) {
            steps.push(candidate);
        }
    }
    steps.sort_by(|a, b| b.growth(seconds).total_cmp(&a.growth(seconds)));
    steps.truncate(MOST_STEPS);
    steps.sort_by_key(|it| std::cmp::Reverse(it.after.start));
    let whole = Rise { before: 0..WINDOW, after: end.saturating_sub(WINDOW)..end };
    let explained: f64 = steps.iter().map(|it| it.growth(seconds)).sum();
    if whole.is_gradual() && whole.is_clear(seconds) && explained < whole.growth(seconds) / 2.0 {
        steps.push(whole);
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lasting_step_is_found_at_its_build_and_noise_is_not() {
        let mut seconds: Vec<f64> = (0..60).map(|build| 100.0 + f64::from(build % 5)).collect();
        (seconds[10], seconds[11], seconds[20]) = (300.0, 280.0, 5.0);
        (0..=60).for_each(|end| assert_eq!(rises(&seconds[..end]), [], "{end}"));
        seconds[40..].iter_mut().for_each(|it| *it += 30.0);
        assert_eq!(rises(&seconds), [Rise { before: 33..40, after: 40..47 }]);
    }

    #[test]
    fn gradual_growth_is_measured_from_first_to_last() {
        let seconds: Vec<f64> = (100..200).map(f64::from).collect();
        assert_eq!(rises(&seconds), [Rise { before: 0..7, after: 93..100 }]);
    }
}
