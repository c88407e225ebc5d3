//! The command that runs a failure again in another checkout, and gets the same verdict.
//!
//! It is the runner's own if that alone has judged the test, and needs nothing of us. Otherwise it is `shard-plan test`.

use common::escape::shell;
use plan::config::Source;
use plan::{Asked, Planned};
use reports::cause::Seed;
use results::verdict::{ShardVerdict, TestVerdict};
use serde_json::json;

use crate::pytest::results::COCOTB_SEEDS;
use crate::runner::Runner;
use crate::{bazel, ctest, each, gtest, nextest, pytest, vunit};

/// No line names more tests than this.
const MOST_NAMED: usize = 20;
/// A seed that VUnit or a simulator drew by itself. VUnit's driver reads it, and a user's command may.
const DRAWN_SEED: &str = "SHARDYARD_DRAWN_SEED";
/// A message with one of these is of a limit or a pattern, which only we apply.
const OUR_VERDICTS: [&str; 5] = ["timed out", "the timeout of", "was silent", "_patterns", "a simulator's error"];
/// These pass on their arguments and variables. Any other `command` may be a wrapper that does not.
const RUNNERS_PROGRAMS: [&str; 6] = ["python", "pytest", "cargo", "bazel", "bazelisk", "ctest"];

/// Shell text that runs `test`, with its group; or, given none, the shard's stage. `seed` is what its output has told.
pub fn reproduce(shard: &ShardVerdict, test: Option<&TestVerdict>, seed: Option<&Seed>) -> String {
    let (recipe, planned) = (shard.recipe, shard.tests.iter().map(|it| it.planned));
    let chain: Vec<&Planned> = match test.map(|it| it.planned) {
        Some(test) => {
            let before = planned.take_while(|it| it.id != test.id);
            before.filter(|it| it.group.is_some() && it.group == test.group).chain([test]).collect()
        }
        None => planned.collect(),
    };
    let run = test.and_then(|it| it.run).or(shard.runs.last().copied());
    let command = run.and_then(|it| it.run.command.as_ref()).or(recipe.source.command.as_ref());
    let given = command.filter(|it| recipe.step.is_none() && Some(*it) != recipe.source.command.as_ref());
    let command = command.map(|it| it.trim_end());
    let seed = seed.filter(|seed| !is_planned(seed, shard, test));
    let takes_given = |it: &&Asked| given.is_none() || !it.with_own_command.iter().any(|name| **name == *recipe.name);
    // Without it, `shard-plan test` would run something else.
    let asked = shard.plan.asked.as_ref().filter(takes_given);

    let wants_bare = |test: &&TestVerdict| {
        let passes_seed = seed.is_none_or(|seed| matches!(seed, Seed::Cocotb(_)));
        chain.len() <= MOST_NAMED && (asked.is_none() || (passes_seed && runner_suffices(shard, test, command)))
    };
    let bare = test.filter(wants_bare).and_then(|_| runners_line(&chain, &recipe.source, command));
    let mut variables = variables_of(seed);
    let listed = shard.stage.environment.iter().map(|(name, value)| (&**name, &**value));
    variables.extend(listed.filter(|&it| bare.is_some() || it != (pytest::HASH_SEED, pytest::USUAL_HASH_SEED)));
    let variables: String = variables.iter().map(|(name, value)| format!("{name}={} ", shell(value))).collect();
    let line = match bare {
        Some(bare) if variables.is_empty() || !bare.contains(['&', '(']) => variables + &bare,
        Some(bare) => format!("(export {}; {bare})", variables.trim_end()),
        None => {
            let inventory = shard.plan.asked.as_ref().and_then(|it| inventory(it, shard, &chain));
            let (pipe, file) = inventory.unzip();
            let words = words_of_test(shard, test.map(|it| it.planned), given, file);
            format!("{}{variables}shard-plan test {words}", pipe.unwrap_or_default())
        }
    };
    match shard.plan.prepare.as_deref().map(str::trim).filter(|it| !it.is_empty()) {
        None => line,
        Some(text) if text.contains(['\n', '#']) || text.ends_with([';', '&']) => {
            common::shell::as_command(&format!("{text}\n{line}"))
        }
        Some(text) => common::shell::as_command(&format!("{text}; {line}")),
    }
}

/// Whether `seed` follows from the test's planned one.
fn is_planned(seed: &Seed, shard: &ShardVerdict, test: Option<&TestVerdict>) -> bool {
    let planned = test.and_then(|it| it.planned.seed);
    let is_given_to_tool = matches!(shard.recipe.source.runner.as_deref(), Some("pytest" | "vunit"));
    (planned.is_some() && is_given_to_tool)
        || planned.iter().chain(&shard.stage.step_seeds).any(|it| it.to_string() == seed.digits())
}

fn variables_of(seed: Option<&Seed>) -> Vec<(&str, &str)> {
    match seed {
        None => Vec::new(),
        Some(Seed::Cocotb(digits)) => COCOTB_SEEDS.map(|name| (name, &**digits)).into(),
        Some(other) => vec![(DRAWN_SEED, other.digits())],
    }
}

/// The command of `each` never does: it is written for us, and may read any of our variables.
fn runner_suffices(shard: &ShardVerdict, test: &TestVerdict, command: Option<&str>) -> bool {
    let is_runners_own = |text: &str| {
        let program = text.split(' ').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        RUNNERS_PROGRAMS.contains(&program.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.'))
            && text.chars().all(|it| it.is_alphanumeric() || " _-+.,:=/".contains(it))
    };
    let (recipe, runner) = (shard.recipe, shard.recipe.source.runner.as_deref());
    let has_options = runner != Some("vunit") && recipe.source.targets.iter().any(|it| it.starts_with('-'));
    runner != Some("each")
        && command.is_none_or(is_runners_own)
        && recipe.needs.is_empty()
        && !has_options
        && shard.stage.environment.keys().all(|name| name == pytest::HASH_SEED)
        && !OUR_VERDICTS.iter().any(|words| test.message.contains(words))
}

/// What comes before the command, and the value of `--tests`. A CI job may have made the file, so the line brings its own
/// list, unless more counts than these `tests`.
fn inventory<'a>(asked: &'a Asked, shard: &ShardVerdict, tests: &[&Planned]) -> Option<(String, &'a str)> {
    let (file, stages) = asked.inventory.as_ref()?;
    let (is_served, has_needs) = (stages.iter().any(|it| **it == *shard.recipe.name), !shard.recipe.needs.is_empty());
    let is_short = is_served && (1..=MOST_NAMED).contains(&tests.len());
    if !is_short || ((asked.uses_tags || has_needs) && file != "-") {
        return (is_served || has_needs).then(|| (String::new(), &**file));
    }
    let line = |test: &&Planned| {
        let number = &test.id[test.test_id().len()..];
        let mut line = json!({
            "id": test.test_id(),
            "group": test.group.as_ref().map(|group| group.strip_suffix(number).unwrap_or(group)),
            "setup": test.setup,
            "timeout": test.timeout_seconds.map(|seconds| format!("{seconds}s")),
            "seeds": number.trim_start_matches('#').parse::<u32>().ok(),
        });
        line.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        shell(&line.to_string()).into_owned()
    };
    // Of one test's seeds, the last has the highest number.
    let is_last = |(at, test): &(usize, &&Planned)| tests[at + 1..].iter().all(|it| it.test_id() != test.test_id());
    let lines = Vec::from_iter(tests.iter().enumerate().filter(is_last).map(|(_, test)| line(test)));
    Some((format!("printf '%s\\n' {} | ", lines.join(" ")), "-"))
}

/// The arguments of `shard-plan test`. An earlier pass must not stand in, since the failure may be one of chance.
fn words_of_test(shard: &ShardVerdict, test: Option<&Planned>, given: Option<&String>, file: Option<&str>) -> String {
    let mut words = vec!["--no-reuse"];
    let asked = shard.plan.asked.as_ref();
    let options = asked.iter().flat_map(|it| &it.options).filter(|(name, _)| given.is_none() || name != "--command");
    words.extend(options.flat_map(|(name, value)| [&**name, value]));
    words.extend(given.into_iter().flat_map(|command| ["--command", command]));
    words.extend(file.into_iter().flat_map(|file| ["--tests", file]));
    let has_seeds = |stage: &plan::Stage| {
        !stage.step_seeds.is_empty() || stage.shards.iter().flat_map(|it| &it.tests).any(|it| it.seed.is_some())
    };
    let seeds_count = match test {
        _ if !shard.recipe.needs.is_empty() => shard.plan.stages.iter().any(has_seeds),
        Some(test) => test.seed.is_some(),
        None => has_seeds(shard.stage),
    };
    let seed = asked.filter(|_| seeds_count).map(|it| it.seed.to_string());
    words.extend(seed.iter().flat_map(|seed| ["--seed", seed]));
    words.extend(["--stage", &shard.recipe.name]);
    words.extend(test.filter(|it| it.id.starts_with('-') || &*it.id == "help").map(|_| "--"));
    words.extend(test.map(|it| &*it.id));
    Vec::from_iter(words.into_iter().map(shell)).join(" ")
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
