//! All that one build of the trunk teaches, as a pack has it: JSON that zstd has compressed.

use std::io::Read;

use common::versioned::{self, Format};
use common::{Error, IoContext, Result};
use reuse::StageTrials;
use serde::{Deserialize, Serialize};

use crate::findings::Findings;

const LARGEST: u64 = 1 << 30;
const WHAT: &str = "a build of the history";

#[derive(Serialize, Deserialize)]
pub struct Lesson {
    pub findings: Findings,
    pub trials: Vec<StageTrials>,
}

impl Format for Lesson {
    const NAME: &'static str = "lesson";
    const VERSION: u32 = 1;
}

impl Lesson {
    pub fn encode(&self) -> Result<Vec<u8>> {
        zstd::bulk::compress(&versioned::encode(self), zstd::DEFAULT_COMPRESSION_LEVEL).on("compress", WHAT.as_ref())
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut json = Vec::new();
        let unpacked = zstd::Decoder::new(bytes).and_then(|it| it.take(LARGEST).read_to_end(&mut json));
        let lesson: Self = versioned::decode(unpacked.on("read", WHAT.as_ref()).map(|_| &json)?, WHAT.as_ref())?;
        let is_sound = lesson.findings.observed.iter().all(|it| it.is_sound());
        if is_sound { Ok(lesson) } else { Err(Error::bad_input(format!("{WHAT} is damaged"))) }
    }
}
