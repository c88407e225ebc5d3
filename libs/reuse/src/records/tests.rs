use std::path::Path;

use common::versioned;
use proptest::prelude::*;

use super::record::{MOST_TRIALS, OLDEST_MICROS};
use super::*;

/// Reads "a=1 b=2".
fn inputs(text: &str) -> impl Iterator<Item = Input> {
    let pairs = text.split_whitespace().filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, digest)| Input { name: name.to_owned(), digest: digest.to_owned() })
}

/// Each row says whether the test `t` passed, on which declared and listed inputs, and when.
fn record_of(rows: &[(bool, &str, &str, u64)]) -> Record {
    let mut record = Record::default();
    for &(has_passed, declared, listed, at) in rows {
        let declared = Vec::from_iter((declared != "any").then(|| record.table.add(inputs(declared))));
        let (seen, has_listed) = (record.table.add(inputs(listed)), !listed.is_empty());
        record.add("t", Trial { has_passed, declared, seen, has_listed, at, build: None });
    }
    record
}

fn standing(record: &mut Record, declared: &str, files: &str) -> String {
    let declared = record.table.add(inputs(declared));
    let digest_of = |path: &str| inputs(files).find(|input| input.name == path).map(|input| input.digest);
    match Lookup::new(record, &digest_of).standing("t", &[declared]) {
        Standing::Reusable { .. } => "reusable".to_owned(),
        Standing::MustRun { why } => why,
    }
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
    for failure in [(false, "a=1", "x=1", 5), (false, "a=1", "", 6), (false, "a=1", "y=1", 6), (false, "any", "", 6)] {
        assert_eq!(after(failure), "a failure withdrew its pass");
    }
    for failure in [(false, "a=1", "x=1", 4), (false, "a=2", "x=1", 6), (false, "a=1", "x=2", 6)] {
        assert_eq!(after(failure), "reusable");
    }
}

#[test]
fn a_record_is_bounded_but_never_forgets_that_a_test_has_listed() {
    let states: Vec<String> = (0..100).map(|number| format!("a={number}")).collect();
    let rows: Vec<_> = states.iter().zip(0..).map(|(state, at)| (true, &**state, "x=1", at)).collect();
    let record = record_of(&rows).tidied(100);
    assert_eq!(record.trials("t").len(), MOST_TRIALS);
    let stored = String::from_utf8(versioned::encode(&record)).unwrap();
    assert_eq!(stored.matches("digest").count(), MOST_TRIALS + 1);

    let mut old = record.tidied(100 + OLDEST_MICROS);
    old.merge(&record_of(&[(true, "a=1", "", OLDEST_MICROS)]), &|_, _| true);
    assert_eq!(old.trials("t"), []);
}

#[test]
fn a_record_that_refers_to_nothing_is_not_sound() {
    let stored = String::from_utf8(versioned::encode(&record_of(&[(true, "a=1", "x=1", 1)]))).unwrap();
    let is_sound = |text: &str| versioned::decode::<Record>(text.as_bytes(), Path::new("f")).unwrap().is_sound();
    assert!(is_sound(&stored));
    assert!(!is_sound(&stored.replace("\"seen\":1", "\"seen\":2")));
    assert!(!is_sound(&stored.replace("[[0],[1]]", "[[0],[2]]")));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_order_and_repetition_of_merges_change_nothing(
        rows in prop::collection::vec((any::<bool>(), "a=[12]|any", "(x=[12])?", 0..9_u64), 0..12),
    ) {
        let rows: Vec<_> = rows.iter().map(|(passed, declared, listed, at)| (*passed, &**declared, &**listed, *at)).collect();
        let (mut whole, mut merged) = (record_of(&rows), Record::default());
        rows.iter().rev().chain(&rows).for_each(|row| merged.merge(&record_of(&[*row]), &|_, _| true));
        for (declared, files) in [("a=1", "x=1"), ("a=1", "x=2"), ("a=2", "x=1"), ("a=2", "")] {
            let is_reusable = |record: &mut Record| standing(record, declared, files) == "reusable";
            prop_assert_eq!(is_reusable(&mut whole), is_reusable(&mut merged));
        }
    }
}
