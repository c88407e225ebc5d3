//! The command that runs a failure again on a workstation.

use plan::Planned;
use plan::config::Source;
use results::verdict::{ShardVerdict, TestVerdict};

use crate::runner::Runner;
use crate::{bazel, ctest, each, gtest, nextest, pytest, vunit};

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
    if chain.len() > LONGEST_CHAIN {
        return whole();
    }
    runners_line(&chain, &shard.recipe.source, command.map(str::trim_end)).unwrap_or_else(whole)
}

/// [`Runner::reproduce`] of the runner that `source` names. Going through [`crate::table`] would link every method of
/// every runner, and so all the code that runs tests, into `timing-merge`.
fn runners_line(tests: &[&Planned], source: &Source, command: Option<&str>) -> Option<String> {
    match source.runner.as_deref()? {
        "pytest" => pytest::Pytest.reproduce(tests, source, command),
        "nextest" => nextest::Nextest.reproduce(tests, source, command),
        "bazel" => bazel::Bazel.reproduce(tests, source, command),
        "ctest" => ctest::Ctest.reproduce(tests, source, command),
        "gtest" => gtest::Gtest.reproduce(tests, source, command),
        "vunit" => vunit::Vunit.reproduce(tests, source, command),
        "each" => each::Each.reproduce(tests, source, command),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_runner_of_the_table_gives_its_own_line() {
        let test = Planned { id: "suite::case".into(), ..Planned::default() };
        for runner in crate::table::RUNNERS {
            let source = Source { runner: Some(runner.name().to_owned()), ..Source::default() };
            let expected = runner.reproduce(&[&test], &source, Some("./run"));
            assert_eq!(runners_line(&[&test], &source, Some("./run")), expected, "{}", runner.name());
        }
    }
}
