//! The last peaks of one test's memory.

/// The estimate is the highest of these, since one that is too low costs more than one that is too high.
const KEPT: usize = 3;

/// In whole MiB, the oldest first. A zero is no sample.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Peaks([u32; KEPT]);

impl Peaks {
    pub fn megabytes(&self) -> impl Iterator<Item = u32> {
        self.0.into_iter().filter(|&megabytes| megabytes > 0)
    }

    pub fn push(&mut self, megabytes: u32) {
        self.0.rotate_left(1);
        self.0[KEPT - 1] = megabytes;
    }

    /// Raises the one sample of a run.
    pub fn raise(&mut self, bytes: u64) {
        self.0[KEPT - 1] = self.0[KEPT - 1].max(u32::try_from(bytes.div_ceil(1 << 20)).unwrap_or(u32::MAX));
    }

    /// Appends newer samples. A test that failed, or that a cache served, may have missed its peak, so it only raises the
    /// estimate.
    pub fn extend(&mut self, newer: Self, is_whole: bool) {
        if is_whole || newer.estimate() > self.estimate() {
            newer.megabytes().for_each(|megabytes| self.push(megabytes));
        }
    }

    /// In bytes.
    pub fn estimate(&self) -> Option<u64> {
        self.megabytes().max().map(|megabytes| u64::from(megabytes) << 20)
    }
}

#[test]
fn a_rise_is_believed_at_once_and_a_fall_on_its_third_pass() {
    let mut peaks = Peaks::default();
    let runs = [(100, true), (900, false), (5, false), (200, true), (200, true), (5, false), (200, true)];
    let estimates = runs.map(|(megabytes, has_passed)| {
        let mut run = Peaks::default();
        run.raise((megabytes << 20) - 1);
        peaks.extend(run, has_passed);
        peaks.estimate().unwrap() >> 20
    });
    assert_eq!(estimates, [100, 900, 900, 900, 900, 900, 200]);
}
