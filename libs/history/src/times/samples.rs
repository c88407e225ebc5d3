//! What is known about one test, and the estimate that follows from it.

use super::peaks::Peaks;

/// Samples kept for each test.
const KEPT: usize = 5;
/// The newest samples, whose median says what is normal now.
const RECENT: usize = 3;
/// A sample within this factor of the normal time is noise, which averaging removes. Any other is an outlier.
const NOISE: f64 = 1.3;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Samples {
    /// The oldest first.
    micros: [u64; KEPT],
    count: u8,
    /// The test has only ever failed. Its time is better than none, and the first pass replaces it.
    pub provisional: bool,
    /// Of one run: a cache spared it work, so that its time and peak are only the least that it can take. It is not stored.
    pub is_lower_bound: bool,
    /// Broad updates since it was last seen.
    pub missed: u8,
    /// Days since it was last seen.
    pub idle: u8,
    /// From 1, the number of its file in the section, if the key does not tell.
    pub file: u32,
    pub peaks: Peaks,
}

impl Samples {
    pub fn micros(&self) -> &[u64] {
        &self.micros[..self.count.into()]
    }

    /// A test that has only ever crashed has no time, but may have a peak.
    pub fn is_empty(&self) -> bool {
        self.count == 0 && self.peaks.estimate().is_none()
    }

    pub fn push(&mut self, micros: u64) {
        if usize::from(self.count) == KEPT {
            self.micros.rotate_left(1);
        } else {
            self.count += 1;
        }
        self.micros[usize::from(self.count) - 1] = micros;
    }

    /// Makes room for samples of this kind, and says whether they are wanted: a failure never dilutes a pass.
    fn admits(&mut self, provisional: bool) -> bool {
        if self.count == 0 || (self.provisional && !provisional) {
            (self.count, self.provisional) = (0, provisional);
        }
        self.provisional == provisional
    }

    /// Adds to the one sample of a run. Cases that share a name are scheduled as one.
    pub fn add(&mut self, micros: u64, provisional: bool) {
        if self.admits(provisional) {
            let before = self.micros().first().copied().unwrap_or(0);
            (self.micros[0], self.count) = (before.saturating_add(micros).min(crate::micros::LONGEST_MICROS), 1);
        }
    }

    /// Appends newer samples. With none, the test is still known to exist.
    pub fn extend(&mut self, newer: &Self) {
        (self.missed, self.idle) = (0, 0);
        self.peaks.extend(newer.peaks, newer.count > 0 && !newer.provisional && !newer.is_lower_bound);
        let estimate = self.estimate().filter(|_| newer.is_lower_bound && !self.provisional);
        let says_nothing = estimate.zip(newer.estimate()).is_some_and(|(old, new)| new as f64 <= old as f64 * NOISE);
        if newer.count > 0 && !says_nothing && self.admits(newer.provisional) {
            newer.micros().iter().for_each(|&micros| self.push(micros));
        }
    }

    /// The mean of the samples near the median of the newest three. So one outlier changes nothing, and a lasting
    /// change is believed on its second run. Of two samples that disagree the lower counts, since mishaps add time.
    pub fn estimate(&self) -> Option<u64> {
        let all = self.micros();
        let normal = match all[all.len().saturating_sub(RECENT)..] {
            [a, b, c] => a.max(b).min(a.min(b).max(c)),
            [a, b] => a.min(b),
            _ => return all.first().copied(),
        } as f64;
        let near = all.iter().filter(|&&micros| micros as f64 <= normal * NOISE && micros as f64 * NOISE >= normal);
        let (sum, count) = near.fold((0, 0), |(sum, count), micros| (sum + micros, count + 1));
        Some(sum / count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn estimate(runs: &[u64]) -> u64 {
        let mut samples = Samples::default();
        runs.iter().for_each(|&micros| samples.push(micros));
        samples.estimate().unwrap()
    }

    #[test]
    fn noise_averages_out_an_outlier_is_ignored_and_a_change_is_learned() {
        assert_eq!(estimate(&[90, 110, 100, 104, 96]), 100);
        for runs in [&[100, 900][..], &[900, 100], &[100, 100, 900], &[100, 100, 1], &[100, 900, 100, 100]] {
            assert_eq!(estimate(runs), 100, "{runs:?}");
        }
        assert_eq!(estimate(&[100, 100, 100, 100, 100, 900, 900]), 900);
        assert_eq!(estimate(&[0, 0, 5]), 0);
    }
}
