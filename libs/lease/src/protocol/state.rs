//! A lock's queue, and who in it may enter. Nothing here touches storage.

use std::fmt::{self, Display};

use common::settings::BuildId;
use common::versioned::Format;
use serde::{Deserialize, Serialize};
use sys::process::Identity;

/// Who may hold a lock together. Participants whose modes disagree take turns, as if they were exclusive.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Exclusive,
    Shared,
    /// Up to this many holders, each with a number from 1.
    Slots(u32),
    /// One holder for each of these names. Participants may list different names.
    Pick(Vec<String>),
}

impl Mode {
    pub fn mixes_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Shared, Self::Shared) | (Self::Pick(_), Self::Pick(_)) => true,
            (Self::Slots(ours), Self::Slots(theirs)) => ours == theirs,
            _ => false,
        }
    }

    /// The names to pick from; none in the other modes.
    pub fn names(&self) -> &[String] {
        if let Self::Pick(names) = self { names } else { &[] }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Exclusive => "exclusive",
            Self::Shared => "shared",
            Self::Slots(_) => "slots",
            Self::Pick(_) => "pick",
        }
    }
}

impl Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Slots(count) => write!(f, "slots {count}"),
            Self::Pick(names) => write!(f, "pick {}", names.join(",")),
            _ => f.write_str(self.name()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueEntry {
    pub lease: String,
    pub mode: Mode,
    /// The owner rides out an outage, instead of stopping its command at a deadline.
    pub rides_out: bool,
    /// `None` if the entry was made from a lease alone, after the state was lost.
    pub owner: Option<Identity>,
    pub build: Option<BuildId>,
    pub command: String,
    /// The owner does nothing but wait for its command.
    pub wraps: bool,
    /// When it arrived or, once inside, entered: milliseconds on the server's clock. For people only.
    pub since: Option<u64>,
    /// Set on entering.
    pub token: Option<u64>,
    pub slot: Option<String>,
}

/// The entries, in order of arrival.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    pub entries: Vec<QueueEntry>,
}

impl Format for State {
    const NAME: &'static str = "lock state";
    const VERSION: u32 = 1;
}

impl State {
    /// The safe reading of a lost state: every lease may be that of an exclusive holder.
    pub fn of_leases(names: Vec<String>) -> Self {
        let leases = names.into_iter().filter(|name| sys::host::is_random_id(name));
        Self { entries: leases.map(|lease| QueueEntry { lease, ..QueueEntry::default() }).collect() }
    }

    pub fn find(&self, lease: &str) -> Option<&QueueEntry> {
        self.entries.iter().find(|entry| entry.lease == lease)
    }

    /// Those whom `lease` must reckon with: all who are ahead of it, and all who are inside. One that has not joined
    /// yet is last.
    pub fn rivals(&self, lease: &str) -> Vec<&QueueEntry> {
        let place = self.entries.iter().position(|entry| entry.lease == lease).unwrap_or(usize::MAX);
        let rivals =
            self.entries.iter().enumerate().filter(|&(at, entry)| at < place || at > place && entry.token.is_some());
        rivals.map(|(_, entry)| entry).collect()
    }
}

/// Whether a participant may enter past these rivals, and if so with which slot. It does not take a name that is
/// `out_of_service`, nor expect a waiter to.
pub fn admit(mode: &Mode, rivals: &[&QueueEntry], out_of_service: &[String]) -> Option<Option<String>> {
    if !rivals.iter().all(|rival| mode.mixes_with(&rival.mode)) {
        return None;
    }
    let mut taken: Vec<&String> = rivals.iter().filter_map(|rival| rival.slot.as_ref()).chain(out_of_service).collect();
    match mode {
        Mode::Exclusive | Mode::Shared => Some(None),
        Mode::Slots(count) if rivals.len() >= *count as usize => None,
        Mode::Slots(count) => (1..=*count).map(|slot| slot.to_string()).find(|slot| !taken.contains(&slot)).map(Some),
        Mode::Pick(names) => {
            for waiter in rivals.iter().filter(|rival| rival.token.is_none()) {
                if let Mode::Pick(theirs) = &waiter.mode {
                    taken.extend(theirs.iter().find(|name| !taken.contains(name)));
                }
            }
            names.iter().find(|name| !taken.contains(name)).cloned().map(Some)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pick(names: &str) -> Mode {
        Mode::Pick(names.chars().map(String::from).collect())
    }

    fn waiter(mode: Mode) -> QueueEntry {
        QueueEntry { mode, ..QueueEntry::default() }
    }

    fn holder(mode: Mode, slot: &str) -> QueueEntry {
        QueueEntry { token: Some(1), slot: Some(slot.into()), ..waiter(mode) }
    }

    #[test]
    fn who_enters_and_with_which_slot() {
        use Mode::*;
        for (mode, rivals, expected) in [
            (Exclusive, vec![], Some("")),
            (Exclusive, vec![waiter(Shared)], None),
            (Shared, vec![waiter(Shared), waiter(Shared)], Some("")),
            (Shared, vec![waiter(Shared), waiter(Exclusive)], None),
            (Slots(2), vec![holder(Slots(2), "1")], Some("2")),
            (Slots(2), vec![holder(Slots(2), "2"), waiter(Slots(2))], None),
            (Slots(3), vec![holder(Slots(2), "1")], None),
            (pick("abc"), vec![holder(pick("a"), "a"), waiter(pick("ab"))], Some("c")),
            (pick("b"), vec![holder(pick("a"), "a"), waiter(pick("a"))], Some("b")),
            (pick("b"), vec![holder(pick("a"), "a"), waiter(pick("ab"))], None),
            (pick("b"), vec![waiter(Shared)], None),
        ] {
            let admitted = admit(&mode, &rivals.iter().collect::<Vec<_>>(), &[]).map(Option::unwrap_or_default);
            assert_eq!(admitted.as_deref(), expected, "{mode} past {rivals:?}");
        }
    }

    #[test]
    fn a_waiter_ahead_is_due_a_name_that_is_in_service() {
        let (ahead, out) = (waiter(pick("ab")), ["a".to_owned()]);
        assert_eq!(admit(&pick("abc"), &[&ahead], &out), Some(Some("c".into())));
        assert_eq!(admit(&pick("ab"), &[&ahead], &out), None);
    }
}
