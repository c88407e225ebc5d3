//! What running a plan leaves in the build directory.
//!
//! A run has a record, which is written when it starts and again when it ends, and journals, which grow a line at a time
//! as tests end. The record's version is also its journals'.

use std::sync::Arc;

use common::names::Name;
use common::revision::Revision;
use common::settings::BuildId;
use common::versioned::Format;
use reports::metrics::Metrics;
use serde::{Deserialize, Serialize};

use crate::Outcome;
use reports::fingerprint::Fingerprint;

/// One go at a shard, or one agent's session on a stage's queue.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub platform: Name,
    pub stage: Name,
    /// `None` for a session.
    pub shard: Option<String>,
    /// The plan's digest.
    pub plan: String,
    /// The plan's build and revision.
    #[serde(default)]
    pub build: Option<BuildId>,
    #[serde(default)]
    pub plan_revision: Revision,
    /// What it ran on.
    #[serde(default)]
    pub revision: Revision,
    /// The CI system's job that ran it.
    #[serde(default)]
    pub job: Option<common::ci::Job>,
    /// 0, or the rerun's number.
    pub round: u32,
    pub attempt: u32,
    /// Above that of every run of this shard that it could see, so that no clock decides which run is the last.
    pub sequence: u32,
    pub host: String,
    pub workers: u32,
    /// The shell text that stood for the runner's program.
    pub command: Option<String>,
    /// Seconds since 1970, on its host.
    pub started: f64,
    /// If its stage gathers: the sorted ids of the runs of its needs that counted, and had ended, when it began.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gathered: Vec<String>,
    pub end: Option<End>,
}

impl Format for Run {
    const NAME: &'static str = "run record";
    const VERSION: u32 = 1;
}

impl Run {
    /// Its shard's name, or one of the session's own.
    pub fn name(&self) -> String {
        self.shard.clone().unwrap_or_else(|| format!("{}-{:.8}", self.stage, self.id))
    }

    /// What it ran on, if tracked files are known to have been that commit's.
    pub fn unedited_commit(&self) -> Option<&str> {
        let is_unedited = self.build.is_some() && !self.revision.has_edits && !self.plan_revision.has_edits;
        self.revision.commit.as_deref().filter(|_| is_unedited)
    }

    /// Of the runs of one shard in one round, the highest counts.
    pub fn rank(&self) -> (u32, u32, u64, &str) {
        (self.attempt, self.sequence, (self.started * 1e3) as u64, &self.id)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct End {
    pub seconds: f64,
    /// Whether every test that it had passed, was skipped or is excused, and nothing else went wrong.
    pub passed: bool,
    /// Why it was stopped from outside, if it was.
    pub cancelled: Option<String>,
    /// The time that a session spent on the queue, and not on tests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coordination_seconds: Option<f64>,
    /// Of a step: the highest of its tries and seeds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peak_bytes: Option<u64>,
    /// The commonest reasons, in a stage with `reuse`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_reused: Vec<NotReused>,
    /// Of a step with `reuse` or metrics: each try of its tasks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub results_of_step: Vec<Finished>,
}

impl End {
    /// The build that a step is reused from, if none of its tasks has run.
    pub fn step_reused_from(&self) -> Option<&str> {
        self.results_of_step.iter().map(|it| it.reused.as_deref()).collect::<Option<Vec<_>>>()?.pop()
    }
}

/// Why some tasks had to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NotReused {
    /// A clause, such as "the variable DISPLAY changed".
    pub why: String,
    /// The key of the stage that would mend it.
    pub remedy: Option<String>,
    /// They cannot be recorded, so they will run next time too.
    pub is_unseen: bool,
    pub tasks: usize,
}

impl std::fmt::Display for NotReused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.remedy.as_ref().filter(|_| self.is_unseen) {
            Some(remedy) => write!(f, "{}; if that is harmless, add {remedy}", self.why),
            None => f.write_str(&self.why),
        }
    }
}

/// A line of a journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(clippy::large_enum_variant, reason = "half of all entries are results, and a box for each would cost more")]
pub enum JournalEntry {
    Start(String),
    Result(Finished),
    /// Something failed outside any test. No later pass clears it.
    Problem(String),
    /// The runner ended early, as by a timeout. Running the tests that have no result makes up for it.
    Cut(String),
}

/// One try of one test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finished {
    pub id: String,
    pub outcome: Outcome,
    /// `None` if its time says nothing about the next run: it crashed, or came from a cache.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    /// When it started, in seconds since 1970, and on which worker, from 0; if the runner says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<u32>,
    /// The most memory that its processes held together, if the runner measures that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peak_bytes: Option<u64>,
    /// The kernel killed it, or a process of its, for lack of memory.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub out_of_memory: bool,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// A traceback, or the end of its output.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// Of a failure whose whole output was seen. With none, it is the same as no other failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Fingerprint>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<Doubt>,
    /// It did not run, since it passed on the same inputs in this build.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reused: Option<String>,
    /// It ran as an audit, and could have been reused from this build.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audit: Option<String>,
    /// In a stage with `reuse`, a clause that says why it had to run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_reused: Option<String>,
    #[serde(default, skip_serializing_if = "Metrics::is_empty")]
    pub metrics: Metrics,
    /// Why reports gave none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread_reports: Vec<String>,
    /// As its runner tells them. The run makes metrics of those that have a rule, and keeps no other.
    #[serde(default, skip_serializing)]
    pub properties: Vec<(String, String)>,
    /// All that it printed, if the runner tells that apart. The run keeps a failure's in a file of its own.
    #[serde(skip)]
    pub printed: Option<Arc<[u8]>>,
}

/// Why a result may not be the whole truth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Doubt {
    /// The test also crashed, or failed in a way that its fingerprint does not cover.
    OtherCauses,
    /// The runner ended before it had given the test's whole result. Of a skip: before it had started the test.
    RunnerEnded,
}

impl Finished {
    pub fn new(id: &str, outcome: Outcome, seconds: Option<f64>) -> Self {
        Self {
            id: id.to_owned(),
            outcome,
            seconds,
            started: None,
            worker: None,
            peak_bytes: None,
            out_of_memory: false,
            message: String::new(),
            detail: String::new(),
            fingerprint: None,
            doubt: None,
            reused: None,
            audit: None,
            not_reused: None,
            metrics: Metrics::new(),
            unread_reports: Vec::new(),
            properties: Vec::new(),
            printed: None,
        }
    }

    pub fn failed(id: &str, message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::new(id, Outcome::Failed, None) }
    }

    /// Whether it was skipped only because another test failed. Record it after that failure.
    pub fn is_left_out(&self) -> bool {
        self.outcome == Outcome::Skipped && self.doubt == Some(Doubt::RunnerEnded)
    }
}

impl JournalEntry {
    pub fn line(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).expect("an entry is JSON");
        line.push(b'\n');
        line
    }

    pub fn finished(&self) -> Option<&Finished> {
        if let Self::Result(finished) = self { Some(finished) } else { None }
    }

    pub fn problem(&self) -> Option<&str> {
        if let Self::Problem(problem) | Self::Cut(problem) = self { Some(problem) } else { None }
    }
}

/// A line that a crash tore says nothing, and so its test has no result.
pub fn entries(journal: &[u8]) -> impl Iterator<Item = JournalEntry> {
    journal.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
}

/// Where a test stands after its tries so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Missing,
    Skipped,
    Passed,
    /// It failed, and then passed.
    Flaky,
    Failed,
}

impl State {
    /// Only a pass clears a failure: a retry may be skipped for want of what its predecessor made.
    #[must_use]
    pub fn after(self, outcome: Outcome) -> Self {
        match (self, outcome) {
            (_, Outcome::Failed) => Self::Failed,
            (Self::Failed | Self::Flaky, Outcome::Passed) => Self::Flaky,
            (_, Outcome::Passed) => Self::Passed,
            (Self::Missing, Outcome::Skipped) => Self::Skipped,
            (state, Outcome::Skipped) => state,
        }
    }

    pub fn is_good(self) -> bool {
        !matches!(self, Self::Missing | Self::Failed)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cancellation {
    pub id: String,
    /// `None`: the whole build.
    pub platform: Option<Name>,
    pub reason: String,
    /// The shard whose failure it follows; for an agent of `work`, the stage.
    pub cause: Option<String>,
    /// Higher attempts go ahead.
    pub attempt: u32,
}

impl Format for Cancellation {
    const NAME: &'static str = "cancellation";
    const VERSION: u32 = 1;
}

impl Cancellation {
    /// Whether it stops the work of `platform` in `attempt`. Work of no platform is stopped only with the whole build.
    pub fn stops(&self, platform: Option<&str>, attempt: u32) -> bool {
        attempt <= self.attempt && self.platform.as_deref().is_none_or(|own| Some(own) == platform)
    }
}
