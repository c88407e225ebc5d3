//! `timing-merge history`: the record of one branch, as an [`overview`] of each platform; and the trunk's [`metrics`].

mod metric_chart;
mod metric_story;
mod metrics;
mod metrics_page;
mod overview;
mod page;
mod pictures;
mod slowdown;
mod trend;

use std::io::{self, Write};
use std::path::PathBuf;

use argh::{ArgsInfo, FromArgs};
use common::names::suggest;
use common::revision::Revision;
use common::{Error, Exit, Result, escape, output};
use history::metrics::Series;
use history::outcomes::{self, Branch, Outcomes, Timeline};
use plan::glob::Globs;
use serde_json::json;
use store::metrics::Record;

use crate::place;
use crate::report::view::{html, markdown, text};
use metrics::Metrics;
use overview::Section;
use page::Limits;

/// Show a branch's builds: which tests fail and since when, which are flaky, what made it slower, and how metrics moved.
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

const TEXT_LIMITS: Limits = Limits { builds: 10, tests: 30, marks: 30, ranked: 10, metrics: 30, has_pictures: false };
const HTML_LIMITS: Limits = Limits { builds: 5, tests: 100, marks: 50, ranked: 10, metrics: 100, has_pictures: true };

pub fn run(args: Args) -> Result<Exit> {
    let place = place::outcomes(args.outcomes.as_deref(), args.name.as_deref())?;
    let record = place.load()?;
    let (measured, unread) = match metrics_of_branch(&record, &args) {
        Ok(measured) => (measured, None),
        Err(why) if matches!(why.exit, Exit::Signal(_)) => return Err(why),
        Err(why) => (Record::default(), Some(why.message)),
    };
    let series = &measured.index.series;
    let is_on_platform =
        |it: &Series| args.platform.as_ref().is_none_or(|own| own.split('/').next() == Some(&it.platform));
    let timelines = match timelines(&record, &args) {
        // A step has metrics, and no outcomes.
        Err(_) if series.iter().any(is_on_platform) => Vec::new(),
        found => found?,
    };
    if timelines.is_empty() && !series.iter().any(is_on_platform) {
        if let Some(platform) = args.platform.as_ref().filter(|_| !series.is_empty()) {
            let known = plan::config::distinct(series.iter().map(|it| &*it.platform));
            let message = format!("the branch has no metrics on the platform {platform:?}");
            return Err(Error::not_found(message).hint(suggest(platform, &known)));
        }
        log::warn!("there are no outcomes in {:?} yet; `timing-merge update` records them in each build", place.path());
    }
    // An id is also its own pattern, although its brackets would mean something else in a glob.
    let is_an_id = |id: &&str| timelines.iter().any(|it| it.test(id).is_some()) || series.iter().any(|it| it.id == *id);
    let id = args.glob.as_deref().filter(is_an_id);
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
    let mut metrics = Metrics::read(&measured, |it| is_on_platform(it) && is_chosen(&it.id));
    metrics.unread = unread.or(metrics.unread).map(|why| format!("Metrics are missing, since {why}"));
    metrics.unread.iter().for_each(|why| log::warn!("{why}"));
    let has_tests = sections.iter().any(|it| !it.tests.is_empty());
    if let Some(glob) = args.glob.as_ref().filter(|_| !has_tests && metrics.all.is_empty()) {
        log::warn!("no test matches {glob:?}");
    }
    if let Format::Json = args.format {
        return output::write(|out| write_json(&sections, &metrics, out)).map(|()| Exit::Done);
    }
    let sections = if has_tests || metrics.all.is_empty() { &sections[..] } else { &[] };
    let branch = timelines.first().and_then(|it| it.branch.name.as_deref());
    output::say(&for_people(&args, branch, sections, &metrics)).map(|()| Exit::Done)
}

fn for_people(args: &Args, branch: Option<&str>, sections: &[Section], metrics: &Metrics) -> String {
    let stories = metric_story::stories(metrics);
    let headline = match (sections, &stories[..]) {
        (_, []) => page::headline(branch, sections),
        ([], _) => format!("The trunk, {}", metrics_page::tally(&stories)),
        _ => format!("{}; {}", page::headline(branch, sections), metrics_page::tally(&stories)),
    };
    let limits = if let Format::Html = args.format { HTML_LIMITS } else { TEXT_LIMITS };
    let mut blocks = page::blocks(sections, limits, args.glob.is_some());
    blocks.extend(metrics_page::blocks(&stories, metrics.unread.as_deref(), limits, args.glob.is_some()));
    match args.format {
        Format::Html => html::document(page::status(sections), &headline, blocks),
        Format::Markdown => {
            let parts: Vec<String> = blocks.iter().filter_map(markdown::block).collect();
            format!("## {}\n\n{}", escape::markdown(&headline), parts.join("\n\n"))
        }
        Format::Text | Format::Json => text::document(&headline, blocks),
    }
}

/// Only the trunk has any.
fn metrics_of_branch(outcomes: &Outcomes, args: &Args) -> Result<Record> {
    let is_trunk = |name: &String| {
        let was_trunk = outcomes.branches().any(|(branch, _, was)| was && branch.name.as_ref() == Some(name));
        let revision = Revision { branch: Some(name.clone()), ..Revision::default() };
        was_trunk || Branch::of(&revision).is_trunk(place::configuration().ok().and_then(|it| it.trunk).as_deref())
    };
    if args.branch.as_ref().is_none_or(is_trunk) {
        place::metrics(args.outcomes.as_deref(), args.name.as_deref())?.load()
    } else {
        Ok(Record::default())
    }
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

fn write_json(sections: &[Section], metrics: &Metrics, out: &mut dyn Write) -> io::Result<()> {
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
    write!(out, r#"{{"tests":{},"builds":{},"metrics":"#, output::json_line(&tests), output::json_line(&builds))?;
    metrics.write_json(out)?;
    writeln!(out, "}}")
}
