//! `timing-merge show`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;

use argh::{ArgsInfo, FromArgs};
use common::{Error, Exit, Result, escape, output, units};
use history::times::{DEFAULT_SECTION, History};
use plan::glob::Globs;

use crate::place;

/// Print the estimates, the longest first.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "show")]
pub struct Args {
    /// read this history or report, and not the history under the root
    #[argh(option, arg_name = "FILE")]
    timings: Option<PathBuf>,
    /// whose history under the root (default: the configuration's name, else the job's)
    #[argh(option)]
    name: Option<String>,
    /// the estimates that this platform is planned with
    #[argh(option, arg_name = "P")]
    platform: Option<String>,
    /// print an object from ids to seconds, as pytest-split reads it
    #[argh(switch)]
    json: bool,
    /// only the ids that match, such as 'tests/end2end/*'
    #[argh(positional, arg_name = "GLOB")]
    glob: Option<String>,
}

struct Row<'a> {
    id: &'a str,
    micros: u64,
    section: &'a str,
}

pub fn run(args: Args) -> Result<Exit> {
    let place = place::history(args.timings.as_deref(), args.name.as_deref())?;
    let history = place.load()?;
    if history.is_empty() {
        log::warn!("there are no timings in {:?} yet", place.path());
    }
    let mut rows = rows(&history, args.platform.as_deref());
    if let Some(glob) = &args.glob {
        keep_matching(&mut rows, glob)?;
    }
    if args.json {
        // A step's time is no test's.
        rows.retain(|row| args.platform.is_some() || !row.section.contains('/'));
        let first_wins = rows.iter().rev().map(|row| (row.id, plan::seconds(row.micros)));
        output::json(&first_wins.collect::<BTreeMap<_, _>>())?;
    } else {
        print_table(rows)?;
    }
    Ok(Exit::Done)
}

/// Those of the section that counts most come first.
fn rows<'a>(history: &'a History, platform: Option<&str>) -> Vec<Row<'a>> {
    let mut sections: Vec<_> = history.sections().collect();
    sections.sort_by_key(|&(name, _)| name != DEFAULT_SECTION);
    let sections = platform.map_or(sections, |platform| history.fallbacks(platform));
    let mut rows: Vec<Row> = sections
        .into_iter()
        .flat_map(|(section, times)| times.estimates().map(move |(id, micros)| Row { id, micros, section }))
        .collect();
    if platform.is_some() {
        rows.sort_by_key(|row| row.id);
        rows.dedup_by_key(|row| row.id);
    }
    rows
}

/// An id is also its own pattern, although its brackets would mean something else in a glob.
fn keep_matching(rows: &mut Vec<Row>, glob: &str) -> Result<()> {
    if rows.iter().any(|row| row.id == glob) {
        rows.retain(|row| row.id == glob);
    } else {
        let pattern = Globs::for_names(&[glob]).map_err(Error::usage)?;
        rows.retain(|row| pattern.is_match(row.id));
    }
    Ok(())
}

fn print_table(mut rows: Vec<Row>) -> Result<()> {
    rows.sort_by_key(|row| (Reverse(row.micros), row.id));
    let has_platforms = rows.iter().any(|row| row.section != DEFAULT_SECTION);
    let width = rows.iter().map(|row| row.section.len()).max().unwrap_or(0);
    output::write(|out| {
        for Row { id, micros, section } in &rows {
            let section = if has_platforms { format!("{section:width$}  ") } else { String::new() };
            let line = format!("{:>7}  {section}{id}", units::show_seconds(plan::seconds(*micros)));
            writeln!(out, "{}", escape::log(&line))?;
        }
        Ok(())
    })
}
