//! How good the plans are. Finish times are computed here, from the shards' lists.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::shards;
use crate::harness::{Random, Sandbox, data};

type Times = BTreeMap<String, f64>;

fn lightest(loads: &[f64]) -> usize {
    (0..loads.len()).min_by(|&a, &b| loads[a].total_cmp(&loads[b])).unwrap()
}

/// When the last worker ends, if each takes its shard's next test as soon as it is free.
fn finish(shards: &[Vec<String>], workers: usize, times: &Times) -> f64 {
    let end = |shard: &Vec<String>| {
        let mut loads = vec![0.0; workers];
        for test in shard {
            let free = lightest(&loads);
            loads[free] += times[test];
        }
        loads.into_iter().fold(0.0, f64::max)
    };
    shards.iter().map(end).fold(0.0, f64::max)
}

/// The best of the peers: the longest test to the lightest shard, and each shard run longest first.
fn greedy(count: usize, times: &Times) -> Vec<Vec<String>> {
    let mut tests: Vec<&String> = times.keys().collect();
    tests.sort_by(|a, b| times[*b].total_cmp(&times[*a]));
    let (mut shards, mut loads) = (vec![Vec::new(); count], vec![0.0; count]);
    for test in tests {
        let shard = lightest(&loads);
        loads[shard] += times[test];
        shards[shard].push(test.clone());
    }
    shards
}

#[test]
fn on_real_timings_every_plan_ends_within_a_thousandth_of_the_bound_and_with_the_best_peer() {
    let Some(dir) = data("timings") else { return };
    let (ci, mut sets) = (Sandbox::new(), 0);
    for path in std::fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file()) {
        ci.run(&["sh", "-c", r#"gzip -dcf "$0" >times.json"#, path.to_str().unwrap()]).succeeds();
        let file: Value = serde_json::from_str(&ci.read("times.json")).unwrap();
        let times: Times = serde_json::from_value(file.get("groups").unwrap_or(&file).clone()).unwrap();
        ci.write("tests.txt", times.keys().map(|id| format!("{}\n", json!({ "id": id }))).collect::<String>());
        for (count, workers) in [(4, 1), (16, 1), (64, 1), (2, 8), (3, 6), (8, 4)] {
            let options = format!("--shards {count} --workers {workers}");
            ci.sh(&format!("shard-plan make --tests tests.txt --timings times.json {options}")).succeeds();
            let even = times.values().sum::<f64>() / (count * workers) as f64;
            let bound = times.values().copied().fold(even, f64::max);
            let [ours, peer] = [shards(&ci), greedy(count, &times)].map(|it| finish(&it, workers, &times) / bound);
            println!("{:?} {options}: {ours:.5} of the bound, the peer {peer:.5}", path.file_name().unwrap());
            // With several workers, one part in 5,000 may be spent on keeping short tests in their order.
            let allowed = if workers > 1 { 2.1e-4 } else { 1.1e-5 };
            assert!(ours <= 1.001 && ours <= peer + allowed, "{path:?} {options}: {ours}, the peer {peer}");
        }
        sets += 1;
    }
    assert!(sets > 0);
}

#[test]
fn a_few_long_groups_are_packed_better_than_longest_first_does() {
    let ci = Sandbox::new();
    let times: Times =
        ["a", "b", "c", "d", "e"].map(str::to_owned).into_iter().zip([30.0, 30.0, 20.0, 20.0, 20.0]).collect();
    ci.write("times.json", json!(times).to_string());
    ci.sh("printf '%s\n' a b c d e | shard-plan make --tests - --timings times.json --shards 2").succeeds();
    assert_eq!([shards(&ci), greedy(2, &times)].map(|it| finish(&it, 1, &times)), [60.0, 70.0]);
}

/// The earliest finish, and the fewest loads that come within a thousandth of it, over every way to give each of five
/// setups to some of four shards. Tests count as divisible, so no real plan does better.
fn best_with_setups(totals: [f64; 5], cost: f64) -> (f64, u32) {
    let ways = (0..15u32.pow(5)).map(|way| {
        let homes = [0, 1, 2, 3, 4].map(|setup| way / 15u32.pow(setup) % 15 + 1);
        // A set of shards has to bear its own loads, and all the setups that live nowhere else.
        let level = |set: u32| {
            let own = |(&home, total): (&u32, f64)| {
                f64::from((home & set).count_ones()) * cost + if home & !set == 0 { total } else { 0.0 }
            };
            homes.iter().zip(totals).map(own).sum::<f64>() / f64::from(set.count_ones())
        };
        ((1..16).map(level).fold(0.0, f64::max), homes.iter().map(|home| home.count_ones()).sum::<u32>())
    });
    let ways: Vec<(f64, u32)> = ways.collect();
    let best = ways.iter().map(|way| way.0).fold(f64::MAX, f64::min);
    (best, ways.iter().filter(|way| way.0 <= best * 1.001).map(|way| way.1).min().unwrap())
}

#[test]
fn a_shard_changes_setup_no_more_often_than_the_best_finish_needs() {
    let (ci, mut random) = (Sandbox::new(), Random(4));
    for cost in [20.0, 600.0] {
        let tests: Vec<(String, usize)> = (0..200).map(|n| (format!("t{n}"), random.below(5) as usize)).collect();
        let times: Times = tests.iter().map(|(id, _)| (id.clone(), 1.0 + random.below(200) as f64 / 10.0)).collect();
        let line = |(id, setup): &(String, usize)| format!("{}\n", json!({ "id": id, "setup": format!("s{setup}") }));
        ci.write("tests.txt", tests.iter().map(line).collect::<String>());
        ci.write("times.json", json!(times).to_string());
        ci.sh(&format!("shard-plan make --tests tests.txt --timings times.json --shards 4 --setup-seconds {cost}"))
            .succeeds();

        let (setup_of, mut totals) = (tests.into_iter().collect::<BTreeMap<_, _>>(), [0.0; 5]);
        times.iter().for_each(|(id, time)| totals[setup_of[id]] += time);
        let loads = |shard: &Vec<String>| shard.chunk_by(|a, b| setup_of[a] == setup_of[b]).count() as u32;
        let end = |shard: &Vec<String>| shard.iter().map(|id| times[id]).sum::<f64>() + f64::from(loads(shard)) * cost;
        let plan = shards(&ci);
        let ours = (plan.iter().map(end).fold(0.0, f64::max), plan.iter().map(loads).sum::<u32>());
        let best = best_with_setups(totals, cost);
        println!("a setup of {cost} s: ours {ours:?}, the best {best:?}");
        assert!(ours.0 <= best.0 * 1.002 && ours.1 <= best.1, "ours {ours:?}, the best {best:?}");
    }
}
