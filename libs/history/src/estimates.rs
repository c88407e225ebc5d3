//! How long each test will take. The answer depends on the set of tests, never on their order.
//!
//! A test takes the first of these that a section has: its own time; that time in another spelling; the sum of the
//! cases that it holds; that of cases with its name in any class; a share of its group's time. Failing those in every
//! section, it takes the mean of its function's other cases, that of its file, or the median of the known tests.

use std::collections::BTreeMap;

use crate::times::{History, Times};
use reports::keys::KeyMap;
use reports::spelling::{bare_names, canonical, holders, kin, names_a_file, without_group};

/// Every test's time when nothing is known, which balances by count.
pub const COLD_MICROS: u64 = 1_000_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Estimated {
    /// For each test, in the order given.
    pub micros: Vec<u64>,
    /// How many had a time of their own.
    pub matched: usize,
    /// An example of those that had none, and of the times that no test took: together they show a misspelling.
    pub unmatched_test: Option<String>,
    pub unmatched_timing: Option<String>,
}

/// An id, and its group.
type Test<'a> = (&'a str, Option<&'a str>);

pub fn estimate(history: &History, section: &str, tests: &[Test]) -> Estimated {
    let mut found = Findings { tests, own: vec![None; tests.len()], from_kin: vec![None; tests.len()] };
    let mut unmatched_timing = None;
    for (_, times) in history.fallbacks(section) {
        if found.unknown().next().is_none() {
            break;
        }
        let mut used = vec![false; times.tests.values.len()];
        found.as_written(times, &mut used);
        if found.unknown().next().is_some() {
            found.as_spelled(times, &mut used);
            found.by_group(times, &mut used);
        }
        let unused = times.tests.iter().zip(used).filter(|((_, samples), used)| !used && !samples.micros().is_empty());
        unmatched_timing = unmatched_timing.or(unused.map(|((id, _), _)| id).min());
    }
    let unmatched_test = found.unknown().map(|place| tests[place].0).min().map(str::to_owned);
    let mut known: Vec<u64> = found.own.iter().flatten().copied().collect();
    let matched = known.len();
    let median = if matched == 0 { COLD_MICROS } else { *known.select_nth_unstable(matched / 2).1 };
    Estimated {
        micros: found.own.iter().zip(&found.from_kin).map(|(own, kin)| own.or(*kin).unwrap_or(median)).collect(),
        matched,
        unmatched_test,
        unmatched_timing: unmatched_timing.map(str::to_owned),
    }
}

struct Findings<'a> {
    tests: &'a [Test<'a>],
    own: Vec<Option<u64>>,
    from_kin: Vec<Option<u64>>,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    micros: u64,
    count: u64,
}

impl Sum {
    fn add(&mut self, micros: u64) {
        (self.micros, self.count) = (self.micros.saturating_add(micros), self.count + 1);
    }

    fn mean(&self) -> Option<u64> {
        self.micros.checked_div(self.count)
    }
}

/// How a time bears on an id, the weakest first.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Tie {
    #[default]
    None,
    Name,
    Held,
    Same,
}

/// The times with the strongest tie to one id.
#[derive(Clone, Copy, Default)]
struct Claim {
    tie: Tie,
    sum: Sum,
}

impl Claim {
    fn offer(&mut self, tie: Tie, micros: u64) {
        if tie > self.tie {
            *self = Self { tie, sum: Sum::default() };
        }
        if tie == self.tie {
            self.sum.add(micros);
        }
    }

    fn micros(&self) -> Option<u64> {
        if matches!(self.tie, Tie::None | Tie::Same) { self.sum.mean() } else { Some(self.sum.micros) }
    }
}

impl Findings<'_> {
    fn unknown(&self) -> impl Iterator<Item = usize> {
        (0..self.own.len()).filter(|&place| self.own[place].is_none())
    }

    fn as_written(&mut self, times: &Times, used: &mut [bool]) {
        for (own, (id, _)) in self.own.iter_mut().zip(self.tests) {
            if let Some(number) = times.tests.keys.find(id) {
                used[number] = true;
                *own = own.or_else(|| times.tests.values[number].estimate());
            }
        }
    }

    fn as_spelled(&mut self, times: &Times, used: &mut [bool]) {
        let (mut buffer, mut claims) = (String::new(), KeyMap::<Claim>::default());
        let mut claim = |id| claims.add(canonical(if names_a_file(id) { without_group(id) } else { id }, &mut buffer));
        let asked: Vec<(usize, usize)> = self.unknown().map(|place| (place, claim(self.tests[place].0))).collect();
        for ((id, samples), used) in times.tests.iter().zip(used).filter(|(_, used)| !**used) {
            if let Some(micros) = samples.estimate() {
                let claimant = claimant(&claims, id, times.file_of(samples), &mut buffer);
                claimant.into_iter().for_each(|(number, tie)| claims.values[number].offer(tie, micros));
                *used = claimant.is_some();
            }
        }
        for (place, number) in asked {
            self.own[place] = claims.values[number].micros();
        }
        drop(claims);
        self.by_kin(times);
    }

    fn by_kin(&mut self, times: &Times) {
        let (mut buffer, mut families) = (String::new(), KeyMap::<Sum>::default());
        let strangers = self.unknown().filter(|&place| self.from_kin[place].is_none());
        let mut enrol = |id| kin(id).map(|family| families.add(canonical(family, &mut buffer)));
        let asked: Vec<(usize, [usize; 2])> = strangers.map(|place| (place, enrol(self.tests[place].0))).collect();
        if asked.is_empty() {
            return;
        }
        // Cases of one function lie side by side and have the same families, which are then looked up once.
        let (mut function, mut numbers) = (None, Vec::new());
        for (id, micros) in times.estimates() {
            let [own, file] = kin(id);
            if function.replace(own) != Some(own) {
                numbers.clear();
                let spelling = canonical(own, &mut buffer);
                numbers.extend(holders(spelling).chain([spelling]).filter_map(|family| families.keys.find(family)));
                let file = families.keys.find(canonical(file, &mut buffer));
                numbers.extend(file.filter(|file| !numbers.contains(file)));
            }
            numbers.iter().for_each(|&number| families.values[number].add(micros));
        }
        for (place, numbers) in asked {
            self.from_kin[place] = numbers.into_iter().find_map(|number| families.values[number].mean());
        }
    }

    /// FINN keeps one time for a whole group. What its known members leave of it is spread over the others.
    fn by_group(&mut self, times: &Times, used: &mut [bool]) {
        let mut groups: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (place, (_, group)) in self.tests.iter().enumerate() {
            if let Some(number) = group.and_then(|group| times.tests.keys.find(group)) {
                groups.entry(number).or_default().push(place);
            }
        }
        for (number, mut members) in groups {
            used[number] = true;
            let known = members.iter().filter_map(|&place| self.own[place]).fold(0, u64::saturating_add);
            members.retain(|&place| self.own[place].is_none());
            let left = times.tests.values[number].estimate().and_then(|whole| whole.checked_sub(known));
            members.iter().for_each(|&place| self.own[place] = left.map(|left| left / members.len() as u64));
        }
    }
}

/// The one id that gets the time stored under `id`.
fn claimant(claims: &KeyMap<Claim>, id: &str, file: Option<&str>, buffer: &mut String) -> Option<(usize, Tie)> {
    let spelling = canonical(id, buffer);
    if let Some(number) = claims.keys.find(spelling) {
        return Some((number, Tie::Same));
    }
    let holder = holders(spelling).find_map(|holder| claims.keys.find(holder));
    let mut find = |id: &str| claims.keys.find(canonical(id, buffer));
    let holder = holder.or_else(|| find(file?)).map(|number| (number, Tie::Held));
    holder.or_else(|| bare_names(id).find_map(find).map(|number| (number, Tie::Name)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use results::Outcome;

    fn history(times: &[(&str, u64)]) -> History {
        let mut all = Times::default();
        times.iter().for_each(|&(id, seconds)| all.add(id, Outcome::Passed, Some(seconds as f64)));
        History::of(all)
    }

    fn seconds(times: &[(&str, u64)], ids: &[&str]) -> Vec<u64> {
        let tests: Vec<Test> = ids.iter().map(|&id| (id, None)).collect();
        estimate(&history(times), "fpga", &tests).micros.iter().map(|micros| micros / 1_000_000).collect()
    }

    #[test]
    fn a_time_is_found_in_any_spelling_and_a_holder_gets_the_sum() {
        let times = [("t.a.A::x[1]", 2), ("t.a.A::x[2]", 3), ("t/b.py::y", 7), ("j.Outer$In::z", 4), ("j.Outer::w", 5)];
        assert_eq!(seconds(&times, &["t/a.py::A::x[1]", "t.b::y", "j.Outer"]), [2, 7, 9]);
        assert_eq!(seconds(&times, &["t/a.py", "t/b.py::y@group", "w"]), [5, 7, 5]);
        assert_eq!(seconds(&times, &["j.Outer", "j.Outer$In"]), [5, 4]);
    }

    #[test]
    fn an_unknown_test_takes_after_its_function_then_its_file_then_the_median() {
        let times = [("a.py::f[1]", 10), ("a.py::f[2]", 20), ("a.py::g", 60), ("b.py::h", 2), ("//p:a", 8)];
        let ids = ["a.py::f[3]", "a.py::new", "c.py::new", "//p:new", "a.py::f[1]", "a.py::g", "b.py::h"];
        assert_eq!(seconds(&times, &ids), [15, 30, 10, 8, 10, 60, 2]);
        assert_eq!(seconds(&[], &["a", "b"]), [1, 1]);
    }

    #[test]
    fn a_group_s_time_is_spread_and_what_did_not_match_is_shown() {
        let tests = [("a", Some("g")), ("b", Some("g")), ("c", Some("g")), ("new", None)];
        let found = estimate(&history(&[("g", 10), ("a", 4), ("old", 1)]), "default", &tests);
        assert_eq!((&found.micros[..3], found.matched), (&[4_000_000, 3_000_000, 3_000_000][..], 3));
        assert_eq!((found.unmatched_test.as_deref(), found.unmatched_timing.as_deref()), (Some("new"), Some("old")));
    }

    proptest! {
        #[test]
        fn no_order_changes_an_estimate(
            times in prop::collection::btree_map("([aé]|\\.py|::|[/.$@:\\[\\]]){0,5}", 0..100u64, 0..30),
            tests in prop::collection::btree_map("([aé]|\\.py|::|[/.$@:\\[\\]]){0,5}", prop::option::of("[aé]"), 0..30),
        ) {
            let mut times: Vec<(&str, u64)> = times.iter().map(|(id, &seconds)| (&**id, seconds)).collect();
            let mut tests: Vec<Test> = tests.iter().map(|(id, group)| (&**id, group.as_deref())).collect();
            let mut forwards = estimate(&history(&times), "default", &tests);
            times.reverse();
            tests.reverse();
            forwards.micros.reverse();
            prop_assert_eq!(forwards, estimate(&history(&times), "default", &tests));
        }
    }
}
