//! Reading from a watched thread while it stands still: its memory, and what its descriptors lead to.

use std::ffi::{CString, OsStr, OsString};
use std::fs::{self, Metadata};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::libc::{self, c_int};

use super::call::{Address, Call, Spelled};
use super::marks::PREFIX;

/// No page is smaller, so a read that ends at a multiple of this does not reach into an unmapped one.
const PAGE: u64 = 4096;
/// Linux takes no longer argument, and no such path.
const LONGEST_TEXT: usize = 128 << 10;
const MOST_WORDS: u64 = 100_000;

#[derive(Clone, Copy, Debug)]
pub struct Tracee {
    pub process: u32,
    pub thread: u32,
}

impl Tracee {
    /// Its directory in /proc.
    pub fn dir(self) -> PathBuf {
        format!("/proc/{}", self.thread).into()
    }

    /// The words of a [`Call::Execute`].
    pub fn words(self, place: u64) -> io::Result<Vec<OsString>> {
        let places = (0..MOST_WORDS).map(|at| self.number_at(place.wrapping_add(at * 8)));
        places.take_while(|word| !matches!(word, Ok(0))).map(|word| self.text(word?)).collect()
    }

    fn read(self, place: u64, bytes: &mut [u8]) -> io::Result<()> {
        let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        let theirs = libc::iovec { iov_base: std::ptr::without_provenance_mut(place as usize), iov_len: bytes.len() };
        // SAFETY: it writes only to `bytes`. The other address is the tracee's.
        let read = Errno::result(unsafe { libc::process_vm_readv(self.thread as i32, &ours, 1, &theirs, 1, 0) })?;
        if read as usize == bytes.len() { Ok(()) } else { Err(Errno::EFAULT.into()) }
    }

    fn number_at(self, place: u64) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.read(place, &mut bytes).map(|()| u64::from_ne_bytes(bytes))
    }

    fn text(self, place: u64) -> io::Result<OsString> {
        let mut text = Vec::new();
        while text.len() < LONGEST_TEXT {
            let (start, next) = (text.len(), place.wrapping_add(text.len() as u64));
            text.resize(start + (PAGE - next % PAGE).min(256) as usize, 0);
            self.read(next, &mut text[start..])?;
            if let Some(end) = text[start..].iter().position(|&byte| byte == 0) {
                text.truncate(start + end);
                break;
            }
        }
        Ok(OsString::from_vec(text))
    }
}

/// Whether executing this file would raise its caller's privileges, which a watched process cannot.
pub fn gains_privilege(path: &Path, found: &Metadata) -> bool {
    let (user, group) = (nix::unistd::geteuid(), nix::unistd::getegid());
    let has_capabilities = || {
        let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return false };
        // SAFETY: both texts end in a NUL, and with a size of 0 nothing is written.
        unsafe { libc::getxattr(path.as_ptr(), c"security.capability".as_ptr(), std::ptr::null_mut(), 0) > 0 }
    };
    (found.mode() & libc::S_ISUID != 0 && found.uid() != user.as_raw())
        || (found.mode() & libc::S_ISGID != 0 && found.gid() != group.as_raw())
        || (!user.is_root() && has_capabilities())
}

/// Those of one call. Each method takes an argument's place, from 0.
pub(super) struct Arguments {
    pub caller: Tracee,
    pub values: [u64; 6],
}

impl Arguments {
    pub fn raw(&self, at: usize) -> u64 {
        self.values[at]
    }

    pub fn int(&self, at: usize) -> c_int {
        self.values[at] as c_int
    }

    pub fn follows(&self, flags: usize) -> bool {
        self.int(flags) & libc::AT_SYMLINK_NOFOLLOW == 0
    }

    pub fn number_at(&self, place: u64) -> io::Result<u64> {
        self.caller.number_at(place)
    }

    fn link_of(&self, descriptor: c_int) -> String {
        match descriptor {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.caller.thread),
            _ => format!("/proc/{}/fd/{descriptor}", self.caller.thread),
        }
    }

    /// What a descriptor leads to.
    pub fn file(&self, at: usize) -> io::Result<PathBuf> {
        fs::read_link(self.link_of(self.int(at)))
    }

    pub fn inode(&self, at: usize) -> io::Result<u64> {
        Ok(fs::metadata(self.link_of(self.int(at)))?.ino())
    }

    pub fn path(&self, at: usize, follows: bool) -> io::Result<Spelled> {
        self.spelled(libc::AT_FDCWD, self.caller.text(self.raw(at))?, follows)
    }

    /// A directory's descriptor, and the path that follows it. With no path, the descriptor's own file is meant.
    pub fn path_at(&self, at: usize, follows: bool) -> io::Result<Spelled> {
        let path = if self.raw(at + 1) == 0 { OsString::new() } else { self.caller.text(self.raw(at + 1))? };
        self.spelled(self.int(at), path, follows)
    }

    fn spelled(&self, dir: c_int, path: OsString, follows: bool) -> io::Result<Spelled> {
        let base = if path.as_bytes().starts_with(b"/") { "/".into() } else { fs::read_link(self.link_of(dir))? };
        Ok(Spelled { base, path: path.into(), follows })
    }

    /// `None` if there is none, or if it is the kernel's.
    pub fn address(&self, place: u64, length: u64) -> io::Result<Option<Address>> {
        let (mut bytes, length) = ([0; size_of::<libc::sockaddr_storage>()], length as u32 as usize);
        if place == 0 || length <= 2 || length > bytes.len() {
            return Ok(None);
        }
        self.caller.read(place, &mut bytes[..length])?;
        let port = u16::from_be_bytes([bytes[2], bytes[3]]);
        Ok(Some(match c_int::from(u16::from_ne_bytes([bytes[0], bytes[1]])) {
            libc::AF_UNSPEC | libc::AF_NETLINK => return Ok(None),
            libc::AF_INET => {
                let host = Ipv4Addr::new(bytes[4], bytes[5], bytes[6], bytes[7]);
                Address::Internet(SocketAddr::new(host.into(), port))
            }
            libc::AF_INET6 => {
                let host = Ipv6Addr::from(std::array::from_fn::<u8, 16, _>(|at| bytes[8 + at]));
                Address::Internet(SocketAddr::new(host.to_canonical(), port))
            }
            libc::AF_UNIX if bytes[2] == 0 => Address::Abstract(bytes[3..length].to_vec()),
            libc::AF_UNIX => {
                let path = bytes[2..length].split(|&byte| byte == 0).next().unwrap_or_default();
                Address::File(self.spelled(libc::AT_FDCWD, OsStr::from_bytes(path).to_owned(), true)?)
            }
            family => return Err(io::Error::other(format!("its socket is of the family {family}"))),
        }))
    }
}

impl Spelled {
    pub(super) fn as_mark(&self) -> Option<Call> {
        let text = self.path.as_os_str().as_bytes().strip_prefix(PREFIX.as_bytes())?;
        let (verb, argument) = text.split_at(text.iter().position(|&byte| byte == b'/')?);
        Some(Call::Mark(String::from_utf8_lossy(verb).into_owned(), OsStr::from_bytes(&argument[1..]).to_owned()))
    }
}
