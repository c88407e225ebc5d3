//! Quartus's `.sta.summary`, which ends with a rule, and `.sta.rpt`, which ends with the analyser's verdict.
//!
//! `wns` is the least setup slack of any clock at any corner. `fmax` is the least restricted Fmax, which only the
//! report has. Where no clock is constrained Quartus makes up a period of 1 ns. The report says so, and then gives no
//! `wns`; the summary does not.

use super::values::{CUT_SHORT, Values, cells, given, least, slack, unreadable, value};

const MADE_UP_CLOCKS: &str = "derive_clocks -period 1.0";

fn without_brand(line: &str) -> &str {
    line.strip_prefix("TimeQuest ").unwrap_or(line)
}

pub fn knows_summary(start: &str) -> bool {
    start.starts_with("---") && start.lines().nth(1).map(without_brand) == Some("Timing Analyzer Summary")
}

pub fn read_summary(text: &str) -> Result<Values, String> {
    let mut lines = text.trim_end().lines();
    let rule = lines.next();
    if lines.clone().skip(2).last() != rule {
        return Err(CUT_SHORT.to_owned());
    }
    let mut slacks = Vec::new();
    while let Some(line) = lines.next() {
        let kind = line.strip_prefix("Type").and_then(|it| it.split('\'').next());
        if kind.is_some_and(|kind| kind.ends_with(" Setup ")) {
            let said = lines.next().and_then(|it| it.strip_prefix("Slack :"));
            slacks.extend(slack(said.ok_or("has a clock with no slack")?)?);
        }
    }
    Ok(given([("wns", least(slacks))]))
}

pub fn knows_report(start: &str) -> bool {
    without_brand(start).starts_with("Timing Analyzer report for ")
}

pub fn read_report(text: &str) -> Result<Values, String> {
    if text.contains("Timing Analyzer was unsuccessful") {
        return Err("tells of an analysis that did not succeed".to_owned());
    }
    if !text.contains("Timing Analyzer was successful") {
        return Err(CUT_SHORT.to_owned());
    }
    let frequencies = column(text, "Fmax Summary", "Restricted Fmax").into_iter().map(megahertz);
    let slacks = column(text, "Setup Summary", "Slack").into_iter().map(slack).collect::<Result<Vec<_>, _>>()?;
    Ok(given([
        ("fmax", least(frequencies.collect::<Result<Vec<_>, _>>()?)),
        ("wns", least(slacks.into_iter().flatten()).filter(|_| !text.contains(MADE_UP_CLOCKS))),
    ]))
}

fn megahertz(said: &str) -> Result<f64, String> {
    value("a frequency", said.strip_suffix(" MHz").ok_or_else(|| unreadable("a frequency in MHz", said))?)
}

/// The cells under that heading, in each table whose title ends so.
fn column<'a>(text: &'a str, title: &str, heading: &str) -> Vec<&'a str> {
    let (mut lines, mut found) = (text.lines(), Vec::new());
    let is_title = |line: &str| line.starts_with(';') && line.trim_end_matches([' ', ';']).ends_with(title);
    while lines.any(is_title) {
        let table = lines.by_ref().take_while(|line| line.starts_with(['+', ';']));
        let mut rows = table.filter_map(|line| cells(line, ';'));
        if let Some(at) = rows.next().and_then(|header| header.iter().position(|cell| *cell == heading)) {
            found.extend(rows.filter_map(|row| row.get(at).copied()));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::super::checks::*;

    const SUMMARY: &str = "\
--------
TimeQuest Timing Analyzer Summary
--------

Type  : Slow 85C Model Setup 'a'
Slack : 1.500
TNS   : 0.000

Type  : Slow 85C Model Hold 'b Setup '
Slack : -3.000
TNS   : -3.000

Type  : Setup 'a'
Slack : -0.250
TNS   : -1.000

--------
";

    const REPORT: &str = "\
Timing Analyzer report for top

; Slow 85C Model Fmax Summary               ;
+------------+-----------------+------------+
; Fmax       ; Restricted Fmax ; Clock Name ;
+------------+-----------------+------------+
; 300.0 MHz  ; 300.0 MHz       ; a          ;
; 410.5 MHz  ; 250.5 MHz       ; b          ;
+------------+-----------------+------------+

; Slow 0C Model Fmax Summary ;
------------------------------
No paths to report.

; Slow 85C Model Setup Summary ;
; Clock ; Slack  ; End Point TNS ;
; a     ; 0.750  ; 0.000         ;

; Slow 85C Model Hold Summary ;
; Clock ; Slack  ; End Point TNS ;
; a     ; -2.000 ; -2.000        ;

; Slow 0C Model Setup Summary ;
; Clock ; Slack  ; End Point TNS ;
; a     ; 0.500  ; 0.000         ;

Info: Quartus Prime Timing Analyzer was successful. 0 errors, 0 warnings
";

    #[test]
    fn the_summary_gives_the_worst_setup_slack() {
        gives(SUMMARY, &[("wns", -0.25)]);
        gives("--------\nTiming Analyzer Summary\n--------\n\n--------\n", &[]);
        is_cut_short_before(SUMMARY, "Type");
        refuses(&SUMMARY.replace("1.500", "1,500"), "1,500");
    }

    #[test]
    fn the_report_gives_fmax_too() {
        gives(REPORT, &[("fmax", 250.5), ("wns", 0.5)]);
        gives(&REPORT.replace("Info:", "Info: Calling \"derive_clocks -period 1.0\"\nInfo:"), &[("fmax", 250.5)]);
        is_cut_short_before(REPORT, "Info");
        refuses(&REPORT.replace("250.5", "250,5"), "250,5");
        refuses(&REPORT.replace("successful", "unsuccessful"), "did not succeed");
    }
}
