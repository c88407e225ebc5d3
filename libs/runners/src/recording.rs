//! Recording results from the JUnit reports that a command has left.

use std::fs;
use std::path::{Path, PathBuf};

use common::storage::persist;
use common::{Exit, IoContext, Result, units};
use plan::Planned;
use results::Outcome;
use results::journal::{Finished, JournalEntry};

use exec::RunContext;
use reports::junit::{Case, files};
use results::weigh::Weighing;

/// Records one result for each of `tests` that has cases in `dir`; `place` says whose a case is.
pub fn record_list(
    run: &mut dyn RunContext,
    tests: &[&Planned],
    exit: Exit,
    dir: &Path,
    place: impl Fn(&Case) -> Option<usize>,
) {
    let ids = tests.iter().map(|test| &*test.id).collect();
    let mut weighing = Weighing::new(ids, run.is_stopped(), run.failed_cases());
    weigh(persist(|| files::find(dir)), &mut weighing, place);
    let entries = weighing.of_list(exit);
    run.record(entries);
}

/// Records a test by its command's status and by the reports in `results`. Says whether it is good.
pub fn record_one(run: &mut dyn RunContext, exit: Exit, finished: Finished, results: &Path) -> Result<bool> {
    let reports = match persist(|| reports_in(results)) {
        // With no result, the test can run elsewhere.
        Err(error) if !sys::dir::parent(results).is_dir() => return Err(error),
        reports => reports,
    };
    let id = finished.id.clone();
    let mut weighing = Weighing::new(vec![&id], false, run.failed_cases());
    weigh(reports, &mut weighing, |_| Some(0));
    let entries = weighing.of_one(exit, finished);
    let failure = entries.last().and_then(JournalEntry::finished).filter(|it| it.outcome == Outcome::Failed);
    if let Some(Finished { seconds, message, .. }) = failure {
        log::error!("{id} failed after {}: {message}", units::show_seconds(seconds.unwrap_or_default()));
    }
    let is_good = failure.is_none();
    run.record(entries);
    Ok(is_good)
}

/// A test may remove its directory. But storage that is away must not pass for a test that has left no report.
fn reports_in(results: &Path) -> Result<Vec<PathBuf>> {
    let (reports, above) = (files::find(results)?, sys::dir::parent(results));
    fs::metadata(above).on("find", above).map(|_| reports)
}

/// Gives `weighing` each of `reports`; `place` says whose a case is.
pub fn weigh(reports: Result<Vec<PathBuf>>, weighing: &mut Weighing, place: impl Fn(&Case) -> Option<usize>) {
    for path in reports.map_err(|error| weighing.add_unreadable(error.message)).unwrap_or_default() {
        match files::read_junit(&path, |case| weighing.add_case(place(&case), case)) {
            Ok(reading) => weighing.add_report(&path.display().to_string(), &reading),
            Err(error) => weighing.add_unreadable(error.message),
        }
    }
}
