//! Finding the few lines of a block of output that have some literal text, without a look at every line.

use std::borrow::Cow;
use std::cell::OnceCell;

use memchr::memmem::Finder;
use memchr::{memchr, memchr2, memrchr};

/// Whole lines as a terminal shows them: with no colours, and with a carriage return as the end of a line.
pub struct Lines<'t> {
    text: Cow<'t, [u8]>,
    lower_case: OnceCell<Vec<u8>>,
}

impl<'t> Lines<'t> {
    pub fn new(mut raw: &'t [u8]) -> Self {
        let mut text = Cow::Borrowed(&raw[..0]);
        while let Some(at) = memchr2(0x1b, b'\r', raw) {
            text.to_mut().extend_from_slice(&raw[..at]);
            raw = match &raw[at..] {
                [b'\r', rest @ ..] => {
                    text.to_mut().push(b'\n');
                    rest.strip_prefix(b"\n").unwrap_or(rest)
                }
                [_, b'[', rest @ ..] => {
                    let digits = rest.iter().take_while(|byte| matches!(byte, b'0'..=b'?')).count();
                    &rest[digits + usize::from(rest.get(digits).is_some_and(u8::is_ascii_alphabetic))..]
                }
                rest => &rest[1..],
            };
        }
        match &mut text {
            Cow::Owned(start) => start.extend_from_slice(raw),
            Cow::Borrowed(whole) => *whole = raw,
        }
        Self { text, lower_case: OnceCell::new() }
    }

    /// The lines that have one of `literals`, in order, each with where it starts.
    pub fn having<'s>(&'s self, literals: &'s Literals) -> impl Iterator<Item = (usize, Cow<'s, str>)> {
        let text = &*self.text;
        let searched =
            if literals.ignores_case { self.lower_case.get_or_init(|| text.to_ascii_lowercase()) } else { text };
        let mut hits: Vec<Option<usize>> = literals.finders.iter().map(|finder| finder.find(searched)).collect();
        std::iter::from_fn(move || {
            let hit = hits.iter().flatten().copied().min().filter(|&hit| hit < text.len())?;
            let start = memrchr(b'\n', &text[..hit]).map_or(0, |at| at + 1);
            let end = memchr(b'\n', &text[hit..]).map_or(text.len(), |at| hit + at);
            for (hit, finder) in hits.iter_mut().zip(&literals.finders) {
                if hit.is_some_and(|hit| hit <= end) {
                    *hit = searched.get(end + 1..).and_then(|rest| finder.find(rest)).map(|at| end + 1 + at);
                }
            }
            Some((start, String::from_utf8_lossy(&text[start..end])))
        })
    }
}

pub struct Literals {
    finders: Vec<Finder<'static>>,
    ignores_case: bool,
}

impl Literals {
    /// To ignore case, give them in lower case. Every line has the empty one.
    pub fn new(any_of: &[impl AsRef<[u8]>], ignores_case: bool) -> Self {
        Self { finders: any_of.iter().map(|literal| Finder::new(literal).into_owned()).collect(), ignores_case }
    }
}
