//! Where any branch can write the cache, a key that only the trunk's builds have tells their items from forged ones.

use common::{Error, Result, settings};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::pack::Item;

pub const VARIABLE: &str = "SHARDYARD_HISTORY_KEY";
const SHORTEST: usize = 16;

pub struct Key(String);

impl Key {
    pub fn here() -> Result<Option<Self>> {
        match settings::var(VARIABLE) {
            Some(key) if key.len() < SHORTEST => Err(Error::usage(format!("{VARIABLE} is short enough to be guessed"))
                .hint("take 32 random characters, as from `openssl rand -hex 16`")),
            key => Ok(key.map(Self)),
        }
    }

    fn signature_of(&self, item: &Item) -> String {
        let mut mac = Hmac::<Sha256>::new_from_slice(self.0.as_bytes()).expect("a key may have any length");
        mac.update(format!("{} {} {} {}", item.kind as u8, item.at, item.sha256, item.name).as_bytes());
        common::digest::of(&mac.finalize().into_bytes())
    }

    pub fn sign(&self, item: &mut Item) {
        item.signature = Some(self.signature_of(item));
    }

    pub fn has_signed(&self, item: &Item) -> bool {
        item.signature.as_ref().is_some_and(|signature| *signature == self.signature_of(item))
    }
}
