//! What a task has printed, byte for byte and in order.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};

use common::secrets::Secrets;
use sys::child::Stream;

/// Of one task, and of all that a process holds.
const MOST_BYTES: usize = 64 << 20;
const MOST_IN_ALL: usize = 512 << 20;
static IN_ALL: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Default)]
pub struct Printed {
    /// Each but the last of a stream ends with a line, so that no word is cut.
    pieces: Vec<(Stream, Vec<u8>)>,
    /// By stream, the place of a piece whose last line has not ended.
    open: [Option<usize>; 2],
    bytes: usize,
}

impl Printed {
    pub fn push(&mut self, stream: Stream, bytes: &[u8]) {
        self.bytes = self.bytes.saturating_add(bytes.len());
        if self.bytes > MOST_BYTES || IN_ALL.fetch_add(bytes.len(), Ordering::Relaxed) > MOST_IN_ALL {
            *self = Self { bytes: usize::MAX, ..Self::default() };
        } else if !bytes.is_empty() {
            let last = self.pieces.len().checked_sub(1).filter(|&last| self.pieces[last].0 == stream);
            let at = self.open[stream as usize].or(last).unwrap_or_else(|| {
                self.pieces.push((stream, Vec::new()));
                self.pieces.len() - 1
            });
            self.pieces[at].1.extend_from_slice(bytes);
            self.open[stream as usize] = (!bytes.ends_with(b"\n")).then_some(at);
        }
    }

    pub(super) fn append(&mut self, other: Self) {
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.pieces.extend(other.pieces);
    }

    /// All of one stream.
    fn whole(&self, stream: Stream) -> Vec<u8> {
        Vec::from_iter(self.pieces.iter().filter(|it| it.0 == stream).map(|it| &it.1[..])).concat()
    }

    /// With each secret's name in place of its value. The error is a clause that follows "it".
    pub(super) fn without(mut self, secrets: &Secrets) -> Result<Self, String> {
        if self.bytes > MOST_BYTES {
            return Err(format!("prints more than can be kept, which is {}M at most", MOST_BYTES >> 20));
        }
        self.pieces.iter_mut().for_each(|(_, bytes)| *bytes = secrets.hidden(std::mem::take(bytes)));
        let has =
            |value| [Stream::Out, Stream::Err].iter().any(|&it| memchr::memmem::find(&self.whole(it), value).is_some());
        match secrets.all().find(|(_, value)| has(value.as_bytes())) {
            Some((name, _)) => Err(format!("prints the value of {name} in pieces")),
            None => Ok(self),
        }
    }

    /// Whether it holds `place` among bytes that are not text. In text, another can be put for it.
    pub(super) fn is_bound_to(&self, place: &str) -> bool {
        let is_text = |bytes: &[u8]| str::from_utf8(bytes).is_ok() && !bytes.contains(&0);
        self.pieces.iter().any(|(_, it)| memchr::memmem::find(it, place.as_bytes()).is_some() && !is_text(it))
    }

    /// Each piece is a byte for its stream, eight for its length, and itself. The `places` come first, as stream 2.
    pub(super) fn encode<'p>(&self, places: impl Iterator<Item = &'p String>) -> Vec<u8> {
        let places = places.map(|place| (2, place.as_bytes()));
        let mut encoded = Vec::new();
        for (stream, bytes) in places.chain(self.pieces.iter().map(|(stream, bytes)| (*stream as u8, &bytes[..]))) {
            encoded.push(stream);
            encoded.extend((bytes.len() as u64).to_le_bytes());
            encoded.extend(bytes);
        }
        encoded
    }

    /// Prints what was encoded, with the checkout's path `top` in place of the earlier one.
    pub(super) fn print(mut encoded: &[u8], top: &str, is_here: impl Fn(&str) -> bool) {
        let mut earlier = Vec::new();
        while let Some(([stream, length @ ..], rest)) = encoded.split_first_chunk::<9>() {
            let Some((bytes, rest)) = rest.split_at_checked(u64::from_le_bytes(*length) as usize) else { return };
            encoded = rest;
            let text = str::from_utf8(bytes);
            let moved = text.ok().map(|text| with_place(text, &earlier, top));
            let bytes = moved.as_ref().map_or(bytes, String::as_bytes);
            match stream {
                0 => drop(io::stdout().write_all(bytes).and_then(|()| io::stdout().flush())),
                1 => drop(io::stderr().write_all(bytes)),
                _ => earlier.extend(text.ok().filter(|place| place.len() > 1 && !is_here(place))),
            }
        }
    }
}

/// A place counts only as a whole name, so `/ci/a` is not in `/ci/ab` or `/old/ci/a`.
fn with_place(text: &str, earlier: &[&str], top: &str) -> String {
    let is_of_a_name = |it: char| it.is_alphanumeric() || "_-".contains(it);
    let (mut moved, mut from) = (String::new(), 0);
    for (at, _) in text.match_indices('/') {
        let before = text[..at].trim_end_matches(is_of_a_name);
        let is_whole = |place: &&&str| text[at..].strip_prefix(**place).is_some_and(|it| !it.starts_with(is_of_a_name));
        if let Some(place) = earlier.iter().find(is_whole).filter(|_| at >= from && !before.ends_with('/')) {
            moved.extend([&text[from..at], top]);
            from = at + place.len();
        }
    }
    moved + &text[from..]
}

#[test]
fn a_place_is_replaced_only_as_a_whole_name() {
    let moved = with_place("cc -I/ci/a/inc '/ci/a' /ci/ab /old/ci/a /ci/a.", &["/ci/a"], "/new");
    assert_eq!(moved, "cc -I/new/inc '/new' /ci/ab /old/ci/a /new.");
}
