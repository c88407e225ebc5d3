//! The command that runs a failure again on a workstation.

use common::escape::shell;
use plan::config::Runner;

use super::{ShardVerdict, TestVerdict};

/// A longer chain is better run as its whole shard.
const LONGEST_CHAIN: usize = 20;

impl ShardVerdict<'_> {
    /// Shell text that runs `test`, after its predecessors in its group; or, given none, the step or the whole shard.
    pub fn reproduce(&self, test: Option<&TestVerdict>) -> String {
        let whole = || self.recipe.step.clone().unwrap_or_else(|| format!("shard-plan run {}", self.name));
        let Some(test) = test else { return whole() };
        let before = self.tests.iter().map(|it| it.planned).take_while(|it| it.id != test.planned.id);
        let chain = before.filter(|it| it.group.is_some() && it.group == test.planned.group).chain([test.planned]);
        let ids: Vec<&str> = chain.map(|it| &*it.id).collect();
        let command = test.run.and_then(|it| it.run.command.as_deref()).or(self.recipe.source.command.as_deref());
        let command = command.map(str::trim_end);
        let each =
            |word: &dyn Fn(&str) -> String, between| ids.iter().map(|id| word(id)).collect::<Vec<_>>().join(between);
        let words =
            each(&|id| shell(&if id.starts_with('-') { format!("./{id}") } else { id.to_owned() }).into_owned(), " ");
        match (self.recipe.source.runner, command) {
            _ if ids.len() > LONGEST_CHAIN => whole(),
            (Some(Runner::Pytest), _) => format!("{} {words}", command.unwrap_or("pytest")),
            (Some(Runner::Bazel), _) => format!("{} test {words}", command.unwrap_or("bazel")),
            (Some(Runner::Nextest), _) => {
                let filter = each(&plan::nextest::filter, " | ");
                format!("{} run -E {}", command.unwrap_or("cargo nextest"), shell(&filter))
            }
            (Some(Runner::Each), Some(command)) => {
                each(&|id| format!("SHARDYARD_TEST={} sh -c {}", shell(id), shell(command)), " && ")
            }
            (Some(Runner::Each) | None, _) => whole(),
        }
    }
}
