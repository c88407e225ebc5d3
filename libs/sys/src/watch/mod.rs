//! Watches what a tree of processes asks of files and the network, with a seccomp filter and ptrace. It needs no
//! privilege, and Linux 4.8 on x86-64 or AArch64.
//!
//! The process that calls [`start`] goes on to execute the command, so that its pid, signals and status are as without
//! us. The watcher is a detached fork of it. It stays while any watched process lives, since without it their calls
//! would fail. If it is killed, so are they.

mod call;
mod descriptors;
mod filter;
mod marks;
mod observer;
mod table;
mod tracee;
mod tracer;

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::libc;
use nix::sys::prctl;
use nix::sys::signal::SigSet;
use nix::sys::wait::waitpid;
use nix::unistd::{self, ForkResult};

pub use call::{Address, Call, Opening, Spelled};
pub use filter::follow_descriptors;
pub use marks::{FLAG, is_watched, mark};
pub use observer::Observer;
pub use tracee::{Tracee, gains_privilege};

/// The first kernel on which the stop for a filter comes before the stop for the call's result.
const OLDEST_KERNEL: [u32; 2] = [4, 8];

/// From now on this process and its descendants are watched. It must have only one thread. `observer` is called in the
/// watcher, with our pid. After an error the process works as before.
pub fn start<O: Observer>(observer: impl FnOnce(u32) -> O) -> io::Result<()> {
    require_kernel()?;
    let (root, (mut ours, theirs)) = (std::process::id(), UnixStream::pair()?);
    // SAFETY: the caller has one thread.
    let ForkResult::Parent { child } = unsafe { unistd::fork() }? else {
        // SAFETY: as above. The command must not find a child that it did not start.
        if let Ok(ForkResult::Child) = unsafe { unistd::fork() } {
            drop(ours);
            let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| become_watcher(root, theirs, observer)));
        }
        // SAFETY: `_exit` runs nothing of the caller's.
        unsafe { libc::_exit(0) }
    };
    drop(theirs);
    let _ = waitpid(child, None);
    let watcher = receive(&mut ours)?;
    // SAFETY: it takes no pointer. Yama lets only an ancestor trace us otherwise; without Yama it fails.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, watcher as libc::c_ulong, 0, 0, 0) };
    ours.write_all(&[0])?;
    match receive(&mut ours)? {
        0 => filter::follow_calls(table::WATCHED),
        errno => Err(io::Error::from_raw_os_error(errno)),
    }
}

fn receive(socket: &mut UnixStream) -> io::Result<i32> {
    let mut bytes = [0; 4];
    socket.read_exact(&mut bytes).map(|()| i32::from_ne_bytes(bytes))
}

fn become_watcher<O: Observer>(root: u32, mut socket: UnixStream, observer: impl FnOnce(u32) -> O) -> io::Result<()> {
    // A signal for the task's tree must leave its processes their watcher while they clear up.
    SigSet::all().thread_block()?;
    unistd::setsid()?;
    prctl::set_name(marks::WATCHER_NAME)?;
    // Whoever reads the command's output waits until all have closed it. No later file may get a stream's number.
    let null = std::fs::File::options().read(true).write(true).open("/dev/null")?;
    unistd::dup2_stdin(&null).and(unistd::dup2_stdout(&null)).and(unistd::dup2_stderr(&null))?;
    drop(null);
    crate::child::close_all_but(&mut [0, 1, 2, socket.as_raw_fd()]);
    let mut observer = observer(root);
    socket.write_all(&std::process::id().to_ne_bytes())?;
    socket.read_exact(&mut [0])?;
    let seized = tracer::seize(root);
    socket.write_all(&seized.err().map_or(0, |errno: Errno| errno as i32).to_ne_bytes())?;
    drop(socket);
    seized?;
    tracer::follow(root, &mut observer);
    Ok(())
}

fn require_kernel() -> io::Result<()> {
    // Processes are looked up in /proc by the pids that ptrace gives.
    if crate::process::table::depth() != Some(0) {
        return Err(io::Error::other("/proc does not show our processes"));
    }
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let version: Vec<u32> = release.split(['.', '-']).take(2).map_while(|number| number.parse().ok()).collect();
    if version[..] < OLDEST_KERNEL[..] { Err(io::Error::other("the kernel is older than 4.8")) } else { Ok(()) }
}
