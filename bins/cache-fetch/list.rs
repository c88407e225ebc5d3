//! `cache-fetch list`: what the cache holds.

use std::time::{SystemTime, UNIX_EPOCH};

use argh::{ArgsInfo, FromArgs};
use common::{Exit, Result, output, units};
use serde::Serialize;
use store::cache::tiers::{self, Tier};
use store::cache::{self, Fault, Item, Kind, Tree};

/// List the entries of every tier.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "list")]
pub struct Args {
    /// print JSON
    #[argh(switch)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Ok,
    Unfinished,
    Damaged,
    SetAside,
    Unreadable,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Unfinished => "unfinished",
            Self::Damaged => "damaged",
            Self::SetAside => "set-aside",
            Self::Unreadable => "unreadable",
        }
    }
}

impl Serialize for Status {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// One entry, as `list` and `verify` print it.
#[derive(Serialize)]
pub struct Row {
    pub key: String,
    kind: Option<&'static str>,
    tier: &'static str,
    pub status: Status,
    pub problem: Option<String>,
    bytes: u64,
    sha256: Option<String>,
    id: Option<String>,
    last_used: u64,
    path: String,
}

#[derive(Serialize)]
pub struct Listing {
    pub entries: Vec<Row>,
}

impl Row {
    pub fn of(tier: &Tier, item: &Item) -> Self {
        let record = item.record.as_ref().ok().and_then(Option::as_ref);
        let is_dir = item.tree == Tree::Agents;
        let (status, problem) = match &item.record {
            _ if item.is_set_aside => (Status::SetAside, None),
            Ok(None) if !is_dir => (Status::Unfinished, None),
            Ok(_) => (Status::Ok, None),
            Err(Fault::Damaged(why)) => (Status::Damaged, Some(why.clone())),
            Err(Fault::Unusable(error)) => (Status::Unreadable, Some(error.to_string())),
        };
        Self {
            key: item.label.clone(),
            kind: record.map(|record| record.kind.name()).or(is_dir.then_some("dir")),
            tier: tier.name,
            status,
            problem,
            bytes: record.map_or(item.bytes, |record| record.bytes),
            sha256: record.map(|record| record.sha256.clone()),
            id: record.and_then(|record| if let Kind::Image { id } = &record.kind { Some(id.clone()) } else { None }),
            last_used: item.last_used.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs()),
            path: tier.root.path().join(&item.relative).to_string_lossy().into_owned(),
        }
    }

    fn cells(&self) -> Vec<String> {
        let idle = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |now| now.as_secs());
        let idle = format!("{} ago", units::show_seconds(idle.saturating_sub(self.last_used) as f64));
        let (size, key) = (units::show_size(self.bytes), self.key.replace(['\n', '\t'], " "));
        [self.tier, self.kind.unwrap_or("-"), self.status.name(), &size, &idle, &key].map(str::to_owned).to_vec()
    }
}

pub fn run(args: Args) -> Result<Exit> {
    let mut entries = Vec::new();
    for tier in tiers::all()? {
        entries.extend(cache::inventory(&tier.root)?.iter().map(|item| Row::of(&tier, item)));
    }
    if args.json {
        output::json(&Listing { entries })?;
    } else if entries.is_empty() {
        log::info!("the cache is empty");
    } else {
        let heading = ["TIER", "KIND", "STATUS", "SIZE", "LAST USED", "KEY"].map(str::to_owned).to_vec();
        output::say(&output::table(&[heading].into_iter().chain(entries.iter().map(Row::cells)).collect::<Vec<_>>()))?;
    }
    Ok(Exit::Done)
}
