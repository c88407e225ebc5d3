//! The lock's directory on the server. Each call is atomic, and names its directory by handle, as in NFS.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::time::Duration;

use common::versioned;

use super::conditions::ms;
use super::tasks::Dice;
use crate::protocol::state::State;

pub type Handle = usize;
pub const TOP: Handle = 0;
/// A name in a directory.
pub type Place = (Handle, String);

#[derive(Clone)]
enum Node {
    File(Vec<u8>),
    Dir(Handle),
}

#[derive(Default)]
struct Dir {
    entries: BTreeMap<String, Node>,
    stamp: Duration,
    is_removed: bool,
    had_a_beat: bool,
}

/// A call that changes something.
#[derive(Clone, Debug)]
pub enum Change {
    Create(Place, Vec<u8>),
    Mkdir(Place),
    Rename(Place, Place),
    Unlink(Place),
    Rmdir(Place),
    Touch(Handle),
}

pub struct Server {
    dirs: Vec<Dir>,
    /// Changes within one tick get the same stamp, so a client's cache may miss the later ones for ever.
    tick: Duration,
    /// The leases in the order in which they first stood in a committed state.
    pub arrivals: Vec<String>,
    pub was_vandalised: bool,
}

impl Server {
    pub fn new(dice: &Dice) -> Self {
        let tick = dice.choose(&[Duration::from_nanos(1), ms(4), ms(100)]);
        Self { dirs: vec![Dir::default()], tick, arrivals: Vec::new(), was_vandalised: false }
    }

    pub fn exists(&self, dir: Handle) -> bool {
        !self.dirs[dir].is_removed
    }

    pub fn find(&self, name: &str) -> Result<Handle, ErrorKind> {
        match self.dirs[TOP].entries.get(name) {
            Some(Node::Dir(dir)) => Ok(*dir),
            Some(Node::File(_)) => Err(ErrorKind::NotADirectory),
            None => Err(ErrorKind::NotFound),
        }
    }

    /// A `mkdir` that arrives twice can bring back a lease's name, but not the lease.
    pub fn has_lease(&self, id: &str) -> bool {
        self.find(id).is_ok_and(|dir| self.dirs[dir].had_a_beat)
    }

    pub fn list(&self, dir: Handle) -> Vec<String> {
        self.dirs[dir].entries.keys().cloned().collect()
    }

    pub fn stamp(&self, dir: Handle) -> Duration {
        self.dirs[dir].stamp
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>, ErrorKind> {
        match self.dirs[TOP].entries.get(name) {
            Some(Node::File(bytes)) => Ok(bytes.clone()),
            Some(Node::Dir(_)) => Err(ErrorKind::IsADirectory),
            None => Err(ErrorKind::NotFound),
        }
    }

    fn node(&self, (dir, name): &Place) -> Result<Option<Node>, ErrorKind> {
        if self.exists(*dir) {
            Ok(self.dirs[*dir].entries.get(name).cloned())
        } else {
            Err(ErrorKind::StaleNetworkFileHandle)
        }
    }

    fn touch(&mut self, dir: Handle, now: Duration) {
        let tick = self.tick.as_nanos() as u64;
        self.dirs[dir].stamp = Duration::from_secs(1 << 30) + Duration::from_nanos(now.as_nanos() as u64 / tick * tick);
    }

    fn set(&mut self, (dir, name): &Place, node: Option<Node>, now: Duration) {
        self.dirs[*dir].had_a_beat |= name.starts_with("beat.");
        match node {
            Some(node) => self.dirs[*dir].entries.insert(name.clone(), node),
            None => self.dirs[*dir].entries.remove(name),
        };
        self.touch(*dir, now);
    }

    fn remove_if_empty(&mut self, dir: Handle) -> Result<(), ErrorKind> {
        self.dirs[dir].is_removed = self.dirs[dir].entries.is_empty();
        if self.exists(dir) { Err(ErrorKind::DirectoryNotEmpty) } else { Ok(()) }
    }

    pub fn apply(&mut self, change: &Change, now: Duration) -> Result<(), ErrorKind> {
        match change {
            Change::Create(place, _) | Change::Mkdir(place) if self.node(place)?.is_some() => {
                return Err(ErrorKind::AlreadyExists);
            }
            Change::Create(place, bytes) => self.set(place, Some(Node::File(bytes.clone())), now),
            Change::Mkdir(place) => {
                self.dirs.push(Dir::default());
                self.touch(self.dirs.len() - 1, now);
                self.set(place, Some(Node::Dir(self.dirs.len() - 1)), now);
            }
            Change::Rename(from, to) => {
                let node = self.node(from)?.ok_or(ErrorKind::NotFound)?;
                match (&node, self.node(to)?) {
                    (Node::Dir(_), Some(Node::Dir(old))) => self.remove_if_empty(old)?,
                    (Node::Dir(_), Some(Node::File(_))) => return Err(ErrorKind::NotADirectory),
                    _ => {}
                }
                self.set(from, None, now);
                self.set(to, Some(node), now);
                if self.find("head") == Ok(to.0) {
                    self.note_arrivals(&format!("state.{}", to.1));
                }
            }
            Change::Unlink(place) => match self.node(place)?.ok_or(ErrorKind::NotFound)? {
                Node::File(_) => self.set(place, None, now),
                Node::Dir(_) => return Err(ErrorKind::IsADirectory),
            },
            Change::Rmdir(place) => match self.node(place)?.ok_or(ErrorKind::NotFound)? {
                Node::File(_) => return Err(ErrorKind::NotADirectory),
                Node::Dir(dir) => self.remove_if_empty(dir).map(|()| self.set(place, None, now))?,
            },
            Change::Touch(dir) => self.touch(*dir, now),
        }
        Ok(())
    }

    fn note_arrivals(&mut self, state: &str) {
        let state = self.read(state).ok().and_then(|bytes| versioned::decode::<State>(&bytes, "".as_ref()).ok());
        for entry in state.unwrap_or_default().entries {
            if entry.owner.is_some() && !self.arrivals.contains(&entry.lease) {
                self.arrivals.push(entry.lease);
            }
        }
    }

    /// Spoils or removes the states, or leaves junk in every directory.
    pub fn vandalise(&mut self, dice: &Dice, now: Duration) {
        self.was_vandalised = true;
        let harm = dice.below(3);
        for name in self.list(TOP) {
            match (harm, self.find(&name)) {
                (0 | 1, _) if name.starts_with("state.") => {
                    self.set(&(TOP, name), (harm == 0).then(|| Node::File(b"{\"vers".to_vec())), now);
                }
                (2, Ok(dir)) => self.set(&(dir, ".DS_Store".to_owned()), Some(Node::File(Vec::new())), now),
                _ => {}
            }
        }
    }
}
