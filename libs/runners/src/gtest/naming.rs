//! The ids of GoogleTest's cases, and the filter that selects some. Pure.

pub const SEPARATOR: &str = "::";

pub fn id(program: &str, case: &str) -> String {
    [program, SEPARATOR, case].concat()
}

/// The program and the case.
pub fn parts(id: &str) -> (&str, &str) {
    id.split_once(SEPARATOR).unwrap_or((id, ""))
}

/// A target is a path, and never looked for on `PATH`.
pub fn path(program: &str) -> String {
    if program.contains('/') && !program.starts_with('-') { program.to_owned() } else { format!("./{program}") }
}

/// A filter has no escapes, so `?` stands for each character that would mean something in it.
pub fn filter<'c>(cases: impl IntoIterator<Item = &'c str>) -> String {
    let patterns: Vec<String> = cases.into_iter().map(|case| case.replace([':', '-', '*'], "?")).collect();
    format!("--gtest_filter={}", patterns.join(":"))
}

pub fn is_disabled(case: &str) -> bool {
    case.split(['.', '/']).any(|part| part.starts_with("DISABLED_"))
}

/// The cases that `--gtest_list_tests` has printed, among whatever else the program prints. It serves where no
/// JSON listing reaches us.
pub fn listed_cases(printed: &str) -> Vec<String> {
    let (mut suite, mut cases) = (None, Vec::new());
    for line in printed.lines() {
        let line = ["  # TypeParam = ", "  # GetParam() = "]
            .iter()
            .fold(line, |line, comment| line.split_once(comment).map_or(line, |(name, _)| name));
        match line.strip_prefix("  ") {
            Some(name) => cases.extend(suite.map(|suite| format!("{suite}{name}"))),
            None if is_suite(line) => suite = Some(line),
            // What a parameter's printer or another thread prints must not hide the rest of a suite.
            None => {}
        }
    }
    cases
}

/// A banner may end with a dot too. A suite's name has spaces only in the name of a type.
fn is_suite(line: &str) -> bool {
    let start = line.split(['/', '<']).next().unwrap_or(line);
    line.ends_with('.') && !line.ends_with("..") && !start.contains(' ')
}

#[test]
fn a_listing_has_comments_and_other_lines() {
    let printed = "Running main() from gtest_main.cc\n  banner\nModels are loaded.\n  uart\nA.\n  b\nT/0.  # TypeParam = int\n  c\nP/Q.\n  d/0  # GetParam() = 1.\n";
    assert_eq!(listed_cases(printed), ["A.b", "T/0.c", "P/Q.d/0"]);
    assert_eq!(filter(["A.b", "T/std::x.-1"]), "--gtest_filter=A.b:T/std??x.?1");
}
