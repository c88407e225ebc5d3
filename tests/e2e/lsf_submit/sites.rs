//! What real LSF clusters and their administrators do to a job.

use common::Exit;

use crate::farm::Farm;

fn last_option(farm: &Farm, flag: &str) -> String {
    farm.show().jobs.pop().unwrap().options[flag].as_str().unwrap().to_owned()
}

#[test]
fn memory_is_in_the_unit_of_the_product_and_never_a_guess() {
    let farm = Farm::new();
    farm.sh("lsf-submit run --memory 200M -- true").succeeds();
    assert_eq!(last_option(&farm, "M"), "200");
    farm.double("fault bjobs garbage");
    farm.sh("lsf-submit run --memory 200M -- true").fails_with(Exit::Unavailable).stderr_has("MEMORY_UNIT");
}

#[test]
fn memory_that_is_reserved_for_each_task_is_divided_among_them() {
    let farm = Farm::new();
    farm.double("set flavour=ibm reserve_per_task=Y");
    farm.sh("lsf-submit run --cores 8 --memory 32G --resource 'rusage[a=1||b=1]' -- true").succeeds();
    assert_eq!(last_option(&farm, "R"), "rusage[mem=4096MB:a=1||mem=4096MB:b=1] span[hosts=1]");
    assert_eq!(last_option(&farm, "M"), "32768MB");
}

#[test]
fn a_job_that_the_site_has_renamed_is_followed_and_reaped() {
    for flavour in ["volclava", "ibm"] {
        let farm = Farm::new();
        farm.double(&format!("set flavour={flavour} name_prefix=chip. slots=0"));
        farm.sh("bsub -J stranger -o /dev/null true").succeeds();
        let mut submitter = farm.submit("", "", "x");
        submitter.wait_for_stderr("is pending: Job slot limit");
        submitter.kill();
        submitter.wait();
        farm.sh("orphan-reaper").succeeds().stdout_has("chip.sy-x-");
        assert_eq!([farm.state(1), farm.state(2)], ["PEND", "EXIT"]);
    }
}

#[test]
fn a_full_queue_is_waited_for_in_lsfs_words() {
    let farm = Farm::new();
    farm.double("set max_pend_jobs=0");
    let words = "Pending job threshold reached";
    farm.sh("lsf-submit run --max-pending 1s -- true").fails_with(Exit::Busy).stderr_has(words);
    let submitter = farm.start_sh("exec lsf-submit run -- echo made");
    submitter.wait_for_stderr(words);
    farm.double("set max_pend_jobs=1");
    submitter.wait().succeeds().stdout_is("made\n");
    assert_eq!(farm.show().jobs.len(), 1);
}

#[test]
fn soft_limits_arrive_and_the_display_is_left_to_lsf() {
    let show = "sh -c 'ulimit -Ss; ulimit -Sc; ulimit -Sn; echo $DISPLAY'";
    let text = format!("ulimit -Ss 4321; ulimit -Sc 0; ulimit -Sn 345; DISPLAY=:99 lsf-submit run -- {show}");
    Farm::new().sh(&text).succeeds().stdout_is("4321\n0\n345\nnode1:99\n");
}

#[test]
fn only_reasons_that_blame_the_host_are_retried() {
    for (reason, runs) in [("TERM_REMOVE_HUNG_JOB", 2), ("TERM_PRE_EXEC_FAIL", 2), ("TERM_EXTERNAL_SIGNAL", 1)] {
        let farm = Farm::new();
        farm.double("set flavour=ibm");
        let (submitter, _) = farm.hold("--retries 1", "x");
        farm.double(&format!("job 1 {reason}"));
        submitter.wait_for_stderr(reason);
        farm.write("go", "");
        assert_eq!((submitter.wait().code() == 0, farm.lines("x.runs").len()), (runs == 2, runs), "{reason}");
    }
}
