//! Random histories, against a plain list of what happened in them.

use plan::{Planned, Shard};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use results::excuse::{self, Excuse};
use results::journal::Finished;

use super::*;

/// Only the first two say something.
const MESSAGES: [&str; 4] =
    ["ERROR: wrong parity", "ERROR: the fifo overflows", "exited with status 1", "timed out after 5s"];
const BRANCHES: [(Option<&str>, RefKind); 5] = [
    (Some("main"), RefKind::Branch),
    (Some("topic"), RefKind::Branch),
    (Some("main"), RefKind::PullRequest),
    (Some("main"), RefKind::Tag),
    (None, RefKind::Branch),
];
const SECTIONS: [&str; 2] = ["default", "other"];

/// One build of the test `t`. It fails with a message, passes, does both, or is skipped.
#[derive(Clone, Debug)]
struct Past {
    branch: usize,
    section: usize,
    commit: u8,
    failure: Option<usize>,
    passes: bool,
}

fn past() -> impl Strategy<Value = Past> {
    let (branch, section) = (prop_oneof![Just(0), 0..5usize], prop_oneof![Just(0), 0..2usize]);
    (branch, section, 0..6u8, prop::option::of(prop_oneof![Just(0), 0..4usize]), prop::bool::weighted(0.3))
        .prop_map(|(branch, section, commit, failure, passes)| Past { branch, section, commit, failure, passes })
}

fn id(number: usize) -> BuildId {
    BuildId { job: "soc".into(), build: number.to_string() }
}

fn revision(past: &Past) -> Revision {
    let (branch, kind) = BRANCHES[past.branch];
    Revision { commit: Some(past.commit.to_string()), branch: branch.map(str::to_owned), kind, ..Revision::default() }
}

/// How a failure with `message` is excused in the last of `builds`, which is itself recorded.
fn excuse_in_last(builds: &[Past], policy: &Policy, message: usize) -> Option<Excuse> {
    let mut record = Outcomes::default();
    for (number, past) in builds.iter().enumerate() {
        let revision = revision(past);
        let mut seen = crate::outcomes::Observed::new(
            id(number),
            Branch::of(&revision),
            SECTIONS[past.section],
            revision.commit.as_deref(),
        );
        seen.started = number as u64;
        seen.skip("t");
        if let Some(message) = past.failure {
            seen.fail("t", Some(1.0), None, MESSAGES[message], Some(&Fingerprint(message.to_string())));
        }
        if past.passes {
            seen.pass("t", Some(1.0));
        }
        record.learn(&seen, None);
    }
    let (config, _) = plan::config::parse("[[stage]]\nname = 's'", "test", &[]);
    let shard = Shard {
        name: "s-1".into(),
        micros: 1,
        tests: vec![Planned { id: "t".into(), ..Planned::default() }],
        ..Shard::default()
    };
    let (mut stage, last) = (Stage::of(config.stages[0].recipe.clone(), vec![shard]), builds.len() - 1);
    let precedents = Precedents::new(&record, None, SECTIONS[0], &revision(&builds[last]), Some(&id(last)));
    stage.excusable = precedents.excusable(policy, &stage);
    let fingerprint = Some(Fingerprint(message.to_string()));
    excuse::of_try(&stage, &Finished { fingerprint, ..Finished::failed("t", MESSAGES[message]) })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..ProptestConfig::with_cases(2000) })]

    #[test]
    fn only_the_trunk_s_record_of_the_same_failure_or_quarantine_excuses(
        earlier in prop::collection::vec(past(), 0..12),
        own in past(),
        message in prop_oneof![Just(0), 0..4usize],
        excuse in prop::sample::subsequence(vec![Precedent::Known, Precedent::Flaky], 0..=2),
        quarantine in prop::sample::select(vec!["t*", "u", "tt", "?t"]),
    ) {
        let policy = Policy { excuse, quarantine: vec![quarantine.to_owned()] };
        let trunk: Vec<Past> = earlier.iter().filter(|it| (it.branch, it.section) == (0, 0)).cloned().collect();
        let given = excuse_in_last(&[earlier, vec![own.clone()]].concat(), &policy, message);

        let has_cause = |it: &Past| message < 2 && it.failure == Some(message);
        let is_known = policy.excuse.contains(&Precedent::Known)
            && matches!(own.branch, 1 | 2)
            && trunk.last().is_some_and(|it| has_cause(it) && !it.passes);
        let has_flaked = |it: &Past| has_cause(it) && trunk.iter().any(|other| other.commit == it.commit && other.passes);
        prop_assert_eq!(given == Some(Excuse::Quarantine), quarantine == "t*");
        prop_assert_eq!(given == Some(Excuse::Known), is_known && quarantine != "t*");
        let takes_flaky = policy.excuse.contains(&Precedent::Flaky);
        prop_assert!(given != Some(Excuse::Flaky) || (takes_flaky && trunk.iter().any(has_flaked)));
        prop_assert!(given.is_some() || !(takes_flaky && trunk.last().is_some_and(has_flaked) && trunk.len() < 3));

        // Other branches, other platforms and its own outcomes change nothing.
        let alone = [trunk, vec![Past { failure: None, passes: false, ..own }]].concat();
        prop_assert_eq!(given, excuse_in_last(&alone, &policy, message));
    }
}
