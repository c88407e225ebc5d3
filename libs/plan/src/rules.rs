//! What a stage asks of each of its tests: timeouts, patterns of output, seeds and memory.

use common::units;
use serde::{Deserialize, Serialize};

pub const MOST_SEEDS: u32 = 10_000;
pub const MOST_PATTERNS: usize = 100;
pub const DEFAULT_AUDIT: f64 = 0.05;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TestRules {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub silence_seconds: Option<f64>,
    /// Regular expressions. A line that matches one fails the test.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fail_patterns: Vec<String>,
    /// `fail_patterns = []`. Without the key, a simulator's own report of an error fails a bare command.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ignores_simulator_errors: bool,
    /// Each must match some line.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pass_patterns: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seeds: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<MemoryBudget>,
}

/// What a run's tests may use together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MemoryBudget {
    /// What the machine or its job has, where the run starts.
    Auto,
    Bytes(u64),
}

/// Of a stage whose tests do not run again on inputs that they passed on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReuseRules {
    /// Patterns of files that are inputs of every test.
    pub inputs: Vec<String>,
    /// Shell texts whose output is an input.
    pub input_commands: Vec<String>,
    /// The names of variables that are inputs.
    pub input_env: Vec<String>,
    /// The share of the reusable tests that runs all the same, from 0 to 1.
    pub audit: f64,
    #[serde(skip_serializing_if = "Ignore::is_empty")]
    pub ignore: Ignore,
    /// Its tests' files are put back although it names no `outputs`, since a later stage may read any.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keeps_files: bool,
}

/// What the user knows to decide no task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ignore {
    /// Patterns, from the working directory, from `~`, or whole.
    pub paths: Vec<String>,
    /// Names or addresses, perhaps with a port.
    pub hosts: Vec<String>,
    /// Patterns of variables' names.
    pub env: Vec<String>,
}

impl Ignore {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// What only some runners can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    TestTimeout,
    SilenceTimeout,
    Patterns,
    Seeds,
    /// It starts tests in the order of its list.
    Order,
    Reuse,
    /// It tells when each test starts, so that the reports which that writes are known.
    Metrics,
    /// It measures each test's peak, and starts a test only when it fits.
    Memory,
}

impl Feature {
    pub const ALL: &[Self] = &[
        Self::TestTimeout,
        Self::SilenceTimeout,
        Self::Patterns,
        Self::Seeds,
        Self::Order,
        Self::Reuse,
        Self::Memory,
        Self::Metrics,
    ];
}

impl TestRules {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The keys that are set, each with what it needs of the runner.
    pub fn keys(&self) -> impl Iterator<Item = (&'static str, Feature)> {
        let keys = [
            (self.timeout_seconds.is_some(), "test_timeout", Feature::TestTimeout),
            (self.silence_seconds.is_some(), "silence_timeout", Feature::SilenceTimeout),
            (!self.fail_patterns.is_empty(), "fail_patterns", Feature::Patterns),
            (!self.pass_patterns.is_empty(), "pass_patterns", Feature::Patterns),
            (self.seeds.is_some(), "seeds", Feature::Seeds),
            (self.memory.is_some(), "memory", Feature::Memory),
        ];
        keys.into_iter().filter(|(is_set, ..)| *is_set).map(|(_, key, feature)| (key, feature))
    }
}

/// `T` for the seeded `T#3`.
pub(crate) fn test_of(id: &str, seed: Option<u32>) -> &str {
    seed.and_then(|_| id.rsplit_once('#')).map_or(id, |(test, _)| test)
}

/// Reads a timeout, in seconds.
pub fn parse_timeout(text: &str) -> Result<f64, String> {
    let seconds = units::parse_duration(text)?.as_secs_f64();
    if seconds > 0.0 { Ok(seconds.min(1e9)) } else { Err("it is zero; leave it out for no limit".to_owned()) }
}

/// Reads an amount of memory, in bytes. A small number with no unit is surely meant as megabytes or gigabytes.
pub fn parse_memory(text: &str) -> Result<u64, String> {
    match units::parse_size(text)? {
        bytes @ ..0x10_0000 => Err(format!("{bytes} bytes is less than 1M; write it with a unit, like \"48G\"")),
        bytes => Ok(bytes),
    }
}

pub fn parse_memory_budget(text: &str) -> Result<MemoryBudget, String> {
    match text {
        "auto" => Ok(MemoryBudget::Auto),
        _ => parse_memory(text).map(MemoryBudget::Bytes).map_err(|why| why + r#", or "auto""#),
    }
}

/// Refuses a pattern of `outputs` that leaves the working directory without saying so.
pub fn check_output(pattern: &str) -> Result<(), String> {
    match pattern.starts_with('/') || pattern.split('/').all(|part| part != "..") {
        true => Ok(()),
        false => Err(format!("{pattern:?} leaves the working directory; ask for such files by an absolute path")),
    }
}
