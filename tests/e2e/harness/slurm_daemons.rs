//! A real Slurm of one node, in namespaces of its own; `slurm.sh` sets it up. It needs root.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use super::{DEADLINE, have, missing, project};

const UNSHARE: [&str; 6] = ["--pid", "--kill-child", "--mount-proc", "--net", "--uts", "--ipc"];

/// The daemons and all their jobs end when this is dropped, or when the tests' process ends in any way.
pub struct SlurmDaemons {
    unshare: Mutex<Child>,
    pid: u32,
    dir: tempfile::TempDir,
}

impl SlurmDaemons {
    /// `None`, said loudly, where it cannot be done. `settings` are more lines for slurm.conf.
    pub fn start(settings: &[&str]) -> Option<Self> {
        if !["slurmctld", "slurmd", "sbatch", "ip", "nsenter", "ps"].into_iter().all(have) {
            return None;
        }
        if sys::host::uid() != 0 || !Command::new("unshare").args(UNSHARE).arg("true").status().unwrap().success() {
            missing("root, to start Slurm in namespaces,");
            return None;
        }
        let dir = tempfile::Builder::new().prefix("shardyard-slurm-").tempdir().unwrap();
        fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o755)).unwrap();
        let mut command = Command::new("unshare");
        command.args(UNSHARE).arg("sh").arg(project().join("tests/e2e/harness/slurm.sh")).arg(dir.path());
        command.arg(DEADLINE.as_secs().to_string()).args(settings).current_dir("/");
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        let unshare = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let daemons = Self { pid: unshare.id(), unshare: Mutex::new(unshare), dir };
        daemons.order("ready");
        Some(daemons)
    }

    /// Gives one of the orders that `slurm.sh` knows, and waits until it has been carried out.
    #[track_caller]
    pub fn order(&self, order: &str) {
        let (mut unshare, mut answer) = (self.unshare.lock().unwrap(), String::new());
        let _ = writeln!(unshare.stdin.as_ref().unwrap(), "{order}");
        BufReader::new(unshare.stdout.as_mut().unwrap()).read_line(&mut answer).unwrap();
        let log = || fs::read_to_string(self.dir.path().join("log")).unwrap_or_default();
        assert_eq!(answer, "done\n", "Slurm failed at `{order}`:\n{}", log());
    }

    /// A process in the cluster's network.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    pub fn configuration(&self) -> PathBuf {
        self.dir.path().join("slurm.conf")
    }

    /// Whether the process that has this pid on the node runs.
    pub fn runs(&self, pid: u32) -> bool {
        let stat = fs::read_to_string(format!("/proc/{}/root/proc/{pid}/stat", self.pid)).unwrap_or_default();
        stat.rsplit_once(") ").is_some_and(|(_, fields)| !fields.starts_with(['Z', 'X']))
    }
}

impl Drop for SlurmDaemons {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.unshare.get_mut().map(Child::wait);
    }
}
