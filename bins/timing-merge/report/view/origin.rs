//! Whose failure it is, in words.

use common::output::count;
use common::revision::short;
use history::precedents::{Label, Origin};
use results::excuse::Excuse;

use super::clip::{clipped, left_out};
use crate::report::causes::Failure;
use crate::report::leads::{Leads, Suspect};

/// Of the files of one commit, or of what else has changed.
const MOST_NAMED: usize = 3;

/// Like " [known, broke between 1a2b3c and 4d5e6f; excused]". Empty if there is no record, excuse or audit.
/// Suspects take the place of the two commits; they are left out if the caller names them itself.
pub fn note(failure: &Failure, names_suspects: bool) -> String {
    let excuse = failure.excused_by.map(|excuse| match excuse {
        Excuse::Quarantine => "excused by quarantine".to_owned(),
        Excuse::Known | Excuse::Flaky => "excused".to_owned(),
    });
    let audit = failure.audit.then(|| "failed audit".to_owned());
    let history = failure.origin.is_compared.then(|| history(&failure.origin, failure.leads.suspects.is_some()));
    let suspects = suspects(&failure.leads).filter(|_| names_suspects);
    let trunk = failure.origin.trunk_fails_differently.then(|| "the trunk fails it too, differently".to_owned());
    let parts: Vec<String> = history.into_iter().chain(suspects).chain(trunk).chain(excuse).chain(audit).collect();
    if parts.is_empty() { String::new() } else { format!(" [{}]", parts.join("; ")) }
}

/// Like "of 14 commits, only 3f2a9c0 changed what it reads: rtl/fifo.v".
pub fn suspects(leads: &Leads) -> Option<String> {
    let commits = count(leads.commits, "commit");
    let finding = match &leads.suspects.as_ref()?[..] {
        [] if leads.commits == 0 => "it has passed on this commit".to_owned(),
        [] => format!("of {commits}, none changed what it reads"),
        [one] => format!("of {commits}, only {} changed what it reads: {}", short(&one.commit), some(&one.files)),
        several => format!("of {commits}, {} changed what it reads", several.len()),
    };
    Some(match &leads.also_changed[..] {
        [] => finding,
        others => format!("{finding}; but outside the checkout, {} changed", some(others)),
    })
}

/// A line for each of the first `most` suspects. The sentence has named the files of a sole one.
pub fn each_suspect(leads: &Leads, most: usize) -> Vec<String> {
    let all = leads.suspects.as_deref().unwrap_or_default();
    let line = |it: &Suspect| {
        let files = if all.len() > 1 { format!(" ({})", some(&it.files)) } else { String::new() };
        format!("{} {}{files}", short(&it.commit), clipped(&it.subject, 100))
    };
    all.iter().take(most).map(line).chain(left_out(all.len(), most, "commit")).collect()
}

fn some(names: &[String]) -> String {
    let first = Vec::from_iter(names.iter().take(MOST_NAMED).map(|it| clipped(it, 100))).join(", ");
    if names.len() > MOST_NAMED { format!("{first} and {} more", names.len() - MOST_NAMED) } else { first }
}

fn history(origin: &Origin, has_suspects: bool) -> String {
    let label = match origin.history {
        Label::New => "new",
        Label::Flaky => "flaky",
        Label::Known => "known",
    };
    let shown = |commit: &Option<String>| commit.as_deref().map(|it| clipped(&short(it).replace('\n', " "), 100));
    match (shown(&origin.last_passed), shown(&origin.since)) {
        _ if has_suspects && origin.history == Label::New => label.to_owned(),
        (Some(passed), Some(failed)) if !has_suspects && passed != failed => {
            format!("{label}, broke between {passed} and {failed}")
        }
        (_, Some(failed)) => format!("{label}, since {failed}"),
        (_, None) => label.to_owned(),
    }
}
