//! The cache under a root: files and trees in `cache/`, images in `images/`, agents' directories in `agents/`.
//!
//! Each entry is one directory, `<readable key>+<digest>`, whose own modification time is its last use. Its lock is the
//! one that `in_use` keeps for that path. Whoever fills or repairs an entry holds the lock exclusively, and:
//!
//! 1. clears away what earlier fillers left in the directory;
//! 2. writes the content under a name that is never used twice, and flushes it;
//! 3. links `entry.json`, which names the content and its digest, into place. The first link wins.
//!
//! A crash before step 3 leaves a miss. Nothing changes after step 3, and every read is checked, so a reader is right
//! without any lock. A filler that lost its lock can at worst publish a record whose content is gone: that is damage,
//! and the next caller repairs it.

pub mod archive;
mod checked;
mod entry;
mod inventory;
mod key;
pub mod locks;
pub mod obtain;
mod record;
pub mod tiers;

pub use checked::Fault;
pub use entry::{CacheEntry, Writer};
pub use inventory::{Item, inventory, item, items};
pub use record::{Kind, Record};

pub use key::{Key, Tree, repository};
