//! Each decision and what came of it, for people and as JSON.

use std::time::SystemTime;

use common::units::{show_duration, show_size};
use common::{Error, Result, output};
use serde::Serialize;
use store::Root;
use store::layout::Tree;

use crate::decide::{self, Decision, Item, Keep, Leftover, Remove, UNFINISHED_FOR, What};
use crate::policy::Policy;

pub struct Row {
    pub item: Item,
    pub decision: Decision,
    /// Why something that was to go is still there, whole or in part.
    pub failure: Option<Error>,
}

pub fn rows(decided: Vec<(Item, Decision)>) -> Vec<Row> {
    decided.into_iter().map(|(item, decision)| Row { item, decision, failure: None }).collect()
}

impl Row {
    pub fn goes(&self) -> bool {
        matches!(self.decision, Decision::Remove(_)) && self.failure.is_none()
    }

    /// A word that never changes, and a sentence.
    fn reason(&self) -> (&'static str, String) {
        let is_entry = matches!(self.item.what, What::Entry { .. });
        match &self.decision {
            Decision::Keep(Keep::InUse(by)) => ("in-use", format!("in use by {by}")),
            Decision::Keep(Keep::Changed) => ("in-use", "used just now".into()),
            Decision::Keep(Keep::Unrecognised) => ("unrecognised", "not recognised".into()),
            Decision::Keep(Keep::Elsewhere(path)) => {
                ("elsewhere", format!("{path:?} is a symbolic link or a mount point"))
            }
            Decision::Keep(Keep::Unreadable(why)) => ("unreadable", why.clone()),
            Decision::Keep(Keep::NewestPackage(slots)) => {
                let slots: Vec<String> = slots.iter().map(ToString::to_string).collect();
                ("newest-package", format!("has the newest package for {}", slots.join(", ")))
            }
            Decision::Keep(Keep::Unfinished) => {
                ("unfinished", format!("unfinished, so kept for {}", show_duration(UNFINISHED_FOR)))
            }
            Decision::Keep(Keep::AmongNewest(keep)) => ("among-newest", format!("among the newest {keep}")),
            Decision::Keep(Keep::Recent(age)) if is_entry => ("recent", format!("used within {}", show_duration(*age))),
            Decision::Keep(Keep::Recent(age)) => ("recent", format!("younger than {}", show_duration(*age))),
            Decision::Remove(Remove::Expired { keep, age }) => {
                let outside = if *keep > 0 { format!("outside the newest {keep}, and ") } else { String::new() };
                (
                    "expired",
                    format!(
                        "{outside}{} {}",
                        if is_entry { "not used for" } else { "older than" },
                        show_duration(*age)
                    ),
                )
            }
            Decision::Remove(Remove::OverSize(limit)) => {
                ("over-size", format!("least recently used, to fit {}", show_size(*limit)))
            }
            Decision::Remove(Remove::Temporary) => ("temporary", "left by a writer that did not finish".into()),
            Decision::Remove(Remove::Leftover(Leftover::Trash)) => ("trash", "left by an earlier prune".into()),
            Decision::Remove(Remove::Leftover(Leftover::Link)) => ("link", "its build is gone".into()),
            Decision::Remove(Remove::Leftover(Leftover::Lock)) => {
                ("dead-lock", "the lock of something that is gone".into())
            }
            Decision::Remove(Remove::JobRecord) => ("finished-job", "the record of a job that has ended".into()),
        }
    }

    fn action(&self) -> &'static str {
        match self.decision {
            _ if self.failure.is_some() => "failed",
            Decision::Keep(_) => "keep",
            Decision::Remove(_) => "remove",
        }
    }
}

pub struct Report<'a> {
    pub root: &'a Root,
    pub policy: &'a Policy,
    pub now: SystemTime,
    pub rows: &'a [Row],
    pub dry_run: bool,
}

#[derive(Serialize)]
struct Json {
    root: String,
    dry_run: bool,
    removed: usize,
    freed_bytes: u64,
    decisions: Vec<JsonRow>,
}

#[derive(Serialize)]
struct JsonRow {
    tree: Option<Tree>,
    path: String,
    action: &'static str,
    reason: &'static str,
    detail: String,
    bytes: Option<u64>,
    age_seconds: Option<u64>,
}

impl Report<'_> {
    pub fn print(&self, json: bool) -> Result<()> {
        let gone = || self.rows.iter().filter(|row| row.goes());
        let (removed, freed_bytes) =
            (gone().count(), gone().fold(0, |sum: u64, row| sum.saturating_add(row.item.bytes)));
        if json {
            let (root, decisions) =
                (self.root.path().display().to_string(), self.rows.iter().map(|row| self.json(row)).collect());
            output::json(&Json { root, dry_run: self.dry_run, removed, freed_bytes, decisions })?;
        } else {
            let is_news = |row: &&Row| {
                self.dry_run
                    || matches!(
                        row.decision,
                        Decision::Remove(_) | Decision::Keep(Keep::InUse(_) | Keep::Changed | Keep::Unreadable(_))
                    )
            };
            let lines: Vec<Vec<String>> = self.rows.iter().filter(is_news).map(|row| self.cells(row)).collect();
            if !lines.is_empty() {
                output::say(&output::table(&lines))?;
            }
        }
        self.warn_if_too_large();
        let (removes, frees) = if self.dry_run { ("would remove", "would free") } else { ("removed", "freed") };
        let (all, root) = (output::count(self.rows.len(), "item"), self.root.path());
        log::info!("{removes} {removed} of {all} in {root:?}, which {frees} {}", show_size(freed_bytes));
        Ok(())
    }

    /// What we do not recognise is not looked into.
    fn measures(&self, item: &Item) -> Option<(u64, std::time::Duration)> {
        (item.what != What::Unknown).then(|| (item.bytes, item.age(self.now)))
    }

    fn json(&self, row: &Row) -> JsonRow {
        let ((reason, detail), measures) = (row.reason(), self.measures(&row.item));
        JsonRow {
            tree: row.item.tree,
            path: row.item.path.display().to_string(),
            action: row.action(),
            reason,
            detail: row.failure.as_ref().map_or(detail, ToString::to_string),
            bytes: measures.map(|(bytes, _)| bytes),
            age_seconds: measures.map(|(_, age)| age.as_secs()),
        }
    }

    fn cells(&self, row: &Row) -> Vec<String> {
        let (size, age) = self
            .measures(&row.item)
            .map_or(("-".into(), "-".into()), |(bytes, age)| (show_size(bytes), show_duration(age)));
        vec![row.action().into(), row.item.path.display().to_string().replace('\n', "\\n"), size, age, row.reason().1]
    }

    fn warn_if_too_large(&self) {
        let own = self.policy.rules.iter().filter_map(|(&tree, rule)| Some((Some(tree), rule.max_size?)));
        for (only, limit) in own.chain(self.policy.max_size.map(|limit| (None, limit))) {
            let decided = self.rows.iter().map(|row| (&row.item, &row.decision));
            let kept = decide::kept_bytes(decided, |tree| only.is_none_or(|only| only == tree));
            if kept > limit {
                log::warn!(
                    "{} that cannot be removed now is more than the limit of {}",
                    show_size(kept),
                    show_size(limit)
                );
            }
        }
    }
}
