//! Which of a stage's tests do not run, and which run only as an audit. The plan holds this, so every machine agrees.

use std::collections::BTreeMap;

use common::digest::{self, Hasher};
use serde::{Deserialize, Serialize};

use crate::{Micros, rules};

/// Each map is by planned id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reuse {
    /// They are in no shard.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub reused: BTreeMap<Box<str>, Reused>,
    /// They could have been reused from this build.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub audited: BTreeMap<Box<str>, String>,
    /// Why each of the others runs.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub must_run: BTreeMap<Box<str>, String>,
    /// Why nothing is reused, whatever the records say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub off: Option<Off>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reused {
    /// In which it passed.
    pub build: String,
    /// What it would have taken.
    pub micros: Micros,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Off {
    ByFlag,
    NoRoot,
}

impl Off {
    pub fn reason(self) -> &'static str {
        match self {
            Self::ByFlag => "`make` was given --no-reuse",
            Self::NoRoot => "there is no shared root",
        }
    }
}

/// A test, and what the records say of it.
pub struct Candidate<'a> {
    pub id: &'a str,
    pub group: Option<&'a str>,
    pub micros: Micros,
    pub seed: Option<u32>,
    /// The build that it passed in on these inputs, or else why it must run.
    pub pass: Result<String, String>,
}

impl Reuse {
    pub fn switched_off(off: Off) -> Self {
        Self { off: Some(off), ..Self::default() }
    }

    /// Each of `units`, a group or a test alone, has one fate. `lot` is a random number that says which of the reusable ones are audited.
    pub fn decide(units: Vec<Vec<Candidate>>, audit: f64, lot: u64) -> Self {
        let (mut reuse, mut reusable) = (Self::default(), Vec::new());
        for unit in units {
            let Some(first) = unit.iter().filter(|it| it.pass.is_err()).map(|it| it.id).min() else {
                let name = unit.iter().map(|it| it.id).min().unwrap_or_default();
                reusable.push((digest::of(format!("{lot} {name}").as_bytes()), unit));
                continue;
            };
            let why = |it: Candidate| it.pass.err().unwrap_or_else(|| format!("{first} of its group must run"));
            reuse.must_run.extend(unit.into_iter().map(|it| (it.id.into(), why(it))));
        }
        reusable.sort_by(|a, b| a.0.cmp(&b.0));
        // The fraction of a unit is the chance of one more, so that a small suite is audited too, in some builds.
        let chance = (lot % 1_000_000) as f64 / 1e6;
        let audits = (reusable.len() as f64 * audit + chance) as usize;
        for (place, (_, unit)) in reusable.into_iter().enumerate() {
            for Candidate { id, micros, seed, pass, .. } in unit {
                let build = pass.unwrap_or_default();
                if place < audits {
                    reuse.audited.insert(id.into(), build);
                } else {
                    reuse.reused.insert(id.into(), Reused { build, micros, seed });
                }
            }
        }
        reuse
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The test time that is not spent.
    pub fn saved(&self) -> Micros {
        self.reused.values().map(|it| it.micros).sum()
    }

    /// Why a test that is in a shard was not reused, if its stage reuses.
    pub fn why_it_runs(&self, id: &str) -> Option<String> {
        let why = self.off.map(Off::reason).or_else(|| self.must_run.get(id).map(String::as_str));
        let audit = |build| format!("it is audited: it passed on the same inputs in {build}");
        why.map(|why| format!("it is not reused: {why}")).or_else(|| self.audited.get(id).map(audit))
    }

    /// Adds what a verdict depends on. With no reuse that is nothing.
    pub(crate) fn add_to(&self, digest: &mut Hasher) {
        for id in self.reused.keys().chain(self.audited.keys()) {
            digest.field(id.as_bytes());
        }
    }
}

impl Reused {
    /// As [`crate::Planned::test_id`], for the test with the planned `id`.
    pub fn test_id<'a>(&self, id: &'a str) -> &'a str {
        rules::test_of(id, self.seed)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn audited(ids: &[String], audit: f64, lot: u64) -> Vec<Box<str>> {
        let units =
            ids.iter().map(|id| vec![Candidate { id, group: None, micros: 1, seed: None, pass: Ok("b".to_owned()) }]);
        let reuse = Reuse::decide(units.collect(), audit, lot);
        assert_eq!(reuse.reused.len() + reuse.audited.len(), ids.len());
        reuse.audited.into_keys().collect()
    }

    #[test]
    fn the_audit_takes_its_share_and_in_time_every_test() {
        let mut ids: Vec<String> = (0..40).map(|number| format!("t{number}")).collect();
        let mut seen = BTreeSet::new();
        for lot in 0..200 {
            assert_eq!([0.0, 0.05, 1.0].map(|audit| audited(&ids, audit, lot).len()), [0, 2, 40]);
            let chosen = audited(&ids, 0.05, lot);
            ids.reverse();
            assert_eq!(audited(&ids, 0.05, lot), chosen);
            seen.extend(chosen);
        }
        assert_eq!(seen.len(), 40);
        let of_small_suite: usize = (0..1000).map(|lot| audited(&ids[..4], 0.05, lot * 1000).len()).sum();
        assert!((150..250).contains(&of_small_suite), "{of_small_suite}");
    }
}
