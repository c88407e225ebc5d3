//! The command that runs a failure again on a workstation.

use results::verdict::{ShardVerdict, TestVerdict};

use crate::table;

/// A longer chain is better run as its whole shard.
const LONGEST_CHAIN: usize = 20;

/// Shell text that runs `test`, after its predecessors in its group; or, given none, the step or the whole shard.
pub fn reproduce(shard: &ShardVerdict, test: Option<&TestVerdict>) -> String {
    let whole = || match &shard.recipe.step {
        Some(step) if step.trim().contains(['\n', ';', '|']) => common::shell::as_command(step),
        Some(step) => step.clone(),
        None => format!("shard-plan run {}", shard.name),
    };
    let Some(test) = test else { return whole() };
    let before = shard.tests.iter().map(|it| it.planned).take_while(|it| it.id != test.planned.id);
    let chain = before.filter(|it| it.group.is_some() && it.group == test.planned.group).chain([test.planned]);
    let chain: Vec<_> = chain.collect();
    let command = test.run.and_then(|it| it.run.command.as_deref()).or(shard.recipe.source.command.as_deref());
    let runner = table::of(&shard.recipe.source).ok().filter(|_| chain.len() <= LONGEST_CHAIN);
    runner
        .and_then(|runner| runner.reproduce(&chain, &shard.recipe.source, command.map(str::trim_end)))
        .unwrap_or_else(whole)
}
