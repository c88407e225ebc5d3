use std::path::Path;

use super::*;
use crate::estimates::estimate;
use crate::timing_files::Timings;

/// A history that goes through its file after every update.
#[derive(Default)]
struct Story {
    history: History,
    updates: usize,
    day: u32,
}

impl Story {
    fn measured_run(&mut self, section: &str, runs: &[(&str, Outcome, f64)]) -> MeasuredRun {
        let mut times = Times::default();
        runs.iter().for_each(|&(id, outcome, seconds)| times.add(id, outcome, Some(seconds)));
        self.updates += 1;
        MeasuredRun { section: section.to_owned(), source: self.updates.to_string(), times }
    }

    fn learn(&mut self, measured_runs: &[MeasuredRun]) -> Learned {
        let (learned, mut bytes) = (self.history.learn(measured_runs, self.day), Vec::new());
        self.history.write(&mut bytes).unwrap();
        let Ok(Timings::History(read)) = crate::timing_files::parse(str::from_utf8(&bytes).unwrap(), Path::new("h"))
        else {
            panic!("cannot read back {}", String::from_utf8_lossy(&bytes))
        };
        self.history = read;
        learned
    }

    fn run(&mut self, runs: &[(&str, Outcome, f64)]) {
        let measured_run = self.measured_run(DEFAULT_SECTION, runs);
        self.learn(&[measured_run]);
    }

    fn pass(&mut self, ids: &[&str], seconds: f64) {
        self.run(&ids.iter().map(|&id| (id, Outcome::Passed, seconds)).collect::<Vec<_>>());
    }

    fn known(&self) -> Vec<(&str, u64)> {
        self.history.fallbacks(DEFAULT_SECTION)[0].1.estimates().map(|(id, micros)| (id, micros / 1_000_000)).collect()
    }
}

#[test]
fn a_failure_teaches_only_until_a_pass_and_a_skip_never() {
    let mut story = Story::default();
    story.run(&[("a", Outcome::Failed, 2.0), ("b", Outcome::Skipped, 0.0)]);
    assert_eq!(story.known(), [("a", 2)]);
    story.pass(&["a"], 60.0);
    for outcome in [Outcome::Failed, Outcome::Failed, Outcome::Skipped, Outcome::Skipped] {
        story.run(&[("a", outcome, 1.0)]);
        assert_eq!(story.known(), [("a", 60)]);
    }
}

#[test]
fn the_same_report_counts_once() {
    let mut story = Story::default();
    story.pass(&["a"], 1.0);
    let slow = story.measured_run(DEFAULT_SECTION, &[("a", Outcome::Passed, 50.0)]);
    assert_eq!(story.learn(&[slow.clone(), slow.clone()]).repeated, 1);
    assert_eq!(story.learn(&[slow]), Learned { repeated: 1, ..Learned::default() });
    assert_eq!(story.known(), [("a", 1)]);
}

#[test]
fn one_test_has_one_key_and_two_tests_have_two() {
    let mut story = Story::default();
    story.pass(&["t.a::x"], 1.0);
    story.pass(&["t/a.py::x"], 9.0);
    story.pass(&["t.a::x"], 9.0);
    story.pass(&["a/b"], 2.0);
    story.pass(&["a.b", "a/b"], 2.0);
    assert_eq!(story.known(), [("a.b", 2), ("a/b", 2), ("t/a.py::x", 9)]);
}

#[test]
fn a_test_ages_out_by_broad_updates_and_never_by_narrow_ones() {
    let mut story = Story::default();
    story.pass(&["a", "b", "c", "gone"], 1.0);
    (0..2 * MOST_MISSED).for_each(|_| story.pass(&["a"], 1.0));
    let skipping_c = [("a", Outcome::Passed, 1.0), ("b", Outcome::Passed, 1.0), ("c", Outcome::Skipped, 0.0)];
    (1..MOST_MISSED).for_each(|_| story.run(&skipping_c));
    assert_eq!(story.known().len(), 4);
    story.run(&skipping_c);
    assert_eq!(story.known(), [("a", 1), ("b", 1), ("c", 1)]);
}

fn pass_numbered(story: &mut Story, numbers: std::ops::Range<usize>) {
    let ids: Vec<String> = numbers.map(|number| format!("t{number}")).collect();
    story.pass(&ids.iter().map(String::as_str).collect::<Vec<_>>(), 1.0);
}

#[test]
fn ids_that_keep_changing_go_after_as_many_updates_as_any_other() {
    for new in [2, 5] {
        let mut story = Story::default();
        for update in 0..120 {
            pass_numbered(&mut story, update * new..update * new + 10);
            assert_eq!(story.known().len(), 10 + new * update.min(usize::from(MOST_MISSED) - 1));
        }
    }
}

#[test]
fn neither_an_update_for_each_shard_nor_ever_smaller_sets_age_a_test() {
    let mut story = Story::default();
    (0..128).for_each(|update| pass_numbered(&mut story, update % 64 * 2..update % 64 * 2 + 2));
    assert_eq!(story.known().len(), 128);
    pass_numbered(&mut story, 0..64);
    (0..MOST_MISSED).for_each(|_| pass_numbered(&mut story, 0..32));
    assert_eq!(story.known().len(), 128);
}

#[test]
fn a_test_ages_out_by_days_but_not_in_one_long_pause() {
    let mut story = Story::default();
    story.pass(&["a", "b", "c"], 1.0);
    story.day += 1000;
    for _ in LONGEST_PAUSE..=MOST_IDLE.into() {
        assert_eq!(story.known().len(), 3);
        story.pass(&["a"], 1.0);
        story.day += 1;
    }
    assert_eq!(story.known(), [("a", 1)]);
}

#[test]
fn a_platform_has_its_own_times_and_falls_back_on_the_default() {
    let mut story = Story::default();
    story.pass(&["a", "b"], 1.0);
    let measured_run = story.measured_run("fpga", &[("a", Outcome::Passed, 7.0)]);
    story.learn(&[measured_run]);
    let micros = |section| estimate(&story.history, section, &[("a", None), ("b", None)]).micros;
    assert_eq!([micros("fpga/again"), micros("gpu")], [[7_000_000, 1_000_000], [1_000_000, 1_000_000]]);
}

#[test]
fn a_file_gets_the_cases_that_name_it() {
    let (mut story, mut times) = (Story::default(), Times::default());
    for name in ["adds", "subtracts"] {
        times.add_reported(&format!("sum::{name}"), Some("src/sum.test.js"), Outcome::Passed, Some(2.0));
    }
    story.learn(&[MeasuredRun { section: DEFAULT_SECTION.to_owned(), source: "r".to_owned(), times }]);
    assert_eq!(estimate(&story.history, DEFAULT_SECTION, &[("src/sum.test.js", None)]).micros, [4_000_000]);
}
