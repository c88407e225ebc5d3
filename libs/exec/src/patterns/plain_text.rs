//! Output as patterns see it.

use std::borrow::Cow;

use memchr::memchr2;
use plan::expression::Expression;

/// Whole lines as a terminal shows them: with no colours, with a carriage return as the end of a line, and with U+FFFD
/// for what is not UTF-8.
pub struct PlainText<'t>(Cow<'t, str>);

/// A line that an expression matches.
pub struct Hit<'t> {
    pub line: &'t str,
    /// Where the line starts in the text.
    pub start: usize,
    /// Where the match starts in the line.
    pub column: usize,
}

impl<'t> PlainText<'t> {
    pub fn new(raw: &'t [u8]) -> Self {
        if memchr2(ESCAPE, b'\r', raw).is_none()
            && let Ok(text) = str::from_utf8(raw)
        {
            return Self(Cow::Borrowed(text));
        }
        let text = String::from_utf8(without_controls(raw));
        Self(Cow::Owned(text.unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into_owned())))
    }

    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.0.split_terminator('\n')
    }

    /// In order. The whole text is searched at once, which is far quicker than a look at every line.
    pub fn hits(&self, expression: &Expression) -> impl Iterator<Item = Hit<'_>> {
        // No line follows the last line break.
        let lines = self.0.strip_suffix('\n').unwrap_or(&self.0);
        let mut from = 0;
        std::iter::from_fn(move || {
            if from >= self.0.len() {
                return None;
            }
            let at = expression.find(lines, from)?;
            let start = lines[..at].rfind('\n').map_or(0, |before| before + 1);
            let end = lines[at..].find('\n').map_or(lines.len(), |length| at + length);
            from = end + 1;
            Some(Hit { line: &lines[start..end], start, column: at - start })
        })
    }
}

const ESCAPE: u8 = 0x1b;

fn without_controls(mut raw: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(raw.len());
    while let Some(at) = memchr2(ESCAPE, b'\r', raw) {
        text.extend_from_slice(&raw[..at]);
        raw = match &raw[at..] {
            [b'\r', rest @ ..] => {
                text.push(b'\n');
                rest.strip_prefix(b"\n").unwrap_or(rest)
            }
            [_, b'[', rest @ ..] => {
                let digits = rest.iter().take_while(|byte| matches!(byte, b'0'..=b'?')).count();
                &rest[digits + usize::from(rest.get(digits).is_some_and(u8::is_ascii_alphabetic))..]
            }
            rest => &rest[1..],
        };
    }
    text.extend_from_slice(raw);
    text
}
