//! `pre-exec` and `post-exec`. A queue runs its hooks for everyone's jobs, in /tmp, with no output, and maybe as another
//! user. So they act only on a job of ours, and speak to its submitter through its record.

use std::time::Duration;

use argh::{ArgsInfo, FromArgs};
use common::{Error, Exit, Result, settings, units};
use scheduler::{HookCall, Scheduler};
use store::Root;
use store::jobs::{JobRunStart, Record};
use sys::process::Life;
use sys::{clock, signal};

use crate::{environment, job, logs};

/// LSF would try for ever. After this many refusals the fault counts as lasting.
const MOST_REFUSALS: usize = 10;
const PATIENCE: Duration = Duration::from_secs(3);

/// For `bsub -E` or PRE_EXEC: refuse a host that lacks the storage, the working directory or the scratch space.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "pre-exec")]
pub struct PreExecArgs {}

/// For `bsub -Ep` or POST_EXEC: keep a failed job's logs, and clear what it left on the host.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "post-exec")]
pub struct PostExecArgs {}

/// The variable alone proves nothing, since whatever a job submits inherits its environment.
fn our_record(call: &HookCall) -> Option<Record> {
    Record::at(&environment::record()?).filter(|record| call.job_name.contains(record.id()))
}

fn hook_call() -> Option<(&'static dyn Scheduler, HookCall)> {
    scheduler::ALL.iter().find_map(|&scheduler| Some((scheduler, scheduler.hook_call()?)))
}

pub fn pre_exec() -> Result<Exit> {
    let Some((_, call)) = hook_call() else { return check_by_hand() };
    let Some(record) = our_record(&call) else { return Ok(Exit::Done) };
    let abort = Exit::Code(call.abort_code);
    let jobs = sys::dir::parent(record.path());
    match record.job() {
        Ok(None) if matches!(sys::dir::open_fresh(jobs), Ok(Some(_))) => {
            return Err(Error::new(abort, format!("the job's record {:?} has been removed", record.path())));
        }
        Ok(None) => return Err(job::invisible(&record).with_exit(Exit::Busy)),
        Ok(Some((job, _))) if record.watch(&job.lease).is_gone() == Ok(true) => {
            return Err(Error::new(abort, "the submitter has given up"));
        }
        _ => {}
    }
    // Another user cannot read the command. The job checks its host again.
    let Ok(Some((command, _))) = record.command() else { return Ok(Exit::Done) };
    let Err(why) = job::check_host(&command) else { return Ok(Exit::Done) };
    let _ = record.refuse(&why);
    Err(Error::new(if record.refusals().len() < MOST_REFUSALS { Exit::Busy } else { abort }, why))
}

/// With no job, says whether this host would do for the settings in the environment.
fn check_by_hand() -> Result<Exit> {
    if let Some(root) = settings::path("SHARDYARD_ROOT") {
        Root::at(&root)?;
    }
    let min_free = settings::parsed("SHARDYARD_LSF_MIN_FREE", units::parse_size)?.unwrap_or(0);
    job::check_scratch(settings::path("SHARDYARD_LSF_SCRATCH").as_deref(), min_free).map_err(Error::unavailable)?;
    Ok(Exit::Done)
}

/// The record says how each run ended. `LSB_JOBEXIT_STAT` does not: it is 0 also for a job that could not be set up.
pub fn post_exec() -> Result<Exit> {
    let Some((scheduler, call)) = hook_call() else { return Ok(Exit::Done) };
    let Some(record) = our_record(&call) else { return Ok(Exit::Done) };
    // After a requeue the job may be running again already, even here.
    let runs = record.runs().unwrap_or_default().into_iter();
    for (run, start) in runs.filter(|(_, start)| start.runner.life() == Life::Gone) {
        // A run that recorded its end had stopped its tree. Otherwise what we cannot see may still use the scratch space.
        let is_in_doubt = kill_survivors(scheduler, &start) == Life::Unknown && !matches!(run.end(), Ok(Some(_)));
        let failed = !matches!(run.end(), Ok(Some(end)) if job::exit_of(&end) == Exit::Done);
        match &start.scratch {
            Some(scratch) if is_in_doubt => logs::keep_scratch_logs(&run, scratch),
            Some(scratch) => logs::clear_scratch(&run, scratch, failed),
            None => {}
        }
        if failed && !call.is_requeued {
            logs::keep(&record, &start.job, None);
        }
    }
    Ok(Exit::Done)
}

fn kill_survivors(scheduler: &dyn Scheduler, start: &JobRunStart) -> Life {
    let give_up = clock::monotonic() + PATIENCE;
    loop {
        let tree = start.runner.tree_in_job(scheduler.description().job_id_variable, &start.job);
        if tree.life == Life::Gone || clock::monotonic() >= give_up {
            return tree.life;
        }
        for process in tree.to_stop {
            process.signal(signal::KILL);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}
