//! The rules for metrics, and what a build's values are compared with.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Each with its better direction, and its unit.
const BUILT_IN: [(&str, Better, &str); 8] = [
    ("fmax", Better::Higher, " MHz"),
    ("wns", Better::Higher, " ns"),
    ("luts", Better::Lower, ""),
    ("ffs", Better::Lower, ""),
    ("brams", Better::Lower, ""),
    ("dsps", Better::Lower, ""),
    ("area", Better::Lower, ""),
    ("coverage", Better::Higher, "%"),
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    Higher,
    Lower,
}

impl Better {
    pub fn of_built_in(name: &str) -> Option<Self> {
        BUILT_IN.iter().find(|it| it.0 == name).map(|it| it.1)
    }

    /// By how much `value` is better than `other`; negative if it is worse.
    pub fn gain(self, other: f64, value: f64) -> f64 {
        if self == Self::Higher { value - other } else { other - value }
    }
}

impl FromStr for Better {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        common::names::choose(text, &[("higher", Self::Higher), ("lower", Self::Lower)])
    }
}

/// What follows a value, with any space before it.
pub fn unit_of(name: &str) -> &'static str {
    BUILT_IN.iter().find(|it| it.0 == name).map_or("", |it| it.2)
}

/// `value` in four digits, or in as many as tell it from `other`. No digit before the point is dropped.
pub fn shown(value: f64, other: Option<f64>) -> String {
    let with = |digits: i32, value: f64| {
        let whole_digits = if value == 0.0 { 1 } else { value.abs().log10().floor() as i32 + 1 };
        let text = format!("{value:.*}", (digits - whole_digits).clamp(0, 20) as usize);
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text }
    };
    let tells = |&digits: &i32| other.is_none_or(|other| other == value || with(digits, other) != with(digits, value));
    with((4..17).find(tells).unwrap_or(17), value)
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tolerance {
    Percent(f64),
    Amount(f64),
}

impl Tolerance {
    pub fn around(self, baseline: f64) -> f64 {
        match self {
            Self::Percent(percent) => baseline.abs() * percent / 100.0,
            Self::Amount(amount) => amount,
        }
    }
}

impl fmt::Display for Tolerance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Percent(percent) => write!(f, "{percent}%"),
            Self::Amount(amount) => write!(f, "{amount}"),
        }
    }
}

/// A `[metric.NAME]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub better: Option<Better>,
    pub tolerance: Option<Tolerance>,
    pub min: Option<f64>,
    pub max: Option<f64>,
}

impl Rule {
    /// Whether `value` is below `min` or above `max`.
    pub fn excludes(self, value: f64) -> bool {
        self.min.is_some_and(|min| value < min) || self.max.is_some_and(|max| value > max)
    }

    /// How `value` stands to `baseline`: it is greater if it is better by more than the tolerance.
    pub fn compare(self, value: f64, baseline: f64) -> Ordering {
        /// Of a baseline, the part by which arithmetic may be off.
        const ROUNDING: f64 = 1e-12;
        let allowed = self.tolerance.map_or(0.0, |it| it.around(baseline)) + baseline.abs() * ROUNDING;
        match self.better.map_or(0.0, |better| better.gain(baseline, value)) {
            gain if gain > allowed => Ordering::Greater,
            gain if gain < -allowed => Ordering::Less,
            _ => Ordering::Equal,
        }
    }
}

/// An `[[accept]]`. It stands for the baseline until the trunk has recorded a value with it in its configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Accept {
    pub platform: String,
    pub task: String,
    pub metric: String,
    /// The baseline against which the change was accepted.
    pub was: Option<f64>,
    /// `None` accepts that the task has this metric no more.
    pub value: Option<f64>,
    /// Tells it from all others, even from an earlier one that reads the same.
    pub digest: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    pub of_names: BTreeMap<String, Rule>,
    pub accepts: Vec<Accept>,
}

impl Rules {
    /// Whether a table says that a metric is gone.
    pub fn accepts_an_end(&self) -> bool {
        self.accepts.iter().any(|it| it.value.is_none())
    }

    /// For any name, with the direction that is known of it.
    pub fn of(&self, name: &str) -> Rule {
        let rule = self.of_names.get(name).copied().unwrap_or_default();
        Rule { better: rule.better.or(Better::of_built_in(name)), ..rule }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    pub value: f64,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// The trunk's at this commit, which the build's descends from.
    Ancestor(String),
    /// The trunk's newest, since the checkout does not tell what the build descends from.
    Newest,
    Accepted,
}

/// By task, and then by name.
pub type Baselines = BTreeMap<String, BTreeMap<String, Baseline>>;

/// All that one platform's values are judged by.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Yardstick {
    pub rules: Rules,
    pub baselines: Baselines,
    /// There a loss is shown, and fails nothing.
    pub is_trunk: bool,
    /// Why none of the trunk's values is a baseline.
    pub unread: Option<String>,
}

#[test]
fn a_value_is_shown_in_as_many_digits_as_tell_it_from_the_other() {
    let cases =
        [(191.6835, 133.9), (68.0, 116.0), (123_456.7, 1.0), (-0.001_234_56, 0.0), (100.001, 100.002), (0.0, 1.0)];
    assert_eq!(
        cases.map(|(value, other)| shown(value, Some(other))),
        ["191.7", "68", "123457", "-0.001235", "100.001", "0"]
    );
}
