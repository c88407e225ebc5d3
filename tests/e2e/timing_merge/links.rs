//! The saved report, as a CI system publishes it and a browser shows it.

use common::Exit;
use serde_json::{Value, json};

use crate::harness::{Sandbox, have};

const STAGES: &str = r#"
runner = "each"
[[stage]]
name = "synth"
step = "mkdir -p out; echo netlist >'out/top #1.json'; (umask 077; echo key >out/key); echo $DEPLOY_TOKEN >out/leak"
outputs = ["out/*"]
[[stage]]
name = "sim"
command = "sh tb $SHARDYARD_TEST"
logs = ["sim/*"]
"#;

const TESTBENCH: &str = r#"test $1 != spi || exit 0
mkdir -p sim; echo "waves of $1" >"sim/$1 100%.vcd"; (umask 077; echo licence >sim/licence.dat)
echo "start of $1 with $DEPLOY_TOKEN"; seq 3000; echo "ERROR: the queue overflowed" | tee sim/$1.log; exit 1
"#;

#[test]
fn every_link_of_a_saved_report_leads_to_its_file_in_a_browser() {
    let ci = Sandbox::new().with("DEPLOY_TOKEN", "s3cr3t-value");
    ci.write("shardyard.toml", STAGES);
    ci.write("tb", TESTBENCH);
    ci.write("tests.txt", "fifo\nuart\nspi\n");
    ci.sh("git init -q; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m first
           git remote add origin https://ci:hunter2@forge.example/soc/core.git; shard-plan make --tests tests.txt")
        .succeeds();
    ci.sh("umask 022; shard-plan run --all").fails_with(Exit::No);
    let text = ci.sh("timing-merge report --save saved").fails_with(Exit::No).stdout;
    for page in [text, ci.read("saved/report.md"), ci.read("saved/report.html")] {
        assert_eq!(page.matches("the queue overflowed").count(), 1, "{page}");
    }
    ci.sh("test -z \"$(find saved -name key -o -name licence.dat)\"").succeeds();
    ci.sh("test -z \"$(grep -rl -e hunter2 -e s3cr3t saved)\"; mkdir -p site/job; mv saved 'site/job/7 a'; rm -r shardyard-build").succeeds();

    if !have("chromium") {
        return;
    }
    ci.write("browse.py", include_str!("browse.py"));
    let seen = ci.run(&["python3", "browse.py", "site", "job/7 a/report.html"]).succeeds().json();
    let links =
        |label: &str| Vec::from_iter(seen["links"].as_array().unwrap().iter().filter(|it| it["label"] == label));
    for (link, test) in links("whole output").into_iter().zip(["fifo", "uart"]) {
        let lines = Vec::from_iter(link["body"].as_str().unwrap().lines());
        assert_eq!((lines[0], lines.len()), (&*format!("start of {test} with $DEPLOY_TOKEN"), 3002));
    }
    assert_eq!(links("whole output").len(), 2);
    // Once beside its own failure, and once among all the logs, which are folded.
    let of = |label, field: &str| Value::from_iter(links(label).iter().map(|it| it[field].clone()));
    assert_eq!(of("sim/uart 100%.vcd", "body"), json!(["waves of uart\n", "waves of uart\n"]));
    assert_eq!(of("sim/uart 100%.vcd", "is_visible"), json!([true, false]));
    assert_eq!(of("out/top #1.json", "body"), json!(["netlist\n"]));
    let commit = ci.sh("git rev-parse HEAD").succeeds().stdout;
    assert_eq!(
        of(&commit[..12], "address"),
        json!([format!("https://forge.example/soc/core/commit/{}", commit.trim())])
    );
    assert!(
        seen["links"].as_array().unwrap().iter().all(|it| it["status"] == 200 || it["label"] == commit[..12]),
        "{seen}"
    );
    let (shown, unfolded) = (seen["shown"].as_str().unwrap(), seen["unfolded"].as_str().unwrap());
    let passed = |text: &str| text.split_once("Passed\n").unwrap().1.split("Longest").next().unwrap().contains("spi");
    assert_eq!((passed(shown), passed(unfolded)), (false, true));
    assert!(shown.contains("out/key 4") && shown.contains("not saved: private"), "{shown}");
}
