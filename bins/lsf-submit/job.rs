//! The job's side: what the scheduler runs on the execution host.
//!
//! It checks that the submitter is still there, claims a run, starts the command, and stores its output and then its
//! end. All the while it watches the submitter's lease. If it dies at any step, the submitter learns so from the scheduler.

use std::fs;
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use argh::{ArgsInfo, FromArgs};
use common::{Error, Exit, IoContext, Result, settings, units};
use lease::{Lease, Sign, Watcher};
use scheduler::Scheduler;
use store::jobs::{Command, CommandStatus, HAS_SCRATCH, Job, JobRun, JobRunEnd, JobRunStart, Kind, Record, Stream};
use sys::process::{Identity, Life};
use sys::{clock, host, signal};

use crate::feed::Feeder;
use crate::{environment, logs, poll, relay, shim};

/// From TERM to KILL: an aborted build's job is to be gone within five seconds.
const GRACE: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(100);
const CHECK_EVERY: Duration = Duration::from_secs(1);
/// For how many of [`poll::period`] storage may fail before a job gives up on starting, or on storing its result.
const PATIENT_PERIODS: u32 = 50;

/// What the scheduler runs for `run`; not for use by hand.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "job")]
pub struct Args {
    /// the job's record
    #[argh(positional)]
    record: PathBuf,
    /// the digest of its command
    #[argh(positional)]
    digest: String,
}

pub fn run(args: &Args) -> Result<Exit> {
    signal::catch();
    signal::outlive_notices();
    environment::restore_limits();
    let record =
        Record::at(&args.record).ok_or_else(|| Error::usage(format!("{:?} is no job's record", args.record)))?;
    let job = wait_until_visible(&record)?;
    let scheduler = scheduler_of(&job, &record)?;
    let mut owner = Owner { watcher: record.watch(&job.lease), record: record.clone(), job };
    let length = owner.wait_for_a_sign()?;
    let command = match record.command()? {
        Some((command, digest)) if digest == args.digest => command,
        _ => return Err(Error::bad_input(format!("{:?} does not hold the command that was submitted", args.record))),
    };
    let lease = Lease::create(record.path(), length)?;
    let (run, start) = claim(scheduler, &record, &command, &lease)?;
    let is_unwanted = owner.watch(&run);

    let mut end = JobRunEnd { outcome: CommandStatus::Code(0), interrupted: None, lengths: [0, 0] };
    end.outcome = match check_host(&command) {
        Ok(()) => execute(scheduler, &run, &start, &command, &lease, &is_unwanted, &mut end)
            .unwrap_or_else(|error| CommandStatus::Error { code: error.exit.code(), message: error.message }),
        Err(why) => CommandStatus::UnfitHost(why),
    };
    let code = exit_of(&end).code();
    if let Some(scratch) = &start.scratch {
        logs::clear_scratch(&run, scratch, code != 0);
    }
    finish(&run, &end, &is_unwanted).unwrap_or_else(|error| error.log());
    Ok(Exit::Code(code))
}

fn scheduler_of(job: &Job, record: &Record) -> Result<&'static dyn Scheduler> {
    let known = match &job.kind {
        Kind::Scheduled { scheduler, .. } => scheduler::named(scheduler),
        Kind::Tree { .. } => None,
    };
    known.ok_or_else(|| {
        Error::bad_input(format!("{:?} is not for a scheduler that this release knows", record.path()))
            .hint("install the submitter's release of lsf-submit on the execution hosts")
    })
}

/// A command that was stopped from outside has not done its work, even if it exits 0.
pub fn exit_of(end: &JobRunEnd) -> Exit {
    match (&end.outcome, end.interrupted) {
        (CommandStatus::Code(0), Some(signal)) | (&CommandStatus::Signal(signal), Some(_)) => {
            Exit::Code(Exit::Signal(signal).code())
        }
        (CommandStatus::Code(0), None) => Exit::Done,
        (&(CommandStatus::Code(code) | CommandStatus::Error { code, .. }), _) => Exit::Code(code),
        (&CommandStatus::Signal(signal), None) => Exit::Signal(signal),
        (CommandStatus::UnfitHost(_), _) => Exit::Unavailable,
    }
}

/// An automounter, or a server that is not Linux, may take a while to show what was just written.
fn wait_until_visible(record: &Record) -> Result<Job> {
    let give_up = clock::monotonic() + poll::period()?;
    loop {
        match record.job() {
            Ok(Some((job, _))) => return Ok(job),
            _ if clock::monotonic() < give_up && signal::sleep(TICK * 3).is_none() => {}
            found => return Err(found.err().unwrap_or_else(|| invisible(record))),
        }
    }
}

pub fn invisible(record: &Record) -> Error {
    Error::unavailable(format!("the host {} cannot see the job's record {:?}", host::name(), record.path()))
        .hint("mount SHARDYARD_ROOT at the same path on every execution host")
}

/// Why this host cannot run the command. Without this, the scheduler would quietly run it in /tmp.
pub fn check_host(command: &Command) -> Result<(), String> {
    let (host, dir) = (host::name(), Path::new(&command.dir.0));
    // Past any "no such directory" that NFS has cached.
    let _ = sys::dir::open_fresh(dir);
    let entered = fs::metadata(dir.join("."));
    let found = entered.map_err(|why| format!("the host {host} cannot see the working directory {dir:?}: {why}"))?;
    if command.dir_inode.is_some_and(|inode| inode != found.ino()) {
        return Err(format!(
            "on the host {host}, {dir:?} is another directory than the submitter's; --any-dir accepts that"
        ));
    }
    command.scratch.as_ref().map_or(Ok(()), |scratch| check_scratch(scratch.dir.as_deref(), scratch.min_free))
}

pub fn check_scratch(dir: Option<&Path>, min_free: u64) -> Result<(), String> {
    let (host, dir) = (host::name(), dir.map_or_else(std::env::temp_dir, Path::to_owned));
    match sys::dir::free_bytes(&dir) {
        Err(why) => Err(format!("the host {host} lacks the scratch directory {dir:?}: {why}")),
        Ok(free) if free < min_free => {
            let (free, wanted) = (units::show_size(free), units::show_size(min_free));
            Err(format!("the host {host} has {free} of scratch space in {dir:?}, and the job needs {wanted}"))
        }
        Ok(_) => Ok(()),
    }
}

/// Takes the next run, unless the command has had its turn. A second job for one record comes of a submission that
/// seemed to fail; a second start of one job, of the scheduler's own rerun or requeue.
fn claim(
    scheduler: &dyn Scheduler,
    record: &Record,
    command: &Command,
    lease: &Lease,
) -> Result<(JobRun, JobRunStart)> {
    let job = settings::var(scheduler.description().job_id_variable).unwrap_or_default();
    let refuse = |why: &str| Err(Error::new(Exit::LeaseLost, format!("{why}, so this job runs nothing")));
    let run = match record.runs()?.pop() {
        None => record.run(1),
        Some((_, earlier)) if earlier.job != job => return refuse(&format!("job {} has the command", earlier.job)),
        Some((run, _)) if run.end()?.is_some_and(|end| end.interrupted.is_none()) => {
            return refuse("the command has already run");
        }
        Some((run, _)) => run.next(),
    };
    let scratch = command.scratch.as_ref().and_then(|scratch| scratch.dir.as_ref());
    let scratch = scratch.map(|dir| dir.join(format!("shardyard-{}", lease.id())));
    let start = JobRunStart { job, runner: Identity::current().clone(), lease: lease.id().to_owned(), scratch };
    if run.claim(&start)? { Ok((run, start)) } else { refuse("another job has the command") }
}

/// Runs the command, and fills in the rest of `end`.
fn execute(
    scheduler: &dyn Scheduler,
    run: &JobRun,
    start: &JobRunStart,
    command: &Command,
    lease: &Lease,
    is_unwanted: &AtomicBool,
    end: &mut JobRunEnd,
) -> Result<CommandStatus> {
    let (record, dir) = (run.record(), Path::new(&command.dir.0));
    let words: Vec<_> = command.words.iter().map(|word| word.0.clone()).collect();
    let mut spec = environment::restore(scheduler, shim::behind(&words, environment::restored_path(), dir)?);
    let watcher = sys::host::sibling("shard-plan");
    if command.is_watched && watcher.is_absolute() {
        spec = spec.behind(watcher, [sys::watch::FLAG.into(), run.trace()]).env_remove(HAS_SCRATCH);
    }
    if let Some(scratch) = &start.scratch {
        fs::DirBuilder::new().mode(0o700).create(scratch).on("create the scratch directory", scratch)?;
        spec = spec.env("TMPDIR", scratch).env(HAS_SCRATCH, "1");
    }
    // Pipes, not the files themselves: a script's `> /dev/stderr` would empty a file, and a full disk must not go unseen.
    let store = |stream| {
        let (file, (pipe, writer)) = (run.create_output(stream)?, io::pipe().on("make a pipe for", record.path())?);
        Ok::<_, Error>((thread::spawn(move || relay::store(pipe, file)), writer))
    };
    let ((out, to_out), (err, mut to_err)) = (store(Stream::Stdout)?, store(Stream::Stderr)?);
    if command.one_stream {
        to_err = to_out.try_clone().on("make a pipe for", record.path())?;
    }
    let (feeder, input) = match command.is_fed {
        true => {
            Feeder::start(run).map(|(feeder, pipe)| (Some(feeder), pipe.into())).on("make a pipe for", record.path())?
        }
        false => (None, record.input()?.map_or_else(Stdio::null, Stdio::from)),
    };
    let spec = spec.dir(dir).env("PWD", dir).stdin(input);
    let spec = lease.guard(spec.stdout(to_out).stderr(to_err).grace(GRACE));
    let mut child = spec.spawn().map_err(|why| Error::spawn(&words[0], why))?;
    let status = loop {
        match child.wait_for(TICK) {
            Some(status) => break status,
            None if is_unwanted.load(SeqCst) => {
                end.interrupted = Some(signal::TERM);
                break child.stop();
            }
            None => {}
        }
    };
    // The scheduler signals a job's processes one by one, so the command may die of a signal that has yet to reach us.
    let may_follow = !status.success() || scheduler.description().signals_children_first;
    let signalled = signal::sleep(if may_follow { TICK } else { Duration::ZERO });
    end.interrupted = signalled.or(end.interrupted).or(child.is_lost().then_some(signal::KILL));
    feeder.into_iter().for_each(Feeder::finish);
    for (length, copier) in end.lengths.iter_mut().zip([out, err]) {
        *length = copier.join().expect("copying does not panic").on("store the job's output in", record.path())?;
    }
    Ok(match Exit::from(status) {
        Exit::Signal(signal) => CommandStatus::Signal(signal),
        other => CommandStatus::Code(other.code()),
    })
}

/// Hours of work hang on this one file, so it rides out an outage, and for a while a full disk.
fn finish(run: &JobRun, end: &JobRunEnd, is_unwanted: &AtomicBool) -> Result<()> {
    let give_up = clock::monotonic() + poll::period()? * PATIENT_PERIODS;
    loop {
        let written = run.finish(end);
        let is_hopeless = clock::monotonic() >= give_up || is_unwanted.load(SeqCst);
        if written.is_ok() || is_hopeless || signal::sleep(CHECK_EVERY).is_some() {
            return written;
        }
    }
}

/// The submitter, as the job sees it. An error from the storage is doubt, and doubt is not death.
struct Owner {
    record: Record,
    job: Job,
    watcher: Watcher,
}

impl Owner {
    fn is_gone(&self) -> bool {
        let revoked = match self.watcher.sign() {
            _ if self.job.owner.life() == Life::Gone => self.watcher.revoke_now(),
            Sign::Lapsed => self.watcher.revoke(),
            _ => self.watcher.is_gone(),
        };
        revoked == Ok(true) || self.record.stopped().is_some()
    }

    /// A job that has pended may find its submitter silent, and then starts nothing until it knows. Gives the length of
    /// the submitter's lease.
    fn wait_for_a_sign(&mut self) -> Result<Duration> {
        let give_up = clock::monotonic() + poll::period()? * PATIENT_PERIODS;
        loop {
            if let Err(error) = self.watcher.look()
                && clock::monotonic() >= give_up
            {
                return Err(error);
            }
            if self.is_gone() || signal::received().is_some() {
                return Err(Error::new(Exit::LeaseLost, "the submitter has given up, so this job runs nothing"));
            }
            let age = self.watcher.age().unwrap_or_default();
            match self.watcher.length() {
                Some(length) if age <= length / 2 => return Ok(length),
                _ => signal::sleep(self.watcher.interval().min(CHECK_EVERY)),
            };
        }
    }

    /// The flag rises once the submitter is gone, or the scheduler has started the job again elsewhere.
    fn watch(mut self, run: &JobRun) -> Arc<AtomicBool> {
        let is_unwanted = Arc::new(AtomicBool::new(false));
        let (flag, next) = (Arc::clone(&is_unwanted), run.next());
        thread::spawn(move || {
            let mut look_at = Duration::ZERO;
            while !self.is_gone() && !matches!(next.start(), Ok(Some(_))) {
                thread::sleep(self.watcher.interval().min(CHECK_EVERY));
                if clock::monotonic() >= look_at {
                    let _ = self.watcher.look();
                    look_at = clock::monotonic() + self.watcher.interval();
                }
            }
            flag.store(true, SeqCst);
        });
        is_unwanted
    }
}
