//! What a system call asks for, whichever of its many forms it has.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;

/// A path as a process gave it.
#[derive(Clone, Debug)]
pub struct Spelled {
    /// The directory at which it starts. It has no links in it.
    pub base: PathBuf,
    pub path: PathBuf,
    /// Whether the call follows a link at its end.
    pub follows: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Opening {
    pub reads: bool,
    pub writes: bool,
    pub creates: bool,
    pub empties: bool,
    /// It fails if the file exists.
    pub is_exclusive: bool,
}

#[derive(Clone, Debug)]
pub enum Address {
    Internet(SocketAddr),
    File(Spelled),
    /// A local socket's name that is no path.
    Abstract(Vec<u8>),
}

#[derive(Clone, Debug)]
pub enum Call {
    Open(Spelled, Opening),
    /// It asks whether something is there, or what it is like.
    Look(Spelled),
    /// It reads the names in a directory.
    List(PathBuf),
    /// With where its words are, for [`super::Tracee::words`].
    Execute(Spelled, u64),
    /// It makes a directory, a symbolic link or a pipe.
    Create(Spelled),
    Link {
        from: Spelled,
        to: Spelled,
    },
    Rename {
        from: Spelled,
        to: Spelled,
        exchanges: bool,
    },
    Remove(Spelled),
    /// It changes a file's mode, owner, dates, length or attributes.
    Alter(Spelled),
    /// It connects or sends to each of these.
    Contact(Vec<Address>),
    /// It gives the socket with this inode an address, or lets it listen.
    Offer(u64, Option<Address>),
    Accept,
    /// It reads, writes or copies one of the descriptors of [`super::follow_descriptors`].
    Use(u32),
    /// From [`super::mark`].
    Mark(String, OsString),
    /// It sets up io_uring, through which it can use files with no call that we see.
    Ring,
    /// It cannot work under a watcher. The text is a clause, such as "traces a process".
    Forbidden(&'static str),
    /// Its effect cannot be told. The text is such a clause.
    Unknown(String),
}
