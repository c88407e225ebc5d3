//! What is kept of a test's output, in bounded memory: its first error lines, the line that failed it, its end, and a
//! fingerprint and a transcript of it all.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use plan::expression::Expression;
use reports::cause::{Findings, GAP};
use reports::fingerprint::{Fingerprint, MACHINE, Printed};
use sys::child::Stream;

use crate::patterns::Matcher;
use crate::patterns::plain_text::PlainText;
use crate::transcript::Transcript;

const TAIL: usize = 4000;
const MOST_ERROR_LINES: usize = 8;
/// A test that says "0 errors" on every line must not cost a close look at each.
const MOST_CLOSE_LOOKS: usize = 200_000;
pub const LONGEST_LINE: usize = 1 << 16;
/// So much of a longer line is matched again with its next piece.
const OVERLAP: usize = 1024;

/// So many lines all get a close look. Later ones get it only if they have one of [`ERROR_WORDS`].
const FIRST_LINES: usize = 50_000;
static ERROR_WORDS: LazyLock<Expression> = LazyLock::new(|| {
    let words =
        r"error|fatal|fail|assert|critical|abnormal|panic|licen|\*[ef],|%warning|uvvm:|\.vhd|unreached|unsatisf";
    let of_scene = r#"cocotb\.regression|seeding|file ""#;
    Expression::new(&format!("(?i){words}|{of_scene}")).expect("it is valid")
});

#[derive(Clone, Default)]
pub struct Captured {
    pub matcher: Matcher,
    /// All of it, for a task that is remembered.
    pub whole: Option<reuse::Printed>,
    findings: Option<Findings>,
    close_looks: usize,
    tail: Vec<u8>,
    transcript: Transcript,
    stdout: Printed,
    stderr: Printed,
}

impl Captured {
    pub fn new(matcher: Matcher) -> Self {
        Self { matcher, ..Self::default() }
    }

    /// The same of a log that a runner has written.
    pub fn of_file(path: &Path, matcher: Matcher) -> io::Result<Self> {
        let mut captured = Self::new(matcher);
        read_blocks(File::open(path)?, |block| captured.push(block))?;
        Ok(captured)
    }

    /// Takes standard output, or the only stream.
    pub fn push(&mut self, block: Block) {
        self.whole.iter_mut().for_each(|whole| whole.push(Stream::Out, block.lines));
        self.stdout.push(block.lines, &MACHINE);
        self.look_at(block);
    }

    pub fn push_stderr(&mut self, block: Block) {
        self.whole.iter_mut().for_each(|whole| whole.push(Stream::Err, block.lines));
        self.stderr.push(block.lines, &MACHINE);
        self.look_at(block);
    }

    /// Of a failure with this output. `ending` must not quote the output, whose streams interleave by chance.
    pub fn fingerprint(&self, ending: &str) -> Fingerprint {
        Fingerprint::of(ending, [self.stdout.clone(), self.stderr.clone()], &MACHINE)
    }

    fn look_at(&mut self, block: Block) {
        if block.lines.is_empty() {
            return;
        }
        self.transcript.push(block.lines);
        let joined = (!block.before.is_empty()).then(|| [block.before, block.lines].concat());
        let lines = PlainText::new(joined.as_deref().unwrap_or(block.lines));
        self.matcher.lines(&lines);
        if self.close_looks < MOST_CLOSE_LOOKS {
            let candidates: Vec<&str> = match self.close_looks < FIRST_LINES {
                true => lines.lines().collect(),
                false => lines.hits(&ERROR_WORDS).map(|hit| hit.line).collect(),
            };
            self.close_looks += candidates.len();
            let findings = self.findings.get_or_insert_with(|| Findings::new(MOST_ERROR_LINES));
            candidates.into_iter().for_each(|line| findings.line(line));
        }
        self.tail.extend_from_slice(&block.lines[block.lines.len().saturating_sub(TAIL)..]);
        if self.tail.len() > 4 * TAIL {
            self.tail.drain(..self.tail.len() - TAIL);
        }
    }

    /// For [`results::journal::Finished::printed`].
    pub fn printed(&self) -> Option<Arc<[u8]>> {
        (!self.tail.is_empty()).then(|| self.transcript.bytes().into())
    }

    /// The lines that matter, unless the end has them all, and the end.
    pub fn text(&self) -> String {
        let end = &self.tail[self.tail.len().saturating_sub(TAIL)..];
        let end = common::escape::printable(&String::from_utf8_lossy(end));
        let found = self.findings.clone().unwrap_or_default().kept_lines();
        let mut kept: Vec<&str> = found.iter().map(String::as_str).collect();
        kept.extend(self.matcher.failing_line().filter(|line| !kept.contains(line)));
        if self.tail.len() < TAIL || kept.iter().all(|line| end.contains(line)) {
            return end;
        }
        format!("{}\n{GAP}\n{end}", kept.join("\n"))
    }
}

/// Some output.
#[derive(Clone, Copy)]
pub struct Block<'b> {
    /// Whole lines, each with its line break. Empty if no line has ended.
    pub lines: &'b [u8],
    /// If the first is the rest of a very long line, the end of its last piece.
    before: &'b [u8],
}

impl<'b> Block<'b> {
    pub fn of(lines: &'b [u8]) -> Self {
        Self { lines, before: &[] }
    }
}

/// Calls `take` whenever anything has been read.
pub fn read_blocks(mut from: impl Read, mut take: impl FnMut(Block)) -> io::Result<()> {
    let (mut buffer, mut filled, mut before) = (vec![0; LONGEST_LINE + 1], 0, Vec::new());
    loop {
        let read = match from.read(&mut buffer[filled..LONGEST_LINE]) {
            Err(why) if why.kind() == io::ErrorKind::Interrupted => continue,
            read => read?,
        };
        let mut whole = memchr::memrchr(b'\n', &buffer[filled..filled + read]).map_or(0, |at| filled + at + 1);
        filled += read;
        let is_cut = whole == 0 && filled == LONGEST_LINE;
        if is_cut || (read == 0 && filled > 0) {
            buffer[filled] = b'\n';
            (whole, filled) = (filled + 1, filled + 1);
        }
        take(Block { lines: &buffer[..whole], before: &before });
        if read == 0 {
            return Ok(());
        }
        if is_cut {
            // The dots keep `^` from matching in the middle of the line.
            before = [b"...", &buffer[LONGEST_LINE - OVERLAP..LONGEST_LINE]].concat();
        } else if whole > 0 {
            before.clear();
        }
        buffer.copy_within(whole..filled, 0);
        filled -= whole;
    }
}

#[test]
fn a_match_across_the_cut_of_a_long_line_and_an_early_error_are_kept_with_the_end() {
    let rules = plan::rules::TestRules { fail_patterns: vec!["^x+M".into(), "MISMATCH".into()], ..Default::default() };
    let mut captured = Captured::new(crate::patterns::Patterns::of(&rules).unwrap().matcher());
    let output = format!("ERROR: first\ny{}MISMATCH\n{}last", "x".repeat(LONGEST_LINE - 4), "filler\n".repeat(9000));
    read_blocks(output.as_bytes(), |block| captured.push(block)).unwrap();
    let text = captured.text();
    assert!(text.starts_with("ERROR: first\n") && text.contains("xMISMATCH\n[...]\n"), "{text}");
    assert!(text.ends_with("filler\nlast\n") && text.len() < 2 * TAIL);
}

#[test]
fn an_error_after_the_first_lines_is_kept() {
    let mut captured = Captured { close_looks: FIRST_LINES, ..Captured::default() };
    captured.push(Block::of(format!("filler\nERROR: late\n{}", "filler\n".repeat(1000)).as_bytes()));
    assert!(captured.text().starts_with("ERROR: late\n"));
    assert_eq!(captured.close_looks, FIRST_LINES + 1);
}
