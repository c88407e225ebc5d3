//! Tells an abort from a failure, where our children are signalled before we are.
//!
//! Jenkins sends TERM to the deepest processes first, mostly the oldest first, and waits for each to end. A tool may then
//! exit with any status, seconds before our own turn comes.

use std::process::Stdio;
use std::time::Duration;

use common::{Exit, settings};
use sys::child::{Child, Spec};
use sys::signal;

/// How long our own signal may come after a child's, if nobody waits for another child in between.
const SHORT_DELAY: Duration = Duration::from_millis(300);
/// Jenkins waits five seconds for a whole tree.
const LONG_DELAY: Duration = Duration::from_secs(6);

pub struct AbortWatch {
    /// Under Jenkins, our oldest child. It does nothing, so that only a signal ends it.
    sentinel: Option<Child>,
    is_aborted: bool,
    may_have_other_children: bool,
}

impl AbortWatch {
    pub fn start(workers: u32) -> Self {
        let in_jenkins = ["JENKINS_SERVER_COOKIE", "JENKINS_NODE_COOKIE"].iter().any(|it| settings::var(it).is_some());
        let idle = Spec::new("sleep").arg(i32::MAX.to_string()).stdout(Stdio::null()).stderr(Stdio::null());
        let sentinel = in_jenkins.then(|| idle.stdin(Stdio::null()).spawn().ok()).flatten();
        Self { sentinel, is_aborted: false, may_have_other_children: in_jenkins || workers > 1 }
    }

    /// Whether the sentinel was ended and our own signal has followed, for which it waits.
    pub fn is_aborted(&mut self) -> bool {
        if self.sentinel.take_if(|sentinel| sentinel.wait_for(Duration::ZERO).is_some()).is_some() {
            self.is_aborted = signal::sleep(LONG_DELAY).is_some();
        }
        self.is_aborted
    }

    /// How long to wait for a signal of our own, if a command's `exit` says that it may have had one.
    pub fn delay_after(&self, exit: Exit, is_lost: bool) -> Option<Duration> {
        let is_by = |number: &i32| exit.code() == Exit::Signal(*number).code();
        match [signal::TERM, signal::INT, signal::HUP].iter().any(is_by) {
            true if self.may_have_other_children && !is_lost => Some(LONG_DELAY),
            was_asked => (was_asked || is_lost || is_by(&signal::KILL)).then_some(SHORT_DELAY),
        }
    }
}
