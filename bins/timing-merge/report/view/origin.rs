//! Whose failure it is, in words.

use common::revision::short;
use history::precedents::{Label, Origin};
use results::excuse::Excuse;

use super::clip::clipped;
use crate::report::causes::Failure;

/// Like " [known, broke between 1a2b3c and 4d5e6f; excused]". Empty if there is no record, excuse or audit.
pub fn note(failure: &Failure) -> String {
    let excuse = failure.excused_by.map(|excuse| match excuse {
        Excuse::Quarantine => "excused by quarantine".to_owned(),
        Excuse::Known | Excuse::Flaky => "excused".to_owned(),
    });
    let audit = failure.audit.then(|| "failed audit".to_owned());
    let history = failure.origin.is_compared.then(|| history(&failure.origin));
    let trunk = failure.origin.trunk_fails_differently.then(|| "the trunk fails it too, differently".to_owned());
    let parts: Vec<String> = history.into_iter().chain(trunk).chain(excuse).chain(audit).collect();
    if parts.is_empty() { String::new() } else { format!(" [{}]", parts.join("; ")) }
}

fn history(origin: &Origin) -> String {
    let label = match origin.history {
        Label::New => "new",
        Label::Flaky => "flaky",
        Label::Known => "known",
    };
    let shown = |commit: &Option<String>| commit.as_deref().map(|it| clipped(&short(it).replace('\n', " "), 100));
    match (shown(&origin.last_passed), shown(&origin.since)) {
        (Some(passed), Some(failed)) if passed != failed => format!("{label}, broke between {passed} and {failed}"),
        (_, Some(failed)) => format!("{label}, since {failed}"),
        (_, None) => label.to_owned(),
    }
}
