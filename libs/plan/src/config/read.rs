//! From the text of `shardyard.toml` to a [`Config`] and every problem in it.

use std::collections::BTreeMap;

use common::names::Name;
use common::{Error, units};

use super::*;
use crate::expression::Expression;
use crate::glob::Globs;
use crate::rules::{self, DEFAULT_AUDIT, MOST_PATTERNS, MOST_SEEDS};
use common::toml_reader::{self, Fields, Problems, SyntaxError, Value};

pub const KEYS: &[&str] = &[
    "name",
    "trunk",
    "timings",
    "runner",
    "targets",
    "collect",
    "command",
    "exclude",
    "unstaged",
    "one_of",
    "generated",
    "min_free",
    "prepare",
    "excuse",
    "quarantine",
    "metric",
    "accept",
    "stage",
];
pub const STAGE_KEYS: &[&str] = &[
    "name",
    "step",
    "on_failure",
    "sets",
    "platform",
    "agent",
    "needs",
    "tags",
    "paths",
    "repeat",
    "shards",
    "workers",
    "runner",
    "targets",
    "collect",
    "command",
    "after",
    "cleanup",
    "timeout",
    "retries",
    "setup_seconds",
    "setups",
    "logs",
    "outputs",
    "metrics",
    "always",
    "handoff",
    "allow_empty",
    "test_timeout",
    "silence_timeout",
    "fail_patterns",
    "pass_patterns",
    "seeds",
    "memory",
    "order",
    "max_failures",
    "reuse",
    "inputs",
    "input_commands",
    "input_env",
    "audit",
    "ignore",
];
/// These choose or run tests, so a step cannot have them.
const TEST_KEYS: &[&str] = &[
    "tags",
    "paths",
    "repeat",
    "shards",
    "runner",
    "targets",
    "collect",
    "command",
    "setup_seconds",
    "setups",
    "order",
    "max_failures",
];
const MOST_STAGES: usize = 1_000;
/// For a tag filter or a pattern, which a message may have to show whole.
const LONGEST_EXPRESSION: usize = 4096;
const MOST_RETRIES: u32 = 100;
const MOST_FAILURES: u32 = 10_000;

/// The configuration as far as it can be read, and its problems in order of their lines. Plan only if there are none.
pub fn parse(text: &str, file: &str, runners: &[KnownRunner]) -> (Config, Vec<Error>) {
    let problems = Problems::new(file, text);
    let mut config = match problems.file.parse() {
        Ok(table) => read_top(&Fields::new(&table, KEYS, (STAGE_KEYS, "in a [[stage]]"), &problems), runners),
        Err(SyntaxError { line, message }) => {
            problems.add(line, format_args!("this is not valid TOML: {message}"), None);
            Config::default()
        }
    };
    config.file = file.to_owned();
    (config, problems.into_errors())
}

fn read_top(top: &Fields, runners: &[KnownRunner]) -> Config {
    let source = read_source(top, &Source::default(), runners);
    let tables = top.read("stage", |value| match toml_reader::items(value, "tables that each start with [[stage]]")? {
        tables if tables.len() > MOST_STAGES => Err(format!("more than the limit of {MOST_STAGES} stages")),
        tables => Ok(tables),
    });
    let mut stages: Vec<_> =
        tables.unwrap_or_default().iter().filter_map(|it| read_stage(it, &source, runners, top.problems)).collect();
    needs::link(&mut stages, top.problems);
    let min_free_at = top.read("min_free", |value| Ok(sizes_by_path(value, top.problems))).flatten();
    Config {
        file: String::new(),
        name: top.parsed("name"),
        trunk: top.parsed("trunk"),
        timings: top.parsed("timings"),
        source,
        exclude: top.list("exclude"),
        unstaged: top.read("unstaged", filter).map(|(filter, _)| filter),
        one_of: top.read("one_of", one_of).unwrap_or_default(),
        generated: top.list("generated"),
        min_free: min_free_at.is_none().then(|| top.quantity("min_free", units::parse_size)).flatten(),
        min_free_at: min_free_at.unwrap_or_default(),
        prepare: top.parsed("prepare"),
        excuses: Policy {
            excuse: top.list("excuse"),
            quarantine: top.read("quarantine", expressions).unwrap_or_default(),
        },
        metrics: super::metrics::read(top),
        stages,
    }
}

fn can_collect(runner: Option<&str>, runners: &[KnownRunner]) -> bool {
    KnownRunner::named(runner, runners).is_some_and(|runner| runner.can_collect)
}

fn read_source(table: &Fields, top: &Source, runners: &[KnownRunner]) -> Source {
    let runner = table.read("runner", |value| match toml_reader::parsed::<String>(value)?.as_str() {
        "none" => Ok(None),
        name => {
            choose(name, &runners.iter().map(|it| (it.name, ())).collect::<Vec<_>>()).map(|()| Some(name.to_owned()))
        }
    });
    // The top's targets and command are in the words of the top's runner. Its `collect` suits any that cannot collect.
    let same_runner = top.runner.is_none() || runner.as_ref().is_none_or(|runner| *runner == top.runner);
    let runner = runner.unwrap_or_else(|| top.runner.clone());
    let inherits_collect = !can_collect(runner.as_deref(), runners) || (same_runner && !table.has("targets"));
    Source {
        runner,
        targets: table
            .read("targets", toml_reader::list)
            .or_else(|| same_runner.then(|| top.targets.clone()))
            .unwrap_or_default(),
        collect: table.parsed("collect").or_else(|| top.collect.clone().filter(|_| inherits_collect)),
        command: table.parsed("command").or_else(|| top.command.clone().filter(|_| same_runner)),
    }
}

fn read_stage(value: &Value, top: &Source, runners: &[KnownRunner], problems: &Problems) -> Option<StageConfig> {
    let line = problems.line(value.span().start);
    let Some(table) = value.get_ref().as_table() else {
        problems.add(line, toml_reader::expected("a [[stage]] table", value), None);
        return None;
    };
    let table = Fields::new(table, STAGE_KEYS, (KEYS, "above the first [[stage]]"), problems);
    if !table.has("name") {
        problems.add(line, "this stage has no name", Some(r#"add one, like name = "unit""#.to_owned()));
    }
    for key in TEST_KEYS.iter().filter(|key| table.has("step") && table.has(key)) {
        let hint = format!("remove {key}, or move the step to a stage of its own");
        problems.add(table.line_of(key)?, format_args!("a step has no tests, so it cannot have {key}"), Some(hint));
    }
    let name: Option<Name> = table.parsed("name");
    let source = read_source(&table, top, runners);
    let other_runner =
        top.runner.is_some() && source.runner != top.runner && can_collect(source.runner.as_deref(), runners);
    let seconds = |key| table.quantity(key, units::parse_duration).map(|duration| duration.as_secs_f64());
    let fail_patterns = table.read("fail_patterns", regular_expressions);
    let (reuse, is_reusing) = (read_reuse(&table), table.flag("reuse"));
    let recipe = Recipe {
        name: name.clone().unwrap_or_else(|| super::name("unnamed")),
        platform: table.parsed("platform").unwrap_or_else(|| super::name(DEFAULT_PLATFORM)),
        agent: table.parsed("agent"),
        needs: distinct(table.list("needs")),
        step: table.parsed("step"),
        source,
        repeat: table.flag("repeat"),
        workers: table.read("workers", |value| toml_reader::number(value, 1, MOST_WORKERS)).unwrap_or(1),
        after: table.parsed("after"),
        cleanup: table.parsed("cleanup"),
        timeout_seconds: seconds("timeout"),
        retries: table.read("retries", |value| toml_reader::number(value, 0, MOST_RETRIES)).unwrap_or(0),
        on_failure: table.parsed("on_failure").unwrap_or_default(),
        setup_seconds: seconds("setup_seconds").unwrap_or(0.0).min(1e7),
        logs: table.read("logs", patterns).unwrap_or_default(),
        handoff: table.read("handoff", |value| handoff(value, problems)),
        rules: TestRules {
            timeout_seconds: table.quantity("test_timeout", rules::parse_timeout),
            silence_seconds: table.quantity("silence_timeout", rules::parse_timeout),
            ignores_simulator_errors: fail_patterns.as_ref().is_some_and(Vec::is_empty),
            fail_patterns: fail_patterns.unwrap_or_default(),
            pass_patterns: table.read("pass_patterns", regular_expressions).unwrap_or_default(),
            seeds: table.read("seeds", |value| toml_reader::number(value, 1, MOST_SEEDS)),
            memory: table.quantity("memory", rules::parse_memory_budget),
        },
        order: table.parsed("order").unwrap_or_default(),
        max_failures: table.read("max_failures", |value| toml_reader::number(value, 1, MOST_FAILURES)),
        reuse: is_reusing.then(|| reuse.clone()),
        outputs: table.read("outputs", outputs).unwrap_or_default(),
        always: table.flag("always"),
        gathers_from: Vec::new(),
        metrics: table.read("metrics", patterns).unwrap_or_default(),
        properties: Vec::new(),
    };
    if recipe.step.is_some() && recipe.feeds_by_tag() {
        let hint = "remove by_tag, or give each board a stage";
        problems.add(table.line_of("handoff")?, "handoff: a step has no tests, so it has no tags", Some(hint.into()));
    }
    if recipe.timeout_seconds == Some(0.0) {
        problems.add(table.line_of("timeout")?, "timeout: it is zero; leave the key out for no limit", None);
    }
    let stage = StageConfig {
        recipe,
        line,
        key_lines: STAGE_KEYS.iter().filter_map(|&key| Some((key, table.line_of(key)?))).collect(),
        sets: table.list("sets"),
        tags: table.read("tags", filter),
        paths: table.read("paths", patterns).unwrap_or_default(),
        shards: table.read("shards", |value| match value.get_ref().as_str() {
            Some("auto") => Ok(Shards::Auto),
            _ => toml_reader::number(value, 1, MOST_SHARDS).map(Shards::Fixed).map_err(|why| why + r#", or "auto""#),
        }),
        setups: table.list("setups"),
        allow_empty: table.flag("allow_empty"),
        collects_its_own: table.has("collect") || table.has("targets") || other_runner,
        may_reuse: (is_reusing || !table.has("reuse")).then_some(reuse),
    };
    name.map(|_| stage)
}

/// The keys are checked also when reuse is off.
fn read_reuse(table: &Fields) -> ReuseRules {
    ReuseRules {
        inputs: table.read("inputs", patterns).unwrap_or_default(),
        input_commands: table.list("input_commands"),
        input_env: table.read("input_env", variable_names).unwrap_or_default(),
        audit: table.read("audit", share).unwrap_or(DEFAULT_AUDIT),
        ignore: table.read("ignore", |value| ignore(value, table.problems)).unwrap_or_default(),
        keeps_files: false,
    }
}

fn ignore(value: &Value, problems: &Problems) -> Result<rules::Ignore, String> {
    const FORM: &str = r#"a table, like { paths = ["~/.tool/**"], hosts = ["licences.example"], env = ["DISPLAY"] }"#;
    let table = value.get_ref().as_table().ok_or_else(|| toml_reader::expected(FORM, value))?;
    let table = Fields::new(table, &["paths", "hosts", "env"], (&[], ""), problems);
    let [paths, env] = ["paths", "env"].map(|key| table.read(key, patterns).unwrap_or_default());
    Ok(rules::Ignore { paths, hosts: table.list("hosts"), env })
}

fn variable_names(value: &Value) -> Result<Vec<String>, String> {
    let names: Vec<String> = toml_reader::list(value)?;
    let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    match names.iter().find(|name| !is_name(name)) {
        Some(name) => Err(format!("{name:?} is not a variable's name; write it like \"SIM\"")),
        None => Ok(names),
    }
}

fn share(value: &Value) -> Result<f64, String> {
    let share = toml_reader::finite(value).filter(|share| (0.0..=1.0).contains(share));
    share.ok_or_else(|| toml_reader::expected("a number from 0 to 1, like 0.05", value))
}

fn check_length(expression: &str) -> Result<(), String> {
    match expression.len() {
        ..=LONGEST_EXPRESSION => Ok(()),
        _ => Err(format!("longer than the limit of {LONGEST_EXPRESSION} bytes")),
    }
}

fn filter(value: &Value) -> Result<(Filter, String), String> {
    let text: String = toml_reader::parsed(value)?;
    check_length(&text)?;
    match Filter::parse(&text) {
        Ok(filter) => Ok((filter, text)),
        Err(mistake) => {
            let (shown, indent) = (text.replace(char::is_whitespace, " "), " ".repeat(mistake.column - 1));
            Err(format!("column {}: {}\n    {shown}\n    {indent}^", mistake.column, mistake.message))
        }
    }
}

fn expressions(value: &Value) -> Result<Vec<String>, String> {
    let expressions: Vec<String> = toml_reader::list(value)?;
    expressions.iter().try_for_each(|expression| check_length(expression)).map(|()| expressions)
}

fn patterns(value: &Value) -> Result<Vec<String>, String> {
    let patterns = expressions(value)?;
    Globs::for_names(&patterns).map(|_| patterns)
}

/// A pattern that starts with a variable is checked where it is expanded.
fn outputs(value: &Value) -> Result<Vec<String>, String> {
    let patterns = patterns(value)?;
    let mut known = patterns.iter().filter(|pattern| !pattern.starts_with('$'));
    known.try_for_each(|pattern| rules::check_output(pattern)).map(|()| patterns.clone())
}

/// `None` unless `value` is a table.
fn sizes_by_path(value: &Value, problems: &Problems) -> Option<BTreeMap<String, u64>> {
    let table = value.get_ref().as_table()?;
    let paths: Vec<&str> = table.keys().map(|key| &**key.get_ref()).collect();
    let sizes = Fields::new(table, &paths, (&[], ""), problems);
    Some(paths.iter().filter_map(|&path| Some((path.to_owned(), sizes.quantity(path, units::parse_size)?))).collect())
}

fn regular_expressions(value: &Value) -> Result<Vec<String>, String> {
    let patterns = expressions(value)?;
    if patterns.len() > MOST_PATTERNS {
        return Err(format!("more than the limit of {MOST_PATTERNS} patterns"));
    }
    for pattern in &patterns {
        Expression::new(pattern).map_err(|why| format!("{pattern:?} is not a regular expression: {why}"))?;
    }
    Ok(patterns)
}

fn one_of(value: &Value) -> Result<Vec<Vec<String>>, String> {
    const FORM: &str = r#"a list of lists, like [["cw340", "sim"]]"#;
    let list = |inner| toml_reader::items(inner, FORM).and_then(|_| toml_reader::list(inner));
    let lists: Vec<Vec<String>> = toml_reader::items(value, FORM)?.iter().map(list).collect::<Result<_, _>>()?;
    let mut all = lists.concat();
    all.sort();
    match all.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(format!("{:?} is named twice; an environment belongs to one list", pair[0])),
        None => Ok(lists),
    }
}

fn handoff(value: &Value, problems: &Problems) -> Result<Handoff, String> {
    const FORM: &str = r#"a table, like { kind = "full", boards = ["U250"] }"#;
    let table = value.get_ref().as_table().ok_or_else(|| toml_reader::expected(FORM, value))?;
    let table = Fields::new(table, &["kind", "boards", "by_tag"], (&[], ""), problems);
    let kind = table.parsed::<Name>("kind").map_or_else(|| "default".to_owned(), |kind| kind.to_string());
    let boards = table.read("boards", toml_reader::list::<Name>);
    if !table.has("boards") || boards.as_ref().is_some_and(Vec::is_empty) {
        return Err(format!("it names no boards; expected {FORM}"));
    }
    Ok(Handoff { kind, boards: boards.iter().flatten().map(Name::to_string).collect(), by_tag: table.flag("by_tag") })
}
