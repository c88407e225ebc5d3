//! What a rerun runs again.

use std::collections::{BTreeMap, HashSet};

use plan::config::Recipe;

use crate::verdict::{self, LeaseHolder, Liveness, ShardVerdict, Status, Verdict};

/// Whose leases show whether `shard` still runs; none unless it has begun and not ended.
pub fn lease_holders(shard: &ShardVerdict) -> Vec<LeaseHolder> {
    if !shard.has_begun || shard.has_ended {
        return Vec::new();
    }
    let sessions = shard.runs.iter().filter(|it| it.run.shard.is_none()).map(|it| LeaseHolder::of(&it.run));
    sessions.chain([LeaseHolder::Shard(shard.name.to_owned())]).collect()
}

pub fn is_still_running(shard: &ShardVerdict, liveness: &Liveness) -> bool {
    lease_holders(shard).iter().any(|holder| liveness.is_known_alive(holder))
}

/// For each shard of a stage that is to run again, the places of its tests. The shards in `live` still
/// run. With `is_whole`, what has passed runs again too. `None` if the stage cannot have a new round now.
pub fn of_stage(
    verdict: &Verdict,
    recipe: &Recipe,
    live: &[String],
    is_whole: bool,
) -> Option<BTreeMap<String, Vec<u32>>> {
    let own: Vec<&ShardVerdict> = verdict.shards.iter().filter(|shard| shard.recipe.name == recipe.name).collect();
    let is_shared = own.iter().flat_map(|shard| &shard.runs).any(|it| it.run.shard.is_none());
    // Agents that share a stage also share its last round, so it cannot be changed under some of them.
    if is_shared && own.iter().any(|shard| live.iter().any(|name| name == shard.name)) {
        return None;
    }
    Some(tests_to_run_again(&own, is_shared, live, is_whole))
}

/// For each shard of a stage that is to run again, the places of its tests.
fn tests_to_run_again(
    shards: &[&ShardVerdict],
    is_shared: bool,
    live: &[String],
    is_outdated: bool,
) -> BTreeMap<String, Vec<u32>> {
    // Only `by_tag` keeps agents' output apart by shard. Otherwise it is made again as a whole.
    let is_mixed = |shard: &ShardVerdict| is_shared && shard.recipe.leaves_output() && !shard.recipe.feeds_by_tag();
    let is_all = shards.iter().any(|shard| is_mixed(shard) && shard.status != Status::Passed);
    let is_due = |shard: &&&ShardVerdict| {
        (shard.status != Status::Passed || (is_outdated && shard.has_work()) || (is_all && !shard.tests.is_empty()))
            && !live.iter().any(|it| it == shard.name)
    };
    let tests = |shard: &ShardVerdict| {
        let bad = || shard.tests.iter().filter(|test| !test.is_acceptable());
        let groups: HashSet<_> = bad().filter_map(|test| test.planned.group.as_deref()).collect();
        // Passing a few tests would say nothing about a failure outside any, and would make only part of the output.
        let is_whole = shard.recipe.leaves_output()
            || shard.recipe.gathers()
            || shard.has_failed_outside_tests
            || bad().next().is_none();
        let is_due = |test: &verdict::TestVerdict| {
            !test.is_acceptable() || test.planned.group.as_deref().is_some_and(|it| groups.contains(it))
        };
        (0..).zip(&shard.tests).filter(|(_, test)| is_whole || is_due(test)).map(|(at, _)| at).collect()
    };
    shards.iter().filter(is_due).map(|shard| (shard.name.to_owned(), tests(shard))).collect()
}
