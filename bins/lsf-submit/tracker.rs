//! What the scheduler's answers mean for a job that has given no result. Pure: the time is an argument.

use std::time::Duration;

use common::{Error, Exit};
use scheduler::{Cause, Ending, Scheduler, State};

/// What the job's record says of the process that runs the command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunnerState {
    NotStarted,
    /// It may be alive.
    MayBeAlive,
    /// Its lease has lapsed, or it is known to be gone.
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Wait,
    /// It has been missing from several answers: ask for it by its id.
    Ask,
    PendedTooLong,
    /// No result will come.
    Over,
}

pub struct JobTracker {
    poll: Duration,
    lease: Duration,
    max_pending: Duration,
    /// `None` once the scheduler has said that it has no such job.
    state: Option<State>,
    since: Duration,
    /// When the scheduler last said so.
    heard: Duration,
    misses: u32,
}

impl JobTracker {
    pub fn new(now: Duration, poll: Duration, lease: Duration, max_pending: Duration) -> Self {
        Self { poll, lease, max_pending, state: Some(State::Pending), since: now, heard: now, misses: 0 }
    }

    /// The last state that the scheduler gave, and for how long it has held.
    pub fn state(&self, now: Duration) -> (Option<State>, Duration) {
        (self.state, now.saturating_sub(self.since))
    }

    pub fn hear(&mut self, now: Duration, state: Option<State>) {
        if state != self.state {
            (self.state, self.since) = (state, now);
        }
        self.heard = now;
    }

    /// The job was in a list of jobs, or was not. Gives `Ask` at the second miss in a row, then ever more rarely.
    pub fn listed(&mut self, now: Duration, state: Option<State>) -> Decision {
        self.misses = if state.is_some() { 0 } else { self.misses + 1 };
        if state.is_some() {
            self.hear(now, state);
        }
        let is_due = self.misses >= 2 && (self.misses.is_power_of_two() || self.misses.is_multiple_of(32));
        if is_due { Decision::Ask } else { Decision::Wait }
    }

    pub fn decide(&self, now: Duration, runner_state: RunnerState) -> Decision {
        let lasted = now.saturating_sub(self.since);
        // Files may show later than the scheduler's word, so the end is believed only after a while.
        let is_over = match self.state {
            Some(State::Pending) if runner_state != RunnerState::MayBeAlive && lasted >= self.max_pending => {
                return Decision::PendedTooLong;
            }
            Some(State::Pending | State::Running | State::Suspended) => false,
            // If it is over, the scheduler will forget it in time.
            Some(State::Unrecognized) => false,
            Some(State::Completing) => runner_state != RunnerState::MayBeAlive && lasted >= self.lease,
            Some(State::Unknown) => {
                runner_state == RunnerState::Stopped
                    || (runner_state == RunnerState::NotStarted && self.heard >= self.since + self.lease)
            }
            Some(State::Exited | State::Zombie) => lasted >= self.poll / 4,
            Some(State::Done) => {
                lasted >= if runner_state == RunnerState::Stopped { self.poll / 4 } else { self.poll * 2 }
            }
            None => runner_state != RunnerState::MayBeAlive && lasted >= self.poll / 4,
        };
        if is_over { Decision::Over } else { Decision::Wait }
    }
}

/// The error for a job that ended with no result, and whether another host might do better.
pub fn explain(
    scheduler: &'static dyn Scheduler,
    job: &str,
    state: Option<State>,
    started: bool,
    ending: &Ending,
) -> (Error, bool) {
    let status = ending.code.map(|code| format!(" (exit code {code})")).unwrap_or_default();
    let lost = |words: String| (Error::unavailable(words), true);
    match (&ending.cause, state, ending.code) {
        (Some(Cause::Killed(why) | Cause::Requeued(why)), _, code) => {
            let exit = code.filter(|&code| code > 128).map_or(Exit::Unavailable, Exit::Code);
            (Error::new(exit, format!("error: {scheduler} killed {job}: {why}")), false)
        }
        (Some(Cause::HostFault(why)), ..) => lost(format!("error: {job} was lost with its host: {why}")),
        (_, Some(State::Unknown | State::Zombie), _) => {
            lost(format!("error: {job} was lost: its host does not answer"))
        }
        (_, Some(State::Done), _) | (_, None, Some(0)) => {
            let words = format!("error: {scheduler} says that {job} is done, but it left no result");
            (Error::unavailable(words).hint("check that the execution hosts can write to SHARDYARD_ROOT"), false)
        }
        // The command has run to its own end, so it must not run again.
        (_, _, Some(code @ 1..=127)) if started => (
            Error::new(Exit::Code(code), format!("error: {job} failed{status}, and could not store its result")),
            false,
        ),
        (_, Some(_), _) if !started => {
            let hint = "the execution hosts must see SHARDYARD_ROOT and lsf-submit (or SHARDYARD_LSF_PROGRAM) at the \
                        same paths as this machine";
            (Error::unavailable(format!("error: {job} ended{status} before it reached its command")).hint(hint), true)
        }
        (_, Some(_), _) => lost(format!("error: {job} was lost: it ended{status} without a result")),
        (_, None, _) => lost(format!("error: {job} was lost: {scheduler} has forgotten it, and it left no result")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    fn decide(state: Option<State>, after: u64, runner_state: RunnerState) -> Decision {
        let mut tracker = JobTracker::new(at(0), at(12), at(300), at(1000));
        tracker.hear(at(0), state);
        tracker.hear(at(after), state);
        tracker.decide(at(after), runner_state)
    }

    #[test]
    fn a_job_that_may_be_alive_is_waited_for() {
        for state in [Some(State::Running), Some(State::Suspended), Some(State::Unknown), Some(State::Pending), None] {
            assert_eq!(decide(state, 1_000_000, RunnerState::MayBeAlive), Decision::Wait, "{state:?}");
        }
        // A suspended job cannot renew its lease, nor can one whose host has lost the storage.
        assert_eq!(decide(Some(State::Suspended), 1_000_000, RunnerState::Stopped), Decision::Wait);
        assert_eq!(decide(Some(State::Running), 1_000_000, RunnerState::Stopped), Decision::Wait);
        assert_eq!(decide(Some(State::Unrecognized), 1_000_000, RunnerState::Stopped), Decision::Wait);
        assert_eq!(decide(Some(State::Unknown), 299, RunnerState::NotStarted), Decision::Wait);
        assert_eq!(decide(Some(State::Done), 23, RunnerState::MayBeAlive), Decision::Wait);
    }

    #[test]
    fn no_wait_is_endless_once_the_scheduler_and_the_record_agree() {
        assert_eq!(decide(Some(State::Unknown), 0, RunnerState::Stopped), Decision::Over);
        assert_eq!(decide(Some(State::Unknown), 300, RunnerState::NotStarted), Decision::Over);
        assert_eq!(decide(Some(State::Completing), 300, RunnerState::Stopped), Decision::Over);
        assert_eq!(decide(Some(State::Exited), 3, RunnerState::MayBeAlive), Decision::Over);
        assert_eq!(decide(None, 3, RunnerState::NotStarted), Decision::Over);
        assert_eq!(decide(Some(State::Pending), 1000, RunnerState::NotStarted), Decision::PendedTooLong);
    }

    #[test]
    fn absence_from_lists_only_raises_the_question() {
        let mut tracker = JobTracker::new(at(0), at(12), at(300), at(1000));
        let asked: Vec<u64> = (1..100).filter(|&miss| tracker.listed(at(miss), None) == Decision::Ask).collect();
        assert_eq!(asked, [2, 4, 8, 16, 32, 64, 96]);
        assert_eq!(tracker.decide(at(100), RunnerState::Stopped), Decision::Wait);
    }

    #[test]
    fn only_a_lost_host_is_worth_another_try() {
        let judged = |state, started, code, cause| {
            let (error, again) = explain(scheduler::DEFAULT, "job 1", state, started, &Ending { code, cause });
            (error.exit.code(), again)
        };
        let exited = Some(State::Exited);
        assert_eq!(judged(exited, true, Some(140), Some(Cause::Killed("TERM_RUNLIMIT".into()))), (140, false));
        assert_eq!(judged(exited, true, Some(3), None), (3, false));
        assert_eq!(judged(Some(State::Done), true, None, None), (69, false));
        assert_eq!(judged(None, true, Some(0), None), (69, false));
        assert_eq!(judged(exited, true, Some(137), None), (69, true));
        assert_eq!(judged(exited, false, Some(127), None), (69, true));
    }
}
