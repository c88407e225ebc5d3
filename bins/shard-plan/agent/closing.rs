//! What a session keeps when it ends, and what goes back to the queue. Pure.

use std::collections::{HashMap, HashSet};

use plan::config::Recipe;
use plan::queue::{self, Closing, Queue};
use timing::Outcome;
use timing::results::{Entry, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leaving {
    /// It ran all that it had claimed, well or badly.
    Done,
    TimedOut,
    /// It was told to stop.
    Stopped,
    /// It was killed, or its runner failed with no test to blame.
    Died,
}

#[derive(Default)]
struct Tries<'a> {
    state: State,
    failures: u32,
    message: &'a str,
}

pub fn decide(queue: &Queue, session: &str, recipe: &Recipe, entries: &[Entry], leaving: Leaving) -> Closing {
    let (mut tries, mut running) = (HashMap::<&str, Tries>::new(), HashSet::new());
    for entry in entries {
        match entry {
            Entry::Start(id) => drop(running.insert(id.as_str())),
            Entry::Result(finished) => {
                running.remove(finished.id.as_str());
                let test = tries.entry(&finished.id).or_default();
                test.state = test.state.after(finished.outcome);
                if finished.outcome == Outcome::Failed {
                    (test.failures, test.message) = (test.failures + 1, &finished.message);
                }
            }
            Entry::Problem(_) | Entry::Cut(_) => {}
        }
    }
    let state = |id: &str| tries.get(id).map_or(State::Missing, |it| it.state);
    let is_settled = |id: &str| state(id).is_good() || tries.get(id).is_some_and(|it| it.failures > recipe.retries);
    let units = queue.sessions.get(session).map_or(&[][..], |it| &it.units);
    let ids = |&unit: &u32| queue.units[unit as usize].tests.iter().map(|test| &*test.id);
    let has_failure = |unit: &u32| ids(unit).any(|id| state(id) == State::Failed);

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
    let problem = |entry: &Entry| match entry {
        Entry::Problem(problem) => Some(problem.clone()),
        Entry::Cut(problem) if leaving == Leaving::TimedOut && !kept_failure => Some(problem.clone()),
        _ => None,
    };
    let mut problems: Vec<String> = entries.iter().filter_map(problem).collect();
    let is_short = kept.iter().flat_map(ids).any(|id| !state(id).is_good());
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
