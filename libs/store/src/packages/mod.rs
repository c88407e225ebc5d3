//! Packages for boards, in `artifacts/ci_runs/<job>/<build>/`, where FINN's hardware pipeline looks for them.
//!
//! ```text
//! build.json                              which build this is, its branch, and when it began; FINN writes none
//! staged/<kind>/<board>/<id>.zip          what one `stage` gave, compressed where it was built
//! staged/<kind>/<board>/<id>.json         its record, written second: without it the part does not count
//! zips/<kind>/<board>.zip                 the parts, joined. The first to be linked here stays for ever
//! zips/<kind>/<board>.zip.READY           written last, from the zip that is there
//! finished/<kind>.json                    `publish` has run for every board of that kind
//! ```
//!
//! Each file appears whole. A crash leaves a temporary file or a part with no record, which nobody reads, or a zip with
//! no marker, which the next `publish` marks. Writers and `fetch` share the build's lock, which keeps `prune` away.

mod archive;
mod branches;
mod build;
mod contents;
mod feeders;
pub mod finn_links;
mod job;
mod order;
mod publish;
mod slot;
mod sources;
mod staging;

pub use archive::unpack;
pub use branches::{Branch, BuildBranch, Choice, describe, is_job_of};
pub use build::{Build, Marker, Package};
pub use contents::Reused;
pub use feeders::Progress;
pub use job::{Job, Resolved};
pub use order::{Rank, newest_first};
pub use publish::Published;
pub use sources::Sources;
pub use staging::{Stager, Writer};

pub use slot::Slot;
