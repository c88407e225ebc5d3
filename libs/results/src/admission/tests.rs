use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const BUDGET: u64 = 100;

/// A unit's bytes, its estimated time, and its real one.
type Unit = (u64, Micros, Micros);

/// When each unit starts. Every worker holds `resting` bytes, whether it runs anything or not.
fn starts(units: &[Unit], workers: usize, resting: u64) -> Vec<Micros> {
    let mut admission = Admission::new(Some(BUDGET), workers);
    admission.add(units.iter().map(|&(bytes, micros, _)| Demand { bytes, micros }).zip(0..));
    let (mut starts, mut running, mut now) = (vec![None; units.len()], vec![None::<usize>; workers], 0);
    loop {
        for worker in 0..workers {
            let idle = vec![resting; running.iter().filter(|it| it.is_none()).count()];
            if let Some(unit) = running[worker].is_none().then(|| admission.start(worker, now, &idle)).flatten() {
                assert_eq!(starts[unit].replace(now), None, "{unit} starts twice");
                running[worker] = Some(unit);
            }
        }
        let held: u64 = running.iter().map(|it| it.map_or(0, |unit| units[unit].0).max(resting)).sum();
        assert!(held <= BUDGET || running.iter().flatten().count() <= 1, "{held} bytes at {now}");
        let end = |unit: usize| starts[unit].unwrap() + units[unit].2;
        let Some(next) = running.iter().flatten().map(|&unit| end(unit)).min() else { break };
        now = next;
        for (worker, unit) in running.iter_mut().enumerate() {
            if unit.take_if(|unit| end(*unit) == now).is_some() {
                assert!(admission.end(worker));
            }
        }
    }
    starts.into_iter().map(|start| start.expect("every unit starts")).collect()
}

#[test]
fn small_ones_fill_the_gaps_unless_that_delays_the_first_in_line() {
    // The third would keep the second waiting. The fourth ends in time, and the fifth fits beside it.
    let units = [(50, 10, 10), (80, 10, 10), (30, 11, 11), (30, 10, 10), (20, 99, 99)];
    assert_eq!(starts(&units, 8, 0), [0, 10, 20, 0, 0]);
}

#[test]
fn a_large_one_is_not_starved_by_small_ones_that_all_outlast_their_estimates() {
    let mut units: Vec<Unit> = (0..500).map(|place| (10, 1, 50 + place % 7)).collect();
    units[7] = (80, 1, 1);
    assert!(starts(&units, 8, 0)[7] < 120);
}

#[test]
fn large_ones_that_the_plan_leaves_to_the_end_come_first() {
    let mut admission = Admission::new(Some(BUDGET), 8);
    let (small, large) = (Demand { bytes: 5, micros: 11 }, Demand { bytes: 60, micros: 10 });
    admission.add([[small; 56].as_slice(), &[large; 9]].concat().into_iter().map(|it| (it, ())));
    let end = |admission: &Admission<()>| admission.end_of(admission.line.iter().map(|it| it.0));
    assert!(end(&admission) > 150);
    admission.put_in_best_order();
    assert_eq!((end(&admission), admission.waiting()), (90, 65));
}

fn units() -> impl Strategy<Value = Vec<Unit>> {
    prop::collection::vec((prop_oneof![3 => 0..20u64, 2 => 0..130u64], 1..30u64, 1..30u64), 0..120)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn whatever_the_estimates_all_start_within_the_budget_and_the_first_in_line_soon(
        units in units(), workers in 1..10usize, resting in 0..15u64,
    ) {
        let mut is_first_from = 0;
        for start in starts(&units, workers, resting) {
            // It is promised a time within the longest estimate, and what runs then ends within the longest time.
            prop_assert!(start <= is_first_from + 30 + 30);
            is_first_from = start.max(is_first_from);
        }
    }

    #[test]
    fn with_exact_estimates_nothing_that_passes_delays_the_first_in_line(units in units(), workers in 1..10usize) {
        let units: Vec<Unit> = units.into_iter().map(|(bytes, micros, _)| (bytes, micros, micros)).collect();
        let (starts, mut is_first_from) = (starts(&units, workers, 0), 0);
        for (first, &start) in starts.iter().enumerate() {
            let earlier = (0..units.len()).filter(|&it| it < first || (it > first && starts[it] < is_first_from));
            let has_room = |now: &Micros| {
                let running = earlier.clone().filter(|&it| starts[it] + units[it].2 > *now);
                let (count, held) = running.fold((0, 0), |(count, held), it| (count + 1, held + units[it].0));
                count == 0 || (count < workers && held + units[first].0 <= BUDGET)
            };
            prop_assert!(start <= (is_first_from..).find(has_room).unwrap());
            is_first_from = start.max(is_first_from);
        }
    }
}
