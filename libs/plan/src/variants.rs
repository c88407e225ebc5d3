//! One test's variants across execution environments, of which `one_of` picks.

use std::collections::HashMap;

use crate::inventory::Test;

/// Variants with this tag replace the usual choice.
const CHOSEN_BY_HAND: &str = "run_in_ci";

/// Which list of `one_of` has the test's environment, and at which rank.
pub fn place(test: &Test, one_of: &[Vec<String>]) -> Option<(usize, usize)> {
    let is_own = |env: &String| test.traits().env.as_ref().map_or_else(|| test.has_tag(env), |own| own == env);
    one_of.iter().enumerate().find_map(|(list, envs)| Some((list, envs.iter().position(is_own)?)))
}

/// `id` without the name of its environment: the last one that stands as a word, so that `sim` spares `simple`.
pub fn stem(id: &str, env: &str) -> String {
    let is_word = |at: &usize| {
        !id[..*at].ends_with(char::is_alphanumeric) && !id[at + env.len()..].starts_with(char::is_alphanumeric)
    };
    let places = || id.rmatch_indices(env).map(|(at, _)| at);
    match places().find(is_word).or_else(|| places().next()) {
        Some(at) => [&id[..at], &id[at + env.len()..]].concat(),
        None => id.to_owned(),
    }
}

/// For each variant that is passed over, one that runs in its place. `candidates` are those that some stage would take.
pub(crate) fn passed_over(
    tests: &[Test],
    candidates: impl Iterator<Item = usize>,
    one_of: &[Vec<String>],
) -> HashMap<usize, usize> {
    let mut suites: HashMap<(usize, String), Vec<(usize, usize)>> = HashMap::new();
    for at in candidates {
        let test = &tests[at];
        if let Some((list, rank)) = place(test, one_of) {
            let suite = test.traits().suite.clone().unwrap_or_else(|| stem(&test.id, &one_of[list][rank]));
            suites.entry((list, suite)).or_default().push((rank, at));
        }
    }
    let mut losers = HashMap::new();
    for mut variants in suites.into_values() {
        variants.sort_by_key(|&(rank, at)| (!tests[at].has_tag(CHOSEN_BY_HAND), rank, &tests[at].id));
        let (best_rank, best) = variants[0];
        let by_hand = tests[best].has_tag(CHOSEN_BY_HAND);
        let runs = |&&(rank, at): &&(usize, usize)| {
            if by_hand { tests[at].has_tag(CHOSEN_BY_HAND) } else { rank == best_rank }
        };
        losers.extend(variants.iter().filter(|variant| !runs(variant)).map(|&(_, at)| (at, best)));
    }
    losers
}
