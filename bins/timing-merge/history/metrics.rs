//! The chosen series of the trunk's record of metrics, and their JSON.

use std::io::{self, Write};

use common::output::json_line;
use history::metrics::{Build, Series};
use plan::metrics::{Rule, Rules};
use store::metrics::Record;

pub struct Metrics<'a> {
    pub builds: &'a [Build],
    /// By platform, task and name. Each has a value.
    pub all: Vec<Metric<'a>>,
    /// Why the record, or a part of it, could not be read.
    pub unread: Option<String>,
}

pub struct Metric<'a> {
    pub series: &'a Series,
    pub rule: Rule,
    /// The oldest first.
    pub values: Vec<f64>,
    /// For each value, the place of its build.
    pub builds: Vec<u32>,
}

impl<'a> Metrics<'a> {
    /// A build whose values are damaged is left out.
    pub fn read(record: &'a Record, is_chosen: impl Fn(&Series) -> bool) -> Self {
        let index = &record.index;
        let rules = Rules { of_names: index.rules.clone(), accepts: Vec::new() };
        let empty = |series: &'a Series| {
            let room = index.builds.len().min(series.last.saturating_sub(series.first).saturating_add(1) as usize);
            let (values, builds) = (Vec::with_capacity(room), Vec::with_capacity(room));
            Metric { series, rule: rules.of(&series.name), values, builds }
        };
        let chosen = index.series.iter().enumerate().filter(|(_, series)| is_chosen(series));
        let mut chosen = Vec::from_iter(chosen.map(|(at, series)| (at, empty(series))));
        let mut unread = None;
        for place in 0..if chosen.is_empty() { 0 } else { index.builds.len() } {
            let row = record.row(place).inspect_err(|why| unread = Some(why.message.clone())).unwrap_or_default();
            for (at, metric) in &mut chosen {
                if let Some(&Some(value)) = row.get(*at) {
                    metric.values.push(value);
                    metric.builds.push(place as u32);
                }
            }
        }
        let mut all = Vec::from_iter(chosen.into_iter().map(|it| it.1).filter(|it| !it.values.is_empty()));
        all.sort_by_key(|it| (&it.series.platform, &it.series.id, &it.series.name));
        Self { builds: &index.builds, all, unread }
    }

    /// An array. It may have millions of points, so what a build's points share is put into JSON once.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let start_of_point = |it: &Build| {
            format!(r#"{{"build":{},"commit":{},"value":"#, json_line(&it.id.build), json_line(&it.commit))
        };
        let starts = Vec::from_iter(self.builds.iter().map(start_of_point));
        let comma = |place: usize| if place == 0 { "" } else { "," };
        out.write_all(b"[")?;
        for (place, Metric { series, values, builds, .. }) in self.all.iter().enumerate() {
            let [id, platform, name] = [&series.id, &series.platform, &series.name].map(json_line);
            write!(out, r#"{}{{"id":{id},"platform":{platform},"name":{name},"points":["#, comma(place))?;
            for (place, (value, &build)) in values.iter().zip(builds).enumerate() {
                out.write_all(comma(place).as_bytes())?;
                out.write_all(starts[build as usize].as_bytes())?;
                serde_json::to_writer(&mut *out, value)?;
                out.write_all(b"}")?;
            }
            out.write_all(b"]}")?;
        }
        out.write_all(b"]")
    }
}
