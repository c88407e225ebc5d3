//! The watcher's loop: it waits for a watched thread to stop, tells the observer, and lets the thread go on.

use std::collections::HashMap;
use std::io;

use nix::errno::Errno;
use nix::libc::{self, c_int, c_long};

use super::call::Call;
use super::observer::Observer;
use super::tracee::{Arguments, Tracee};
use super::{descriptors, filter, table};

/// The C libraries disagree about the type of these.
const CONT: c_long = libc::PTRACE_CONT as c_long;
const SYSCALL: c_long = libc::PTRACE_SYSCALL as c_long;
const LISTEN: c_long = libc::PTRACE_LISTEN as c_long;
const SEIZE: c_long = libc::PTRACE_SEIZE as c_long;
const GETEVENTMSG: c_long = libc::PTRACE_GETEVENTMSG as c_long;
const GETREGSET: c_long = libc::PTRACE_GETREGSET as c_long;
const EVENT_STOP: c_int = 128;
const AT_RESULT: c_int = libc::SIGTRAP | 0x80;

/// # Safety
/// `data` must be what the request takes: a number, or the address of as much room as it fills.
unsafe fn ptrace(request: c_long, thread: u32, address: usize, data: usize) -> Result<(), Errno> {
    // SAFETY: the caller's.
    Errno::result(unsafe { libc::syscall(libc::SYS_ptrace, request, c_long::from(thread), address, data) }).map(drop)
}

pub(super) fn seize(process: u32) -> Result<(), Errno> {
    let options = libc::PTRACE_O_TRACESECCOMP
        | libc::PTRACE_O_TRACESYSGOOD
        | libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK
        | libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_TRACEEXEC
        | libc::PTRACE_O_EXITKILL;
    // SAFETY: the data is a number.
    unsafe { ptrace(SEIZE, process, 0, options as usize) }
}

fn message_of(thread: u32) -> Result<u32, Errno> {
    let mut message: libc::c_ulong = 0;
    // SAFETY: the request fills one such number.
    unsafe { ptrace(GETEVENTMSG, thread, 0, (&raw mut message).expose_provenance()) }.map(|()| message as u32)
}

struct Registers {
    number: u64,
    arguments: [u64; 6],
    result: i64,
}

fn registers_of(thread: u32) -> Result<Registers, Errno> {
    // SAFETY: it holds only numbers.
    let mut all: libc::user_regs_struct = unsafe { std::mem::zeroed() };
    let mut room = libc::iovec { iov_base: (&raw mut all).cast(), iov_len: size_of_val(&all) };
    // SAFETY: the request fills at most the room that it is told of.
    unsafe { ptrace(GETREGSET, thread, libc::NT_PRSTATUS as usize, (&raw mut room).expose_provenance()) }?;
    #[cfg(target_arch = "x86_64")]
    let (number, arguments, result) = (all.orig_rax, [all.rdi, all.rsi, all.rdx, all.r10, all.r8, all.r9], all.rax);
    #[cfg(target_arch = "aarch64")]
    let (number, arguments, result) = (all.regs[8], std::array::from_fn(|at| all.regs[at]), all.regs[0]);
    Ok(Registers { number, arguments, result: result as i64 })
}

struct Tracer<'o> {
    observer: &'o mut dyn Observer,
    /// Each thread's process.
    processes: HashMap<u32, u32>,
    /// By thread, the call whose result the observer wants.
    pending: HashMap<u32, Call>,
}

/// Returns when no watched process is left.
pub(super) fn follow(root: u32, observer: &mut dyn Observer) {
    let mut tracer = Tracer { observer, processes: [(root, root)].into(), pending: HashMap::new() };
    loop {
        // SAFETY: it holds only numbers.
        let mut news: libc::siginfo_t = unsafe { std::mem::zeroed() };
        // The dead are left as they are, so that their parents wait until the observer has done with them.
        let flags = libc::WEXITED | libc::WSTOPPED | libc::WNOWAIT | libc::__WALL;
        // SAFETY: `news` is a valid place for the result.
        match Errno::result(unsafe { libc::waitid(libc::P_ALL, 0, &mut news, flags) }) {
            Ok(_) => {}
            Err(Errno::EINTR) => continue,
            Err(_) => return,
        }
        // SAFETY: `waitid` fills in these two.
        let (thread, status) = unsafe { (news.si_pid() as u32, news.si_status()) };
        if matches!(news.si_code, libc::CLD_TRAPPED | libc::CLD_STOPPED) {
            if status >> 8 == libc::PTRACE_EVENT_EXEC {
                // A thread that has changed its number takes no request until its news is collected.
                // SAFETY: as above.
                unsafe { libc::waitid(libc::P_PID, thread, &mut news, libc::WSTOPPED | libc::WNOHANG | libc::__WALL) };
            }
            let (request, signal) = tracer.stopped(thread, status >> 8, status & 0xff);
            // SAFETY: the data is a number. It fails only if the thread was killed meanwhile.
            let _ = unsafe { ptrace(request, thread, 0, signal as usize) };
        } else {
            tracer.ended(thread);
            // SAFETY: it is given no pointer.
            unsafe { libc::waitpid(thread as i32, std::ptr::null_mut(), libc::__WALL) };
        }
    }
}

impl Tracer<'_> {
    /// Gives the request with which the thread goes on, and the signal that it gets.
    fn stopped(&mut self, thread: u32, event: c_int, signal: c_int) -> (c_long, c_int) {
        let caller = Tracee { process: self.meet(thread), thread };
        match event {
            libc::PTRACE_EVENT_SECCOMP => {
                if let Some(call) = decode(caller).filter(|call| self.observer.asks(caller, call)) {
                    self.pending.insert(thread, call);
                    return (SYSCALL, 0);
                }
            }
            libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE => {
                let _ = message_of(thread).map(|child| self.meet(child));
            }
            libc::PTRACE_EVENT_EXEC => {
                // Any thread may execute a program. It then takes the number of the first, whose end is not reported.
                self.pending.remove(&thread);
                message_of(thread).into_iter().filter(|&former| former != thread).for_each(|it| self.ended(it));
                self.observer.executed(caller);
            }
            // It stays stopped, as without us, until it gets SIGCONT.
            EVENT_STOP if signal != libc::SIGTRAP => return (LISTEN, 0),
            0 if signal == AT_RESULT => {
                if let Some(call) = self.pending.remove(&thread) {
                    let has_failed = registers_of(thread).is_ok_and(|it| (-4095..0).contains(&it.result));
                    self.observer.returned(caller, &call, !has_failed);
                }
            }
            0 => return (CONT, signal),
            _ => {}
        }
        (CONT, 0)
    }

    /// Gives the process of a thread. A new one may stop before its parent has reported it, or after.
    fn meet(&mut self, thread: u32) -> u32 {
        if let Some(&process) = self.processes.get(&thread) {
            return process;
        }
        let status = std::fs::read(format!("/proc/{thread}/status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u32>().ok());
        // One that we have seen to its end is traced no more.
        if field("TracerPid:") == Some(0) {
            return thread;
        }
        let process = field("Tgid:").unwrap_or(thread);
        if !status.is_empty() || std::path::Path::new(&format!("/proc/{thread}")).exists() {
            self.processes.insert(thread, process);
            if process == thread {
                self.observer.born(process, field("PPid:").unwrap_or(0));
            }
        }
        process
    }

    fn ended(&mut self, thread: u32) {
        let Some(process) = self.processes.remove(&thread) else { return };
        if let Some(call) = self.pending.remove(&thread) {
            // It was killed in the call, which may have had its effect. A server that waits to its end has taken nothing.
            self.observer.returned(Tracee { process, thread }, &call, !matches!(call, Call::Accept));
        }
        if process == thread {
            self.observer.ended(process);
        }
    }
}

fn decode(caller: Tracee) -> Option<Call> {
    let (why, registers) = (message_of(caller.thread).ok()?, registers_of(caller.thread).ok()?);
    if let Some(place) = why.checked_sub(filter::DESCRIPTOR) {
        return descriptors::decode(registers.number as c_long, registers.arguments, place as usize);
    }
    let row = table::WATCHED.iter().find(|row| row.number as u64 == registers.number);
    let Some(row) = row.filter(|_| why == filter::IN_A_ROW) else {
        return Some(Call::Unknown(match why {
            filter::FOREIGN => "runs a 32-bit program".to_owned(),
            _ => format!("makes the system call {}, which this release does not know", registers.number),
        }));
    };
    (row.decode)(&Arguments { caller, values: registers.arguments }).unwrap_or_else(|why| {
        (!dooms_the_call(&why)).then(|| Call::Unknown(format!("makes a call that cannot be followed: {why}")))
    })
}

/// A bad address or descriptor fails the call too, and a thread that was killed makes none.
fn dooms_the_call(why: &io::Error) -> bool {
    matches!(why.raw_os_error(), Some(libc::EFAULT | libc::ENOENT | libc::ESRCH))
}
