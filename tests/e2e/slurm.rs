//! A sandbox whose `lsf-submit` uses a real Slurm. Its commands have the cluster's network and no other, and to a job
//! they are on another machine.

use std::ops::Deref;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use crate::cluster::{Cluster, Event, Phase, QueuedJob, Words};
use crate::harness::slurm_daemons::SlurmDaemons;
use crate::harness::{Ran, Sandbox};

const PROGRAMS: [&str; 3] = ["sbatch", "squeue", "scancel"];

pub struct Slurm {
    ci: Sandbox,
    /// Whose controller only a test with a cluster of its own may disturb.
    pub daemons: Arc<SlurmDaemons>,
    partition: String,
}

impl Slurm {
    /// A partition of its own, in the one cluster that all such tests share. `None`, said loudly, without Slurm or root.
    pub fn shared(ci: Sandbox) -> Option<Self> {
        static DAEMONS: OnceLock<Option<Arc<SlurmDaemons>>> = OnceLock::new();
        static PARTITIONS: AtomicU32 = AtomicU32::new(0);
        // A test may still ask for a job that ended at its start.
        let daemons = DAEMONS.get_or_init(|| SlurmDaemons::start(&["MinJobAge=3600"]).map(Arc::new)).clone()?;
        let slurm = Self::on(ci, daemons, format!("test{}", PARTITIONS.fetch_add(1, SeqCst)));
        slurm.administer(&format!("scontrol create PartitionName={} Nodes=node1", slurm.partition));
        Some(slurm)
    }

    /// A whole cluster, with these further lines in its slurm.conf.
    pub fn own(ci: Sandbox, settings: &[&str]) -> Option<Self> {
        Some(Self::on(ci, Arc::new(SlurmDaemons::start(settings)?), "normal".to_owned()))
    }

    fn on(ci: Sandbox, daemons: Arc<SlurmDaemons>, partition: String) -> Self {
        // Each call is noted on its way to the real program.
        for program in PROGRAMS {
            let real = ci.sh(&format!("command -v {program}")).succeeds().stdout;
            let calls = ci.path(&format!("bin/{program}.calls"));
            ci.script(&format!("bin/{program}"), &format!("echo \"$*\" >>{calls:?}\nexec {} \"$@\"", real.trim()));
            ci.sh(&format!("install -m 666 /dev/null {calls:?}")).succeeds();
        }
        let ci = ci.in_network_of(daemons.pid()).with("SLURM_CONF", daemons.configuration().to_str().unwrap());
        let ci = ci.with("SBATCH_PARTITION", &partition).with("SHARDYARD_LSF_MODE", "slurm");
        Self { ci: ci.with("SHARDYARD_LSF_POLL", "0.5s"), daemons, partition }
    }

    /// Runs shell text whose calls are not noted.
    #[track_caller]
    pub fn administer(&self, text: &str) -> Ran {
        self.sh(&format!("PATH=${{PATH#*:}}; {text}")).succeeds()
    }

    /// The arguments of each call of `program` so far.
    pub fn calls(&self, program: &str) -> Vec<String> {
        self.lines(&format!("bin/{program}.calls"))
    }
}

impl Cluster for Slurm {
    fn words(&self) -> Words {
        Words {
            key: "slurm",
            title: "Slurm",
            job_id_variable: "SLURM_JOB_ID",
            programs: PROGRAMS,
            closed: "PartitionDown (the partition is down)",
            cancelled: "CANCELLED",
        }
    }

    fn close(&self) {
        self.administer(&format!("scontrol update PartitionName={} State=DOWN", self.partition));
    }

    fn open(&self) {
        self.administer(&format!("scontrol update PartitionName={} State=UP", self.partition));
    }

    fn jobs(&self) -> Vec<QueuedJob> {
        let job = |line: &str| {
            let [id, state, name] = line.splitn(3, ' ').collect::<Vec<_>>().try_into().unwrap();
            let phase = match state {
                "PENDING" | "REQUEUED" => Phase::Pending,
                "RUNNING" | "SUSPENDED" | "COMPLETING" => Phase::Started,
                "COMPLETED" => Phase::Succeeded,
                "FAILED" | "CANCELLED" | "TIMEOUT" | "NODE_FAIL" => Phase::Failed,
                _ => panic!("an unexpected state: {line}"),
            };
            QueuedJob { id: id.parse().unwrap(), name: name.to_owned(), phase }
        };
        let listed = self.administer(&format!("squeue -h -t all -S i -p {} -o '%A %T %j'", self.partition));
        listed.stdout.lines().map(job).collect()
    }

    fn cause(&self, event: Event, id: u32) {
        let command = match event {
            Event::Cancel => "scancel",
            Event::Requeue => "scontrol requeue",
            Event::Suspend => "scontrol suspend",
            Event::Resume => "scontrol resume",
            Event::Notify => "scancel --full --signal=USR1",
            Event::Crash => {
                let records = self.records().into_iter().filter_map(|path| store::jobs::Record::at(&path));
                let mut starts = records.flat_map(|record| record.runs().unwrap()).map(|(_, start)| start);
                let runner = starts.rfind(|start| start.job == id.to_string()).unwrap().runner;
                return self.daemons.order(&format!("kill {}", runner.pid));
            }
        };
        self.administer(&format!("{command} {id}"));
    }

    fn runs(&self, pid: u32) -> bool {
        self.daemons.runs(pid)
    }

    fn count_calls(&self, program: &str) -> usize {
        self.calls(program).len()
    }
}

impl Deref for Slurm {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.ci
    }
}

impl Drop for Slurm {
    fn drop(&mut self) {
        if Arc::strong_count(&self.daemons) > 1 {
            let left = format!("squeue -h -p {} -o %A | xargs -r scancel", self.partition);
            self.sh(&format!("PATH=${{PATH#*:}}; {left}"));
        }
        let is_explicit = |call: &String| {
            let is_flag = |word: &&str| ["--verbose", "--full", "--signal=KILL"].contains(word);
            let ids: Vec<&str> = call.split(' ').filter(|word| !is_flag(word)).collect();
            !ids.is_empty() && ids.iter().all(|id| id.parse::<u32>().is_ok_and(|id| id > 0))
        };
        let kills = self.calls("scancel");
        assert!(
            std::thread::panicking() || kills.iter().all(is_explicit),
            "scancel was given more than ids: {kills:?}"
        );
    }
}
