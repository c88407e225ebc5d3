//! Vivado's `report_timing_summary`.
//!
//! `wns` is the design's worst setup slack. `fmax` is the least, over the clocks, of 1000 / (period - slack), with the
//! worst setup slack of the paths within that clock. That takes the worst path to have one cycle, so a clock whose
//! slack is a period or more is left out. The report has no last line: it counts as whole once the table after ours
//! begins.

use super::values::{CUT_SHORT, Values, given, least, slack, unreadable, value};
use super::vivado;

const TITLE: &str = "Timing Summary Report";
const WNS: &str = "WNS(ns)";

pub fn knows(start: &str) -> bool {
    vivado::is_of(start, "report_timing_summary", TITLE)
}

pub fn read(text: &str) -> Result<Values, String> {
    let mut lines = vivado::lines(text, TITLE)?;
    let mut up_to = |heading: &str| {
        let mut section = Vec::new();
        loop {
            match lines.next().ok_or(CUT_SHORT)? {
                line if line == heading => return Ok::<_, String>(section),
                line => section.push(line),
            }
        }
    };
    up_to("| Design Timing Summary")?;
    let (design, clocks, within) =
        (up_to("| Clock Summary")?, up_to("| Intra Clock Table")?, up_to("| Inter Clock Table")?);

    let mut frequencies = Vec::new();
    for row in up_to_wns(&within)? {
        let (clock, said) = row.split_once(' ').unwrap_or((row, ""));
        if let Some(slack) = slack(said)? {
            let shortest = period(&clocks, clock)? - slack;
            frequencies.extend((shortest > 0.0).then(|| 1000.0 / shortest));
        }
    }
    let wns = slack(up_to_wns(&design)?.first().unwrap_or(&""))?;
    Ok(given([("fmax", least(frequencies)), ("wns", wns)]))
}

/// Each row of the section's table, as far as the column of the slack. That is set to the right, and may be blank.
fn up_to_wns<'a>(section: &[&'a str]) -> Result<Vec<&'a str>, String> {
    let Some((header, end)) = section.iter().enumerate().find_map(|(at, it)| Some((at, it.find(WNS)? + WNS.len())))
    else {
        return Ok(Vec::new());
    };
    let cut = |row: &&'a str| match row.split_at_checked(end.min(row.len())) {
        Some((left, right)) if right.is_empty() || right.starts_with(' ') => Ok(left.trim()),
        _ => Err(unreadable("a slack", row)),
    };
    section.iter().skip(header + 2).take_while(|row| !row.is_empty()).map(cut).collect()
}

/// A row has the name, the waveform in braces, and the period.
fn period(clocks: &[&str], clock: &str) -> Result<f64, String> {
    let row = clocks.iter().find(|row| row.split_whitespace().next() == Some(clock) && row.contains('}'));
    let period = row.and_then(|row| row.rsplit_once('}')?.1.split_whitespace().next());
    value("a period", period.ok_or("has a clock with no period")?)
}

#[cfg(test)]
mod tests {
    use super::super::checks::*;

    const REPORT: &str = "\
Copyright 2024 The maker.
------------
| Command : report_timing_summary -file t.rpt
------------

Timing Summary Report

| Design Timing Summary
| ---------------------

    WNS(ns)      TNS(ns)
    -------      -------
     -1.250       -3.000

| Clock Summary

Clock   Waveform(ns)    Period(ns)  Frequency(MHz)
-----   ------------    ----------  --------------
board   {0.000 20.000}  40.000      25.000
  fast  {0.000 2.000}   4.000       250.000
  slow  {0.000 5.000}   10.000      100.000

| Intra Clock Table

Clock      WNS(ns)      TNS(ns)     WPWS(ns)
-----      -------      -------     --------
board                                  3.000
  fast      -1.000       -2.000        1.500
  slow       2.000        0.000        4.500

| Inter Clock Table
";

    #[test]
    fn the_slowest_clock_need_not_have_the_worst_slack() {
        gives(REPORT, &[("fmax", 125.0), ("wns", -1.25)]);
        gives(&REPORT[REPORT.find("Timing").unwrap()..], &[("fmax", 125.0), ("wns", -1.25)]);
        gives(&REPORT.replace("  2.000  ", " 12.000  "), &[("fmax", 200.0), ("wns", -1.25)]);
    }

    #[test]
    fn an_unconstrained_design_gives_nothing() {
        for none in ["    NA", "   inf"] {
            gives(
                &REPORT.replace("-1.250", none).replace("-1.000", none).replace("  2.000 ", &format!(" {none} ")),
                &[],
            );
        }
    }

    #[test]
    fn what_is_in_doubt_is_refused() {
        is_cut_short_before(REPORT, "  slow");
        is_cut_short_before(REPORT, "-file");
        refuses(&REPORT.replace("-1.250", "-1,250"), "\"-1,250\" for a slack");
        refuses(&REPORT.replace("-1.250", "  -1.250"), "for a slack");
        refuses(&REPORT.replace("10.000", "10,000"), "for a period");
        refuses(&REPORT.repeat(2), "more than one");
    }
}
