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
fn a_pattern_sees_one_line_at_a_time_and_a_bad_byte_as_a_character() {
    let matches = |pattern: &str, output: &[u8]| matcher(&[pattern], &[], output).failing_line().is_some();
    assert!(!matches(r"a\sb|a[^x]b|(?s)a.b", b"a\nb\na\rb\n"));
    assert!(!matches("^$", b"a\r\nb\n") && matches("^$", b"a\n\n") && matches("^$", b""));
    assert!(matches(r"\Ab\z", b"a\nb\nc\n") && matches("a$", b"a"));
    assert!(matches("^a.b$", b"a\xffb\n") && matches("^a[^x]b$", "aéb\n".as_bytes()));
}
