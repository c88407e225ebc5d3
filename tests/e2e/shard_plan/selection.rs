//! `shardyard.toml`: which stage takes which test, and how many shards it gets.

use common::Exit;
use serde_json::json;

use super::{planned, project, report, shards, statuses, take_ran};

/// An inventory from words like `id:tag,tag`.
fn tagged(words: &str) -> String {
    let line = |word: &str| {
        let (id, tags) = word.split_once(':').unwrap();
        format!("{}\n", json!({ "id": id, "tags": tags.split(',').collect::<Vec<_>>() }))
    };
    words.split(' ').map(line).collect()
}

const STAGES: &str = r#"exclude = ["broken"]
unstaged = "manual"
[[stage]]
name = "quick"
sets = ["pr", "full"]
tags = "unit and not slow"
[[stage]]
name = "rest"
sets = ["full"]
tags = "unit,sim,-gpu"
[[stage]]
name = "again"
sets = ["full"]
paths = ["a*"]
repeat = true
[[stage]]
name = "cuda"
sets = ["full"]
platform = "gpu"
tags = "gpu or (unit and slow)"
"#;
const TESTS: &str = "a:unit b:unit,slow c:sim d:sim,gpu e:unit,broken f:manual";

#[test]
fn the_first_stage_of_each_platform_takes_a_test_and_why_names_the_rule() {
    let ci = planned(&tagged(TESTS), STAGES);
    assert_eq!(shards(&ci), [vec!["a"], vec!["b", "c"], vec!["a"], vec!["b", "d"]]);
    ci.sh("shard-plan why b").succeeds().stdout_has("rest-1").stdout_has("cuda-1").stdout_has("unit,sim,-gpu");
    ci.sh("shard-plan why e").succeeds().stdout_has("the tag broken, which is excluded");
    ci.sh("shard-plan why f").succeeds().stdout_has("`unstaged` allows");

    let ci = ci.in_build("soc", "8");
    ci.sh("shard-plan make --set pr; shard-plan why c").succeeds().stdout_has("none of the selected sets");
    assert_eq!(shards(&ci), [["a"]]);
}

#[test]
fn a_platform_that_was_never_planned_keeps_the_build_red() {
    let ci = project(&tagged(TESTS), STAGES);
    ci.sh("shard-plan make --platform gpu; shard-plan run --all; timing-merge report --platform gpu").succeeds();
    assert_eq!(statuses(&report(&ci, Exit::No)["platforms"]), "default unfinished, gpu passed");
    ci.sh("shard-plan make --platform default; shard-plan run --all --platform default").succeeds();
    assert_eq!((report(&ci, Exit::Done)["tests"].clone(), take_ran(&ci)), (json!(6), "a a b b c d".to_owned()));
}

#[test]
fn one_of_picks_the_first_variant_that_works_and_that_a_selected_stage_takes() {
    let config = "exclude = ['broken']\none_of = [['cw340', 'cw310', 'sim']]\n\
        [[stage]]\nname = 'fpga'\nsets = ['full']\ntags = 'cw340,cw310'\n\
        [[stage]]\nname = 'sim'\nsets = ['full', 'pr']\ntags = 'sim,dv'";
    let tests = "a_cw340:cw340 a_sim:sim a_dv:dv b_cw340:cw340,broken b_cw310:cw310 b_sim:sim \
        c_cw340:cw340 c_sim:sim,run_in_ci";
    let ci = planned(&tagged(tests), config);
    assert_eq!(shards(&ci), [["a_cw340", "b_cw310"], ["a_dv", "c_sim"]]);
    ci.sh("shard-plan why a_sim").succeeds().stdout_has("one_of chose its variant a_cw340");
    let ci = ci.in_build("soc", "8");
    ci.sh("shard-plan make --stage sim").succeeds();
    assert_eq!(shards(&ci), [["a_dv", "c_sim"]]);
    let ci = ci.in_build("soc", "9");
    ci.sh("shard-plan make --set pr").succeeds();
    assert_eq!(shards(&ci), [["a_sim", "a_dv", "b_sim", "c_sim"]]);
}

#[test]
fn agents_go_to_the_stage_that_ends_last_and_within_takes_the_fewest() {
    let config = "[[stage]]\nname = 'big'\npaths = ['b*']\nshards = 'auto'\n[[stage]]\nname = 'small'\nshards = 'auto'";
    let ci = project("b1 b2 b3 b4 b5 b6 s1 s2", config).with("SHARDYARD_BUILD", "");
    ci.write("times.json", r#"{"b1": 60, "b2": 60, "b3": 60, "b4": 60, "b5": 60, "b6": 60, "s1": 50, "s2": 50}"#);
    let sizes = |options: &str| {
        ci.sh(&format!("shard-plan make --timings times.json {options}")).succeeds();
        shards(&ci).iter().map(Vec::len).collect::<Vec<_>>()
    };
    assert_eq!(sizes("--agents 4"), [2, 2, 2, 2]);
    assert_eq!(sizes("--within 3m"), [3, 3, 2]);
    assert_eq!(sizes("--agents 100"), [1; 8]);
    ci.sh("shard-plan make --timings times.json --within 10").succeeds().stderr_has("big does not end within");
}

#[test]
fn a_mistake_gives_its_line_and_no_plan() {
    let stage = |rest: &str| format!("[[stage]]\nname = 'a'\n{rest}");
    for (config, options, exit, words) in [
        (stage("shard = 2"), "", Exit::BadInput, &["shardyard.toml:6", "did you mean shards"][..]),
        (stage("tags = 'unit and or sim'"), "", Exit::BadInput, &["shardyard.toml:6", "column 10"]),
        (stage(&stage("")), "", Exit::BadInput, &["shardyard.toml:6", "repeated"]),
        (stage("needs = ['a']"), "", Exit::BadInput, &["shardyard.toml:6", "cycle"]),
        (stage("tags = 'uint'\n[[stage]]\nname = 'b'"), "", Exit::BadInput, &["shardyard.toml:4", "did you mean unit"]),
        (stage("tags = 'unit'"), "", Exit::BadInput, &["no stage takes 1 test", "lonely"]),
        (stage("[[stage]]\nname = 'b'"), "", Exit::BadInput, &["shardyard.toml:6", "earlier stages took"]),
        (stage("collect = 'echo a; echo no licence >&2; exit 3'"), "", Exit::BadInput, &["status 3", "no licence"]),
        (stage("sets = ['full']"), "--set ful", Exit::Usage, &["did you mean full"]),
        (stage(""), "--platform arm", Exit::Usage, &["arm"]),
        (stage(""), "--stage 'b*'", Exit::Usage, &["matches no"]),
    ] {
        let ci = project(&tagged("u:unit lonely:sim"), &config);
        words.iter().fold(ci.sh(&format!("shard-plan make {options}")).fails_with(exit), |ran, it| ran.stderr_has(it));
        ci.sh("timing-merge report").fails_with(Exit::NotFound);
    }
}

#[test]
fn a_mistyped_tag_is_refused_if_it_may_keep_a_test_from_running() {
    let config =
        "[[stage]]\nname = 'quick'\nsets = ['pr']\ntags = 'unit or smoek'\n[[stage]]\nname = 'rest'\nsets = ['full']";
    let ci = project(&tagged("a:unit b:smoke"), config);
    let refused = ci.sh("shard-plan make --set pr").fails_with(Exit::BadInput);
    refused.stderr_has("did you mean smoke").stderr_has("leaves out b");
    ci.sh("shard-plan make").succeeds().stderr_has("no test has the tag smoek");
    assert_eq!(shards(&ci), [["a"], ["b"]]);
}

#[test]
fn two_stages_may_share_a_group_only_if_a_runner_has_inferred_it() {
    let make = |group: &str| {
        let line = |id: &str| format!("{}\n", json!({ "id": id, "group": group }));
        let config = "[[stage]]\nname = 'a'\npaths = ['*synth']\n[[stage]]\nname = 'b'";
        let ci = project(&(line("t.py::synth") + &line("t.py::deploy")), config);
        ci.sh("sed -i s/each/pytest/ shardyard.toml; shard-plan make --tests tests.txt")
    };
    make("flow").fails_with(Exit::BadInput).stderr_has("the group flow is split between the stages a and b");
    make("t.py").succeeds();
}

#[test]
fn pytest_s_own_listing_is_read_with_a_warning_unless_tags_are_needed() {
    let listing = "t.py::a\nt.py::b\n\n2 tests collected in 0.01s\n";
    let ci = project(listing, "");
    ci.sh("shard-plan make --tests tests.txt").succeeds().stderr_has("no markers or groups");
    assert_eq!(shards(&ci), [["t.py::a", "t.py::b"]]);
    project(listing, "exclude = ['slow']").sh("shard-plan make").fails_with(Exit::BadInput).stderr_has("uses tags");
}
