//! `test_timeout` and `silence_timeout`: when a command has passed one, and how that is said.

use std::time::{Duration, Instant};

use common::units;
use plan::Planned;
use plan::rules::TestRules;
use serde::{Deserialize, Serialize};

/// A longer time between two looks means that we were suspended, and the command with us.
const LONGEST_STEP: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub timeout_seconds: Option<f64>,
    pub silence_seconds: Option<f64>,
}

impl Limits {
    /// Of one task that runs these `tests`. It has the sum of their timeouts.
    pub fn of(rules: &TestRules, tests: &[&Planned]) -> Self {
        let timeout_seconds = tests.iter().map(|test| rules.timeout_of(test)).sum();
        Self { timeout_seconds, silence_seconds: rules.silence_seconds }
    }
}

pub fn timed_out(seconds: f64) -> String {
    format!("timed out after {}", as_configured(seconds))
}

pub fn was_silent(seconds: f64) -> String {
    format!("was silent for {}", as_configured(seconds))
}

/// `20m`, and not `20m00s`.
fn as_configured(seconds: f64) -> String {
    let shown = units::show_seconds(seconds).replace(".0s", "s");
    ["00s", "00m", "00h"].iter().find_map(|zero| shown.strip_suffix(zero)).unwrap_or(&shown).to_owned()
}

/// Times one command against its limits.
pub struct Timer {
    limits: Limits,
    looked: Instant,
    running: Duration,
    silent: Duration,
}

impl Timer {
    pub fn start(limits: Limits) -> Self {
        Self { limits, looked: Instant::now(), running: Duration::ZERO, silent: Duration::ZERO }
    }

    /// The time since the last call does not count.
    pub fn pass_over(&mut self) {
        self.looked = Instant::now();
    }

    /// Call it often, saying whether there was output since the last call. Gives the limit that is passed, in words.
    pub fn overrun(&mut self, has_printed: bool) -> Option<String> {
        let step = std::mem::replace(&mut self.looked, Instant::now()).elapsed().min(LONGEST_STEP);
        self.running += step;
        self.silent = if has_printed { Duration::ZERO } else { self.silent + step };
        let passed = |limit: Option<f64>, time: Duration| limit.filter(|&limit| time.as_secs_f64() >= limit);
        let timeout = passed(self.limits.timeout_seconds, self.running).map(timed_out);
        timeout.or_else(|| passed(self.limits.silence_seconds, self.silent).map(was_silent))
    }
}

#[test]
fn limits_are_said_as_they_are_written() {
    assert_eq!([0.5, 2.0, 90.0, 1200.0, 7200.0].map(as_configured), ["0.50s", "2s", "1m30s", "20m", "2h"]);
}
