//! What a test may do to any scheduler, so that one suite runs on the double of LSF and on real Slurm.

use std::ops::Deref;
use std::time::Duration;

use crate::farm::Farm;
use crate::harness::{Sandbox, is_alive, wait_until};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Pending,
    /// Suspended too, or being cleared away.
    Started,
    Succeeded,
    Failed,
}

#[derive(Debug)]
pub struct QueuedJob {
    pub id: u32,
    pub name: String,
    pub phase: Phase,
}

impl QueuedJob {
    pub fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }
}

/// A scheduler's own words.
pub struct Words {
    pub key: &'static str,
    pub title: &'static str,
    pub job_id_variable: &'static str,
    /// The programs that submit, list and kill.
    pub programs: [&'static str; 3],
    /// Why a job pends after [`Cluster::close`].
    pub closed: &'static str,
    /// Why a job ended after [`Event::Cancel`].
    pub cancelled: &'static str,
}

#[derive(Clone, Copy)]
pub enum Event {
    Cancel,
    Requeue,
    Suspend,
    Resume,
    /// USR1, to all its processes.
    Notify,
    /// Its processes die without a word.
    Crash,
}

pub trait Cluster: Deref<Target = Sandbox> {
    fn words(&self) -> Words;
    /// Jobs are accepted, and do not start.
    fn close(&self);
    fn open(&self);
    /// This test's jobs, oldest first.
    fn jobs(&self) -> Vec<QueuedJob>;
    fn cause(&self, event: Event, id: u32);
    /// Whether a process that a job has named by its `$$` runs.
    fn runs(&self, pid: u32) -> bool;
    /// How often this test has called one of [`Words::programs`].
    fn count_calls(&self, program: &str) -> usize;

    /// Waits until this test's job `number`, from 1, is in `phase`, and gives its id.
    #[track_caller]
    fn wait_for_job(&self, number: usize, phase: Phase) -> u32 {
        let is_so = |jobs: &[QueuedJob]| jobs.get(number - 1).is_some_and(|job| job.phase == phase);
        self.wait_for_jobs(&format!("job number {number} is {phase:?}"), &is_so)[number - 1].id
    }

    #[track_caller]
    fn wait_until_all_are_over(&self) {
        self.wait_for_jobs("every job is over", &|jobs| jobs.iter().all(QueuedJob::is_over));
    }

    #[track_caller]
    fn wait_for_jobs(&self, what: &str, happened: &dyn Fn(&[QueuedJob]) -> bool) -> Vec<QueuedJob> {
        let mut jobs = Vec::new();
        wait_until(what, || {
            jobs = self.jobs();
            std::thread::sleep(Duration::from_millis(if happened(&jobs) { 0 } else { 150 }));
            happened(&jobs)
        });
        jobs
    }
}

impl Cluster for Farm {
    fn words(&self) -> Words {
        Words {
            key: "lsf",
            title: "LSF",
            job_id_variable: "LSB_JOBID",
            programs: ["bsub", "bjobs", "bkill"],
            closed: "Job slot limit reached",
            cancelled: "requested by user",
        }
    }

    fn close(&self) {
        self.double("set slots=0");
    }

    fn open(&self) {
        self.double("set slots=8");
    }

    fn jobs(&self) -> Vec<QueuedJob> {
        let phase = |state: &str| match state {
            "PEND" | "PSUSP" => Phase::Pending,
            "DONE" => Phase::Succeeded,
            "EXIT" => Phase::Failed,
            _ => Phase::Started,
        };
        self.show()
            .jobs
            .into_iter()
            .map(|job| QueuedJob { id: job.id, phase: phase(&job.state), name: job.name })
            .collect()
    }

    fn cause(&self, event: Event, id: u32) {
        match event {
            Event::Cancel => drop(self.sh(&format!("bkill {id}")).succeeds()),
            Event::Requeue => self.double(&format!("job {id} requeue")),
            Event::Suspend => self.double(&format!("job {id} suspend")),
            Event::Resume => self.double(&format!("job {id} resume")),
            Event::Notify => self.double(&format!("job {id} USR1")),
            Event::Crash => self.double(&format!("job {id} crash")),
        }
    }

    fn runs(&self, pid: u32) -> bool {
        is_alive(pid)
    }

    fn count_calls(&self, program: &str) -> usize {
        self.calls(program).len()
    }
}

/// Makes the tests `lsf::NAME` and `slurm::NAME` of each function `NAME(&dyn Cluster)`.
macro_rules! on_each_scheduler {
    ($($name:ident),* $(,)?) => {
        mod lsf {
            $(#[test]
            fn $name() {
                super::$name(&crate::farm::Farm::new());
            })*
        }

        mod slurm {
            $(#[test]
            fn $name() {
                if let Some(slurm) = crate::slurm::Slurm::shared(crate::harness::Sandbox::new()) {
                    super::$name(&slurm);
                }
            })*
        }
    };
}
pub(crate) use on_each_scheduler;
