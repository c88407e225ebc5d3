//! Which of a plan's stages and shards a command line means, and one status for many.

use common::{Error, Exit, Result, output};
use plan::config::Narrowing;
use plan::{Plan, Stage};

/// The stages that `--platform` and `--stage` leave. Unless `if_planned`, each must name something.
pub fn stages(plans: &[Plan], narrowing: Narrowing, if_planned: bool) -> Result<Vec<(&Plan, &Stage)>> {
    let stages = plan::stages_of(plans);
    let recipes: Vec<_> = stages.iter().map(|(_, stage)| &stage.recipe).collect();
    let left = if if_planned { narrowing.leaves(&recipes)? } else { narrowing.apply(&recipes)? };
    Ok(stages.into_iter().zip(left).filter(|(_, left)| *left).map(|(stage, _)| stage).collect())
}

/// A shard's plan, stage, and place there. A stage with one shard stands for it.
pub fn shard<'a>(plans: &'a [Plan], name: &str) -> Result<(&'a Plan, &'a Stage, usize)> {
    let stages = plan::stages_of(plans);
    let by_name = stages
        .iter()
        .find_map(|&(plan, stage)| Some((plan, stage, stage.shards.iter().position(|it| it.name == name)?)));
    let by_stage = || {
        stages.iter().find(|(_, it)| *it.recipe.name == *name && it.shards.len() == 1).map(|&(plan, it)| (plan, it, 0))
    };
    by_name.or_else(by_stage).ok_or_else(|| {
        let names: Vec<&str> = stages.iter().flat_map(|(_, stage)| &stage.shards).map(|it| &*it.name).collect();
        Error::usage(format!("the plan has no shard {name:?}"))
            .hint(format!("it has these:{}", output::some(&names, 20)))
    })
}

/// A failure says more than the cancellations that it has caused.
pub fn worst(exits: Vec<Exit>) -> Exit {
    let failure = exits.iter().find(|exit| !matches!(exit.code(), 0 | 80));
    failure.or_else(|| exits.iter().find(|exit| exit.code() != 0)).copied().unwrap_or(Exit::Done)
}
