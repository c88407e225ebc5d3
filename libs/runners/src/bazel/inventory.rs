//! The tests that `bazel test` would run, with their tags from a query, and what else it would do.

use std::collections::{BTreeSet, HashMap, HashSet};

use common::exchange::Exchange;
use common::{Error, Result};
use plan::config::Source;
use plan::inventory::{Inclusion, Inventory, Test, Traits};
use plan::{LeftOut, variants};
use serde::Deserialize;

use super::choice::{self, Choice};
use super::spelling::{MANUAL, ONLY_BUILT, PROGRAM, option, plain};
use exec::program::{Program, listing};

/// Kinds of rule that build nothing of their own.
const DECLARATIONS: [&str; 9] = [
    "alias",
    "config_setting",
    "constraint_setting",
    "constraint_value",
    "filegroup",
    "platform",
    "test_suite",
    "toolchain",
    "toolchain_type",
];

#[derive(Deserialize)]
struct Target {
    rule: Rule,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    name: String,
    rule_class: String,
    #[serde(default)]
    attribute: Vec<Attribute>,
    #[serde(default)]
    rule_input: Vec<String>,
    #[serde(default)]
    rule_output: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attribute {
    name: String,
    #[serde(default)]
    string_list_value: Vec<String>,
}

impl Rule {
    fn list(&self, name: &str) -> &[String] {
        self.attribute.iter().find(|it| it.name == name).map_or(&[], |it| &it.string_list_value)
    }

    /// Bazel demands this ending of every rule for tests, and of no other.
    fn is_test(&self) -> bool {
        self.rule_class.ends_with("_test")
    }

    fn is_manual(&self) -> bool {
        self.list("tags").iter().any(|tag| tag == MANUAL)
    }

    /// Spells its labels as [`plain`] does.
    fn with_plain_labels(mut self) -> Self {
        let members =
            self.attribute.iter_mut().filter(|it| it.name == "tests").flat_map(|it| &mut it.string_list_value);
        for label in members.chain(&mut self.rule_input).chain(&mut self.rule_output).chain([&mut self.name]) {
            *label = plain(label).to_owned();
        }
        self
    }
}

pub fn collect(source: &Source, one_of: &[Vec<String>]) -> Result<Inventory> {
    let exchange = Exchange::here()?;
    let everything = source.targets.first().is_none_or(|first| first.starts_with('-')).then(|| "//...".to_owned());
    let patterns: Vec<String> = everything.into_iter().chain(source.targets.iter().cloned()).collect();
    let mut rules = query(source, &patterns, &exchange, None)?;
    let Some(choice) = choice::ask(source, &patterns, &exchange)? else {
        // A test that Bazel filters out will be missing, but one that it would add would go unnoticed.
        if let Some(Rule { name, .. }) = rules.iter().find(|rule| rule.is_test() && rule.is_manual()) {
            return Err(Error::bad_input(format!(
                "Bazel did not say whether it would run {name}, which is tagged {MANUAL}"
            ))
            .hint("let `command` pass --build_event_json_file on, and see the working directory"));
        }
        return Ok(Inventory { tests: tests_of(&rules, None, one_of), ..Inventory::default() });
    };
    // A query calls another repository by its apparent name, and events by its canonical one.
    if choice.labels.iter().any(|label| label.starts_with("@@")) {
        rules = query(source, &patterns, &exchange, Some("--consistent_labels"))?;
    }
    Ok(inventory(&rules, &choice, one_of))
}

/// The rules of `patterns`, in which a leading `-` takes away, and the members of their suites. Sorted.
fn query(source: &Source, patterns: &[String], exchange: &Exchange, flag: Option<&str>) -> Result<Vec<Rule>> {
    let term = |pattern: &String| match pattern.strip_prefix('-') {
        Some(pattern) => format!(" - \"{pattern}\" - tests(\"{pattern}\")"),
        None => format!(" + \"{pattern}\" + tests(\"{pattern}\")"),
    };
    let text = format!("kind(rule, set(){})", patterns.iter().map(term).collect::<String>());
    let mut args = vec![
        "query".into(),
        option("query_file", &exchange.write("query", text)?),
        "--output=streamed_jsonproto".into(),
        "--proto:output_rule_attrs=tags,tests".into(),
    ];
    args.extend(flag.map(Into::into));
    let printed =
        listing("Bazel's query", Program::of_source(source, PROGRAM).with(&args).leave_daemons(), exchange, &[])?;
    let targets = printed.lines().filter_map(|line| serde_json::from_str::<Target>(line).ok());
    let mut rules: Vec<Rule> = targets.map(|target| target.rule.with_plain_labels()).collect();
    rules.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(rules)
}

/// Tests tagged `manual` stay in it, so that the selection can say why they do not run.
fn inventory(rules: &[Rule], choice: &Choice, one_of: &[Vec<String>]) -> Inventory {
    let is_listed = |test: &Test| choice.labels.contains(&*test.id) || test.has_tag(MANUAL);
    let (mut tests, filtered): (Vec<Test>, Vec<Test>) =
        tests_of(rules, Some(&choice.labels), one_of).into_iter().partition(is_listed);
    let known: HashSet<Box<str>> = tests.iter().map(|test| test.id.clone()).collect();
    let unknown = choice.labels.iter().filter(|label| !known.contains(label.as_str()));
    tests.extend(unknown.map(|label| Test::new(label, Traits::default())));

    let by_filters = LeftOut {
        reason: match &choice.filters[..] {
            [] => "`bazel test` leaves it out".to_owned(),
            filters => format!("`bazel test` leaves it out, with {}", filters.join(" ")),
        },
        tests: filtered.into_iter().map(|test| test.id).collect(),
    };
    let not_built = LeftOut {
        reason: ONLY_BUILT.to_owned(),
        tests: if choice.builds_others { not_needed(rules, &choice.labels) } else { Vec::new() },
    };
    let unlisted = [by_filters, not_built].into_iter().filter(|it| !it.tests.is_empty()).collect();
    Inventory { tests, unlisted, ..Inventory::default() }
}

/// The rules that are no tests, and on which none of `tests` depends by way of `rules`.
fn not_needed(rules: &[Rule], tests: &BTreeSet<String>) -> Vec<Box<str>> {
    let mut makers: HashMap<&str, &Rule> = HashMap::new();
    for rule in rules {
        makers.extend(rule.rule_output.iter().chain([&rule.name]).map(|label| (label.as_str(), rule)));
    }
    let mut needed = HashSet::new();
    let mut pending: Vec<&String> = tests.iter().collect();
    while let Some(label) = pending.pop() {
        if let Some(rule) = makers.get(label.as_str()).filter(|rule| needed.insert(&rule.name)) {
            pending.extend(&rule.rule_input);
        }
    }
    let is_built = |rule: &&Rule| !rule.is_test() && !rule.is_manual() && !DECLARATIONS.contains(&&*rule.rule_class);
    rules
        .iter()
        .filter(is_built)
        .filter(|rule| !needed.contains(&rule.name))
        .map(|rule| rule.name.as_str().into())
        .collect()
}

/// A `test_suite` marks one test's variants only if it looks so: its members have different environments, and none has a
/// sibling by name outside it. Taking a plain collection of tests for variants would silently drop all but one.
fn tests_of(rules: &[Rule], chosen: Option<&BTreeSet<String>>, one_of: &[Vec<String>]) -> Vec<Test> {
    let suites = rules.iter().filter(|rule| rule.rule_class == "test_suite");
    let rules: Vec<&Rule> = rules.iter().filter(|rule| rule.is_test()).collect();
    let test = |rule: &Rule, suite| {
        let tags = rule.list("tags").to_vec();
        let is_named = rule.is_manual() && chosen.is_some_and(|labels| labels.contains(&rule.name));
        let inclusion = if is_named { Inclusion::Named } else { Inclusion::Always };
        Test::new(&rule.name, Traits { tags, suite, inclusion, ..Traits::default() })
    };
    let variant = |rule: &Rule| {
        let (list, rank) = variants::place(&test(rule, None), one_of)?;
        Some(((list, rank), variants::stem(&rule.name, &one_of[list][rank])))
    };
    let variants: HashMap<&str, _> = rules.iter().filter_map(|rule| Some((&*rule.name, variant(rule)?))).collect();
    let mut siblings: HashMap<&str, usize> = HashMap::new();
    variants.values().for_each(|(_, stem)| *siblings.entry(stem).or_default() += 1);

    let mut suite_of = HashMap::new();
    for suite in suites {
        let members: Vec<_> = suite.list("tests").iter().filter_map(|name| variants.get_key_value(&**name)).collect();
        let places: HashSet<_> = members.iter().map(|(_, (place, _))| place).collect();
        let stems: HashSet<&str> = members.iter().map(|(_, (_, stem))| &**stem).collect();
        let is_named_alike = members.iter().all(|(name, _)| name.starts_with(&suite.name));
        if is_named_alike
            && places.len() == members.len()
            && stems.iter().map(|stem| siblings[stem]).sum::<usize>() == members.len()
        {
            suite_of.extend(members.iter().map(|(name, _)| (**name, &suite.name)));
        }
    }
    rules.iter().map(|rule| test(rule, suite_of.get(&*rule.name).map(|&suite| suite.clone()))).collect()
}
