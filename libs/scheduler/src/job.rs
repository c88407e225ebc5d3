//! A job's id, name, state and ending.

use std::fmt::{self, Display};
use std::num::NonZeroU32;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A number above zero. To some schedulers, 0 means every job. Ids are used again, so only the name says whose job it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JobId(NonZeroU32);

impl FromStr for JobId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.parse().ok().filter(|_| text.bytes().all(|byte| byte.is_ascii_digit()));
        number.map(Self).ok_or_else(|| format!("{text:?} is not a job id"))
    }
}

impl Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// `sy-<label>-<record>`, of characters that mean nothing to a scheduler. The record's random id makes it unique.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobName(String);

impl JobName {
    const LONGEST_LABEL: usize = 100;

    pub fn new(label: &str, record: &str) -> Self {
        let plain = |c: char| if c.is_ascii_alphanumeric() || "._-".contains(c) { c } else { '_' };
        let label: String = label.chars().take(Self::LONGEST_LABEL).collect();
        Self(format!("sy-{label}-{record}").chars().map(plain).collect())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether a listed job has this name. A site may add to names as they are submitted.
    pub fn is_name_of(&self, job: &ListedJob) -> bool {
        job.name.contains(&self.0)
    }
}

impl Display for JobName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Queued or held. A running job can come back to this.
    Pending,
    Running,
    Suspended,
    /// It is being cleared away from its host. Whether it is then over or pending again is not yet known.
    Completing,
    /// The scheduler has lost contact with the host. The job may be running.
    Unknown,
    /// Killed while unknown. It has failed, but may be running.
    Zombie,
    /// The scheduler's word for it is new to us. The job may be in any other state.
    Unrecognized,
    Done,
    Exited,
}

impl State {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Done | Self::Exited)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListedJob {
    pub id: JobId,
    pub state: State,
    pub name: String,
    /// Why the state is [`State::Unrecognized`], for a message.
    pub doubt: Option<String>,
}

impl ListedJob {
    /// `state` is what the scheduler's `word` means, if we know.
    pub(crate) fn new(id: JobId, word: &str, state: Option<State>, name: &str) -> Self {
        let doubt = state.is_none().then(|| format!("its state {word:?} is not one that we know"));
        Self { id, state: state.unwrap_or(State::Unrecognized), name: name.to_owned(), doubt }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ending {
    /// As a shell shows it.
    pub code: Option<u8>,
    pub cause: Option<Cause>,
}

/// In the scheduler's own words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A limit or a person ended the job.
    Killed(String),
    HostFault(String),
    /// It was stopped in order to be started over, and may be listed as over in between.
    Requeued(String),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_bkill_reads_as_many_jobs_is_an_id() {
        for text in ["0", "00", "", "*", "-1", "+1", "1 2", "1[2]", "99999999999"] {
            assert!(text.parse::<JobId>().is_err(), "{text:?}");
        }
        assert_eq!("2147483646".parse::<JobId>().unwrap().to_string(), "2147483646");
    }

    #[test]
    fn a_name_is_plain_and_short_enough_for_volclava() {
        assert_eq!(JobName::new("synth[top] *é", "ab").as_str(), "sy-synth_top____-ab");
        assert!(JobName::new(&"x".repeat(5000), &"0".repeat(32)).as_str().len() <= 251);
    }
}
