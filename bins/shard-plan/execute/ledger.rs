//! What a run was given, what came of it, and what to run next. Pure.

use std::collections::{BTreeSet, HashMap, HashSet};

use common::{Exit, output};
use plan::Planned;
use timing::Outcome;
use timing::results::{Entry, Finished, State};

/// What is retried together: a group, or a test alone.
fn unit_of(test: &Planned) -> (bool, &str) {
    test.group.as_deref().map_or((false, &test.id), |group| (true, group))
}

/// One start of the runner.
#[derive(Default)]
struct Call<'a> {
    given: Vec<&'a Planned>,
    outcomes: HashMap<&'a str, Option<Outcome>>,
    running: BTreeSet<&'a str>,
    has_crash: bool,
    has_problem: bool,
    /// The runner itself has said that it cannot run some of its tests here.
    is_unfit: bool,
}

#[derive(Default)]
pub struct Ledger<'a> {
    tests: HashMap<&'a str, (&'a Planned, State)>,
    retried: HashMap<(bool, &'a str), u32>,
    call: Call<'a>,
    pub problems: Vec<String>,
    /// Over the tests that have a time: their estimates, and their real seconds.
    pub estimated: f64,
    pub measured: f64,
}

/// How a call of the runner ended.
#[derive(Clone, Copy)]
pub enum Ending<'a> {
    /// With whether that is how this runner says that tests have failed.
    Exited(Exit, bool),
    /// After this long.
    TimedOut(&'a str),
}

impl<'a> Ledger<'a> {
    pub fn give(&mut self, tests: &[&'a Planned]) {
        for &test in tests {
            self.tests.entry(&test.id).or_insert((test, State::Missing));
            self.call.outcomes.insert(&test.id, None);
        }
        self.call.given.extend(tests);
    }

    /// Takes in an entry, and gives what the journal is to hold for it.
    pub fn note(&mut self, entry: Entry) -> Option<Entry> {
        match &entry {
            Entry::Start(id) => {
                self.call.running.extend(self.call.outcomes.get_key_value(id.as_str()).map(|(id, _)| *id))
            }
            Entry::Result(finished) => {
                let id = finished.id.as_str();
                let (Some(outcome), Some((test, state))) = (self.call.outcomes.get_mut(id), self.tests.get_mut(id))
                else {
                    return self.note(Entry::Problem(format!("it ran {id}, which it was not given")));
                };
                (*outcome, *state) = (Some(finished.outcome), state.after(finished.outcome));
                self.call.has_crash |= self.call.running.remove(id) && finished.seconds.is_none();
                if let Some(seconds) = finished.seconds {
                    (self.estimated, self.measured) =
                        (self.estimated + plan::seconds(test.micros), self.measured + seconds);
                }
            }
            Entry::Problem(problem) | Entry::Cut(problem) => {
                self.call.has_problem = true;
                self.call.is_unfit |= matches!(entry, Entry::Cut(_));
                // Each of xdist's workers reports a module that cannot be imported.
                if self.problems.contains(problem) {
                    return None;
                }
                self.problems.push(problem.clone());
            }
        }
        Some(entry)
    }

    /// What the ending says that the runner did not. Pass each to [`Ledger::note`].
    pub fn findings(&self, ending: Ending) -> Vec<Entry> {
        let Call { outcomes, running, has_problem, .. } = &self.call;
        let blame =
            |message: String| running.iter().map(move |id| Entry::Result(Finished::failed(id, message.clone())));
        let missing = outcomes.values().filter(|outcome| outcome.is_none()).count();
        let has_failure = outcomes.values().any(|&outcome| outcome == Some(Outcome::Failed));
        match ending {
            Ending::TimedOut(limit) => blame(format!("it was still running at the timeout of {limit}"))
                .chain([Entry::Cut(format!("timed out after {limit}"))])
                .collect(),
            Ending::Exited(exit, _) if !running.is_empty() => {
                blame(format!("the runner {} while it ran", describe(exit))).collect()
            }
            // Its earlier result would hide that a test was left out of its group's retry.
            Ending::Exited(Exit::Done, _) => (outcomes.iter())
                .filter(|(id, outcome)| outcome.is_none() && self.tests[**id].1.is_good())
                .map(|(id, _)| id)
                .min()
                .map(|id| Entry::Problem(format!("the retry of its group gave no result for {id}")))
                .into_iter()
                .collect(),
            Ending::Exited(_, is_usual) if *has_problem || (has_failure && is_usual) => Vec::new(),
            Ending::Exited(exit, _) if missing > 0 => {
                let tests = output::count(missing, "test");
                vec![Entry::Cut(format!("the command {}, with no result for {tests}", describe(exit)))]
            }
            Ending::Exited(exit, _) => {
                let doubt = if has_failure { "which no failed test explains" } else { "although no test failed" };
                vec![Entry::Problem(format!("the command {}, {doubt}", describe(exit)))]
            }
        }
    }

    /// Whether the runner has said, in this call, that it cannot run some of its tests here.
    pub fn is_unfit(&self) -> bool {
        self.call.is_unfit
    }

    /// Ends the call, and gives the tests for another: failed units that have retries left, and what a crash or a retried
    /// failure kept from running. Each such call has fewer tests or fewer retries left, so they come to an end.
    pub fn again(&mut self, retries: u32) -> Vec<&'a Planned> {
        let Call { given, outcomes, has_crash, .. } = std::mem::take(&mut self.call);
        let failed: HashSet<_> = given
            .iter()
            .filter(|test| outcomes[&*test.id] == Some(Outcome::Failed))
            .map(|test| unit_of(test))
            .collect();
        let mut has_retry = |unit: &(bool, &'a str)| {
            let used = self.retried.entry(*unit).or_default();
            *used += 1;
            *used <= retries
        };
        let retried: HashSet<_> = failed.into_iter().filter(&mut has_retry).collect();
        let goes_on = has_crash || !retried.is_empty();
        given
            .into_iter()
            .filter(|test| retried.contains(&unit_of(test)) || (goes_on && outcomes[&*test.id].is_none()))
            .collect()
    }

    /// Sorted.
    pub fn with_state(&self, wanted: State) -> Vec<&'a str> {
        let mut ids: Vec<&str> =
            self.tests.iter().filter(|(_, (_, state))| *state == wanted).map(|(id, _)| *id).collect();
        ids.sort_unstable();
        ids
    }

    pub fn has_passed(&self) -> bool {
        self.problems.is_empty() && self.tests.values().all(|(_, state)| state.is_good())
    }

    /// Whether it had tests, and heard of none of them.
    pub fn is_blank(&self) -> bool {
        !self.tests.is_empty() && self.tests.values().all(|(_, state)| *state == State::Missing)
    }
}

/// Whether a command could not start or was killed, by its own status or by that of a shell around it.
pub fn is_crash(exit: Exit) -> bool {
    exit.code() >= 126
}

/// The end of a sentence about a command.
pub fn describe(exit: Exit) -> String {
    match exit {
        Exit::Signal(signal) => format!("was killed by signal {signal}"),
        other => format!("exited with status {}", other.code()),
    }
}
