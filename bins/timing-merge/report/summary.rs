//! All that a report says, before it has a format.

use std::ops::AddAssign;

use results::journal::State;
use results::verdict::Status;
use serde::Serialize;

use super::causes::Failures;
use super::leads::Attachment;
use super::timeline::Timeline;

/// How many of the longest tests are named.
const LONGEST: usize = 10;
/// And of those that have passed.
const MOST_PASSED: usize = 5000;

#[derive(Default)]
pub struct Summary {
    /// The build's name, if it is known.
    pub build: Option<String>,
    pub commit: Option<String>,
    pub branch: Option<String>,
    /// Whether its files differed from the commit's.
    pub is_edited: bool,
    /// Whether it is of `shard-plan test`.
    pub is_at_desk: bool,
    /// False if report files were judged, each of which then stands for a shard.
    pub is_build: bool,
    pub platforms: Vec<Platform>,
    pub shards: Vec<Shard>,
    pub agents: Vec<Agent>,
    pub cancellations: Vec<String>,
    pub failures: Failures,
    pub metrics: super::metrics::MetricsShown,
    pub flaky: Vec<Mention>,
    pub missing: Vec<Mention>,
    /// Stage by stage.
    pub reused: Vec<Reused>,
    /// Each with its stage.
    pub not_reused: Vec<(String, results::journal::NotReused)>,
    /// They failed on inputs that they had passed on.
    pub failed_audits: Vec<Mention>,
    /// They were failing before this build, and pass in it.
    pub mended: Vec<Mention>,
    /// The trunk runs them.
    pub newly_skipped: Vec<Mention>,
    /// They are in quarantine, and have long been passing.
    pub needless_quarantine: Vec<Mention>,
    /// What a runner knows of, but did not list. `shard` is the stage.
    pub unlisted: Vec<Mention>,
    /// The longest first.
    pub longest: Vec<(f64, String)>,
    /// Those that were killed first, and then the highest.
    pub peaks: Vec<Peak>,
    /// Every test, shard by shard, if the format needs them.
    pub tests: Option<Vec<Test>>,
    pub timeline: Option<Timeline>,
    /// The first of those that have passed or are reused.
    pub passed: Vec<Passed>,
    /// If there is to be a page: its files, and as [`super::forge::commit_pages`].
    pub attachments: Vec<Attachment>,
    pub commit_pages: Option<String>,
}

/// `tests` is `passed + failed + skipped + missing`. A flaky or reused test is among the passed, and an
/// excused one among the failed.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    pub tests: usize,
    pub passed: usize,
    pub failed: usize,
    pub excused: usize,
    pub skipped: usize,
    pub flaky: usize,
    pub reused: usize,
    /// They ran although they could have been reused.
    pub audited: usize,
    pub missing: usize,
    #[serde(skip)]
    pub test_seconds: f64,
}

#[derive(Serialize)]
pub struct Platform {
    pub name: String,
    pub status: Status,
    pub why: String,
    #[serde(flatten)]
    pub counts: Counts,
}

#[derive(Default, Serialize)]
pub struct Shard {
    pub name: String,
    pub stage: String,
    pub platform: String,
    pub status: Status,
    /// Why it did not pass, as the end of a sentence that starts with its name.
    pub why: String,
    /// `None` unless it is a shard of a build.
    #[serde(skip)]
    pub reason: Option<results::verdict::Reason>,
    pub predicted: Option<f64>,
    pub seconds: Option<f64>,
    /// Whether agents of `work` shared it, so that its own times mean nothing.
    #[serde(skip)]
    pub is_shared: bool,
    #[serde(skip)]
    pub has_ended: bool,
    /// How many times longer than its stage's usual shard it took, if that is worth saying.
    pub slow: Option<f64>,
    pub hosts: Vec<String>,
    /// Tests that have started and not ended.
    pub running: Vec<String>,
    #[serde(flatten)]
    pub counts: Counts,
}

/// One session of `shard-plan work`.
#[derive(Serialize)]
pub struct Agent {
    pub name: String,
    pub host: String,
    pub stage: String,
    pub state: results::verdict::SessionState,
    pub seconds: Option<f64>,
    pub claims: usize,
    pub coordination_seconds: Option<f64>,
    /// Those whose results are its.
    pub tests: Vec<String>,
}

#[derive(Serialize)]
pub struct Mention {
    pub id: String,
    pub shard: String,
    pub message: String,
}

pub struct Passed {
    pub id: String,
    pub shard: String,
    pub seconds: Option<f64>,
    pub remark: &'static str,
}

/// A test or a step that did not run, since it passed on the same inputs in `build`.
#[derive(Serialize)]
pub struct Reused {
    pub id: String,
    pub build: String,
    pub stage: String,
    pub platform: String,
    /// What it would have taken.
    pub seconds: f64,
    /// Otherwise a plan of version 2 has reused it, and no shard counts it.
    #[serde(skip)]
    pub is_in_a_shard: bool,
    /// It then has its stage's name, and is not counted among the tests.
    #[serde(skip)]
    pub is_step: bool,
}

/// What a test's last try did with memory.
#[derive(Serialize)]
pub struct Peak {
    pub id: String,
    pub shard: String,
    /// `None` if it was killed before it was measured.
    pub bytes: Option<u64>,
    pub out_of_memory: bool,
}

pub struct Test {
    /// Its place in [`Summary::shards`].
    pub shard: usize,
    pub classname: String,
    pub name: String,
    pub file: Option<String>,
    pub state: State,
    pub seconds: Option<f64>,
    pub peak_bytes: Option<u64>,
    pub message: String,
    pub detail: String,
}

impl Counts {
    pub fn add(&mut self, state: State, seconds: Option<f64>) {
        self.tests += 1;
        self.flaky += usize::from(state == State::Flaky);
        self.test_seconds += seconds.unwrap_or(0.0);
        *match state {
            State::Passed | State::Flaky => &mut self.passed,
            State::Failed => &mut self.failed,
            State::Skipped => &mut self.skipped,
            State::Missing => &mut self.missing,
        } += 1;
    }

    pub fn total<'a>(shards: impl IntoIterator<Item = &'a Shard>, reused: usize) -> Self {
        let mut total = Self { tests: reused, passed: reused, reused, ..Self::default() };
        shards.into_iter().for_each(|shard| total += shard.counts);
        total
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.tests += other.tests;
        self.passed += other.passed;
        self.failed += other.failed;
        self.excused += other.excused;
        self.skipped += other.skipped;
        self.flaky += other.flaky;
        self.reused += other.reused;
        self.audited += other.audited;
        self.missing += other.missing;
        self.test_seconds += other.test_seconds;
    }
}

impl Summary {
    pub fn new(lists_every_test: bool) -> Self {
        Self { tests: lists_every_test.then(Vec::new), ..Self::default() }
    }

    /// The worst of the platforms'. With none, nothing has been shown to pass.
    pub fn status(&self) -> Status {
        self.platforms.iter().map(|platform| platform.status).max().unwrap_or(Status::Unfinished)
    }

    pub fn counts(&self) -> Counts {
        Counts::total(&self.shards, self.reused.iter().filter(|it| !it.is_in_a_shard).count())
    }

    pub fn note_pass(&mut self, state: State, id: &str, shard: &str, seconds: Option<f64>, is_reused: bool) {
        let remark = match state {
            State::Passed if is_reused => "reused",
            State::Passed => "",
            State::Flaky => "flaky",
            _ => return,
        };
        if self.passed.len() < MOST_PASSED {
            self.passed.push(Passed { id: id.to_owned(), shard: shard.to_owned(), seconds, remark });
        }
    }

    pub fn note_time(&mut self, seconds: Option<f64>, id: impl FnOnce() -> String) {
        let least = self.longest.get(LONGEST - 1).map_or(0.0, |&(least, _)| least);
        if let Some(seconds) = seconds.filter(|&seconds| seconds > least) {
            self.longest.insert(self.longest.partition_point(|&(longer, _)| longer >= seconds), (seconds, id()));
            self.longest.truncate(LONGEST);
        }
    }
}
