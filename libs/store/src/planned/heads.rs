//! The fields that a plan has before its stages, which are quick to read however large it is.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use common::Result;
use common::revision::Revision;
use common::settings::BuildId;
use common::versioned::{self, Format};
use history::outcomes::Branch;
use plan::Plan;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::PLANS;
use crate::record;

/// The fields of a [`Plan`] that say what it was made for.
#[derive(Deserialize)]
struct Subject {
    // Every plan has the key, so a file without it is damaged.
    #[serde(deserialize_with = "Option::deserialize")]
    build: Option<BuildId>,
    #[serde(default)]
    revision: Revision,
    trunk: Option<String>,
}

impl Format for Subject {
    const NAME: &'static str = Plan::NAME;
    const VERSION: u32 = Plan::VERSION;
}

/// Each plan in `build_dir`, as if it had no stages. `None` in any doubt.
pub(crate) fn read<T: Format + DeserializeOwned>(build_dir: &Path) -> Option<Vec<T>> {
    const STAGES: &[u8] = b",\"stages\":";
    const LONGEST: usize = 4096;
    let plans = build_dir.join(PLANS);
    let head = |name: &String| {
        let (path, mut head) = (plans.join(name), Vec::with_capacity(LONGEST));
        File::open(&path).ok()?.take(LONGEST as u64).read_to_end(&mut head).ok()?;
        head.truncate(head.windows(STAGES.len()).position(|bytes| bytes == STAGES)?);
        head.extend(br#","stages":[],"left_out":[]}"#);
        versioned::decode(&head, &path).ok()
    };
    record::visible_names(&plans).ok()?.iter().map(head).collect()
}

/// The branch that was planned, and its configuration's `trunk`. With an `id`, another build's plan does not count.
pub fn branch(build_dir: &Path, id: Option<&BuildId>) -> Result<Option<(Branch, Option<String>)>> {
    let plans: Vec<Subject> = read(build_dir).map_or_else(|| record::read_all(&build_dir.join(PLANS)), Ok)?;
    let own = plans.into_iter().find(|plan| plan.build.as_ref().zip(id).is_none_or(|(build, id)| build == id));
    Ok(own.map(|plan| (Branch::of(&plan.revision), plan.trunk)))
}
