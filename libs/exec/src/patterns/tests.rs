use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

fn matcher(fail: &[&str], pass: &[&str], output: &[u8]) -> Matcher {
    let owned = |texts: &[&str]| texts.iter().map(|&text| text.to_owned()).collect();
    let rules = TestRules { fail_patterns: owned(fail), pass_patterns: owned(pass), ..TestRules::default() };
    let mut matcher = Patterns::of(&rules).unwrap().matcher();
    matcher.line(output);
    matcher
}

#[test]
fn the_first_failing_line_is_found_through_colours_carriage_returns_and_bad_bytes() {
    let output = b"UVM_ERROR : 0\n\xff 9%\r\x1b[1;31mUVM_\x1b[0mFATAL a.sv(3)\r\nMismatch\n";
    let found = matcher(&["(?i)mismatch", r"^UVM_(ERROR|FATAL) [^:].*\)$"], &[], output);
    assert_eq!(found.failing_line(), Some("UVM_FATAL a.sv(3)"));
}

#[test]
fn every_pass_pattern_must_match() {
    assert_eq!(matcher(&[], &["^a$", "^b$"], b"b\r\na").failure(), None);
    let failure = matcher(&[], &["^a$", "^b$"], b"a\nab\n").failure();
    assert_eq!(failure.unwrap(), "printed no line that matches '^b$' of pass_patterns");
}

#[test]
fn usual_patterns_have_literals() {
    let literals = |pattern| literals::required_by(pattern).map(|it| it.any_of.join(","));
    assert_eq!(literals("^UVM_(ERROR|FATAL) [^:]").unwrap(), "ERROR,FATAL");
    assert_eq!(literals(r"(?i)\bErrors?: [1-9]|^\*\* Fatal").unwrap(), "error,** fatal");
    assert_eq!(literals(r"a|\d+"), None);
}

const PIECES: &[&str] = &[
    "a",
    "b",
    "A",
    "ab",
    "é",
    " ",
    "|",
    "(",
    ")",
    "(a|b)",
    "(?:ab)",
    "(?i)",
    "(?i:a)",
    "(?x)",
    "(?P<n>a)",
    "*",
    "+",
    "?",
    "{0,1}",
    "{2}",
    "[",
    "]",
    "[^a]",
    "[]a]",
    "[[:alpha:]]",
    "[a[]",
    "-",
    "^",
    "$",
    ".",
    r"\.",
    r"\b",
    r"\x61",
    r"\<",
    r"\]",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_literals_never_hide_a_match(
        pieces in prop::collection::vec(select(PIECES), 1..6),
        text in prop::collection::vec(select(&["a", "b", "A", "B", "é", " ", ".", "]", "\n"][..]), 1..30),
    ) {
        let (pattern, text) = (pieces.concat(), text.concat());
        if let Ok(regex) = Regex::new(&pattern) {
            let expected = text.lines().find(|line| regex.is_match(line)).map(str::trim);
            let found = matcher(&[&pattern], &[], text.as_bytes());
            prop_assert_eq!(found.failing_line(), expected, "{}", pattern);
        }
    }
}
