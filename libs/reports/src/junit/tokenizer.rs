//! The tags of an XML stream. quick-xml's own reader holds each run of text whole, and one test's captured output can
//! be gigabytes. So text, CDATA and comments stream past here, and quick-xml reads what is inside a tag.

use std::borrow::Cow;
use std::io::{self, Read};
use std::ops::Range;

use memchr::memmem;
use quick_xml::parser::{ElementParser, Parser};

/// One tag with its attributes. Runners put a whole assertion's text in one.
pub const LONGEST_TAG: usize = 16 << 20;
const CHUNK: usize = 1 << 17;
const CDATA: &[u8] = b"<![CDATA[";

pub enum Token {
    /// What lies between `<` and `>` or `/>`.
    Open {
        tag: Range<usize>,
        is_empty: bool,
    },
    Close {
        name: Range<usize>,
    },
    /// `<?xml ...?>`.
    Declaration {
        is_whole: bool,
    },
    TooLong,
    /// The input ended inside this markup, or outside any.
    End {
        inside: Option<Range<usize>>,
    },
}

pub struct Tokenizer<R> {
    input: R,
    buffer: Vec<u8>,
    /// `buffer[start..end]` is still to be looked at.
    start: usize,
    end: usize,
    /// Where the last token began.
    mark: usize,
    dropped_lines: usize,
}

impl<R: Read> Tokenizer<R> {
    pub fn new(input: R) -> Self {
        Self { input, buffer: Vec::new(), start: 0, end: 0, mark: 0, dropped_lines: 0 }
    }

    /// A part of the last token.
    pub fn bytes(&self, range: Range<usize>) -> &[u8] {
        &self.buffer[range]
    }

    /// The line of the last token.
    pub fn line(&self) -> usize {
        1 + self.dropped_lines + memchr::memchr_iter(b'\n', &self.buffer[..self.mark]).count()
    }

    fn rest(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Reads on, and says whether there was more.
    fn refill(&mut self) -> io::Result<bool> {
        if self.start > 0 {
            self.dropped_lines += memchr::memchr_iter(b'\n', &self.buffer[..self.start]).count();
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end, self.mark) = (0, self.end - self.start, 0);
        }
        if self.buffer.len() < self.end + CHUNK {
            self.buffer.resize(self.end + CHUNK, 0);
        }
        loop {
            match self.input.read(&mut self.buffer[self.end..]) {
                Err(why) if why.kind() == io::ErrorKind::Interrupted => {}
                read => return read.inspect(|read| self.end += read).map(|read| read > 0),
            }
        }
    }

    /// The next token. `text` gets what comes before it, in pieces, and whether each is CDATA.
    pub fn next(&mut self, mut text: impl FnMut(&[u8], bool)) -> io::Result<Token> {
        loop {
            let rest = self.rest();
            let length = if rest.first() == Some(&b'<') { Some(0) } else { memchr::memchr(b'<', rest) };
            let passed = length.unwrap_or(rest.len());
            if passed > 0 {
                text(&rest[..passed], false);
            }
            self.start += passed;
            self.mark = self.start;
            if length.is_none() {
                if self.refill()? {
                    continue;
                }
                return Ok(Token::End { inside: None });
            }
            while self.rest().len() < CDATA.len() && self.refill()? {}
            let ended = match self.rest() {
                [b'<', b'!', b'-', b'-', ..] => self.pass(4, b"-->", |_| {})?,
                rest @ [b'<', b'!', ..] if rest.starts_with(CDATA) => {
                    self.pass(CDATA.len(), b"]]>", |piece| text(piece, true))?
                }
                [b'<', b'?', ..] => {
                    let is_whole = self.pass(2, b"?>", |_| {})?;
                    return Ok(Token::Declaration { is_whole });
                }
                _ => match self.tag()? {
                    Some(token) => return Ok(token),
                    None => true,
                },
            };
            if !ended {
                return Ok(Token::End { inside: Some(0..0) });
            }
        }
    }

    /// Streams what lies between an opening of `skip` bytes and `closing`, and says whether that came.
    fn pass(&mut self, skip: usize, closing: &[u8], mut each: impl FnMut(&[u8])) -> io::Result<bool> {
        self.start += skip;
        loop {
            let rest = self.rest();
            if let Some(length) = memmem::find(rest, closing) {
                each(&rest[..length]);
                self.start += length + closing.len();
                return Ok(true);
            }
            let sure = rest.len().saturating_sub(closing.len() - 1);
            each(&rest[..sure]);
            self.start += sure;
            if !self.refill()? {
                self.start = self.end;
                return Ok(false);
            }
        }
    }

    /// `None` for a part of a DOCTYPE. Those are passed over, so no entity is ever defined.
    fn tag(&mut self) -> io::Result<Option<Token>> {
        let (mut parser, mut seen) = (ElementParser::default(), 1);
        let length = loop {
            if let Some(at) = parser.feed(&self.rest()[seen..]) {
                break seen + at;
            }
            seen = self.rest().len();
            if seen > LONGEST_TAG {
                return Ok(Some(Token::TooLong));
            }
            if !self.refill()? {
                return Ok(Some(Token::End { inside: Some(self.start..self.end) }));
            }
        };
        let inner = self.start + 1..self.start + length;
        self.start += length + 1;
        Ok(match self.buffer[inner.clone()] {
            [b'!', ..] => None,
            [b'/', ..] => Some(Token::Close { name: inner.start + 1..inner.end }),
            [.., b'/'] => Some(Token::Open { tag: inner.start..inner.end - 1, is_empty: true }),
            _ => Some(Token::Open { tag: inner, is_empty: false }),
        })
    }
}

/// Bytes as text, with U+FFFD for any that are not UTF-8.
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// Expands the five predefined entities and numbered characters. Any other stays as it is written.
pub fn unescape(mut raw: &str) -> String {
    const LONGEST_REFERENCE: usize = 12;
    let mut text = String::with_capacity(raw.len());
    while let Some(at) = raw.bytes().position(|byte| byte == b'&') {
        text.push_str(&raw[..at]);
        raw = &raw[at..];
        let length = raw.bytes().take(LONGEST_REFERENCE).position(|byte| byte == b';').map_or(1, |end| end + 1);
        let (length, meaning) =
            quick_xml::escape::unescape(&raw[..length]).map_or((1, "&".into()), |meaning| (length, meaning));
        text.push_str(&meaning);
        raw = &raw[length..];
    }
    text.push_str(raw);
    text
}

pub fn name_of(tag: &[u8]) -> &[u8] {
    &tag[..tag.iter().position(u8::is_ascii_whitespace).unwrap_or(tag.len())]
}
