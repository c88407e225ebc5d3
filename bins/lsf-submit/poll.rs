//! The slow check, for jobs that die without a word. All waiters of one user on one machine share one call.
//!
//! The machine's monotonic clock is cut into periods. Whoever first claims a period asks the scheduler and stores the
//! answer for the others. A claimant that dies costs them that one answer.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use common::versioned::Format;
use common::{Error, Result, digest, settings, units};
use scheduler::{Client, JobId, ListedJob, State};
use serde::{Deserialize, Serialize};
use store::Root;
use store::jobs::Polls;
use sys::{clock, host};

/// With the pending reasons in every second period, at most nine calls a minute.
const DEFAULT_PERIOD: Duration = Duration::from_secs(12);
/// Where no period can be claimed, as on a full disk, each waiter asks for itself once in so many.
const ALONE_EVERY: u64 = 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct Answer {
    /// On the machine's monotonic clock.
    pub asked: Duration,
    pub rows: Result<Vec<ListedJob>, String>,
    pub reasons: BTreeMap<JobId, String>,
    /// The period in which the reasons were asked for.
    reasons_period: u64,
}

impl Format for Answer {
    const NAME: &'static str = "answer from bjobs";
    const VERSION: u32 = 1;
}

pub fn period() -> Result<Duration> {
    match settings::parsed("SHARDYARD_LSF_POLL", units::parse_duration)?.unwrap_or(DEFAULT_PERIOD) {
        period if period < Duration::from_millis(100) => Err(Error::usage("SHARDYARD_LSF_POLL must be at least 0.1s")),
        period => Ok(period),
    }
}

/// Answers to questions that were asked from now on. They come from a thread, since the scheduler may hang.
pub fn answers(root: &Root, client: Client, period: Duration) -> Receiver<Answer> {
    let host::Machine { name, boot } = host::Machine::current();
    let description = client.scheduler.description();
    let cluster = settings::var(description.cluster_variable).unwrap_or_default();
    let key = digest::of(format!("{name} {boot} {} {period:?} {} {cluster}", host::uid(), description.key).as_bytes());
    let polls = Polls::new(root, &key[..32]);
    let (sender, receiver) = mpsc::channel();
    let mut heard = clock::monotonic();
    thread::spawn(move || {
        let number = |time: Duration| (time.as_nanos() / period.as_nanos()) as u64;
        // A short job is over before it asks anything.
        thread::sleep(period / 4);
        let (mut tried, mut answered) = (None, number(heard));
        loop {
            let now = number(clock::monotonic());
            if number(heard) < now || tried.is_none() {
                let mut answer = polls.read::<Answer>().filter(|answer| answer.asked <= clock::monotonic());
                let is_first_look = tried.replace(now) != Some(now);
                if is_first_look && polls.claim(now).unwrap_or(now >= answered + ALONE_EVERY) {
                    let own = answer.insert(ask(client, now, answer.clone()));
                    polls.write(own).unwrap_or_else(|error| log::debug!("{error}"));
                }
                if let Some(answer) = answer.filter(|answer| answer.asked > heard) {
                    (heard, answered) = (answer.asked, now);
                    if sender.send(answer).is_err() {
                        return;
                    }
                }
            }
            thread::sleep(period / 12);
        }
    });
    receiver
}

fn ask(client: Client, period: u64, earlier: Option<Answer>) -> Answer {
    let asked = clock::monotonic();
    let rows = client.list(None).map_err(|error| error.message);
    let pending: Vec<JobId> =
        rows.iter().flatten().filter(|row| row.state == State::Pending).map(|row| row.id).collect();
    let (mut reasons, mut reasons_period) = earlier.map(|old| (old.reasons, old.reasons_period)).unwrap_or_default();
    if !pending.is_empty() && period >= reasons_period + 2 {
        (reasons, reasons_period) = (client.pending_reasons(&pending), period);
    }
    Answer { asked, rows, reasons, reasons_period }
}
