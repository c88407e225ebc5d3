//! Baselines, tolerances, limits, and the edit that accepts a change.

use common::Exit;

use super::{build, report, repository, said};
use crate::harness::Sandbox;

/// The step `hx1k` states what the file `numbers` has.
fn stating(rules: &str) -> Sandbox {
    repository(&format!(
        "[[stage]]\nname = 'hx1k'\nstep = 'cat numbers >$SHARDYARD_METRICS; [ ! -e broken ]'\n{rules}\n"
    ))
}

const FMAX: &str = "[metric.fmax]\ntolerance = '3%'\nmin = 100";

#[track_caller]
fn fmax(ci: &Sandbox, first: &str, value: f64) -> String {
    said(&build(ci, &format!("{first}\necho fmax {value} >numbers"))).replace("hx1k fmax ", "")
}

/// Adds to the configuration what the last report has printed.
fn accept(ci: &Sandbox) {
    let text = report(ci, "text");
    let table = text[text.find("[[accept]]").unwrap()..].lines().take_while(|it| it.contains(['[', '=']));
    ci.write("soc/shardyard.toml", ci.read("soc/shardyard.toml") + &Vec::from_iter(table).join("\n") + "\n");
}

#[test]
fn a_loss_fails_a_branch_until_it_is_accepted_and_the_trunk_then_has_it_as_its_baseline() {
    let ci = stating(FMAX);
    assert_eq!(fmax(&ci, "", 191.7), "passed: - 191.7 new");
    assert_eq!(fmax(&ci, "git checkout -qb wide", 187.0), "passed: 191.7 187 ok");
    assert_eq!(fmax(&ci, "", 133.9), "failed: 191.7 133.9 worse");
    for format in ["text", "html", "junit"] {
        assert!(
            report(&ci, format).contains("hx1k fmax 191.7 → 133.9 MHz (−30%), limit 3%"),
            "{}",
            report(&ci, format)
        );
    }
    assert!(report(&ci, "markdown").lines().next().unwrap().contains("191.7 → 133.9 MHz"));
    accept(&ci);
    assert_eq!([fmax(&ci, "", 133.9), fmax(&ci, "", 120.0)], ["passed: 133.9 133.9 ok", "failed: 133.9 120 worse"]);
    assert_eq!(fmax(&ci, "git checkout -q main; git merge -q wide", 133.9), "passed: 133.9 133.9 ok");
    assert_eq!(fmax(&ci, "git checkout -qb wider", 120.0), "failed: 133.9 120 worse");
    // The table that is still there says nothing once the trunk has moved on; even the same loss needs another.
    assert_eq!(fmax(&ci, "git checkout -q main", 191.7), "passed: 133.9 191.7 better");
    assert_eq!(fmax(&ci, "git checkout -qb again", 133.9), "failed: 191.7 133.9 worse");
    accept(&ci);
    assert_eq!(fmax(&ci, "", 133.9), "passed: 133.9 133.9 ok");
}

#[test]
fn on_the_trunk_only_a_limit_fails_and_a_failed_task_gives_no_baseline() {
    let ci = stating(FMAX);
    fmax(&ci, "", 200.0);
    assert_eq!(fmax(&ci, "", 150.0), "passed: 200 150 worse");
    assert_eq!(fmax(&ci, "touch broken", 500.0), "failed: 150 500 better");
    assert_eq!(fmax(&ci, "rm broken", 99.999), "failed: 150 99.999 outside");
    assert!(report(&ci, "text").contains("150 → 99.999 MHz (−33%), limit 3%, below the min of 100"));
    assert!(report(&ci, "text").contains("failed  1 failing metric\n"));
}

#[test]
fn a_branch_that_is_behind_is_not_blamed_for_later_gains_unless_a_shallow_clone_hides_its_start() {
    let ci = stating(FMAX);
    fmax(&ci, "", 150.0);
    fmax(&ci, "git branch old", 200.0);
    assert_eq!(fmax(&ci, "git checkout -q old", 150.0), "passed: 150 150 ok");
    assert!(report(&ci, "text").contains("1 metric unchanged: hx1k fmax 150 MHz."));
    let shallow = "git clone -q --depth 1 file://$PWD ../shallow; cd ../shallow";
    assert_eq!(fmax(&ci, shallow, 150.0), "failed: 200 150 worse");
    assert!(report(&ci, "text").contains("The baseline is the trunk's newest value, since a shallow clone"));
}

#[test]
fn with_no_rule_metrics_are_compared_and_fail_nothing() {
    let ci = stating("");
    build(&ci, "printf 'luts 68\\npower 1.5\\nffs 3\\n' >numbers");
    let found = build(&ci, "git checkout -qb wide; printf 'luts 116\\npower 2\\n' >numbers");
    assert_eq!(said(&found), "passed: hx1k luts 68 116 worse; hx1k power 1.5 2 ok");
    assert!(report(&ci, "text").contains("Worse: hx1k luts 68 → 116 (+71%)\n  hx1k power 1.5 → 2 (+33%)"));
}

#[test]
fn a_metric_with_a_rule_that_goes_missing_fails_every_branch_until_that_is_accepted() {
    let ci = stating(FMAX);
    fmax(&ci, "", 150.0);
    assert_eq!([(); 2].map(|()| said(&build(&ci, ": >numbers"))), ["failed: hx1k fmax 150 - missing"; 2]);
    accept(&ci);
    assert_eq!(build(&ci, "")["metric_notes"][0], "No task gave fmax, so its rule has checked nothing.");
    assert_eq!([fmax(&ci, "", 120.0), fmax(&ci, "", 120.0)], ["passed: - 120 new", "passed: 120 120 ok"]);
}

#[test]
fn a_record_that_cannot_be_read_is_said_so_and_limits_still_hold() {
    for damage in ["truncate -s -3", "sed -i 's/\"version\":1/\"version\":9/'", "sed -i '2s/.$/!/'"] {
        let ci = stating(FMAX);
        fmax(&ci, "", 150.0);
        let first = format!("git checkout -qb topic; LC_ALL=C {damage} ../root/timings/soc.metrics");
        assert_eq!([fmax(&ci, &first, 120.0), fmax(&ci, "", 90.0)], ["passed: - 120 new", "failed: - 90 outside"]);
        assert!(report(&ci, "text").contains("No baseline could be read, so only `min` and `max` hold"), "{damage}");
    }
}

#[test]
fn a_failing_metric_holds_back_its_package_and_no_later_stage() {
    let stage = "after = 'bitstream-handoff stage --board a numbers'\nhandoff = { boards = ['a'] }";
    let ci = stating(&format!("{stage}\n[[stage]]\nname = 'later'\nneeds = ['hx1k']\nstep = 'touch ../later'\n{FMAX}"));
    let fetch = "cd soc; export SHARDYARD_JOB=soc; SHARDYARD_BUILD=$(wc -l <../builds) bitstream-handoff publish || :
        bitstream-handoff resolve --job soc --board a";
    fmax(&ci, "", 90.0);
    assert!(ci.sh(fetch).code() != 0 && ci.exists("later"));
    fmax(&ci, "", 110.0);
    ci.sh(fetch).succeeds();
}

#[test]
fn a_mistake_in_a_rule_names_its_line() {
    let cases = [
        ("[metric.power]\ntolerance = 1", ":5: tolerance: nothing says which power is worse"),
        ("[metric.fmax]\ntolerance = '3,5%'", ":5: tolerance: expected a share"),
        ("[metric.fmax]\nmin = nan", ":5: min: expected a finite number"),
        ("[metric.fmax]\nmin = 2\nmax = 1", ":5: min: it is above max"),
        ("[metric.fmax]\ntolerence = 1", ":5:"),
        ("[[accept]]\ntask = 'hx1k'\nmetric = 'fmax'", ":4: this [[accept]] has no value"),
    ];
    for (rules, message) in cases {
        let ci = stating(rules);
        ci.write("soc/junit.xml", "<testsuite><testcase name='a'/></testsuite>");
        for command in ["shard-plan make", "timing-merge report junit.xml"] {
            ci.sh(&format!("cd soc; {command}")).fails_with(Exit::BadInput).stderr_has(message);
        }
    }
}

#[test]
fn the_table_that_accepts_a_metrics_end_can_be_deleted_and_left_there_it_ends_no_later_baseline() {
    let ci = stating(FMAX);
    fmax(&ci, "", 150.0);
    build(&ci, ": >numbers");
    accept(&ci);
    assert_eq!(said(&build(&ci, "")), "passed: ");
    assert_eq!(said(&build(&ci, "git checkout -qb tidy; sed -i '/accept]]/,$d' shardyard.toml")), "passed: ");
    assert_eq!(fmax(&ci, "git checkout -q main", 120.0), "passed: - 120 new");
    build(&ci, "touch broken");
    assert_eq!(fmax(&ci, "git checkout -qb topic; rm broken", 110.0), "failed: 120 110 worse");
}

#[test]
fn a_commit_that_is_stated_in_short_gives_a_baseline() {
    let ci = stating(FMAX);
    let stated = "git add -A; git commit -qm first; export SHARDYARD_COMMIT=$(git rev-parse --short HEAD)";
    fmax(&ci, stated, 150.0);
    assert_eq!(fmax(&ci, "git checkout -qb topic", 120.0), "failed: 150 120 worse");
}

#[test]
fn a_table_accepts_no_loss_of_what_the_trunk_has_gained_since() {
    let ci = stating(FMAX);
    fmax(&ci, "", 200.0);
    fmax(&ci, "git checkout -qb wide", 180.0);
    accept(&ci);
    assert_eq!(fmax(&ci, "", 160.0), "failed: 180 160 worse");
    accept(&ci);
    assert_eq!(fmax(&ci, "", 160.0), "passed: 160 160 ok");
    fmax(&ci, "git checkout -q main", 300.0);
    assert_eq!(fmax(&ci, "git checkout -q wide; git merge -qX ours main", 160.0), "failed: 300 160 worse");
    accept(&ci);
    assert_eq!(fmax(&ci, "", 160.0), "passed: 160 160 ok");
}

#[test]
fn a_stage_that_stamps_a_tracked_file_leaves_the_trunk_its_baseline() {
    let measure = "name = 'hx1k'\nneeds = ['stamp']\nstep = 'cp numbers $SHARDYARD_METRICS'";
    let ci = repository(&format!("[[stage]]\nname = 'stamp'\nstep = 'echo 1 >>version'\n[[stage]]\n{measure}\n{FMAX}"));
    fmax(&ci, "touch version", 200.0);
    assert_eq!(fmax(&ci, "git checkout -qb wide", 150.0), "failed: 200 150 worse");
}

#[test]
fn a_commit_that_descends_from_no_recorded_one_is_said_so() {
    let ci = stating(FMAX);
    fmax(&ci, "", 200.0);
    assert_eq!(fmax(&ci, "git checkout -q --orphan anew", 150.0), "passed: - 150 new");
    assert!(report(&ci, "text").contains("descends from none at which the trunk has recorded values"));
}

#[test]
fn a_seed_that_gives_no_number_is_not_left_out_and_no_table_is_offered_for_it() {
    let run = "mkdir -p build; { [ -e few ] && ! mkdir build/first; } || echo fmax 200 >$SHARDYARD_METRICS";
    let ci = repository(&format!(
        "[[stage]]\nname = 'pnr'\nrunner = 'each'\ncollect = 'echo hx1k'\nseeds = 3\ncommand = '{run}'\n{FMAX}"
    ));
    assert_eq!(said(&build(&ci, "")), "passed: hx1k fmax - 200 new");
    assert_eq!(said(&build(&ci, "git checkout -qb wide; touch few")), "failed: hx1k fmax 200 - missing");
    let text = report(&ci, "text");
    assert!(text.contains("some of its seeds gave no fmax") && !text.contains("[[accept]]"), "{text}");
}
