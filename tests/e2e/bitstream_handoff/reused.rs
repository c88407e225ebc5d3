//! A package says which build made each file that was put back.

use serde_json::{Value, json};

use crate::harness::Sandbox;
use crate::harness::builds::build_after;

const FLOW: &str = r#"
[[stage]]
name = "route"
step = "cache-fetch run -- sh -c 'rev top.v >top.bit'; rev pins >pins.txt; : >empty"
outputs = ["top.bit", "pins.txt", "empty"]
reuse = true
audit = 0

[[stage]]
name = "pack"
needs = ["route"]
step = '''
mkdir -p deploy; cp "$SHARDYARD_INPUTS"/*/{pins.txt,empty} deploy; cp "$SHARDYARD_INPUTS"/*/top.bit deploy/renamed.bit
echo $SHARDYARD_BUILD >deploy/stamp; bitstream-handoff stage --board A deploy/.'''
"#;

fn by(build: &str) -> Value {
    json!({"job": "soc", "build": build})
}

#[test]
fn a_package_names_the_build_that_really_made_each_file() {
    let ci = Sandbox::new();
    [("a/shardyard.toml", FLOW), ("a/top.v", "adder\n"), ("a/pins", "12\n")].iter().for_each(|it| ci.write(it.0, it.1));
    let builds = [
        ("", "", json!({})),
        ("", "route", json!({"renamed.bit": by("1"), "pins.txt": by("1")})),
        // The step runs, and its command is a hit. That is not forgotten when the step is reused in turn.
        ("echo 34 >pins", "", json!({"renamed.bit": by("1")})),
        ("", "route", json!({"renamed.bit": by("1"), "pins.txt": by("3")})),
    ];
    for (number, (edit, steps, files)) in (1..).zip(&builds) {
        let build = build_after(&ci, "a", edit);
        assert_eq!((&*build.reused.join(" "), build.failed.len()), (*steps, 0), "build {number}");
        ci.sh(&format!("cd a; SHARDYARD_JOB=soc SHARDYARD_BUILD={number} bitstream-handoff publish")).succeeds();
        assert_eq!(ci.sh("bitstream-handoff resolve --job soc --board A --json").json()["reused"], *files);
    }
    let fetched = ci.sh("bitstream-handoff fetch --job soc --board A --json deploy").succeeds();
    let fetched = fetched.stderr_has("it reuses 1 file made by").stderr_has("renamed.bit").json();
    let manifest = ci.sh(&format!("unzip -p {} shardyard-manifest.json", fetched["path"])).json();
    assert_eq!([&fetched["reused"], &manifest["reused"]], [&builds[3].2; 2]);
}

#[test]
fn a_file_of_the_same_build_is_not_reused_and_one_of_no_build_is() {
    let ci = Sandbox::new();
    let step = "./make old; ./make new; rm new.bit; ./make new; bitstream-handoff stage --board A *.bit";
    ci.write("a/shardyard.toml", format!("[[stage]]\nname = 's'\nstep = '{step}'"));
    ci.script(
        "a/make",
        r#"exec env -i PATH="$PATH" $(env | grep '^SHARDYARD_\|^HOME=') cache-fetch run -- sh -c "echo $1 >$1.bit""#,
    );
    ci.sh("cd a; ./make old; rm old.bit").succeeds();
    let build = build_after(&ci, "a", "");
    assert!(build.failed.is_empty() && build.log.matches("running \"sh\"").count() == 1, "{}", build.log);
    let ci = ci.in_build("soc", "1");
    let found = ci.sh("cd a; bitstream-handoff publish >&2; bitstream-handoff resolve --board A --json");
    assert_eq!(found.stderr_has("made outside any build").json()["reused"], json!({"old.bit": null}));
}
