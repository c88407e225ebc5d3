//! The answer when others are in the way of a lock.

use std::fmt::{self, Display};

use common::{Error, Exit};

use crate::location::LockLocation;
use crate::participant::{self, Participant};

/// Why a lock was not taken. It displays as a whole message, and converts to an error with the exit 75.
#[derive(Clone, Debug)]
pub struct Busy {
    /// Those in the way; none if the storage did not answer.
    pub participants: Vec<Participant>,
    name: String,
    is_nested: bool,
}

impl Busy {
    pub(crate) fn new(lock: &LockLocation, participants: Vec<Participant>, is_nested: bool) -> Self {
        Self { participants, name: lock.name(), is_nested }
    }

    /// "held by pid 7 on agent-2 in soc #41 (shard-plan run)".
    pub fn reason(&self) -> String {
        participant::describe(&self.participants)
    }
}

impl Display for Busy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_nested {
            true => write!(
                f,
                "this command's own wrapper holds {}, so waiting would deadlock: {}",
                self.name,
                self.reason()
            ),
            false => write!(f, "{} is busy: {}", self.name, self.reason()),
        }
    }
}

impl From<Busy> for Error {
    fn from(busy: Busy) -> Self {
        let error = Self::new(Exit::Busy, busy.to_string());
        if busy.is_nested { error.hint("take the lock once, around the outer command") } else { error }
    }
}
