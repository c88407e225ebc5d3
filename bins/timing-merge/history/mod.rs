//! `timing-merge history`: the record of one branch, as an [`overview`] of each platform.

mod overview;
mod page;
mod pictures;
mod slowdown;

use std::path::PathBuf;

use argh::{ArgsInfo, FromArgs};
use common::names::suggest;
use common::{Error, Exit, Result, escape, output};
use history::outcomes::{self, Branch, Outcomes, Timeline};
use plan::glob::Globs;
use serde_json::{Value, json};

use crate::place;
use crate::report::view::{html, markdown, text};
use overview::Section;
use page::Limits;

/// Show a branch's builds: which tests fail and since when, which are flaky, and what made it slower.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "history")]
pub struct Args {
    /// the branch (default: the trunk)
    #[argh(option, arg_name = "B")]
    branch: Option<String>,
    /// only this platform
    #[argh(option, arg_name = "P")]
    platform: Option<String>,
    /// text (default), json, markdown or html
    #[argh(option, default = "Format::Text", from_str_fn(format))]
    format: Format,
    /// read this record, and not the one under the root
    #[argh(option, arg_name = "FILE")]
    outcomes: Option<PathBuf>,
    /// whose record under the root (default: the configuration's name, else the job's)
    #[argh(option)]
    name: Option<String>,
    /// only the ids that match, such as 'tests/end2end/*'
    #[argh(positional, arg_name = "GLOB")]
    glob: Option<String>,
}

#[derive(Clone, Copy)]
enum Format {
    Text,
    Json,
    Markdown,
    Html,
}

fn format(text: &str) -> Result<Format, String> {
    let choices =
        [("text", Format::Text), ("json", Format::Json), ("markdown", Format::Markdown), ("html", Format::Html)];
    common::names::choose(text, &choices)
}

const TEXT_LIMITS: Limits = Limits { builds: 10, tests: 30, marks: 30, ranked: 10, has_pictures: false };
const HTML_LIMITS: Limits = Limits { builds: 5, tests: 100, marks: 50, ranked: 10, has_pictures: true };

pub fn run(args: Args) -> Result<Exit> {
    let place = place::outcomes(args.outcomes.as_deref(), args.name.as_deref())?;
    let record = place.load()?;
    if record.is_empty() {
        log::warn!("there are no outcomes in {:?} yet; `timing-merge update` records them in each build", place.path());
    }
    let timelines = timelines(&record, &args)?;
    // An id is also its own pattern, although its brackets would mean something else in a glob.
    let id = args.glob.as_deref().filter(|id| timelines.iter().any(|it| it.test(id).is_some()));
    let glob = args.glob.as_ref().filter(|_| id.is_none());
    let glob = glob.map(|it| Globs::for_names(&[it])).transpose().map_err(Error::usage)?;
    let is_chosen = |test: &str| id.is_none_or(|id| id == test) && glob.as_ref().is_none_or(|it| it.is_match(test));
    let mut sections = Vec::new();
    for timeline in &timelines {
        let is_its_trunk = |&(branch, section, is_trunk): &(&Branch, &str, bool)| {
            is_trunk && section == timeline.section && branch != timeline.branch
        };
        let trunk = record.branches().find(is_its_trunk).and_then(|it| record.timeline(it.0, it.1));
        sections.push(Section::of(timeline, trunk.as_ref(), is_chosen));
    }
    if let Some(glob) = args.glob.as_ref().filter(|_| sections.iter().all(|it| it.tests.is_empty())) {
        log::warn!("no test matches {glob:?}");
    }
    let headline = page::headline(timelines.first().and_then(|it| it.branch.name.as_deref()), &sections);
    let blocks = |limits| page::blocks(&sections, limits, args.glob.is_some());
    match args.format {
        Format::Json => output::json(&json(&sections)),
        Format::Text => output::say(&text::document(&headline, blocks(TEXT_LIMITS))),
        Format::Html => output::say(&html::document(page::status(&sections), &headline, blocks(HTML_LIMITS))),
        Format::Markdown => {
            let parts: Vec<String> = blocks(TEXT_LIMITS).iter().filter_map(markdown::block).collect();
            output::say(&format!("## {}\n\n{}", escape::markdown(&headline), parts.join("\n\n")))
        }
    }?;
    Ok(Exit::Done)
}

/// One for each platform of the branch that was asked for.
fn timelines<'a>(record: &'a Outcomes, args: &Args) -> Result<Vec<Timeline<'a>>> {
    let Some(branch) = branch(record, args.branch.as_deref())? else { return Ok(Vec::new()) };
    let mut sections: Vec<&str> = record.branches().filter(|it| it.0 == branch).map(|it| it.1).collect();
    sections.sort_unstable();
    if let Some(platform) = &args.platform {
        let known = sections.clone();
        sections.retain(|section| section == platform || section.split('/').next() == Some(platform));
        if sections.is_empty() {
            let message = format!("the branch has no outcomes on the platform {platform:?}");
            return Err(Error::not_found(message).hint(suggest(platform, &known)));
        }
    }
    Ok(sections.into_iter().filter_map(|section| record.timeline(branch, section)).collect())
}

/// `None` if the record is empty. The trunk is what the updates took for it, so no checkout is needed.
fn branch<'a>(record: &'a Outcomes, name: Option<&str>) -> Result<Option<&'a Branch>> {
    let is_wanted = |&(branch, _, was_trunk): &(&Branch, &str, bool)| match name {
        Some(name) => branch.name.as_deref().unwrap_or_default() == name,
        None => was_trunk,
    };
    let newest = |&(branch, section, was_trunk): &(&Branch, &str, bool)| {
        (was_trunk, record.timeline(branch, section).and_then(|it| Some(it.builds.last()?.started)))
    };
    let found = record.branches().filter(is_wanted).max_by_key(newest).map(|it| it.0);
    if found.is_some() || record.is_empty() {
        return Ok(found);
    }
    let mut known: Vec<&str> = record.branches().map(|it| it.0.name.as_deref().unwrap_or("''")).collect();
    known.sort_unstable();
    known.dedup();
    Err(match name {
        Some(name) => {
            Error::not_found(format!("there are no outcomes of the branch {name:?}")).hint(suggest(name, &known))
        }
        None => Error::not_found("there are no outcomes of the trunk").hint(format!(
            "if it is not main or master, set `trunk` in the configuration; or give --branch one of:{}",
            output::some(&known, 10)
        )),
    })
}

fn json(sections: &[Section]) -> Value {
    let (mut tests, mut builds) = (Vec::new(), Vec::new());
    let commit = |build: Option<&outcomes::Build>| build.and_then(|it| it.commit.clone());
    for section in sections {
        tests.extend(section.tests.iter().map(|overview::Test { history, standing: it }| {
            json!({"id": history.id, "platform": section.platform, "state": it.state, "runs": it.runs,
                   "failures": it.failures, "since": commit(it.since), "last_passed": commit(it.last_passed)})
        }));
        builds.extend(section.builds.iter().map(|build| {
            let it = build.recorded;
            json!({"job": it.id.job, "build": it.id.build, "platform": section.platform, "commit": it.commit,
                   "status": build.status().to_string(), "started": it.started, "seconds": it.seconds,
                   "test_seconds": it.test_seconds, "tests": build.tests, "failed": build.failures})
        }));
    }
    json!({"tests": tests, "builds": builds})
}
