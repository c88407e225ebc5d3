//! Keeping a failed job's logs where a shard's report finds them.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use common::{Error, settings};
use scheduler::Scheduler;
use store::jobs::{JobRun, Kind, Record};
use sys::atomic::{self, Access};
use walkdir::WalkDir;

/// Errors come last, so of a longer file the end is kept.
const MOST_BYTES: u64 = 8 << 20;
const MOST_SCRATCH_LOGS: usize = 20;

fn end_of(mut file: File, most: u64) -> io::Result<Vec<u8>> {
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most)))?;
    let mut bytes = Vec::new();
    file.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Copies the record's logs and our own `error` to `SHARDYARD_LOGS`, if a shard has set that.
pub fn keep(record: &Record, job: &str, error: Option<&Error>) {
    let Some(dir) = settings::path("SHARDYARD_LOGS") else { return };
    let kind = record.job().ok().flatten().map(|(job, _)| job.kind);
    let scheduler = kind.as_ref().and_then(Kind::scheduler).unwrap_or(scheduler::DEFAULT.description().key);
    let logs = record.logs().into_iter().filter_map(|(name, file)| Some((name, end_of(file, MOST_BYTES).ok()?)));
    let said = error.map(|error| ("lsf-submit".to_owned(), format!("{error}\n").into_bytes()));
    for (name, bytes) in logs.chain(said).filter(|(_, bytes)| !bytes.is_empty()) {
        // Others can read the copy.
        let bytes = common::secrets::here().hidden(bytes);
        let path = dir.join(format!("{scheduler}-{job}.{}.log", name.trim_end_matches(".log")));
        if let Err(why) = sys::dir::create_all(&dir).and_then(|()| atomic::write(&path, &bytes, Access::Shared)) {
            return log::warn!("{}", Error::io("keep the job's log in", &path, why));
        }
    }
}

/// The end of what the scheduler has written about the job so far.
pub fn report(record: &Record) -> String {
    let end = sys::dir::open_fresh(&record.report()).ok().flatten().and_then(|file| end_of(file, 1 << 16).ok());
    String::from_utf8_lossy(&end.unwrap_or_default()).into_owned()
}

/// What the job's shell printed, such as why it could not start us. It follows the scheduler's report.
pub fn shell_output(scheduler: &dyn Scheduler, record: &Record) -> Option<String> {
    let report = report(record);
    let output = scheduler.shell_output(&report).trim();
    (!output.is_empty()).then(|| output.lines().take(10).collect::<Vec<_>>().join("\n"))
}

/// Removes a run's scratch directory. If it failed, the `*.log` files there go to its record first.
pub fn clear_scratch(run: &JobRun, scratch: &Path, failed: bool) {
    if failed {
        keep_scratch_logs(run, scratch);
    }
    if let Err(why) = sys::remove::tree(scratch) {
        log::warn!("cannot remove {scratch:?}: {why}");
    }
}

pub fn keep_scratch_logs(run: &JobRun, scratch: &Path) {
    let keep = |path: &Path| {
        let name = path.strip_prefix(scratch).unwrap_or(path).to_string_lossy();
        run.keep_log(&name, &end_of(File::open(path)?, MOST_BYTES)?)
    };
    let files = WalkDir::new(scratch).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let mut kept = 0;
    for log in files.filter(|file| file.path().extension().is_some_and(|end| end == "log")) {
        kept += usize::from(keep(log.path()).is_ok());
        if kept == MOST_SCRATCH_LOGS {
            break;
        }
    }
}
