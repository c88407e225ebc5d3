//! `make`, `list` and `why` with no configuration.

use common::Exit;
use serde_json::json;

use super::{shards, sorted};
use crate::harness::{Random, Sandbox};

fn plan(ci: &Sandbox, inventory: &str, options: &str) -> Vec<Vec<String>> {
    ci.write("tests.txt", inventory);
    ci.sh(&format!("shard-plan make --tests tests.txt {options}")).succeeds();
    shards(ci)
}

#[test]
fn the_plan_depends_on_neither_the_order_of_the_tests_nor_the_machine() {
    let (mut random, mut ids) = (Random(1), (0..300).map(|n| format!("t{}.py::Éé{n}", n % 7)).collect::<Vec<_>>());
    let times: serde_json::Map<_, _> = ids[..200].iter().map(|id| (id.clone(), json!(random.below(5)))).collect();
    let mut plans = Vec::new();
    for locale in ["C", "tr_TR.UTF-8", "sv_SE.UTF-8"] {
        let ci = Sandbox::new().with("LC_ALL", locale);
        ci.write("times.json", json!(times).to_string());
        ids.sort_by_cached_key(|_| random.below(1000));
        let plan = plan(&ci, &ids.join("\n"), "--shards 5 --workers 2 --timings times.json");
        assert_eq!(sorted(plan.concat()), sorted(ids.clone()));
        plans.push(plan.into_iter().map(sorted).collect::<Vec<_>>());
    }
    assert!(plans.iter().all(|plan| *plan == plans[0]));
}

#[test]
fn with_no_timings_shards_are_even_by_count_and_none_is_empty() {
    let ci = Sandbox::new();
    let sizes = |plan: Vec<Vec<String>>| plan.iter().map(Vec::len).collect::<Vec<_>>();
    assert_eq!(sizes(plan(&ci, "a\nb\nc\nd\ne\nf\ng\nh\n", "--shards 4 --timings not-yet.json")), [2; 4]);
    ci.write("times.json", r#"{"a": 1000, "b": 0, "c": 0, "d": 0}"#);
    assert_eq!(sizes(plan(&ci, "a\nb\nc\nd\n", "--shards 4 --workers 8 --timings times.json")), [1; 4]);
}

#[test]
fn one_worker_keeps_the_inventory_s_order_and_several_start_long_tests_first() {
    let ci = Sandbox::new();
    ci.write("times.json", r#"{"z": 0.2, "y": 0.1, "x": 0.3, "long": 100, "w": 0.1}"#);
    let inventory = "z\ny\nx\nlong\nw\n";
    assert_eq!(plan(&ci, inventory, "--timings times.json"), [["z", "y", "x", "long", "w"]]);
    assert_eq!(plan(&ci, inventory, "--timings times.json --workers 2"), [["long", "z", "y", "x", "w"]]);
    assert_eq!(ci.read("shardyard-build/shards/tests-1.txt"), "long\nz\ny\nx\nw\n");
    ci.sh("shard-plan list tests-1").succeeds().stdout_is("long\nz\ny\nx\nw\n");
}

#[test]
fn make_says_what_sets_the_bound_and_why_explains_a_test() {
    let ci = Sandbox::new();
    ci.write("times.json", r#"{"a": 600, "b": 600, "c": 60, "d": 60}"#);
    let inventory =
        [json!({"id": "b", "group": "bnn"}), json!({"id": "c", "pin": 3}), json!({"id": "a", "group": "bnn"})];
    ci.write("tests.txt", inventory.map(|it| format!("{it}\n")).concat() + "d\nd\n");
    let made = ci.sh("shard-plan make --tests - --timings times.json --shards 3 <tests.txt").succeeds();
    made.stdout_has("the group bnn, which no number of machines will shorten").stderr_has("4 of 4 tests have a timing");
    assert_eq!(shards(&ci), [vec!["b", "a"], vec!["d"], vec!["c"]]);
    ci.sh("shard-plan why a").succeeds().stdout_has("runs in tests-1").stdout_has("its group bnn");
    assert_eq!(ci.sh("shard-plan why c --json").succeeds().json()["shard"], "tests-3");
    ci.sh("shard-plan why aa").fails_with(Exit::NotFound).stderr_has("aa");
    ci.sh("shard-plan list tests-4").fails_with(Exit::Usage).stderr_has("tests-3");
}

#[test]
fn a_file_with_times_for_a_test_both_in_a_group_and_out_of_it_keeps_both() {
    let ci = Sandbox::new();
    ci.write("times.json", r#"{"a.py::t@g": 60, "a.py::t": 8, "a.py::u@g": 3}"#);
    let shown = ci.sh("timing-merge show --json --timings times.json").succeeds().json();
    assert_eq!(shown, json!({"a.py::t@g": 60.0, "a.py::t": 8.0, "a.py::u": 3.0}));
}

#[test]
fn in_a_known_build_the_first_plan_stands_even_if_the_history_changes() {
    let ci = Sandbox::new().in_build("soc", "7");
    let first = plan(&ci, "a\nb\nc\nd\n", "--shards 2");
    ci.write("times.json", r#"{"a": 1, "b": 1, "c": 1, "d": 90}"#);
    ci.sh("timing-merge update times.json").succeeds();
    assert_eq!(plan(&ci, "d\nc\nb\na\n", "--shards 2"), first);
    let other = ci.sh("printf 'a\nb\nc\ne\n' | shard-plan make --tests - --shards 2").fails_with(Exit::BadInput);
    other.stderr_has("d (in tests)").stderr_has("e (in tests)");
    assert!(plan(&ci.in_build("soc", "8"), "a\nb\nc\nd\n", "--shards 2").contains(&vec!["d".to_owned()]));
}

#[test]
fn of_many_first_plans_at_once_one_wins() {
    let ci = Sandbox::new().in_build("soc", "7");
    ci.write("tests.txt", "a\nb\nc\nd\ne\nf\ng\nh\n");
    let makes: Vec<_> =
        (1..=8).map(|n| ci.start_sh(&format!("shard-plan make --tests tests.txt --shards {n}"))).collect();
    let said: Vec<String> = makes.into_iter().map(|make| make.wait().succeeds().stdout).collect();
    assert!(said.iter().all(|it| *it == said[0]), "{said:?}");
    let lists = ci.sh("cat root/builds/soc/7/shards/*").stdout;
    assert_eq!(sorted(lists.lines().map(str::to_owned).collect()), ci.lines("tests.txt"));
}

#[test]
fn a_dry_run_stores_nothing_and_a_missing_root_is_never_made() {
    let ci = Sandbox::new().in_build("soc", "7");
    ci.sh("echo a | shard-plan make --tests - --dry-run").succeeds().stdout_has("tests-1");
    ci.sh("shard-plan list").fails_with(Exit::NotFound).stderr_has("shard-plan make");
    let ci = ci.with("SHARDYARD_ROOT", "unmounted/root");
    ci.sh("echo a | shard-plan make --tests -").succeeds().stderr_has("unmounted/root");
    ci.sh("shard-plan run tests-1 -- true").fails_with(Exit::Unavailable);
    assert!(ci.exists("shardyard-build/.gitignore") && !ci.exists("unmounted"));
}

#[test]
fn an_inventory_reads_alike_however_it_was_saved() {
    let (ci, text) = (Sandbox::new(), "\u{feff}a é\r\n\r\n{\"id\": \"b\"}\r\n");
    let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<u8>>();
    for saved in [text.as_bytes().to_vec(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        ci.write("tests.txt", saved);
        ci.sh("shard-plan make --tests tests.txt").succeeds();
        assert_eq!(shards(&ci), [["a é", "b"]]);
    }
}

#[test]
fn a_line_that_looks_like_a_comment_is_still_a_test_and_gets_a_warning() {
    let ci = Sandbox::new();
    ci.sh("printf '%s\n' '# slow ones' //hw:a | shard-plan make --tests -").succeeds().stderr_has("like a comment");
    assert_eq!(shards(&ci), [["# slow ones", "//hw:a"]]);
}

#[test]
fn bad_input_is_named_and_only_wrong_usage_leaves_the_earlier_plan() {
    let ci = Sandbox::new();
    ci.write("negative.json", r#"{"a": -1}"#);
    let two_pins = "{\"id\": \"a\", \"group\": \"g\", \"pin\": 1}\n{\"id\": \"b\", \"group\": \"g\", \"pin\": 2}";
    for (inventory, options, exit, words) in [
        ("a", "--shards 0", Exit::Usage, "--shards"),
        ("a", "--workers 99999", Exit::Usage, "--workers"),
        ("a", "--timings negative.json", Exit::BadInput, "negative.json:1"),
        ("a\n{\"id\": 3}", "", Exit::BadInput, "tests.txt:2"),
        ("{\"id\": \"a\", \"pin\": 3}", "--shards 2", Exit::BadInput, "pinned to shard 3"),
        ("{\"id\": \"a\", \"pin\": 20000}", "--within 1m", Exit::BadInput, "pinned to shard 20000"),
        ("{\"id\": \"a\", \"pin\": 4294967295}", "--agents 3", Exit::BadInput, "pinned to shard 4294967295"),
        (two_pins, "--shards 2", Exit::BadInput, "two pins"),
        ("\n\n", "", Exit::BadInput, "--allow-empty"),
        ("t.py::a\n\n1 test collected, 1 error in 0.1s", "", Exit::BadInput, "tests.txt:3"),
    ] {
        let earlier = plan(&ci, "a\n", "");
        ci.write("tests.txt", inventory);
        ci.sh(&format!("shard-plan make --tests tests.txt {options}")).fails_with(exit).stderr_has(words);
        match exit {
            Exit::Usage => assert_eq!(shards(&ci), earlier),
            _ => drop(ci.sh("shard-plan list").fails_with(Exit::NotFound)),
        }
    }
    ci.sh("shard-plan make --tests absent.txt").fails_with(Exit::NotFound).stderr_has("absent.txt");
    ci.sh("shard-plan make").fails_with(Exit::Usage).stderr_has("--runner");
}

#[test]
fn an_empty_suite_that_is_allowed_is_green() {
    let ci = Sandbox::new();
    plan(&ci, "", "--allow-empty --shards 2");
    ci.sh("shard-plan run tests-2 -- false; shard-plan run --all -- false; timing-merge report").succeeds();
}

#[test]
fn a_directory_of_somebody_else_s_is_not_taken_for_a_build_s() {
    let ci = Sandbox::new();
    ci.write("mine/results/thesis", "precious");
    ci.sh("echo a | shard-plan make --tests - --build-dir mine").fails_with(Exit::BadInput);
    assert_eq!(ci.read("mine/results/thesis"), "precious");
}

#[test]
fn a_plan_of_a_later_release_is_neither_run_nor_replaced() {
    let ci = Sandbox::new();
    plan(&ci, "a\n", "");
    let later = ci.read("shardyard-build/plans/default.json").replacen("\"version\":3", "\"version\":99", 1);
    ci.write("shardyard-build/plans/default.json", &later);
    for command in ["run -- true", "make --tests tests.txt"] {
        ci.sh(&format!("shard-plan {command}")).fails_with(Exit::BadInput).stderr_has("99");
    }
    assert_eq!(ci.read("shardyard-build/plans/default.json"), later);
}

#[test]
fn why_takes_a_part_that_only_one_id_has() {
    let ci = Sandbox::new();
    ci.sh("printf 'tb::fifo\\ntb::fifo_deep\\ntb::uart\\n' | shard-plan make --tests -").succeeds();
    let id = |part| ci.sh(&format!("shard-plan why {part} --json")).succeeds().json()["id"].clone();
    assert_eq!(["uart", "deep", "tb::fifo"].map(id), ["tb::uart", "tb::fifo_deep", "tb::fifo"]);
    ci.sh("shard-plan why fifo").fails_with(Exit::NotFound).stderr_has("tb::fifo_deep");
}
