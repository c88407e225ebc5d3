//! Test reports in other formats than JUnit's. We do not read their cases, but a failure in one must not go unseen.

use std::io::{self, Read};

use super::tag::attributes;
use super::tokenizer::{Token, Tokenizer};

/// Each root element, with the format that it begins.
const FORMATS: [(&str, &str); 11] = [
    ("test-run", "NUnit"),
    ("test-results", "NUnit"),
    ("assemblies", "xUnit.net"),
    ("TestRun", "TRX"),
    ("testng-results", "TestNG"),
    ("robot", "Robot Framework"),
    ("Site", "CTest"),
    ("TestResult", "Boost.Test"),
    ("Catch", "Catch2"),
    ("Catch2TestRun", "Catch2"),
    ("doctest", "doctest"),
];

pub fn format_of(root: &str) -> Option<&'static str> {
    FORMATS.iter().find(|(known, _)| *known == root).map(|(_, format)| *format)
}

/// Whether any of the remaining tags tells of a failure.
pub fn has_failure(tokenizer: &mut Tokenizer<impl Read>) -> io::Result<bool> {
    loop {
        match tokenizer.next(|_, _| {})? {
            Token::Open { tag, .. } if tells_of_failure(tokenizer.bytes(tag.clone())) => return Ok(true),
            Token::End { .. } | Token::TooLong => return Ok(false),
            _ => {}
        }
    }
}

/// By a verdict or by a count. `FAIL` is no verdict here: Robot Framework also gives it to an error that was expected.
pub fn tells_of_failure(tag: &[u8]) -> bool {
    let mut tells = false;
    let _ = attributes(tag, |name, value| {
        tells |= match name {
            "result" | "outcome" | "Status" => ["Failed", "failed", "Failure", "Error", "aborted"].contains(&value),
            "failed" | "failures" | "errors" | "fail" => value.parse::<u64>().is_ok_and(|count| count > 0),
            _ => false,
        }
    });
    tells
}
