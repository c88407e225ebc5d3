//! The variables with which Slurm describes a job to its processes. A job that is submitted from within another would
//! inherit them, and Slurm replaces only those for which the new job has a value.

/// What follows `SLURM_` in their names, or the start of it. Settings such as `SLURM_CONF` are not among them.
const STARTS: [&str; 42] = [
    "ARRAY_",
    "CONTAINER",
    "CPUS_",
    "CPU_BIND",
    "CPU_FREQ_REQ",
    "DISTRIBUTION",
    "DIST_",
    "EXPORT_ENV",
    "GPUS",
    "GPU_BIND",
    "GPU_FREQ",
    "GTIDS",
    "HET_",
    "JOBID",
    "JOB_",
    "LAUNCH_NODE_",
    "LOCALID",
    "MEM_BIND",
    "MEM_PER_",
    "NETWORK",
    "NNODES",
    "NODEID",
    "NODELIST",
    "NODE_ALIASES",
    "NPROCS",
    "NTASKS",
    "OOM_KILL_STEP",
    "OPEN_MODE",
    "OVERCOMMIT",
    "PRIO_PROCESS",
    "PROCID",
    "PTY_",
    "RESTART_COUNT",
    "SHARDS_ON_NODE",
    "SRUN_COMM_",
    "STEP",
    "SUBMIT_",
    "TASKS_PER_NODE",
    "TASK_PID",
    "THREADS_PER_CORE",
    "TOPOLOGY_",
    "TRES_",
];

pub fn describes_a_job(name: &str) -> bool {
    name.strip_prefix("SLURM_").is_some_and(|rest| STARTS.iter().any(|start| rest.starts_with(start)))
}
