//! Vivado's `report_utilization`.
//!
//! `luts` are those of logic and of memory. `ffs` leaves out latches. `brams` are tiles, of which a RAMB18 is half. The
//! report is whole once the last section that its table of contents names begins.

use super::values::{CUT_SHORT, Values, cells, unreadable, value};
use super::vivado;

const TITLE: &str = "Utilization Design Information";
const ROWS: [(&str, &[&str]); 4] = [
    ("luts", &["Slice LUTs", "CLB LUTs"]),
    ("ffs", &["Register as Flip Flop"]),
    ("brams", &["Block RAM Tile"]),
    ("dsps", &["DSPs", "DSP Slices"]),
];

pub fn knows(start: &str) -> bool {
    vivado::is_of(start, "report_utilization", TITLE)
}

pub fn read(text: &str) -> Result<Values, String> {
    let mut lines = vivado::lines(text, TITLE)?.skip_while(|line| *line != "Table of Contents").skip(2);
    let last = lines.by_ref().take_while(|line| !line.is_empty()).last().ok_or(CUT_SHORT)?;
    if !lines.clone().any(|line| line == last) {
        return Err(CUT_SHORT.to_owned());
    }

    let (mut column, mut used) = (None, Vec::new());
    for row in lines.take_while(|line| *line != last).filter_map(|line| cells(line, '|')) {
        match row[0] {
            "Site Type" => column = row.iter().position(|cell| *cell == "Used"),
            kind => used.extend(column.and_then(|at| row.get(at)).map(|said| (kind.trim_end_matches('*'), *said))),
        }
    }
    let row = |(name, kinds): (_, &[&str])| {
        let (kind, said) = used.iter().find(|(kind, _)| kinds.contains(kind))?;
        Some(count(kind, said).map(|count| (name, count)))
    };
    let values: Values = ROWS.into_iter().filter_map(row).collect::<Result<_, _>>()?;
    if values.is_empty() {
        return Err("has no table of the whole design; make it without -hierarchical".to_owned());
    }
    Ok(values)
}

/// Whole, or with a half.
fn count(kind: &str, said: &str) -> Result<f64, String> {
    match said.strip_suffix(".5").unwrap_or(said).bytes().all(|it| it.is_ascii_digit()) {
        true => value(kind, said),
        false => Err(unreadable(kind, said)),
    }
}

#[cfg(test)]
mod tests {
    use super::super::checks::*;

    const REPORT: &str = "\
| Command : report_utilization

Utilization Design Information

Table of Contents
-----------------
1. Logic
2. Black Boxes

1. Logic
--------
| Site Type               | Used | Fixed | Available |
| Slice LUTs*             | 1234 |     0 |     20800 |
| Slice Registers         |  502 |     0 |     41600 |
|   Register as Flip Flop |  500 |     0 |     41600 |
| Block RAM Tile          | 10.5 |     0 |        50 |
| DSPs                    |    0 |     0 |        90 |

2. Black Boxes
--------------
";

    #[test]
    fn each_family_has_its_words() {
        let values = [("luts", 1234.0), ("ffs", 500.0), ("brams", 10.5), ("dsps", 0.0)];
        gives(REPORT, &values);
        gives(&REPORT.replace("Slice LUTs*", "CLB LUTs"), &values);
    }

    #[test]
    fn what_is_in_doubt_is_refused() {
        is_cut_short_before(REPORT, "| DSPs");
        for (right, wrong) in [("10.5", "10,5"), ("1234", "1,234"), ("1234", "1.234")] {
            refuses(&REPORT.replace(right, wrong), wrong);
        }
        refuses(&REPORT.replace("Site Type", "Instance"), "-hierarchical");
    }
}
