//! Whether a test has passed on the inputs that it has now, or else what has changed.

use std::collections::HashMap;

use common::settings::BuildId;

use super::record::{Record, Trial};
use super::table::SetId;

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    /// It passed in `build`, or else outside any known build.
    Reusable { build: Option<BuildId> },
    /// `why` is a clause, such as "rtl/fifo.v changed".
    MustRun { why: String },
}

/// How many inputs differ, and a clause about the first.
#[derive(Clone, Default)]
struct Changes {
    count: usize,
    first: String,
}

impl Changes {
    fn of(mut changed: Vec<(&str, &str)>) -> Self {
        changed.sort_unstable();
        let first = changed.first().map(|(name, how)| format!("{name} {how}")).unwrap_or_default();
        Self { count: changed.len(), first }
    }

    fn add(&mut self, other: &Self) {
        if self.count == 0 {
            self.first.clone_from(&other.first);
        }
        self.count += other.count;
    }
}

/// Compares each pair of sets once, however many tests have it.
pub struct Lookup<'a> {
    record: &'a Record,
    /// Of the file at a path now; `None` if that cannot be told.
    digest_of: &'a dyn Fn(&str) -> Option<String>,
    of_declared: HashMap<(SetId, SetId), Changes>,
    of_seen: HashMap<SetId, Changes>,
}

impl<'a> Lookup<'a> {
    pub fn new(record: &'a Record, digest_of: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self { record, digest_of, of_declared: HashMap::new(), of_seen: HashMap::new() }
    }

    /// `declared` are the test's sets now, in the record's table.
    pub fn standing(&mut self, id: &str, declared: &[SetId]) -> Standing {
        let record = self.record;
        let has_listed = record.tests.get(id).is_some_and(|test| test.has_listed);
        let mut nearest: Option<Changes> = None;
        for pass in record.trials(id).iter().filter(|it| it.has_passed && (it.has_listed || !has_listed)) {
            let mut changes = self.changes_since(pass, declared);
            if changes.count == 0 {
                let Some(failure) = record.withdrawal_of(id, pass) else {
                    return Standing::Reusable { build: pass.build.clone() };
                };
                let build = failure.build.as_ref().map(|build| format!(" in {build}")).unwrap_or_default();
                changes.first = format!("a failure{build} withdrew its pass");
            }
            nearest = nearest.filter(|it| it.count <= changes.count).or(Some(changes));
        }
        let why = match nearest {
            None => "no pass of it is recorded".to_owned(),
            Some(Changes { count: 0 | 1, first }) => first,
            Some(Changes { count, first }) => format!("{first}, and {} more of its inputs", count - 1),
        };
        Standing::MustRun { why }
    }

    fn changes_since(&mut self, pass: &Trial, declared: &[SetId]) -> Changes {
        if pass.declared.len() != declared.len() {
            return Changes::of(vec![("the list of its inputs", "changed")]);
        }
        let (table, mut changes) = (&self.record.table, Changes::default());
        for (&old, &new) in pass.declared.iter().zip(declared).filter(|(old, new)| old != new) {
            changes.add(self.of_declared.entry((old, new)).or_insert_with(|| {
                let (old, new) = (table.digests(old), table.digests(new));
                let differing = new.iter().filter(|(name, digest)| old.get(*name) != Some(digest));
                let changed =
                    differing.map(|(name, _)| (*name, if old.contains_key(name) { "changed" } else { "is new" }));
                let gone = old.keys().filter(|name| !new.contains_key(*name)).map(|name| (*name, "is gone"));
                // Two paths that are not UTF-8 may have one name.
                let changed: Vec<_> = changed.chain(gone).collect();
                Changes::of(if changed.is_empty() { vec![("an input", "changed")] } else { changed })
            }));
        }
        changes.add(self.of_seen.entry(pass.seen).or_insert_with(|| {
            let differing = table.set(pass.seen).filter(|it| (self.digest_of)(&it.name).as_ref() != Some(&it.digest));
            Changes::of(differing.map(|input| (&*input.name, "changed")).collect())
        }));
        changes
    }
}
