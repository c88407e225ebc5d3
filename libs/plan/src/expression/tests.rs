//! Users' expressions were written for `regex-lite`, held against one line at a time. So that says what they mean.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::Expression;

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "a", "b", "A", "ab", "é", "k", " ", "|", "(", ")", "(a|b)", "(?:ab)", "(?i)a", "(?i:é)", "(?-i:a)", "(?x) a", "(?s).",
    "(?-u:.)", "(?m:^)", "(?U)a", "(?P<n>a)", "*", "+", "?", "{0,1}", "{2}", "{2,}", "[", "]", "[^a]", "[]a]", "[é-ü]",
    "[^é]", r"[\W1]", "[[:^alpha:]]", "[a[]", "-", "^", "$", ".", r"\.", r"\b", r"\B", r"\<", r"\>", r"\A", r"\z", r"\xe9",
    r"\]", r"\n", r"\w", r"\W", r"\d", r"\D", r"\s", r"\S", r"\b{start-half}", r"\b{end-half}",
];
const CHARACTERS: &[&str] = &["a", "b", "A", "B", "é", "É", "\u{212a}", "٣", "1", " ", "\u{a0}", ".", "]", "\n", "\n"];

fn first_match_line_by_line(regex: &regex_lite::Regex, lines: &str) -> Option<usize> {
    let mut start = 0;
    lines.split('\n').find_map(|line| {
        let found = regex.find(line).map(|found| start + found.start());
        start += line.len() + 1;
        found
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_search_of_all_lines_finds_what_regex_lite_finds_in_each(
        pieces in prop::collection::vec(select(PIECES), 1..5),
        texts in prop::collection::vec(prop::collection::vec(select(CHARACTERS), 0..16), 4),
    ) {
        let pattern = pieces.concat();
        if let Ok(regex) = regex_lite::Regex::new(&pattern) {
            let expression = Expression::new(&pattern).unwrap();
            for lines in texts.iter().map(|text| text.concat()) {
                let expected = first_match_line_by_line(&regex, &lines);
                prop_assert_eq!(expression.find(&lines, 0), expected, "{} in {:?}", pattern, lines);
            }
        }
    }
}

#[test]
fn named_classes_hold_the_same_characters_as_in_regex_lite() {
    for name in "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit".split(' ') {
        for pattern in [format!("[[:{name}:]]"), format!("(?i)[^[:{name}:]]")] {
            let (ours, theirs) = (Expression::new(&pattern).unwrap(), regex_lite::Regex::new(&pattern).unwrap());
            for text in ('\0'..='ÿ').map(String::from) {
                assert_eq!(ours.find(&text, 0), first_match_line_by_line(&theirs, &text), "{pattern} in {text:?}");
            }
        }
    }
}

#[test]
fn what_is_not_supported_is_refused_in_one_line() {
    for pattern in ["(", "(?=a)", r"(a)\1", r"\pL", r"[\pL]", "[a[b]]", "[a&&b]"] {
        assert!(Expression::new(pattern).is_err_and(|why| !why.contains('\n')), "{pattern}");
    }
}
