//! The start and the end of a text of any length, in bounded memory.

use super::tokenizer::{lossy, unescape};

const HEAD: usize = 1500;
const TAIL: usize = 2500;

#[derive(Default)]
pub struct Excerpt {
    head: Vec<u8>,
    tail: Vec<u8>,
    length: u64,
    /// Runners write a text either escaped or as CDATA, never a mixture that matters.
    is_literal: bool,
}

impl Excerpt {
    pub fn clear(&mut self) {
        self.head.clear();
        self.tail.clear();
        (self.length, self.is_literal) = (0, false);
    }

    pub fn push(&mut self, piece: &[u8], is_literal: bool) {
        self.length += piece.len() as u64;
        self.is_literal |= is_literal;
        let (head, tail) = piece.split_at(piece.len().min(HEAD - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend_from_slice(&tail[tail.len().saturating_sub(TAIL)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL));
    }

    pub fn text(&self) -> String {
        let raw = if self.length <= (HEAD + TAIL) as u64 {
            [&self.head[..], &self.tail].concat()
        } else {
            let head = &self.head[..memchr::memrchr(b'\n', &self.head).unwrap_or(HEAD)];
            let tail = &self.tail[memchr::memchr(b'\n', self.tail.trim_ascii_end()).map_or(0, |at| at + 1)..];
            [head, b"\n[...]\n", tail].concat()
        };
        let raw = lossy(raw.trim_ascii());
        let text = if self.is_literal { raw.into_owned() } else { unescape(&raw) };
        if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
    }
}
