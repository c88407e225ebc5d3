//! What an update has seen of one section of one build, on one commit.

use common::settings::BuildId;
use reports::fingerprint::Fingerprint;
use results::Outcome;

use super::branch::Branch;
use super::build::Mark;
use super::record::text_of;
use reports::keys::{KeyMap, Keys};

/// The fields that [`super::Build`] also has are described there.
#[derive(Clone, Debug)]
pub struct Observed {
    pub id: BuildId,
    pub branch: Branch,
    pub section: String,
    pub commit: Option<String>,
    pub started: u64,
    pub seconds: f64,
    pub passed: Option<bool>,
    pub seeds: Option<String>,
    /// Whether `passed` is the verdict on the whole build, and not only on the tests here.
    pub has_whole_verdict: bool,
    pub(super) tests: KeyMap<Tries>,
    pub(super) causes: Keys,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Tries {
    /// Its causes are numbered in [`Observed::causes`].
    pub mark: Option<Mark>,
    /// Of its last pass, or else of its last failure.
    pub seconds: Option<f64>,
    pub failed_seconds: f64,
}

impl Observed {
    pub fn new(id: BuildId, branch: Branch, section: &str, commit: Option<&str>) -> Self {
        Self {
            id,
            branch,
            section: section.to_owned(),
            commit: commit.map(str::to_owned),
            started: 0,
            seconds: 0.0,
            passed: None,
            seeds: None,
            has_whole_verdict: false,
            tests: KeyMap::default(),
            causes: Keys::default(),
        }
    }

    /// One more try of `id`. A pass that took no time of this build has no `seconds`.
    pub fn pass(&mut self, id: &str, seconds: Option<f64>) -> &mut Self {
        self.add(id, Mark::default(), seconds)
    }

    pub fn skip(&mut self, id: &str) -> &mut Self {
        self.add(id, Mark { outcome: Outcome::Skipped, ..Mark::default() }, None)
    }

    pub fn fail(
        &mut self,
        id: &str,
        seconds: Option<f64>,
        seed: Option<u32>,
        cause: &str,
        fingerprint: Option<&Fingerprint>,
    ) -> &mut Self {
        let causes = self.causes.add(&text_of(cause, fingerprint)) as u32 + 1;
        self.add(id, Mark { outcome: Outcome::Failed, flaked: false, seed, causes }, seconds)
    }

    pub fn is_empty(&self) -> bool {
        self.tests.values.is_empty()
    }

    fn add(&mut self, id: &str, mark: Mark, seconds: Option<f64>) -> &mut Self {
        let tries = self.tests.entry(id);
        if mark.has_passed() || !tries.mark.is_some_and(Mark::has_passed) {
            tries.seconds = seconds.or(tries.seconds);
        }
        tries.failed_seconds += seconds.filter(|_| mark.has_failed()).unwrap_or(0.0);
        tries.mark = Some(tries.mark.map_or(mark, |earlier| earlier.with(mark)));
        self
    }
}
