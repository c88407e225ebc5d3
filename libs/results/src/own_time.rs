//! How much of a test's time was its own, by the [`Delay`]s of its run. Both are stamped by the machine that ran it.

use common::delays::{Delay, Kind};

use crate::journal::Finished;
use crate::verdict::Recorded;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OwnTime {
    /// Without the time in which it waited.
    pub seconds: f64,
    /// A cache spared it work, so that it may take longer next time.
    pub is_spared: bool,
}

impl Recorded {
    /// The worker that a delay befell, if that can be known.
    pub fn worker_of(&self, delay: &Delay) -> Option<u32> {
        delay.worker.or((self.run.workers <= 1).then_some(0))
    }

    /// Of one try of a test. Where its runner does not say when it started, all of its time counts.
    pub fn own_time(&self, test: &Finished) -> Option<OwnTime> {
        let seconds = test.seconds?;
        let Some(started) = test.started else { return Some(OwnTime { seconds, is_spared: false }) };
        let worker = test.worker.or((self.run.workers <= 1).then_some(0));
        let is_its = |delay: &&Delay| worker.is_some() && self.worker_of(delay) == worker;
        let before = |time: f64| self.delays.partition_point(|delay| delay.started < time);
        let meanwhile = self.delays.get(before(started)..before(started + seconds)).unwrap_or_default();
        Some(within(started, seconds, meanwhile.iter().filter(is_its)))
    }

    /// Of a step that took `seconds`.
    pub fn own_time_of_step(&self, seconds: f64) -> OwnTime {
        within(self.run.started, seconds, self.delays.iter())
    }
}

/// `delays` are in the order of their starts. Waits at the same time count once.
fn within<'a>(started: f64, seconds: f64, delays: impl Iterator<Item = &'a Delay>) -> OwnTime {
    let (mut own, end, mut counted_until) = (OwnTime { seconds, is_spared: false }, started + seconds, started);
    for delay in delays.take_while(|delay| delay.started <= end) {
        let until = (delay.started + delay.seconds).min(end);
        own.is_spared |= delay.kind == Kind::CacheHit && delay.started >= started;
        own.seconds -= (until - delay.started.max(counted_until)).max(0.0);
        counted_until = counted_until.max(until);
    }
    OwnTime { seconds: own.seconds.max(0.0), ..own }
}

#[test]
fn only_what_lies_within_a_test_counts_and_only_once() {
    let delay = |started, seconds, kind| Delay { started, seconds, worker: None, kind };
    let wait = |started, seconds| delay(started, seconds, Kind::Wait(String::new()));
    let hit = |started| delay(started, 0.0, Kind::CacheHit);
    let delays = [hit(5.0), wait(8.0, 3.0), wait(12.0, 4.0), wait(13.0, 1.0), wait(19.0, 9.0), hit(21.0)];
    assert_eq!(within(10.0, 10.0, delays.iter()), OwnTime { seconds: 4.0, is_spared: false });
    assert_eq!(within(20.5, 9.5, delays.iter()), OwnTime { seconds: 2.0, is_spared: true });
}
