//! Odd Bazel suites. They share one workspace and one server.

use common::Exit;

use super::{Suite, compare_each};
use crate::examples::with_bazel;
use crate::harness::Sandbox;

const RULES: &str = r##"
def _script(ctx):
    note = '#!/bin/sh\necho {} >>"$NOTES"\n'.format(ctx.label.name)
    ctx.actions.write(ctx.outputs.executable, note + ctx.attr.script, is_executable = True)
    return DefaultInfo(runfiles = ctx.runfiles(ctx.files.data))

_attrs = {"script": attr.string(), "data": attr.label_list(allow_files = True)}
sh_test = rule(implementation = _script, test = True, attrs = _attrs)
py_test = rule(implementation = _script, test = True, attrs = _attrs)

def _make(ctx):
    ctx.actions.run_shell(outputs = [ctx.outputs.out], command = ctx.attr.script + " >" + ctx.outputs.out.path)

make = rule(implementation = _make, attrs = {"script": attr.string(), "out": attr.output()})
"##;
const LOAD: &str = "load('//:rules.bzl', 'make', 'py_test', 'sh_test')";
const RC: &str = "test --spawn_strategy=local --nocache_test_results --test_env=NOTES --test_env=STATE";

/// A workspace whose server ends with it.
struct Workspace(Sandbox);

impl Workspace {
    fn new() -> Option<Self> {
        let ci = with_bazel()?;
        ci.sh("sed -i 's/--batch/--nobatch --max_idle_secs=200/' bin/bazel").succeeds();
        ci.write(
            "w/MODULE.bazel",
            "bazel_dep(name = 'dep')\nlocal_path_override(module_name = 'dep', path = '../dep')",
        );
        ci.write("dep/MODULE.bazel", "module(name = 'dep')");
        ci.write("dep/BUILD", format!("{LOAD}\nsh_test(name = 'far')\nsh_test(name = 'gpu', tags = ['gpu'])"));
        ci.write("dep/rules.bzl", RULES);
        ci.write("w/rules.bzl", RULES);
        Some(Self(ci))
    }

    /// Besides `build`, it has the passing tests `a` and `b`.
    fn write(&self, &(rc, build): &(&str, &str)) {
        self.0.write("w/.bazelrc", format!("{RC}\n{rc}"));
        self.0.write("w/BUILD", format!("{LOAD}\nsh_test(name = 'a')\nsh_test(name = 'b')\n{build}"));
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        self.0.sh("cd w; bazel shutdown");
    }
}

fn green<'a>(name: &'a str, runs: &'a str) -> Suite<'a> {
    let (plain, config) = ("bazel test --keep_going //...", "runner = 'bazel'");
    Suite { name, prelude: "cd w", plain, config, runs, ..Suite::default() }
}

/// The test `x` fails.
fn red<'a>(name: &'a str, runs: &'a str) -> Suite<'a> {
    Suite { is_red: true, retried: "x", ..green(name, runs) }
}

fn with<'a>(plain: &'a str, config: &'a str, suite: Suite<'a>) -> Suite<'a> {
    Suite { plain, config, ..suite }
}

const MANUAL: &str = "sh_test(name = 'x', script = 'false', tags = ['manual'])
test_suite(name = 'suite', tests = ['a', 'x'], tags = ['manual'])";
const KINDS: &str = "sh_test(name = 'gpu', tags = ['gpu'], script = 'false', size = 'large', timeout = 'eternal')";
const FLAKE: &str = r#"sh_test(name = 'x', script = '! mkdir "$STATE/x"')"#;

/// Each suite comes with its `.bazelrc` and its `BUILD`.
type Suites = Vec<((&'static str, &'static str), Suite<'static>)>;

fn choices() -> Suites {
    let filtered = |name, says| Suite { says, ..green(name, "a b") };
    vec![
        (("", MANUAL), green("a manual test in a manual suite", "a b")),
        (
            ("", MANUAL),
            with("bazel test //:suite", "runner = 'bazel'\ntargets = ['//:suite']", red("a named suite", "a x")),
        ),
        (
            ("", MANUAL),
            with("bazel test //:x //:b", "runner = 'bazel'\ntargets = [':x', ':b']", red("a named manual test", "b x")),
        ),
        (
            ("", "sh_test(name = 'x', script = 'false', tags = ['manual'])\ntest_suite(name = 's', tests = ['x'])"),
            red("a manual test in a suite that a wildcard takes", "a b x"),
        ),
        (
            ("", MANUAL),
            with(
                "bazel test -- //... -//:suite",
                "runner = 'bazel'\ntargets = ['-//:suite']",
                green("a suite taken away", "b"),
            ),
        ),
        (("test --test_tag_filters=-gpu", KINDS), filtered("tag filters", &["//:gpu", "--test_tag_filters=-gpu"])),
        (("test --test_size_filters=-large", KINDS), filtered("size filters", &["//:gpu", "--test_size_filters"])),
        (
            ("build --config=ci\ntest:ci --test_timeout_filters=-eternal", KINDS),
            filtered("timeout filters in a config", &["//:gpu", "--test_timeout_filters"]),
        ),
        (
            ("test --test_lang_filters=sh", "py_test(name = 'py', script = 'false')"),
            filtered("language filters", &["//:py", "--test_lang_filters=sh"]),
        ),
        (
            ("test:ci --test_tag_filters=-gpu", KINDS),
            with(
                "bazel test --config=ci //...",
                r#"runner = 'bazel'
                command = 'f() { if [ $1 = test ]; then bazel "$@" --config=ci; else bazel "$@"; fi; }; f'"#,
                filtered("flags in the command", &["//:gpu"]),
            ),
        ),
        (
            ("", ""),
            with(
                "bazel test --test_tag_filters=-gpu @dep//:all //:a",
                "runner = 'bazel'\ntargets = ['@dep//:all', '//:a']\nexclude = ['gpu']",
                green("another repository", "a far"),
            ),
        ),
    ]
}

fn endings() -> Suites {
    let windows = "sh_test(name = 'x', target_compatible_with = ['@@platforms//os:windows'])";
    vec![
        (("", FLAKE), Suite { flakes: true, ..red("a flake", "a b x") }),
        (("test --flaky_test_attempts=2", FLAKE), green("its own retries", "a b x x")),
        (("test --runs_per_test=2", FLAKE), Suite { flakes: true, ..red("one failure in two runs", "a a b b x x") }),
        (
            ("test --test_timeout=1,99,99,99", "sh_test(name = 'x', script = 'sleep 99', size = 'small')"),
            red("a timeout", "a b x"),
        ),
        (("", "sh_test(name = 'x', script = 'touch $TEST_PREMATURE_EXIT_FILE')"), red("a premature exit", "a b x")),
        (
            (
                "",
                "sh_test(name = 'x', shard_count = 2, script = 'touch $TEST_SHARD_STATUS_FILE; exit $TEST_SHARD_INDEX')",
            ),
            red("one of its own shards fails", "a b x x"),
        ),
        (
            ("", "make(name = 'tool', out = 'out', script = 'false')\nsh_test(name = 'x', data = ['out'])"),
            red("a test that cannot be built", "a b"),
        ),
        (("", windows), green("an incompatible test", "a b")),
    ]
}

#[test]
fn odd_suites_give_what_bazel_gives() {
    let Some(workspace) = Workspace::new() else { return };
    let ci = &workspace.0;
    let suites = [choices(), endings()].concat();
    compare_each(ci, &suites, 1, |files| workspace.write(files));

    // A shard in which Bazel skips every test passes.
    workspace.write(&suites[suites.len() - 1].0);
    ci.sh("cd w; shard-plan make --runner bazel //:x; shard-plan run; timing-merge report")
        .succeeds()
        .stdout_has("1 skipped");

    // Only a target that no shard builds is named, and only where Bazel would build it.
    let targets =
        "make(name = 'needed', out = 'out')\nsh_test(name = 'x', data = ['out'])\nmake(name = 'spare', out = 's')";
    workspace.write(&("", targets));
    ci.sh("cd w; shard-plan make --runner bazel").succeeds().stderr_has("//:spare").never_says("//:needed");
    ci.sh("cd w; timing-merge report").stdout_has("//:spare");
    workspace.write(&("test --build_tests_only", targets));
    ci.sh("cd w; shard-plan make --runner bazel").succeeds().never_says("//:spare");

    // A manual test goes to the stage that names it, and not to an earlier one's wildcard.
    workspace.write(&("", MANUAL));
    ci.write(
        "w/shardyard.toml",
        "runner = 'bazel'\n[[stage]]\nname = 'all'\n[[stage]]\nname = 'named'\ntargets = ['//:x']",
    );
    ci.sh("cd w; shard-plan make >&2; shard-plan list named-1").succeeds().stdout_is("//:x\n");
    ci.sh("cd w; rm shardyard.toml; shard-plan make --runner bazel; shard-plan why //:x")
        .succeeds()
        .stdout_has("tag manual");
    ci.sh("cd w; echo 'test --no_such_flag' >.bazelrc; shard-plan make --runner bazel")
        .fails_with(Exit::BadInput)
        .stderr_has("no_such_flag");
}
