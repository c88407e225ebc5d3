//! Suites that a watcher gets in the way of: a leak checker, a debugger, and a daemon that outlives its test.

use super::{Shape, Suite, compare_in, pytest};
use crate::harness::{Sandbox, have};

/// With an argument, it leaks.
const CHECKED: &str = "#include <stdlib.h>
void *volatile kept;
int main(int argc, char **argv) {
    for (int i = 0; i < 100; i++) { kept = malloc(64); if (argc == 1) free(kept); }
}";

/// `tool NAME` does what the test of that name does. The daemon answers the test `asks` with a file that it opens only then.
const TOOL: &str = r#"case $1 in
clean) checked ;;
leaks) checked now ;;
debugs) gdb -nx -batch -return-child-result -ex run /bin/true ;;
serves) mkfifo "$STATE/question" "$STATE/answer"
    (setsid sh -c 'cat "$STATE/question"; cat "$0" >"$STATE/answer"; exec sleep 20' "$0" </dev/null >/dev/null 2>&1 &) ;;
asks) timeout 20 sh -c ': >"$STATE/question"; grep asks "$STATE/answer"' ;;
stays) (setsid sleep 20 </dev/null >/dev/null 2>&1 &) ;;
esac"#;

fn with_tools(ci: Sandbox) -> Option<Sandbox> {
    (have("gcc") && have("gdb")).then_some(())?;
    ci.write("checked.c", CHECKED);
    ci.sh("gcc -fsanitize=address -o bin/checked checked.c").succeeds();
    ci.script("bin/tool", TOOL);
    Some(ci)
}

#[test]
fn scripts() {
    let Some(ci) = with_tools(Sandbox::new()) else { return };
    ci.script("bin/one", r#"t=${1:-$SHARDYARD_TEST}; echo $t >>"$NOTES"; tool $t"#);
    let usual = Suite {
        plain: "for t in $TESTS; do one $t || status=1; done; exit $status",
        config: "runner = 'each'\ncollect = 'printf \"%s\\n\" $TESTS'\ncommand = 'one'",
        ..Suite::default()
    };
    let green = Suite {
        name: "ASan, gdb and a daemon",
        prelude: "export TESTS='a clean debugs stays'",
        runs: "a clean debugs stays",
        hindered: "clean debugs",
        ..usual
    };
    compare_in(&ci, &green, vec![Shape::with_reuse(0)]);
    let red = Suite {
        name: "a leak",
        prelude: "export TESTS='a leaks'",
        runs: "a leaks",
        is_red: true,
        retried: "leaks",
        hindered: "leaks",
        refused: Some("detected memory leaks"),
        ..usual
    };
    compare_in(&ci, &red, vec![Shape::with_reuse(2)]);
}

#[test]
fn pytest() {
    let files = r#"
def tool(name): assert os.system("tool " + name) == 0
def test_clean(): tool("clean")
def test_debugs(): tool("debugs")
def test_a(): pass
"#;
    let Some(ci) = pytest::project("", files).and_then(with_tools) else { return };
    let suite = Suite { name: "pytest", runs: "a clean debugs", hindered: "clean debugs", ..pytest::GREEN };
    compare_in(&ci, &suite, vec![Shape::with_reuse(1)]);
    let wrapped =
        Suite { name: "pytest behind a wrapper", config: "runner = 'pytest'\ncommand = 'env pytest'", ..suite };
    compare_in(&ci, &wrapped, vec![Shape::with_reuse(8)]);
}

#[test]
fn a_daemon_serves_a_later_test() {
    let files = r#"
pytestmark = pytest.mark.xdist_group("daemon")
def test_serves(): assert os.system("tool serves") == 0
def test_asks(): assert os.system("tool asks") == 0
"#;
    let Some(ci) = pytest::project("", files) else { return };
    ci.script("bin/tool", TOOL);
    let suite = Suite { name: "a daemon", runs: "asks serves", not_reused: "asks serves", ..pytest::GREEN };
    compare_in(&ci, &suite, vec![Shape::with_reuse(1)]);
}

#[test]
fn ctest() {
    let Some(ci) = with_tools(Sandbox::new()).filter(|_| have("ctest")) else { return };
    let test = |name| format!("add_test({name} sh -c \"echo {name} >>$NOTES && tool {name}\")\n");
    ci.write("build/CTestTestfile.cmake", ["clean", "a", "debugs", "stays"].map(test).concat());
    let suite = Suite {
        name: "ctest",
        plain: "ctest --test-dir build",
        config: "runner = 'ctest'\ntargets = ['build']",
        runs: "a clean debugs stays",
        hindered: "clean debugs",
        ..Suite::default()
    };
    compare_in(&ci, &suite, vec![Shape::with_reuse(4)]);
}

/// The leak check comes when every case has been reported as passed.
#[test]
fn gtest() {
    let Some(ci) = Sandbox::new().with_gtest() else { return };
    let suite = Suite {
        name: "gtest",
        plain: "env LD_PRELOAD=liblsan.so.0 ./cases",
        config: "runner = 'gtest'\ntargets = ['cases']\ncommand = 'env LD_PRELOAD=liblsan.so.0'",
        runs: "a b c d",
        hindered: "a b c d",
        ..Suite::default()
    };
    compare_in(&ci, &suite, vec![Shape::with_reuse(1), Shape::with_reuse(0)]);
}
