//! How a carried history stores the times of one run of a build.

use results::Outcome;
use serde::{Deserialize, Deserializer, Serializer};

use super::Times;

/// A test's id, its seconds, whether it failed, whether a cache spared it work, and its peak in bytes.
type Row<Id> = (Id, Option<f64>, bool, bool, Option<u64>);

pub fn serialize<S: Serializer>(times: &Times, out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(times.tests.iter().map(|(id, it)| -> Row<&str> {
        (id, it.estimate().map(plan::seconds), it.provisional, it.is_lower_bound, it.peaks.estimate())
    }))
}

pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Times, D::Error> {
    let mut times = Times::default();
    for (id, seconds, has_failed, is_lower_bound, peak) in Vec::<Row<String>>::deserialize(input)? {
        times.add(&id, if has_failed { Outcome::Failed } else { Outcome::Passed }, seconds);
        peak.into_iter().for_each(|bytes| times.add_peak(&id, bytes));
        times.tests.entry(&id).is_lower_bound = is_lower_bound;
    }
    Ok(times)
}
