//! How a run has come out.

use common::{Exit, output, units};
use exec::Stop;
use results::journal::State;
use results::ledger::Ledger;

pub struct RunConclusion {
    pub exit: Exit,
    pub stop: Option<Stop>,
    pub breakdown: Option<Breakdown>,
    pub passed: bool,
}

/// The runner has failed, and named no test for it.
#[derive(Clone, Copy, PartialEq)]
pub enum Breakdown {
    /// It ended early, perhaps because of a test.
    Crashed,
    /// It cannot run the tests on this machine.
    Unfit,
}

impl RunConclusion {
    pub fn why_cancelled(&self) -> Option<String> {
        self.stop.as_ref().and_then(Stop::reason)
    }

    /// Says how the run `name` went.
    pub fn log(&self, name: &str, ledger: &Ledger, has_tests: bool, seconds: f64) {
        let mut counts = Vec::new();
        let states = [
            (State::Passed, "passed"),
            (State::Skipped, "skipped"),
            (State::Flaky, "flaky"),
            (State::Failed, "failed"),
        ];
        for (state, word) in states.into_iter().chain([(State::Missing, "with no result")]).filter(|_| has_tests) {
            let (excused, ids): (Vec<_>, Vec<_>) =
                ledger.with_state(state).into_iter().partition(|id| ledger.is_excused(id));
            counts.extend((!ids.is_empty()).then(|| format!(", {} {word}", ids.len())));
            if !excused.is_empty() {
                counts.push(format!(", {} failed but excused", excused.len()));
                log::warn!(
                    "{name}: {} excused:{}",
                    output::count(excused.len(), "failure"),
                    output::some(&excused, 20)
                );
            }
            if !ids.is_empty()
                && (state == State::Failed || (state == State::Missing && self.stop.is_none() && !ledger.is_blank()))
            {
                log::error!("{name}: {} {word}:{}", output::count(ids.len(), "test"), output::some(&ids, 20));
            }
        }
        counts.extend((ledger.reused > 0).then(|| format!("; {} reused", ledger.reused)));
        for id in ledger.failed_audits().iter().take(20) {
            log::error!("{name}: {id} failed its audit: {}", results::reuse::FAILED_AUDIT);
        }
        ledger
            .problems
            .iter()
            .for_each(|problem| log::error!("{name}: {}", problem.lines().next().unwrap_or_default()));
        let verdict = match self.why_cancelled() {
            Some(reason) => format!("was cancelled ({reason})"),
            None if self.passed => "passed".to_owned(),
            None if self.exit == Exit::Done => {
                log::warn!(
                    "{name}: the command wrote no JUnit file (*.xml) to $SHARDYARD_RESULTS, so the report will count its tests as missing"
                );
                "ended".to_owned()
            }
            None => "failed".to_owned(),
        };
        log::info!("{name} {verdict} after {}{}", units::show_seconds(seconds), counts.concat());
    }
}
