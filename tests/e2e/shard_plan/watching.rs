//! What a watcher sees of a test with nothing declared, and what it leaves as it was.

mod inputs;
mod products;
mod unchanged;
mod unseen;
