//! What a command does with the descriptors that it was given.

use std::path::Path;

use sys::watch::{Spelled, Tracee};

use super::session::{Seat, Session};
use crate::machine::streams;
use crate::trace::{Item, Unseen};

const UNKNOWN_INPUT: &str =
    "reads its standard input, which is not a whole file; give it `</dev/null` if it needs none";

impl Session {
    pub fn use_descriptor(&mut self, seat: Seat, caller: Tracee, descriptor: u32) {
        let Some(given) = self.around.streams.find(&caller.dir(), descriptor) else { return };
        if !self.used_streams.insert(given) {
            return;
        }
        if self.around.orders.is_none() {
            return self.scope(seat).0.add(Item::read(streams::input_of_a_job()));
        }
        let item = match (given == 0).then(|| streams::standard_input(&caller.dir(), descriptor)) {
            Some(Some(input)) => Item::read(input),
            Some(None) => Item::Unseen(Unseen::Other(UNKNOWN_INPUT.to_owned())),
            None => Item::Unseen(Unseen::Other(format!("uses the descriptor {given}, which it was given"))),
        };
        self.scope(seat).0.add(item);
    }

    /// Call it for each path that is opened, since some lead to a descriptor.
    pub fn use_descriptor_at(&mut self, seat: Seat, caller: Tracee, Spelled { path, .. }: &Spelled) {
        let below = ["/dev/fd", "/proc/self/fd"].iter().find_map(|dir| path.strip_prefix(dir).ok());
        let number = below.and_then(|name| name.to_str()?.parse().ok());
        if let Some(descriptor) = number.or((path == Path::new("/dev/stdin")).then_some(0)) {
            self.use_descriptor(seat, caller, descriptor);
        }
    }
}
