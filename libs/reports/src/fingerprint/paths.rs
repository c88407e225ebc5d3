//! A path without its checkout, home and temporary names. The rest stays, since `uart/fifo.v` is not `dma/fifo.v`.

/// What stands for a masked text. No UTF-8 has it.
pub const MASK: u8 = 0xff;

/// The names by which output tells where it was printed.
#[derive(Default)]
pub struct Machine {
    pub host: String,
    /// Absolute paths, like the others.
    pub checkouts: Vec<String>,
    pub home: Option<String>,
    pub temporary_dirs: Vec<String>,
}

pub fn is_part(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'/' | b'-' | b'+' | b'@' | b'~' | b'%' | 0x80..)
}

/// Adds `text` to `out`, and says so, if it is a path with something to mask.
pub fn push_masked(text: &[u8], machine: &Machine, out: &mut Vec<u8>) -> bool {
    let Some(first_slash) = text.iter().position(|&byte| byte == b'/') else { return false };
    // An option may come first, as in `-I/ci/rtl` and `+incdir+/ci/rtl`, and a URL has more slashes.
    let is_absolute = first_slash == 0 || matches!(text[0], b'-' | b'+');
    let slashes = text[first_slash..].iter().take_while(|&&byte| byte == b'/').count();
    let (option, path) = text.split_at(if is_absolute { first_slash + slashes - 1 } else { 0 });
    let (role, below) = place_of(path, machine).unwrap_or((b'/', path));
    let names: Vec<&[u8]> = below.split(|&byte| byte == b'/').collect();
    let (role, names) = match names_of_run(&names) {
        Some(count) => (b'r', &names[count..]),
        None => (role, &names[if role == b't' { names.len().min(2) } else { 0 }..]),
    };
    if role == b'/' && names.iter().all(|name| temporary_length(name) == 0) {
        return false;
    }
    out.extend_from_slice(option);
    out.extend([MASK, role]);
    for name in names {
        out.push(b'/');
        out.extend_from_slice(&name[temporary_length(name)..]);
    }
    true
}

/// The role of the innermost of the machine's directories that holds `path`, and what follows that directory.
fn place_of<'p>(path: &'p [u8], machine: &Machine) -> Option<(u8, &'p [u8])> {
    let Machine { checkouts, home, temporary_dirs, .. } = machine;
    let roles = [(b'c', &checkouts[..]), (b't', temporary_dirs), (b'h', home.as_slice())];
    let dirs = roles.into_iter().flat_map(|(role, dirs)| dirs.iter().map(move |dir| (role, dir.trim_end_matches('/'))));
    let holding = dirs.filter(|(_, dir)| !dir.is_empty()).filter_map(|(role, dir)| {
        let rest = path.strip_prefix(dir.as_bytes())?;
        matches!(rest, [] | [b'.'] | [b'/', ..]).then_some((role, rest))
    });
    holding.min_by_key(|(_, rest)| rest.len())
}

/// How many of a path's first names lead to a directory of one run: ours for reports, ours for a runner, or Bazel's.
fn names_of_run(names: &[&[u8]]) -> Option<usize> {
    let count = |at: usize| match names[at..] {
        [b"results", _, id, _, ..] if id.len() == 32 && id.iter().all(u8::is_ascii_hexdigit) => Some(at + 4),
        [b".shardyard-run", _, ..] => Some(at + 2),
        [b"execroot", ..] => Some(at + 1),
        // pytest's `tmp_path`, whose name ends in a count of those before it.
        [user, _, worker, _, ..] if user.starts_with(b"pytest-of-") && worker.starts_with(b"popen-gw") => Some(at + 4),
        [user, _, _, ..] if user.starts_with(b"pytest-of-") => Some(at + 3),
        _ => None,
    };
    (0..names.len()).find_map(count)
}

/// Of the start of a name that was made up by `mktemp`, Python, Rust, cocotb-test, pytest or xdist.
fn temporary_length(name: &[u8]) -> usize {
    let is_random = |part: &[u8]| part.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let random = |(prefix, count): (&str, usize)| {
        let (part, rest) = name.strip_prefix(prefix.as_bytes())?.split_at_checked(count)?;
        let is_whole = if prefix.is_empty() { rest == b"_results.xml" } else { matches!(rest, [] | [b'.', ..]) };
        (is_random(part) && is_whole).then_some(prefix.len() + count)
    };
    let is_numbered = |prefix: &&str| {
        name.strip_prefix(prefix.as_bytes()).is_some_and(|rest| !rest.is_empty() && rest.iter().all(u8::is_ascii_digit))
    };
    match ["pytest-", "popen-gw", "gw"].iter().any(is_numbered) {
        true => name.len(),
        false => [("tmp.", 10), ("tmp", 8), (".tmp", 6), ("", 8)].into_iter().find_map(random).unwrap_or(0),
    }
}
