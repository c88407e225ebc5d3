//! OpenROAD's metrics: what `-metrics` writes, or the flow's `metadata.json`. Each is of the last stage that has it.
//!
//! `area` is that of the instances, in µm². `wns` is the worst setup slack. That is in the platform's unit of time, so
//! it is given only where the file names the unit. `fmax` is the least of the clocks' own. The figure for the whole
//! design may be of its fastest clock, so it counts only where the file says that there is one clock.

use std::collections::BTreeMap;

use serde_json::Value;

use super::json;
use super::values::{Values, given, least, slack, unreadable, value};

/// How keys begin, from the last stage to the first.
const STAGES: [&str; 10] = [
    "finish__",
    "detailedroute__",
    "globalroute__",
    "cts__",
    "detailedplace__",
    "placeopt__",
    "globalplace__",
    "floorplan__",
    "synth__",
    "",
];
const AREA: &str = "design__instance__area";
const SLACK: &str = "timing__setup__ws";
const MARKS: [&str; 5] = [AREA, SLACK, "constraints__clocks__count", "flow__errors__count", "timing__setup__tns"];
/// With no constraint, a slack is about 1e30 seconds.
const ENDLESS: f64 = 1e20;

/// Of two equal keys the later counts: the area is written first with the fill cells, and then without.
type Report = BTreeMap<String, Value>;

/// The flow's file of limits has the same keys, with objects.
pub fn knows(start: &str) -> bool {
    json::first_key(start).is_some_and(|(key, value)| key.contains("__") && !value.starts_with('{'))
        && STAGES.iter().any(|stage| MARKS.iter().any(|mark| start.contains(&format!("\"{stage}{mark}\""))))
}

pub fn read(text: &str) -> Result<Values, String> {
    let report: Report = json::parse(text)?;
    let last = |key: &str| STAGES.iter().find_map(|stage| report.get(&format!("{stage}{key}"))).map(written);
    let area = last(AREA).filter(|it| it != "N/A").map(|it| value("an area", &it)).transpose()?;
    let worst = slack(&last(SLACK).unwrap_or_default())?.filter(|it| it.abs() < ENDLESS);
    let wns = worst.zip(units_in_a_nanosecond(&report)?).map(|(slack, units)| slack / units);

    let one_clock =
        ["constraints__clocks__count", "timing__clocks"].into_iter().any(|it| last(it).as_deref() == Some("1"));
    let mut stages = STAGES.iter().map(|stage| frequencies(&report, stage, one_clock));
    let said = stages.find(|it| !it.is_empty()).unwrap_or_default();
    let hertz = said.iter().map(|it| value("a frequency", it)).collect::<Result<Vec<_>, _>>()?;
    let fmax = least(hertz.into_iter().filter(|it| *it > 0.0 && *it < ENDLESS)).map(|it| it / 1e6);
    Ok(given([("fmax", fmax), ("wns", wns), ("area", area)]))
}

/// Some releases write numbers as strings.
fn written(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn frequencies(report: &Report, stage: &str, one_clock: bool) -> Vec<String> {
    let whole = format!("{stage}timing__fmax");
    let counts =
        |key: &str| key.strip_prefix(&whole).is_some_and(|it| it.starts_with("__clock:") || one_clock && it.is_empty());
    report.iter().filter(|(key, _)| counts(key)).map(|(_, value)| written(value)).collect()
}

fn units_in_a_nanosecond(report: &Report) -> Result<Option<f64>, String> {
    let Some((_, unit)) = report.iter().find(|(key, _)| key.ends_with("flow__platform__time_units")) else {
        return Ok(None);
    };
    let unit = written(unit);
    let scale = [("ps", 1e3), ("ns", 1.0), ("us", 1e-3)].into_iter().find_map(|(name, in_a_nanosecond)| {
        Some(in_a_nanosecond / f64::from(unit.strip_suffix(name)?.parse::<std::num::NonZeroU32>().ok()?.get()))
    });
    scale.map(Some).ok_or_else(|| unreadable("the unit of time", &unit))
}

#[cfg(test)]
mod tests {
    use super::super::checks::*;

    const REPORT: &str = r#"{
  "constraints__clocks__count": 2,
  "cts__design__instance__area": 99,
  "cts__design__instance__area": 61.5,
  "cts__timing__setup__ws": -40,
  "finish__timing__fmax": 2e+09,
  "finish__timing__fmax__clock:a": 2e+09,
  "finish__timing__fmax__clock:b": 5e+08,
  "finish__timing__setup__ws": -12.5,
  "floorplan__design__instance__area": 47,
  "floorplan__timing__fmax__clock:b": 1e+08,
  "run__flow__platform__time_units": "1ps"
}"#;

    #[test]
    fn the_last_stage_counts() {
        gives(REPORT, &[("fmax", 500.0), ("wns", -0.0125), ("area", 61.5)]);
        gives(
            &REPORT.replace("1ps", "1ns").replace("61.5", "\"6\""),
            &[("fmax", 500.0), ("wns", -12.5), ("area", 6.0)],
        );
        is_cut_short_before(REPORT, "\"run");
        refuses(&REPORT.replace("61.5", "\"61,5\""), "61,5");
        refuses(&REPORT.replace("1ps", "1 tick"), "unit of time");
    }

    #[test]
    fn what_is_in_doubt_is_not_given() {
        for (old, new) in [("time_units", "power_units"), ("-12.5", "1e+42"), ("-12.5", "\"N/A\"")] {
            gives(&REPORT.replace(old, new), &[("fmax", 500.0), ("area", 61.5)]);
        }
        let whole = REPORT.replace("__clock:", "__other:");
        gives(&whole, &[("wns", -0.0125), ("area", 61.5)]);
        gives(&whole.replace(": 2,", ": 1,"), &[("fmax", 2000.0), ("wns", -0.0125), ("area", 61.5)]);
    }
}
