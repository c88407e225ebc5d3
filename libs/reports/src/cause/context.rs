//! Which lines around an error line belong to it, since they give its text or its place.

/// What may follow an error line.
#[derive(Clone, Copy)]
pub enum Awaited {
    /// So many lines of any text.
    Lines(usize),
    /// NVC's source lines, after at most so many other lines.
    VhdlPlace(usize),
    /// The same for the script's line, in Tcl's trace.
    TclPlace(usize),
    /// The rest of a UVVM alert: its time, scope and text.
    Alert,
}

/// What a line is to the error before it.
pub enum Sequel<'a> {
    /// One of its lines, with the part that tells it from another error.
    Belongs(Option<&'a str>),
    /// Not one of its lines, though a later one may be.
    Between,
    Unrelated,
}

impl Awaited {
    pub fn after(error: &str) -> Self {
        if error.starts_with("UVVM:") && error.ends_with("***") {
            return Self::Alert;
        }
        if error.starts_with("** ") {
            return Self::VhdlPlace(2);
        }
        if is_failed_command(error) {
            return if error.ends_with(':') { Self::Lines(1) } else { Self::TclPlace(8) };
        }
        // GoogleTest, VCS, Rust and CMake say where on one line, and what on the next.
        if error.ends_with(": Failure") {
            return Self::Lines(5);
        }
        let is_vcs = error.starts_with("Error-[")
            || (error.contains('"') && error.contains(": \"") && error.contains(": at time "));
        let is_open = error.ends_with(':') && (error.contains("panicked at ") || error.contains("CMake Error"));
        Self::Lines(usize::from(is_vcs || is_open))
    }

    /// `is_marked` if `text` could begin a finding of its own; `is_first` if nothing has joined the error line yet.
    pub fn take<'a>(&mut self, text: &'a str, is_marked: bool, is_first: bool) -> Sequel<'a> {
        if text.starts_with("Time: ") || text.starts_with("Offending '") {
            *self = Self::Lines(if let Self::Lines(left) = self { left.saturating_sub(1) } else { 0 });
            // Questa gives an assertion's file and line only here.
            return Sequel::Belongs(match text.starts_with("Time: ") {
                true => text.find("File: ").map(|at| &text[at..]),
                false => is_first.then_some(text),
            });
        }
        match self {
            Self::Alert => match text.strip_prefix("UVVM:").map(str::trim_ascii) {
                Some(said) if !said.is_empty() && !said.starts_with(['=', '*']) => Sequel::Belongs(Some(said)),
                _ => Sequel::Unrelated,
            },
            _ if is_marked || text == GAP => Sequel::Unrelated,
            Self::Lines(left @ 1..) if !text.is_empty() => {
                *left -= 1;
                Sequel::Belongs(is_first.then_some(text))
            }
            Self::VhdlPlace(left) if is_vhdl_place(text) => {
                *left = 0;
                Sequel::Belongs(Some(text))
            }
            Self::TclPlace(_) if text.starts_with("(file \"") => {
                *self = Self::Lines(0);
                Sequel::Belongs(Some(text))
            }
            Self::VhdlPlace(left @ 1..) | Self::TclPlace(left @ 1..)
                if !text.starts_with("** ") && !text.starts_with("File \"") =>
            {
                *left -= 1;
                Sequel::Between
            }
            _ => Sequel::Unrelated,
        }
    }
}

/// The line that stands where some output was left out.
pub const GAP: &str = "[...]";

/// `> a.vhd:9`, `Process :tb:p at a.vhd:9`, `a.vhd:9` or `File a.vhd, Line 9`, by NVC's version.
fn is_vhdl_place(text: &str) -> bool {
    let before = text.trim_end_matches(|c: char| c.is_ascii_digit());
    let file = before.strip_suffix(':').or_else(|| before.strip_suffix(", Line "));
    before.len() < text.len() && file.is_some_and(|file| file.ends_with(".vhd") || file.ends_with(".vhdl"))
}

/// Vivado ends a command so, after the errors that say why, or else with the reason on this line.
fn is_failed_command(text: &str) -> bool {
    text.contains('[') && text.contains("[Common 17-69]")
}

/// Vitis HLS says so of a C test bench, whose own last words say why.
pub fn is_failed_test_bench(text: &str) -> bool {
    text.starts_with("@E Simulation failed")
}

/// Whether `error` says why only if no error came before it.
pub fn is_last_resort(error: &str) -> bool {
    is_failed_command(error) || is_failed_test_bench(error)
}

/// Whether `text` is Vitis HLS's own, so that nothing before it is a test bench's last word.
pub fn precedes_test_bench(text: &str) -> bool {
    text == GAP || text.starts_with("INFO: [") || text.starts_with("Generating csim")
}

/// How many warnings Verilator says that it took as fatal, if they were its only reason to stop.
pub fn fatal_warnings(text: &str) -> Option<usize> {
    text.strip_prefix("%Error: Exiting due to ")?.strip_suffix(" warning(s)")?.parse().ok()
}
