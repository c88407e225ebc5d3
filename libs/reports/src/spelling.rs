//! One test has many spellings: `tests/test_a.py::TestA::test_b[1]` to pytest, and the class `tests.test_a.TestA` with
//! the name `test_b[1]` in its JUnit report. They share one canonical form.

/// `id` without its parameters, and those from their `[` on.
fn split_parameters(id: &str) -> (&str, &str) {
    id.split_at(memchr::memchr(b'[', id.as_bytes()).unwrap_or(id.len()))
}

/// Puts the canonical form of `id` in `out`: `.py::`, `::`, `/`, `\`, `$` and `#` read as a dot. Parameters stay as they are.
pub fn canonical<'a>(id: &str, out: &'a mut String) -> &'a str {
    let (path, parameters) = split_parameters(id);
    let mut rest = path.strip_prefix("./").unwrap_or(path);
    out.clear();
    while let Some(at) = rest.bytes().position(|byte| matches!(byte, b':' | b'/' | b'\\' | b'$' | b'#')) {
        let (part, separator) = rest.split_at(at);
        let (part, joint, length) = match separator.as_bytes() {
            [b':', b':', ..] => (part.strip_suffix(".py").unwrap_or(part), '.', 2),
            [b':', ..] => (part, ':', 1),
            _ => (part, '.', 1),
        };
        out.push_str(part);
        out.push(joint);
        rest = &separator[length..];
    }
    out.push_str(if path.contains("::") { rest } else { rest.strip_suffix(".py").unwrap_or(rest) });
    out.push_str(parameters);
    out
}

/// `id` without the `@group` that pytest-xdist appends to a function's name or parameters.
pub fn without_group(id: &str) -> &str {
    let Some(at) = memchr::memrchr(b'@', id.as_bytes()).filter(|&at| !id[at..].contains(']')) else { return id };
    let (path, parameters) = split_parameters(&id[..at]);
    let is_function =
        |(_, name): (&str, &str)| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    let is_whole = parameters.is_empty() || parameters.ends_with(']');
    if is_whole && path.rsplit_once("::").is_some_and(is_function) { &id[..at] } else { id }
}

/// `id` as JUnit's class and name, spelled as pytest would. An id of one part has no class.
pub fn class_and_name(id: &str) -> (String, &str) {
    let Some((class, _)) = split_parameters(id).0.rsplit_once("::") else { return (String::new(), id) };
    let dotted = if names_a_file(id) { canonical(class, &mut String::new()).to_owned() } else { class.to_owned() };
    (dotted, &id[class.len() + 2..])
}

/// The function, classes, file and directories that hold a canonical id, the nearest first.
pub fn holders(canonical: &str) -> impl Iterator<Item = &str> {
    let (path, parameters) = split_parameters(canonical);
    // In a Bazel label a dot is part of the target's name, and one target never holds another.
    let outer = if path.contains("..") && path.contains(':') { "" } else { path };
    let outer = memchr::memrchr_iter(b'.', outer.as_bytes()).map(|at| &path[..at]);
    (!parameters.is_empty()).then_some(path).into_iter().chain(outer).filter(|holder| !holder.is_empty())
}

/// What `id` could be called without its class, the longest first.
pub fn bare_names(id: &str) -> impl Iterator<Item = &str> {
    split_parameters(id).0.match_indices("::").map(|(at, _)| &id[at + 2..])
}

/// The function of which `id` is one case, and its file, class or Bazel package.
pub fn kin(id: &str) -> [&str; 2] {
    let function = split_parameters(id).0;
    let file = function.find(':').or_else(|| function.rfind(['/', '.'])).map_or(function, |at| &function[..at]);
    [function, file]
}

/// Whether a runner could be given `id`, as far as its form tells. Of two spellings the history keeps such a one.
pub fn names_a_file(id: &str) -> bool {
    split_parameters(id).0.contains(".py::")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(id: &str) -> String {
        canonical(id, &mut String::new()).to_owned()
    }

    #[test]
    fn spellings_meet_and_parameters_stay_apart() {
        for (id, expected) in [
            ("tests/test_a.py::TestA::test_b[x/y::z]", "tests.test_a.TestA.test_b[x/y::z]"),
            ("tests.test_a.TestA::test_b[x/y::z]", "tests.test_a.TestA.test_b[x/y::z]"),
            ("./tests/test_a.py", "tests.test_a"),
            ("com.x.Outer$Inner#run", "com.x.Outer.Inner.run"),
            ("lint::checks a.py", "lint.checks a.py"),
            ("//hw/uart:smoke", "..hw.uart:smoke"),
        ] {
            assert_eq!(of(id), expected);
        }
    }

    #[test]
    fn only_a_group_is_stripped() {
        assert_eq!(without_group("a.py::t@bnn"), "a.py::t");
        assert_eq!(without_group("a::t[x@y]@bnn"), "a::t[x@y]");
        for id in ["a.py::t[x@y]", "a.py::t[x]y@z]", "@repo//a:b", "mail::goes to a@b.c", "smoke@fpga"] {
            assert_eq!(without_group(id), id);
        }
    }

    #[test]
    fn holders_go_outwards() {
        assert_eq!(holders("a.b.c[1.5]").collect::<Vec<_>>(), ["a.b.c", "a.b", "a"]);
        assert_eq!(holders(&of("//hw:smoke.fast")).count(), 0);
    }
}
