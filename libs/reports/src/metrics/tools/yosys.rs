//! Yosys's `stat -json`.
//!
//! The counts are of the cells of the whole design, with each instance of a module. `luts` are the LUT cells, without
//! carry chains and LUT memories. A Xilinx RAMB18 is half a block RAM, as Vivado counts it. A count of zero is given
//! only where the family is known. Cells of a Liberty file give only `area`, in that file's unit.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::json;
use super::values::{Values, given};

/// How the names of a family's cells begin.
struct Family {
    /// Only this family has these.
    marks: &'static [&'static str],
    ffs: &'static [&'static str],
    brams: &'static [&'static str],
    half_brams: &'static [&'static str],
    dsps: &'static [&'static str],
}

const ICE40: Family =
    Family { marks: &["SB_"], ffs: &["SB_DFF"], brams: &["SB_RAM40_4K"], half_brams: &[], dsps: &["SB_MAC16"] };
const LATTICE: Family = Family {
    marks: &["TRELLIS_", "CCU2C", "PFUMX", "DP16KD", "PDPW16KD", "MULT18X18D"],
    ffs: &["TRELLIS_FF"],
    brams: &["DP16KD", "PDPW16KD", "DP8KC", "PDPW8KC"],
    half_brams: &[],
    dsps: &["MULT18X18D"],
};
const XILINX: Family = Family {
    marks: &["FDRE", "FDSE", "FDCE", "FDPE", "CARRY4", "CARRY8", "MUXF7", "RAMB", "DSP48"],
    ffs: &["FDRE", "FDSE", "FDCE", "FDPE", "FDCPE", "FDRSE"],
    brams: &["RAMB36", "FIFO36", "RAMB16"],
    half_brams: &["RAMB18", "FIFO18", "RAMB8"],
    dsps: &["DSP48", "MULT18X18"],
};
const LUTS: &[&str] = &["SB_LUT4", "LUT1", "LUT2", "LUT3", "LUT4", "LUT5", "LUT6", "$lut"];
const GENERIC_FFS: &[&str] = &["$_DFF", "$_SDFF", "$_ALDFF", "$_FF_"];
/// Each holds any number of bits.
const WIDE_FFS: &[&str] = &["$dff", "$sdff", "$adff", "$aldff", "$ff"];

#[derive(Deserialize)]
struct Report {
    modules: BTreeMap<String, Module>,
    design: Option<Module>,
}

#[derive(Deserialize)]
struct Module {
    area: Option<f64>,
    num_cells_by_type: BTreeMap<String, u32>,
}

/// `tee` may have put lines of the log before it.
fn object(text: &str) -> Option<&str> {
    let (log, object) = text.split_at(text.find('{')?);
    (log.is_empty() || log.ends_with('\n') && !log.contains('<')).then_some(object)
}

/// A netlist has the same creator, but no invocation.
pub fn knows(start: &str) -> bool {
    let first = object(start).and_then(json::first_key);
    first.is_some_and(|(key, rest)| key == "creator" && rest.starts_with("\"Yosys") && rest.contains("\"invocation\""))
}

pub fn read(text: &str) -> Result<Values, String> {
    let text = object(text).unwrap_or(text);
    // With no top module, some releases leave a comma before the last brace.
    let mended = text.trim_end().strip_suffix('}').and_then(|it| it.trim_end().strip_suffix(','));
    let Report { modules, design } = json::parse(mended.map(|it| format!("{it}}}")).as_deref().unwrap_or(text))?;
    let only = modules.values().next().filter(|_| modules.len() == 1);
    let design = design.as_ref().or(only).ok_or("has no top module; use `stat -json -top NAME`")?;

    let is_a_module = |cell: &str| modules.contains_key(cell) || modules.contains_key(&format!("\\{cell}"));
    let count = |kinds: &[&str]| {
        let cells = design.num_cells_by_type.iter().filter(|(cell, _)| kinds.iter().any(|it| cell.starts_with(it)));
        cells.filter(|(cell, _)| !is_a_module(cell)).map(|(_, count)| f64::from(*count)).reduce(|a, b| a + b)
    };
    let or_zero = |kinds| count(kinds).unwrap_or(0.0);
    let family = [ICE40, LATTICE, XILINX].into_iter().find(|family| count(family.marks).is_some());
    let family = family.as_ref();
    let ffs = family.map(|it| or_zero(it.ffs) + or_zero(GENERIC_FFS)).or(count(GENERIC_FFS));
    Ok(given([
        ("luts", count(LUTS).or(family.map(|_| 0.0))),
        ("ffs", ffs.filter(|_| count(WIDE_FFS).is_none())),
        ("brams", family.map(|it| or_zero(it.brams) + or_zero(it.half_brams) / 2.0)),
        ("dsps", family.map(|it| or_zero(it.dsps))),
        ("area", design.area),
    ]))
}

#[cfg(test)]
mod tests {
    use super::super::checks::*;

    const HEAD: &str = "{\n \"creator\": \"Yosys 0.40\",\n \"invocation\": \"stat -json \",\n \"modules\": {\n";
    const LEAF: &str = r#""\\LUT4_table": {"num_cells_by_type": {"SB_LUT4": 3}}"#;

    fn design(cells: &str) -> String {
        format!("{HEAD}{LEAF}\n}},\n \"design\": {{\"num_cells_by_type\": {{{cells}}}\n }}\n}}\n")
    }

    #[test]
    fn each_family_has_its_cells() {
        for (cells, [luts, ffs, brams, dsps]) in [
            (r#""SB_DFF": 4, "SB_DFFESR": 5, "SB_LUT4": 6, "SB_CARRY": 7, "LUT4_table": 2"#, [6.0, 9.0, 0.0, 0.0]),
            (r#""LUT4": 8, "TRELLIS_FF": 3, "DP16KD": 2, "MULT18X18D": 1"#, [8.0, 3.0, 2.0, 1.0]),
            (r#""LUT2": 1, "LUT6": 2, "FDRE": 4, "RAMB18E1": 1, "RAMB36E1": 2, "DSP48E1": 5"#, [3.0, 4.0, 2.5, 5.0]),
        ] {
            gives(&design(cells), &[("luts", luts), ("ffs", ffs), ("brams", brams), ("dsps", dsps)]);
        }
    }

    #[test]
    fn other_cells_give_only_what_is_certain() {
        gives(&design(r#""$_DFF_P_": 8, "$_SDFFE_PP0P_": 1, "$lut": 5"#), &[("luts", 5.0), ("ffs", 9.0)]);
        gives(&design(r#""$_DFF_P_": 8, "$dff": 1"#), &[]);
        gives(&design(r#""LUT4": 8, "FD1P3DX": 1"#), &[("luts", 8.0)]);
        let liberty = design(r#""DFF_X1": 2"#).replace("\"design\": {", "\"design\": {\"area\": 9.044000, ");
        gives(&format!("\n7. Printing statistics.\n{liberty}"), &[("area", 9.044)]);
        is_cut_short_before(&liberty, "\"design");
    }

    #[test]
    fn with_no_top_there_must_be_one_module() {
        gives(&format!("{HEAD}{LEAF}\n}},\n\n}}\n"), &[("luts", 3.0), ("ffs", 0.0), ("brams", 0.0), ("dsps", 0.0)]);
        refuses(&format!("{HEAD}{LEAF}, {}\n}},\n\n}}\n", LEAF.replace("table", "other")), "no top module");
    }
}
