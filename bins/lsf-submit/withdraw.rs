//! Ending a submission's jobs early. Releasing the lease stops a running job and keeps any other from starting its
//! command; killing the job frees the slot. Either is enough, so neither waits for the other.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use scheduler::{Client, Force, JobId, KillAnswer, State};
use sys::clock;

use crate::submission::Submission;

/// CI systems give an aborted step about five seconds.
const LOOK: Duration = Duration::from_secs(2);
const SEARCH: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(10);

/// Of several callers one does the work, and the others wait for it. It does not hang with the storage.
pub fn withdraw(client: Client, submission: &Arc<Submission>) {
    submission.withdrawn.get_or_init(|| {
        let held = Arc::clone(submission);
        let release = thread::spawn(move || held.owned.release());
        let client = client.with_timeout(client.timeout.min(PATIENCE));
        let (ids, force) = search(client, submission);
        let failures: Vec<String> = match client.kill(&ids, force) {
            Ok(outcomes) => outcomes.into_iter().filter_map(|(id, outcome)| failure(client, id, outcome)).collect(),
            Err(error) => vec![error.message],
        };
        for failure in failures {
            log::warn!("{failure}; orphan-reaper will try again");
        }
        let give_up = clock::monotonic() + LOOK;
        while !release.is_finished() && clock::monotonic() < give_up {
            thread::sleep(Duration::from_millis(5));
        }
    });
}

fn failure(client: Client, id: JobId, outcome: KillAnswer) -> Option<String> {
    match outcome {
        KillAnswer::Signalled | KillAnswer::AlreadyOver => None,
        KillAnswer::Denied => Some(format!("{} does not let us kill job {id}", client.scheduler)),
        KillAnswer::Failed(words) => Some(format!("cannot kill job {id}: {words}")),
    }
}

/// The unfinished jobs that have our name. One may be being submitted at this very instant.
fn search(client: Client, submission: &Submission) -> (Vec<JobId>, Force) {
    let give_up = clock::monotonic() + SEARCH;
    loop {
        let (in_doubt, id) = (submission.in_doubt.load(SeqCst), submission.id.get().copied());
        let client = if id.is_some() { client.with_timeout(client.timeout.min(LOOK)) } else { client };
        let mut rows = client.named(&submission.name);
        if let (Ok([]), Some(id)) = (rows.as_deref(), id) {
            let is_ours = |row: &scheduler::ListedJob| submission.name.is_name_of(row);
            rows = client.look_up(id).map(|row| row.into_iter().filter(is_ours).collect());
        }
        match (rows, id) {
            // Ids take weeks to come round, so the one that we were given is better than none.
            (Err(_), Some(id)) => return (vec![id], Force::Ask),
            (Ok(rows), id) if id.is_some() || !rows.is_empty() => {
                let is_cut_off = rows.iter().any(|row| matches!(row.state, State::Unknown | State::Zombie));
                let ids = rows.iter().filter(|row| !row.state.is_over()).map(|row| row.id).collect();
                return (ids, if is_cut_off { Force::Remove } else { Force::Ask });
            }
            _ if submission.id.get().is_some() => {}
            _ if !in_doubt || clock::monotonic() >= give_up => return (Vec::new(), Force::Ask),
            _ => thread::sleep(Duration::from_millis(300)),
        }
    }
}
