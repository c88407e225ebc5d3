//! A line without what differs between two failures of one cause.

/// The number after a file of one of these kinds is a line of it, which tells one assertion from another.
const SOURCES: [&str; 16] =
    ["v", "vh", "sv", "svh", "sva", "vhd", "vhdl", "py", "c", "cc", "cpp", "cxx", "h", "hpp", "rs", "tcl"];
const UNITS: [&str; 9] = ["fs", "ps", "ns", "us", "ms", "s", "sec", "min", "cycles"];
const DATES: [&str; 19] = [
    "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun", "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep",
    "Oct", "Nov", "Dec",
];
/// A word of hexadecimal letters after one of these is a value.
const BEFORE_VALUES: [&str; 10] =
    ["got", "expected", "exp", "actual", "act", "data", "addr", "address", "read", "value"];
const BEFORE_HOSTS: [&str; 3] = ["host", "hostname", "hostid"];
const DESIGN_ROOTS: [&str; 6] = ["tb", "top", "dut", "testbench", "uvm_test_top", "$root"];

/// `line` without times, numbers, the name of the test `id`, directories, temporary names, instance paths and hosts.
pub fn masked(id: &str, line: &str) -> String {
    let line = without_name(id, line);
    let is_part = |c: char| c.is_alphanumeric() || "_./@$*~+-".contains(c);
    let has_place = || SOURCES.iter().any(|kind| has_line_number(&line, kind));
    let names_assertion = (line.contains("ssert") || line.contains("started at")) && !has_place();
    let (mut out, mut rest, mut previous) = (String::new(), &*line, "");
    while let Some(start) = rest.find(is_part) {
        let (gap, from) = rest.split_at(start);
        let word = &from[..word_length(from, is_part)];
        rest = &from[word.len()..];
        push_gap(&mut out, gap);
        let is_before = |words: &[&str]| words.iter().any(|it| previous.eq_ignore_ascii_case(it));
        let is_quoted = gap.ends_with(['\'', '"', '`']);
        if is_line_number(previous, gap, word, &out) || is_message_code(previous, gap, word, rest) {
            out += word;
        } else if is_before(&BEFORE_HOSTS) {
            out += "*";
        } else if (gap.ends_with('\'')
            && !rest.starts_with('\'')
            && word.starts_with(['h', 'b', 'd'])
            && (out.ends_with("#'") || is_hex(&word[1..])))
            || (is_hex(word) && (is_before(&BEFORE_VALUES) || gap.contains('=') || rest.starts_with(" != ")))
            || DATES.contains(&word)
        {
            out += "#";
        } else if out.ends_with("# ") && UNITS.iter().any(|unit| word.eq_ignore_ascii_case(unit)) {
            out.pop();
        } else if is_before(&["assertion"]) && !word.contains(['.', '/']) {
            out += word;
        } else {
            out += &masked_word(word, is_quoted, names_assertion);
        }
        previous = word;
    }
    push_gap(&mut out, rest);
    out.trim().to_owned()
}

fn push_gap(out: &mut String, gap: &str) {
    for c in gap.chars().map(|c| if c.is_whitespace() { ' ' } else { c }) {
        // Simulators pad numbers to a width.
        if c != ' ' || !out.ends_with([' ', '=', '(', '[']) {
            out.push(c);
        }
    }
}

/// A word goes on through an index, as in `lane[3].fifo`, and ends before a full stop.
fn word_length(text: &str, is_part: impl Fn(char) -> bool + Copy) -> usize {
    let mut end = 0;
    loop {
        end += text[end..].find(|c| !is_part(c)).unwrap_or(text.len() - end);
        let index = text[end..].strip_prefix('[').map(|rest| rest.trim_start_matches(|c: char| c.is_ascii_digit()));
        match index.and_then(|rest| rest.strip_prefix(']')) {
            Some(rest) => end = text.len() - rest.len(),
            None => return text[..end].trim_end_matches('.').len().max(text.chars().next().map_or(0, char::len_utf8)),
        }
    }
}

fn without_name(id: &str, line: &str) -> String {
    let test = id.rsplit_once('#').filter(|(_, seed)| seed.parse::<u32>().is_ok()).map_or(id, |(test, _)| test);
    let name = test.rsplit("::").next().unwrap_or(test);
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut line = line.to_owned();
    for name in [id, test, name].into_iter().filter(|name| name.contains(char::is_alphabetic)) {
        let (mut out, mut end) = (String::new(), 0);
        for (at, _) in line.match_indices(name) {
            if !line[..at].ends_with(is_word) && !line[at + name.len()..].starts_with(is_word) {
                out = out + &line[end..at] + "*";
                end = at + name.len();
            }
        }
        line = out + &line[end..];
    }
    line
}

fn has_line_number(line: &str, kind: &str) -> bool {
    let mut after = line.split('.').skip(1).filter_map(|rest| rest.strip_prefix(kind));
    after.any(|rest| rest.trim_start_matches([':', '(', ',', '"', ' ']).starts_with(|c: char| c.is_ascii_digit()))
}

fn is_source(word: &str) -> bool {
    word.rsplit_once('.').is_some_and(|(_, kind)| SOURCES.contains(&kind))
}

/// `a.v:9`, `a.sv(9)`, `a.sv,9`, `"a.sv", 9`, `"a.py", line 9`, `a.sv Line: 9` or Yosys's `a.sv:9.5-9.20`.
fn is_line_number(previous: &str, gap: &str, word: &str, before: &str) -> bool {
    let file =
        || before.trim_end_matches([' ', ':']).rsplit(' ').nth(1).unwrap_or_default().trim_end_matches(['"', ',']);
    word.starts_with(|c: char| c.is_ascii_digit())
        && word.bytes().all(|byte| byte.is_ascii_digit() || b".-".contains(&byte))
        && ((is_source(previous) && [":", "(", ",", "\", "].contains(&gap))
            || (previous.eq_ignore_ascii_case("line") && is_source(file())))
}

/// Vivado's `[Synth 8-439]`, Quartus's `Error (12006)` or Questa's `(vsim-3033)`.
fn is_message_code(previous: &str, gap: &str, word: &str, rest: &str) -> bool {
    let Some((tool, number)) = word.split_once('-') else {
        return gap == " (" && ["Error", "Warning"].contains(&previous) && rest.starts_with("):");
    };
    number.parse::<u32>().is_ok()
        && ((rest.starts_with(']') && gap == " " && tool.parse::<u32>().is_ok())
            || (gap.ends_with('(') && tool.starts_with('v')))
}

/// With the unknown and floating bits of a simulation.
pub fn is_hex(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_hexdigit() || b"xzXZ_".contains(&byte))
}

fn masked_word(word: &str, is_quoted: bool, names_assertion: bool) -> String {
    if let Some((directory, name)) = word.rsplit_once('/') {
        let is_systems = ["/dev", "/usr", "/bin", "/etc", "/opt"].iter().any(|root| directory.starts_with(root));
        let is_absolute = word.starts_with(['/', '~']);
        let is_named = name.contains('.') || is_systems || !is_absolute || names_assertion;
        return if is_named { masked_name(name) } else { "*".to_owned() };
    }
    if word.find('@').is_some_and(|at| at > 0) {
        return "*".to_owned();
    }
    if let Some(((root, _), (_, leaf))) = word.split_once('.').zip(word.rsplit_once('.'))
        && !is_quoted
        && !is_source(word)
        && !word.starts_with(|c: char| c.is_ascii_digit() || "-@+".contains(c))
        && !["Error", "Exception"].iter().any(|end| leaf.ends_with(end))
    {
        let root = root.to_ascii_lowercase();
        let is_design = DESIGN_ROOTS.contains(&&*root) || root.starts_with("tb_") || root.ends_with("_tb");
        if is_design || word.contains('[') || word.matches('.').count() > 1 {
            // The last name of an assertion's path is the assertion's own.
            return if names_assertion { format!("*.{leaf}") } else { "*".to_owned() };
        }
    }
    masked_name(word)
}

fn masked_name(word: &str) -> String {
    let is_temporary = word.trim_start_matches('.').strip_prefix("tmp").is_some_and(|rest| rest.len() >= 6)
        || (word.starts_with("cc") && word.find('.') == Some(8) && !is_source(word));
    if is_temporary {
        return "*".to_owned();
    }
    let mut out = String::new();
    for piece in word.split_inclusive(|c: char| !c.is_alphanumeric()) {
        let part = piece.trim_end_matches(|c: char| !c.is_alphanumeric());
        let digits = part.bytes().filter(u8::is_ascii_digit).count();
        let stem = part.trim_end_matches(|c: char| c.is_ascii_digit());
        if part.starts_with(|c: char| c.is_ascii_digit()) || (digits > 0 && is_hex(part)) {
            // A sign, a fraction and a date are each one number.
            out.truncate(out.trim_end_matches(['#', '.', '-', '+']).len());
            out += "#";
        } else if digits > 0 && (digits > 3 || ["pid", "seed", "gw", "node", "host"].contains(&stem)) {
            out = out + stem + "#";
        } else {
            out += part;
        }
        out += &piece[part.len()..];
    }
    out
}
