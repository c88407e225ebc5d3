//! Who a process is, whether it is known to be gone, and what it left running.
//!
//! A guardian stops its command's tree when the wrapper dies. For the case that both are killed at once, every command
//! carries *marks* in `SHARDYARD_TREE`, which its descendants inherit: [`Identity::marked`] finds them by one.
//!
//! Every answer is a [`Life`], in which what we cannot see is not gone.

pub(crate) mod descendants;
mod identity;
mod neighbour;
mod search;
pub(crate) mod table;
mod tree;

pub use identity::Identity;
pub use neighbour::Neighbour;
pub(crate) use tree::send;
pub use tree::{Life, MARKS, Process, Tree, carries};
