//! Whether a task has passed on the inputs that it has now, or else what has changed. Each set is checked once, however
//! many tasks have it.

use std::collections::{BTreeMap, HashMap, HashSet};

use results::journal::NotReused;
use serde::{Deserialize, Serialize};

use super::record::{Record, Trial};
use super::table::{InputId, SetId};
use crate::input::{Input, Kind};
use crate::remedy::{ignoring, ignoring_path};

/// A task, with its [`Trial::declared`] as it is now, in the record's table.
#[derive(Clone, Serialize, Deserialize)]
pub struct Question {
    pub id: String,
    pub declared: Vec<SetId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Standing {
    /// The places, among its trials, of the passes that hold. There is one at least.
    Holds(Vec<usize>),
    /// With how many more of its inputs differ.
    Missed(NotReused, usize),
}

impl Standing {
    pub fn missed(why: impl Into<String>) -> Self {
        Self::Missed(NotReused { why: why.into(), remedy: None, is_unseen: false, tasks: 1 }, 0)
    }

    /// A clause, such as "rtl/fifo.v changed".
    pub fn why_missed(&self) -> Option<String> {
        match self {
            Self::Holds(_) => None,
            Self::Missed(reason, 0) => Some(reason.to_string()),
            Self::Missed(reason, more) => Some(format!("{}, and {more} more of its inputs", reason.why)),
        }
    }
}

/// Says how each of some inputs differs now, as the end of a sentence. Each comes with its [`Trial::place`].
pub type Differences<'f> = &'f dyn Fn(&[(&Input, &str)]) -> Vec<Option<&'static str>>;

/// How many inputs differ, and the one to name.
#[derive(Clone, Copy, Default)]
struct Changes {
    count: usize,
    first: Option<(InputId, &'static str)>,
}

struct Lookup<'a> {
    record: &'a Record,
    of_seen: HashMap<(SetId, &'a str), Changes>,
    of_pairs: HashMap<(SetId, SetId), Changes>,
}

/// With no `settings`, those of a pass are taken to hold.
pub fn standings(
    record: &Record,
    settings: Option<SetId>,
    questions: &[Question],
    differences: Differences,
) -> Vec<Standing> {
    let mut lookup = Lookup { record, of_seen: HashMap::new(), of_pairs: HashMap::new() };
    lookup.check_sets(questions, differences);
    questions.iter().map(|question| lookup.standing(question, settings)).collect()
}

impl<'a> Lookup<'a> {
    fn check_sets(&mut self, questions: &[Question], differences: Differences) {
        let (record, mut sets) = (self.record, HashSet::new());
        for pass in questions.iter().flat_map(|it| record.trials(&it.id)).filter(|it| it.has_passed) {
            for &set in &pass.seen {
                record.table.chain(set).take_while(|&set| sets.insert((set, &*pass.place))).for_each(drop);
            }
        }
        // A set comes after the one that it extends.
        let mut sets = Vec::from_iter(sets);
        sets.sort_unstable();
        let mut places_of_inputs = BTreeMap::<&str, Vec<Option<usize>>>::new();
        let mut asked = Vec::new();
        for &(set, place) in &sets {
            let known = places_of_inputs.entry(place).or_default();
            for &id in record.table.own_inputs(set) {
                known.resize(known.len().max(id as usize + 1), None);
                known[id as usize].get_or_insert_with(|| {
                    asked.push((record.table.input(id), place));
                    asked.len() - 1
                });
            }
        }
        let answers = differences(&asked);
        for (set, place) in sets {
            let earlier = record.table.earlier_of(set).map(|earlier| self.of_seen[&(earlier, place)]);
            let known = &places_of_inputs[place];
            let changed =
                record.table.own_inputs(set).iter().filter_map(|&id| Some((id, answers[known[id as usize]?]?)));
            let changes = changed
                .fold(earlier.unwrap_or_default(), |all, it| self.both(all, Changes { count: 1, first: Some(it) }));
            self.of_seen.insert((set, place), changes);
        }
    }

    /// Variables and settings are named first, and then files of the checkout.
    fn both(&self, one: Changes, other: Changes) -> Changes {
        let rank = |(id, _): &(InputId, &str)| {
            let input = self.record.table.input(*id);
            (input.kind.is_of_a_path(), !input.is_relative(), input.kind, &input.name)
        };
        Changes { count: one.count + other.count, first: one.first.into_iter().chain(other.first).min_by_key(rank) }
    }

    fn standing(&mut self, question: &Question, settings: Option<SetId>) -> Standing {
        let (record, mut holding, mut withdrawn, mut nearest) = (self.record, Vec::new(), None, None::<Changes>);
        for (place, pass) in record.trials(&question.id).iter().enumerate().filter(|(_, it)| it.has_passed) {
            let changes = self.changes_since(pass, question, settings);
            if changes.count > 0 {
                nearest = nearest.filter(|it| it.count <= changes.count).or(Some(changes));
            } else if let Some(failure) = record.withdrawal_of(&question.id, pass) {
                let build = failure.build.as_ref().map(|build| format!(" in {build}")).unwrap_or_default();
                withdrawn = Some(format!("a failure{build} withdrew its pass"));
            } else if pass.is_in_doubt() {
                withdrawn.get_or_insert_with(|| "a run on the same inputs has failed, or has not ended".to_owned());
            } else {
                holding.push(place);
            }
        }
        match (withdrawn, record.unrecorded(&question.id), nearest) {
            _ if !holding.is_empty() => Standing::Holds(holding),
            (Some(why), ..) => Standing::missed(why),
            (_, Some(unrecorded), _) => Standing::Missed(unrecorded.reason.clone(), 0),
            (_, _, Some(Changes { count, first: Some((id, how)) })) => {
                Standing::Missed(reason(record.table.input(id), how), count - 1)
            }
            (_, _, Some(_)) => Standing::missed("the list of its inputs changed"),
            (_, _, None) => Standing::missed("no pass of it is recorded"),
        }
    }

    fn changes_since(&mut self, pass: &'a Trial, question: &Question, settings: Option<SetId>) -> Changes {
        if pass.declared.len() != question.declared.len() || pass.settings.is_none() {
            return Changes { count: usize::MAX, first: None };
        }
        let pairs =
            pass.declared.iter().copied().zip(question.declared.iter().copied()).chain(pass.settings.zip(settings));
        let of_pairs: Vec<Changes> = pairs.filter(|(old, new)| old != new).map(|pair| self.between(pair)).collect();
        let of_seen = pass.seen.iter().map(|&set| self.of_seen[&(set, &*pass.place)]);
        of_pairs.into_iter().chain(of_seen).fold(Changes::default(), |all, changes| self.both(all, changes))
    }

    /// The two sets differ.
    fn between(&mut self, (old, new): (SetId, SetId)) -> Changes {
        if let Some(known) = self.of_pairs.get(&(old, new)) {
            return *known;
        }
        let table = &self.record.table;
        let by_name =
            |set| HashMap::<_, _>::from_iter(table.own_inputs(set).iter().map(|&id| (&table.input(id).name, id)));
        let (before, now) = (by_name(old), by_name(new));
        let differing = now.iter().filter(|(name, id)| before.get(*name) != Some(id));
        let changed = differing.map(|(name, &id)| (id, if before.contains_key(name) { "changed" } else { "is new" }));
        let gone = before.iter().filter(|(name, _)| !now.contains_key(*name)).map(|(_, &id)| (id, "is gone"));
        let one = |it| Changes { count: 1, first: Some(it) };
        let changes = changed.chain(gone).fold(Changes::default(), |all, it| self.both(all, one(it)));
        *self.of_pairs.entry((old, new)).or_insert(Changes { count: changes.count.max(1), ..changes })
    }
}

fn reason(input: &Input, how: &str) -> NotReused {
    let name = &input.name;
    let (why, remedy) = match input.kind {
        Kind::Variable => (format!("the variable {name} {how}"), Some(ignoring("env", name))),
        Kind::Setting | Kind::Stream => (format!("{name} {how}"), None),
        Kind::Task => (format!("{name}, whose product it uses, {how}"), None),
        Kind::Listing => (format!("the list of files in {name} {how}"), None),
        _ => (format!("{name} {how}"), Some(ignoring_path(name))),
    };
    NotReused { why, remedy, is_unseen: false, tasks: 1 }
}
