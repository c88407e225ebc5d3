//! What a report says of metrics.

use plan::config::{DEFAULT_PLATFORM, distinct};
use plan::metrics::{Origin, Yardstick, shown, unit_of};
use results::metrics::{Judged, Status};
use results::verdict::TaskMetrics;

#[derive(Default)]
pub struct MetricsShown {
    /// Those that fail the build first, and then by how far they have moved.
    pub all: Vec<Judged>,
    /// Sentences: which reports gave no number, and what is in doubt about the baselines.
    pub notes: Vec<String>,
    has_several_platforms: bool,
}

/// As a part of its baseline.
fn change_of(it: &Judged) -> Option<f64> {
    let (value, baseline) = (it.value?, it.baseline.as_ref()?.value);
    Some(if value == baseline { 0.0 } else { (value - baseline) / baseline.abs() })
}

pub fn has_moved(it: &Judged) -> bool {
    it.fails() || change_of(it).is_some_and(|change| change != 0.0)
}

impl MetricsShown {
    /// `is_whole` says that every task has been heard of.
    pub fn of(tasks: &[TaskMetrics], yardsticks: &[&Yardstick], is_whole: bool) -> Self {
        let mut all = Vec::from_iter(tasks.iter().flat_map(|task| task.judged.clone()));
        let rank = |it: &Judged| (!it.fails(), it.status != Status::Worse, it.status != Status::Better);
        let size = |it: &Judged| change_of(it).map_or(0.0, f64::abs);
        all.sort_by(|a, b| rank(a).cmp(&rank(b)).then(size(b).total_cmp(&size(a))));
        let passed = tasks.iter().map(|task| &task.measured).filter(|task| task.has_passed);
        let mut notes = Vec::from_iter(passed.flat_map(|it| {
            it.unread_reports.iter().map(|why| format!("{} has no number from a report: {why}.", it.id))
        }));
        let unread = yardsticks.iter().filter_map(|it| it.unread.as_ref()).filter(|_| !all.is_empty());
        notes.extend(
            distinct(unread)
                .into_iter()
                .map(|why| format!("No baseline could be read, so only `min` and `max` hold: {why}.")),
        );
        if all.iter().filter_map(|it| it.baseline.as_ref()).any(|it| it.origin == Origin::Newest) {
            let why = "a shallow clone, or none, hides which commits this one descends from";
            notes.push(format!("The baseline is the trunk's newest value, since {why}."));
        }
        let ruled = distinct(yardsticks.iter().flat_map(|it| it.rules.of_names.keys()));
        let unused = ruled.into_iter().filter(|name| is_whole && !all.iter().any(|it| it.name == **name));
        notes.extend(unused.map(|name| format!("No task gave {name}, so its rule has checked nothing.")));
        Self { all, notes, has_several_platforms: yardsticks.len() > 1 }
    }

    pub fn failing(&self) -> impl Iterator<Item = &Judged> {
        self.all.iter().filter(|it| it.fails())
    }

    /// Such as `hx1k fmax 191.7 → 133.9 MHz (−30%), limit 3%`.
    pub fn line(&self, it: &Judged) -> String {
        let (name, unit, baseline) = (&it.name, unit_of(&it.name), it.baseline.as_ref().map(|it| it.value));
        let task = if self.has_several_platforms { format!("{} on {}", it.id, it.platform) } else { it.id.clone() };
        let Some(value) = it.value else {
            return format!("{task} {name} is missing; it was {}{unit}", shown(baseline.unwrap_or_default(), None));
        };
        let broken = [
            (it.rule.min.filter(|min| value < *min), "below the min"),
            (it.rule.max.filter(|max| value > *max), "above the max"),
        ];
        let broken = broken.into_iter().find_map(|(limit, side)| Some((limit?, side)));
        let from = baseline.filter(|it| *it != value).map(|it| format!("{} → ", shown(it, Some(value))));
        let to = [baseline, broken.map(|it| it.0)].map(|other| shown(value, other)).into_iter().max_by_key(String::len);
        let parts = [
            Some(format!("{task} {name} {}{}{unit}", from.as_deref().unwrap_or_default(), to.unwrap_or_default())),
            change_of(it).filter(|change| change.is_normal()).map(|change| format!(" ({})", percent(change))),
            it.rule.tolerance.filter(|_| from.is_some()).map(|tolerance| format!(", limit {tolerance}")),
            broken.map(|(limit, side)| format!(", {side} of {limit}")),
            it.baseline
                .as_ref()
                .filter(|it| it.origin == Origin::Accepted)
                .map(|_| ", against an accepted value".to_owned()),
        ];
        parts.into_iter().flatten().collect()
    }
}

/// In two digits, or whole.
fn percent(change: f64) -> String {
    let size = change.abs() * 100.0;
    let decimals = (1.0 - size.log10().floor()).clamp(0.0, 8.0) as usize;
    format!("{}{size:.decimals$}%", if change < 0.0 { '−' } else { '+' })
}

/// The table for the configuration that makes its value the baseline.
pub fn accepting(it: &Judged) -> Option<String> {
    let was = it.baseline.as_ref().filter(|_| it.needs_accepting && !it.lacks_a_report)?.value;
    let text = |text: &str| serde_json::json!(text).to_string().replace('\x7f', "\\u007f");
    let platform =
        if it.platform == DEFAULT_PLATFORM { String::new() } else { format!("platform = {}\n", text(&it.platform)) };
    let value = it.value.map_or(text("none"), |value| format!("{value:?}"));
    Some(format!(
        "[[accept]]\n{platform}task = {}\nmetric = {}\nwas = {was:?}\nvalue = {value}\n",
        text(&it.id),
        text(&it.name)
    ))
}
