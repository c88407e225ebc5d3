//! What holds for every plan, and for every history of the queue.

use std::collections::{BTreeMap, BTreeSet};

use plan::config::{self, Narrowing};
use plan::inventory::{Test, Traits};
use plan::select::{self, Pool};
use plan::{Micros, Plan, Request};
use proptest::prelude::*;
use results::queue::{self, Change, ClaimCriteria, Closing, Event};

#[derive(Clone, Debug)]
struct Case {
    tests: Vec<(Test, Micros)>,
    shards: u32,
    workers: u32,
    setup_seconds: u32,
    is_by_risk: bool,
}

/// A time, a group, a pin and a setup.
type Drawn = (Micros, Option<u32>, Option<u32>, Option<u32>);

fn cases() -> impl Strategy<Value = Case> {
    let time = prop_oneof![0..3u64, 0..5_000_000u64, 0..900_000_000u64];
    let maybe = |chance, most| prop::option::weighted(chance, 0..most);
    let tests = prop::collection::vec((time, maybe(0.3, 6u32), maybe(0.1, 6u32), maybe(0.5, 4u32)), 1..50);
    (tests, 1..6u32, 1..4u32, prop::option::of(0..100u32), any::<bool>()).prop_map(
        |(tests, shards, workers, setup_seconds, is_by_risk)| {
            let test = |(at, (time, group, pin, setup)): (usize, Drawn)| {
                let traits = Traits {
                    group: group.map(|group| format!("g{group}")),
                    // The members of a group agree on their pin.
                    pin: pin.map(|pin| group.unwrap_or(pin) % shards + 1),
                    setup: setup.filter(|_| setup_seconds.is_some()).map(|setup| format!("s{setup}")),
                    ..Traits::default()
                };
                (Test::new(&format!("t{at}"), traits), time)
            };
            let tests = tests.into_iter().enumerate().map(test).collect();
            Case { tests, shards, workers, setup_seconds: setup_seconds.unwrap_or(0), is_by_risk }
        },
    )
}

fn make(Case { tests, shards, workers, setup_seconds, is_by_risk }: &Case) -> Plan {
    let text =
        format!("[[stage]]\nname = 's'\nshards = {shards}\nworkers = {workers}\nsetup_seconds = {setup_seconds}");
    let order = if *is_by_risk { "risk" } else { "inventory" };
    let (config, _) = config::parse(&format!("{text}\norder = '{order}'"), "test", &[]);
    let choice = select::choose(&config, &[], &Narrowing::default()).unwrap();
    let (tests, times): (Vec<Test>, Vec<Micros>) = tests.iter().cloned().unzip();
    let pool = Pool::new(vec![tests], vec![Some(0)]).unwrap();
    let request = Request {
        config: &config,
        choice: &choice,
        tests: &pool.tests,
        selection: &select::select(&config, &choice, &pool).unwrap(),
        risks: &vec![times.iter().map(|time| [0.001, 0.001, 0.1, 0.8][(time % 4) as usize]).collect()],
        estimates: &vec![times],
        listings: &[plan::Listing::default()],
        reuse: BTreeMap::new(),
        agents: None,
        within: None,
        build: None,
        revision: Default::default(),
        history: String::new(),
    };
    plan::make(&request).unwrap().remove(0)
}

/// Each test's shard, from 1.
fn homes(plan: &Plan) -> BTreeMap<&str, u32> {
    let shards = plan.stages[0].shards.iter().zip(1..);
    shards.flat_map(|(shard, number)| shard.tests.iter().map(move |test| (&*test.id, number))).collect()
}

proptest! {
    #[test]
    fn every_test_is_in_one_shard_and_groups_pins_and_setups_hold(case in cases()) {
        let plan = make(&case);
        let (stage, homes) = (&plan.stages[0], homes(&plan));
        let planned = || stage.shards.iter().flat_map(|shard| &shard.tests);
        prop_assert_eq!((planned().count(), homes.len()), (case.tests.len(), case.tests.len()));
        let tests = || case.tests.iter().map(|(test, _)| test);
        for test in tests() {
            prop_assert!(test.traits().pin.is_none_or(|pin| pin == homes[&*test.id]));
            let Some(group) = test.traits().group.as_deref() else { continue };
            let listed = tests().filter(|it| it.traits().group.as_deref() == Some(group)).map(|it| &it.id);
            let home = &stage.shards[homes[&*test.id] as usize - 1].tests;
            prop_assert!(listed.eq(home.iter().filter(|it| it.group.as_deref() == Some(group)).map(|it| &it.id)));
        }
        for shard in &stage.shards {
            let setups: BTreeSet<_> = shard.tests.iter().map(|test| &test.setup).collect();
            prop_assert_eq!(shard.tests.chunk_by(|a, b| a.setup == b.setup).count(), setups.len());
        }
        prop_assert!(stage.shards.iter().any(|shard| shard.micros >= stage.bound));
        let free = plan::units_of(planned().filter(|test| !test.pinned), |test| test.group.as_deref()).len();
        prop_assert!(free < stage.shards.len() || stage.shards.iter().all(|shard| !shard.tests.is_empty()));
    }

    #[test]
    fn risk_delays_the_predicted_end_by_a_hundredth_at_most(case in cases()) {
        let end = |is_by_risk| make(&Case { is_by_risk, ..case.clone() }).stages[0].shards.iter().map(|it| it.micros).max().unwrap();
        prop_assert!(end(true) <= end(false) + end(false) / 100);
    }

    #[test]
    fn the_inventory_s_order_moves_no_test(
        (case, shuffled) in cases().prop_flat_map(|case| (Just(case.clone()), Just(case.tests).prop_shuffle()))
    ) {
        let (first, second) = (make(&case), make(&Case { tests: shuffled, ..case }));
        prop_assert_eq!(homes(&first), homes(&second));
        prop_assert_eq!(first.digest, second.digest);
    }

    #[test]
    fn however_agents_claim_and_die_each_unit_ends_with_one_of_them_or_is_given_up(
        case in cases(),
        steps in prop::collection::vec((0..4usize, 0..4usize, any::<bool>()), 0..40),
    ) {
        let plan = make(&case);
        let stage = &plan.stages[0];
        let shards = stage.shards.iter().map(|shard| shard.name.clone()).collect();
        let mut queue = queue::replay(stage, &stage.rounds(&[])[0], &shards, &[]);
        let mut lives = [0; 4];
        for (agent, idle, survives) in steps {
            let session = format!("{agent}.{}", lives[agent]);
            let picked = queue.pick(&session, ClaimCriteria { idle, ..ClaimCriteria::default() });
            prop_assert_eq!(picked.is_empty(), !queue.has_free(None));
            let claim = Event { session: session.clone(), change: Change::Claim(queue::ranges(&picked)) };
            queue.apply(&claim);
            if !survives {
                let struck = picked.iter().copied().take(1).collect();
                let closing = Closing { died: true, returned: queue::ranges(&picked), struck, ..Closing::default() };
                queue.apply(&Event { session, change: Change::Close(closing) });
                // It wakes, and its claim counts for nothing.
                queue.apply(&claim);
                lives[agent] += 1;
            }
        }
        while queue.has_free(None) {
            let picked = queue.pick("last", ClaimCriteria::default());
            prop_assert!(!picked.is_empty());
            queue.apply(&Event { session: "last".into(), change: Change::Claim(queue::ranges(&picked)) });
        }
        let given_up = (0..queue.units.len() as u32).filter(|&unit| queue.is_given_up(unit));
        let mut ends: Vec<u32> = queue.sessions.values().flat_map(|it| it.units.clone()).chain(given_up).collect();
        ends.sort_unstable();
        prop_assert_eq!(ends, (0..queue.units.len() as u32).collect::<Vec<_>>());
    }
}
