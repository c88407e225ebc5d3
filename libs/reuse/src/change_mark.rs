//! What a test lists is known only afterwards. Then only the time of its inode's last change, which no edit can put
//! back, tells whether a file was touched.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use crate::files::change_time;
use crate::records::Input;
use sys::clock;

use crate::input_scan::InputScan;

/// Some file systems keep only whole seconds.
const LONGEST_TICK: Duration = Duration::from_millis(2100);

/// An instant before the tests, in nanoseconds.
pub struct ChangeMark {
    /// On the clock of the working directory's file system, with its device.
    of_checkout: Option<(u64, i64)>,
    /// For other file systems: the earlier of that and this machine's.
    earliest: i64,
}

impl ChangeMark {
    pub fn now() -> Self {
        let here = Path::new(".");
        let of_checkout = here.metadata().ok().map(|it| it.dev()).zip(next_tick(here));
        let of_machine = next_tick(&std::env::temp_dir());
        let earliest = of_checkout.map(|(_, time)| time).into_iter().chain(of_machine).min().unwrap_or(i64::MIN);
        Self { of_checkout, earliest }
    }

    /// For the file system of `path`.
    fn time_for(&self, path: &Path) -> i64 {
        let is_its = |(device, _): &(u64, i64)| path.metadata().is_ok_and(|it| it.dev() == *device);
        self.of_checkout.filter(is_its).map_or(self.earliest, |(_, time)| time)
    }

    pub fn was_touched(&self, scan: &InputScan, path: &Path) -> bool {
        let stamp = scan.file(path).and_then(|it| it.stamp);
        stamp.is_some_and(|it| it.changed_at >= self.earliest && it.changed_at >= self.time_for(path))
    }

    /// The file as it is, if it was so all along. The error is a clause.
    pub fn untouched(&self, scan: &InputScan, path: &Path) -> Result<Input, String> {
        let (input, time) = (scan.input(path)?, self.time_for(path));
        let is_old = scan.file(path).and_then(|it| it.stamp).is_some() && !self.was_touched(scan, path);
        // To move a directory touches none of its files. It changes its own inode, but not its date.
        let was_moved = |dir: &Path| {
            dir.metadata().is_ok_and(|it| {
                change_time(&it) >= time && (it.ctime(), it.ctime_nsec()) != (it.mtime(), it.mtime_nsec())
            })
        };
        if is_old && !path.ancestors().skip(1).any(was_moved) { Ok(input) } else { Err(changed(&input.name)) }
    }

    /// The file as absent, if it was so all along.
    pub fn gone(&self, scan: &InputScan, path: &Path) -> Option<Input> {
        let dir = path.ancestors().skip(1).map(|dir| Path::new(".").join(dir)).find(|dir| dir.exists())?;
        let is_old = dir.metadata().is_ok_and(|it| change_time(&it) < self.time_for(&dir));
        scan.input(path).ok().filter(|_| is_old && path.symlink_metadata().is_err())
    }
}

/// Waits for the clock of `dir`'s file system to move on, so that all earlier changes have an earlier time.
fn next_tick(dir: &Path) -> Option<i64> {
    let now = || Some(clock::server_now(dir).ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos() as i64);
    let (first, deadline, mut pause) = (now()?, clock::monotonic() + LONGEST_TICK, Duration::from_millis(1));
    loop {
        let time = now()?;
        if time > first || clock::monotonic() > deadline {
            return Some(time);
        }
        std::thread::sleep(pause);
        pause *= 2;
    }
}

pub fn changed(name: &str) -> String {
    format!("{name} changed during the run")
}
