//! nextpnr's `--report`.
//!
//! `fmax` is the least that any clock achieved. The counts are of the device's sites that are used. An iCE40's logic
//! cell holds a LUT and a flip-flop, so it counts as a LUT and there is no `ffs`. There is no `wns`, since a clock with
//! no constraint is reported as if it had one.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::json;
use super::values::{Values, given, least};

const LUTS: &[&str] = &["ICESTORM_LC", "TRELLIS_COMB", "OXIDE_COMB", "MISTRAL_COMB", "SLICE_LUTX", "LUT4"];
const FFS: &[&str] = &["TRELLIS_FF", "OXIDE_FF", "MISTRAL_FF", "SLICE_FFX", "DFF"];
const BRAMS: &[&str] = &["ICESTORM_RAM", "DP16KD", "DP8KC", "OXIDE_EBR", "MISTRAL_M10K", "BSRAM"];
/// Only of the families that have one kind of multiplier.
const DSPS: &[&str] = &["ICESTORM_DSP", "MULT18X18D"];

#[derive(Deserialize)]
struct Report {
    fmax: BTreeMap<String, Clock>,
    utilization: BTreeMap<String, Sites>,
}

#[derive(Deserialize)]
struct Clock {
    achieved: f64,
}

#[derive(Deserialize)]
struct Sites {
    used: u32,
}

pub fn knows(start: &str) -> bool {
    match json::first_key(start) {
        Some(("critical_paths", value)) => value.starts_with('['),
        Some(("fmax" | "utilization", value)) => {
            value.starts_with('{') && (value.contains("\"achieved\"") || value.contains("\"available\""))
        }
        _ => false,
    }
}

pub fn read(text: &str) -> Result<Values, String> {
    let report: Report = json::parse(text)?;
    let used = |kinds: &[&str]| kinds.iter().find_map(|kind| report.utilization.get(*kind)).map(|it| it.used.into());
    Ok(given([
        ("fmax", least(report.fmax.values().map(|clock| clock.achieved))),
        ("luts", used(LUTS)),
        ("ffs", used(FFS)),
        ("brams", used(BRAMS)),
        ("dsps", used(DSPS)),
    ]))
}

#[cfg(test)]
mod tests {
    use super::super::checks::*;

    const ICE40: &str = r#"{"critical_paths": [{"from": "posedge a", "path": [], "to": "posedge a"}],
"fmax": {"a": {"achieved": 191.5, "constraint": 12}, "b": {"achieved": 88.25, "constraint": 12}},
"utilization": {"ICESTORM_LC": {"available": 1280, "used": 68}, "ICESTORM_RAM": {"available": 16, "used": 0}}}
"#;

    #[test]
    fn the_slowest_clock_counts() {
        gives(ICE40, &[("fmax", 88.25), ("luts", 68.0), ("brams", 0.0)]);
        is_cut_short_before(ICE40, "\"fmax");
        for wrong in ["88,25", "null", "1e999", "nan"] {
            refuses(&ICE40.replace("88.25", wrong), "cannot be read at line 2");
        }
    }

    #[test]
    fn a_design_with_no_clock_has_no_fmax() {
        let ecp5 = r#"{"fmax": {}, "utilization": {"DP16KD": {"available": 56, "used": 2},
"MULT18X18D": {"available": 28, "used": 1}, "TRELLIS_COMB": {"available": 24288, "used": 310},
"TRELLIS_FF": {"available": 24288, "used": 40}}}"#;
        gives(ecp5, &[("luts", 310.0), ("ffs", 40.0), ("brams", 2.0), ("dsps", 1.0)]);
    }
}
