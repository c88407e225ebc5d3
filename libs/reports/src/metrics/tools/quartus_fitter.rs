//! Quartus's `.fit.summary`.
//!
//! `luts` are the combinational functions, or else the device's unit of logic, such as the ALM. `dsps` are in the
//! device's unit too. Only some families count their RAM blocks. The summary has no last line: it counts as whole with
//! the line of the multipliers, the last that we read, or with one that comes after that.

use super::values::{CUT_SHORT, Values, given, unreadable, value};

const STATUS: &str = "Fitter Status : ";
/// The first that is there counts.
const LUTS: &[&str] =
    &["Total combinational functions", "Combinational ALUTs", "Logic utilization (in ALMs)", "Total logic elements"];
const FFS: &[&str] = &["Total registers", "Total dedicated logic registers"];
const BRAMS: &[&str] = &["Total RAM Blocks"];
const DSPS: &[&str] = &[
    "Total DSP Blocks",
    "Embedded Multiplier 9-bit elements",
    "DSP block 18-bit elements",
    "DSP block 9-bit elements",
];
const AFTER_DSPS: &[&str] = &["Total PLLs", "UFM blocks"];

pub fn knows(start: &str) -> bool {
    start.starts_with(STATUS)
}

pub fn read(text: &str) -> Result<Values, String> {
    let said = |label: &&str| text.lines().find_map(|line| line.trim_start().strip_prefix(label)?.strip_prefix(" : "));
    if text.contains('\n') && !said(&"Fitter Status").is_some_and(|it| it.starts_with("Successful")) {
        return Err("tells of a fit that did not succeed".to_owned());
    }
    if !text.ends_with('\n') || DSPS.iter().chain(AFTER_DSPS).find_map(said).is_none() {
        return Err(CUT_SHORT.to_owned());
    }
    let used = |labels: &[&str]| labels.iter().find_map(|label| Some(count(label, said(label)?))).transpose();
    Ok(given([("luts", used(LUTS)?), ("ffs", used(FFS)?), ("brams", used(BRAMS)?), ("dsps", used(DSPS)?)]))
}

/// Of `1,234 / 6,272 ( 20 % )` or `1234`. A count is whole, so a comma before three digits parts thousands.
fn count(label: &str, said: &str) -> Result<f64, String> {
    let used = said.split(['/', '(']).next().unwrap_or(said).trim();
    let mut groups = used.split(',');
    let leads = groups.next().is_some_and(|it| (1..=3).contains(&it.len()) && !it.starts_with('0'));
    let grouped = !used.contains(',') || leads && groups.all(|it| it.len() == 3);
    match grouped && used.bytes().all(|it| it.is_ascii_digit() || it == b',') {
        true => value(label, &used.replace(',', "")),
        false => Err(unreadable(label, used)),
    }
}

#[cfg(test)]
mod tests {
    use super::super::checks::*;

    const ELEMENTS: &str = "\
Fitter Status : Successful - Mon Jan  1 00:00:00 2024
Total logic elements : 1,500 / 6,272 ( 24 % )
    Total combinational functions : 1,234 / 6,272 ( 20 % )
Total registers : 1010
Embedded Multiplier 9-bit elements : 12 / 30 ( 40 % )
Total PLLs : 0 / 2 ( 0 % )
";

    #[test]
    fn each_family_has_its_words() {
        gives(ELEMENTS, &[("luts", 1234.0), ("ffs", 1010.0), ("dsps", 12.0)]);
        let modules = "\
Fitter Status : Successful - Mon Jan  1 00:00:00 2024
Logic utilization (in ALMs) : 1,002,003 / 1,305,600 ( 77 % )
Total dedicated logic registers : 70
Total RAM Blocks : 3 / 18,960 ( < 1 % )
Total DSP Blocks : 0 / 12,300 ( 0 % )
";
        gives(modules, &[("luts", 1_002_003.0), ("ffs", 70.0), ("brams", 3.0), ("dsps", 0.0)]);
    }

    #[test]
    fn what_is_in_doubt_is_refused() {
        is_cut_short_before(ELEMENTS, "Embedded");
        refuses(&ELEMENTS.replace("Successful", "Failed"), "did not succeed");
        for wrong in ["1.234", "12,34", "1 234", "0,234", "1234,567", ",234"] {
            refuses(&ELEMENTS.replace("1,234", wrong), wrong);
        }
    }
}
