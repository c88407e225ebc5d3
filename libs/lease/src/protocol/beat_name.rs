//! The name of the one file in a lease: `beat.<count>.<length in ms>`.

use std::time::Duration;

/// The name of a beat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Beat {
    pub(super) count: u64,
    pub(super) millis: u64,
}

impl Beat {
    pub(super) fn parse(name: &str) -> Option<Self> {
        let (count, millis) = name.strip_prefix("beat.")?.split_once('.')?;
        let beat = Self { count: count.parse().ok()?, millis: millis.parse().ok()? };
        (beat.name() == name).then_some(beat)
    }

    pub(super) fn name(self) -> String {
        format!("beat.{}.{}", self.count, self.millis)
    }

    pub(super) fn path(self, id: &str) -> String {
        format!("{id}/{}", self.name())
    }

    /// How long a silence means death, as the owner has it. Nobody else's setting counts.
    pub fn length(self) -> Duration {
        Duration::from_millis(self.millis)
    }
}
