//! Following one submission to its end: its record often, and LSF rarely.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use common::{Error, Exit, units};
use lease::{Sign, Watcher};
use lsf::{Cause, JobId, State};
use store::jobs::{self, Outcome, Reason, Run, Start};
use sys::process::Life;
use sys::{clock, signal};

use crate::judge::{self, Judge, Pulse, Verdict};
use crate::poll::{self, Answer};
use crate::relay::Relay;
use crate::run::Order;
use crate::submit::Submission;
use crate::{job, logs, withdraw};

const QUICKEST: Duration = Duration::from_millis(20);
const SLOWEST: Duration = Duration::from_millis(500);
/// How long LSF may take to learn that a job has ended.
const SETTLE: Duration = Duration::from_secs(1);
const SIGPIPE: i32 = 13;

pub enum End {
    /// The command's own.
    Exit(Exit),
    /// Another host might do better.
    Lost(Error),
    Failed(Error),
}

struct Follower<'a> {
    order: &'a Order,
    submission: &'a Arc<Submission>,
    id: JobId,
    judge: Judge,
    /// The run whose output we show; it may not have started.
    run: Run,
    runner: Option<(Start, Watcher)>,
    relay: Relay,
    /// The run's result once it is there, and when we first saw it.
    ended: Option<(jobs::End, Duration)>,
    last_news: Duration,
    next_look: Duration,
    direct_asks: u32,
    said: Vec<String>,
}

pub fn follow(order: &Order, submission: &Arc<Submission>, id: JobId) -> End {
    let (now, record) = (clock::monotonic(), submission.record());
    let mut follower = Follower {
        order,
        submission,
        id,
        judge: Judge::new(now, order.poll, order.options.lease, order.options.max_pending),
        run: record.run(1),
        runner: None,
        relay: Relay::default(),
        ended: None,
        last_news: now,
        next_look: now,
        direct_asks: 0,
        said: Vec::new(),
    };
    let answers = poll::answers(&order.root, order.client, order.poll);
    let end = loop {
        answers.try_iter().for_each(|answer| follower.hear(&answer));
        if let Some(end) = follower.step() {
            break end;
        }
        let pause = (clock::monotonic() - follower.last_news) / 4;
        thread::sleep(pause.clamp(QUICKEST, if signal::received().is_some() { QUICKEST } else { SLOWEST }));
    };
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

    fn hear(&mut self, answer: &Answer) {
        let now = clock::monotonic();
        let rows = match &answer.rows {
            Ok(rows) => rows,
            Err(why) => return self.say(format!("still waiting for {}, although {why}", self.job())),
        };
        let is_ours = |row: &&lsf::Row| row.name == self.submission.name.as_str();
        // Until one of them claims the record, any unfinished job of our name may be the one.
        let twin = rows.iter().filter(is_ours).find(|row| self.runner.is_none() && !row.state.is_over());
        let row = twin.or_else(|| rows.iter().filter(is_ours).find(|row| row.id == self.id));
        self.id = row.map_or(self.id, |row| row.id);
        if self.judge.listed(now, row.map(|row| row.state)) == Verdict::Ask {
            self.ask();
        }
        let (state, lasted) = self.judge.state(now);
        let job = self.job();
        match state {
            Some(State::Pending) if row.is_some() && lasted >= self.order.poll && self.pulse() != Pulse::Beating => {
                let refusals = self.submission.record().refusals().into_iter().map(|refusal| refusal.why);
                let reason = answer.reasons.get(&self.id).map_or("LSF gives no reason yet", String::as_str);
                for why in [reason.to_owned()].into_iter().chain(refusals) {
                    self.say(format!("{job} is pending: {why}"));
                }
            }
            Some(State::Suspended) => self.say(format!("{job} is suspended; waiting for LSF to resume it")),
            Some(State::Unknown) => self.say(format!("LSF has lost contact with {job}; waiting while it shows life")),
            _ => {}
        }
    }

    /// Asks about our job alone. Under its id there may be a stranger's by now.
    fn ask(&mut self) {
        if let Ok(row) = self.order.client.look_up(self.id) {
            let row = row.filter(|row| row.name.contains(self.submission.name.as_str()));
            self.judge.hear(clock::monotonic(), row.map(|row| row.state));
        }
    }

    fn pulse(&self) -> Pulse {
        match &self.runner {
            None => Pulse::NotStarted,
            Some((start, _)) if self.ended.is_some() || start.runner.life() == Life::Gone => Pulse::Stopped,
            Some((_, lease)) if matches!(lease.sign(), Sign::Lapsed | Sign::Gone) => Pulse::Stopped,
            Some(_) => Pulse::Beating,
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
                log::warn!("LSF has started job {} over, on {}", self.id, start.runner.host);
            }
            self.id = start.job.parse().unwrap_or(self.id);
            let lease = self.submission.record().watch(&start.lease);
            (self.run, self.runner, self.ended, self.relay) = (run, Some((start, lease)), None, Relay::default());
            (self.last_news, self.direct_asks) = (now, 0);
            self.judge.hear(now, Some(State::Running));
            return self.read(now);
        }
        // Whether the runner lives matters only when LSF does not vouch for it.
        let is_doubtful = !matches!(self.judge.state(now).0, Some(State::Running | State::Suspended));
        if let Some((_, lease)) = self.runner.as_mut().filter(|_| is_doubtful && now >= self.next_look) {
            let _ = lease.look();
            self.next_look = now + lease.interval();
        }
        Ok(())
    }

    fn step(&mut self) -> Option<End> {
        let (now, record) = (clock::monotonic(), self.submission.record());
        match self.read(now) {
            Err(why) if why.kind() == io::ErrorKind::BrokenPipe => return Some(End::Exit(Exit::Signal(SIGPIPE))),
            Err(why) => {
                return Some(End::Failed(Error::new(Exit::Io, format!("cannot write the job's output: {why}"))));
            }
            Ok(()) => {}
        }
        if let Some((end, since)) = self.ended.clone().filter(|(end, _)| end.interrupted.is_none()) {
            return self.finished(&end, now - since);
        }
        if let Some(signal) = signal::received() {
            return (self.pulse() != Pulse::Beating).then_some(End::Exit(Exit::Signal(signal)));
        }
        if matches!(record.stopped(), Some(Reason::Cancelled | Reason::Aborted)) {
            let words = format!("the build was cancelled, so orphan-reaper has ended {}", self.job());
            return Some(End::Failed(Error::new(Exit::Cancelled, words)));
        }
        if self.submission.owned.is_lost() {
            let words = format!("our lease in {:?} was revoked, so {} is stopped", record.path(), self.job());
            let hint = "this machine was frozen or cut off from the storage for longer than SHARDYARD_LEASE";
            return Some(End::Failed(Error::new(Exit::LeaseLost, words).hint(hint)));
        }
        if let Some((end, since)) = self.ended.clone() {
            return self.interrupted(&end, now - since);
        }
        match self.judge.verdict(now, self.pulse()) {
            Verdict::Wait | Verdict::Ask => None,
            Verdict::PendedTooLong => {
                let limit = units::show_duration(self.order.options.max_pending);
                let reason = self.order.client.pending_reasons(&[self.id]).remove(&self.id);
                let words =
                    format!("job {} has not started in {limit}: {}", self.id, reason.unwrap_or("no reason".into()));
                Some(End::Failed(Error::new(Exit::Busy, words).hint("ask for less, or raise --max-pending")))
            }
            Verdict::Over => self.silent_end(),
        }
    }

    /// The command ended by itself.
    fn finished(&self, end: &jobs::End, since: Duration) -> Option<End> {
        if self.relay.shown.iter().zip(end.lengths).any(|(&shown, length)| shown < length) {
            let words = format!("the output of {} is incomplete in {:?}", self.job(), self.submission.record().path());
            return (since > self.order.options.lease).then(|| End::Failed(Error::new(Exit::Io, words)));
        }
        let exit = job::exit_of(end);
        Some(match &end.outcome {
            Outcome::Error { message, .. } => End::Failed(Error::new(exit, message)),
            Outcome::UnfitHost(why) => End::Lost(unfit(self.id, why)),
            // At a memory limit the kernel may kill the command alone.
            _ if exit.code() == Exit::Signal(signal::KILL).code() => {
                thread::sleep(SETTLE);
                match self.order.client.ending(self.id).cause {
                    Some(Cause::Killed(why)) => End::Failed(self.killed(exit, Some(why))),
                    _ => End::Exit(exit),
                }
            }
            _ => End::Exit(exit),
        })
    }

    /// A signal stopped the job. LSF knows why, once it has caught up, and may start it again.
    fn interrupted(&mut self, end: &jobs::End, since: Duration) -> Option<End> {
        let now = clock::monotonic();
        if self.direct_asks < 3 && since >= SETTLE.min(self.order.poll) * (1 << self.direct_asks) / 2 {
            self.direct_asks += 1;
            self.ask();
        }
        let is_requeued = match self.judge.state(now).0 {
            Some(State::Pending) => self.judge.verdict(now, Pulse::Stopped) == Verdict::Wait,
            Some(State::Running | State::Suspended) => since < self.order.poll * 2 + SETTLE * 5,
            _ => false,
        };
        (!is_requeued).then(|| match self.order.client.ending(self.id).cause {
            Some(Cause::HostFault(why)) => End::Lost(self.killed(job::exit_of(end), Some(why))),
            Some(Cause::Killed(why)) => End::Failed(self.killed(job::exit_of(end), Some(why))),
            None => End::Failed(self.killed(job::exit_of(end), None)),
        })
    }

    fn killed(&self, exit: Exit, why: Option<String>) -> Error {
        let why = why.unwrap_or_else(|| "it names no reason; a memory or run limit may have been reached".to_owned());
        Error::new(exit, format!("error: LSF killed {}: {why}", self.job()))
    }

    /// LSF has finished with the job, and the record has no result.
    fn silent_end(&mut self) -> Option<End> {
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
            return Some(End::Failed(unfit(self.id, &refusal.why)));
        }
        let state = self.judge.state(clock::monotonic()).0;
        let (mut error, may_retry) =
            judge::explain(&self.job(), state, has_started, &self.order.client.ending(self.id));
        if let Some(output) = logs::shell_output(record) {
            error.message.push_str(&format!("\n{output}"));
        }
        Some(if may_retry { End::Lost(error) } else { End::Failed(error) })
    }

    /// Leaves no job behind, and keeps the logs of one that failed.
    fn clear_up(&self, end: &End) {
        let (submission, record) = (self.submission, self.submission.record());
        let has_result = self.ended.as_ref().is_some_and(|(end, _)| end.interrupted.is_none());
        let is_over = has_result || self.judge.state(clock::monotonic()).0.is_some_and(State::is_over);
        let is_clean = is_over && !submission.in_doubt.load(SeqCst);
        if is_clean {
            // In this order: an open record with no lease is an orphan's.
            record.close().unwrap_or_else(|error| log::debug!("{error}"));
            submission.withdrawn.get_or_init(|| submission.owned.release());
        } else {
            withdraw::withdraw(self.order.client, submission);
        }
        match end {
            End::Exit(Exit::Done) => record.remove_logs(),
            End::Exit(_) => logs::keep(record, &self.id.to_string(), None),
            End::Lost(error) | End::Failed(error) => logs::keep(record, &self.id.to_string(), Some(error)),
        }
    }
}

fn unfit(id: JobId, why: &str) -> Error {
    Error::unavailable(format!("error: job {id} did not run: {why}"))
        .hint("work on storage that the cluster shares, or choose other hosts with --resource")
}
