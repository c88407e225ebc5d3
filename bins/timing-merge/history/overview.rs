//! What every format shows of one platform on one branch.

use std::ops::Range;

use common::revision::short;
use common::units::show_utc;
use history::outcomes::{self, Standing, TestHistory, Timeline};
use results::Outcome;
use results::verdict::Status;

use super::slowdown::{self, Rise, median};
use crate::report::view::clip::clipped;

pub struct Section<'a> {
    pub platform: &'a str,
    /// Oldest first.
    pub builds: Vec<Build<'a>>,
    /// The chosen ones, by id.
    pub tests: Vec<Test<'a>>,
    pub slowdowns: Vec<Slowdown<'a>>,
}

pub struct Build<'a> {
    pub recorded: &'a outcomes::Build,
    /// Those that ran, chosen or not.
    pub tests: usize,
    pub failures: usize,
}

pub struct Test<'a> {
    pub history: TestHistory<'a>,
    pub standing: Standing<'a>,
}

pub struct Slowdown<'a> {
    pub rise: Rise,
    /// A build's test time, before and after.
    pub seconds: [f64; 2],
    /// The largest first.
    pub changes: Vec<Change<'a>>,
}

pub struct Change<'a> {
    pub id: &'a str,
    /// `None` if it arrived.
    pub before: Option<f64>,
    pub after: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Absent,
    Skipped,
    Passed,
    Flaked,
    Failed,
}

impl<'a> Section<'a> {
    /// A branch keeps only the times that differ from the `trunk`'s.
    pub fn of(timeline: &'a Timeline<'a>, trunk: Option<&Timeline>, is_chosen: impl Fn(&str) -> bool) -> Self {
        let chosen = timeline.tests().filter(|test| is_chosen(test.id));
        let mut tests: Vec<Test> = chosen.map(|history| Test { history, standing: history.standing() }).collect();
        tests.sort_unstable_by_key(|test| test.history.id);
        let seconds: Vec<f64> = timeline.builds.iter().map(|build| build.test_seconds).collect();
        let slowdown = |rise: Rise| {
            let mut changes: Vec<Change> = tests.iter().filter_map(|it| Change::of(it.history, trunk, &rise)).collect();
            changes.sort_by(|a, b| b.growth().total_cmp(&a.growth()));
            Slowdown { seconds: rise.medians(&seconds), rise, changes }
        };
        let slowdowns = slowdown::rises(&seconds).into_iter().map(slowdown).collect();
        Self { platform: timeline.section, builds: builds(timeline), tests, slowdowns }
    }
}

fn builds<'a>(timeline: &'a Timeline<'a>) -> Vec<Build<'a>> {
    let mut builds: Vec<Build> =
        timeline.builds.iter().map(|it| Build { recorded: it, tests: 0, failures: 0 }).collect();
    for (places, mark) in timeline.tests().flat_map(TestHistory::spans) {
        let (ran, failed) = (mark.outcome != Outcome::Skipped, mark.outcome == Outcome::Failed);
        for build in &mut builds[places] {
            build.tests += usize::from(ran);
            build.failures += usize::from(failed);
        }
    }
    builds
}

impl Build<'_> {
    pub fn status(&self) -> Status {
        self.recorded.passed.map_or(Status::Unfinished, |passed| if passed { Status::Passed } else { Status::Failed })
    }

    pub fn date(&self) -> String {
        show_utc(self.recorded.started)
    }

    /// "build 12 (3f11cef)".
    pub fn label(&self) -> String {
        let commit = self.recorded.commit.as_ref().map(|commit| format!(" ({})", clipped(short(commit), 20)));
        format!("build {}{}", clipped(&self.recorded.id.build, 40), commit.unwrap_or_default())
    }
}

impl Test<'_> {
    /// One for each of the newest `builds`.
    pub fn marks(&self, builds: usize) -> Vec<Mark> {
        let mut marks = vec![Mark::Absent; self.history.builds.len()];
        for (places, mark) in self.history.spans() {
            marks[places].fill(match mark.outcome {
                Outcome::Failed => Mark::Failed,
                Outcome::Skipped => Mark::Skipped,
                _ if mark.flaked => Mark::Flaked,
                _ => Mark::Passed,
            });
        }
        marks.split_off(marks.len() - builds)
    }

    /// The places of its newest stretch of failures, and their first cause.
    pub fn last_failure(&self) -> Option<(Range<usize>, String)> {
        let (places, mark) = self.history.spans().rfind(|(_, mark)| mark.has_failed())?;
        Some((places, self.history.cause(mark).to_owned()))
    }

    /// The seconds that each flake cost: its failed tries if a retry passed, and else the build that it failed.
    pub fn flake_costs(&self) -> Vec<f64> {
        let cost = |(place, seconds): (usize, f64)| match self.history.lost_seconds_at(place) {
            Some(_) => seconds,
            None => self.history.builds[place].seconds.max(seconds),
        };
        self.history.flakes().into_iter().map(cost).collect()
    }
}

impl<'a> Change<'a> {
    fn of(test: TestHistory<'a>, trunk: Option<&Timeline>, rise: &Rise) -> Option<Self> {
        let on_trunk = trunk.and_then(|trunk| Some(trunk.test(test.id)?.times().last()?.1));
        let seconds_at = |place: usize| {
            let own = test.times().iter().rfind(|(from, _)| *from <= place);
            own.map(|(_, seconds)| *seconds).or(on_trunk)
        };
        // `None` unless it ran in most of these builds.
        let usual = |builds: &Range<usize>| {
            let ran = test.spans().filter(|(_, mark)| mark.outcome != Outcome::Skipped);
            let places = ran.flat_map(|(places, _)| places.start.max(builds.start)..places.end.min(builds.end));
            let times: Vec<f64> = places.filter_map(seconds_at).collect();
            Some(times).filter(|times| times.len() * 2 > builds.len()).and_then(median)
        };
        Some(Self { id: test.id, before: usual(&rise.before), after: usual(&rise.after)? })
            .filter(|it| it.growth() > 0.0)
    }

    pub fn growth(&self) -> f64 {
        self.after - self.before.unwrap_or(0.0)
    }
}

impl Mark {
    /// Its letter in a strip of text, and its meaning.
    pub fn words(self) -> (char, &'static str) {
        match self {
            Self::Absent => ('-', "not run"),
            Self::Skipped => ('s', "skipped"),
            Self::Passed => ('.', "passed"),
            Self::Flaked => ('r', "passed on retry"),
            Self::Failed => ('F', "failed"),
        }
    }
}
