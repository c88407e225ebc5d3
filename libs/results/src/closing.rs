//! What a session keeps when it ends, and what goes back to the queue. Pure.

use std::collections::{HashMap, HashSet};

use crate::Outcome;
use crate::excuse::FailedTries;
use crate::journal::{JournalEntry, State};
use crate::queue::{self, Closing, Queue};
use plan::Stage;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leaving {
    /// It ran all that it had claimed, well or badly.
    Done,
    TimedOut,
    /// It was told to stop, or cannot run the tests on its machine.
    Stopped,
    /// It was killed, or its runner failed with no test to blame.
    Died,
}

#[derive(Default)]
struct Tries<'a> {
    state: State,
    failures: u32,
    failed: FailedTries,
    message: &'a str,
}

pub fn decide(queue: &Queue, session: &str, stage: &Stage, entries: &[JournalEntry], leaving: Leaving) -> Closing {
    let recipe = &stage.recipe;
    let (mut tries, mut running) = (HashMap::<&str, Tries>::new(), HashSet::new());
    for entry in entries {
        match entry {
            JournalEntry::Start(id) => drop(running.insert(id.as_str())),
            JournalEntry::Result(finished) => {
                running.remove(finished.id.as_str());
                let test = tries.entry(&finished.id).or_default();
                test.state = crate::reuse::state_after(stage, test.state, finished);
                test.failed = test.failed.after(stage, finished);
                if finished.outcome == Outcome::Failed {
                    (test.failures, test.message) = (test.failures + 1, &finished.message);
                }
            }
            JournalEntry::Problem(_) | JournalEntry::Cut(_) => {}
        }
    }
    let state = |id: &str| tries.get(id).map_or(State::Missing, |it| it.state);
    let is_settled = |id: &str| state(id).is_good() || tries.get(id).is_some_and(|it| it.failures > recipe.retries);
    let units = queue.sessions.get(session).map_or(&[][..], |it| &it.units);
    let ids = |&unit: &u32| queue.units[unit as usize].tests.iter().map(|test| &*test.id);
    let is_excused = |id: &str| tries.get(id).is_some_and(|it| it.failed.excuse().is_some());
    let has_failure = |unit: &u32| ids(unit).any(|id| state(id) == State::Failed && !is_excused(id));

    let goes_back = |unit: &u32| match leaving {
        Leaving::Done => false,
        // Only a timeout that some test is blamed for lets the others go, or they might come back for ever.
        Leaving::TimedOut => !has_failure(unit) && units.iter().any(has_failure) && !ids(unit).all(is_settled),
        // What the tests made is on that machine, and only `after` would have brought it away.
        Leaving::Stopped | Leaving::Died => {
            recipe.step.is_some() || recipe.leaves_output() || !ids(unit).all(is_settled)
        }
    };
    let (mut returned, kept): (Vec<u32>, Vec<u32>) = units.iter().partition(|unit| goes_back(unit));
    returned.sort_unstable();
    let unsettled: Vec<u32> =
        returned.iter().copied().filter(|unit| recipe.step.is_some() || !ids(unit).all(is_settled)).collect();
    let was_running: Vec<u32> =
        returned.iter().copied().filter(|unit| ids(unit).any(|id| running.contains(id))).collect();

    let kept_failure = kept.iter().any(has_failure);
    let problem = |entry: &JournalEntry| match entry {
        JournalEntry::Problem(problem) => Some(problem.clone()),
        JournalEntry::Cut(problem) if leaving == Leaving::TimedOut && !kept_failure => Some(problem.clone()),
        _ => None,
    };
    let mut problems: Vec<String> = entries.iter().filter_map(problem).collect();
    let is_short = kept.iter().flat_map(ids).any(|id| !state(id).is_good() && !is_excused(id));
    if recipe.after.is_some() && is_short && !kept_failure && problems.is_empty() {
        problems.push("`after` did not run, since some tests gave no result".to_owned());
    }
    let failure =
        |id: &str| tries.get(id).filter(|it| it.failures > 0).map(|it| (id.to_owned(), it.message.to_owned()));
    Closing {
        failed: is_short || !problems.is_empty(),
        died: leaving == Leaving::Died,
        returned: queue::ranges(&returned),
        struck: if leaving == Leaving::Died { queue.blame(&unsettled, &was_running) } else { Vec::new() },
        failures: returned.iter().flat_map(ids).filter_map(failure).collect(),
        problems,
    }
}

#[cfg(test)]
mod tests {
    use crate::journal::Finished;
    use crate::queue::{Change, Event};
    use plan::{Planned, Shard, Stage};

    use super::*;

    /// What becomes of a session that has claimed `a`, the group of `b` and `c`, and `d`. Its `journal` reads like
    /// `+a -b >c`: a pass, a failure and a start. Gives the tests that return, and those that are blamed.
    fn closed(keys: &str, journal: &str, leaving: Leaving) -> (String, String, Closing) {
        let (config, _) = plan::config::parse(&format!("[[stage]]\nname = 's'\n{keys}"), "test", &[]);
        let test = |id: &str| {
            let group = "bc".contains(id).then(|| "g".into());
            Planned { id: id.into(), micros: 1, group, ..Planned::default() }
        };
        let shards = vec![Shard {
            name: "s-1".into(),
            micros: 4,
            tests: ["a", "b", "c", "d"].map(test).into(),
            ..Shard::default()
        }];
        let stage = Stage::of(config.stages[0].recipe.clone(), shards);
        let claim = Event { session: "me".into(), change: Change::Claim(vec![(0, 3)]) };
        let queue = queue::replay(&stage, &stage.rounds(&[])[0], &["s-1".to_owned()].into(), &[claim]);
        let entry = |word: &str| match word.split_at(1) {
            ("+", id) => JournalEntry::Result(Finished::new(id, Outcome::Passed, Some(1.0))),
            ("-", id) => JournalEntry::Result(Finished::failed(id, "broke")),
            (_, id) => JournalEntry::Start(id.to_owned()),
        };
        let closing = decide(&queue, "me", &stage, &journal.split(' ').map(entry).collect::<Vec<_>>(), leaving);
        let ids = |units: &[u32]| {
            let mut ids: Vec<&str> =
                units.iter().flat_map(|&unit| &queue.units[unit as usize].tests).map(|test| &*test.id).collect();
            ids.sort_unstable();
            ids.concat()
        };
        (ids(&queue.expand(&closing.returned)), ids(&closing.struck), closing)
    }

    #[test]
    fn a_half_run_group_returns_whole_and_only_what_was_running_is_blamed() {
        let (returned, blamed, closing) = closed("", "+a +b >c", Leaving::Died);
        assert_eq!((&*returned, &*blamed, closing.failed), ("bcd", "bc", false));
        assert_eq!(closed("", "+a +b >c", Leaving::Stopped).1, "");
    }

    #[test]
    fn a_failure_that_has_a_retry_left_returns_and_is_remembered() {
        let (returned, _, closing) = closed("retries = 1", "-a +b +c >d", Leaving::Died);
        assert_eq!((&*returned, closing.failures), ("ad", vec![("a".to_owned(), "broke".to_owned())]));
        let (returned, _, closing) = closed("", "-a +b +c >d", Leaving::Died);
        assert_eq!((&*returned, closing.failed), ("d", true));
    }

    #[test]
    fn passed_tests_return_too_if_their_output_died_with_the_agent() {
        assert_eq!(closed("after = 'true'", "+a +b +c >d", Leaving::Died).0, "abcd");
    }

    #[test]
    fn a_timeout_lets_the_rest_go_only_if_a_test_takes_the_blame() {
        assert_eq!(closed("", "-a", Leaving::TimedOut).0, "bcd");
        let (returned, _, closing) = closed("", "+a", Leaving::TimedOut);
        assert_eq!((&*returned, closing.failed), ("", true));
    }
}
