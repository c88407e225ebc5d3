//! A test `T` with N seeds becomes the tests `T#1` to `T#N`.

use std::collections::{HashMap, HashSet};

use common::{Result, digest};

use crate::config::{Config, StageConfig};
use crate::inventory::{MOST_TESTS, Test, Traits};
use crate::make::Estimates;
use crate::select::Selection;

const HIGHEST_SEED: u64 = (1 << 31) - 1;

/// A number that follows from `text` alone.
pub fn number_of(text: &str) -> u64 {
    u64::from_str_radix(&digest::of(text.as_bytes())[..16], 16).expect("a digest is hexadecimal")
}

/// Adds the seeded tests to `tests`, and puts them in their test's place in the selection, each with its estimate.
pub fn expand(
    config: &Config,
    base_seed: u64,
    tests: &mut Vec<Test>,
    selection: &mut Selection,
    estimates: &mut Estimates,
) -> Result<()> {
    for ((stage, taken), times) in config.stages.iter().zip(&mut selection.taken).zip(estimates) {
        let own: Vec<&Test> = taken.iter().map(|&at| &tests[at as usize]).collect();
        let Some(counts) = seed_counts(stage, &own) else { continue };
        let total: usize = counts.iter().map(|count| count.unwrap_or(1) as usize).sum();
        if total > MOST_TESTS {
            let message = format!("has {total} tests with their seeds, more than the limit of {MOST_TESTS}");
            return Err(config.error_in(stage, message).hint("give fewer seeds"));
        }
        let unseeded: HashSet<&str> =
            own.iter().zip(&counts).filter(|(_, count)| count.is_none()).map(|(test, _)| &*test.id).collect();
        let mut added = Vec::new();
        // Each with the number of its seed, its place among `tests`, and its time.
        let mut rows = Vec::with_capacity(total);
        for (((test, count), &place), &time) in own.iter().zip(counts).zip(&*taken).zip(&*times) {
            rows.extend(count.is_none().then_some((1, place, time)));
            for number in 1..=count.unwrap_or(0) {
                let seeded = with_seed(test, number, base_seed);
                if unseeded.contains(&*seeded.id) {
                    let message = format!("has a test {}, and a seed of {} would be called so too", seeded.id, test.id);
                    return Err(config.error_in(stage, message).hint("rename one of them"));
                }
                rows.push((number, (tests.len() + added.len()) as u32, time));
                added.push(seeded);
            }
        }
        // Every test gets its first seed before any gets its second, so a broken one shows early.
        rows.sort_by_key(|&(number, ..)| number);
        (*taken, *times) = rows.into_iter().map(|(_, place, time)| (place, time)).unzip();
        tests.extend(added);
    }
    Ok(())
}

/// `None` if no test has seeds. A group runs whole for each seed, so its members all get the highest count among them.
fn seed_counts(stage: &StageConfig, tests: &[&Test]) -> Option<Vec<Option<u32>>> {
    let own_count =
        |test: &Test| test.traits().seeds.or(stage.recipe.rules.seeds).filter(|_| !test.traits().is_stand_in);
    tests.iter().find_map(|test| own_count(test))?;
    let mut of_group = HashMap::<&str, Option<u32>>::new();
    for test in tests {
        if let Some(group) = &test.traits().group {
            let count = of_group.entry(group).or_default();
            *count = own_count(test).max(*count);
        }
    }
    Some(tests.iter().map(|it| it.traits().group.as_deref().map_or(own_count(it), |group| of_group[group])).collect())
}

fn with_seed(test: &Test, number: u32, base_seed: u64) -> Test {
    let id = format!("{}#{number}", test.id);
    let group = test.traits().group.as_ref().map(|group| format!("{group}#{number}"));
    // The members of a group may be one simulation, so they share their seed.
    let seed = seed_of(group.as_ref().unwrap_or(&id), base_seed);
    Test::new(&id, Traits { group, seed: Some(seed), ..test.traits().clone() })
}

fn seed_of(id: &str, base_seed: u64) -> u32 {
    (1 + number_of(&format!("{base_seed} {id}")) % HIGHEST_SEED) as u32
}

/// Those of a step with `seeds`.
pub fn of_step(recipe: &crate::config::Recipe, base_seed: u64) -> Vec<u32> {
    let count = recipe.rules.seeds.filter(|_| recipe.step.is_some()).unwrap_or(0);
    (1..=count).map(|at| seed_of(&format!("{}#{at}", recipe.name), base_seed)).collect()
}
