//! The seccomp filter, which stops a process at the calls of a table and lets all others through.

use std::io;

use nix::errno::Errno;
use nix::libc::{self, sock_filter};

use super::descriptors;
use super::table::{self, Row, When};

/// What the filter tells the watcher of a call that is in no row: that it is another architecture's, or a new one.
pub(super) const FOREIGN: u32 = 1;
pub(super) const NEW: u32 = 2;
pub(super) const IN_A_ROW: u32 = 3;
/// With the place of the descriptor added.
pub(super) const DESCRIPTOR: u32 = 16;

/// A filter has at most 4,096 instructions.
const MOST_DESCRIPTORS: usize = 64;

/// Places in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;

fn low_half_of(argument: usize) -> u32 {
    16 + 8 * argument as u32
}

fn load(place: u32) -> sock_filter {
    sock_filter { code: (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16, jt: 0, jf: 0, k: place }
}

/// `skips` are the numbers of instructions to pass over if the test holds, and if it does not.
fn jump(test: u32, value: u32, skips: (u8, u8)) -> sock_filter {
    sock_filter { code: (libc::BPF_JMP | test | libc::BPF_K) as u16, jt: skips.0, jf: skips.1, k: value }
}

fn answer(action: u32) -> sock_filter {
    sock_filter { code: (libc::BPF_RET | libc::BPF_K) as u16, jt: 0, jf: 0, k: action }
}

fn program(rows: &[Row]) -> Vec<sock_filter> {
    let (stop, allow) = (|why| answer(libc::SECCOMP_RET_TRACE | why), answer(libc::SECCOMP_RET_ALLOW));
    let mut program = vec![
        load(ARCHITECTURE),
        jump(libc::BPF_JEQ, table::ARCHITECTURE, (1, 0)),
        stop(FOREIGN),
        load(NUMBER),
        jump(libc::BPF_JGT, table::NEWEST_KNOWN, (0, 1)),
        stop(NEW),
    ];
    for row in rows {
        let body = match row.when {
            When::Always => vec![stop(IN_A_ROW)],
            When::HasBits(argument, bits) => {
                vec![load(low_half_of(argument)), jump(libc::BPF_JSET, bits, (0, 1)), stop(IN_A_ROW), allow]
            }
            When::NotOfDescriptor { flags } => vec![
                load(low_half_of(flags)),
                jump(libc::BPF_JSET, libc::AT_EMPTY_PATH as u32, (0, 2)),
                load(low_half_of(0)),
                jump(libc::BPF_JEQ, libc::AT_FDCWD as u32, (0, 1)),
                stop(IN_A_ROW),
                allow,
            ],
        };
        program.push(jump(libc::BPF_JEQ, row.number as u32, (0, body.len() as u8)));
        program.extend(body);
    }
    program.push(allow);
    program
}

/// It comes on top of the filter of the table, which stops at another architecture's calls.
fn program_for_descriptors(descriptors: &[u32]) -> Vec<sock_filter> {
    let allow = answer(libc::SECCOMP_RET_ALLOW);
    let mut program = vec![load(ARCHITECTURE), jump(libc::BPF_JEQ, table::ARCHITECTURE, (1, 0)), allow];
    for &(number, place) in descriptors::USES {
        let stop = answer(libc::SECCOMP_RET_TRACE | (DESCRIPTOR + place as u32));
        let tests = Vec::from_iter(descriptors.iter().flat_map(|&it| [jump(libc::BPF_JEQ, it, (0, 1)), stop]));
        let is_the_call = jump(libc::BPF_JEQ, number as u32, (0, tests.len() as u8 + 1));
        program.extend([load(NUMBER), is_the_call, load(low_half_of(place))]);
        program.extend(tests);
    }
    program.push(allow);
    program
}

/// From now on the watcher, which this process must have, is told when one of these is used.
pub fn follow_descriptors(descriptors: &[u32]) -> io::Result<()> {
    if descriptors.len() > MOST_DESCRIPTORS {
        return Err(io::Error::other(format!("it was given more than {MOST_DESCRIPTORS} descriptors")));
    }
    install(program_for_descriptors(descriptors))
}

pub(super) fn follow_calls(rows: &[Row]) -> io::Result<()> {
    install(program(rows))
}

fn install(mut program: Vec<sock_filter>) -> io::Result<()> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    let with = |flags: libc::c_ulong| {
        // SAFETY: `program` and its instructions outlive the call, which copies them.
        Errno::result(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) })
    };
    // Without this flag some kernels turn on a mitigation that slows a simulator by half. Those before 4.17 lack it.
    let install = || with(libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW).or_else(|_| with(0));
    // Only an administrator may have a filter and yet gain privileges.
    Ok(install().or_else(|_| nix::sys::prctl::set_no_new_privs().and_then(|()| install())).map(drop)?)
}
