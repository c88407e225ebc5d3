//! The calls that use a descriptor. They are watched only for the few that a command was given.

use nix::libc::{self, c_int, c_long};

use super::call::Call;

/// A shell keeps a stream at this number or above, unused, while it is redirected.
const LOWEST_SAVED: c_int = 10;

/// Each call, with the place of a descriptor among its arguments. To copy a descriptor is to use it.
pub(super) const USES: &[(c_long, usize)] = &[
    (libc::SYS_read, 0),
    (libc::SYS_readv, 0),
    (libc::SYS_pread64, 0),
    (libc::SYS_preadv, 0),
    (libc::SYS_preadv2, 0),
    (libc::SYS_recvfrom, 0),
    (libc::SYS_recvmsg, 0),
    (libc::SYS_write, 0),
    (libc::SYS_writev, 0),
    (libc::SYS_pwrite64, 0),
    (libc::SYS_pwritev, 0),
    (libc::SYS_pwritev2, 0),
    (libc::SYS_splice, 0),
    (libc::SYS_splice, 2),
    (libc::SYS_tee, 0),
    (libc::SYS_copy_file_range, 0),
    (libc::SYS_copy_file_range, 2),
    (SENDFILE, 0),
    (SENDFILE, 1),
    (libc::SYS_mmap, 4),
    (libc::SYS_fcntl, 0),
    (libc::SYS_dup, 0),
    (libc::SYS_dup3, 0),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_dup2, 0),
];

const SENDFILE: c_long = if cfg!(target_arch = "x86_64") { 40 } else { 71 };

/// `place` is that of the descriptor.
pub(super) fn decode(number: c_long, arguments: [u64; 6], place: usize) -> Option<Call> {
    let int = |at: usize| arguments[at] as c_int;
    let is_a_use = match number {
        libc::SYS_mmap => int(3) & libc::MAP_ANONYMOUS == 0,
        libc::SYS_fcntl => matches!(int(1), libc::F_DUPFD | libc::F_DUPFD_CLOEXEC) && int(2) < LOWEST_SAVED,
        _ => true,
    };
    arguments.get(place).filter(|_| is_a_use).map(|&descriptor| Call::Use(descriptor as u32))
}
