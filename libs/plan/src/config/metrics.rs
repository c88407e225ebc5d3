//! The tables `[metric.NAME]` and `[[accept]]`.

use common::digest;
use common::toml_reader::{self, Fields, Problems, Value};

use super::DEFAULT_PLATFORM;
use crate::metrics::{Accept, Better, Rule, Rules, Tolerance};

const RULE: &str = "a table for each metric, like [metric.fmax]";

pub(super) fn read(top: &Fields) -> Rules {
    let tables =
        top.read("metric", |value| value.get_ref().as_table().ok_or_else(|| toml_reader::expected(RULE, value)));
    let rules = tables
        .into_iter()
        .flatten()
        .filter_map(|(name, value)| Some((name.get_ref().to_string(), rule(name.get_ref(), value, top.problems)?)));
    let mut rules = Rules { of_names: rules.collect(), accepts: Vec::new() };
    let tables = top.read("accept", |value| toml_reader::items(value, "tables that each start with [[accept]]"));
    let mut copies = std::collections::HashMap::new();
    for accept in tables.into_iter().flatten().filter_map(|value| accept(value, top.problems)) {
        let text = format!("{accept:?}");
        let copy = copies.entry(text.clone()).and_modify(|count| *count += 1).or_insert(0);
        rules
            .accepts
            .push(Accept { digest: digest::of(format!("{text} {copy}").as_bytes())[..12].to_owned(), ..accept });
    }
    rules
}

fn fields<'a>(value: &'a Value<'a>, keys: &[&str], form: &str, problems: &'a Problems<'a>) -> Option<Fields<'a>> {
    let table = value.get_ref().as_table();
    if table.is_none() {
        problems.add(problems.line(value.span().start), toml_reader::expected(form, value), None);
    }
    table.map(|table| Fields::new(table, keys, (&[], ""), problems))
}

fn rule<'a>(name: &str, value: &'a Value<'a>, problems: &'a Problems<'a>) -> Option<Rule> {
    let table = fields(value, &["better", "tolerance", "min", "max"], RULE, problems)?;
    let [min, max] = ["min", "max"].map(|key| table.read(key, number));
    let rule = Rule { better: table.parsed("better"), tolerance: table.read("tolerance", tolerance), min, max };
    if rule.tolerance.is_some() && !table.has("better") && Better::of_built_in(name).is_none() {
        let hint = r#"add better = "higher" or "lower""#.to_owned();
        problems.add(
            table.line_of("tolerance")?,
            format_args!("tolerance: nothing says which {name} is worse"),
            Some(hint),
        );
    }
    if min.zip(max).is_some_and(|(min, max)| min > max) {
        problems.add(table.line_of("min")?, "min: it is above max, so no value would pass", None);
    }
    Some(rule)
}

/// With no digest yet.
fn accept<'a>(value: &'a Value<'a>, problems: &'a Problems<'a>) -> Option<Accept> {
    let keys = ["task", "metric", "value", "was", "platform"];
    let table = fields(value, &keys, "an [[accept]] table", problems)?;
    for key in keys[..3].iter().filter(|key| !table.has(key)) {
        let hint = "copy the whole table from the report".to_owned();
        problems.add(problems.line(value.span().start), format_args!("this [[accept]] has no {key}"), Some(hint));
    }
    let accepted = |value: &Value| match value.get_ref().as_str() {
        Some("none") => Ok(None),
        _ => number(value).map(Some).map_err(|why| why + r#", or "none""#),
    };
    Some(Accept {
        platform: table.parsed("platform").unwrap_or_else(|| DEFAULT_PLATFORM.to_owned()),
        digest: String::new(),
        was: table.read("was", number),
        value: table.read("value", accepted)?,
        task: table.parsed("task")?,
        metric: table.parsed("metric")?,
    })
}

fn number(value: &Value) -> Result<f64, String> {
    toml_reader::finite(value).ok_or_else(|| toml_reader::expected("a finite number, like 99.5", value))
}

fn tolerance(value: &Value) -> Result<Tolerance, String> {
    let percent = value.get_ref().as_str().and_then(|text| text.trim().strip_suffix('%')?.trim().parse().ok());
    match (percent, toml_reader::finite(value)) {
        (Some(percent @ 0.0..f64::INFINITY), _) => Ok(Tolerance::Percent(percent)),
        (_, Some(amount @ 0.0..)) => Ok(Tolerance::Amount(amount)),
        _ => Err(r#"expected a share, like "3%", or a number that is not negative"#.to_owned()),
    }
}
