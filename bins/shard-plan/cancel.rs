//! `shard-plan cancel`.

use std::path::PathBuf;

use argh::{ArgsInfo, FromArgs};
use common::names::Name;
use common::{Error, Exit, Result, settings};
use plan::config;
use results::journal::Cancellation;
use store::builds::BuildDir;

/// Stop the build's running shards, and keep the others from starting.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "cancel")]
pub struct Args {
    /// only this platform
    #[argh(option, arg_name = "P")]
    platform: Option<Name>,
    /// why, for logs and the report
    #[argh(option, arg_name = "TEXT")]
    reason: Option<String>,
    /// cancel nothing, but exit 80 if the build or the platform is cancelled
    #[argh(switch)]
    check: bool,
    /// say what would be cancelled, and change nothing
    #[argh(switch)]
    dry_run: bool,
    /// the build's directory
    #[argh(option, arg_name = "DIR")]
    build_dir: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<Exit> {
    let build = BuildDir::current(args.build_dir)?;
    build.count_attempt()?;
    if args.check {
        return store::builds::start::refuse_if_cancelled(&build, args.platform.as_deref()).map(|()| Exit::Done);
    }
    let _in_use = build.hold()?;
    // A build may be cancelled before it has a plan.
    let plans = build.plans()?;
    let known = config::distinct(plans.iter().flat_map(|plan| &plan.platforms).map(|name| &**name));
    if let Some(platform) =
        args.platform.as_ref().filter(|platform| !known.is_empty() && !known.contains(&&***platform))
    {
        return Err(
            Error::usage(format!("the plan has no platform {platform}")).hint(config::suggest(platform, &known))
        );
    }
    let what = args.platform.as_ref().map_or("the build".to_owned(), |it| format!("the platform {it}"));
    if args.dry_run {
        return common::output::say(&format!("would cancel {what} in {:?}", build.path())).map(|()| Exit::Done);
    }
    build.create()?;
    // Somebody at a terminal has no attempt of their own, and means the one that is running.
    let attempt = build.highest_attempt()?.max(settings::attempt()?);
    let mut reason = args.reason.unwrap_or_else(|| format!("`shard-plan cancel` was run on {}", sys::host::name()));
    common::secrets::here().hide(&mut reason);
    build.cancel(&Cancellation {
        id: sys::host::random_id(),
        platform: args.platform,
        reason,
        cause: None,
        attempt,
    })?;
    log::info!(
        "cancelled {what}{}",
        if build.is_local() { ", on this machine only: there is no shared root and known build" } else { "" }
    );
    Ok(Exit::Done)
}
