//! The sockets that watched processes have made. To talk to those is to talk to themselves.

use std::collections::HashMap;
use std::net::{SocketAddr, UdpSocket};
use std::path::PathBuf;

use sys::watch::Tracee;

/// The worker whose tasks a socket serves. `None`: all.
pub type Serves = Option<u32>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Socket {
    Inode(u64),
    Port(u16),
    File(PathBuf),
    Abstract(Vec<u8>),
}

#[derive(Default)]
pub struct Network {
    own: HashMap<Socket, Serves>,
    /// The contacts with own sockets that no `accept` has answered yet.
    unanswered: usize,
}

impl Network {
    pub fn add(&mut self, socket: Socket, serves: Serves) {
        self.own.insert(socket, serves);
    }

    pub fn is_own(&self, socket: &Socket, worker: Serves) -> bool {
        self.own.get(socket).is_some_and(|serves| serves.is_none() || *serves == worker)
    }

    /// Whether the socket that a process of `worker` turns to is an own one.
    pub fn contact(&mut self, socket: &Socket, worker: Serves) -> bool {
        let is_own = self.is_own(socket, worker);
        self.unanswered += usize::from(is_own);
        is_own
    }

    /// A port may have been chosen by the kernel, so its owner is looked up.
    pub fn contact_host(&mut self, caller: Tracee, address: SocketAddr, worker: Serves) -> bool {
        if !is_of_this_host(address) {
            return false;
        }
        let port = Socket::Port(address.port());
        if !self.own.contains_key(&port) {
            let serves =
                inodes_at(caller, address.port()).into_iter().find_map(|it| self.own.get(&Socket::Inode(it)).copied());
            self.own.extend(serves.map(|serves| (port.clone(), serves)));
        }
        self.contact(&port, worker)
    }

    /// Whether the connection that a process has accepted can be from a watched one.
    pub fn accept(&mut self) -> bool {
        self.unanswered.checked_sub(1).inspect(|left| self.unanswered = *left).is_some()
    }
}

/// Only such an address can be bound. Nothing is sent.
pub fn is_of_this_host(address: SocketAddr) -> bool {
    address.ip().is_loopback() || (!address.ip().is_multicast() && UdpSocket::bind((address.ip(), 0)).is_ok())
}

/// Of the sockets that have this port, in the caller's network.
fn inodes_at(caller: Tracee, port: u16) -> Vec<u64> {
    let end = format!(":{port:04X}");
    let inode = |line: &str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        fields.get(1)?.ends_with(&end).then(|| fields.get(9)?.parse().ok())?
    };
    let tables =
        ["tcp", "tcp6", "udp", "udp6"].map(|name| std::fs::read_to_string(caller.dir().join("net").join(name)));
    tables.iter().flatten().flat_map(|table| table.lines()).filter_map(inode).collect()
}
