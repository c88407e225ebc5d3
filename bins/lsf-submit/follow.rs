//! Following one submission to its end: its record often, and the scheduler rarely.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use common::{Error, Exit, units};
use lease::{Sign, Watcher};
use scheduler::{Cause, Ending, JobId, State};
use store::jobs::{CommandStatus, JobRun, JobRunEnd, JobRunStart, Reason};
use sys::process::Life;
use sys::{clock, signal};

use crate::poll::{self, Answer};
use crate::relay::Relay;
use crate::submission::Submission;
use crate::submitter::Submitter;
use crate::tracker::{self, Decision, JobTracker, RunnerState};
use crate::{job, logs, withdraw};

const QUICKEST: Duration = Duration::from_millis(20);
const SLOWEST: Duration = Duration::from_millis(500);
/// How long the scheduler may take to learn that a job has ended.
const SETTLE: Duration = Duration::from_secs(1);
const SIGPIPE: i32 = 13;

pub enum SubmissionEnd {
    /// The command's own.
    Exit(Exit),
    /// Another host might do better.
    Lost(Error),
    Failed(Error),
}

struct Follower<'a> {
    submitter: &'a Submitter,
    submission: &'a Arc<Submission>,
    id: JobId,
    tracker: JobTracker,
    /// The run whose output we show; it may not have started.
    run: JobRun,
    runner: Option<(JobRunStart, Watcher)>,
    relay: Relay,
    /// The run's result once it is there, and when we first saw it.
    ended: Option<(JobRunEnd, Duration)>,
    last_news: Duration,
    next_look: Duration,
    /// When the job was asked for. It has waited from then until it first starts.
    asked_at: Duration,
    direct_asks: u32,
    /// When we first learned that this run was stopped in order to be started over.
    requeued_at: Option<Duration>,
    said: Vec<String>,
}

/// `is_first` says that no other job has had the command.
pub fn follow(
    submitter: &Submitter,
    submission: &Arc<Submission>,
    id: JobId,
    asked_at: Duration,
    is_first: bool,
) -> SubmissionEnd {
    let (now, record) = (clock::monotonic(), submission.record());
    let mut follower = Follower {
        submitter,
        submission,
        id,
        tracker: JobTracker::new(now, submitter.poll, submitter.options.lease, submitter.options.max_pending),
        run: record.run(1),
        runner: None,
        relay: Relay::default(),
        ended: None,
        last_news: now,
        next_look: now,
        asked_at,
        direct_asks: 0,
        requeued_at: None,
        said: Vec::new(),
    };
    let answers = poll::answers(&submitter.root, submitter.client, submitter.poll);
    let end = loop {
        answers.try_iter().for_each(|answer| follower.hear(&answer));
        if let Some(end) = follower.step() {
            break end;
        }
        let pause = (clock::monotonic() - follower.last_news) / 4;
        thread::sleep(pause.clamp(QUICKEST, if signal::received().is_some() { QUICKEST } else { SLOWEST }));
    };
    if follower.runner.is_none() {
        follower.note_wait(asked_at);
    }
    // An earlier start may have left something behind that this one then read.
    if submitter.command.is_watched && is_first && follower.run.number == 1 && matches!(end, SubmissionEnd::Exit(_)) {
        sys::watch::mark("adopt", follower.run.trace());
        let _ = std::fs::remove_file(follower.run.trace());
    }
    follower.clear_up(&end);
    end
}

impl Follower<'_> {
    fn job(&self) -> String {
        let host = self.runner.as_ref().map(|(start, _)| format!(" on {}", start.runner.host));
        format!("job {}{}", self.id, host.unwrap_or_default())
    }

    /// A job that runs smoothly adds nothing to its command's output, and any other says each thing once.
    fn say(&mut self, text: String) {
        if !self.said.contains(&text) {
            log::info!("{text}");
            self.said.push(text);
        }
    }

    fn note_wait(&self, since: Duration) {
        common::delays::note_wait(&format!("{}'s queue", self.submitter.client.scheduler), since);
    }

    fn hear(&mut self, answer: &Answer) {
        let now = clock::monotonic();
        let rows = match &answer.rows {
            Ok(rows) => rows,
            Err(why) => return self.say(format!("still waiting for {}, although {why}", self.job())),
        };
        let is_ours = |row: &&scheduler::ListedJob| self.submission.name.is_name_of(row);
        // Until one of them claims the record, any unfinished job of our name may be the one.
        let twin = rows.iter().filter(is_ours).find(|row| self.runner.is_none() && !row.state.is_over());
        let row = twin.or_else(|| rows.iter().filter(is_ours).find(|row| row.id == self.id));
        self.id = row.map_or(self.id, |row| row.id);
        if self.tracker.listed(now, row.map(|row| row.state)) == Decision::Ask {
            self.ask();
        }
        let (state, lasted) = self.tracker.state(now);
        let (job, scheduler) = (self.job(), self.submitter.client.scheduler);
        if let Some(doubt) = row.and_then(|row| row.doubt.as_ref()) {
            self.say(format!("still waiting for {job}, although {doubt}"));
        }
        match state {
            Some(State::Pending)
                if row.is_some() && lasted >= self.submitter.poll && self.runner_state() != RunnerState::MayBeAlive =>
            {
                let refusals = self.submission.record().refusals().into_iter().map(|refusal| refusal.why);
                let reason =
                    answer.reasons.get(&self.id).cloned().unwrap_or_else(|| format!("{scheduler} gives no reason yet"));
                for why in [reason].into_iter().chain(refusals) {
                    self.say(format!("{job} is pending: {why}"));
                }
            }
            Some(State::Suspended) => self.say(format!("{job} is suspended; waiting for {scheduler} to resume it")),
            Some(State::Unknown) => {
                self.say(format!("{scheduler} has lost contact with {job}; waiting while it shows life"))
            }
            _ => {}
        }
    }

    /// Asks about our job alone. Under its id there may be a stranger's by now.
    fn ask(&mut self) {
        if let Ok(row) = self.submitter.client.look_up(self.id) {
            let row = row.filter(|row| self.submission.name.is_name_of(row));
            self.tracker.hear(clock::monotonic(), row.map(|row| row.state));
        }
    }

    fn ending(&self) -> Ending {
        self.submitter.client.ending(self.id, &logs::report(self.submission.record()))
    }

    fn runner_state(&self) -> RunnerState {
        match &self.runner {
            None => RunnerState::NotStarted,
            Some((start, _)) if self.ended.is_some() || start.runner.life() == Life::Gone => RunnerState::Stopped,
            Some((_, lease)) if matches!(lease.sign(), Sign::Lapsed | Sign::Gone) => RunnerState::Stopped,
            Some(_) => RunnerState::MayBeAlive,
        }
    }

    /// Reads what is new in the record. A failed read is no news; the error is that of our own output.
    fn read(&mut self, now: Duration) -> io::Result<()> {
        if self.runner.is_some() {
            // The end first, so that all output before it is seen.
            self.ended = self.ended.take().or_else(|| Some((self.run.end().ok()??, now)));
            if self.relay.show(&self.run)? {
                self.last_news = now;
            }
        }
        let run = if self.runner.is_some() { self.run.next() } else { self.run.clone() };
        if let Ok(Some(start)) = run.start() {
            if self.runner.is_some() {
                log::warn!(
                    "{} has started job {} over, on {}",
                    self.submitter.client.scheduler,
                    self.id,
                    start.runner.host
                );
            }
            let waited_since = match (&self.runner, &self.ended) {
                (None, _) => Some(self.asked_at),
                (Some(_), ended) => ended.as_ref().map(|(_, at)| *at),
            };
            waited_since.into_iter().for_each(|since| self.note_wait(since));
            self.id = start.job.parse().unwrap_or(self.id);
            let lease = self.submission.record().watch(&start.lease);
            (self.run, self.runner, self.ended, self.relay) = (run, Some((start, lease)), None, Relay::default());
            (self.last_news, self.direct_asks, self.requeued_at) = (now, 0, None);
            self.tracker.hear(now, Some(State::Running));
            return self.read(now);
        }
        // Whether the runner lives matters only when the scheduler does not vouch for it.
        let is_doubtful = !matches!(self.tracker.state(now).0, Some(State::Running | State::Suspended));
        if let Some((_, lease)) = self.runner.as_mut().filter(|_| is_doubtful && now >= self.next_look) {
            let _ = lease.look();
            self.next_look = now + lease.interval();
        }
        Ok(())
    }

    fn step(&mut self) -> Option<SubmissionEnd> {
        let (now, record) = (clock::monotonic(), self.submission.record());
        match self.read(now) {
            Err(why) if why.kind() == io::ErrorKind::BrokenPipe => {
                return Some(SubmissionEnd::Exit(Exit::Signal(SIGPIPE)));
            }
            Err(why) => {
                return Some(SubmissionEnd::Failed(Error::new(
                    Exit::Io,
                    format!("cannot write the job's output: {why}"),
                )));
            }
            Ok(()) => {}
        }
        // After the end was read, so that all which the command took of its input is known.
        match self
            .submitter
            .feed
            .as_ref()
            .map(|feed| feed.lock().expect("nothing panics with this lock").pass_on(&self.run))
        {
            Some(Ok(true)) => self.last_news = now,
            Some(Err(error)) if self.ended.is_none() && record.stopped().is_none() && signal::received().is_none() => {
                return Some(SubmissionEnd::Failed(error));
            }
            _ => {}
        }
        if let Some((end, since)) = self.ended.clone().filter(|(end, _)| end.interrupted.is_none()) {
            return self.finished(&end, now - since);
        }
        if let Some(signal) = signal::received() {
            return (self.runner_state() != RunnerState::MayBeAlive)
                .then_some(SubmissionEnd::Exit(Exit::Signal(signal)));
        }
        if matches!(record.stopped(), Some(Reason::Cancelled | Reason::Aborted)) {
            let words = format!("the build was cancelled, so orphan-reaper has ended {}", self.job());
            return Some(SubmissionEnd::Failed(Error::new(Exit::Cancelled, words)));
        }
        if self.submission.owned.is_lost() {
            let words = format!("our lease in {:?} was revoked, so {} is stopped", record.path(), self.job());
            let hint = "this machine was frozen or cut off from the storage for longer than SHARDYARD_LEASE";
            return Some(SubmissionEnd::Failed(Error::new(Exit::LeaseLost, words).hint(hint)));
        }
        if let Some((end, since)) = self.ended.clone() {
            return self.interrupted(&end, now - since);
        }
        match self.tracker.decide(now, self.runner_state()) {
            Decision::Wait | Decision::Ask => None,
            Decision::PendedTooLong => {
                let limit = units::show_duration(self.submitter.options.max_pending);
                let reason = self.submitter.client.pending_reasons(&[self.id]).remove(&self.id);
                let words =
                    format!("job {} has not started in {limit}: {}", self.id, reason.unwrap_or("no reason".into()));
                Some(SubmissionEnd::Failed(Error::new(Exit::Busy, words).hint("ask for less, or raise --max-pending")))
            }
            Decision::Over => self.silent_end(),
        }
    }

    /// The command ended by itself.
    fn finished(&self, end: &JobRunEnd, since: Duration) -> Option<SubmissionEnd> {
        if self.relay.shown.iter().zip(end.lengths).any(|(&shown, length)| shown < length) {
            let words = format!("the output of {} is incomplete in {:?}", self.job(), self.submission.record().path());
            return (since > self.submitter.options.lease).then(|| SubmissionEnd::Failed(Error::new(Exit::Io, words)));
        }
        let exit = job::exit_of(end);
        Some(match &end.outcome {
            CommandStatus::Error { message, .. } => SubmissionEnd::Failed(Error::new(exit, message)),
            CommandStatus::UnfitHost(why) => SubmissionEnd::Lost(unfit(self.id, why)),
            // At a memory limit the kernel may kill the command alone.
            _ if exit.code() == Exit::Signal(signal::KILL).code() => {
                thread::sleep(SETTLE);
                match self.ending().cause {
                    Some(Cause::Killed(why)) => SubmissionEnd::Failed(self.killed(exit, Some(why))),
                    _ => SubmissionEnd::Exit(exit),
                }
            }
            _ => SubmissionEnd::Exit(exit),
        })
    }

    /// A signal stopped the job. The scheduler knows why, once it has caught up, and may start it again.
    fn interrupted(&mut self, end: &JobRunEnd, since: Duration) -> Option<SubmissionEnd> {
        let now = clock::monotonic();
        if self.direct_asks < 3 && since >= SETTLE.min(self.submitter.poll) * (1 << self.direct_asks) / 2 {
            self.direct_asks += 1;
            self.ask();
        }
        let (state, lasted) = self.tracker.state(now);
        let may_start_over = match state {
            Some(State::Pending | State::Completing | State::Unrecognized) => {
                self.tracker.decide(now, RunnerState::Stopped) == Decision::Wait
            }
            Some(State::Running | State::Suspended) => since.min(lasted) < self.submitter.poll * 2 + SETTLE * 5,
            _ => false,
        };
        if may_start_over {
            return None;
        }
        let ending = self.final_ending()?;
        // The scheduler may have been slow to answer, and have started the job over meanwhile.
        if matches!(self.run.next().start(), Ok(Some(_))) {
            return None;
        }
        Some(match ending.cause {
            Some(Cause::HostFault(why)) => SubmissionEnd::Lost(self.killed(job::exit_of(end), Some(why))),
            Some(Cause::Killed(why) | Cause::Requeued(why)) => {
                SubmissionEnd::Failed(self.killed(job::exit_of(end), Some(why)))
            }
            None => SubmissionEnd::Failed(self.killed(job::exit_of(end), None)),
        })
    }

    /// How the job ended, unless it only seemed over on its way back to the queue.
    fn final_ending(&mut self) -> Option<Ending> {
        let (ending, now) = (self.ending(), clock::monotonic());
        if matches!(ending.cause, Some(Cause::Requeued(_)))
            && now - *self.requeued_at.get_or_insert(now) < self.submitter.options.lease
        {
            self.tracker.hear(now, Some(State::Pending));
            return None;
        }
        // The history says nothing of a job that has just been started over.
        if ending == Ending::default() && self.tracker.state(now).0.is_some_and(State::is_over) {
            self.ask();
            return self.tracker.state(now).0.is_none_or(State::is_over).then_some(ending);
        }
        Some(ending)
    }

    fn killed(&self, exit: Exit, why: Option<String>) -> Error {
        let why = why.unwrap_or_else(|| "it names no reason; a memory or run limit may have been reached".to_owned());
        Error::new(exit, format!("error: {} killed {}: {why}", self.submitter.client.scheduler, self.job()))
    }

    /// The scheduler has finished with the job, and the record has no result.
    fn silent_end(&mut self) -> Option<SubmissionEnd> {
        let record = self.submission.record();
        // This fails while the storage is away, and otherwise makes NFS forget what it has cached of the directory.
        if sys::clock::server_now(record.path()).is_err_and(|why| sys::dir::is_absent(&why)) {
            self.say(format!("waiting for {:?} to come back", record.path()));
            return None;
        }
        let has_started = self.runner.is_some();
        if self.run.end().is_ok_and(|end| end.is_some()) || (!has_started && matches!(self.run.start(), Ok(Some(_)))) {
            return None;
        }
        if let Some(refusal) = record.refusals().pop().filter(|_| !has_started) {
            return Some(SubmissionEnd::Failed(unfit(self.id, &refusal.why)));
        }
        let state = self.tracker.state(clock::monotonic()).0;
        let (scheduler, ending) = (self.submitter.client.scheduler, self.final_ending()?);
        let (mut error, may_retry) = tracker::explain(scheduler, &self.job(), state, has_started, &ending);
        if let Some(output) = logs::shell_output(scheduler, record) {
            error.message.push_str(&format!("\n{output}"));
        }
        Some(if may_retry { SubmissionEnd::Lost(error) } else { SubmissionEnd::Failed(error) })
    }

    /// Leaves no job behind, and keeps the logs of one that failed.
    fn clear_up(&self, end: &SubmissionEnd) {
        let (submission, record) = (self.submission, self.submission.record());
        let has_result = self.ended.as_ref().is_some_and(|(end, _)| end.interrupted.is_none());
        let is_over = has_result || self.tracker.state(clock::monotonic()).0.is_some_and(State::is_over);
        let is_clean = is_over && !submission.in_doubt.load(SeqCst);
        if is_clean {
            // In this order: an open record with no lease is an orphan's.
            record.close().unwrap_or_else(|error| log::debug!("{error}"));
            submission.withdrawn.get_or_init(|| submission.owned.release());
        } else {
            withdraw::withdraw(self.submitter.client, submission);
        }
        match end {
            SubmissionEnd::Exit(Exit::Done) => record.remove_logs(),
            SubmissionEnd::Exit(_) => logs::keep(record, &self.id.to_string(), None),
            SubmissionEnd::Lost(error) | SubmissionEnd::Failed(error) => {
                logs::keep(record, &self.id.to_string(), Some(error))
            }
        }
    }
}

fn unfit(id: JobId, why: &str) -> Error {
    Error::unavailable(format!("error: job {id} did not run: {why}"))
        .hint("work on storage that the cluster shares, or choose other hosts with --resource")
}
