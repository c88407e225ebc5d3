//! What the records know of one test, for `why`.

use std::collections::BTreeSet;

use plan::{Plan, Stage};
use results::journal::Run;
use store::builds::BuildDir;
use store::record;

use crate::input::Kind;
use crate::record_dir::for_a_shard;
use crate::records::Record;

#[derive(Default)]
pub struct Explanation {
    /// The paths in the checkout that its newest pass read.
    pub inputs: BTreeSet<String>,
    /// Why it is not recorded.
    pub unseen: Option<String>,
}

/// `runs` are those of the stage in this build, whose trials `update` may not have recorded yet.
pub fn explain<'r>(
    build: &BuildDir,
    plan: &Plan,
    stage: &Stage,
    runs: impl Iterator<Item = &'r Run>,
    id: &str,
) -> Explanation {
    let Some((mut record, _)) = stage.recipe.reuse.as_ref().and_then(|_| for_a_shard(build, plan, stage)) else {
        return Explanation::default();
    };
    for trials in runs.filter_map(|run| record::read::<Record>(&build.trials_of(run)).ok()?).filter(Record::is_sound) {
        record.merge(&trials, &|own, _| own == id);
    }
    let pass = record.trials(id).iter().find(|trial| trial.has_passed);
    let inputs =
        pass.into_iter().flat_map(|it| record.table.inputs_of(&it.seen).chain(record.table.inputs_of(&it.declared)));
    Explanation {
        inputs: inputs.filter(|it| it.kind == Kind::Content && it.is_relative()).map(|it| it.name.clone()).collect(),
        unseen: record.unrecorded(id).map(|it| it.reason.to_string()),
    }
}
