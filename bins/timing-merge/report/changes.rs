//! What earlier builds add to a report.

use history::precedents::{Label, Origin, Precedents};
use reports::fingerprint::Fingerprint;
use results::excuse::Excuse;
use results::journal::State;

use super::summary::{Mention, Summary};

/// The record may have moved on since the plan was made, and what the plan excused keeps the plan's reason.
pub fn origin(precedents: &Precedents, id: &str, fingerprint: Option<&Fingerprint>, excuse: Option<Excuse>) -> Origin {
    let origin = precedents.origin(id, fingerprint);
    let history = match (origin.history, excuse) {
        (Label::New, Some(Excuse::Known)) => Label::Known,
        (Label::New, Some(Excuse::Flaky)) => Label::Flaky,
        _ => return origin,
    };
    Origin { history, is_compared: true, ..Origin::default() }
}

/// A test's result in this build.
pub struct Tested<'a> {
    pub id: &'a str,
    pub shard: &'a str,
    pub state: State,
    pub message: &'a str,
    pub is_quarantined: bool,
}

/// Names the test if it is mended, is skipped only here, or needs no quarantine.
pub fn note(summary: &mut Summary, precedents: &Precedents, test: &Tested) {
    let mention =
        |message: &str| Mention { id: test.id.to_owned(), shard: test.shard.to_owned(), message: message.to_owned() };
    if test.state == State::Passed {
        summary.mended.extend(precedents.where_failing(test.id).map(mention));
        if let Some(runs) = test.is_quarantined.then(|| precedents.long_passing_runs(test.id)).flatten() {
            summary.needless_quarantine.push(mention(&format!("passed its last {runs} runs on the trunk")));
        }
    } else if test.state == State::Skipped && precedents.runs_on_trunk(test.id) {
        summary.newly_skipped.push(mention(test.message));
    }
}
