//! Making a record, and getting the scheduler to take a job for it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use common::{Error, Exit, Result, units};
use scheduler::{JobId, JobName, Request, SubmitAnswer};
use store::jobs::{Owned, Record};
use sys::{clock, signal};

use crate::submission::Submission;
use crate::submitter::Submitter;
use crate::{environment, shim};

pub fn submit(submitter: &Submitter) -> Result<(Arc<Submission>, JobId)> {
    let program = std::path::Path::new(&submitter.command.words[0].0).file_name().unwrap_or_default();
    let label = submitter.options.name.clone().unwrap_or_else(|| program.to_string_lossy().into_owned());
    let name_of = |record: &str| JobName::new(&label, record);
    let owned = Owned::for_scheduler(
        &submitter.root,
        submitter.client.scheduler.description().key,
        submitter.options.lease,
        |record| name_of(record).to_string(),
    )?;
    let request = request(submitter, owned.record(), name_of(owned.record().id())).inspect_err(|_| owned.discard())?;
    let submission = Arc::new(Submission {
        owned,
        name: request.name.clone(),
        id: OnceLock::new(),
        in_doubt: AtomicBool::new(false),
        withdrawn: OnceLock::new(),
    });
    // Before any look at the signals: one that comes later finds this submission.
    *submitter.current.lock().expect("nothing panics with this lock") = Some(Arc::clone(&submission));
    match offer(submitter, &request, &submission) {
        Ok(id) => {
            log::debug!("job {id} has the record {:?}", submission.record().path());
            submission.id.get_or_init(|| id);
            Ok((submission, id))
        }
        // A job that turns up after all finds the lease gone and runs nothing. The record stays for the reaper.
        Err(error) if submission.in_doubt.load(SeqCst) => {
            submission.owned.release();
            Err(error)
        }
        Err(error) => {
            submission.withdrawn.get_or_init(|| submission.owned.discard());
            Err(error)
        }
    }
}

fn request(submitter: &Submitter, record: &Record, name: JobName) -> Result<Request> {
    let (options, program) = (&submitter.options, shim::path_on_cluster()?);
    let (dir, report) = (shim::text_of(record.path())?, shim::text_of(&record.report())?);
    let digest = record.write_command(&submitter.command, submitter.input.as_deref())?;
    let hook = |name: &str| if options.hooks { vec![program.clone(), name.to_owned()] } else { Vec::new() };
    Ok(Request {
        name,
        queue: options.queue.clone(),
        cores: options.cores,
        memory: options.memory,
        walltime: options.walltime,
        resource: options.resource.clone(),
        report,
        pre_exec: hook("pre-exec"),
        post_exec: hook("post-exec"),
        extra: options.extra_arguments.clone(),
        variables: environment::to_send(options.scheduler, record.path()),
        command: vec![program, "job".to_owned(), dir, digest],
    })
}

/// Submits until the scheduler gives an id, refuses, or has been unavailable for the client's timeout. After an unclear
/// answer we submit again only if the scheduler says that it has no job of this name. Should one still turn up, the two
/// share a record, and only the first to claim it runs the command.
fn offer(submitter: &Submitter, request: &Request, submission: &Submission) -> Result<JobId> {
    let (client, began) = (submitter.client, clock::monotonic());
    let mut give_up = began + client.timeout;
    let mut was_full = false;
    let mut pause = Duration::from_millis(500);
    let mut unsure = None;
    let scheduler = client.scheduler;
    let submit_program = scheduler.description().submit_program;
    loop {
        let was_in_doubt = submission.in_doubt.swap(true, SeqCst);
        if signal::received().is_some() {
            submission.in_doubt.store(was_in_doubt, SeqCst);
            return Err(Error::unavailable("interrupted"));
        }
        let (words, may_pass) = match unsure.take() {
            Some(earlier) => earlier,
            None => {
                let answer = client.submit(request);
                if let Ok(SubmitAnswer::Accepted(id)) = answer {
                    submission.id.get_or_init(|| id);
                }
                submission.in_doubt.store(was_in_doubt || matches!(answer, Ok(SubmitAnswer::Unsure { .. })), SeqCst);
                match answer? {
                    SubmitAnswer::Accepted(id) => return Ok(id),
                    SubmitAnswer::Refused(words) => {
                        return Err(Error::unavailable(format!("{submit_program} refused the job: {words}")));
                    }
                    SubmitAnswer::QueueFull(words) => {
                        if !std::mem::replace(&mut was_full, true) {
                            log::info!("waiting for {scheduler}: {words}");
                        }
                        wait_for_room(submitter, clock::monotonic() - began, &words)?;
                        give_up = clock::monotonic() + client.timeout;
                        continue;
                    }
                    SubmitAnswer::Unsure { words, may_pass } => (words, may_pass),
                }
            }
        };
        signal::sleep(pause);
        pause = (pause * 2).min(Duration::from_secs(8));
        let left = give_up.saturating_sub(clock::monotonic());
        let found = client.with_timeout(left.max(client.timeout / 4)).named(&request.name);
        let claimed = submission.record().run(1).start().ok().flatten().and_then(|start| start.job.parse().ok());
        if let Some(id) = claimed.or_else(|| Some(found.as_ref().ok()?.first()?.id)) {
            return Ok(id);
        }
        if clock::monotonic() >= give_up || (found.is_ok() && !may_pass) {
            return Err(Error::unavailable(format!("{submit_program} gave no job id: {words}")));
        }
        log::info!("waiting for {scheduler}: {words}");
        unsure = found.is_err().then_some((words, may_pass));
    }
}

/// A queue that takes no more jobs is waited for as one that does not start ours, and asked ever more rarely.
fn wait_for_room(submitter: &Submitter, waited: Duration, words: &str) -> Result<()> {
    let limit = submitter.options.max_pending;
    let Some(left) = limit.checked_sub(waited) else {
        let message = format!("the job has found no room in the queue in {}: {words}", units::show_duration(limit));
        return Err(Error::new(Exit::Busy, message).hint("submit fewer jobs at once, or raise --max-pending"));
    };
    signal::sleep((waited / 4).clamp(submitter.poll, submitter.poll * 5).min(left));
    Ok(())
}
