//! Which failures do not fail a build: what the configuration allows, and what the plan then holds for each test.

use std::collections::BTreeSet;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The keys `excuse` and `quarantine`.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub excuse: Vec<Precedent>,
    /// Ids, or patterns of them.
    pub quarantine: Vec<String>,
}

/// How the trunk has had a failure before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precedent {
    Known,
    Flaky,
}

impl FromStr for Precedent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        common::names::choose(text, &[("known", Self::Known), ("flaky", Self::Flaky)])
    }
}

/// The failures of one test that may be excused.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Excusable {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub quarantined: bool,
    /// The fingerprint of its failure in the trunk's newest run of it.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub known: BTreeSet<String>,
    /// The fingerprints with which it flakes on the trunk.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub flaky: BTreeSet<String>,
}
