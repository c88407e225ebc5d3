//! Damaged input never panics a parser, and each refusal names a line.

use common::Error;
use plan::config;
use plan::tags::Filter;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

const CONFIG: &str = r#"name = "soc"
runner = "pytest"
exclude = ["broken"]
unstaged = "sim_dv,-slow"
one_of = [["cw340", "sim"]]
min_free = "120G"
[[stage]]
name = "lint"
step = "make lint"
on_failure = "cancel-build"
[[stage]]
name = "e2e"
needs = ["lint"]
tags = "a and not (b or c)"
paths = ["tests/{a,b}/[x-z]*"]
shards = 3
timeout = "6h"
setup_seconds = 2.5
handoff = { kind = "full", boards = ["U250"] }
"#;
const JSON_LINES: &str =
    "a\n{\"id\": \"b\", \"tags\": [\"x\"], \"group\": \"g\", \"pin\": 2}\n{\"id\": \"a\", \"env\": \"sim\"}\n";
const LISTING: &str =
    "t.py::a\nt.py::b[1]\n\n== warnings summary ==\nt.py::a\n2/3 tests collected (1 deselected) in 0.01s\n";
const PIECES: &str = "\n| |\t|\"|'|\\|[|]|[[|{|}|(|)|,|-|+|=|.|*|**|::|#|0|-1|1e999|inf|nan|0x10|99999999999999999999|é|🙂|\u{feff}|\
    \u{a0}|\u{2028}|\x1b[1m|\\u0000|\\n|\\ud800|not |and |null|true|\"e2e\"|[[stage]]\n|no tests collected in 1s\n";

/// `seed`, with a few pieces put in, cut out or copied.
fn damaged(seed: &'static str) -> impl Strategy<Value = String> {
    let edit = (any::<Index>(), 0..6usize, select(PIECES.split('|').collect::<Vec<_>>()), 0..3u8);
    vec(edit, 1..5).prop_map(move |edits| {
        let mut text: Vec<char> = seed.chars().collect();
        for (at, length, piece, how) in edits {
            let start = at.index(text.len() + 1);
            let end = (start + length).min(text.len());
            let new = [piece.chars().collect(), Vec::new(), text[start..end].repeat(3)];
            text.splice(start..end, new[usize::from(how)].clone());
        }
        text.into_iter().collect()
    })
}

fn names_a_line(error: &Error, text: &str) -> bool {
    let line = error.message.strip_prefix("f:").and_then(|rest| rest.split(':').next()?.parse::<usize>().ok());
    line.is_some_and(|line| (1..=text.lines().count() + 1).contains(&line))
}

fn ids(text: &str) -> Result<Vec<String>, Error> {
    Ok(runners::collection::parse_inventory(text, "f")?.tests.into_iter().map(|test| test.id.into()).collect())
}

proptest! {
    #[test]
    fn a_damaged_configuration(text in damaged(CONFIG)) {
        let (_, problems) = config::parse(&text, "f", &runners::table::known());
        prop_assert!(problems.iter().all(|problem| names_a_line(problem, &text)), "{problems:?}");
    }

    #[test]
    fn a_damaged_inventory(text in prop_oneof![damaged(JSON_LINES), damaged(LISTING)]) {
        match ids(&text) {
            Ok(ids) => prop_assert!(ids.iter().all(|id| id.lines().count() == 1 && !id.trim().is_empty()), "{ids:?}"),
            Err(error) => prop_assert!(names_a_line(&error, &text), "{error}"),
        }
    }

    #[test]
    fn a_damaged_filter(text in prop_oneof![damaged("a and not (b or c)"), damaged("a,+b,-c")]) {
        match Filter::parse(&text) {
            Ok(filter) => prop_assert!(filter.tags().iter().all(|tag| !tag.is_empty() && text.contains(tag))),
            Err(mistake) => prop_assert!((1..=text.chars().count() + 1).contains(&mistake.column)),
        }
    }
}

#[test]
fn a_listing_in_colour_reads_like_a_plain_one() {
    let listing = "t.py::a\n\n\x1b[33m== warnings summary ==\x1b[0m\nt.py::b\n\x1b[32m\x1b[32m1 test collected\x1b[0m\x1b[32m in 0.01s\x1b[0m\n";
    assert_eq!(ids(listing).unwrap(), ["t.py::a"]);
    assert!(ids("t.py::a\n\x1b[31m1 test collected\x1b[0m, \x1b[31m1 error\x1b[0m\x1b[31m in 0.1s\x1b[0m\n").is_err());
}

#[test]
fn a_test_whose_name_is_a_sentence_is_not_taken_for_pytests_summary() {
    let names = ["2 errors in one file are both shown", "no tests collected is an error", "3 tests ran in order"];
    assert_eq!(ids(&names.join("\n")).unwrap(), names);
    assert_eq!(ids("t.py::a\n1 test collected in 75.01s (0:01:15)").unwrap(), ["t.py::a"]);
}

#[test]
fn a_configuration_of_the_largest_size_is_refused_whatever_fills_it() {
    let size = config::LARGEST_FILE as usize;
    let numbered = |form: &str| (0..size / 16).map(|n| form.replace('N', &n.to_string())).collect::<String>();
    for filler in [
        format!("paths = ['{}{}']", "{".repeat(size / 2), "}".repeat(size / 2)),
        format!("paths = ['{}a{}']", "{a,".repeat(1000), "}".repeat(1000)),
        format!("paths = {}", "[".repeat(size)),
        format!("tags = '{}a'", "not ".repeat(size / 4)),
        format!("needs = [{}]", numbered("'sN',")),
        numbered("keyN = 1\n"),
    ] {
        let (_, problems) = config::parse(&format!("[[stage]]\nname = 'a'\n{filler}"), "f", &runners::table::known());
        let said: usize = problems.iter().map(|problem| problem.message.len()).sum();
        assert!((1..20_000).contains(&said), "{said} bytes of messages for {}", &filler[..20]);
    }
}
