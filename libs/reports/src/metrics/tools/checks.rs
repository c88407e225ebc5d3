//! What the tests ask of every reader.

use super::{is_a_report, of_report};

/// The report gives just these, with either line end. No start of it gives others, and no damage is a panic.
#[track_caller]
pub fn gives(report: &str, expected: &[(&str, f64)]) {
    for report in [report.to_owned(), format!("\u{feff}{}", report.replace('\n', "\r\n"))] {
        assert!(is_a_report(&report));
        assert_eq!(of_report(&report).unwrap(), expected);
        for (at, _) in report.char_indices() {
            if let Ok(values) = of_report(&report[..at]) {
                assert_eq!(values, expected, "of {:?}", &report[..at]);
            }
        }
    }
    for (at, old) in report.char_indices() {
        let damaged = format!("{}{}{}", &report[..at], ["é", "", "\n"][at % 3], &report[at + old.len_utf8()..]);
        assert!(of_report(&damaged).unwrap_or_default().iter().all(|(_, value)| value.is_finite()));
    }
}

/// The report is known, and refused with these words.
#[track_caller]
pub fn refuses(report: &str, words: &str) {
    assert!(is_a_report(report));
    let why = of_report(report).unwrap_err();
    assert!(why.contains(words), "{why}");
}

/// The report, as far as these words, is known and refused.
#[track_caller]
pub fn is_cut_short_before(report: &str, words: &str) {
    refuses(&report[..report.rfind(words).unwrap()], super::values::CUT_SHORT);
}
