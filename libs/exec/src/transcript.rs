//! All that a task has printed, in case it fails. Of a flood, the two ends.

use std::collections::VecDeque;

/// Of each end.
const LARGEST_END: usize = 4 << 20;
const LEFT_OUT: &[u8] = b"\n[the middle of this output was left out]\n";

#[derive(Clone, Default)]
pub struct Transcript {
    start: Vec<u8>,
    end: VecDeque<u8>,
    has_gap: bool,
}

impl Transcript {
    /// It is cut only between lines, so that no secret is cut in two.
    pub fn push(&mut self, lines: &[u8]) {
        if self.start.len() < LARGEST_END {
            return self.start.extend_from_slice(lines);
        }
        let excess = (self.end.len() + lines.len()).saturating_sub(LARGEST_END).min(self.end.len());
        if excess > 0 {
            let rest_of_line = self.end.range(excess..).take_while(|&&byte| byte != b'\n').count();
            self.end.drain(..excess + rest_of_line);
            self.has_gap = true;
        }
        self.end.extend(lines);
    }

    pub fn bytes(&self) -> Vec<u8> {
        let (first, second) = self.end.as_slices();
        [&self.start[..], if self.has_gap { LEFT_OUT } else { b"" }, first, second].concat()
    }
}

#[test]
fn a_flood_keeps_whole_lines_of_both_ends() {
    let (mut transcript, filler) = (Transcript::default(), "filler\n".repeat(9000));
    for lines in ["first\n"].into_iter().chain(std::iter::repeat_n(&*filler, 200)).chain(["last\n"]) {
        transcript.push(lines.as_bytes());
    }
    let text = String::from_utf8(transcript.bytes()).unwrap();
    assert!(text.len() < 2 * LARGEST_END + 2 * filler.len());
    assert_eq!(text.replace("filler\n", ""), "first\n\n[the middle of this output was left out]\n\nlast\n");
}
