//! The stored form of the record.

use std::fmt;
use std::path::Path;

use common::Error;
use common::versioned::{self, Format, Unreadable};
use reports::fingerprint::Fingerprint;
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::branch::Branch;
use super::build::Build;
use reports::keys::Keys;

/// A longer cause is cut.
const LONGEST_CAUSE: usize = 2_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcomes {
    /// How many builds it has ever taken in. Branches age by this, and not by a clock.
    pub(super) builds_seen: u64,
    pub(super) series: Vec<Series>,
    pub(super) tests: Texts,
    /// Each is a failure, as [`text_of`] writes it. Marks number them from 1.
    pub(super) causes: Texts,
}

impl Format for Outcomes {
    const NAME: &'static str = "record of outcomes";
    const VERSION: u32 = 1;
}

/// The builds of one section on one branch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Series {
    pub branch: Branch,
    pub section: String,
    /// By the configuration of its last update.
    pub was_trunk: bool,
    /// [`Outcomes::builds_seen`] at its last update.
    pub updated: u64,
    /// Oldest first.
    pub builds: Vec<Build>,
}

impl Outcomes {
    pub fn decode(bytes: &[u8], path: &Path) -> Result<Self, Unreadable> {
        let record: Self = versioned::decode(bytes, path)?;
        let (tests, causes) = (record.tests.0.len(), record.causes.0.len());
        let is_sound = |build: &Build| {
            let mut marks = build.changes.iter().filter_map(|change| change.mark);
            build.changes.iter().all(|change| !change.tests.is_empty() && change.tests.end <= tests)
                && build.changes.is_sorted_by(|a, b| a.tests.end <= b.tests.start)
                && marks.all(|mark| mark.causes as usize <= causes)
                && build.times.iter().chain(&build.lost).all(|&(test, _)| (test as usize) < tests)
        };
        if !record.series.iter().flat_map(|series| &series.builds).all(is_sound) {
            let message = format!("damaged {}: a build names a test or a cause that it does not list", Self::NAME);
            return Err(Unreadable::Damaged(Error::at(path.display(), 1, message)));
        }
        Ok(record)
    }

    pub fn is_empty(&self) -> bool {
        self.series.is_empty()
    }

    /// Those lines of the failure `number` that begin with one of `signs`, without it.
    fn lines_of(&self, number: u32, signs: &'static [char]) -> impl Iterator<Item = &str> {
        let text = number.checked_sub(1).map_or("", |at| self.causes.0.get(at as usize));
        text.split('\n').filter_map(move |line| line.strip_prefix(signs))
    }

    pub(super) fn cause_numbered(&self, number: u32) -> &str {
        self.lines_of(number, &['+', '-']).next().unwrap_or_default()
    }

    pub(super) fn fingerprint_numbered(&self, number: u32) -> Option<Fingerprint> {
        self.lines_of(number, &['=']).next().map(|it| Fingerprint(it.to_owned()))
    }
}

/// The first cause after `+`, and a line of the fingerprint after `=`. Older texts have no fingerprint, and a line for
/// each cause after `+` or `-`.
pub(super) fn text_of(cause: &str, fingerprint: Option<&Fingerprint>) -> String {
    let cause = cause[..cause.floor_char_boundary(LONGEST_CAUSE)].replace('\n', " ");
    format!("+{cause}{}", fingerprint.map(|it| format!("\n={}", it.0)).unwrap_or_default())
}

/// Stored as a list, in the order of their numbers.
#[derive(Clone, Debug, Default)]
pub(super) struct Texts(pub Keys);

impl Serialize for Texts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((0..self.0.len()).map(|number| self.0.get(number)))
    }
}

impl<'de> Deserialize<'de> for Texts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Texts {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of different texts")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(text) = list.next_element::<String>()? {
            if self.0.len() != self.0.add(&text) {
                return Err(de::Error::custom("a text is listed twice"));
            }
        }
        Ok(self)
    }
}
