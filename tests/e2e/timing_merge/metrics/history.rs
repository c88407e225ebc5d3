//! `timing-merge history`: steps, drifts and charts.

use common::Exit;
use serde_json::json;

use super::super::{case, suite};
use super::{build, repository};
use crate::harness::Sandbox;

fn project() -> Sandbox {
    let ci = Sandbox::new().with("SHARDYARD_JOB", "soc");
    ci.write("shardyard.toml", "[metric.fmax]\ntolerance = '3%'\nmin = 100\n");
    ci
}

/// Records each task's fmax, at a commit that is the build's number over and over.
fn record(ci: &Sandbox, branch: &str, build: usize, tasks: &[(&str, f64)]) {
    let task = |&(id, fmax): &(&str, f64)| {
        case(id, 1.0, &format!("<properties><property name=\"fmax\" value=\"{fmax}\"/></properties>"))
    };
    ci.write("next.xml", suite(&Vec::from_iter(tasks.iter().map(task))));
    let commit = build.to_string().repeat(40);
    let settings = format!("SHARDYARD_BUILD={build} SHARDYARD_BRANCH={branch} SHARDYARD_COMMIT={commit}");
    ci.sh(&format!("{settings} timing-merge update next.xml")).succeeds();
}

#[test]
fn steps_and_drifts_are_named_by_their_commits_in_every_format() {
    let ci = project();
    for (place, fmax) in [191.7, 133.9, 131.0, 128.0, 125.0].into_iter().enumerate() {
        record(&ci, "main", place + 1, &[("t::hx1k", fmax), ("t::calm", 150.0)]);
    }
    record(&ci, "topic", 6, &[("t::hx1k", 1.0)]);
    let step = "Stepped at 222222222222: 191.7 → 133.9 MHz (−30%, worse).";
    let drift = "Drifted 133.9 → 125 MHz (−6.6%, worse) over 3 builds, from 222222222222 to 555555555555, though no one \
                 change exceeded the tolerance of 3%.";
    let history = |options: &str| ci.sh(&format!("timing-merge history {options}")).succeeds();
    history("").stdout_has(step).stdout_has(drift).stdout_has("Not shown: 1 metric: 1 steady").never_says("t::calm");
    history("'*calm'").stdout_has("150 MHz at 555555555555").never_says("Stepped").never_says("Drifted");
    history("'*hx1k' --format markdown").stdout_has("Stepped at 222222222222").stdout_has("Drifted");
    let page = history("--format html").stdout_has(step).stdout_has(drift).never_says("<script").stdout;
    assert_eq!([page.matches("<polyline").count(), page.matches(">min 100<").count()], [2, 2]);

    let metrics = &history("t::hx1k --format json").json()["metrics"];
    assert_eq!(metrics[0]["points"][1], json!({"build": "2", "commit": "2".repeat(40), "value": 133.9}));
    assert_eq!([metrics, &metrics[0]["points"]].map(|it| it.as_array().unwrap().len()), [1, 5]);
    assert_eq!(history("--branch topic --format json").json()["metrics"], json!([]));

    ci.sh("truncate -s -3 $SHARDYARD_ROOT/timings/soc.metrics").succeeds();
    history("t::calm").stdout_has("damaged record of metrics").stderr_has("damaged").stdout_has("1 test: 1 passing");
}

#[test]
fn the_page_is_bounded_and_starts_with_what_moved() {
    let (ci, ids) = (project(), Vec::from_iter((0..120).map(|it| format!("t::&lt;b&gt;&quot;{it:03}"))));
    let mut tasks = Vec::from_iter(ids.iter().map(|id| (&**id, 150.0)));
    record(&ci, "main", 1, &tasks);
    (tasks[118].1, tasks[119].1) = (300.0, 140.0);
    record(&ci, "main", 2, &tasks);
    let ran = ci.sh("timing-merge history --format html").succeeds().never_says("<b>").never_says(";\"0");
    let page = ran.stdout_has("Not shown: 20 metrics: 20 steady").stdout;
    let titles = Vec::from_iter(page.lines().filter(|line| line.contains("<figcaption>")));
    assert!(titles.len() == 100 && titles[0].contains("119 fmax") && titles[1].contains("118 fmax"), "{titles:?}");
}

#[test]
fn a_step_has_a_history_though_it_has_no_outcomes() {
    let ci = repository("[[stage]]\nname = 'pnr'\nstep = 'cat numbers >$SHARDYARD_METRICS'");
    build(&ci, "echo luts 68 >numbers");
    build(&ci, "echo luts 116 >numbers");
    let history = |options: &str| ci.sh(&format!("cd soc; SHARDYARD_JOB=soc timing-merge history {options}"));
    for options in ["", "pnr", "'p*' --platform default", "--branch main", "--format html"] {
        let ran = history(options).succeeds().stdout_has("68 → 116 (+71%, worse)").never_says(">unfinished<");
        assert_eq!(ran.stderr, "", "{options}");
    }
    history("--platform u250").fails_with(Exit::NotFound).stderr_has("default");

    ci.write("tests.xml", suite(&[case("t::a", 1.0, "")]));
    ci.sh("cd soc; SHARDYARD_JOB=soc SHARDYARD_BUILD=3 timing-merge update ../tests.xml").succeeds();
    assert_eq!(history("pnr").succeeds().stdout_has("68 → 116").never_says("No test").stderr, "");
}
