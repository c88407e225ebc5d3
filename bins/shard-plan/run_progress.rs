//! How far the shards that run on this machine have come.

use std::io::IsTerminal;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use common::Result;
use plan::{Plan, Stage};
use results::outlook::{Counts, Outlook};
use results::verdict::{self, Verdict};
use store::builds::{BuildDir, BuildView};

use crate::run_all::Audience;

const FIRST_AFTER: Duration = Duration::from_secs(1);
const LOOK_EVERY: Duration = Duration::from_secs(3);
/// When nothing has changed.
const REPEAT_EVERY: Duration = Duration::from_secs(60);
const MOST_NAMED: usize = 3;

pub struct Follower<'a> {
    pub build: &'a BuildDir,
    pub plans: &'a [Plan],
    pub stages: &'a [(&'a Plan, &'a Stage)],
}

#[derive(PartialEq)]
pub struct State {
    counts: Counts,
    /// The end of a sentence that names what runs.
    running: String,
}

impl State {
    pub fn describe(&self, seconds_left: f64) -> String {
        self.counts.describe(Some(seconds_left)) + &self.running
    }
}

impl Follower<'_> {
    /// Looks after `pauses[0]`, and then every `pauses[1]` until `ended` is disconnected. `show` also gets the seconds left.
    pub fn follow(&self, ended: &Receiver<()>, pauses: [Duration; 2], show: &mut dyn FnMut(&Verdict, State, f64)) {
        let ours = plan::config::places_by_name(self.stages.iter().map(|(_, stage)| &stage.recipe));
        let (mut view, mut pause) = (None, pauses[0]);
        while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            let (began, view) =
                (Instant::now(), view.get_or_insert_with(|| BuildView::new(self.build, self.plans.to_vec())));
            look(self.build, view, &|stage| ours.contains_key(stage), show).unwrap_or_else(|why| log::debug!("{why}"));
            pause = pauses[1].max(began.elapsed() * 20);
        }
    }
}

/// For `run --all` on a terminal: whole lines now and then, and no bar, since the shards write to the same terminal.
pub struct ProgressLines<'a>(pub Follower<'a>);

impl Audience for ProgressLines<'_> {
    fn follow(&self, ended: &Receiver<()>) {
        if !std::io::stderr().is_terminal() || !log::log_enabled!(log::Level::Info) {
            return;
        }
        let (mut last, mut repeat_at) = (None, Instant::now());
        self.0.follow(ended, [FIRST_AFTER, LOOK_EVERY], &mut |_, state, seconds_left| {
            if last.as_ref() != Some(&state) || Instant::now() >= repeat_at {
                log::info!("{}", state.describe(seconds_left));
                (last, repeat_at) = (Some(state), Instant::now() + REPEAT_EVERY);
            }
        });
    }
}

fn look(
    build: &BuildDir,
    view: &mut BuildView,
    is_ours: &dyn Fn(&str) -> bool,
    show: &mut dyn FnMut(&Verdict, State, f64),
) -> Result<()> {
    view.refresh_with_leases(is_ours)?;
    let mut verdict = verdict::judge(view.facts())?;
    verdict.shards.retain(|shard| is_ours(&shard.recipe.name));
    verdict.reusing.retain(|(_, stage)| is_ours(&stage.recipe.name));
    let ages = BuildDir::ages_of_open_runs(view.facts(), sys::clock::server_now(build.path()).ok());
    let outlook = Outlook::of(&verdict.shards, &ages);
    let live: Vec<_> = verdict.shards.iter().filter(|it| !it.open_runs.is_empty() && !it.is_dead()).collect();
    // The shards take turns on this machine.
    let in_turns = outlook.shards.iter().flatten().sum::<f64>() / live.len().max(1) as f64;
    let mut names = Vec::new();
    for shard in live {
        let tests = shard.running();
        names.extend(if tests.is_empty() { vec![shard.name] } else { tests });
    }
    let running = match names.len() {
        0 => String::new(),
        1..=MOST_NAMED => format!("; running {}", names.join(", ")),
        all => format!("; running {} and {} more", names[..MOST_NAMED].join(", "), all - MOST_NAMED),
    };
    let state = State { counts: Counts::of_build(&verdict), running };
    show(&verdict, state, outlook.seconds_left.unwrap_or_default().max(in_turns));
    Ok(())
}
