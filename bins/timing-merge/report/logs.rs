//! The error lines of the tool logs that a failed shard kept.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::Path;
use std::rc::Rc;

use common::{escape, text};
use serde::Serialize;

/// The first errors of a log are the ones that explain the rest.
const MOST_LINES: usize = 10;
const MOST_LOGS: usize = 200;
const MOST_PER_FAILURE: usize = 5;
const LONGEST_LINE: u64 = 500;

/// How tools begin an error, at the start of a line or after a prefix such as a time or a file's name: Vivado, Vitis and
/// Yosys; Quartus; VCS; Questa; Xcelium; Verilator; UVM; compilers and linkers; make.
const MARKS: [&str; 21] = [
    "ERROR:",
    "ERROR [",
    "[ERROR]",
    "FATAL:",
    "FATAL_ERROR:",
    "Error:",
    "Error (",
    "Error-[",
    "Fatal:",
    "** Error",
    "** Fatal",
    "*E,",
    "*F,",
    "%Error",
    "UVM_ERROR",
    "UVM_FATAL",
    "error:",
    "error[",
    "fatal:",
    "Segmentation fault",
    "*** [",
];

#[derive(Debug, PartialEq, Serialize)]
pub struct LogErrors {
    pub path: String,
    /// Its path among the logs of its run.
    #[serde(skip)]
    pub name: String,
    pub errors: Vec<ErrorLine>,
    /// Error lines beyond those.
    pub more: usize,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct ErrorLine {
    pub line: usize,
    pub text: String,
}

pub fn is_error(line: &str) -> bool {
    // Most lines of a log have none of these, and that is quick to see.
    if !["rror", "RROR", "atal", "ATAL", "*", "fault"].iter().any(|part| line.contains(part)) {
        return false;
    }
    let begins_a_word = |at: usize| !line[..at].ends_with(|c: char| c.is_alphanumeric() || "_\"'".contains(c));
    // Summaries count errors with the same words: `UVM_ERROR :    0`.
    let is_none = |end: usize| line[end..].trim_matches([' ', '\t', ':']) == "0";
    let is_marked =
        |mark: &&str| line.match_indices(mark).any(|(at, _)| begins_a_word(at) && !is_none(at + mark.len()));
    let exception = line.split_once(": ").is_some_and(|(class, _)| class.ends_with("Error") && !class.contains(' '));
    exception || MARKS.iter().any(is_marked)
}

/// The logs below `dir` that have errors. One that cannot be read is left out: it must not hide the verdict.
pub fn scan(dir: &Path) -> Vec<Rc<LogErrors>> {
    let files = runners::junit::files::files_below(dir, "").inspect_err(|why| log::warn!("{why}")).unwrap_or_default();
    let errors_of = |path: &Path| {
        let read = File::open(path).and_then(text::utf8).and_then(errors_in);
        let (errors, more) = read.inspect_err(|why| log::warn!("cannot read {path:?}: {why}")).ok()?;
        let name = path.strip_prefix(dir).unwrap_or(path).display().to_string();
        (!errors.is_empty()).then(|| Rc::new(LogErrors { path: path.display().to_string(), name, errors, more }))
    };
    files.iter().filter_map(|path| errors_of(path)).take(MOST_LOGS).collect()
}

fn errors_in(mut log: impl BufRead) -> io::Result<(Vec<ErrorLine>, usize)> {
    let (mut errors, mut more, mut bytes) = (Vec::<ErrorLine>::new(), 0, Vec::new());
    for line in 1.. {
        bytes.clear();
        if log.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
        if !bytes.ends_with(b"\n") {
            log.skip_until(b'\n')?;
        }
        let text = String::from_utf8_lossy(bytes.trim_ascii());
        let text = if text.contains('\x1b') { escape::printable(&text).into() } else { text };
        if is_error(&text) && errors.iter().all(|known| known.text != text) {
            match errors.len() < MOST_LINES {
                true => errors.push(ErrorLine { line, text: text.into_owned() }),
                false => more += 1,
            }
        }
    }
    Ok((errors, more))
}

/// The logs whose paths name the test `id`; failing that, those of its whole run.
pub fn concerning(logs: &[Rc<LogErrors>], id: Option<&str>) -> Vec<Rc<LogErrors>> {
    fn words(text: &str) -> Vec<&str> {
        text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect()
    }
    let name = words(id.and_then(|id| id.rsplit("::").next()).unwrap_or_default());
    let is_own = |log: &&Rc<LogErrors>| !name.is_empty() && words(&log.name).windows(name.len()).any(|run| run == name);
    let has_own = logs.iter().any(|log| is_own(&log));
    logs.iter().filter(|log| !has_own || is_own(log)).take(MOST_PER_FAILURE).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tool_s_errors_are_known_and_its_summaries_are_not() {
        for line in [
            "ERROR: [Synth 8-439] module 'fifo' not found",
            "Error (12006): Node instance \"u0\" instantiates undefined entity",
            "# ** Error: (vsim-3033) Instantiation failed",
            "xmsim: *E,ASRTST: assertion has failed",
            "%Error-WIDTH: top.sv:3:5: Operator ASSIGN expects 8 bits",
            "UVM_ERROR @ 100 ns: scoreboard mismatch",
            "top.cpp:12:3: fatal error: hls_stream.h: No such file",
            "ModuleNotFoundError: No module named 'onnx'",
        ] {
            assert!(is_error(line), "{line}");
        }
        for line in
            ["UVM_ERROR :    0", "0 Errors encountered.", "INFO: max_error: 0.1", "# puts \"ERROR: if it fails\""]
        {
            assert!(!is_error(line), "{line}");
        }
    }

    #[test]
    fn a_log_gives_its_first_distinct_errors_with_their_lines() {
        let many: String = (0..15).map(|number| format!("ERROR: {number} bad\n")).collect();
        let log = format!("{}\n\x1b[31mERROR:\x1b[0m a\r\nERROR: a\n{many}", "x".repeat(5000));
        let (errors, more) = errors_in(log.as_bytes()).unwrap();
        assert_eq!((errors[0].line, &*errors[0].text, errors[1].line, errors.len(), more), (2, "ERROR: a", 4, 10, 6));
    }
}
