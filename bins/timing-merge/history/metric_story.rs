//! One metric's course, in words. First come those that got worse, then the others that moved, then the steady ones.

use common::output::count;
use common::revision::short;
use history::metrics::Build;
use plan::metrics::{shown, unit_of};

use super::metrics::{Metric, Metrics};
use super::trend::{Move, Trend, trend};
use crate::report::view::clip::clipped;
use crate::report::view::page::{Block, Cell, table, text};

/// Of one metric, the largest are named.
const MOST_STEPS: usize = 8;

/// A metric with its trend.
pub struct Story<'a> {
    pub metric: &'a Metric<'a>,
    pub trend: Trend,
    builds: &'a [Build],
}

/// In the order in which they are shown.
pub fn stories<'a>(metrics: &'a Metrics) -> Vec<Story<'a>> {
    let story = |metric: &'a Metric| {
        let story = Story { metric, trend: trend(&metric.values, metric.rule.tolerance), builds: metrics.builds };
        let has_lost = story.moves().any(|it| story.is_worse(it) == Some(true));
        let size = story.moves().map(|it| story.share(it).abs()).fold(0.0, f64::max);
        ((!story.is_outside(), !has_lost), size, story)
    };
    let mut all = Vec::from_iter(metrics.all.iter().map(story));
    all.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
    all.into_iter().map(|it| it.2).collect()
}

impl Story<'_> {
    fn moves(&self) -> impl Iterator<Item = Move> {
        self.trend.steps.iter().chain(&self.trend.drifts).copied()
    }

    fn newest(&self) -> usize {
        self.metric.values.len() - 1
    }

    pub fn is_outside(&self) -> bool {
        self.metric.rule.excludes(self.metric.values[self.newest()])
    }

    pub fn is_steady(&self) -> bool {
        self.moves().next().is_none() && !self.is_outside()
    }

    /// `None` if nothing says which way is better.
    pub fn is_worse(&self, it: Move) -> Option<bool> {
        let [from, to] = it.values(&self.metric.values);
        self.metric.rule.better.map(|better| better.gain(from, to) < 0.0)
    }

    fn share(&self, it: Move) -> f64 {
        let [from, to] = it.values(&self.metric.values);
        (to - from) / from.abs()
    }

    /// The oldest first.
    pub fn largest_steps(&self) -> Vec<Move> {
        let (mut steps, values) = (self.trend.steps.clone(), &self.metric.values);
        steps.sort_by(|a, b| b.size(values).total_cmp(&a.size(values)).then(b.to.cmp(&a.to)));
        steps.truncate(MOST_STEPS);
        steps.sort_by_key(|it| it.to);
        steps
    }

    fn build(&self, place: usize) -> &Build {
        &self.builds[self.metric.builds[place] as usize]
    }

    /// Of the value at `place`; or else its build's name.
    pub fn commit(&self, place: usize) -> String {
        let Build { commit, id, .. } = self.build(place);
        clipped(&commit.as_deref().map_or_else(|| format!("build {}", id.build), |it| short(it).to_owned()), 20)
    }

    fn with_unit(&self, value: f64, other: Option<f64>) -> String {
        shown(value, other) + unit_of(&self.metric.series.name)
    }

    pub fn value(&self, place: usize) -> String {
        self.with_unit(self.metric.values[place], None)
    }

    /// "191.7 → 133.9 MHz (−30%, worse)".
    fn change(&self, it: Move) -> String {
        let ([from, to], percent) = (it.values(&self.metric.values), self.share(it) * 100.0);
        let digits = usize::from(percent.abs() < 10.0);
        let percent = percent.is_finite().then(|| format!("{percent:+.digits$}%").replace('-', "−"));
        let way = self.is_worse(it).map(|is_worse| if is_worse { "worse" } else { "better" }.to_owned());
        let remarks = Vec::from_iter(percent.into_iter().chain(way)).join(", ");
        let remarks = if remarks.is_empty() { remarks } else { format!(" ({remarks})") };
        format!("{} → {}{remarks}", shown(from, Some(to)), self.with_unit(to, Some(from)))
    }

    pub fn title(&self, has_platforms: bool) -> String {
        let series = self.metric.series;
        let platform = if has_platforms { format!("{}: ", series.platform) } else { String::new() };
        format!("{platform}{} {}", clipped(&series.id, 200), clipped(&series.name, 60)).replace('\n', " ")
    }

    pub fn lines(&self) -> Vec<String> {
        let (rule, newest) = (self.metric.rule, self.newest());
        let outside = if self.is_outside() { ", outside its limits" } else { "" };
        let builds = count(newest + 1, "build");
        let mut parts = vec![format!("{} at {}{outside}", self.value(newest), self.commit(newest)), builds];
        let limit = |(word, limit): (&str, Option<f64>)| Some(format!("{word} {}", limit?));
        parts.extend([("min", rule.min), ("max", rule.max)].into_iter().filter_map(limit));
        parts.extend(rule.tolerance.map(|it| format!("tolerance {it}")));
        let mut lines = vec![parts.join("; ") + "."];
        let steps = self.largest_steps();
        lines.extend(steps.iter().rev().map(|&it| format!("Stepped at {}: {}.", self.commit(it.to), self.change(it))));
        let more = self.trend.steps.len() - steps.len();
        lines.extend((more > 0).then(|| format!("... and {}, none larger.", count(more, "more step"))));
        let against = rule.tolerance.map_or("no one change stood out".to_owned(), |tolerance| {
            format!("no one change exceeded the tolerance of {tolerance}")
        });
        lines.extend(self.trend.drifts.iter().map(|&it| {
            let (from, to, builds) = (self.commit(it.from), self.commit(it.to), count(it.to - it.from, "build"));
            format!("Drifted {} over {builds}, from {from} to {to}, though {against}.", self.change(it))
        }));
        lines
    }

    pub fn newest_values(&self, most: usize) -> Block {
        let row = |place: usize| {
            let Build { id, commit, .. } = self.build(place);
            vec![text(&id.build), text(short(commit.as_deref().unwrap_or_default())), Cell::Number(self.value(place))]
        };
        table(vec!["build", "commit", "value"], (0..=self.newest()).rev().take(most).map(row).collect())
    }
}
