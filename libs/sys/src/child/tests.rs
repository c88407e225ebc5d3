use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;

use super::*;
use crate::process::table::Stat;

const LONG: Duration = Duration::from_secs(180);

/// Starts shell text that prints a pid.
fn start(spec: Spec) -> (Child, u32) {
    let mut child = spec.stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    (child, line.parse().unwrap())
}

fn is_alive(pid: u32) -> bool {
    Stat::of(pid).is_some_and(|process| !process.dead)
}

#[test]
fn the_status_and_the_output_are_the_commands_own() {
    let output = Spec::shell("head -c 3000000 /dev/zero; echo $X >&2; exit 3").env("X", "y").capture(LONG).unwrap();
    assert_eq!((output.status.code(), output.stdout.len(), &*output.stderr), (Some(3), 3_000_000, &b"y\n"[..]));
    assert_eq!(Spec::shell("kill -USR1 $$").spawn().unwrap().wait().signal(), Some(nix::libc::SIGUSR1));
    assert_eq!(Spec::new("no-such-program").spawn().err().unwrap().kind(), io::ErrorKind::NotFound);
    let late = Spec::shell("sleep 600").capture(Duration::from_millis(50));
    assert_eq!(late.unwrap_err().kind(), io::ErrorKind::TimedOut);
}

#[test]
fn leftovers_are_stopped_unless_they_are_wanted() {
    let (mut child, daemon) = start(Spec::shell("setsid sleep 600 & echo $!"));
    assert!(child.wait().success() && !is_alive(daemon));
    let (mut child, daemon) = start(Spec::shell("setsid sleep 600 & echo $!").leave_daemons());
    assert!(child.wait().success() && is_alive(daemon));
    crate::process::send(daemon, signal::KILL).unwrap();
}

#[test]
fn a_tree_that_ignores_term_is_killed_and_its_neighbour_is_not() {
    let stubborn = || Spec::shell("trap '' TERM; (env -i setsid sleep 600 & echo $!); sleep 600").grace(Duration::ZERO);
    let mark = crate::host::random_id();
    let ((mut first, one), (second, two)) = (start(stubborn().mark(&mark)), start(stubborn()));
    let marked = || Identity::current().marked(&mark, crate::host::uid()).to_stop;
    assert!(!marked().is_empty());
    assert_eq!(first.stop().signal(), Some(signal::KILL));
    assert!(!is_alive(one) && is_alive(two) && !first.is_lost());
    assert_eq!(marked(), []);
    drop(second);
    assert!(!is_alive(two));
}

#[test]
fn a_deadline_stops_a_command_and_keeps_the_next_from_starting() {
    let deadline = Deadline::new(|| {}).unwrap();
    let (mut child, _) = start(Spec::shell("trap 'exit 0' TERM; echo $$; sleep 600 & wait").deadline(deadline.clone()));
    deadline.set(clock::monotonic(), clock::monotonic() + Duration::from_secs(5));
    child.wait();
    assert!(child.is_lost());
    assert_eq!(Spec::shell("echo ran").deadline(deadline).capture(LONG).unwrap().stdout, b"");
}
