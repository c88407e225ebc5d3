//! What a simulation says apart from its errors that places them: its seed, its test, the time, and the bench's line.

/// A line of the output, after its number.
pub type Line = (usize, String);

/// A seed as a tool has printed it. It has only digits, which are hexadecimal for VUnit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Seed {
    Cocotb(String),
    Vunit(String),
    /// Of Questa, VCS or Xcelium.
    Simulator(String),
}

impl Seed {
    pub fn digits(&self) -> &str {
        let (Self::Cocotb(digits) | Self::Vunit(digits) | Self::Simulator(digits)) = self;
        digits
    }

    fn in_line(text: &str) -> Option<Self> {
        const OF_SIMULATORS: [&str; 4] = [
            "Sv_Seed = ",
            "NOTE: automatic random seed used: ",
            "SVSEED set randomly from command line: ",
            "SVSEED set from command line: ",
        ];
        let last = text.rsplit(' ').next()?;
        let is_number = last.strip_prefix('-').unwrap_or(last).parse::<u128>().is_ok();
        if text.starts_with("Seed for ") {
            (last.len() == 16 && last.bytes().all(|it| it.is_ascii_hexdigit())).then(|| Self::Vunit(last.to_owned()))
        } else if is_number && text.contains("Seeding Python random module with ") {
            Some(Self::Cocotb(last.to_owned()))
        } else {
            let before = text.strip_suffix(last).filter(|_| is_number)?;
            OF_SIMULATORS.contains(&before).then(|| Self::Simulator(last.to_owned()))
        }
    }
}

/// The latest lines of each kind. They are kept with an error, so that what is kept reads as the whole output did.
#[derive(Clone, Debug, Default)]
pub struct Scene {
    seed: Option<Line>,
    /// That a test begins, or that cocotb's has failed.
    test: Option<Line>,
    /// The innermost frame of a trace that is not a library's.
    pub place: Option<Line>,
    /// Whether `test` is a failure, whose traceback and exception follow.
    awaits_exception: bool,
}

impl Scene {
    pub fn note(&mut self, number: usize, text: &str) {
        let line = || Some((number, text.to_owned()));
        if self.awaits_exception && text.starts_with("File \"") {
            if !["/site-packages/", "/dist-packages/", "/lib/python"].iter().any(|library| text.contains(library)) {
                self.place = line();
            }
        } else if text.ends_with(|it: char| it.is_ascii_hexdigit()) && Seed::in_line(text).is_some() {
            *self = Self { seed: line(), ..Self::default() };
        } else if text.contains("cocotb.regression ") {
            let test = cocotb_test(text);
            if test.is_some() || self.awaits_exception || text.contains(" passed") || text.ends_with("**") {
                self.leave_test();
            }
            if let Some((_, failed_at)) = test {
                (self.test, self.awaits_exception) = (line(), failed_at.is_some());
            }
        } else if uvm_test(text).is_some() {
            self.test = line();
        } else if text == super::GAP {
            self.leave_test();
        }
    }

    fn leave_test(&mut self) {
        *self = Self { seed: self.seed.take(), ..Self::default() };
    }

    /// Whether `text` is the exception of a test that has failed. A bench's own class may have any name.
    pub fn is_exception(&self, text: &str) -> bool {
        let class = text.split(':').next().unwrap_or_default();
        self.awaits_exception
            && class.chars().all(|it| it.is_alphanumeric() || "._".contains(it))
            && class.rsplit('.').next().is_some_and(|name| name.starts_with(char::is_uppercase))
    }

    pub fn has_traceback(&self) -> bool {
        self.awaits_exception
    }

    /// That of an error in the latest line.
    pub fn of_error(&mut self) -> Self {
        let scene = self.clone();
        if self.awaits_exception {
            self.leave_test();
        }
        scene
    }

    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        [&self.seed, &self.test, &self.place].into_iter().flatten()
    }

    pub fn seed(&self) -> Option<Seed> {
        Seed::in_line(&self.seed.as_ref()?.1)
    }

    /// Such as `cocotb test adds, at 4.00ns, tests/bench.py:8, seed 17`, with the parts that are known.
    pub fn heading(&self, error: &str) -> Option<String> {
        let test = self.test.as_ref().map_or("", |(_, text)| text);
        let (name, time) = match cocotb_test(test) {
            Some((name, time)) => (Some(format!("cocotb test {name}")), time.map(str::to_owned)),
            None => (uvm_test(test).map(|name| format!("UVM test {name}")), vunit_time(error)),
        };
        let place = self.place.as_ref().and_then(|(_, text)| python_place(text).or(vhdl_place(text).map(Into::into)));
        let seed = self.seed().map(|seed| format!("seed {}", seed.digits()));
        // A time alone is in the error's own line.
        let time = time.filter(|_| name.is_some() || place.is_some() || seed.is_some());
        let parts = Vec::from_iter([name, time.map(|time| format!("at {time}")), place, seed].into_iter().flatten());
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}

/// The name in `1.00ns INFO cocotb.regression running adds (2/6)`; or the name and the time in `... adds failed`.
fn cocotb_test(text: &str) -> Option<(&str, Option<&str>)> {
    let (before, said) = text.split_once("cocotb.regression ")?;
    if let Some((_, rest)) = said.split_once(" running ").or_else(|| Some(("", said.strip_prefix("running ")?))) {
        return Some((rest.rsplit_once(" (")?.0, None));
    }
    let name = said.strip_suffix(" failed").or_else(|| Some(said.split_once(" failed: ")?.0))?;
    // The long format has a file and a function before the name, in columns.
    Some((name.rsplit("  ").next()?.trim(), before.split_whitespace().nth_back(1)))
}

fn uvm_test(text: &str) -> Option<&str> {
    text.strip_suffix("...")?.split_once("[RNTST] Running test ").map(|(_, name)| name).filter(|it| !it.is_empty())
}

/// Of `40000000 fs - check - ERROR - text`, in the largest unit that holds it whole.
pub fn vunit_time(error: &str) -> Option<String> {
    const UNITS: [&str; 5] = ["fs", "ps", "ns", "us", "ms"];
    let (number, unit) = error.split_once(" - ")?.0.split_once(' ')?;
    let (mut number, mut unit) = (number.parse::<u64>().ok()?, UNITS.iter().position(|it| *it == unit)?);
    while number > 0 && number % 1000 == 0 && unit + 1 < UNITS.len() {
        (number, unit) = (number / 1000, unit + 1);
    }
    Some(format!("{number} {}", UNITS[unit]))
}

fn python_place(frame: &str) -> Option<String> {
    let (file, rest) = frame.strip_prefix("File \"")?.split_once("\", line ")?;
    Some(format!("{file}:{}", rest.split(',').next()?))
}

/// Of GHDL's `from: process lib.tb(test).P0 at tb.vhd:8`, unless the frame is VUnit's own.
pub fn vhdl_place(frame: &str) -> Option<&str> {
    let (subprogram, place) = frame.strip_prefix("from: ")?.rsplit_once(" at ")?;
    (!subprogram.contains("vunit_lib.")).then_some(place)
}
