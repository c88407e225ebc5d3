//! While `run --all` runs on a terminal, a line now and then on how far it has come.
//!
//! They are whole lines, and no bar: the shards write to the same terminal.

use std::io::IsTerminal;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use common::Result;
use plan::{Plan, Stage};
use results::outlook::{Counts, Outlook};
use results::verdict;
use store::builds::{BuildDir, BuildView};

const FIRST_AFTER: Duration = Duration::from_secs(1);
const LOOK_EVERY: Duration = Duration::from_secs(3);
/// When nothing has changed.
const REPEAT_EVERY: Duration = Duration::from_secs(60);
const MOST_NAMED: usize = 3;

/// Goes on until `ended` is disconnected.
pub fn show(build: &BuildDir, plans: &[Plan], stages: &[(&Plan, &Stage)], ended: &Receiver<()>) {
    if !std::io::stderr().is_terminal() || !log::log_enabled!(log::Level::Info) {
        return;
    }
    let ours = plan::config::places_by_name(stages.iter().map(|(_, stage)| &stage.recipe));
    let (mut view, mut pause) = (BuildView::new(build, plans.to_vec()), FIRST_AFTER);
    let (mut last, mut repeat_at) = (None, Instant::now());
    while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        let began = Instant::now();
        match look(build, &mut view, &|stage| ours.contains_key(stage)) {
            Ok((state, seconds_left)) if last.as_ref() != Some(&state) || began >= repeat_at => {
                log::info!("{}{}", state.0.describe(Some(seconds_left)), state.1);
                (last, repeat_at) = (Some(state), began + REPEAT_EVERY);
            }
            Ok(_) => {}
            Err(why) => log::debug!("{why}"),
        }
        pause = LOOK_EVERY.max(began.elapsed() * 20);
    }
}

/// The counts and what runs, in words; and the seconds left.
fn look(build: &BuildDir, view: &mut BuildView, is_ours: &dyn Fn(&str) -> bool) -> Result<((Counts, String), f64)> {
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
    Ok(((Counts::of_build(&verdict), running), outlook.seconds_left.unwrap_or_default().max(in_turns)))
}
