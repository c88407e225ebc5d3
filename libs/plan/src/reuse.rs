//! Which of a stage's tests are expected to be reused, and which run all the same. The machine that has a test decides.

use std::collections::{BTreeMap, BTreeSet};

use common::digest;
use serde::{Deserialize, Serialize};

use crate::Micros;

pub const FAILED_LAST: &str = "its last run failed, and only a real pass mends that";
/// A test that is expected to be reused weighs this part of its time. If they all run after all, they are still spread.
const WEIGHT_OF_REUSED: Micros = 1000;

/// Each is by planned id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reuse {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub expected: BTreeMap<Box<str>, Reused>,
    /// Why others are expected to run.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub must_run: BTreeMap<Box<str>, String>,
    /// They run even if they could be reused, and are then audits.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub to_audit: BTreeSet<Box<str>>,
    /// They run because of [`FAILED_LAST`].
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub failed_last: BTreeSet<Box<str>>,
    /// Why nothing is reused, whatever the records say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub off: Option<Off>,
    /// A plan of version 2 decided by itself: these are in no shard, and those could have been reused from that build.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub reused: BTreeMap<Box<str>, Reused>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub audited: BTreeMap<Box<str>, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reused {
    /// In which it passed.
    pub build: String,
    /// What it would take.
    pub micros: Micros,
    /// What it takes to put back its files.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub restoring: Micros,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<u32>,
}

fn is_zero(micros: &Micros) -> bool {
    *micros == 0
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
    pub restoring: Micros,
    pub seed: Option<u32>,
    /// The build that it passed in on these inputs, or else why it must run.
    pub pass: Result<String, String>,
    pub has_failed_last: bool,
}

impl Reuse {
    pub fn switched_off(off: Off) -> Self {
        Self { off: Some(off), ..Self::default() }
    }

    /// Each of `units`, a group or a test alone, has one fate. `lot` is a random number that says which are audited.
    pub fn predict(mut units: Vec<Vec<Candidate>>, audit: f64, lot: u64) -> Self {
        let mut reuse = Self::default();
        for test in units.iter_mut().flatten().filter(|test| test.has_failed_last) {
            reuse.failed_last.insert(test.id.into());
            test.pass = std::mem::replace(&mut test.pass, Ok(String::new())).and(Err(FAILED_LAST.to_owned()));
        }
        let (reusable, others): (Vec<_>, Vec<_>) =
            units.into_iter().partition(|unit| unit.iter().all(|it| it.pass.is_ok()));
        // One that is expected to run may turn out to be reusable, as when a need builds what it reads.
        for units in [&reusable, &others] {
            reuse.to_audit.extend(drawn(units, audit, lot).flatten().map(|test| test.id.into()));
        }
        for unit in others {
            let first = unit.iter().filter(|it| it.pass.is_err()).map(|it| it.id).min().unwrap_or_default();
            let why = |it: Candidate| it.pass.err().unwrap_or_else(|| format!("{first} of its group must run"));
            reuse.must_run.extend(unit.into_iter().map(|it| (it.id.into(), why(it))));
        }
        let expected = reusable.into_iter().flatten().filter(|it| !reuse.to_audit.contains(it.id));
        reuse.expected = expected
            .map(|it| {
                (
                    it.id.into(),
                    Reused {
                        build: it.pass.unwrap_or_default(),
                        micros: it.micros,
                        restoring: it.restoring,
                        seed: it.seed,
                    },
                )
            })
            .collect();
        reuse
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// What the balance counts for a test that takes `micros` if it runs.
    pub(crate) fn weight_of(&self, id: &str, micros: Micros) -> Micros {
        self.expected.get(id).map_or(micros, |it| micros.div_ceil(WEIGHT_OF_REUSED).max(it.restoring))
    }

    /// The same of a step, whose tasks take `micros` together.
    pub(crate) fn weight_of_step(&self, micros: Micros) -> Micros {
        micros.saturating_sub(self.saved()) + self.expected.values().map(|it| it.restoring).sum::<Micros>()
    }

    /// The test time that is expected not to be spent.
    pub fn saved(&self) -> Micros {
        self.expected.values().map(|it| it.micros).sum()
    }

    pub fn expected_audits(&self) -> usize {
        self.to_audit.iter().filter(|id| !self.must_run.contains_key(*id)).count()
    }

    /// What is expected of a test, if its stage reuses.
    pub fn expectation(&self, id: &str) -> Option<String> {
        let why = self.off.map(Off::reason).or_else(|| self.must_run.get(id).map(String::as_str));
        let expected =
            |it: &Reused| format!("it is expected to be reused, since it passed on the same files in {}", it.build);
        let audit =
            || self.to_audit.contains(id).then(|| "it is audited, although it passed on the same files".to_owned());
        why.map(|why| format!("it is not reused: {why}")).or_else(|| self.expected.get(id).map(expected)).or_else(audit)
    }
}

/// The share `audit` of `units`, whatever their order.
fn drawn<'u, 'a>(
    units: &'u [Vec<Candidate<'a>>],
    audit: f64,
    lot: u64,
) -> impl Iterator<Item = &'u Vec<Candidate<'a>>> {
    // The fraction of a unit is the chance of one more, so that a small suite is audited too, in some builds.
    let chance = (lot % 1_000_000) as f64 / 1e6;
    let count = (units.len() as f64 * audit + chance) as usize;
    let mut units = Vec::from_iter(units.iter().filter(|_| count > 0));
    units.sort_by_cached_key(|unit| {
        digest::of(format!("{lot} {}", unit.iter().map(|it| it.id).min().unwrap_or_default()).as_bytes())
    });
    units.into_iter().take(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn audited(ids: &[String], audit: f64, lot: u64) -> Vec<Box<str>> {
        let candidate = |id| Candidate {
            id,
            group: None,
            micros: 1,
            restoring: 0,
            seed: None,
            pass: Ok("b".to_owned()),
            has_failed_last: false,
        };
        let reuse = Reuse::predict(ids.iter().map(|id| vec![candidate(id)]).collect(), audit, lot);
        assert_eq!(reuse.expected.len() + reuse.to_audit.len(), ids.len());
        reuse.to_audit.into_iter().collect()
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
