//! What a runner's reports prove. Whatever says "failed" outweighs whatever says "passed".
//!
//! The reader applies each case's status and each suite's totals, so every user of a report sees the same
//! cases. A [`Weighing`] then holds the cases of one start of a command against its exit status and the earlier tries.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};

use common::{Exit, output};

use crate::Outcome;
use crate::journal::{Doubt, Finished, JournalEntry};
use reports::fingerprint::Fingerprint;
use reports::junit::{Case, OUTSIDE_ANY_TEST, Reading};

const MOST_PROBLEMS: usize = 100;

/// Whether a command could not start or was killed, by its own status or by that of a shell around it.
pub fn is_crash(exit: Exit) -> bool {
    exit.code() >= 126
}

/// For each id, its cases that have failed and not passed since. An id that names a file or a class has many cases, and
/// a retry in which only the others pass clears nothing.
#[derive(Default)]
pub struct FailedCases(HashMap<String, BTreeMap<String, FailedCase>>);

struct FailedCase {
    message: String,
    /// It may stand for a file that could not be loaded, and so be absent from a good retry.
    crashed: bool,
}

/// What the reports say of one id.
struct Found {
    finished: Finished,
    /// The id names a file or a class, which may have more cases than were reported.
    has_parts: bool,
    is_flaky: bool,
}

/// The reports of one start of a command.
pub struct Weighing<'a> {
    ids: Vec<&'a str>,
    /// We stopped the command, so what it left unfinished is not its fault.
    is_stopped: bool,
    earlier: &'a mut FailedCases,
    /// The failed cases of these reports, each with the place of its id.
    failed: Vec<(usize, String, FailedCase)>,
    found: Vec<Option<Found>>,
    /// The places of the present report's last failure and of the unexplained skips after it, if nothing else has
    /// followed. A runner that stops at a failure leaves such an end.
    last_places: Vec<usize>,
    /// Those of all reports.
    stopped_at: Vec<usize>,
    strangers: Vec<String>,
    problems: Vec<String>,
    is_partial: bool,
    is_interrupted: bool,
}

impl<'a> Weighing<'a> {
    pub fn new(ids: Vec<&'a str>, is_stopped: bool, earlier: &'a mut FailedCases) -> Self {
        let found = ids.iter().map(|_| None).collect();
        let (failed, last_places, stopped_at, strangers, problems, is_partial, is_interrupted) = Default::default();
        Self {
            ids,
            is_stopped,
            earlier,
            failed,
            found,
            last_places,
            stopped_at,
            strangers,
            problems,
            is_partial,
            is_interrupted,
        }
    }

    /// `place` is that of the case's id, if it has one.
    pub fn add_case(&mut self, place: Option<usize>, case: Case) {
        let has_failed = case.outcome == Outcome::Failed;
        if has_failed || !is_unexplained_skip(&case) {
            self.last_places.clear();
        }
        if has_failed || !self.last_places.is_empty() {
            self.last_places.extend(place);
        }
        match place {
            _ if self.is_stopped && has_failed && (case.crashed || case.message.contains("SIG")) => {}
            Some(at) => {
                self.follow(at, &case);
                self.found[at] = Some(merge(self.found[at].take(), self.ids[at], case));
            }
            None if has_failed => {
                self.problems.push(format!("{} failed outside any planned test: {}", case.id(), case.message));
            }
            // Some runners list what they were told to leave out as skipped.
            None if case.outcome == Outcome::Skipped || case.id().is_empty() => {}
            None => self.strangers.push(case.id()),
        }
    }

    fn follow(&mut self, at: usize, case: &Case) {
        match (case.outcome, self.earlier.0.get_mut(self.ids[at])) {
            (Outcome::Failed, _) if case.name != OUTSIDE_ANY_TEST => {
                self.failed.push((at, case.id(), FailedCase { message: case.message.clone(), crashed: case.crashed }));
            }
            (Outcome::Passed, Some(cases)) => drop(cases.remove(&case.id())),
            // It is a test after all, and so has to pass.
            (Outcome::Skipped, Some(cases)) => cases.get_mut(&case.id()).into_iter().for_each(|it| it.crashed = false),
            _ => {}
        }
    }

    /// Follows the cases of the report `name`.
    pub fn add_report(&mut self, name: &str, reading: &Reading) {
        self.stopped_at.append(&mut self.last_places);
        self.is_interrupted |= reading.interrupted;
        if !reading.complete {
            self.add_unreadable(reading.cut_short(name));
        }
    }

    pub fn add_unreadable(&mut self, why: String) {
        self.is_partial = true;
        self.problems.extend((!self.is_stopped).then_some(why));
    }

    /// What a command that was given a list has proven: a result for each id that has cases, and what else went wrong.
    pub fn of_list(mut self, exit: Exit) -> Vec<JournalEntry> {
        if let Some((first, others)) = self.strangers.split_first() {
            let (count, others) = (output::count(self.strangers.len(), "test"), output::some(others, 20));
            self.problems.push(format!("it ran {count} not its own, such as {first}{others}"));
        }
        let is_short = exit != Exit::Done && self.found.iter().any(Option::is_none);
        let ended_early = self.is_stopped || self.is_partial || self.is_interrupted || is_crash(exit) || is_short;
        self.settle(exit);
        for at in self.stopped_at {
            let Some(Found { finished, has_parts, .. }) = &mut self.found[at] else { continue };
            if (*has_parts && exit != Exit::Done) || finished.outcome == Outcome::Skipped {
                finished.doubt = Some(Doubt::RunnerEnded);
            }
        }
        let (mut entries, found) = (Vec::new(), self.found.into_iter().flatten());
        for Found { finished, has_parts, is_flaky } in found {
            entries.extend(is_flaky.then(|| flake(&finished.id)));
            entries.extend(match finished.outcome {
                _ if !(has_parts && ended_early) => Some(JournalEntry::Result(finished)),
                Outcome::Failed => Some(JournalEntry::Result(Finished {
                    seconds: None,
                    fingerprint: None,
                    doubt: Some(Doubt::RunnerEnded),
                    ..finished
                })),
                _ => None,
            });
        }
        entries.sort_by_key(|entry| entry.finished().is_some_and(Finished::is_left_out));
        entries.extend(self.problems.into_iter().take(MOST_PROBLEMS).map(JournalEntry::Problem));
        entries
    }

    /// What a command that ran the only id has proven. `own` is the result by its exit status, and needs no report.
    pub fn of_one(mut self, exit: Exit, mut own: Finished) -> Vec<JournalEntry> {
        self.settle(exit);
        let mut found = self.found.pop().flatten();
        own.properties = found.as_mut().map(|it| std::mem::take(&mut it.finished.properties)).unwrap_or_default();
        let is_flaky = found.as_ref().is_some_and(|found| found.is_flaky);
        match (found.map(|found| found.finished), self.problems.into_iter().next()) {
            (Some(Finished { outcome: Outcome::Failed, message, detail, fingerprint, doubt, .. }), problem) => {
                let fingerprint =
                    Fingerprint::joined(fingerprint, own.fingerprint.take()).filter(|_| problem.is_none());
                let doubt = doubt.max(own.doubt).max(problem.map(|_| Doubt::OtherCauses));
                let detail = [detail.trim_end(), &own.detail].join("\n").trim().to_owned();
                own = Finished { outcome: Outcome::Failed, message, detail, fingerprint, doubt, ..own };
            }
            _ if own.outcome == Outcome::Failed => {}
            (_, Some(message)) => own = Finished { outcome: Outcome::Failed, message, fingerprint: None, ..own },
            (Some(Finished { outcome, message, .. }), None) => own = Finished { outcome, message, ..own },
            (None, None) => {}
        }
        if own.outcome != Outcome::Failed {
            (own.detail, own.fingerprint) = (String::new(), None);
        }
        let flake = (is_flaky && own.outcome == Outcome::Passed).then(|| flake(&own.id));
        flake.into_iter().chain([JournalEntry::Result(own)]).collect()
    }

    /// Fails each id that has not made up for an earlier try, and remembers this try's failures for the next.
    fn settle(&mut self, exit: Exit) {
        if self.is_interrupted && exit == Exit::Done && !self.is_stopped {
            self.problems.push("the runner ended in the middle of a test, although it exited with status 0".to_owned());
        }
        for Found { finished, .. } in self.found.iter_mut().flatten() {
            let cases = self.earlier.0.get(&finished.id).filter(|_| finished.outcome == Outcome::Passed);
            if let Some((case, failure)) = cases.into_iter().flatten().find(|(_, failure)| !failure.crashed) {
                let message = format!("{case} failed, and the retry did not run it: {}", failure.message);
                *finished = Finished::failed(&finished.id, message);
            }
        }
        for (at, case, failure) in self.failed.drain(..) {
            self.earlier.0.entry(self.ids[at].to_owned()).or_default().insert(case, failure);
        }
    }
}

/// GoogleTest gives only the test's place as the reason.
fn is_unexplained_skip(case: &Case) -> bool {
    let reason = case.message.to_ascii_lowercase();
    let is_place =
        !reason.contains(' ') && reason.rsplit_once(':').is_some_and(|(_, line)| line.parse::<u32>().is_ok());
    case.outcome == Outcome::Skipped && (is_place || ["", "skipped", "its status is skipped"].contains(&&*reason))
}

fn flake(id: &str) -> JournalEntry {
    JournalEntry::Result(Finished::failed(id, "it failed, and passed on the runner's own retry"))
}

/// An id that names a file or a class fails if any of its cases does, and takes the sum of their times.
fn merge(earlier: Option<Found>, id: &str, case: Case) -> Found {
    let seconds = case.seconds.filter(|_| !case.crashed);
    let has_parts = !id.ends_with(&case.name);
    let is_named = has_parts && case.outcome == Outcome::Failed;
    let message = if is_named { format!("{}: {}", case.name, case.message) } else { case.message };
    let doubt = (case.name == OUTSIDE_ANY_TEST).then_some(Doubt::OtherCauses);
    let new = Finished {
        message,
        detail: case.detail,
        fingerprint: case.fingerprint,
        properties: case.properties,
        doubt,
        ..Finished::new(id, case.outcome, seconds)
    };
    let Some(Found { finished: earlier, is_flaky, .. }) = earlier else {
        return Found { finished: new, has_parts, is_flaky: case.flaky };
    };
    let weight = |outcome| [Outcome::Skipped, Outcome::Passed, Outcome::Failed].iter().position(|&it| it == outcome);
    let seconds = [earlier.seconds, seconds].into_iter().flatten().reduce(|a, b| a + b);
    // Only one case's message is kept, but the fingerprint covers all.
    let have_both_failed = earlier.outcome == Outcome::Failed && new.outcome == Outcome::Failed;
    let doubt = earlier.doubt.max(new.doubt);
    let of_both = Fingerprint::joined(earlier.fingerprint.clone(), new.fingerprint.clone());
    let properties = [&earlier.properties[..], &new.properties].concat();
    let worse = if weight(new.outcome) > weight(earlier.outcome) { new } else { earlier };
    let fingerprint = if have_both_failed { of_both } else { worse.fingerprint };
    Found {
        finished: Finished { seconds, fingerprint, doubt, properties, ..worse },
        has_parts: true,
        is_flaky: is_flaky || case.flaky,
    }
}
