//! How much memory this machine has for us, and whether the kernel has had to kill for it.

use std::fs;
use std::path::Path;

/// The number after `name` at the start of a line, in a file such as `/proc/meminfo`.
pub(crate) fn number_in(path: &str, name: &str) -> Option<u64> {
    let text = String::from_utf8_lossy(&fs::read(path).ok()?).into_owned();
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

/// The bytes that new processes could have now, within the limits of our control group and of those above it.
pub fn available() -> Option<u64> {
    let free = number_in("/proc/meminfo", "MemAvailable:").or_else(|| number_in("/proc/meminfo", "MemTotal:"));
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    free.map(|kilobytes| kilobytes << 10).into_iter().chain(limit_of_groups(&groups, Path::new("/sys/fs/cgroup"))).min()
}

/// A container may have its own group at the top of the mount, whatever `groups` calls it. Going upwards finds that too.
fn limit_of_groups(groups: &str, mount: &Path) -> Option<u64> {
    let mut files = Vec::new();
    for (controllers, group) in groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/")) {
        let (top, names) = match controllers {
            "" => (mount.to_owned(), &["memory.max", "memory.high"][..]),
            _ if controllers.split(',').any(|it| it == "memory") => {
                (mount.join("memory"), &["memory.limit_in_bytes"][..])
            }
            _ => continue,
        };
        for dir in Path::new(group).ancestors() {
            files.extend(names.iter().map(|name| top.join(dir).join(name)));
        }
    }
    files.iter().filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

/// What `ulimit -m` says, in bytes. Linux does not enforce it, but a scheduler passes its job's limit on in it.
pub fn resident_limit() -> Option<u64> {
    number_in("/proc/self/limits", "Max resident set")
}

/// How many processes the kernel has killed for lack of memory since it started. It counts from Linux 4.13.
pub fn kills() -> Option<u64> {
    number_in("/proc/vmstat", "oom_kill ")
}

#[test]
fn the_least_limit_of_any_enclosing_group_counts_in_either_version() {
    let mount = tempfile::tempdir().unwrap();
    for (file, limit) in [
        ("slurm/job_7/step_0/memory.max", "max\n"),
        ("slurm/job_7/memory.max", "500\n"),
        ("slurm/memory.high", "900\n"),
        ("memory/memory.limit_in_bytes", "700\n"),
    ] {
        fs::create_dir_all(mount.path().join(file).parent().unwrap()).unwrap();
        fs::write(mount.path().join(file), limit).unwrap();
    }
    let groups = ["0::/slurm/job_7/step_0\n", "0::/slurm\n", "5:cpu:/slurm\n4:memory:/docker/ab\n0::/\n", "0::/\n"];
    assert_eq!(groups.map(|it| limit_of_groups(it, mount.path())), [Some(500), Some(900), Some(700), None]);
}
