//! How likely each test is to fail, going by its recent runs on this branch and, before those, on the trunk.

use std::collections::BTreeMap;

use plan::config::{Config, Order};
use plan::inventory::Test;
use plan::select::Selection;

use crate::outcomes::{Branch, Outcomes, Timeline};

/// Each run counts this much of the next newer one.
const DECAY: f64 = 0.9;
/// Older runs would count for next to nothing.
const MOST_RUNS: usize = 60;
/// No number of passes makes a test certain.
const FAILURES_ASSUMED: f64 = 0.01;
const RISK_OF_A_NEW_TEST: f64 = 0.1;

/// For the stages that are ordered by risk. Seeds have been expanded.
pub fn of_stages(
    outcomes: &Outcomes,
    branch: &Branch,
    config: &Config,
    tests: &[Test],
    selection: &Selection,
) -> plan::Risks {
    let trunk = config.trunk.as_deref();
    let of_stage = |(stage, taken): (&plan::config::StageConfig, &Vec<u32>)| {
        if stage.recipe.order != Order::Risk || taken.is_empty() {
            return Vec::new();
        }
        let section = stage.recipe.history_section();
        let own = (!branch.is_trunk(trunk)).then(|| outcomes.timeline(branch, &section)).flatten();
        let timelines: Vec<Timeline> = own.into_iter().chain(outcomes.trunk(trunk, &section)).collect();
        let taken: Vec<&Test> = taken.iter().map(|&at| &tests[at as usize]).collect();
        share_among_seeds(&taken, taken.iter().map(|test| of_test(&timelines, &test.id)).collect())
    };
    config.stages.iter().zip(&selection.taken).map(of_stage).collect()
}

fn of_test(timelines: &[Timeline], id: &str) -> f64 {
    let newest_first = timelines.iter().filter_map(|timeline| timeline.test(id)).flat_map(|test| test.runs().rev());
    let (mut failures, mut runs, mut weight) = (0.0, 0.0, 1.0);
    for (_, mark) in newest_first.take(MOST_RUNS) {
        failures += if mark.has_failed() { weight } else { 0.0 };
        runs += weight;
        weight *= DECAY;
    }
    if runs > 0.0 { (failures + FAILURES_ASSUMED) / (runs + 1.0) } else { RISK_OF_A_NEW_TEST }
}

/// `T#3` has another seed in each build, so a test's seeds pool their record. Each seed that passes makes the next less
/// likely to fail, so the third has a third of the risk.
fn share_among_seeds(tests: &[&Test], mut risks: Vec<f64>) -> Vec<f64> {
    let mut seeds = BTreeMap::<&str, Vec<usize>>::new();
    for (at, test) in tests.iter().enumerate() {
        if test.traits().seed.is_some() {
            seeds.entry(test.id_of_all_seeds()).or_default().push(at);
        }
    }
    for places in seeds.values() {
        let mean = places.iter().map(|&at| risks[at]).sum::<f64>() / places.len() as f64;
        (1..).zip(places).for_each(|(number, &at)| risks[at] = mean / f64::from(number));
    }
    risks
}
