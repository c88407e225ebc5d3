//! The paths that are known to decide no task. Each stands for all below it too.

/// Devices that only give or take bytes, what describes the machine, and what name look-ups read.
pub const ON_THE_MACHINE: &[&str] = &[
    "/dev/console",
    "/dev/fd",
    "/dev/full",
    "/dev/log",
    "/dev/null",
    "/dev/ptmx",
    "/dev/pts",
    "/dev/random",
    "/dev/stderr",
    "/dev/stdin",
    "/dev/stdout",
    "/dev/tty",
    "/dev/urandom",
    "/dev/zero",
    "/etc/gai.conf",
    "/etc/group",
    "/etc/host.conf",
    "/etc/hostid",
    "/etc/hostname",
    "/etc/hosts",
    "/etc/machine-id",
    "/etc/mtab",
    "/etc/nsswitch.conf",
    "/etc/passwd",
    "/etc/resolv.conf",
    "/proc",
    "/run/avahi-daemon",
    "/run/nscd",
    "/run/nslcd",
    "/run/systemd/journal",
    "/run/systemd/resolve",
    "/run/systemd/userdb",
    "/run/utmp",
    "/sys/bus/cpu",
    "/sys/devices/system/cpu",
    "/sys/devices/system/node",
    "/sys/fs/cgroup",
    "/sys/fs/selinux",
    "/sys/kernel/mm",
    "/var/lib/sss",
    "/var/run/nscd",
];

pub const TEMPORARY: &[&str] = &["/tmp", "/var/tmp", "/dev/shm"];

/// From the home directory: tools' histories and statistics, and caches that check themselves by content.
pub const IN_THE_HOME: &[&str] = &[
    ".Xilinx",
    ".altera.quartus",
    ".cache/ccache",
    ".cache/fontconfig",
    ".cache/matplotlib",
    ".cache/pip",
    ".ccache",
    ".flexlmrc",
    ".local/state/yosys",
    ".python_history",
    ".yosys_history",
];

/// The ends of the names that count even there, since they hold the user's own commands and settings.
pub const SETTINGS_IN_THE_HOME: &[&str] = &["init.tcl", "quartus.ini"];

/// Directories that count nowhere. A file of `__pycache__` stands for its source.
pub const OWN_DIRECTORIES: &[&str] = &[".shardyard-run", ".pytest_cache", "__pycache__"];

/// Names that a listing leaves out besides those, since one checkout has them and another does not.
pub const UNLISTED: &[&str] = &[".git", "shardyard-build", "shardyard-history", "vunit_out"];
