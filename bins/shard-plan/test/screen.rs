//! What `test` shows while it runs: a line of progress and each failure. What the runners print goes to files.

use std::collections::HashSet;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use common::terminal::{self, Colour, LiveLine};
use common::{IoContext, Result, escape};
use results::outlook;
use results::verdict::{ShardVerdict, Verdict};

use crate::run_all::Audience;
use crate::run_progress::Follower;

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// More would push the first ones off the screen. The report has them all.
const MOST_FAILURES: usize = 10;
const LONGEST_CAUSE: usize = 160;
const MOST_LINES: usize = 20;
const OUR_WARNING: &str = "shard-plan: warning: ";

pub struct Screen<'a> {
    follower: Follower<'a>,
    is_verbose: bool,
}

impl Audience for Screen<'_> {
    fn follow(&self, ended: &Receiver<()>) {
        let is_live = terminal::is_live(&io::stderr()) && !self.is_verbose;
        let (mut line, mut told) = (LiveLine::default(), HashSet::new());
        self.follower.follow(ended, [LOOK_EVERY; 2], &mut |verdict, state, seconds_left| {
            // What a signal has cut short is no failure.
            for (id, cause) in failures(verdict).filter(|_| sys::signal::received().is_none()) {
                if told.len() < MOST_FAILURES && told.insert(id.to_owned()) {
                    line.wipe();
                    let words = escape::log(&format!(" {id}: {:.LONGEST_CAUSE$}", cause()));
                    let _ = writeln!(io::stderr(), "{}{words}", terminal::paint(&io::stderr(), Colour::Red, "FAIL"));
                }
            }
            if is_live {
                line.draw(&state.describe(seconds_left));
            }
        });
    }

    fn output_of(&self, shard: &str) -> Result<Option<File>> {
        let path = self.path_of_output(shard);
        let file = match self.is_verbose {
            true => io::stderr().as_fd().try_clone_to_owned().map(File::from),
            // No secret is taken out of it.
            false => OpenOptions::new().append(true).create(true).mode(0o600).open(&path),
        };
        file.map(Some).on("create", &path)
    }
}

impl<'a> Screen<'a> {
    pub fn new(follower: Follower<'a>, is_verbose: bool) -> Self {
        Self { follower, is_verbose }
    }

    fn path_of_output(&self, shard: &str) -> PathBuf {
        self.follower.build.path().join(format!("{shard}.output"))
    }

    /// What no report has: the shards' warnings, and all that was said by one that could not begin.
    pub fn tell_of_trouble(&self) {
        let mut told = Vec::new();
        for shard in self.follower.stages.iter().flat_map(|(_, stage)| &stage.shards) {
            let Ok(file) = File::open(self.path_of_output(&shard.name)) else { continue };
            let has_begun = self.follower.build.records_of(&shard.name).is_ok_and(|runs| !runs.is_empty());
            let mut is_in_warning = false;
            for line in BufReader::new(file).split(b'\n').map_while(io::Result::ok) {
                let line = String::from_utf8_lossy(&line);
                is_in_warning = line.starts_with(OUR_WARNING) || (is_in_warning && line.starts_with("  "));
                if (is_in_warning || !has_begun) && told.len() < MOST_LINES && !told.iter().any(|it| *it == line) {
                    told.push(line.into_owned());
                }
            }
        }
        told.iter().for_each(|line| drop(writeln!(io::stderr(), "{}", escape::log(line))));
    }
}

type Cause<'a> = Box<dyn Fn() -> String + 'a>;

/// Each test or shard that has failed, with what gives its cause.
fn failures<'a>(verdict: &'a Verdict) -> impl Iterator<Item = (&'a str, Cause<'a>)> {
    let with_cause = |id: &'a str, message: &'a str, detail: &'a str| {
        let cause = move || {
            let first = reports::cause::explain(id, message, detail).lines.into_iter().next();
            Vec::from_iter(first.as_deref().unwrap_or(message).split_whitespace()).join(" ")
        };
        (id, Box::new(cause) as Cause)
    };
    verdict.shards.iter().flat_map(move |shard: &'a ShardVerdict| {
        let tests = outlook::failures(shard).map(move |it| with_cause(&it.planned.id, it.message, it.detail));
        let problems = shard.problems.iter().map(|it| it.split_once('\n').unwrap_or((it, "")));
        tests.chain(problems.map(move |(message, detail)| with_cause(&shard.recipe.name, message, detail)))
    })
}
