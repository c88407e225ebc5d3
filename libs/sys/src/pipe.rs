//! Looking into a pipe or a socket without taking anything out of it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileTypeExt;

use nix::errno::Errno;
use nix::libc;
use nix::sys::socket::{MsgFlags, recv};

/// How many bytes wait to be read.
pub fn unread(stream: impl AsFd) -> io::Result<usize> {
    let mut count: libc::c_int = 0;
    // SAFETY: FIONREAD writes one int.
    Errno::result(unsafe { libc::ioctl(stream.as_fd().as_raw_fd(), libc::FIONREAD, &mut count) })?;
    Ok(count as usize)
}

/// Waits up to `millis` until there is something to read, and says whether every writer has gone.
pub fn has_no_writer(stream: &File, millis: u8) -> bool {
    let mut asked = libc::pollfd { fd: stream.as_raw_fd(), events: libc::POLLIN | libc::POLLRDHUP, revents: 0 };
    // SAFETY: there is one entry. It is not nix's `poll`, since that does not know POLLRDHUP.
    unsafe { libc::poll(&mut asked, 1, millis.into()) };
    asked.revents & (libc::POLLHUP | libc::POLLRDHUP) != 0
}

/// A copy of the first bytes that wait to be read, as many as a usual pipe holds. It never waits.
pub fn peek(stream: &File) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; unread(stream)?];
    if bytes.is_empty() {
        return Ok(bytes);
    }
    let (mut copy, to_copy) = io::pipe()?;
    let is_socket = stream.metadata()?.file_type().is_socket();
    let peeked = if is_socket {
        recv(stream.as_raw_fd(), &mut bytes, MsgFlags::MSG_PEEK | MsgFlags::MSG_DONTWAIT)
    } else {
        // SAFETY: both descriptors are open, and no memory is passed.
        let copied =
            unsafe { libc::tee(stream.as_raw_fd(), to_copy.as_raw_fd(), bytes.len(), libc::SPLICE_F_NONBLOCK) };
        Errno::result(copied).map(|length| length as usize)
    };
    // Another reader of the stream may have come first.
    bytes.truncate(peeked.or_else(|why| if why == Errno::EAGAIN { Ok(0) } else { Err(why) })?);
    if !is_socket {
        copy.read_exact(&mut bytes)?;
    }
    Ok(bytes)
}
