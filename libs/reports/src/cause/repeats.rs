//! A simulation can print one error a million times, with other numbers. It is masked only a few times.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::mask::{is_hex, masked};

/// Fewer texts than this are not worth remembering.
const FEW: usize = 64;
/// Past this, a new text is masked each time that it comes, so memory is bounded and no error is lost.
const MOST_REMEMBERED: usize = 1024;

/// A text's shape is the text with ones for its numbers. Those of one shape are masked alike if they agree in the
/// numbers that the mask keeps, such as a source line's.
#[derive(Clone, Default)]
pub struct Repeats {
    asked: usize,
    /// For each shape, which of its numbers the mask keeps.
    telling: HashMap<String, Vec<usize>>,
    /// By shape and telling numbers.
    masks: HashMap<String, Arc<str>>,
    /// Of the latest text: its shape, and where each number is in the text and begins in the shape.
    shape: String,
    numbers: Vec<(Range<usize>, usize)>,
}

impl Repeats {
    /// As [`masked`], for no test in particular.
    pub fn masked(&mut self, text: &str) -> Arc<str> {
        let anew = || Arc::from(masked("", text));
        self.asked += 1;
        if self.asked <= FEW {
            return anew();
        }
        self.take_shape(text);
        let Some(telling) = self.telling.get(&self.shape) else {
            if self.telling.len() < MOST_REMEMBERED {
                self.telling.insert(self.shape.clone(), self.telling_numbers());
            }
            return anew();
        };
        for (number, _) in telling.iter().filter_map(|&nth| self.numbers.get(nth)) {
            self.shape.extend(["\n", &text[number.clone()]]);
        }
        if let Some(known) = self.masks.get(&self.shape) {
            return known.clone();
        }
        let mask = anew();
        if self.masks.len() < MOST_REMEMBERED {
            self.masks.insert(self.shape.clone(), mask.clone());
        }
        mask
    }

    fn take_shape(&mut self, text: &str) {
        self.shape.clear();
        self.numbers.clear();
        let (bytes, mut copied) = (text.as_bytes(), 0);
        let is_gap = |byte: &u8| byte.is_ascii() && !byte.is_ascii_alphanumeric();
        while let Some(ahead) = bytes[copied..].iter().position(u8::is_ascii_digit) {
            let digit = copied + ahead;
            let start = bytes[..digit].iter().rposition(is_gap).map_or(0, |gap| gap + 1);
            let end = bytes[digit..].iter().position(is_gap).map_or(bytes.len(), |length| digit + length);
            let (stem, ones) = number_in(&text[start..end], text[..start].ends_with('\''));
            self.shape += &text[copied..start + stem];
            if start + stem < end {
                self.numbers.push((start + stem..end, self.shape.len()));
                self.shape += ones;
            }
            copied = end;
        }
        self.shape += &text[copied..];
    }

    /// The mask itself is asked, with each number changed in turn.
    fn telling_numbers(&self) -> Vec<usize> {
        let (shape, mask) = (&self.shape, masked("", &self.shape));
        let tells = |at: usize| masked("", &format!("{}2{}", &shape[..at], &shape[at + 1..])) != mask;
        (0..self.numbers.len()).filter(|&nth| tells(self.numbers[nth].1)).collect()
    }
}

/// Where the number begins that ends `word`, and what stands for it. The mask keeps a name's short number, and not a long one.
fn number_in(word: &str, follows_tick: bool) -> (usize, &'static str) {
    if word.as_bytes()[0].is_ascii_digit() || is_hex(word) {
        return (0, "1");
    }
    if follows_tick && word.strip_prefix('h').is_some_and(is_hex) {
        return (1, "1");
    }
    let digits = word.bytes().rev().take_while(u8::is_ascii_digit).count();
    (word.len() - digits, &"1111"[..digits.min(4)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeat_is_masked_as_it_would_be_alone_and_is_remembered_once() {
        for (form, remembered) in [
            ("ERROR: tb.v:7: tb.lane[?].q got 'h?f, expected ?a at ?.5ns é?", 1 + 999),
            ("ERROR: pkt_? is ? ns late", 1),
            ("ERROR: tb.v:?: mismatch", 1024),
            ("ERROR: [Synth 8-?] failed", 1024),
            ("Error (?): Assertion tb.dut.a_? has failed in uart?", 1024),
        ] {
            let mut repeats = Repeats::default();
            for text in (0..1500).map(|n| form.replace('?', &n.to_string())) {
                assert_eq!(*repeats.masked(&text), masked("", &text));
            }
            assert!((1..=remembered).contains(&repeats.masks.len()), "{form}");
        }
    }
}
