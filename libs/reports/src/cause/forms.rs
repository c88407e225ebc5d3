//! The forms in which tools say that something went wrong.

use std::borrow::Cow;

use common::escape;

/// What a line says of a failure. The kind that explains most comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Error,
    /// That a process crashed or was killed, and not why.
    Death,
    /// What a tool carries on after. It explains a failure only if nothing else does.
    Warning,
    /// A count of errors, or an end that follows from an earlier error.
    Summary,
}

use Kind::{Death, Error, Summary, Warning};

impl Kind {
    /// Whether it is an error or a crash.
    pub fn is_error(self) -> bool {
        self <= Death
    }

    /// Of an error and a crash, the earlier explains more.
    pub(super) fn rank(self) -> Self {
        if self.is_error() { Error } else { self }
    }
}

/// Each counts where it begins a word: at the start of a line, or after a prefix such as a time or a file's name.
const MARKS: &[(&str, Kind)] = &[
    // Vivado, Vitis, Yosys, nextpnr, Icarus, cocotb, VUnit and Python's logging.
    ("ERROR:", Error),
    ("ERROR ", Error),
    ("ERROR]", Error),
    ("FATAL:", Error),
    ("FATAL ", Error),
    ("FATAL_ERROR:", Error),
    ("FAILURE - ", Error),
    ("FAILURE: ", Error),
    ("passed but we expected", Error),
    ("CRITICAL  ", Error),
    ("CRITICAL:", Error),
    ("CRITICAL WARNING:", Warning),
    ("Abnormal program termination", Death),
    ("An unexpected error has occurred", Death),
    // Quartus, VCS, Questa, Xcelium, Verilator, NVC and UVM.
    ("Error:", Error),
    ("Error (", Error),
    ("Internal Error", Error),
    ("Critical Warning (", Warning),
    ("Critical Warning:", Warning),
    ("Error-[", Error),
    ("Fatal:", Error),
    ("Failure:", Error),
    ("Offending '", Error),
    ("started at ", Error),
    ("** Error", Error),
    ("** Fatal", Error),
    ("*E,", Error),
    ("*F,", Error),
    ("*SE,", Error),
    ("%Error", Error),
    ("%Fatal", Error),
    ("UVM_ERROR", Error),
    ("UVM_FATAL", Error),
    // Vitis HLS's C simulation.
    ("@E Simulation failed: SIG", Death),
    ("@E Simulation failed", Error),
    // SymbiYosys.
    ("Assert failed in ", Error),
    ("summary:   failed assertion ", Error),
    ("Unreached cover statement at ", Error),
    ("Assumptions are unsatisfiable", Error),
    ("DONE (FAIL", Summary),
    // GHDL.
    ("(assertion error)", Error),
    ("(assertion failure)", Error),
    ("(report error)", Error),
    ("(report failure)", Error),
    // Compilers, linkers, the C library, Rust, GoogleTest and CMake.
    ("error:", Error),
    ("error[", Error),
    ("fatal:", Error),
    ("syntax error", Error),
    ("undefined reference to", Error),
    ("Assertion `", Error),
    ("Assertion failed", Error),
    ("what():", Error),
    ("panicked at ", Error),
    ("CMake Error", Error),
    ("*** [", Summary),
    // Licence servers.
    ("License checkout failed", Error),
    ("Licensed number of users already reached", Error),
    ("License server machine is down", Error),
    ("Cannot connect to license server", Error),
    ("Cannot connect to the license server", Error),
    ("Cannot find license file", Error),
    ("No such feature exists", Error),
    ("Feature has expired", Error),
    ("Failed to obtain license", Error),
    ("Unable to checkout", Error),
    ("valid license was not found", Error),
    // The shell and the kernel.
    ("command not found", Error),
    ("No space left on device", Error),
    ("Disk quota exceeded", Error),
    ("Cannot allocate memory", Error),
    ("error while loading shared libraries", Error),
    ("Out of memory", Death),
    ("oom-kill", Death),
    ("oom_kill", Death),
    ("Segmentation fault", Death),
    ("Bus error", Death),
    ("Illegal instruction (core", Death),
    ("(core dumped)", Death),
    ("Killed", Death),
    ("Aborted", Death),
    ("CPU time limit exceeded", Death),
    ("File size limit exceeded", Death),
    // Verdicts.
    ("FAIL:", Summary),
    ("FAILED", Summary),
];

/// An error line with one of these only says that there was an error before it.
const CONSEQUENCES: &[&str] = &[
    "Exiting due to",
    "due to earlier error",
    "due to previous error",
    "aborting due to",
    "could not compile",
    "Command failed: Synthesis failed",
    "Command failed: Vivado Synthesis failed",
    "failed. Unable to open",
    "[SIM 211-100]",
    "[Vivado 12-13638]",
    "[Vivado_Tcl 4-23]",
    "[XSIM 43-3322]",
    "[Common 17-70] Application Exception: Failed to launch",
    "was unsuccessful",
    "Error: Peak virtual memory",
    "Error: Processing ended",
    "Error: Elapsed time",
    "Error: Total CPU time",
    "Verilog $stop",
    "error: assertion failed\n",
    "error: report failed",
    "error: simulation failed",
    "error: compilation error",
    "ld returned 1 exit status",
    "Compiler exiting",
    "Error loading design",
    "Failing test at simulator request",
    "Simulator shutdown prematurely",
    "SystemExit",
    "CalledProcessError",
    "returned non-zero exit status",
    "Stop simulation on log level",
    "Quit count reached",
    "Test Failed:",
];

/// For each byte, the bytes that follow it at the start of one of some phrases. So one pass rules out most of a line.
struct Beginnings([u128; 256]);

impl Beginnings {
    const fn add(&mut self, phrase: &str) {
        self.0[phrase.as_bytes()[0] as usize] |= 1 << phrase.as_bytes()[1];
    }

    fn has(&self, byte: u8, next: u8) -> bool {
        next < 128 && self.0[byte as usize] >> next & 1 == 1
    }
}

static OF_MARKS: Beginnings = {
    let (mut table, mut at) = (Beginnings([0; 256]), 0);
    while at < MARKS.len() {
        table.add(MARKS[at].0);
        at += 1;
    }
    table
};

static OF_CONSEQUENCES: Beginnings = {
    let (mut table, mut at) = (Beginnings([0; 256]), 0);
    while at < CONSEQUENCES.len() {
        table.add(CONSEQUENCES[at]);
        at += 1;
    }
    table
};

/// Whether a tool says in `line` that something went wrong. It is cheap enough for every line of a stream.
pub fn is_error_line(line: &str) -> bool {
    kind_of(line).is_some()
}

pub fn kind_of(line: &str) -> Option<Kind> {
    let line = without_colour(line);
    let Some((prefix, text)) = pytest_record(&line) else { return kind_of_plain(&line) };
    // cocotb-test logs all of a simulator's standard error, and its own summary, at this level.
    let level = if prefix.contains(" cocotb:simulator.py") { Summary } else { Error };
    kind_of_plain(text).or_else(|| (prefix.starts_with("ERROR") || prefix.starts_with("CRITICAL")).then_some(level))
}

/// `line` as its tool printed it: without colours, indentation, or what pytest's log and Questa's transcript put before it.
pub fn plain(line: &str) -> Cow<'_, str> {
    fn bare(line: &str) -> &str {
        let text = pytest_record(line).map_or(line, |(_, text)| text);
        text.strip_prefix("# ").unwrap_or(text).trim_ascii()
    }
    match without_colour(line) {
        Cow::Borrowed(line) => bare(line).into(),
        Cow::Owned(line) => bare(&line).to_owned().into(),
    }
}

fn without_colour(line: &str) -> Cow<'_, str> {
    if line.contains('\x1b') { escape::printable(line).into() } else { line.into() }
}

/// The two parts of `INFO     cocotb:simulator.py:305 text`.
fn pytest_record(line: &str) -> Option<(&str, &str)> {
    let level = line.get(..9)?;
    if !["DEBUG    ", "INFO     ", "WARNING  ", "ERROR    ", "CRITICAL "].contains(&level) {
        return None;
    }
    let (origin, text) = line[9..].split_once(' ').unwrap_or((&line[9..], ""));
    origin.contains(".py:").then(|| (&line[..9 + origin.len()], text))
}

fn kind_of_plain(line: &str) -> Option<Kind> {
    let line = line.trim_ascii();
    if let Some(said) = line.strip_prefix("# ").unwrap_or(line).strip_prefix("UVVM:") {
        let mut words = said.split_ascii_whitespace();
        let is_serious = |level: &str| ["ERROR", "FAILURE"].contains(&level.trim_start_matches("TB_"));
        match (words.next(), words.next()) {
            (Some("***"), Some(level)) if is_serious(level) => return Some(Error),
            // A row in the table of counts, which is printed whatever they are.
            (Some(level), Some(":")) if is_serious(level) => return None,
            _ => {}
        }
    }
    let (at, kind) = first_mark(line).or_else(|| is_unmarked_error(line).then_some((0, Error)))?;
    if is_quoted(&line[..at]) {
        return None;
    }
    Some(if kind == Error && is_consequence(line.as_bytes()) { Summary } else { kind })
}

fn is_consequence(line: &[u8]) -> bool {
    let begins = |rest: &[u8]| {
        let mut phrases = CONSEQUENCES.iter().map(|phrase| phrase.as_bytes()).filter(|phrase| phrase[0] == rest[0]);
        phrases.any(|phrase| phrase.strip_suffix(b"\n").map_or_else(|| rest.starts_with(phrase), |end| rest == end))
    };
    line.windows(2).enumerate().any(|(at, pair)| {
        OF_CONSEQUENCES.has(pair[0], pair[1]) && (at == 0 || !line[at - 1].is_ascii_lowercase()) && begins(&line[at..])
    })
}

fn first_mark(line: &str) -> Option<(usize, Kind)> {
    let (bytes, mut is_in_word) = (line.as_bytes(), false);
    for at in 0..bytes.len().saturating_sub(1) {
        let (byte, next) = (bytes[at], bytes[at + 1]);
        if !is_in_word && OF_MARKS.has(byte, next) {
            let rest = &line[at..];
            let found = MARKS.iter().find(|(mark, _)| mark.as_bytes()[0] == byte && rest.starts_with(mark));
            if let Some(kind) = found.and_then(|&(mark, kind)| in_context(&line[..at], mark, &rest[mark.len()..], kind))
            {
                return Some((at, kind));
            }
        }
        is_in_word = byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'"' | b'\'');
    }
    None
}

/// What `mark` means between `before` and `after`.
fn in_context(before: &str, mark: &str, after: &str, kind: Kind) -> Option<Kind> {
    // Summaries count errors with the same words: `UVM_ERROR :    0`, `Number of caught UVM_FATAL reports :  0`.
    let count = after.trim_start_matches(" reports").trim_start_matches([' ', '\t', ':', '=']);
    let (number, rest) = count.split_at(count.bytes().take_while(u8::is_ascii_digit).count());
    let last_word = before.split_whitespace().next_back().unwrap_or_default();
    if kind != Death && !number.is_empty() && (rest.is_empty() || rest.starts_with([',', ';'])) {
        return (number != "0" && !before.contains("Number of")).then_some(Summary);
    }
    match mark {
        _ if ["0", "no", "No", "NO"].contains(&last_word) => None,
        // The shell's word stands alone, or after the process's id.
        "Killed" | "Aborted" => {
            let is_alone = after.is_empty() && (before.is_empty() || last_word.ends_with(':'));
            let has_pid = last_word.parse::<u32>().is_ok() && (after.is_empty() || after.starts_with("  "));
            (is_alone || has_pid || after.starts_with(" process ")).then_some(kind)
        }
        "started at " => after.contains("s failed at ").then_some(kind),
        // A level follows only a time or a separator.
        "ERROR " | "FATAL " => {
            let is_level = !last_word.ends_with(char::is_alphabetic)
                || last_word.ends_with('s') && last_word.bytes().filter(u8::is_ascii_alphabetic).count() <= 2;
            (is_level && !after.starts_with('=')).then_some(kind)
        }
        _ => Some(kind),
    }
}

/// Whether what comes before a mark makes it the text of a script, or of a lesser message.
fn is_quoted(before: &str) -> bool {
    const LESSER: [&str; 9] =
        ["INFO:", "Info:", "Info (", "UVM_INFO", "WARNING:", "Warning:", "** Note", "(report note)", "DEBUG"];
    !before.is_empty() && (before.matches('"').count() % 2 == 1 || LESSER.iter().any(|level| before.contains(level)))
}

/// An exception, GoogleTest's `a.cc:9: Failure`, or GHDL's `a.vhd:9:5: no declaration for "b"`.
fn is_unmarked_error(line: &str) -> bool {
    let line = line.strip_prefix("E ").map_or(line, str::trim_ascii_start);
    let (first, rest) = line.split_once(' ').unwrap_or((line, ""));
    let Some(name) = first.strip_suffix(':') else {
        return line == "AssertionError" || (line.starts_with("cocotb.") && line.ends_with(".SimTimeoutError"));
    };
    let is_class = || name.chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c));
    if ["Error", "Exception", "Failure", "SystemExit"].iter().any(|end| name.ends_with(end)) {
        return is_class() && !rest.trim().chars().all(|c| c == '0');
    }
    let is_vhdl = || name.contains(".vhd:") || name.contains(".vhdl:");
    name.ends_with(|c: char| c.is_ascii_digit())
        && (rest == "Failure"
            || is_vhdl() && !name.contains('@') && !rest.starts_with("warning") && !rest.starts_with("note"))
}
