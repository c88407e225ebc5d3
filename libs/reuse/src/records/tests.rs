use std::path::Path;

use common::versioned;
use proptest::prelude::*;

use super::record::{MOST_TRIALS, OLDEST_MICROS};
use super::*;
use crate::input::{ABSENT, Input, Kind};

/// Reads "a=1 b=absent".
fn inputs(text: &str) -> impl Iterator<Item = Input> {
    let pairs = text.split_whitespace().filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, state)| Input::new(if state == ABSENT { Kind::Type } else { Kind::Content }, name, state))
}

fn trial(record: &mut Record, (has_passed, declared, seen, at): (bool, &str, &str, u64)) -> Trial {
    let declared = Vec::from_iter((declared != "any").then(|| record.table.add(inputs(declared))));
    let (settings, seen) = (Some(record.table.add([])), vec![record.table.add(inputs(seen))]);
    Trial { has_passed, declared, settings, seen, at, ..Trial::default() }
}

/// Each row says whether the test `t` passed, on which declared and seen inputs, and when.
fn record_of(rows: &[(bool, &str, &str, u64)]) -> Record {
    let mut record = Record::default();
    for &row in rows {
        let trial = trial(&mut record, row);
        record.add("t", trial);
    }
    record
}

fn standing(record: &mut Record, declared: &str, files: &str) -> String {
    let question = Question { id: "t".to_owned(), declared: vec![record.table.add(inputs(declared))] };
    let differs = |input: &Input| (!inputs(files).any(|it| it == *input)).then_some("changed");
    let standings =
        standings(record, None, &[question], &|asked| asked.iter().map(|(input, _)| differs(input)).collect());
    standings[0].why_missed().unwrap_or("reusable".to_owned())
}

#[test]
fn the_reason_to_run_is_told_from_the_nearest_pass() {
    let record = &mut record_of(&[(true, "a=1 b=1", "x=1", 1), (true, "a=2 b=2", "x=2", 2)]);
    assert_eq!(standing(record, "b=1 a=1", "x=1"), "reusable");
    assert_eq!(standing(record, "a=1 b=3", "x=1"), "b changed");
    assert_eq!(standing(record, "a=2 b=2", "x=1"), "x changed");
    assert_eq!(standing(record, "a=1 c=1", "x=1"), "b is gone, and 1 more of its inputs");
    assert_eq!(standing(record, "a=1 b=1 c=1", "x=1"), "c is new");
}

#[test]
fn a_failure_withdraws_each_earlier_pass_that_may_have_had_its_inputs() {
    let after = |failure| standing(&mut record_of(&[(true, "a=1", "x=1", 5), failure]), "a=1", "x=1");
    let alike = [("a=1", "x=1", 5), ("a=1", "", 6), ("a=1", "y=1", 6), ("a=1", "x=1 x=2", 6), ("any", "", 6)];
    for (declared, seen, at) in alike {
        assert_eq!(after((false, declared, seen, at)), "a failure withdrew its pass");
    }
    for (declared, seen, at) in [("a=1", "x=1", 4), ("a=2", "x=1", 6), ("a=1", "x=2", 6), ("a=1", "x=absent", 6)] {
        assert_eq!(after((false, declared, seen, at)), "reusable");
    }
}

#[test]
fn a_pass_in_doubt_holds_again_only_once_that_doubt_is_cleared() {
    let mut record = Record::default();
    for (doubted, cleared, at, holds) in
        [(0, 0, 1, true), (5, 0, 1, false), (0, 4, 1, false), (0, 5, 1, true), (7, 0, 1, false), (0, 0, 8, true)]
    {
        let pass = Trial { doubted, cleared, ..trial(&mut record, (true, "a=1", "x=1", at)) };
        record.add("t", pass);
        assert_eq!(standing(&mut record, "a=1", "x=1") == "reusable", holds, "{doubted} {cleared} {at}");
    }
}

#[test]
fn a_record_is_bounded() {
    let states: Vec<String> = (0..100).map(|number| format!("a={number}")).collect();
    let rows: Vec<_> = states.iter().zip(0..).map(|(state, at)| (true, &**state, "x=1", at)).collect();
    let record = record_of(&rows).tidied(100);
    assert_eq!(record.trials("t").len(), MOST_TRIALS);
    let stored = String::from_utf8(versioned::encode(&record)).unwrap();
    assert_eq!(stored.matches("content").count(), MOST_TRIALS + 1);
    assert!(record.tidied(100 + OLDEST_MICROS).is_empty());
}

#[test]
fn tasks_with_most_inputs_in_common_have_most_sets_in_common() {
    let mut table = Table::default();
    let mut sets_of = |own: &str| {
        let names = (0..1000).map(|number| format!("rtl/m{number}.v")).chain([format!("rtl/m5{own}.v")]);
        let ids = names.map(|name| table.id_of(Input::new(Kind::Content, name, "1"))).collect();
        table.add_in_pieces(ids)
    };
    let (one, other) = (sets_of("a"), sets_of("b"));
    assert!(one.len() > 10 && one.iter().filter(|set| !other.contains(set)).count() <= 2, "{one:?} {other:?}");
}

#[test]
fn a_record_that_refers_to_nothing_is_not_sound() {
    let stored = String::from_utf8(versioned::encode(&record_of(&[(true, "a=1", "x=1", 1)]))).unwrap();
    let is_sound = |text: &str| versioned::decode::<Record>(text.as_bytes(), Path::new("f")).unwrap().is_sound();
    assert!(is_sound(&stored));
    for (whole, damaged) in [("\"seen\":[2]", "\"seen\":[3]"), ("[null,[1]]", "[null,[2]]"), ("[null,[1]]", "[2,[1]]")]
    {
        assert!(!is_sound(&stored.replace(whole, damaged)), "{damaged} in {stored}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_order_and_repetition_of_merges_change_nothing(
        rows in prop::collection::vec((any::<bool>(), "a=[12]|any", "(x=[12])?", 0..9_u64), 0..12),
    ) {
        let rows: Vec<_> = rows.iter().map(|(passed, declared, seen, at)| (*passed, &**declared, &**seen, *at)).collect();
        let (mut whole, mut merged) = (record_of(&rows), Record::default());
        rows.iter().rev().chain(&rows).for_each(|row| merged.merge(&record_of(&[*row]), &|_, _| true));
        for (declared, files) in [("a=1", "x=1"), ("a=1", "x=2"), ("a=2", "x=1"), ("a=2", "")] {
            let is_reusable = |record: &mut Record| standing(record, declared, files) == "reusable";
            prop_assert_eq!(is_reusable(&mut whole), is_reusable(&mut merged));
        }
    }
}
