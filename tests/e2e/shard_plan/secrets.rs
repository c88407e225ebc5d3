//! Others can read a build's directory and its reports, so neither holds a secret.

use common::Exit;

use super::{failure, project, report};

#[test]
fn a_variable_s_name_stands_for_its_value_in_the_command_the_output_and_the_logs() {
    let ci = project("a", "[[stage]]\nname = 's'\nlogs = ['*.log']").with("API_TOKEN", "s3cr3t-value");
    ci.script("bin/sim", r#"echo "ERROR: $2 was refused" | tee sim.log "${SHARDYARD_LOGS:-.}/own.log"; exit 1"#);
    ci.sh(r#"shard-plan make; shard-plan run -- sim --token "$API_TOKEN" --password=typed-in"#).fails_with(Exit::No);
    let again = failure(&report(&ci, Exit::No), "a", &["$API_TOKEN was refused"]);
    ci.sh("timing-merge update; timing-merge report --save saved >report").fails_with(Exit::No);
    ci.sh("grep -r -e s3cr3t -e typed-in root saved report").fails_with(Exit::No);
    ci.sh(&format!("rm sim.log; {again}")).fails_with(Exit::No).stdout_has("$API_TOKEN was refused");
    assert_eq!(ci.read("sim.log"), "ERROR: s3cr3t-value was refused\n");
}

#[test]
fn a_plan_is_not_made_with_a_secret_in_its_command() {
    let ci = project("a", "").with("API_TOKEN", "s3cr3t-value");
    let refused = ci.sh(r#"shard-plan make --command "sim $API_TOKEN""#).fails_with(Exit::BadInput);
    refused.stderr_has("API_TOKEN").never_says("s3cr3t");
    ci.sh(r#"shard-plan make --command 'test "$API_TOKEN"'; shard-plan run"#).succeeds();
    ci.sh("grep -r s3cr3t root").fails_with(Exit::No);
}

#[test]
fn an_output_is_no_more_widely_readable_than_its_source() {
    let ci = project(
        "",
        "[[stage]]\nname = 's'\nstep = 'touch key bit; chmod 600 key; chmod 644 bit'\noutputs = ['key', 'bit']",
    );
    ci.sh("chmod 2775 root; shard-plan make; shard-plan run").succeeds();
    ci.sh("cd root/builds/soc/7/results/*/*/outputs; find * -perm -040").stdout_is("bit\n");
}

#[test]
fn a_kept_log_is_no_more_widely_readable_than_its_source() {
    let step =
        "touch key.log sim.log; chmod 600 key.log; chmod 644 sim.log; umask 077; touch $SHARDYARD_LOGS/own.log; false";
    let ci = project("", &format!("[[stage]]\nname = 's'\nstep = '{step}'\nlogs = ['*.log']"));
    ci.sh("chmod 2775 root; shard-plan make; shard-plan run").fails_with(Exit::No);
    let logs = |test| ci.sh(&format!("find root -path '*/logs/*' -name '*.log' {test} -printf '%f\\n' | sort"));
    logs("! -perm /044").stdout_is("key.log\n");
    logs("-perm -040").stdout_is("own.log\nsim.log\n");
}

#[test]
fn a_log_that_is_larger_than_our_memory_loses_its_secrets() {
    let ci = project("", "[[stage]]\nname = 's'\nstep = 'sim'").with("API_TOKEN", "s3cr3t-value");
    ci.script("bin/sim", r#"cd "$SHARDYARD_LOGS"; truncate -s 257M big.log; echo "$API_TOKEN" >>big.log"#);
    ci.sh("shard-plan make; ulimit -d 200000; shard-plan run").succeeds();
    ci.sh("tail -c +$((257 * 1024 * 1024 + 1)) root/builds/soc/7/results/*/*/logs/big.log").stdout_is("$API_TOKEN\n");
}
