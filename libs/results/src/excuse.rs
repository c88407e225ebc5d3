//! Whether a failure is excused. [`of_try`] alone decides, from the plan and the journal, so every machine agrees.

use plan::Stage;
use serde::Serialize;

use crate::Outcome;
use crate::journal::{Doubt, Finished};
use reports::cause;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Excuse {
    Known,
    Flaky,
    Quarantine,
}

/// Why this failed try of a test of `stage` is excused, if it is.
pub fn of_try(stage: &Stage, failure: &Finished) -> Option<Excuse> {
    let is_allowed = |_: &_| stage.recipe.allows_excuses() && crate::reuse::audited_from(stage, failure).is_none();
    let excusable = stage.excusable.get(&*failure.id).filter(is_allowed)?;
    match failure.doubt {
        Some(Doubt::RunnerEnded) => return None,
        _ if excusable.quarantined => return Some(Excuse::Quarantine),
        Some(Doubt::OtherCauses) => return None,
        None => {}
    }
    let fingerprint = failure.fingerprint.as_ref()?;
    let matching = [(Excuse::Known, &excusable.known), (Excuse::Flaky, &excusable.flaky)];
    let (excuse, _) = matching.into_iter().find(|(_, recorded)| recorded.contains(&fingerprint.0))?;
    // Two tests that only exit 1 print the same, and may have nothing in common.
    cause::causes(&failure.id, &failure.message, &failure.detail).iter().all(|it| it.says_something).then_some(excuse)
}

/// One test's tries in one round. It is excused only if every one that failed is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FailedTries {
    #[default]
    None,
    Excused(Excuse),
    NotExcused,
}

impl FailedTries {
    #[must_use]
    pub fn after(self, stage: &Stage, finished: &Finished) -> Self {
        if finished.outcome != Outcome::Failed || self == Self::NotExcused {
            return self;
        }
        of_try(stage, finished).map_or(Self::NotExcused, Self::Excused)
    }

    pub fn excuse(self) -> Option<Excuse> {
        if let Self::Excused(excuse) = self { Some(excuse) } else { None }
    }
}
