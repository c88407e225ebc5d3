//! The state of `run` that its threads share.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use scheduler::Client;
use store::Root;
use store::jobs::Command;

use crate::feed::Feed;
use crate::options::Options;
use crate::submission::Submission;

/// What every submission of one command has in common.
pub struct Submitter {
    pub options: Options,
    pub command: Command,
    /// The input, if all of it is known; or else where it comes from.
    pub input: Option<Vec<u8>>,
    pub feed: Option<Mutex<Feed>>,
    pub root: Root,
    pub client: Client,
    pub poll: Duration,
    /// The submission that a signal must withdraw.
    pub current: Mutex<Option<Arc<Submission>>>,
}
