//! Long queues.

use super::{hold, queue, release, sandbox};
use crate::harness::{Running, have};

#[test]
fn joining_a_long_queue_asks_no_more_of_the_storage_than_a_short_one() {
    if !have("strace") {
        return;
    }
    let ci = sandbox();
    let holder = hold(&ci, "L stay", "x");
    let mut waiters: Vec<Running> = Vec::new();
    let [short, long] = [12, 60].map(|length| {
        waiters.extend((waiters.len()..length).map(|_| queue(&ci, "L true")));
        let traced = ci.start_sh("exec strace -f -o calls -e trace=%file nfs-lock L true");
        traced.wait_for_stderr("waiting for");
        let calls = ci.lines("calls").len();
        traced.signal_group("TERM");
        traced.wait();
        calls
    });
    assert!(long < short + 48, "{short} calls, and then {long}");
    release(&ci, holder, "x");
    waiters.into_iter().for_each(|waiter| drop(waiter.wait().succeeds()));
}

#[test]
fn a_long_row_of_silent_waiters_is_watched_together() {
    let ci = sandbox();
    let holder = hold(&ci, "L stay", "x");
    // One after another they would cost more than a test's deadline.
    let silent: Vec<Running> = (0..40).map(|_| queue(&ci, "--lease 6s L true")).collect();
    let last = queue(&ci, "--lease 6s L true");
    silent.iter().for_each(|waiter| waiter.signal("STOP"));
    release(&ci, holder, "x");
    last.wait().succeeds();
}
