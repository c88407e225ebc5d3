//! `timing-merge status`: the root's builds that have not ended.

mod listing;
mod text;

use argh::{ArgsInfo, FromArgs};
use common::settings::compare_numbered;
use common::{Exit, Result, output};
use store::builds::unended::{self, Unended};
use store::{Root, desk};

use listing::Listing;

/// Show the root's builds that have not ended: their progress, failures and expected end, and what runs where.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "status")]
pub struct Args {
    /// print JSON
    #[argh(switch)]
    json: bool,
}

pub fn run(args: Args) -> Result<Exit> {
    let root = Root::open()?;
    let mut found = unended::find(&root)?;
    // `shard-plan test` records in the user's own root.
    let own = Root::existing_local().filter(|own| own.path() != root.path());
    found.extend(own.and_then(|own| unended::find(&own).ok()).into_iter().flatten().filter(|it| desk::is_its(&it.id)));
    found.sort_by(|Unended { id: a, .. }, Unended { id: b, .. }| {
        let is_numbered = |build: &str| compare_numbered(build, build).is_some();
        let by_build = compare_numbered(&a.build, &b.build).unwrap_or_else(|| a.build.cmp(&b.build));
        (&a.job, is_numbered(&a.build)).cmp(&(&b.job, is_numbered(&b.build))).then(by_build)
    });
    // Whoever may not write cannot ask the server's clock.
    let now = sys::clock::server_now(root.path()).ok();
    let builds = found.iter().map(|it| listing::build(it, now)).collect::<Result<_>>()?;
    let listing = Listing { builds };
    if args.json { output::json(&listing) } else { output::say(&text::of(&listing.builds)) }.map(|()| Exit::Done)
}
