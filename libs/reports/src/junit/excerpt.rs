//! The start, the error lines and the end of a text of any length, in bounded memory.

use crate::cause::Findings;

use super::tokenizer::{lossy, unescape};

const HEAD: usize = 1500;
const TAIL: usize = 2500;
const MOST_ERRORS: usize = 20;
const LONGEST_LINE: usize = 1000;

#[derive(Default)]
pub struct Excerpt {
    head: Vec<u8>,
    tail: Vec<u8>,
    length: u64,
    /// Runners write a text either escaped or as CDATA, never a mixture that matters.
    is_literal: bool,
    /// Only once the text is too long to be kept whole.
    errors: Option<Box<Errors>>,
}

struct Errors {
    findings: Findings,
    line: Vec<u8>,
}

impl Errors {
    fn push(&mut self, piece: &[u8], is_literal: bool) {
        for part in piece.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(&part[..part.len().min(LONGEST_LINE - self.line.len())]);
            if part.ends_with(b"\n") {
                let raw = lossy(&self.line);
                let text = if is_literal || !raw.contains('&') { raw } else { unescape(&raw).into() };
                text.lines().for_each(|line| self.findings.line(line));
                self.line.clear();
            }
        }
    }
}

impl Excerpt {
    pub fn clear(&mut self) {
        self.head.clear();
        self.tail.clear();
        (self.length, self.is_literal) = (0, false);
        self.errors = None;
    }

    pub fn push(&mut self, piece: &[u8], is_literal: bool) {
        self.length += piece.len() as u64;
        self.is_literal |= is_literal;
        if self.length > (HEAD + TAIL) as u64 {
            let errors = self.errors.get_or_insert_with(|| {
                let mut errors = Box::new(Errors { findings: Findings::new(MOST_ERRORS), line: Vec::new() });
                [&self.head, &self.tail].into_iter().for_each(|kept| errors.push(kept, self.is_literal));
                errors
            });
            errors.push(piece, self.is_literal);
        }
        let (head, tail) = piece.split_at(piece.len().min(HEAD - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend_from_slice(&tail[tail.len().saturating_sub(TAIL)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL));
    }

    pub fn into_text(mut self) -> String {
        let Some(errors) = self.errors.take() else { return self.decoded(&[&self.head[..], &self.tail].concat()) };
        let head = self.decoded(&self.head[..memchr::memrchr(b'\n', &self.head).unwrap_or(HEAD)]);
        let tail = self.decoded(&self.tail[memchr::memchr(b'\n', self.tail.trim_ascii_end()).map_or(0, |at| at + 1)..]);
        let (found, _) = errors.findings.finish();
        let is_kept =
            |lines: &Vec<String>| [&head, &tail].iter().any(|end| lines.iter().all(|line| end.contains(line)));
        let between =
            found.into_iter().map(|it| it.lines).filter(|lines| !is_kept(lines)).map(|lines| lines.join("\n"));
        let between: Vec<String> = between.collect();
        [vec![head], between, vec![tail]].concat().join("\n[...]\n")
    }

    fn decoded(&self, raw: &[u8]) -> String {
        let raw = lossy(raw.trim_ascii());
        let text = if self.is_literal { raw.into_owned() } else { unescape(&raw) };
        if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
    }
}
