//! A machine of a test's own: real namespaces, and real users. It needs root.

use super::{Ran, Sandbox, missing};

const PRELUDE: &str = r#"
    a='setpriv --reuid 61001 --regid 61000 --clear-groups'
    b='setpriv --reuid 61002 --regid 61000 --clear-groups'
    await() { until [ -s "$1" ]; do sleep 0.01; done; }
    lives() { grep -qs ') [^ZX]' "/proc/$(cat "$1")/stat"; }
    kill_both() {
        kill -STOP "$1" "$2"
        while cat /proc/"$1"/task/*/stat /proc/"$2"/task/*/stat | grep -qv ') T '; do sleep 0.01; done
        kill -KILL "$2" "$1"
        while [ -e "/proc/$1" ] || [ -e "/proc/$2" ]; do sleep 0.01; done
    }
"#;

impl Sandbox {
    /// Runs shell text as root and as pid 1, with its own pids, mounts, /proc and host name, so that it sees no other
    /// test's processes and leaves none. `None`, said loudly, if that cannot be done. The text may use:
    ///
    /// - `$a` and `$b`, which run a command as two users of one group. Both can run `programs`;
    /// - `closed/sleep`, which they may run but not read, so that its process is not dumpable, as ssh-agent's is;
    /// - `await FILE`, `lives PID_FILE`, and `kill_both WRAPPER GUARDIAN`, which lets neither stop its command.
    pub fn on_own_machine(&self, programs: &[&str], text: &str) -> Option<Ran> {
        let unshare = ["unshare", "--pid", "--kill-child", "--mount-proc", "--uts", "sh", "-ec"];
        let run = |text: &str| self.run(&[&unshare[..], &[&format!("{PRELUDE}{text}")]].concat());
        if sys::host::uid() != 0 || run("$a true").code() != 0 {
            missing("root, to make namespaces and act as two users,");
            return None;
        }
        // The checkout may be closed to other users.
        for program in programs {
            self.sh(&format!("install -m 755 \"$(command -v {program})\" bin")).succeeds();
        }
        self.sh("chmod 777 . root; install -D -m 711 \"$(command -v sleep)\" closed/sleep").succeeds();
        Some(run(text))
    }
}
