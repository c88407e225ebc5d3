//! What to keep: the defaults, then `retention.toml`, then the flags. Pure.

use std::collections::BTreeMap;
use std::time::Duration;

use common::toml_reader::{Table, TomlFile};
use common::{Error, Result, names, units};
use store::layout::Tree;

pub const DAY: Duration = Duration::from_secs(86_400);
const VERSION: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub keep: usize,
    pub age: Duration,
    pub max_size: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    pub rules: BTreeMap<Tree, Rule>,
    /// For the caches together.
    pub max_size: Option<u64>,
}

impl Default for Policy {
    fn default() -> Self {
        Self { rules: Tree::ALL.map(|tree| (tree, default_rule(tree))).into(), max_size: None }
    }
}

pub fn parse_keep(text: &str) -> Result<usize, String> {
    text.trim().parse().map_err(|_| format!("{text:?} is not a count: write a whole number from 0"))
}

/// Reads `30` and `0.5` as days, and `12h` as it says.
pub fn parse_days(text: &str) -> Result<Duration, String> {
    let read = match text.trim().parse::<f64>() {
        Ok(days) => Duration::try_from_secs_f64(days * DAY.as_secs_f64()).ok(),
        Err(_) => units::parse_duration(text).ok(),
    };
    read.ok_or_else(|| format!("{text:?} is not a number of days: write it like 30, 0.5 or 0"))
}

/// A bare number would be bytes, which hardly anybody means: 500 would empty the caches.
pub fn parse_size(text: &str) -> Result<u64, String> {
    match text.trim().parse::<f64>() {
        Ok(number) if number > 0.0 => Err(format!("{text} has no unit: write it like \"{text}G\" or \"{text}B\"")),
        _ => units::parse_size(text),
    }
}

fn default_rule(tree: Tree) -> Rule {
    let (keep, days) = match tree {
        Tree::Builds => (3, 2),
        Tree::Artifacts => (30, 30),
        Tree::Images => (3, 14),
        Tree::Cache | Tree::Agents | Tree::Reuse => (0, 30),
    };
    Rule { keep, age: days * DAY, max_size: None }
}

fn hint_for_unknown(key: &str, known: &[&str]) -> String {
    match names::nearest(key, known.iter().copied()) {
        Some(meant) => format!("did you mean {meant}?"),
        None => format!("the settings here are {}", known.join(", ")),
    }
}

fn read_rule(file: &TomlFile, tree: Tree, table: &Table, rule: &mut Rule) -> Result<()> {
    for (key, value) in table {
        match &**key.get_ref() {
            "keep" if tree.has_series() => rule.keep = file.read_as_flag("keep", value, parse_keep)?,
            "days" => rule.age = file.read_as_flag("days", value, parse_days)?,
            "max_size" if tree.is_cache() => rule.max_size = Some(file.read_as_flag("max_size", value, parse_size)?),
            other => {
                let known = [("keep", tree.has_series()), ("days", true), ("max_size", tree.is_cache())];
                let known: Vec<&str> = known.iter().filter(|(_, applies)| *applies).map(|(key, _)| *key).collect();
                return Err(file
                    .error_at(key, format!("{other:?} is not a setting here"))
                    .hint(hint_for_unknown(other, &known)));
            }
        }
    }
    Ok(())
}

impl Policy {
    /// Reads the text of the file `name`. Anything in it that we do not know is an error: it may have meant "keep".
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let file = TomlFile::new(name, text);
        let table = file.parse().map_err(|why| Error::at(name, why.line, why.message))?;
        // A write that failed leaves this, and the defaults may keep less than the lost policy would.
        if table.is_empty() {
            return Err(Error::bad_input(format!("{name} is empty")).hint("write the policy in it, or remove it"));
        }
        if let Some(value) = table.get("version")
            && file.read_as_flag("version", value, parse_keep)? > VERSION
        {
            let message = format!("this release reads policies up to version {VERSION}");
            return Err(file.error_at(value, message).hint("upgrade shardyard on this machine"));
        }
        let mut policy = Self::default();
        for (key, value) in &table {
            match (&**key.get_ref(), key.get_ref().parse::<Tree>(), value.get_ref().as_table()) {
                ("version", ..) => {}
                ("max_size", ..) => policy.max_size = Some(file.read_as_flag("max_size", value, parse_size)?),
                (_, Ok(tree), Some(table)) => {
                    read_rule(&file, tree, table, policy.rules.entry(tree).or_insert(default_rule(tree)))?
                }
                (_, Ok(tree), _) => {
                    return Err(file.error_at(key, format!("write [{tree}], and its settings below")));
                }
                (other @ ("keep" | "days"), ..) => {
                    return Err(file.error_at(key, format!("{other} belongs below a heading such as [artifacts]")));
                }
                (other, ..) => {
                    let known = [&Tree::ALL.map(Tree::name)[..], &["max_size", "version"]].concat();
                    return Err(file
                        .error_at(key, format!("{other:?} is not a setting here"))
                        .hint(hint_for_unknown(other, &known)));
                }
            }
        }
        Ok(policy)
    }

    /// Lets the flags override every tree's settings.
    pub fn with(mut self, keep: Option<usize>, age: Option<Duration>, max_size: Option<u64>) -> Self {
        for (tree, rule) in &mut self.rules {
            rule.keep = keep.filter(|_| tree.has_series()).unwrap_or(rule.keep);
            rule.age = age.unwrap_or(rule.age);
            rule.max_size = rule.max_size.filter(|_| max_size.is_none());
        }
        Self { max_size: max_size.or(self.max_size), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_changes_only_what_it_names() {
        let text = "version = 1\nmax_size = '2G'\n[artifacts]\nkeep = 1_000\n[cache]\ndays = 0.5\nmax_size = \"1K\"\n";
        let policy = Policy::parse("f", text).unwrap();
        assert_eq!(policy.rules[&Tree::Artifacts], Rule { keep: 1000, age: 30 * DAY, max_size: None });
        assert_eq!(policy.rules[&Tree::Cache], Rule { keep: 0, age: DAY / 2, max_size: Some(1024) });
        assert_eq!((policy.rules[&Tree::Builds], policy.max_size), (default_rule(Tree::Builds), Some(2 << 30)));
    }

    #[test]
    fn every_mistake_is_refused_with_its_line() {
        let below_a_heading = "kep = 1;keep = -1;keep = 1.5;keep = true;days = -0.1;days = nan;days = inf;days = [1];days = 2026-01-01;days =;max_size = 500;max_size = '-1G';[builds.x];[artefacts];[images]";
        let at_the_top = "keep = 1;cache = 3;version = 2;cache.keep = 1;builds.max_size = '1G';[[builds]]";
        let texts = below_a_heading.split(';').map(|line| format!("[images]\n{line}\n"));
        for text in texts.chain(at_the_top.split(';').map(|line| format!("\n{line}\n"))) {
            let error = Policy::parse("f", &text).expect_err(&text);
            assert!(error.message.starts_with("f:2: "), "{text}: {error}");
        }
    }
}
