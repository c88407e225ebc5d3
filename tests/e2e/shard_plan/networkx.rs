//! A suite that we did not write: shards and agents must give just what plain pytest gives.

use std::collections::BTreeMap;

use common::Exit;

use super::report;
use crate::harness::{Sandbox, python, wait_until};

const PARTS: &str = "networkx/utils networkx/readwrite networkx/classes/tests/test_graph.py";

/// Each case of a JUnit file, with its outcome. No case may come twice.
pub fn outcomes(ci: &Sandbox, file: &str) -> BTreeMap<String, String> {
    let script = "import sys, xml.etree.ElementTree as x
for case in x.parse(sys.argv[1]).iter('testcase'):
    tags = {child.tag for child in case}
    outcome = 'failed' if tags & {'failure', 'error'} else 'skipped' if 'skipped' in tags else 'passed'
    # pytest and we spell a module that skipped itself differently.
    if case.get('classname') and not case.get('name').endswith('.py'): print(outcome, case.get('classname'), case.get('name'))";
    let listed = ci.run(&["python3", "-c", script, file]).succeeds().stdout;
    let cases = listed.lines().map(|line| line.split_once(' ').unwrap());
    let cases: BTreeMap<_, _> = cases.map(|(outcome, case)| (case.to_owned(), outcome.to_owned())).collect();
    assert_eq!(cases.len(), listed.lines().count());
    cases
}

#[test]
fn shards_and_agents_run_what_plain_pytest_runs_with_the_same_outcomes() {
    let Some(ci) = Sandbox::new().in_build("networkx", "1").with_pytest("SHARDYARD_TEST_PYTHON") else { return };
    let copy = "import networkx, shutil; shutil.copytree(networkx.__path__[0], 'networkx')";
    ci.run(&[&python("SHARDYARD_TEST_PYTHON").unwrap(), "-c", copy]).succeeds();
    ci.write("pytest.ini", "[pytest]\n");
    let parts = std::env::var("SHARDYARD_TEST_NETWORKX").unwrap_or(PARTS.to_owned());
    ci.sh(&format!("pytest -q --junitxml plain.xml {parts}")).succeeds();
    let plain = outcomes(&ci, "plain.xml");
    assert!(plain.len() > 400 && plain.values().any(|outcome| outcome == "skipped"));

    let make = format!("shard-plan make --runner pytest --shards 3 {parts}");
    ci.sh(&format!("{make} --workers 2; shard-plan run --all; timing-merge update")).succeeds();
    ci.sh("timing-merge report --format junit >shards.xml").succeeds();
    assert_eq!(outcomes(&ci, "shards.xml"), plain);

    let ci = ci.in_build("networkx", "2");
    ci.sh(&make).succeeds();
    let stalls = "import pathlib, time\ncount = []\ndef pytest_runtest_call():\n    count.append(1)\n    \
        if len(count) == 5: pathlib.Path('stalled').touch(); time.sleep(600)";
    ci.write("stalls.py", stalls);
    let mut doomed = ci.start_sh("exec shard-plan work -- pytest -p stalls");
    ci.wait_for("stalled");
    let steady = ci.start_sh("shard-plan work");
    doomed.kill();
    wait_until("the other agent has results", || {
        ci.sh("timing-merge report --format json").json()["passed"].as_u64().unwrap() > 10
    });
    ci.sh("shard-plan work").succeeds();
    steady.wait().succeeds();
    assert_eq!(report(&ci, Exit::Done)["agents"][0]["state"], "died");
    ci.sh("timing-merge report --format junit >agents.xml").succeeds();
    assert_eq!(outcomes(&ci, "agents.xml"), plain);
}
