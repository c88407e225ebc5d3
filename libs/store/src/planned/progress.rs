//! The record of how far a build and its shards have come, and asking `shard-plan progress` for it.
//!
//! The record is made afresh for each question and is never stored. A stored one could be outdated by a later run, a rerun,
//! a cancellation or one directory copied over another, and only reading the results again would show that.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use common::names::Name;
use common::revision::Revision;
use common::versioned::{self, Format};
use common::{Error, Exit, Result};
use plan::Feeder;
use serde::{Deserialize, Serialize};
use sys::child::Spec;

use super::PLANS;
use crate::record;

const PROGRAM: &str = "shard-plan";
/// Enough for the results of millions of tests on slow storage.
const PATIENCE: Duration = Duration::from_secs(3600);

/// How far a planned build has come, for those who publish and prune.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FeedProgress {
    pub has_ended: bool,
    pub feeds: Vec<Feed>,
    /// The stages that feed a package, and that no plan of the build has.
    pub unplanned: Vec<Feeder>,
    pub stage_of_run: BTreeMap<String, Name>,
    /// The runs and sessions whose output does not count, since others have done their work again; and those that were
    /// set aside.
    pub replaced: Vec<String>,
}

/// A shard that has work. Any may stage files, whatever the plan says.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Feed {
    pub stage: Name,
    pub shard: String,
    /// The kinds and boards of its stage's `handoff`.
    pub named: Vec<(Name, Name)>,
    /// Those boards, without the ones for which `by_tag` says that it has nothing.
    pub own_boards: Vec<Name>,
    pub passed: bool,
    /// Its unended run, if that may publish what it has staged: a step or an `after`, in a stage with no `handoff`.
    pub publishing_run: Option<String>,
    /// The runs whose output counts: the shard's own, or the sessions that shared it.
    pub runs: Vec<String>,
    /// What those ran on.
    pub revisions: Vec<Revision>,
}

impl Feed {
    pub fn names(&self, kind: &Name, board: &Name) -> bool {
        self.named.iter().any(|named| (&named.0, &named.1) == (kind, board))
    }
}

/// What `shard-plan progress` prints.
#[derive(Serialize, Deserialize)]
pub struct Answer {
    /// `None` if nothing is planned, and after a failure.
    progress: Option<FeedProgress>,
    failure: Option<Failure>,
}

impl Format for Answer {
    const NAME: &'static str = "record of a build's progress";
    const VERSION: u32 = 1;
}

/// Why the build could not be read.
#[derive(Serialize, Deserialize)]
struct Failure {
    /// A file is damaged or of a later release, so every reader fails alike. Otherwise the storage failed this one.
    is_bad_input: bool,
    message: String,
    hint: Option<String>,
}

impl Answer {
    pub fn of(found: Result<Option<FeedProgress>>) -> Self {
        match found {
            Ok(progress) => Self { progress, failure: None },
            Err(Error { exit, message, hint, .. }) => {
                Self { progress: None, failure: Some(Failure { is_bad_input: exit == Exit::BadInput, message, hint }) }
            }
        }
    }

    fn into_result(self) -> Result<Option<FeedProgress>> {
        let Some(Failure { is_bad_input, message, hint }) = self.failure else { return Ok(self.progress) };
        Err(Error { hint, ..Error::new(if is_bad_input { Exit::BadInput } else { Exit::Io }, message) })
    }
}

/// The progress of the build in `build_dir`; `None` if nothing is planned.
pub fn ask(build_dir: &Path) -> Result<Option<FeedProgress>> {
    if record::visible_names(&build_dir.join(PLANS))?.is_empty() {
        return Ok(None);
    }
    // Never bad input, which would tell `prune` that no other reader can learn anything from this build either.
    let unanswered = |why| {
        Error::unavailable(format!("cannot tell how the build in {build_dir:?} ended: {why}"))
            .hint("put shard-plan, of the same release, beside this program or on PATH")
    };
    run_shard_plan(build_dir).map_err(unanswered)?.into_result()
}

fn run_shard_plan(build_dir: &Path) -> Result<Answer, String> {
    let program = sys::host::sibling(PROGRAM);
    // Unlike an argument, the variable may hold a path that is not UTF-8.
    let command = Spec::new(&program).arg("progress").env("SHARDYARD_BUILD_DIR", build_dir);
    let output = command.capture(PATIENCE).map_err(|why| format!("cannot run {program:?}: {why}"))?;
    versioned::decode(&output.stdout, &program).map_err(|_| {
        let said = String::from_utf8_lossy(&output.stderr);
        let said = said.lines().next().map(|line| format!(": {line}")).unwrap_or_default();
        format!("{program:?} gave no record that this release reads ({}){said}", output.status)
    })
}
