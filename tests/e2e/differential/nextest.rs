//! Odd nextest suites. They share one compiled crate, whose tests do what the variable `DO_<test>` says.

use super::{Suite, compare_each};
use crate::harness::{Sandbox, have};

const TESTS: &str = r#"
fn act(name: &str) {
    let var = |name: &str| std::env::var(name).unwrap_or_default();
    let mut notes = std::fs::File::options().append(true).open(var("NOTES")).unwrap();
    std::io::Write::write_all(&mut notes, format!("{name}\n").as_bytes()).unwrap();
    match &*var(&format!("DO_{name}")) {
        "fail" => panic!("told to fail"),
        "flake" => assert!(std::fs::create_dir(format!("{}/{name}", var("STATE"))).is_err()),
        "abort" => std::process::abort(),
        "exit" => std::process::exit(0),
        "hang" => std::thread::sleep(std::time::Duration::from_secs(100)),
        "leak" => drop(std::process::Command::new("sleep").arg("5").spawn()),
        "need" => assert_eq!(var("DB"), "up"),
        _ => {}
    }
}
"#;
const LIB: &str = r#"
#[test] fn add() { act("a") }
#[test] fn add_more() { act("b") }
mod größe { #[test] fn r#match() { super::act("c") } }
#[test] #[ignore] fn ignored() { act("i") }
"#;
const OUTER: &str = r#"#[test] fn add() { act("o") }"#;

fn script(profile: &str, command: &str) -> String {
    format!(
        "experimental = ['setup-scripts']\n[scripts.setup.db]\ncommand = ['sh', '-c', '{command}']\n\
         [[profile.{profile}.scripts]]\nfilter = 'all()'\nsetup = 'db'"
    )
}

fn without_b(profile: &str) -> String {
    format!("[[profile.{profile}.overrides]]\nplatform = 'cfg(unix)'\ndefault-filter = 'not test(more)'")
}

/// Each suite comes with its `.config/nextest.toml`.
fn compare(suites: &[(&str, Suite)]) {
    if !have("cargo-nextest") {
        return;
    }
    let rustup = std::env::var("RUSTUP_HOME").unwrap_or_else(|_| format!("{}/.rustup", std::env::var("HOME").unwrap()));
    let ci = Sandbox::new().with("RUSTUP_HOME", &rustup);
    ci.write("Cargo.toml", "[package]\nname = 'calc'\nversion = '0.1.0'\nedition = '2021'\n[workspace]");
    ci.write("src/lib.rs", format!("#![cfg(test)]{TESTS}{LIB}"));
    ci.write("tests/outer.rs", format!("{TESTS}{OUTER}"));
    ci.write("other.toml", "[profile.ci]\ndefault-filter = 'test(more)'\nretries = 1\njunit.path = 'ci.xml'");
    compare_each(&ci, suites, 2, |config| ci.write(".config/nextest.toml", config));
}

fn green<'a>(name: &'a str, prelude: &'a str) -> Suite<'a> {
    let (plain, config) = ("cargo nextest run --no-fail-fast", "runner = 'nextest'");
    Suite { name, prelude, plain, config, runs: "a b c o", ..Suite::default() }
}

/// The test `a` fails.
fn red<'a>(name: &'a str, prelude: &'a str) -> Suite<'a> {
    Suite { is_red: true, retried: "a", ..green(name, prelude) }
}

#[test]
fn odd_endings_and_profiles_give_what_nextest_gives() {
    let timeout = "filter = 'binary_id(calc) & test(=add)'\nslow-timeout = { period = '1s', terminate-after = 1 }";
    let (slow, slow_in_ci) =
        (format!("[[profile.default.overrides]]\n{timeout}"), format!("[[profile.ci.overrides]]\n{timeout}"));
    let leak = "[[profile.default.overrides]]\nfilter = 'binary_id(calc) & test(=add)'\n\
                leak-timeout = { period = '500ms', result = 'fail' }";
    let up = r#"echo DB=up >>"$NEXTEST_ENV""#;
    let own_report = "[store]\ndir = 'target/elsewhere'\n[profile.ci]\nretries = 1\njunit.path = 'results'";
    let strict = "[profile.default]\nretries = 1\nflaky-result = 'fail'";
    // An older nextest ignores that key.
    let strictly = match Sandbox::new().sh("cargo-nextest nextest run --help | grep flaky-result").code() {
        0 => Suite { flakes: true, ..red("flakes that fail", "export DO_a=flake") },
        _ => green("flakes that cannot be made to fail", "export DO_a=flake"),
    };
    let in_ci =
        |suite: Suite<'static>, config| Suite { plain: "cargo nextest run -P ci --no-fail-fast", config, ..suite };
    compare(&[
        ("", red("a failure", "export DO_a=fail")),
        ("", red("an abort", "export DO_a=abort")),
        ("", green("an early exit with status 0", "export DO_a=exit")),
        ("", Suite { flakes: true, ..red("a flake", "export DO_a=flake") }),
        ("", Suite { retried: "a b", ..red("a flake beside a failure", "export DO_a=flake DO_b=fail") }),
        (
            "[profile.default]\nretries = 1",
            Suite { runs: "a a b c o", ..green("its own retries", "export DO_a=flake") },
        ),
        ("", Suite { runs: "a a b c o", ..red("its own retries in vain", "export DO_a=fail NEXTEST_RETRIES=1") }),
        (strict, Suite { runs: "a a b c o", ..strictly }),
        (&slow, red("a timeout", "export DO_a=hang")),
        ("", green("a leak", "export DO_a=leak")),
        (leak, red("a leak that fails", "export DO_a=leak")),
        (&script("default", up), green("a setup script", "export DO_a=need")),
        (
            &script("default", "false"),
            Suite { runs: "", refused: Some("@setup-script:db"), ..red("a setup script that fails", "") },
        ),
        (&without_b("default"), Suite { runs: "a c o", ..green("a platform's default filter", "export DO_b=fail") }),
        (
            "[profile.default.junit]\npath = 'own.xml'\nreport-skipped = 'all'",
            red("its own report", "export DO_a=fail"),
        ),
        (&slow_in_ci, red("a profile's timeout", "export NEXTEST_PROFILE=ci DO_a=hang")),
        (&script("ci", up), green("a profile's setup script", "export NEXTEST_PROFILE=ci DO_a=need")),
        (&without_b("ci"), Suite { runs: "a c o", ..green("a profile's default filter", "export NEXTEST_PROFILE=ci") }),
        (
            own_report,
            in_ci(
                Suite { runs: "a a b c o", ..green("a profile in the targets", "export DO_a=flake") },
                "runner = 'nextest'\ntargets = ['--profile', 'ci']",
            ),
        ),
        (
            &script("ci", up),
            in_ci(
                green("a profile in the command", "export DO_a=need"),
                "runner = 'nextest'\ncommand = 'NEXTEST_PROFILE=ci cargo nextest'",
            ),
        ),
    ]);
}

#[test]
fn odd_targets_select_what_nextest_selects() {
    let texts = [
        ("--run-ignored all", "a c i o"),
        ("--ignore-default-filter", "a b c o"),
        ("-E kind(lib) -E test(=add)", "a c o"),
        ("--ignore-default-filter --lib --partition count:1/2", "a c"),
        ("-- --exact add", "a o"),
        ("--config-file other.toml -P ci", "b"),
    ]
    .map(|(targets, runs)| {
        let words: Vec<&str> = targets.split(' ').collect();
        (
            targets,
            format!("cargo nextest run '{}'", words.join("' '")),
            format!("runner = 'nextest'\ntargets = {words:?}"),
            runs,
        )
    });
    let filter = "[profile.default]\ndefault-filter = 'not test(more)'";
    compare(
        &texts.each_ref().map(|(name, plain, config, runs)| (filter, Suite { plain, config, runs, ..green(name, "") })),
    );
}
