//! Random trees, leases and policies, held against the rules as the manual states them.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::Config;
use store::cache::Tree;
use store::in_use;

use super::{age, artifacts, decisions, entry, planned, root};
use crate::bitstream_handoff::files_in;
use crate::harness::{Sandbox, wait_until};

const TREES: [&str; 5] = ["builds", "artifacts", "images", "cache", "agents"];
const BOARDS: [&str; 3] = ["A", "B", "C"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    /// A build's plan.
    Plan {
        ended: bool,
    },
    /// Our packages, for the boards whose bits are set.
    Ours {
        boards: usize,
        finished: bool,
    },
    Finns {
        boards: usize,
    },
    Entry(Tree),
    Trash,
    Temporary,
    Stranger,
    Link,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum User {
    Nobody,
    Live,
    Left,
    Killed,
}

#[derive(Clone, Debug)]
struct Thing {
    shape: Shape,
    /// Which job, or which image.
    series: usize,
    days: f64,
    kilobytes: usize,
    user: User,
}

#[derive(Clone, Debug)]
struct Policy {
    /// `keep` and `days` for each tree in the file.
    file: Vec<(usize, u32)>,
    keep: Option<usize>,
    days: Option<u32>,
    max_kilobytes: Option<usize>,
    tree: Option<&'static str>,
}

fn thing() -> impl Strategy<Value = Thing> {
    let shape = prop_oneof![
        3 => any::<bool>().prop_map(|ended| Shape::Plan { ended }),
        3 => (0..8usize, any::<bool>()).prop_map(|(boards, finished)| Shape::Ours { boards, finished }),
        5 => (0..8usize).prop_map(|boards| Shape::Finns { boards }),
        8 => select(Tree::ALL.to_vec()).prop_map(Shape::Entry),
        3 => select(vec![Shape::Trash, Shape::Temporary, Shape::Stranger, Shape::Link]),
    ];
    let user =
        prop_oneof![12 => Just(User::Nobody), 3 => Just(User::Live), 2 => Just(User::Left), 1 => Just(User::Killed)];
    (shape, 0..2usize, select(vec![0.5, 1.5, 5.0, 25.0, 45.0]), 1..5usize, user)
        .prop_map(|(shape, series, days, size, user)| Thing { shape, series, days, kilobytes: 50 * size, user })
}

fn policy() -> impl Strategy<Value = Policy> {
    let (keep, days) = (|| 0..3usize, || select(vec![0, 1, 2, 20, 40]));
    let flags = (prop::option::of(keep()), prop::option::of(days()), prop::option::of(0..10usize));
    (vec((keep(), days()), 5), flags, prop::option::weighted(0.2, select(TREES.to_vec()))).prop_map(
        |(file, (keep, days, size), tree)| {
            let is_limited = !matches!(tree, Some("builds" | "artifacts"));
            // Half way between two possible totals, since records add a little to each entry.
            Policy { file, keep, days, max_kilobytes: size.filter(|_| is_limited).map(|size| 50 * size + 25), tree }
        },
    )
}

impl Thing {
    fn tree(&self) -> &'static str {
        match self.shape {
            Shape::Plan { .. } => "builds",
            Shape::Entry(tree) => tree.name(),
            _ => "artifacts",
        }
    }

    fn boards(&self) -> Vec<&'static str> {
        let (Shape::Ours { boards, .. } | Shape::Finns { boards }) = self.shape else { return Vec::new() };
        (0..3).filter(|bit| boards >> bit & 1 == 1).map(|bit| BOARDS[bit]).collect()
    }

    fn has_lock(&self) -> bool {
        !matches!(self.shape, Shape::Trash | Shape::Temporary | Shape::Stranger | Shape::Link)
    }

    /// Makes it as build `number`, and gives its path from the root.
    fn make(&self, ci: &Sandbox, number: usize) -> String {
        let job = format!("job{}", self.series);
        let beside_builds = |name: String| format!("artifacts/ci_runs/{job}/{name}");
        let path = match self.shape {
            Shape::Plan { ended } => planned(ci, &job, number, ended),
            Shape::Finns { .. } => artifacts(ci, &job, number as u64, &self.boards(), 0.0),
            Shape::Entry(tree) => entry(ci, tree, &format!("{job}:{number}"), self.kilobytes << 10, 0.0),
            Shape::Trash => beside_builds(format!(".shardyard-trash.{number:032x}")),
            Shape::Temporary => beside_builds(format!(".shardyard-tmp.{number:032x}")),
            _ => beside_builds(number.to_string()),
        };
        match self.shape {
            Shape::Ours { finished, .. } => {
                let stage = |board| format!("bitstream-handoff stage --kind full --board {board} top.bit;");
                let publish =
                    |board| format!("{} bitstream-handoff publish --kind full --board {board};", stage(board));
                let end = if finished { "bitstream-handoff publish".to_owned() } else { stage("late") };
                let steps: String = self.boards().into_iter().map(publish).collect();
                ci.sh(&format!("export SHARDYARD_JOB={job} SHARDYARD_BUILD={number}; {steps} {end}")).succeeds();
            }
            Shape::Trash | Shape::Temporary | Shape::Stranger => ci.write(&format!("root/{path}/deep/file"), "data"),
            Shape::Link => {
                drop(ci.sh(&format!("mkdir -p $(dirname root/{path}); ln -s $PWD/outside root/{path}")).succeeds())
            }
            _ => {}
        }
        path
    }
}

/// The indices of what must go. Higher numbers are newer builds, and of two entries the one made later was used earlier.
fn expected(things: &[Thing], numbers: &[usize], policy: &Policy) -> BTreeSet<usize> {
    let all = || things.iter().enumerate();
    let (mut going, mut evictable) = (BTreeSet::new(), Vec::new());
    for (at, thing) in all().filter(|(_, thing)| policy.tree.is_none_or(|tree| tree == thing.tree())) {
        let (keep, days) = policy.file[TREES.iter().position(|&tree| tree == thing.tree()).unwrap()];
        let keep = if matches!(thing.tree(), "cache" | "agents") { 0 } else { policy.keep.unwrap_or(keep) };
        let is_newer = |&(other_at, other): &(usize, &Thing)| match thing.shape {
            Shape::Entry(_) => (other.days, other_at) < (thing.days, at),
            _ => numbers[other_at] > numbers[at],
        };
        let kin =
            all().filter(|(_, other)| other.has_lock() && (other.tree(), other.series) == (thing.tree(), thing.series));
        let newer: Vec<&Thing> = kin.filter(is_newer).map(|(_, other)| other).collect();
        let is_unfinished = matches!(
            thing.shape,
            Shape::Plan { ended: false } | Shape::Ours { finished: false, .. } | Shape::Finns { boards: 0 }
        );
        let is_protected = thing.user == User::Live
            || (is_unfinished && thing.days < 30.0)
            || thing.boards().iter().any(|board| newer.iter().all(|other| !other.boards().contains(board)));
        let goes = match thing.shape {
            Shape::Trash => true,
            Shape::Temporary => thing.days > 1.0,
            Shape::Stranger | Shape::Link => false,
            _ => !is_protected && newer.len() >= keep && thing.days > policy.days.unwrap_or(days).into(),
        };
        if goes {
            going.insert(at);
        } else if matches!(thing.shape, Shape::Entry(_)) {
            evictable.push((is_protected, newer.len() < keep, -thing.days, -(at as i64)));
        }
    }
    evictable.sort_by(|a, b| a.partial_cmp(b).unwrap());
    let mut total: usize = evictable.iter().map(|entry| things[-entry.3 as usize].kilobytes).sum();
    for (is_protected, _, _, at) in evictable {
        if !is_protected && policy.max_kilobytes.is_some_and(|limit| total > limit) {
            total -= things[-at as usize].kilobytes;
            going.insert(-at as usize);
        }
    }
    going
}

fn flags_and_file(ci: &Sandbox, policy: &Policy) -> String {
    let rule = |(at, (keep, days)): (usize, &(usize, u32))| {
        format!("[{}]\ndays = {days}\n{}", TREES[at], if at < 3 { format!("keep = {keep}\n") } else { String::new() })
    };
    ci.write("root/retention.toml", policy.file.iter().enumerate().map(rule).collect::<String>());
    let flags = [
        policy.keep.map(|keep| format!("--keep {keep}")),
        policy.days.map(|days| format!("--days {days}")),
        policy.max_kilobytes.map(|size| format!("--max-size {size}K")),
        policy.tree.map(|tree| format!("--tree {tree}")),
    ];
    flags.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn check(things: &[Thing], numbers: &[usize], policy: &Policy) {
    let ci = Sandbox::new().with("SHARDYARD_COMMIT", "c0ffee");
    ci.write("top.bit", "bits");
    ci.write("outside/BUILD_INFO.txt", "info");
    let (mut paths, mut held) = (Vec::new(), Vec::new());
    for (at, thing) in things.iter().enumerate() {
        let path = thing.make(&ci, numbers[at]);
        age(&ci, &path, thing.days + at as f64 / 1000.0);
        let share = || in_use::share(&root(&ci), &path).unwrap();
        match thing.user {
            User::Live if thing.has_lock() => held.push(share()),
            User::Left if thing.has_lock() => drop(share()),
            User::Killed if thing.has_lock() => {
                drop(share());
                ci.sh(&format!("exec nfs-lock -s root/locks/{path} -c \"kill -9 $$ \\$PPID\""));
                wait_until("the holder is dead", || in_use::users(&root(&ci), &path).unwrap().is_empty());
            }
            _ => {}
        }
        paths.push(path);
    }
    let flags = flags_and_file(&ci, policy);
    let files = || -> BTreeSet<String> {
        let is_content =
            |name: &String| !["root/locks/", "root/.shardyard-ballast/"].iter().any(|own| name.starts_with(own));
        files_in(ci.dir()).into_iter().filter(is_content).filter(|name| !name.ends_with(".OUTDATED")).collect()
    };
    let before = files();
    let dry = ci.sh(&format!("prune --json --dry-run {flags}")).succeeds().json();
    assert_eq!(files(), before, "a dry run changes nothing");
    let real = ci.sh(&format!("prune --json {flags}")).succeeds().json();
    assert_eq!((decisions(&dry), &dry["freed_bytes"]), (decisions(&real), &real["freed_bytes"]));

    let going: BTreeSet<String> = expected(things, numbers, policy).into_iter().map(|at| paths[at].clone()).collect();
    let named: BTreeSet<String> =
        decisions(&dry).into_iter().filter(|(_, did)| did.starts_with("remove")).map(|(path, _)| path).collect();
    assert!(named.iter().all(|path| !ci.exists(&format!("root/{path}"))), "all that was named is gone");
    assert_eq!(named.into_iter().filter(|path| !path.starts_with("locks/")).collect::<BTreeSet<_>>(), going);
    let stays = |name: &String| !going.iter().any(|path| name.starts_with(&format!("root/{path}/")));
    assert_eq!(files(), before.into_iter().filter(stays).collect(), "everything else is whole");
    assert!(held.iter().all(|held| !held.is_lost()));
    assert_eq!(ci.sh(&format!("prune --json {flags}")).succeeds().json()["removed"], 0, "a second run finds nothing");
}

fn config() -> Config {
    let cases = std::env::var("SHARDYARD_ROUNDS").map_or(40, |rounds| rounds.parse().unwrap());
    Config { cases, max_shrink_iters: 50, ..Config::default() }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn exactly_what_is_past_the_policy_and_unprotected_goes_and_a_dry_run_names_it(
        things in vec(thing(), 8..24),
        numbers in Just((1..=24).collect::<Vec<usize>>()).prop_shuffle(),
        policy in policy(),
    ) {
        check(&things, &numbers, &policy);
    }
}
