//! `work` agents as jobs of a real Slurm.

use common::Exit;

use super::networkx::outcomes;
use super::{planned, report};
use crate::cluster::{Cluster, Event, Phase};
use crate::harness::{Running, Sandbox, python, wait_until};
use crate::slurm::Slurm;

const PARTS: &str = "networkx/utils/tests/test_misc.py networkx/utils/tests/test_mapped_queue.py \
    networkx/classes/tests/test_graph.py networkx/classes/tests/test_reportviews.py";
/// Each agent stops within its second test until the file `go` appears.
const STALLS: &str = "import os, pathlib, time
count = []
def pytest_runtest_call():
    count.append(1)
    if len(count) == 2:
        pathlib.Path('stalled.' + os.environ['SLURM_JOB_ID']).touch()
        while not os.path.exists('go'): time.sleep(0.2)";

#[test]
fn eight_agents_finish_a_real_suite_although_one_is_cancelled_and_the_controller_is_restarted() {
    let Some(ci) = Sandbox::new().in_build("networkx", "1").with_pytest("SHARDYARD_TEST_PYTHON") else { return };
    let Some(slurm) = Slurm::own(ci, &["MessageTimeout=5"]) else { return };
    let copy = "import networkx, shutil; shutil.copytree(networkx.__path__[0], 'networkx')";
    slurm.run(&[&python("SHARDYARD_TEST_PYTHON").unwrap(), "-c", copy]).succeeds();
    slurm.write("pytest.ini", "[pytest]\n");
    slurm.write("stalls.py", STALLS);
    slurm.sh(&format!("pytest -q --junitxml plain.xml {PARTS}; shard-plan make --runner pytest {PARTS}")).succeeds();

    let agent = |_| slurm.start_sh("exec lsf-submit run -- shard-plan work -- pytest -p stalls");
    let agents: Vec<Running> = (0..8).map(agent).collect();
    (1..=8).for_each(|id| slurm.wait_for(&format!("stalled.{id}")));
    slurm.cause(Event::Cancel, 3);
    slurm.wait_for_job(3, Phase::Failed);
    slurm.daemons.order("stop-controller");
    slurm.sh("squeue").fails_with(Exit::No).stderr_has("Unable to contact");
    slurm.daemons.order("start-controller");
    slurm.write("go", "");

    let (passed, failed): (Vec<_>, Vec<_>) = agents.into_iter().map(Running::wait).partition(|ran| ran.code() == 0);
    assert_eq!(passed.len(), 7, "{:?}", failed.iter().map(|ran| &ran.stderr).collect::<Vec<_>>());
    failed.into_iter().next().unwrap().fails_with(Exit::Code(143)).stderr_has("Slurm killed job 3 on node1: CANCELLED");
    assert_eq!(report(&slurm, Exit::Done)["agents"].as_array().unwrap().len(), 8);
    slurm.sh("timing-merge report --format junit >agents.xml").succeeds();
    let plain = outcomes(&slurm, "plain.xml");
    assert!(plain.len() > 200);
    assert_eq!(outcomes(&slurm, "agents.xml"), plain);
    slurm.wait_until_all_are_over();
    assert_eq!(slurm.jobs().len(), 8);
}

#[test]
fn an_aborted_build_leaves_no_job() {
    let config = "[[stage]]\nname = 's'\ncommand = 'echo $$ >>pids; exec sleep 1000'";
    let Some(slurm) = Slurm::shared(planned("a b c d e f g h", config)) else { return };
    let agent = |_| slurm.start_sh("exec lsf-submit run -- shard-plan work");
    let mut agents: Vec<Running> = (0..4).map(agent).collect();
    wait_until("four agents run a test", || slurm.lines("pids").len() == 4);
    slurm.close();
    agents.extend((0..4).map(agent));
    slurm.wait_for_job(8, Phase::Pending);

    // Of the running and of the pending, one gets the abort's TERM, one its KILL, and two nothing.
    for (agent, signal) in agents.iter().zip([Some("TERM"), Some("KILL"), None, None].into_iter().cycle()) {
        signal.inspect(|signal| agent.signal(signal));
    }
    slurm.sh("orphan-reaper --this-build").succeeds();
    assert!(agents.into_iter().all(|agent| agent.wait().code() != 0));
    let jobs = slurm.jobs();
    assert!(jobs.len() == 8 && jobs.iter().all(|job| job.phase == Phase::Failed), "{jobs:?}");
    assert!(!slurm.lines("pids").iter().any(|pid| slurm.runs(pid.parse().unwrap())));
    assert_ne!(slurm.sh("timing-merge report").code(), 0);
}
