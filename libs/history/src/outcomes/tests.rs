use std::path::Path;

use common::settings::BuildId;
use common::versioned;
use proptest::prelude::*;
use results::Outcome;

use super::*;

fn observed(branch: &str, number: usize, commit: Option<&str>) -> Observed {
    Observed::new(BuildId { job: "soc".into(), build: number.to_string() }, Branch::named(branch), "p", commit)
}

/// Each word is a build: `+` or `-`, then its commit if that is known, and then `/` and its seed if it has one.
fn state_after(builds: &str) -> State {
    let mut record = Outcomes::default();
    for (number, word) in builds.split_whitespace().enumerate() {
        let (commit, seed) = word[1..].split_once('/').map_or((&word[1..], None), |(it, seed)| (it, seed.parse().ok()));
        let mut build = observed("main", number, Some(commit).filter(|it| !it.is_empty()));
        build.seeds = seed.map(|seed: u32| seed.to_string());
        let build = if word.starts_with('+') { build.pass("t", None) } else { build.fail("t", None, seed, "x", None) };
        record.learn(build, None);
    }
    record.trunk(None, "p").unwrap().test("t").unwrap().standing().state
}

#[test]
fn a_flake_needs_one_known_commit_and_one_seed_not_long_ago() {
    use State::*;
    for (builds, state) in [
        ("+a -b", Failing),
        ("-a +b", Passing),
        ("+a -a", Flaky),
        ("-a +a -b -c", Flaky),
        ("-a +a -b -c -d", Failing),
        ("+a -a -a -a", Failing),
        ("- +", Passing),
        ("-a/1 +a/2", Passing),
        ("-a/1 +a/1", Flaky),
        (&format!("-a +a {}", "+b ".repeat(FLAKY_FOR_BUILDS)), Passing),
    ] {
        assert_eq!(state_after(builds), state, "{builds}");
    }
}

#[test]
fn a_build_is_not_judged_by_itself_or_by_later_ones() {
    let mut record = Outcomes::default();
    for number in [5, 1, 3] {
        record.learn(observed("main", number, None).pass("t", None), None);
    }
    for (branch, number, builds) in [("main", 3, 1), ("main", 4, 2), ("main", 0, 0), ("fix", 2, 3)] {
        let own = observed(branch, number, None);
        assert_eq!(record.trunk_before(None, "p", &own.branch, Some(&own.id)).unwrap().builds.len(), builds);
    }
}

#[test]
fn short_lived_branches_age_out_first_and_the_trunk_keeps_its_newest() {
    let mut record = Outcomes::default();
    for number in 0..1_400 {
        let branch = match number {
            0..1_100 => "main".to_owned(),
            1_100..1_150 => "release".to_owned(),
            _ => format!("fix-{number}"),
        };
        let mut build = observed(&branch, number, None);
        build.fail(&format!("only-{number}"), None, None, &number.to_string(), None).pass("steady", Some(2.0));
        record.learn(&build, None);
    }
    let has = |record: &Outcomes, name| record.timeline(&Branch::named(name), "p").is_some();
    assert!(has(&record, "release") && has(&record, "fix-1399") && !has(&record, "fix-1150"));
    assert!(record.trunk(None, "p").unwrap().builds.len() <= 1_000);
    record.age_to(20_000);
    let stored = versioned::encode(&record);
    assert!(stored.len() <= 20_000 && !has(&record, "release"));
    let record = Outcomes::decode(&stored, Path::new("record")).unwrap();
    let trunk = record.trunk(None, "p").unwrap();
    let newest = trunk.test("only-1099").unwrap();
    assert_eq!(newest.cause(newest.standing().failure.unwrap()), "1099");
    assert_eq!(trunk.test("steady").unwrap().times(), [(0, 2.0)]);
    assert_eq!(trunk.test("steady").unwrap().standing().runs, trunk.builds.len());
}

proptest! {
    #[test]
    fn every_result_is_kept_once_in_whatever_order_it_arrives(
        results in proptest::collection::btree_map((0..6usize, 0..5usize), 0..4u8, 1..30)
            .prop_flat_map(|all| Just([Vec::from_iter(all.clone()), Vec::from_iter(all)].concat()).prop_shuffle())
    ) {
        let (mut record, mut changes) = (Outcomes::default(), 0);
        for &((test, number), kind) in &results {
            let (mut build, id) = (observed("main", number, None), test.to_string());
            let build = match kind {
                0 => build.pass(&id, Some(1.0)),
                1 => build.skip(&id),
                _ => build.fail(&id, Some(1.0), None, &kind.to_string(), None),
            };
            changes += usize::from(record.learn(build, None));
        }
        let record = Outcomes::decode(&versioned::encode(&record), Path::new("record")).unwrap();
        let (trunk, mut kept) = (record.trunk(None, "p").unwrap(), Vec::new());
        prop_assert!(trunk.builds.is_sorted_by_key(|it| &it.id.build));
        for test in trunk.tests() {
            for (places, mark) in test.spans() {
                let kind = match mark.outcome {
                    Outcome::Passed => 0,
                    Outcome::Skipped => 1,
                    Outcome::Failed => test.cause(mark).parse().unwrap(),
                };
                kept.extend(places.map(|at| ((test.id.parse().unwrap(), trunk.builds[at].id.build.parse().unwrap()), kind)));
            }
        }
        prop_assert_eq!([kept.len(), changes], [results.len() / 2; 2]);
        prop_assert!(results.iter().all(|result| kept.contains(result)));
    }
}
