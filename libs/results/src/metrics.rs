//! A task's metrics against their baselines and limits.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use plan::metrics::{Baseline, Rule, Yardstick};
use reports::metrics::{Metrics, number, rounded};
use serde::Serialize;

/// What a task has given, over all its seeds.
#[derive(Clone, Debug, Default, Serialize, serde::Deserialize)]
pub struct Measured {
    pub id: String,
    pub platform: String,
    pub values: Metrics,
    pub has_passed: bool,
    /// Why reports gave no number.
    pub unread_reports: Vec<String>,
    pub shards: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    New,
    Better,
    Worse,
    Outside,
    Missing,
}

#[derive(Clone, Debug)]
pub struct Judged {
    pub id: String,
    pub platform: String,
    pub name: String,
    pub value: Option<f64>,
    pub baseline: Option<Baseline>,
    pub rule: Rule,
    pub status: Status,
    /// It fails the build against its baseline, which an `[[accept]]` would mend.
    pub needs_accepting: bool,
    /// It may be missing only since a report gave no number. That is to be mended, and not accepted.
    pub lacks_a_report: bool,
}

impl Judged {
    pub fn fails(&self) -> bool {
        self.needs_accepting || self.status == Status::Outside
    }
}

/// The median of each name, over the tries that have it.
pub fn medians<'m>(tries: impl Iterator<Item = &'m Metrics>) -> Metrics {
    let mut samples = BTreeMap::<&String, Vec<f64>>::new();
    tries.flatten().for_each(|(name, value)| samples.entry(name).or_default().push(*value));
    let median = |(name, mut values): (&String, Vec<f64>)| {
        values.sort_by(f64::total_cmp);
        (name.clone(), rounded(values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])))
    };
    samples.into_iter().map(median).collect()
}

/// Those of a test's `properties` that are metrics. Of two with one name the later counts.
pub fn of_properties(properties: &[(String, String)], is_a_metric: impl Fn(&str) -> bool) -> Result<Metrics, String> {
    let metric = |(name, value): &(String, String)| {
        Ok((name.clone(), number(value).map_err(|why| format!("the property {name}: {why}"))?))
    };
    properties.iter().filter(|(name, _)| is_a_metric(name)).map(metric).collect()
}

pub fn judge(task: &Measured, yardstick: &Yardstick) -> Vec<Judged> {
    let baselines = yardstick.baselines.get(&task.id);
    let is_owed = |name: &&String| task.has_passed && yardstick.rules.of_names.contains_key(*name);
    let names =
        BTreeSet::from_iter(task.values.keys().chain(baselines.iter().flat_map(|it| it.keys()).filter(is_owed)));
    let judged = |name: &String| {
        let (value, baseline) = (task.values.get(name).copied(), baselines.and_then(|it| it.get(name)).cloned());
        let rule = yardstick.rules.of(name);
        let compared = compared(value, baseline.as_ref().map(|it| it.value), rule);
        Judged {
            id: task.id.clone(),
            platform: task.platform.clone(),
            name: name.clone(),
            value,
            baseline,
            rule,
            status: if value.is_some_and(|value| rule.excludes(value)) { Status::Outside } else { compared },
            needs_accepting: compared == Status::Missing
                || (compared == Status::Worse && rule.tolerance.is_some() && !yardstick.is_trunk),
            lacks_a_report: value.is_none() && !task.unread_reports.is_empty(),
        }
    };
    names.into_iter().map(judged).collect()
}

fn compared(value: Option<f64>, baseline: Option<f64>, rule: Rule) -> Status {
    let Some((value, baseline)) = value.zip(baseline) else {
        return if value.is_some() { Status::New } else { Status::Missing };
    };
    match rule.compare(value, baseline) {
        Ordering::Greater => Status::Better,
        Ordering::Less => Status::Worse,
        Ordering::Equal => Status::Ok,
    }
}

#[test]
fn a_loss_of_exactly_the_tolerance_is_allowed_on_either_side_of_zero() {
    use plan::metrics::{Better, Tolerance};
    let rule = |tolerance| Rule { better: Some(Better::Higher), tolerance: Some(tolerance), ..Rule::default() };
    let (percent, amount) = (rule(Tolerance::Percent(10.0)), rule(Tolerance::Amount(0.1)));
    let cases = [
        (0.63, 0.7, percent),
        (0.6299, 0.7, percent),
        (-1.1, -1.0, percent),
        (-1.11, -1.0, percent),
        (0.7, 0.8, amount),
        (-0.01, 0.0, percent),
    ];
    let expected = [Status::Ok, Status::Worse, Status::Ok, Status::Worse, Status::Ok, Status::Worse];
    assert_eq!(cases.map(|(value, baseline, rule)| compared(Some(value), Some(baseline), rule)), expected);
}
