//! `timing-merge report`: a build or some reports become one [`Summary`], which each format then shows.

mod attachments;
mod causes;
mod changes;
mod forge;
mod leads;
mod logs;
mod metrics;
mod of_build;
mod of_files;
mod save;
mod summary;
mod suspects;
mod timeline;
pub mod view;

use std::path::PathBuf;

use argh::{ArgsInfo, FromArgs};
use common::names::Name;
use common::terminal::{self, Colour};
use common::{Error, Exit, Result, checkout, output, settings};
use history::precedents::Precedents;
use history::times::DEFAULT_SECTION;
use reports::Format;
use results::verdict::{self, Status, Verdict};
use store::builds::BuildDir;
use store::metrics::{Subject, Yardsticks};

use crate::place;
use summary::Summary;

/// Give one verdict on this build, or on the reports given. Exit 1 if a test failed or never ran.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "report")]
pub struct Args {
    /// text (default), json, markdown, html, junit, or svg for the timeline alone
    #[argh(option, default = "Format::Text")]
    format: Format,
    /// judge only this platform
    #[argh(option, arg_name = "P")]
    platform: Option<Name>,
    /// succeed if the build's plan leaves that platform out
    #[argh(switch)]
    if_planned: bool,
    /// also write junit.xml, report.html, report.md and the files that the page links to into this directory
    #[argh(option, arg_name = "DIR")]
    save: Option<PathBuf>,
    /// compare with the outcomes in this file, not with the root's
    #[argh(option, arg_name = "FILE")]
    outcomes: Option<PathBuf>,
    /// the build's directory
    #[argh(option, arg_name = "DIR")]
    build_dir: Option<PathBuf>,
    /// JUnit files or directories of them, and tools' reports of metrics
    #[argh(positional, arg_name = "REPORT")]
    reports: Vec<PathBuf>,
}

pub fn run(args: Args) -> Result<Exit> {
    let mut summary = Summary::new(args.format == Format::Junit || args.save.is_some());
    let has_page = args.format == Format::Html || args.save.is_some();
    summary.commit_pages = has_page.then(forge::commit_pages).flatten();
    // A saved report copies files from the build.
    let _held;
    if args.reports.is_empty() {
        let build = BuildDir::current(args.build_dir)?;
        build.read_restored_history();
        // Whoever may only read the storage still gets a verdict.
        _held = build.hold().inspect_err(|why| log::debug!("{why}"));
        let facts = build.facts_to_show(build.plans_to_judge()?, |_| true)?;
        let mut verdict = verdict::judge(&facts)?;
        if let Some(platform) = &args.platform {
            match narrow(&mut verdict, platform) {
                Err(_) if args.if_planned => {
                    log::info!("the platform {platform} is not part of this build");
                    return Ok(Exit::Done);
                }
                narrowed => narrowed?,
            }
        }
        let record = facts.plans.first().map(|plan| store::outcomes::load(args.outcomes.as_deref(), &plan.history));
        let failed = of_build::fill(&mut summary, &facts, &verdict, &record.unwrap_or_default());
        summary.is_at_desk = settings::is_at_desk();
        // At a desk, people go on editing while the tests run.
        summary.is_edited = summary.is_edited
            || (summary.is_at_desk
                && (checkout::has_edits_besides(&[]) && summary.commit.is_some()
                    || has_read_new_files(&build, &facts)));
        suspects::add(&mut summary.failures.all, &failed, &build, &facts);
        if has_page {
            attachments::of_build(&mut summary, &build, &verdict, &failed);
        }
        if has_page || args.format == Format::Svg {
            summary.timeline = Some(timeline::of(&facts, &verdict));
        }
    } else if args.format == Format::Svg {
        return Err(Error::usage("only a build has a timeline, so --format svg takes no REPORT"));
    } else {
        let (mut files, platform) =
            (place::report_files(&args.reports)?, args.platform.as_deref().unwrap_or(DEFAULT_SECTION));
        // A verdict on reports needs no configuration, so a fault in it is no obstacle.
        let config = place::configuration().inspect_err(|why| log::debug!("{why}")).unwrap_or_default();
        let record = store::outcomes::load(args.outcomes.as_deref(), &store::history::name(config.name.as_deref()));
        let precedents = Precedents::new(
            &record,
            config.trunk.as_deref(),
            platform,
            checkout::revision(),
            settings::build().as_ref(),
        );
        let (rules, id) = (place::metric_rules()?, settings::build());
        let mut measured = crate::metrics::OfReports::take(&mut files, platform, &rules);
        of_files::fill(&mut summary, &files, platform, &precedents, &mut measured)?;
        let build =
            Subject { id: id.as_ref(), revision: checkout::revision(), trunk: config.trunk.as_deref(), rules: &rules };
        let name = store::history::name(config.name.as_deref());
        of_files::add_metrics(&mut summary, &measured.finish()?, || {
            Yardsticks::load(args.outcomes.as_deref(), &name, build).of(platform, |_| true)
        });
        if has_page {
            attachments::of_files(&mut summary);
        }
    }
    match args.format {
        Format::Text => say_in_colour(&view::text(&summary), summary.status()),
        Format::Json => output::json(&view::json(&summary)),
        Format::Markdown => output::say(&view::markdown(&summary)),
        Format::Html => output::say(&view::html(&summary, false)),
        Format::Junit => output::write(|out| view::junit(&summary, out)),
        Format::Svg => output::say(&summary.timeline.as_ref().map(view::svg).unwrap_or_default()),
    }?;
    args.save.map_or(Ok(()), |dir| save::into(&dir, &mut summary))?;
    Ok(if summary.status() == Status::Passed { Exit::Done } else { Exit::No })
}

/// A file that was never added is an edit too, if a test has read it. What tests and tools leave behind is none.
fn has_read_new_files(build: &BuildDir, facts: &verdict::Facts) -> bool {
    let mut new = checkout::untracked();
    new.retain(|name| !name.ends_with(".pyc"));
    !new.is_empty() && reuse::hindsight::Hindsight::of(build, facts).has_read(|name| new.contains(name))
}

/// On a terminal, the verdict with which `text` begins has its colour.
fn say_in_colour(text: &str, status: Status) -> Result<()> {
    let (verdict, rest) = text.split_at(text.find(':').unwrap_or(0));
    let colour = if status == Status::Passed { Colour::Green } else { Colour::Red };
    output::print(&terminal::paint(&std::io::stdout(), colour, verdict)).and_then(|()| output::say(rest))
}

/// Leaves only `platform` in the verdict.
pub fn narrow(verdict: &mut Verdict, platform: &Name) -> Result<()> {
    let known: Vec<&str> = verdict.platforms.iter().map(|it| &**it.name).collect();
    if !known.contains(&&**platform) {
        return Err(Error::usage(format!("this build has no platform {platform}"))
            .hint(plan::config::suggest(platform, &known)));
    }
    verdict.platforms.retain(|it| it.name == platform);
    verdict.shards.retain(|shard| shard.recipe.platform == *platform);
    verdict.metrics.retain(|task| task.measured.platform == **platform);
    verdict.reusing.retain(|(plan, _)| plan.platform == *platform);
    verdict.cancellations.retain(|it| it.platform.as_ref().is_none_or(|own| own == platform));
    Ok(())
}
