//! Threads that share a stack of tasks, each of which may find more.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, Scope};

use nix::sys::statfs::{NFS_SUPER_MAGIC, statfs};

/// On NFS a thread mostly waits for the server, so there can be more of them than cores.
const MOST_THREADS: usize = 16;

/// How many threads are worth having for work on the tree at `path`.
pub fn threads_for(path: &Path) -> usize {
    match statfs(path).is_ok_and(|found| found.filesystem_type() == NFS_SUPER_MAGIC) {
        true => MOST_THREADS,
        false => thread::available_parallelism().map_or(2, |cores| (2 * cores.get()).min(MOST_THREADS)),
    }
}

struct Stack<T> {
    tasks: Vec<T>,
    threads: usize,
    working: usize,
}

struct Pool<T, F> {
    stack: Mutex<Stack<T>>,
    changed: Condvar,
    most_threads: usize,
    work: F,
}

/// Does `first` and every task that it leads to, the newest first. Threads start only when tasks pile up.
pub(crate) fn drain<T: Send>(first: Vec<T>, most_threads: usize, work: impl Fn(T) -> Vec<T> + Sync) {
    let stack = Mutex::new(Stack { tasks: first, threads: 1, working: 0 });
    let pool = Pool { stack, changed: Condvar::new(), most_threads, work };
    thread::scope(|scope| pool.serve(scope));
}

/// `work` for each of `items`, on several threads. The results are in the items' order.
pub fn map<T: Sync, R: Send + Sync>(items: &[T], most_threads: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let results: Vec<OnceLock<R>> = items.iter().map(|_| OnceLock::new()).collect();
    drain((0..items.len()).rev().collect(), most_threads, |at| {
        results[at].get_or_init(|| work(&items[at]));
        Vec::new()
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

impl<T: Send, F: Fn(T) -> Vec<T> + Sync> Pool<T, F> {
    fn lock(&self) -> MutexGuard<'_, Stack<T>> {
        self.stack.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) {
        let mut stack = self.lock();
        loop {
            let Some(task) = stack.tasks.pop() else {
                if stack.working == 0 {
                    return self.changed.notify_all();
                }
                stack = self.changed.wait(stack).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            stack.working += 1;
            if !stack.tasks.is_empty() && stack.working < stack.threads {
                self.changed.notify_one();
            } else if !stack.tasks.is_empty() && stack.threads < self.most_threads {
                // If no thread can be had, the others do its share.
                stack.threads += usize::from(thread::Builder::new().spawn_scoped(scope, || self.serve(scope)).is_ok());
            }
            drop(stack);
            let found = catch_unwind(AssertUnwindSafe(|| (self.work)(task)));
            stack = self.lock();
            stack.working -= 1;
            stack.tasks.extend(found.unwrap_or_else(|panic| {
                // The others must not wait for this thread.
                self.changed.notify_all();
                resume_unwind(panic)
            }));
        }
    }
}
