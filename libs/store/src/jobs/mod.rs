//! Records of what runs on behalf of an owner: a scheduler's jobs, and shards' local process trees.
//!
//! ```text
//! jobs/<id>/job.json          whose it is, and of which build; written before anything starts
//!           <lease>/          the owner's lease
//!           command.json      a scheduler's only, like all that follows
//!           stdin             its input; for a pipe, stdin.json and run.<n>.read.json say how far each side is
//!           run.<n>.json      each start of the job, with .stdout, .stderr, .end.json and a lease of its own
//!           refused.<r>.json  a host that pre-exec turned down
//!           lsf-report.txt    written by the scheduler
//!           stop.json         why the reaper ends it
//!           closed            no job is left, so only `prune` still cares
//! jobs/polls/                 the scheduler's answers that waiters share
//! ```
//!
//! A record exists before its job, and the job's name holds its id. So whenever the owner dies, the reaper can find the
//! job, even one whose id nobody saw. Other users may write here: a file is believed only if it belongs to the right
//! user and nobody else can change it.

mod finished;
mod guarded;
mod input;
mod job_record;
mod owned;
mod polls;
mod run;

pub use finished::{Finished, finished};
pub use input::InputMark;
pub use job_record::{Job, Kind, Member, Reason, Record};
pub use owned::Owned;
pub use polls::Polls;
pub use run::{Command, CommandStatus, HAS_SCRATCH, JobRun, JobRunEnd, JobRunStart, Refusal, Scratch, Stream, Word};
