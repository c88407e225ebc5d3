//! `globset` says what a glob means.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::Globs;

/// Parts of globs, each with two texts that it may well match.
#[rustfmt::skip]
const PARTS: &[(&str, [&[u8]; 2])] = &[
    ("a", [b"a", b"a"]), ("b", [b"b", b"b"]), ("/", [b"/", b"/"]), (".x", [b".x", b".x"]), ("é", [b"\xc3\xa9", b"\xe9"]),
    ("*", [b"", b"a/\xff"]), ("*", [b"b\n", b"ab"]), ("**", [b"", b"a/b"]), ("**/", [b"", b"a/b/"]),
    ("/**", [b"/", b"/a/b"]), ("/**/", [b"/", b"/a/b/"]), ("?", [b"\xff", b"/"]), ("??", [b"\xc3\xa9", b"a\n"]),
    ("{a,b}", [b"a", b"b"]), ("{,a}", [b"", b"a"]), ("{}", [b"", b""]), ("{a/**,**/b,{?,*.x}}", [b"a/b", b"a.x"]),
    ("{", [b"", b""]), (",", [b",", b""]), ("}", [b"", b""]), ("\\", [b"", b"\\"]), ("\\*", [b"*", b"a"]),
    ("{a\\,**}", [b"a/b", b"a,b"]), ("[", [b"", b""]), ("]", [b"]", b""]), ("-", [b"-", b""]), ("!", [b"!", b""]),
    ("[ab]", [b"a", b"c"]), ("[!a]", [b"b", b"/"]), ("[^/]", [b"\xff", b"/"]), ("[/]", [b"/", b"a"]),
    ("[+-9]", [b"/", b"0"]), ("[]-a]", [b"^", b"]"]), ("[a-]", [b"-", b"a"]), ("[a-c-e]", [b"d", b"-"]),
    ("[é-ü]", [b"\xb0", b"\xc3\xa9"]), ("[a-é]", [b"\xc3", b"\xa9"]), ("[é]", [b"\xb0", b"\xa9"]),
    ("[[:digit:]]", [b"7", b"a"]), ("[[:nosuch:]]", [b"[", b"n"]), ("[:alpha:]", [b"a", b"z"]), ("(+$|^", [b"(+$|^", b""]),
];

/// Gives how many texts matched.
fn compare(patterns: &[String], texts: &[Vec<u8>]) -> usize {
    let mut matches = 0;
    for (for_files, ours) in [(true, Globs::for_files(patterns)), (false, Globs::for_names(patterns))] {
        let build = |pattern: &String| globset::GlobBuilder::new(pattern).literal_separator(for_files).build();
        let theirs = patterns.iter().map(build).collect::<Result<Vec<_>, _>>().and_then(globset::GlobSet::new);
        assert_eq!(ours.as_ref().err().cloned(), theirs.as_ref().err().map(|why| why.to_string()), "{patterns:?}");
        let (Ok(ours), Ok(theirs)) = (ours, theirs) else { continue };
        for text in texts.iter().map(|text| OsStr::from_bytes(text)) {
            assert_eq!(ours.is_match(text), theirs.is_match(text), "{patterns:?} on {text:?}, for files: {for_files}");
            matches += usize::from(ours.is_match(text));
        }
    }
    matches
}

#[test]
fn every_glob_means_what_it_does_to_globset() {
    let config = Config { rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..Config::with_cases(3000) };
    let matches = std::cell::Cell::new(0);
    let cases = (vec(vec(select(PARTS), 0..6), 1..3), vec(any::<u8>(), 12));
    let result = TestRunner::new(config).run(&cases, |(globs, picks)| {
        let patterns: Vec<String> = globs.iter().map(|parts| parts.iter().map(|part| part.0).collect()).collect();
        let mut texts = Vec::new();
        for (parts, pick) in globs.iter().cycle().zip(picks) {
            let text = parts.iter().enumerate().flat_map(|(at, part)| part.1[usize::from(pick >> at & 1)]);
            // A quarter lose their first byte.
            texts.push(text.copied().skip(usize::from(pick >= 192)).collect());
        }
        matches.set(matches.get() + compare(&patterns, &texts));
        Ok(())
    });
    result.unwrap();
    assert!(matches.get() > 10_000, "only {} matches: too few for the comparison to mean anything", matches.get());
}

#[test]
fn named_classes_hold_the_same_bytes() {
    let bytes: Vec<Vec<u8>> = (0..=255).map(|byte| vec![byte]).collect();
    for name in "alnum alpha blank cntrl digit graph lower print punct space upper xdigit".split(' ') {
        assert!(compare(&[format!("[[:{name}:]]")], &bytes) > 0);
    }
}

#[test]
fn many_and_deep_braces_match_up_to_the_limit() {
    let nested = |depth: usize| format!("{}?{}", "{b,a".repeat(depth), "}".repeat(depth));
    assert_eq!(compare(&["{a,b}".repeat(40)], &["ab".repeat(20).into(), "ab".repeat(21).into()]), 2);
    assert_eq!(compare(&[nested(50)], &["a".repeat(51).into(), "a".repeat(52).into()]), 2);
    assert!(Globs::for_names(&[nested(100)]).unwrap().is_match("a".repeat(101)));
    assert_eq!(compare(&[nested(101)], &[]), 0);
}
