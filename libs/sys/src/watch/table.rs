//! The system calls that are watched, and what each one's arguments mean. Any other up to [`NEWEST_KNOWN`] reaches a
//! file or a socket only through a descriptor, which one of these has given.

use std::io;

use nix::libc::{self, c_int, c_long};

use super::call::{Call, Opening, Spelled};
use super::tracee::Arguments;

#[cfg(target_arch = "x86_64")]
pub(super) const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
pub(super) const ARCHITECTURE: u32 = 0xc000_00b7;

/// `mseal`, of Linux 6.10. From 424 on, all architectures share their numbers.
pub(super) const NEWEST_KNOWN: u32 = 462;
const IO_URING_SETUP: c_long = 425;
const OPEN_TREE: c_long = 428;
const MOVE_MOUNT: c_long = 429;
const FSOPEN: c_long = 430;
const CLONE3: c_long = 435;
const OPENAT2: c_long = 437;
const PIDFD_GETFD: c_long = 438;
const FACCESSAT2: c_long = 439;
const FCHMODAT2: c_long = 452;

const TRACES: &str = "traces a process, as a debugger or a leak checker does";
const MOUNTS: &str = "has mounts or namespaces of its own, as a container does";

#[derive(Clone, Copy)]
pub(super) enum When {
    Always,
    /// The argument at this place has one of these bits.
    HasBits(usize, u32),
    /// Unless it has a descriptor and `AT_EMPTY_PATH`, which is how C libraries spell `fstat`.
    NotOfDescriptor {
        flags: usize,
    },
}

/// `None` if this use of the call says nothing.
type Decoded = io::Result<Option<Call>>;

pub(super) struct Row {
    pub number: c_long,
    pub when: When,
    pub decode: fn(&Arguments) -> Decoded,
}

const fn row(number: c_long, decode: fn(&Arguments) -> Decoded) -> Row {
    Row { number, when: When::Always, decode }
}

const fn row_when(number: c_long, when: When, decode: fn(&Arguments) -> Decoded) -> Row {
    Row { number, when, decode }
}

pub(super) const WATCHED: &[Row] = &[
    row(libc::SYS_openat, |it| open(it.path_at(0, true)?, it.int(2))),
    row(OPENAT2, open_with_rules),
    row_when(libc::SYS_newfstatat, When::NotOfDescriptor { flags: 3 }, |it| look(it.path_at(0, it.follows(3))?)),
    row_when(libc::SYS_statx, When::NotOfDescriptor { flags: 2 }, |it| look(it.path_at(0, it.follows(2))?)),
    row(libc::SYS_faccessat, |it| look(it.path_at(0, true)?)),
    row(FACCESSAT2, |it| look(it.path_at(0, it.follows(3))?)),
    row(libc::SYS_readlinkat, |it| look(it.path_at(0, false)?)),
    row(libc::SYS_chdir, |it| look(it.path(0, true)?)),
    row(libc::SYS_statfs, |it| look(it.path(0, true)?)),
    row(libc::SYS_getxattr, |it| look(it.path(0, true)?)),
    row(libc::SYS_lgetxattr, |it| look(it.path(0, false)?)),
    row(libc::SYS_listxattr, |it| look(it.path(0, true)?)),
    row(libc::SYS_llistxattr, |it| look(it.path(0, false)?)),
    row(libc::SYS_inotify_add_watch, |it| look(it.path(1, true)?)),
    row(libc::SYS_name_to_handle_at, |it| look(it.path_at(0, true)?)),
    row(libc::SYS_getdents64, |it| Ok(Some(Call::List(it.file(0)?)))),
    row(libc::SYS_execve, |it| Ok(Some(Call::Execute(it.path(0, true)?, it.raw(1))))),
    row(libc::SYS_execveat, |it| Ok(Some(Call::Execute(it.path_at(0, true)?, it.raw(2))))),
    row(libc::SYS_mkdirat, |it| Ok(Some(Call::Create(it.path_at(0, false)?)))),
    row(libc::SYS_mknodat, |it| Ok(Some(Call::Create(it.path_at(0, false)?)))),
    row(libc::SYS_symlinkat, |it| Ok(Some(Call::Create(it.path_at(1, false)?)))),
    row(libc::SYS_linkat, |it| link(it.path_at(0, it.int(4) & libc::AT_SYMLINK_FOLLOW != 0)?, it.path_at(2, false)?)),
    row(libc::SYS_renameat, |it| rename(it.path_at(0, false)?, it.path_at(2, false)?, 0)),
    row(libc::SYS_renameat2, |it| rename(it.path_at(0, false)?, it.path_at(2, false)?, it.raw(4))),
    row(libc::SYS_unlinkat, |it| Ok(Some(Call::Remove(it.path_at(0, false)?)))),
    row(libc::SYS_truncate, |it| alter(it.path(0, true)?)),
    row(libc::SYS_fchmod, |it| alter(Spelled { base: it.file(0)?, path: "".into(), follows: true })),
    row(libc::SYS_fchmodat, |it| alter(it.path_at(0, true)?)),
    row(FCHMODAT2, |it| alter(it.path_at(0, it.follows(3))?)),
    row(libc::SYS_fchownat, |it| alter(it.path_at(0, it.follows(4))?)),
    row(libc::SYS_utimensat, |it| alter(it.path_at(0, it.follows(3))?)),
    row(libc::SYS_setxattr, |it| alter(it.path(0, true)?)),
    row(libc::SYS_lsetxattr, |it| alter(it.path(0, false)?)),
    row(libc::SYS_removexattr, |it| alter(it.path(0, true)?)),
    row(libc::SYS_lremovexattr, |it| alter(it.path(0, false)?)),
    row(libc::SYS_connect, |it| contact(it, &[(it.raw(1), it.raw(2))])),
    row_when(libc::SYS_sendto, When::HasBits(5, !0), |it| contact(it, &[(it.raw(4), it.raw(5))])),
    row(libc::SYS_sendmsg, |it| send(it, 1)),
    row(libc::SYS_sendmmsg, |it| send(it, it.raw(2).min(1024))),
    row(libc::SYS_bind, |it| Ok(Some(Call::Offer(it.inode(0)?, it.address(it.raw(1), it.raw(2))?)))),
    row(libc::SYS_listen, |it| Ok(Some(Call::Offer(it.inode(0)?, None)))),
    row(libc::SYS_accept, |_| Ok(Some(Call::Accept))),
    row(libc::SYS_accept4, |_| Ok(Some(Call::Accept))),
    row(libc::SYS_ptrace, |_| Ok(Some(Call::Forbidden(TRACES)))),
    row_when(libc::SYS_clone, When::HasBits(0, libc::CLONE_UNTRACED as u32), |_| Ok(Some(Call::Forbidden(TRACES)))),
    row(CLONE3, |it| {
        Ok((it.number_at(it.raw(0))? & libc::CLONE_UNTRACED as u64 != 0).then_some(Call::Forbidden(TRACES)))
    }),
    // Such a filter outranks ours, and may let a call through.
    row_when(libc::SYS_seccomp, When::HasBits(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32), |_| {
        unknown("has a watcher of its own")
    }),
    row_when(libc::SYS_unshare, When::HasBits(0, (libc::CLONE_NEWNS | libc::CLONE_NEWUSER) as u32), |_| {
        unknown(MOUNTS)
    }),
    row(libc::SYS_setns, |_| unknown(MOUNTS)),
    row(libc::SYS_mount, |_| unknown(MOUNTS)),
    row(libc::SYS_umount2, |_| unknown(MOUNTS)),
    row(libc::SYS_chroot, |_| unknown(MOUNTS)),
    row(libc::SYS_pivot_root, |_| unknown(MOUNTS)),
    row(OPEN_TREE, |_| unknown(MOUNTS)),
    row(MOVE_MOUNT, |_| unknown(MOUNTS)),
    row(FSOPEN, |_| unknown(MOUNTS)),
    row(IO_URING_SETUP, |_| Ok(Some(Call::Ring))),
    row(libc::SYS_open_by_handle_at, |_| unknown("opens a file by its handle")),
    row(PIDFD_GETFD, |_| unknown("takes a descriptor from another process")),
    row(libc::SYS_fanotify_init, |_| unknown("uses fanotify")),
    #[cfg(target_arch = "x86_64")]
    row(libc::SYS_open, |it| open(it.path(0, true)?, it.int(1))),
    #[cfg(target_arch = "x86_64")]
    row(libc::SYS_creat, |it| open(it.path(0, true)?, libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC)),
    #[cfg(target_arch = "x86_64")]
    row(libc::SYS_stat, |it| look(it.path(0, true)?)),
    #[cfg(target_arch = "x86_64")]
    row(libc::SYS_lstat, |it| look(it.path(0, false)?)),
    #[cfg(target_arch = "x86_64")]
    row(libc::SYS_access, |it| look(it.path(0, true)?)),
    #[cfg(target_arch = "x86_64")]
    row(libc::SYS_readlink, |it| look(it.path(0, false)?)),
    #[cfg(target_arch = "x86_64")]
    row(libc::SYS_getdents, |it| Ok(Some(Call::List(it.file(0)?)))),
    #[cfg(target_arch = "x86_64")]
    row(libc::SYS_mkdir, |it| Ok(Some(Call::Create(it.path(0, false)?)))),
    #[cfg(target_arch = "x86_64")]
    row(libc::SYS_mknod, |it| Ok(Some(Call::Create(it.path(0, false)?)))),
    #[cfg(target_arch = "x86_64")]
    row(libc::SYS_symlink, |it| Ok(Some(Call::Create(it.path(1, false)?)))),
    #[cfg(target_arch = "x86_64")]
    row(libc::SYS_link, |it| link(it.path(0, false)?, it.path(1, false)?)),
    #[cfg(target_arch = "x86_64")]
    row(libc::SYS_rename, |it| rename(it.path(0, false)?, it.path(1, false)?, 0)),
    #[cfg(target_arch = "x86_64")]
    row(libc::SYS_unlink, |it| Ok(Some(Call::Remove(it.path(0, false)?)))),
    #[cfg(target_arch = "x86_64")]
    row(libc::SYS_rmdir, |it| Ok(Some(Call::Remove(it.path(0, false)?)))),
    #[cfg(target_arch = "x86_64")]
    row(libc::SYS_chmod, |it| alter(it.path(0, true)?)),
    #[cfg(target_arch = "x86_64")]
    row(libc::SYS_chown, |it| alter(it.path(0, true)?)),
    #[cfg(target_arch = "x86_64")]
    row(libc::SYS_lchown, |it| alter(it.path(0, false)?)),
    #[cfg(target_arch = "x86_64")]
    row(libc::SYS_utime, |it| alter(it.path(0, true)?)),
    #[cfg(target_arch = "x86_64")]
    row(libc::SYS_utimes, |it| alter(it.path(0, true)?)),
    #[cfg(target_arch = "x86_64")]
    row(libc::SYS_futimesat, |it| alter(it.path_at(0, true)?)),
];

fn open(mut path: Spelled, flags: c_int) -> Decoded {
    let has = |flag| flags & flag == flag;
    let is_exclusive = has(libc::O_CREAT | libc::O_EXCL);
    path.follows = !has(libc::O_NOFOLLOW) && !is_exclusive;
    if has(libc::O_PATH) || has(libc::O_TMPFILE) {
        return look(path);
    }
    let mode = flags & (libc::O_WRONLY | libc::O_RDWR);
    let (reads, writes) = (mode != libc::O_WRONLY, mode != libc::O_RDONLY);
    let opening = Opening { reads, writes, creates: has(libc::O_CREAT), empties: has(libc::O_TRUNC), is_exclusive };
    Ok(Some(Call::Open(path, opening)))
}

/// `open_how` has the flags, the mode, and the rules for the path. All rules but one only refuse some paths.
fn open_with_rules(it: &Arguments) -> Decoded {
    if it.number_at(it.raw(2).wrapping_add(16))? & libc::RESOLVE_IN_ROOT != 0 {
        return unknown(MOUNTS);
    }
    open(it.path_at(0, true)?, it.number_at(it.raw(2))? as c_int)
}

fn look(path: Spelled) -> Decoded {
    Ok(Some(path.as_mark().unwrap_or(Call::Look(path))))
}

fn alter(path: Spelled) -> Decoded {
    Ok(Some(Call::Alter(path)))
}

fn link(from: Spelled, to: Spelled) -> Decoded {
    Ok(Some(Call::Link { from, to }))
}

fn rename(from: Spelled, to: Spelled, flags: u64) -> Decoded {
    Ok(Some(Call::Rename { from, to, exchanges: flags & u64::from(libc::RENAME_EXCHANGE) != 0 }))
}

/// `addresses` are places in the caller's memory, each with its length.
fn contact(it: &Arguments, addresses: &[(u64, u64)]) -> Decoded {
    let addresses: io::Result<Vec<_>> = addresses.iter().map(|&(place, length)| it.address(place, length)).collect();
    let addresses: Vec<_> = addresses?.into_iter().flatten().collect();
    Ok((!addresses.is_empty()).then_some(Call::Contact(addresses)))
}

/// The header of each of the `count` messages begins with the place and the length of its address.
fn send(it: &Arguments, count: u64) -> Decoded {
    let address = |at: u64| {
        let header = it.raw(1).wrapping_add(at * size_of::<libc::mmsghdr>() as u64);
        Ok((it.number_at(header)?, it.number_at(header.wrapping_add(8))?))
    };
    contact(it, &(0..count).map(address).collect::<io::Result<Vec<_>>>()?)
}

fn unknown(what: &str) -> Decoded {
    Ok(Some(Call::Unknown(what.to_owned())))
}
