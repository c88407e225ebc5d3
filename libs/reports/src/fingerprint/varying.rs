//! A line without what varies between two runs of one failure. Whatever might be a result stays.

use super::paths::{self, MASK, Machine};
use super::times::{self, digits, ends_word, number};

/// A time or a long number soon after one of these words is what the test measured.
const BEFORE_RESULTS: [&str; 17] = [
    "expected", "exp", "got", "actual", "data", "value", "slack", "wns", "tns", "whs", "setup", "hold", "latency",
    "delay", "period", "skew", "jitter",
];
/// Unless one of these comes between.
const BEFORE_TIMES: [&str; 4] = ["at", "after", "in", "took"];
const WORDS_BEFORE_RESULT: u8 = 3;
/// A number after one of these is a time, though it has no unit.
const BEFORE_BARE_TIMES: [&str; 5] = ["time", "timestamp", "called at", "elapsed", "duration"];
const BEFORE_SEEDS: [&str; 4] = ["seed", "seed is", "seed value", "random module with"];
/// From here to the end of the line, Vivado, Verilator or Yosys says what it has cost.
const COSTS: [&str; 5] = ["Memory (MB): peak", "Verilator: cpu ", "walltime ", "Logfile hash: ", "Time spent: "];

/// Adds `line` to `out`, unless it is blank.
pub fn push_masked(line: &[u8], machine: &Machine, out: &mut Vec<u8>) {
    let plain = line.contains(&0x1b).then(|| common::escape::printable(&String::from_utf8_lossy(line)));
    let line = without_cocotb_times(plain.as_ref().map_or(line, String::as_bytes).trim_ascii());
    let (mut at, mut result_within, mut path_end) = (0, 0u8, 0);
    while at < line.len() {
        let (before, rest) = line.split_at(at);
        if at >= path_end && paths::is_part(rest[0]) {
            let path = &rest[..rest.iter().take_while(|&&byte| paths::is_part(byte)).count()];
            path_end = at + path.len();
            if paths::push_masked(path, machine, out) {
                at = path_end;
                continue;
            }
        }
        if ends_word(rest) {
            // Padding follows the width of a time.
            let byte = if rest[0].is_ascii_whitespace() { b' ' } else { rest[0] };
            if !(matches!(byte, b' ' | b'=') && out.last() == Some(&byte)) {
                out.push(byte);
            }
            at += 1;
            continue;
        }
        let word = &rest[..(1..).find(|&end| ends_word(&rest[end..])).unwrap_or(rest.len())];
        if let Some(length) = varying_length(before, word, rest, result_within > 0, machine) {
            out.pop_if(|byte| *byte == b' ');
            out.push(MASK);
            (at, result_within) = (at + length, 0);
            continue;
        }
        out.extend_from_slice(word);
        at += word.len();
        result_within = match word {
            _ if is_among(word, &BEFORE_RESULTS) => WORDS_BEFORE_RESULT,
            _ if is_among(word, &BEFORE_TIMES) || word[0].is_ascii_digit() => 0,
            _ => result_within.saturating_sub(1),
        };
    }
    if !line.is_empty() {
        out.push(b'\n');
    }
}

/// How much of `rest`, which begins with `word`, varies.
fn varying_length(before: &[u8], word: &[u8], rest: &[u8], is_result: bool, machine: &Machine) -> Option<usize> {
    let is_fraction = matches!(before, [.., b'0'..=b'9', b'.']);
    if let Some(length) = host(before, word, rest, machine).or_else(|| seed(before, word)) {
        return Some(length);
    }
    if !word[0].is_ascii_digit() {
        let is_cost = COSTS.iter().any(|cost| rest.starts_with(cost.as_bytes()));
        return times::date(before, rest).or(is_cost.then_some(rest.len()));
    }
    let is_negative = before.strip_suffix(b"-").is_some_and(|before| !before.last().is_some_and(u8::is_ascii_digit));
    match is_result || is_fraction {
        true => None,
        false => (times::date(before, rest).or_else(|| network_address(rest)).or_else(|| pointer(before, word, rest)))
            .or_else(|| times::duration(rest).or_else(|| bare_number(before, rest)).filter(|_| !is_negative)),
    }
}

fn is_among(word: &[u8], words: &[&str]) -> bool {
    words.iter().any(|it| word.eq_ignore_ascii_case(it.as_bytes()))
}

/// Whether one of `labels` ends `before`, but for the punctuation that follows a label.
fn is_after(before: &[u8], labels: &[&str]) -> bool {
    let gap = before.iter().rev().take_while(|byte| b" \t=:'\"".contains(byte)).count();
    let before = &before[..before.len() - gap];
    let ends_with = |label: &&str| is_among(&before[before.len().saturating_sub(label.len())..], &[label]);
    labels.iter().any(ends_with)
}

/// The summary's last columns are the simulated time, the real time and their ratio.
fn without_cocotb_times(line: &[u8]) -> &[u8] {
    let Some(mut row) = line.strip_suffix(b" **") else { return line };
    for _ in 0..3 {
        row = row.trim_ascii_end();
        let column = row.rsplit(|&byte| byte == b' ').next().unwrap_or_default();
        if number(column) != Some(column.len()) && !is_among(column, &["inf", "nan", "-.--"]) {
            return line;
        }
        row = &row[..row.len() - column.len()];
    }
    let is_summary = is_after(row, &["PASS", "FAIL", "SKIP"]) || row.windows(6).any(|it| it == b"TESTS=");
    if is_summary { row.trim_ascii_end() } else { line }
}

fn seed(before: &[u8], word: &[u8]) -> Option<usize> {
    let is_hex = word.len() >= 8 && word.iter().all(u8::is_ascii_hexdigit);
    if !word[0].is_ascii_digit() && !is_hex {
        return None;
    }
    // `test_seed: 3 errors` names a test, and VUnit prints `Seed for NAME: HEX`.
    let is_seed = is_after(before, &BEFORE_SEEDS) && !before.ends_with(b"_seed: ");
    (is_seed || (is_hex && before.starts_with(b"Seed for "))).then_some(word.len())
}

/// This machine, or one that the line calls a host. USB and PCIe have hosts too, so the name must look like a machine's.
fn host(before: &[u8], word: &[u8], rest: &[u8], machine: &Machine) -> Option<usize> {
    let name = || {
        let length = rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b".-".contains(byte)).count();
        rest[..length].strip_suffix(b".").unwrap_or(&rest[..length])
    };
    let own = machine.host.as_bytes().split(|&byte| byte == b'.').next().unwrap_or_default();
    let is_own = !own.is_empty() && rest.starts_with(own) && {
        let name = name();
        name == own || name == machine.host.as_bytes()
    };
    let is_named = || {
        let is_label = is_after(before, &["on host"]) || before.ends_with(b"host=") || before.ends_with(b"ost: ");
        is_after(before, &["hostname"])
            || (is_label && is_after(before, &["host"]) && name().iter().any(|it| it.is_ascii_digit() || *it == b'.'))
            || (is_after(before, &["host"]) && name().iter().filter(|&&it| it == b'.').count() > 1)
    };
    (is_own || (word[0].is_ascii_alphabetic() && is_named())).then(|| name().len().max(word.len()))
}

/// `10.0.0.7`, with its port.
fn network_address(text: &[u8]) -> Option<usize> {
    let mut rest = digits(text, 1..=3)?;
    for _ in 0..3 {
        rest = digits(rest.strip_prefix(b".")?, 1..=3)?;
    }
    let rest = rest.strip_prefix(b":").and_then(|port| digits(port, 1..=5)).unwrap_or(rest);
    ends_word(rest).then_some(text.len() - rest.len())
}

/// An address in a process's memory. One of 32 bits is the design's, unless Python prints it for an object.
fn pointer(before: &[u8], word: &[u8], rest: &[u8]) -> Option<usize> {
    let hex = word.strip_prefix(b"0x").filter(|hex| hex.iter().all(u8::is_ascii_hexdigit))?;
    let significant = &hex[hex.iter().take_while(|&&digit| digit == b'0').count()..];
    let is_in_object = [&b">"[..], b"&gt;"].iter().any(|end| rest[word.len()..].starts_with(end));
    let is_labelled = is_after(before, &[" at", "address", "addr", "pointer", "ptr"]);
    let is_usual = significant.len() == 12 && b"567af".contains(&significant[0]);
    (is_usual || (is_labelled && (significant.len() > 8 || is_in_object))).then_some(word.len())
}

/// A time with no unit, a port of this machine, a process's number, or how many tests Rust has left out.
fn bare_number(before: &[u8], rest: &[u8]) -> Option<usize> {
    let length = number(rest).filter(|&length| ends_word(&rest[length..]))?;
    let follows = |mark: &[u8]| {
        let ahead = before.trim_ascii_end().strip_suffix(mark);
        ahead.is_some_and(|ahead| ahead.last().is_none_or(|byte| b" ([".contains(byte)))
    };
    let is_time = is_after(before, &BEFORE_BARE_TIMES) || follows(b"@") || follows(b"t=");
    let is_process = [&b"pid"[..], b"pid=", b"pid:", b"Process ID:"].into_iter().any(follows);
    let is_rust = [&b") panicked at "[..], b" filtered out;"].iter().any(|end| rest[length..].starts_with(end));
    (is_time || is_process || is_rust || before.ends_with(b"localhost:")).then_some(length)
}
