//! What an update has seen of one section of one build, on one commit.

use common::settings::BuildId;
use reports::fingerprint::Fingerprint;
use results::Outcome;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::branch::Branch;
use super::build::{Change, Mark};
use super::record::{Texts, text_of};
use reports::keys::KeyMap;

/// The fields that [`super::Build`] also has are described there.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    #[serde(serialize_with = "write_tests", deserialize_with = "read_tests")]
    pub(super) tests: KeyMap<Tries>,
    pub(super) causes: Texts,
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
            causes: Texts::default(),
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
        let causes = self.causes.0.add(&text_of(cause, fingerprint)) as u32 + 1;
        self.add(id, Mark { outcome: Outcome::Failed, flaked: false, seed, causes }, seconds)
    }

    pub fn is_empty(&self) -> bool {
        self.tests.values.is_empty()
    }

    /// Whether it lists every cause that it refers to. One that was read and is not must not be learned.
    pub fn is_sound(&self) -> bool {
        self.tests.values.iter().filter_map(|it| it.mark).all(|mark| mark.causes as usize <= self.causes.0.len())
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

/// A test's id, its mark, and its two times.
type Row<Id> = (Id, Change, Option<f64>, f64);

fn write_tests<S: Serializer>(tests: &KeyMap<Tries>, out: S) -> Result<S::Ok, S::Error> {
    let mark = |tries: &Tries| Change { tests: 0..1, mark: tries.mark };
    out.collect_seq(tests.iter().map(|(id, it)| -> Row<&str> { (id, mark(it), it.seconds, it.failed_seconds) }))
}

fn read_tests<'de, D: Deserializer<'de>>(input: D) -> Result<KeyMap<Tries>, D::Error> {
    let mut tests = KeyMap::default();
    for (id, Change { mark, .. }, seconds, failed_seconds) in Vec::<Row<String>>::deserialize(input)? {
        *tests.entry(&id) = Tries { mark, seconds, failed_seconds };
    }
    Ok(tests)
}
