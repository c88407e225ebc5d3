//! Ending orphans' jobs on a cluster. A job is found by its name, which holds its record's id, in the list of its
//! record's owner. An id is only ever taken from an answer that the scheduler has just given.

use std::collections::BTreeMap;
use std::time::Duration;

use common::{Error, Exit, Result};
use scheduler::{Client, Force, KillAnswer, ListedJob};
use store::jobs::Kind;
use sys::child::Spec;
use sys::{clock, host};

use crate::orphan::Orphan;
use crate::report::{Report, Target};

/// A job can be missing from one answer, and a submission that timed out can still make one. So a record whose job the
/// scheduler does not show stays open for this long.
const SEARCH_FOR: Duration = Duration::from_secs(3600);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// How long the scheduler may take to show that a job is over which it killed by force.
const AFTER_FORCE: Duration = Duration::from_secs(5);

/// `has_own_jobs` asks the scheduler even with no orphan, so that a reaper which could not do its work says so early.
pub fn reap(client: Client, orphans: Vec<Orphan>, has_own_jobs: bool, grace: Duration, report: &Report) {
    let mut by_user = BTreeMap::<u32, Vec<Orphan>>::new();
    if has_own_jobs && client.scheduler.is_installed() {
        by_user.insert(host::uid(), Vec::new());
    }
    for orphan in orphans {
        by_user.entry(orphan.uid).or_default().push(orphan);
    }
    for (uid, orphans) in by_user {
        let reaped = user_name(uid, client).and_then(|user| Sweep { client, user, grace, report }.run(orphans));
        reaped.unwrap_or_else(|error| report.fail(error));
    }
}

/// `None` for ourselves. A static program cannot read the site's user database, so `id` does.
fn user_name(uid: u32, client: Client) -> Result<Option<String>> {
    if uid == host::uid() {
        return Ok(None);
    }
    let said = Spec::new("id").args(["-nu", &uid.to_string()]).capture(client.timeout).ok();
    let name = said.filter(|said| said.status.success()).and_then(|said| String::from_utf8(said.stdout).ok());
    // To a scheduler, `all` may mean everyone.
    let name = name.map(|name| name.trim().to_owned()).filter(|name| !["", "all"].contains(&name.as_str()));
    name.map(Some).ok_or_else(|| Error::unavailable(format!("cannot look for the jobs of user {uid}, who has no name")))
}

/// One user's jobs.
struct Sweep<'a> {
    client: Client,
    user: Option<String>,
    grace: Duration,
    report: &'a Report,
}

/// A site may add to names as they are submitted. The record's random id is what makes a name its own.
fn rows_of<'a>(orphan: &'a Orphan, rows: &'a [ListedJob]) -> impl Iterator<Item = &'a ListedJob> {
    let name = match &orphan.job.kind {
        Kind::Scheduled { name, .. } if name.ends_with(orphan.record.id()) => Some(name),
        _ => None,
    };
    rows.iter().filter(move |row| name.is_some_and(|name| row.name.contains(name)))
}

fn unfinished<'a>(orphans: &'a [Orphan], rows: &'a [ListedJob]) -> Vec<(&'a Orphan, &'a ListedJob)> {
    let jobs = orphans.iter().flat_map(|orphan| rows_of(orphan, rows).map(move |row| (orphan, row)));
    let mut jobs: Vec<_> = jobs.filter(|(_, row)| !row.state.is_over()).collect();
    jobs.sort_by_key(|(_, row)| row.id);
    jobs
}

impl Sweep<'_> {
    fn run(&self, mut orphans: Vec<Orphan>) -> Result<()> {
        let mut rows = self.client.list(self.user.as_deref())?;
        if self.report.is_dry_run {
            let (jobs, scheduler) = (unfinished(&orphans, &rows), self.client.scheduler);
            match self.user.as_ref().filter(|_| host::uid() != 0 && !jobs.is_empty()) {
                Some(user) => log::info!("{user} has orphans too, which only an administrator of {scheduler} may end"),
                None => jobs.iter().for_each(|(orphan, row)| self.tell(orphan, row, Force::Ask)),
            }
            return Ok(());
        }
        orphans.retain(|orphan| {
            orphan.condemn().unwrap_or_else(|error| {
                if self.user.is_none() {
                    self.report.fail(Error::unavailable(error.message))
                } else {
                    log::debug!("{error}")
                }
                false
            })
        });
        for force in [Force::Ask, Force::Kill, Force::Remove] {
            let spared = self.kill(&unfinished(&orphans, &rows), force)?;
            orphans.retain(|orphan| !spared.iter().any(|id| id == orphan.record.id()));
            rows =
                self.wait(&orphans, rows, if force == Force::Ask { self.grace } else { self.grace.min(AFTER_FORCE) })?;
        }
        for (_, row) in unfinished(&orphans, &rows) {
            let (scheduler, command) = (self.client.scheduler, self.client.scheduler.description().remove_command);
            let doubt = row.doubt.as_ref().map(|doubt| format!(": {doubt}")).unwrap_or_default();
            let words = format!("{scheduler} still shows job {} after {command}{doubt}", row.id);
            self.report.fail(Error::new(Exit::Busy, words));
        }
        for orphan in orphans.iter().filter(|orphan| is_settled(orphan, &rows) && orphan.is_abandoned()) {
            orphan.record.close().unwrap_or_else(|error| log::debug!("{error}"));
        }
        Ok(())
    }

    /// Gives the records whose jobs the scheduler would not kill.
    fn kill(&self, jobs: &[(&Orphan, &ListedJob)], force: Force) -> Result<Vec<String>> {
        let outcomes = self.client.kill(&jobs.iter().map(|(_, row)| row.id).collect::<Vec<_>>(), force)?;
        let mut spared = Vec::new();
        for (orphan, row) in jobs {
            match &outcomes[&row.id] {
                KillAnswer::Signalled => self.tell(orphan, row, force),
                KillAnswer::AlreadyOver => {}
                // Its own user's reaper will see to it.
                KillAnswer::Denied if self.user.is_some() => spared.push(orphan.record.id().to_owned()),
                refusal => {
                    let words = if let KillAnswer::Failed(words) = refusal { words } else { "permission denied" };
                    self.report.fail(Error::unavailable(format!("cannot kill job {}: {words}", row.id)));
                    spared.push(orphan.record.id().to_owned());
                }
            }
        }
        Ok(spared)
    }

    /// Asks ever more rarely until the jobs are over or `limit` has passed, and gives the last answer.
    fn wait(&self, orphans: &[Orphan], mut rows: Vec<ListedJob>, limit: Duration) -> Result<Vec<ListedJob>> {
        let (end, mut pause) = (clock::monotonic().saturating_add(limit.max(FIRST_PAUSE)), FIRST_PAUSE);
        while !unfinished(orphans, &rows).is_empty() && clock::monotonic() < end {
            std::thread::sleep(pause.min(end.saturating_sub(clock::monotonic())));
            rows = self.client.list(self.user.as_deref())?;
            pause *= 4;
        }
        Ok(rows)
    }

    fn tell(&self, orphan: &Orphan, row: &ListedJob, force: Force) {
        self.report.action(
            orphan,
            force,
            Target::Job { scheduler: self.client.scheduler, id: row.id, name: row.name.clone(), state: row.state },
        );
    }
}

/// Whether no job of this record is left, or will turn up.
fn is_settled(orphan: &Orphan, rows: &[ListedJob]) -> bool {
    match rows_of(orphan, rows).next() {
        Some(_) => rows_of(orphan, rows).all(|row| row.state.is_over()),
        None => orphan.record.stopped_for().is_some_and(|time| time >= SEARCH_FOR),
    }
}
