//! `entry.json`: what an entry holds.

use common::digest::Hasher;
use common::versioned::Format;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Kind {
    /// Stored as it is.
    File { mode: u32 },
    /// A tar archive, compressed with zstd.
    Tree,
    /// What an engine's `save` wrote, compressed with zstd.
    Image { id: String },
}

impl Kind {
    pub fn name(&self) -> &'static str {
        match self {
            Self::File { .. } => "file",
            Self::Tree => "tree",
            Self::Image { .. } => "image",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// The key's label.
    pub key: String,
    #[serde(flatten)]
    pub kind: Kind,
    /// The size and the digest of the stored content.
    pub bytes: u64,
    pub sha256: String,
    /// The content is the file `content.<this>`.
    content: String,
    /// A digest of the fields above, so that a flipped bit in a mode or an image's id is noticed too.
    check: String,
}

impl Format for Record {
    const NAME: &'static str = "cache entry";
    const VERSION: u32 = 1;
}

impl Record {
    pub(super) fn new(key: &str, kind: Kind, bytes: u64, sha256: String, content: String) -> Self {
        let record = Self { key: key.to_owned(), kind, bytes, sha256, content, check: String::new() };
        Self { check: record.digest(), ..record }
    }

    /// Whether two entries, usually in two tiers, hold the same thing.
    pub fn holds_the_same(&self, other: &Self) -> bool {
        (&self.kind, &self.sha256) == (&other.kind, &other.sha256)
    }

    pub(super) fn is_sound(&self) -> bool {
        self.check == self.digest() && sys::host::is_random_id(&self.content)
    }

    pub(super) fn content_name(&self) -> String {
        content_name(&self.content)
    }

    fn digest(&self) -> String {
        let detail = match &self.kind {
            Kind::File { mode } => mode.to_string(),
            Kind::Tree => String::new(),
            Kind::Image { id } => id.clone(),
        };
        let mut hasher = Hasher::default();
        for field in [&self.key, self.kind.name(), &detail, &self.bytes.to_string(), &self.sha256, &self.content] {
            hasher.field(field.as_bytes());
        }
        hasher.hex()
    }
}

pub(super) fn content_name(id: &str) -> String {
    format!("content.{id}")
}

#[cfg(test)]
mod tests {
    use common::versioned::{decode, encode};

    use super::*;

    #[test]
    fn no_flipped_bit_gives_another_sound_record() {
        let record = Record::new("k", Kind::File { mode: 0o644 }, 3, common::digest::of(b"abc"), "0".repeat(32));
        let bytes = encode(&record);
        assert!(decode::<Record>(&bytes, "r".as_ref()).unwrap().is_sound());
        for bit in 0..bytes.len() * 8 {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            let read = decode::<Record>(&flipped, "r".as_ref()).ok().filter(Record::is_sound);
            assert!(read.is_none_or(|read| read == record), "{}", String::from_utf8_lossy(&flipped));
        }
    }
}
