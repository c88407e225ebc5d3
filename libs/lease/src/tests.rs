//! The library on a real directory. `nfs-lock`'s end-to-end tests cover what needs several processes.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use crate::disk::Disk;
use crate::protocol::beat::Own;
use crate::protocol::run;
use crate::*;

const LONG: Duration = Duration::from_secs(300);

#[test]
fn a_lock_admits_one_thread_at_a_time_even_while_it_is_being_retired() {
    let dir = tempfile::tempdir().unwrap();
    let (lock, inside) = (Lock::at(dir.path().join("l")).lease(LONG), AtomicU32::new(0));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for round in 0..25 {
                    let held = lock.wait().unwrap();
                    assert_eq!(inside.fetch_add(1, SeqCst), 0);
                    std::thread::sleep(Duration::from_millis(1));
                    inside.fetch_sub(1, SeqCst);
                    drop(held);
                    lock.retire();
                    std::thread::sleep(Duration::from_millis(round % 5 * 10));
                }
            });
        }
    });
}

#[test]
fn only_an_idle_lock_is_retired() {
    let dir = tempfile::tempdir().unwrap();
    let lock = Lock::at(dir.path().join("l")).lease(LONG).mode(Mode::Shared);
    assert!(lock.users().unwrap().is_empty() && !lock.dir().exists());
    let held = (lock.wait().unwrap(), lock.wait().unwrap());
    let busy = lock.clone().mode(Mode::Exclusive).acquire(Wait::No).unwrap().err().unwrap();
    assert_eq!((busy.participants.len(), lock.users().unwrap().len(), lock.retire()), (2, 2, false));
    drop(held);
    assert!(lock.retire() && !lock.dir().exists());
}

#[test]
fn a_party_that_died_before_joining_does_not_block_a_lock_that_is_retired() {
    let dir = tempfile::tempdir().unwrap();
    let lock = Lock::at(dir.path().join("l")).lease(LONG);
    drop(lock.wait().unwrap());
    run(Own::create(&Disk::open(lock.dir()).unwrap(), LONG)).unwrap();
    assert!(!lock.retire() && lock.users().unwrap().is_empty());
    assert!(lock.acquire(Wait::No).unwrap().is_ok());
}

#[test]
fn a_silent_lease_lapses_and_a_kept_one_does_not() {
    let dir = tempfile::tempdir().unwrap();
    let kept = Lease::create(dir.path(), LONG).unwrap();
    let silent = run(Own::create(&Disk::open(dir.path()).unwrap(), Duration::from_millis(200))).unwrap();
    let mut watchers = [Watcher::new(kept.path()), Watcher::new(dir.path().join(silent.id))];
    while watchers[1].look().unwrap() == Sign::Alive {
        std::thread::sleep(watchers[1].interval());
    }
    assert_eq!(watch_all(&mut watchers), [Ok(Sign::Alive), Ok(Sign::Lapsed)]);
    assert_eq!(watchers.each_ref().map(Watcher::revoke), [Ok(false), Ok(true)]);
    drop(kept);
    assert_eq!(watchers.each_mut().map(Watcher::look), [Ok(Sign::Gone), Ok(Sign::Gone)]);
}

#[test]
fn revoking_a_lease_stops_its_command() {
    let dir = tempfile::tempdir().unwrap();
    let lease = Lease::create(dir.path(), Duration::from_millis(500)).unwrap();
    let mut child = lease.guard(sys::child::Spec::shell("sleep 600")).spawn().unwrap();
    while !Watcher::new(lease.path()).revoke_now().unwrap() {}
    assert!(child.wait_for(LONG).is_some() && child.is_lost() && lease.is_lost());
}
