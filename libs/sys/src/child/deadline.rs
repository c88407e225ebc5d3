//! The time by which a lock's commands must stop, in memory that the wrapper shares with its guardians.

use std::io;
use std::num::NonZeroUsize;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, munmap};

use crate::clock;

/// In place of the number of trees, once the lock has been given up for a dead wrapper.
const CLOSED: u64 = u64::MAX;

/// Times are nanoseconds of [`clock::monotonic`].
struct Page {
    term_at: AtomicU64,
    kill_at: AtomicU64,
    trees: AtomicU64,
}

struct Shared {
    page: NonNull<Page>,
    release: Box<dyn Fn() + Send + Sync>,
}

// SAFETY: the page holds only atomics, and stays mapped until this is dropped.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: `Deadline::new` made this mapping, and no reference to it outlives `self`.
        let _ = unsafe { munmap(self.page.cast(), size_of::<Page>()) };
    }
}

/// When commands get TERM and KILL, unless it is moved on in time. Their guardians keep it, so it holds while this
/// process hangs or is stopped.
#[derive(Clone)]
pub struct Deadline(Arc<Shared>);

impl Deadline {
    /// A deadline that never comes, until it is [`set`](Self::set). If this process is killed, the last of its
    /// guardians calls `release` once every tree under the deadline is gone. That is in a forked process with no open
    /// files, so `release` may use paths and memory, but no lock, log or descriptor.
    pub fn new(release: impl Fn() + Send + Sync + 'static) -> io::Result<Self> {
        const SIZE: NonZeroUsize = NonZeroUsize::new(size_of::<Page>()).unwrap();
        // SAFETY: a new anonymous mapping overlaps nothing.
        let page =
            unsafe { mmap_anonymous(None, SIZE, ProtFlags::PROT_READ | ProtFlags::PROT_WRITE, MapFlags::MAP_SHARED) }?;
        let deadline = Self(Arc::new(Shared { page: page.cast(), release: Box::new(release) }));
        deadline.set(Duration::MAX, Duration::MAX);
        Ok(deadline)
    }

    fn page(&self) -> &Page {
        // SAFETY: the mapping is aligned and lives as long as `self`, and its first zeroes are a valid `Page`.
        unsafe { self.0.page.as_ref() }
    }

    /// Both are times of [`clock::monotonic`].
    pub fn set(&self, term_at: Duration, kill_at: Duration) {
        let nanos = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        self.page().kill_at.store(nanos(kill_at), SeqCst);
        self.page().term_at.store(nanos(term_at), SeqCst);
    }

    pub fn has_passed(&self) -> bool {
        clock::monotonic() >= self.term_at()
    }

    pub(super) fn is_set(&self) -> bool {
        self.page().term_at.load(SeqCst) != u64::MAX
    }

    pub(super) fn term_at(&self) -> Duration {
        Duration::from_nanos(self.page().term_at.load(SeqCst))
    }

    pub(super) fn kill_at(&self) -> Duration {
        Duration::from_nanos(self.page().kill_at.load(SeqCst))
    }

    /// Counts a tree, unless it is too late to start one.
    pub(super) fn enter(&self) -> bool {
        self.page().trees.fetch_update(SeqCst, SeqCst, |trees| trees.checked_add(1)).is_ok()
    }

    /// A tree that entered is gone.
    pub(super) fn leave(&self) {
        self.page().trees.fetch_sub(1, SeqCst);
    }

    /// The wrapper is dead: gives up its lock, unless another guardian still has a tree.
    pub(super) fn release_if_idle(&self) {
        if self.page().trees.compare_exchange(0, CLOSED, SeqCst, SeqCst).is_ok() {
            (self.0.release)();
        }
    }
}
