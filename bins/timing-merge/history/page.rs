//! What the history says to people, and in which order: the builds, what fails, what flakes, and what slowed.

use std::cmp::Reverse;

use common::output::count;
use common::revision::short;
use common::units::show_seconds;
use history::outcomes::{self, FLAKY_FOR_BUILDS, Standing, State};
use results::verdict::Status;

use super::overview::{Build, Change, Section, Slowdown, Test};
use super::pictures;
use crate::report::view::clip::clipped;
use crate::report::view::page::{Block, Cell, Table, numbered, table, text, time};

/// In HTML, the tests after these start folded, so that the rest of the page is near.
const OPEN_TESTS: usize = 12;

/// How much of each platform a format has room for. What is left out is always counted.
#[derive(Clone, Copy)]
pub struct Limits {
    pub builds: usize,
    pub tests: usize,
    /// The builds in a strip.
    pub marks: usize,
    /// Tests in a ranking by time.
    pub ranked: usize,
    /// Of all platforms together.
    pub metrics: usize,
    pub has_pictures: bool,
}

/// In the order in which they are listed.
const STATES: [(State, &str); 3] = [(State::Failing, "failing"), (State::Flaky, "flaky"), (State::Passing, "passing")];

/// "main, 120 tests: 2 failing, 1 flaky, 117 passing".
pub fn headline(branch: Option<&str>, sections: &[Section]) -> String {
    if sections.is_empty() {
        return "No outcomes have been recorded yet".to_owned();
    }
    let (present, absent): (Vec<&Test>, Vec<&Test>) =
        sections.iter().flat_map(|section| &section.tests).partition(|test| test.history.ran_in_newest_build());
    let number = |state| present.iter().filter(|test| test.standing.state == state).count();
    let tally = numbered(&STATES.map(|(state, word)| (number(state), word)));
    let tally =
        if tally.is_empty() { "no tests".to_owned() } else { format!("{}: {tally}", count(present.len(), "test")) };
    let absent = if absent.is_empty() { String::new() } else { format!("; {} more in earlier builds", absent.len()) };
    format!("{}, {tally}{absent}", clipped(branch.unwrap_or("unknown branch"), 100))
}

/// The worst of each platform's newest build.
pub fn status(sections: &[Section]) -> Option<Status> {
    sections.iter().filter_map(|it| it.builds.last()).map(Build::status).max()
}

/// If the user has chosen tests, those that pass steadily are listed too.
pub fn blocks(sections: &[Section], limits: Limits, has_chosen: bool) -> Vec<Block> {
    let mut blocks = Vec::new();
    for section in sections {
        let prefix = if sections.len() > 1 { format!("{}: ", section.platform) } else { String::new() };
        let mut page = Page { blocks: &mut blocks, section, limits, prefix };
        page.builds();
        page.tests(has_chosen);
        page.flakiest();
        section.slowdowns.iter().for_each(|slowdown| page.slowdown(slowdown));
    }
    blocks
}

struct Page<'a> {
    blocks: &'a mut Vec<Block>,
    section: &'a Section<'a>,
    limits: Limits,
    /// Of each heading.
    prefix: String,
}

fn number(number: usize) -> Cell {
    Cell::Number(number.to_string())
}

/// Its commit, or else its name.
fn commit(build: &outcomes::Build) -> String {
    clipped(&build.commit.as_deref().map_or_else(|| format!("build {}", build.id.build), |it| short(it).to_owned()), 20)
}

impl Page<'_> {
    fn heading(&mut self, heading: &str) {
        self.blocks.push(Block::Heading(format!("{}{heading}", self.prefix)));
    }

    fn say(&mut self, sentence: String) {
        self.blocks.push(Block::Sentence(sentence));
    }

    fn say_left_out(&mut self, all: usize, shown: usize) {
        if all > shown {
            self.say(format!("... and {}; a GLOB chooses which are shown.", count(all - shown, "more test")));
        }
    }

    fn builds(&mut self) {
        let builds = &self.section.builds;
        self.heading("Builds");
        let passed = builds.iter().filter(|build| build.status() == Status::Passed).count();
        let drawn = match self.limits.has_pictures && builds.len() > pictures::MOST_BARS {
            true => format!("drawn are the newest {}, and ", pictures::MOST_BARS),
            false => String::new(),
        };
        let (all, listed) = (count(builds.len(), "build"), self.limits.builds);
        let left_out = if builds.len() > listed { format!("; {drawn}listed are the newest {listed}") } else { drawn };
        self.say(format!("{passed} of {all} passed{left_out}."));
        self.blocks.extend(self.limits.has_pictures.then(|| Block::Picture(pictures::chart(self.section))));
        let row = |it: &Build| {
            let recorded = it.recorded;
            let (name, commit) =
                (text(&recorded.id.build), text(short(recorded.commit.as_deref().unwrap_or_default())));
            let (length, work) = (time(Some(recorded.seconds)), time(Some(recorded.test_seconds)));
            vec![
                name,
                Cell::Status(it.status()),
                commit,
                Cell::Text(it.date()),
                length,
                work,
                number(it.tests),
                number(it.failures),
            ]
        };
        let head = vec!["build", "status", "commit", "when (UTC)", "length", "test time", "tests", "failed"];
        self.blocks.push(table(head, builds.iter().rev().take(listed).map(row).collect()));
    }

    fn tests(&mut self, has_chosen: bool) {
        let (Section { builds, tests, .. }, limits) = (self.section, self.limits);
        let recent = builds.len().min(FLAKY_FOR_BUILDS);
        let is_unsteady = |test: &Test| {
            let has_failed_recently = || test.last_failure().is_some_and(|it| it.0.end > builds.len() - recent);
            test.standing.state != State::Passing || (test.standing.failures > 0 && has_failed_recently())
        };
        let mut tests: Vec<&Test> = tests.iter().filter(|test| has_chosen || is_unsteady(test)).collect();
        if tests.is_empty() {
            let none_failed = format!("No test has failed in the last {}.", count(recent, "build"));
            return self.say(if has_chosen { "No test matches.".to_owned() } else { none_failed });
        }
        // Of those that fail, the one that broke last is the news. Of the others, the one that failed last.
        let state = |test: &Test| STATES.iter().position(|it| it.0 == test.standing.state).unwrap_or(0);
        tests.sort_by_cached_key(|test| {
            let (has_left, since) = (!test.history.ran_in_newest_build(), test.standing.since);
            (
                has_left,
                state(test),
                Reverse(since.map(|it| it.started)),
                Reverse(test.last_failure().map(|it| it.0.end)),
            )
        });
        self.heading(if has_chosen { "Tests" } else { "Tests that are not steadily passing" });
        let shown = builds.len().min(limits.marks);
        let legend = match limits.has_pictures {
            true => "green passed, red failed, amber passed on retry, grey was skipped or not run",
            false => ". passed, F failed, r passed on retry, s was skipped, - was not run",
        };
        self.say(format!("The last {}, the newest on the right: {legend}.", count(shown, "build")));
        let row = |test: &&Test| {
            let marks = &test.marks(shown);
            let strip = match limits.has_pictures {
                true => Cell::Picture(pictures::strip(marks, builds)),
                false => Cell::Text(marks.iter().map(|mark| mark.words().0).collect()),
            };
            let Standing { failures, runs, since, last_passed, .. } = test.standing;
            let (state, failed) =
                (Cell::Text(STATES[state(test)].1.to_owned()), Cell::Number(format!("{failures} of {runs}")));
            let last_passed = last_passed.map(|it| format!(", last passed {}", commit(it))).unwrap_or_default();
            let note = test.last_failure().map(|(places, cause)| match since {
                Some(since) => format!("since {}{last_passed}: {cause}", commit(since)),
                None => format!("last failed in {}: {cause}", builds[places.end - 1].label()),
            });
            let note = clipped(note.unwrap_or_default().trim_end_matches([':', ' ']), 140);
            vec![Cell::Noted(text(test.history.id).text(), note), state, strip, failed]
        };
        let head = vec!["test", "state", "outcomes", "failed"];
        let mut rows: Vec<_> = tests.iter().take(limits.tests).map(row).collect();
        let folded = rows.split_off(if limits.has_pictures { OPEN_TESTS.min(rows.len()) } else { rows.len() });
        self.blocks.push(table(head.clone(), rows));
        if !folded.is_empty() {
            self.blocks.push(Block::Folded(format!("The next {}", folded.len()), Table { head, rows: folded }));
        }
        self.say_left_out(tests.len(), limits.tests);
    }

    fn flakiest(&mut self) {
        let flaky = self.section.tests.iter().filter(|test| test.standing.state == State::Flaky);
        let with_costs = flaky.map(|test| (test.flake_costs(), test.history.id));
        let mut tests: Vec<(f64, usize, &str)> =
            with_costs.map(|(costs, id)| (costs.iter().sum(), costs.len(), id)).collect();
        if tests.is_empty() {
            return;
        }
        tests.sort_by(|a, b| b.0.total_cmp(&a.0));
        self.heading("The flakiest tests, by the time that they cost");
        self.say(
            "A flake costs its failed tries if a retry passed, and else the length of the build that it failed."
                .to_owned(),
        );
        let row = |&(cost, flakes, id): &(f64, usize, &str)| vec![time(Some(cost)), number(flakes), text(id)];
        self.blocks
            .push(table(vec!["cost", "flakes", "test"], tests.iter().take(self.limits.ranked).map(row).collect()));
        self.say_left_out(tests.len(), self.limits.ranked);
    }

    fn slowdown(&mut self, Slowdown { rise, seconds: [before, after], changes }: &Slowdown) {
        let builds = &self.section.builds;
        self.heading(&match rise.is_gradual() {
            true => format!("Slower little by little since {}", builds[0].label()),
            false => format!("Slower from {}", builds[rise.after.start].label()),
        });
        let mut sentence =
            format!("A build's test time went from {} to {}.", show_seconds(*before), show_seconds(*after));
        for (is_new, verb) in [(false, "grew"), (true, "arrived")] {
            let added: Vec<f64> =
                changes.iter().filter(|it| it.before.is_none() == is_new).map(Change::growth).collect();
            if !added.is_empty() {
                sentence +=
                    &format!(" {} {verb}, adding {}.", count(added.len(), "test"), show_seconds(added.iter().sum()));
            }
        }
        self.say(sentence);
        let row = |it: &Change| {
            let before = Cell::Number(it.before.map_or("new".to_owned(), show_seconds));
            vec![Cell::Number(format!("+{}", show_seconds(it.growth()))), before, time(Some(it.after)), text(it.id)]
        };
        let rows = changes.iter().take(self.limits.ranked).map(row).collect();
        self.blocks.extend((!changes.is_empty()).then(|| table(vec!["added", "before", "after", "test"], rows)));
        self.say_left_out(changes.len(), self.limits.ranked);
    }
}
