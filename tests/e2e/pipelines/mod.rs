//! `shard-plan matrix` and `check`: generated pipelines, run or validated by other people's tools.

mod check;
mod drift;
mod engines;
mod gitlab;
mod hosted;
mod init;
mod jenkins;
mod matrix;

use common::escape;
pub use gitlab::run_pipeline as run_gitlab;
pub use jenkins::run_groovy;
use serde_json::Value;

use crate::harness::Sandbox;

/// Something for each language that a job's text passes through.
const AWKWARD: &str = "it's \"$HOME\" \\$x $$ ${{ a }} `b` \\u0027 ''' */ --> é🙂 ##[error]\n# shardyard:end\n\t- a: b";

/// `unit` has fewer tests than shards, and `7nm.sim` a name that few CI systems take for an id.
const STAGES: &str = r#"
[[stage]]
name = "lint"
step = "sh work.sh lint"

[[stage]]
name = "unit"
sets = ["quick", "full"]
tags = "unit"
needs = ["lint"]
shards = 3

[[stage]]
name = "7nm.sim"
sets = ["full"]
platform = "fpga"
agent = "vivado"
tags = "sim"
needs = ["lint"]
timeout = "6h"
"#;

const EVERYTHING: [&str; 4] = ["lint", "s1", "u1", "u2"];

/// A project whose work logs itself in `ran`, and fails where a file `fail.<name>` exists. Jobs may have copies of the
/// directory, so those paths are absolute.
fn project(ci: Sandbox) -> Sandbox {
    let dir = ci.dir().display();
    ci.write("work.sh", format!("name=${{1:-$SHARDYARD_TEST}}; echo $name >>{dir}/ran; test ! -e {dir}/fail.$name\n"));
    let test = |(id, tag)| format!("{{\"id\": \"{id}\", \"tags\": [\"{tag}\"]}}\n");
    ci.write("tests.jsonl", [("u1", "unit"), ("u2", "unit"), ("s1", "sim")].map(test).concat());
    configure(&ci, "");
    ci
}

/// Writes the configuration, with `top` among its first keys.
fn configure(ci: &Sandbox, top: &str) {
    let source = "runner = 'each'\ncollect = 'cat tests.jsonl'\ncommand = 'sh work.sh'";
    ci.write("shardyard.toml", format!("{source}\n{top}\n{STAGES}"));
}

/// A project on shared storage, planned in a build with an awkward name. Only generated jobs know that name, and their
/// `prepare` writes [`AWKWARD`] to `said`.
fn planned_awkwardly() -> Sandbox {
    let ci = project(Sandbox::new()).in_build(AWKWARD, "7");
    let prepare = format!("printf %s {} >{}", escape::shell(AWKWARD), ci.path("said").display());
    configure(&ci, &format!("prepare = {}", Value::from(prepare)));
    ci.sh("shard-plan make").succeeds();
    ci
}

/// Each fails, and a shell with only `-e` would go on.
const BAD_PREPARES: [&str; 2] = ["false | cat\ntrue", "cd missing && true"];

/// A project with no shared storage.
fn alone() -> Sandbox {
    project(Sandbox::new().with("SHARDYARD_ROOT", ""))
}

/// Adds stages to a [`project`]: `combine` lists in `combined` what `unit` left, however that ended, and `ship` follows.
fn with_gathering(ci: Sandbox, top: &str) -> Sandbox {
    configure(&ci, top);
    let unit = "needs = [\"lint\"]\nshards = 3";
    let leaves = r#"command = 'touch "$SHARDYARD_TEST.cov"; echo "ERROR: in $SHARDYARD_TEST" >tool.log; sh work.sh'"#;
    let more = format!(
        r#"{unit}
{leaves}
outputs = ["*.cov"]
logs = ["tool.log"]

[[stage]]
name = "combine"
needs = ["unit"]
always = true
step = 'cd "$SHARDYARD_INPUTS"; ls */* | sed "s|.*/||" | sort | xargs >{}'

[[stage]]
name = "ship"
platform = "release"
needs = ["combine"]
step = 'sh work.sh ship'"#,
        ci.path("combined").display()
    );
    ci.write("shardyard.toml", ci.read("shardyard.toml").replace(unit, &more));
    ci
}

/// After `u2` has failed in a project [`with_gathering`].
#[track_caller]
fn has_gathered_and_not_shipped(ci: &Sandbox) {
    assert_eq!((ci.read("combined"), ran(ci)), ("u1.cov u2.cov\n".into(), EVERYTHING.map(String::from).to_vec()));
}

/// A plan with nothing to run.
fn planned_empty() -> Sandbox {
    let ci = alone();
    ci.write("shardyard.toml", "runner = 'each'\ncommand = 'false'\nexclude = ['unit', 'sim']");
    ci.sh("shard-plan make --tests tests.jsonl --shards 2").succeeds();
    ci
}

/// What has run, sorted, once it is known that lint came first.
#[track_caller]
fn ran(ci: &Sandbox) -> Vec<String> {
    let mut ran = ci.lines("ran");
    assert!(ran.iter().skip(1).all(|name| name != "lint"), "{ran:?}");
    ran.sort();
    ran
}
