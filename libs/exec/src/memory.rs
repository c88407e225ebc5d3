//! What a run knows of memory: its budget, what its tests need, and which of them the kernel has killed.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use common::{Error, Exit, Result, settings, units};
use plan::Planned;
use plan::config::Recipe;
use plan::rules::MemoryBudget;
use results::Outcome;
use results::admission::{Admission, Room};
use results::journal::{Doubt, Finished, JournalEntry};

const COUNT_EVERY: Duration = Duration::from_millis(20);
/// How a shell, Python, xdist, make and we ourselves say that a process died of KILL, or may have.
const SIGNS_OF_KILL: [&str; 9] =
    ["signal 9", "SIGKILL", "Killed", "status 137", "code 137", "Error 137", " -9", "=-9", "pytest worker crashed"];

/// The bytes that the tests of a run of `recipe` may use together here, if it has `memory`.
pub fn budget(recipe: &Recipe) -> Result<Option<u64>> {
    match recipe.rules.memory {
        None => Ok(None),
        Some(MemoryBudget::Bytes(bytes)) => Ok(Some(bytes)),
        Some(MemoryBudget::Auto) => of_this_machine().map(Some).ok_or_else(|| {
            Error::new(Exit::Unavailable, format!("{}: cannot tell how much memory this machine has", recipe.name))
                .hint("mount /proc, or give `memory` a size")
        }),
    }
}

/// What `"auto"` means. A twentieth stays for us, and for peaks that vary.
pub fn of_this_machine() -> Option<u64> {
    let of_job = of_job(settings::var, sys::memory::resident_limit());
    sys::memory::available().into_iter().chain(of_job).min().map(|bytes| bytes - bytes / 20)
}

/// The limit of the Slurm or LSF job that we run in, which a site may enforce with no control group. A zero is no limit.
fn of_job(variable: impl Fn(&str) -> Option<String>, resident_limit: Option<u64>) -> Option<u64> {
    let number = |name: &str| {
        let text = variable(name)?;
        text.strip_prefix("0x").map_or_else(|| text.parse::<u64>(), |digits| u64::from_str_radix(digits, 16)).ok()
    };
    let by_cpus = || number("SLURM_MEM_PER_CPU")?.checked_mul(number("SLURM_CPUS_ON_NODE")?);
    let slurm = number("SLURM_MEM_PER_NODE").or_else(by_cpus).and_then(|megabytes| megabytes.checked_mul(1 << 20));
    let lsf = variable("LSB_JOBID").and(resident_limit);
    [slurm, number("LSB_CG_MEMLIMIT"), lsf].into_iter().flatten().filter(|&bytes| bytes > 0).min()
}

/// Whether a shard of `recipe` can have its budget on a machine of `bytes`, where those that are `running` have theirs.
pub fn fits_beside<'r>(recipe: &Recipe, running: impl Iterator<Item = &'r Recipe>, bytes: u64) -> bool {
    let part = |recipe: &Recipe| match recipe.rules.memory {
        None => 0,
        Some(MemoryBudget::Auto) => bytes,
        Some(MemoryBudget::Bytes(own)) => own.min(bytes),
    };
    part(recipe) <= running.map(part).fold(bytes, u64::saturating_sub)
}

/// The room of a run that has started nothing yet.
pub fn whole_room(budget: Option<u64>, workers: usize) -> Option<Room> {
    budget.map(|_| Admission::<()>::new(budget, workers).room())
}

pub struct RunMemory {
    pub budget: Option<u64>,
    /// What the failed tests have shown that they need.
    of_failures: HashMap<String, u64>,
    /// The kernel's count of its kills: at our last look, and before each running test started.
    kills: Option<u64>,
    kills_before: HashMap<String, Option<u64>>,
    counted: Instant,
}

impl RunMemory {
    pub fn begin(recipe: &Recipe) -> Result<Self> {
        let (of_failures, kills_before) = Default::default();
        Ok(Self {
            budget: budget(recipe)?,
            of_failures,
            kills: sys::memory::kills(),
            kills_before,
            counted: Instant::now(),
        })
    }

    /// The bytes for its next try, if they are known. After a kill for lack of memory, it runs alone.
    pub fn needed_by(&self, test: &Planned) -> Option<u64> {
        test.memory.max(self.of_failures.get(&*test.id).copied())
    }

    pub fn warn_of_too_large(&self, tests: &[&Planned]) {
        let Some(budget) = self.budget else { return };
        for (id, bytes) in tests.iter().filter_map(|test| Some((&test.id, test.memory.filter(|&it| it > budget)?))) {
            let (bytes, budget) = (units::show_size(bytes), units::show_size(budget));
            log::warn!("{id} needs {bytes}, which is more than the stage's `memory` of {budget}, so it runs alone");
        }
    }

    /// Takes in entries on their way to the journal, and marks the failures that are for lack of memory.
    pub fn note(&mut self, entries: &mut [JournalEntry]) {
        let earlier = self.kills;
        let has_failure = entries.iter().filter_map(JournalEntry::finished).any(|it| it.outcome == Outcome::Failed);
        // The count costs more to read than a quick test does to run.
        if has_failure || self.counted.elapsed() >= COUNT_EVERY {
            (self.kills, self.counted) = (sys::memory::kills(), Instant::now());
        }
        for entry in entries {
            match entry {
                JournalEntry::Start(id) => drop(self.kills_before.insert(id.clone(), earlier)),
                JournalEntry::Result(finished) => {
                    let before = self.kills_before.remove(&finished.id).unwrap_or(earlier);
                    if finished.outcome == Outcome::Failed {
                        self.note_failure(finished, before.is_some() && self.kills > before);
                    }
                }
                _ => {}
            }
        }
    }

    /// The kernel does not say whom it has killed, so the failure must show a kill too.
    fn note_failure(&mut self, failure: &mut Finished, has_kernel_killed: bool) {
        let shows_kill = |sign: &&str| failure.message.contains(sign) || failure.detail.contains(sign);
        if has_kernel_killed && SIGNS_OF_KILL.iter().any(shows_kill) {
            log::error!("{} was killed for lack of memory", failure.id);
            failure.message = format!("killed for lack of memory: {}", failure.message);
            (failure.out_of_memory, failure.doubt) = (true, failure.doubt.max(Some(Doubt::OtherCauses)));
        }
        if let Some(bytes) = failure.out_of_memory.then_some(u64::MAX).or(failure.peak_bytes) {
            let needed = self.of_failures.entry(failure.id.clone()).or_default();
            *needed = bytes.max(*needed);
        }
    }
}

#[test]
fn a_job_s_limit_is_read_as_its_scheduler_writes_it() {
    let megabytes = |variables: &[(&str, &str)]| {
        let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        of_job(variable, Some(900 << 20)).map(|bytes| bytes >> 20)
    };
    assert_eq!(megabytes(&[]), None);
    assert_eq!(megabytes(&[("SLURM_MEM_PER_NODE", "0")]), None);
    assert_eq!(megabytes(&[("SLURM_MEM_PER_NODE", "2048")]), Some(2048));
    assert_eq!(megabytes(&[("SLURM_MEM_PER_CPU", "100"), ("SLURM_CPUS_ON_NODE", "4")]), Some(400));
    assert_eq!(megabytes(&[("LSB_JOBID", "7")]), Some(900));
    assert_eq!(megabytes(&[("LSB_JOBID", "7"), ("LSB_CG_MEMLIMIT", "0x20000000")]), Some(512));
}
