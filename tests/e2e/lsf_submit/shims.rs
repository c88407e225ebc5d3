//! Shims, and the choice between the cluster and this machine.

use common::Exit;

use crate::farm::Farm;
use crate::harness::Sandbox;

fn install_tools(ci: &Sandbox) {
    ci.script("bin/vivado", r#"echo "$0 in job ${LSB_JOBID-none}"; xsim"#);
    ci.script("bin/xsim", r#"echo "xsim in job ${LSB_JOBID-none}""#);
}

#[test]
fn a_tool_that_calls_another_stays_in_its_job() {
    let farm = Farm::new();
    install_tools(&farm);
    farm.sh("lsf-submit shim 'my shims' vivado xsim --queue short; cp -r 'my shims' copies").succeeds();
    let said = format!("{} in job 1\nxsim in job 1\n", farm.path("bin/vivado").display());
    farm.sh(r#"PATH="$PWD/my shims:$PWD/copies:$PATH" vivado"#).succeeds().stdout_is(&said);
    let [job] = farm.show().jobs.try_into().unwrap();
    assert_eq!(job.options["q"], "short");
}

#[test]
fn with_no_lsf_and_no_root_shims_run_their_tools_here() {
    let ci = Sandbox::new().with("SHARDYARD_ROOT", "");
    install_tools(&ci);
    ci.sh("lsf-submit shim shims vivado xsim gone").succeeds().stderr_has("LSF is not installed");
    ci.sh("PATH=$PWD/shims:$PATH vivado").succeeds().stdout_has("vivado in job none\nxsim in job none\n");
    ci.sh("PATH=$PWD/shims:$PATH gone").fails_with(Exit::Code(127)).stderr_has("only its shim");
    ci.sh("lsf-submit run -- sh -c 'exit 3'").fails_with(Exit::Code(3));
}

#[test]
fn a_shim_for_the_cluster_fails_where_there_is_no_bsub() {
    let farm = Farm::new();
    install_tools(&farm);
    farm.sh("lsf-submit shim shims vivado").succeeds();
    let ran = farm.sh("PATH=$PWD/shims:$PWD/bin:/usr/bin:/bin vivado");
    ran.fails_with(Exit::Unavailable).stderr_has("cannot run bsub").stdout_is("");
}

#[test]
fn a_tool_named_by_its_path_keeps_that_path() {
    let farm = Farm::new();
    farm.script("opt/Xilinx 2024/it's", r#"echo "$0""#);
    farm.run(&["lsf-submit", "shim", "shims", "opt/Xilinx 2024/it's"]).succeeds();
    farm.run(&["shims/it's"]).succeeds().stdout_is(&format!("{}\n", farm.path("opt/Xilinx 2024/it's").display()));
}

#[test]
fn a_shim_replaces_only_a_shim() {
    let ci = Sandbox::new();
    install_tools(&ci);
    let tool = ci.read("bin/vivado");
    ci.sh("lsf-submit shim bin vivado").fails_with(Exit::Usage).stderr_has("is not a shim");
    assert_eq!(ci.read("bin/vivado"), tool);
    ci.sh("lsf-submit shim shims vivado; lsf-submit shim shims vivado").succeeds();
    ci.sh("lsf-submit shim shims bsub").fails_with(Exit::Usage);
    ci.sh("lsf-submit shim shims").fails_with(Exit::Usage);
}
