//! Simulated time and chance. Tasks run one at a time, in the order in which they wake.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

/// SplitMix64.
pub struct Dice(Cell<u64>);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Cell::new(Self(Cell::new(seed)).roll()))
    }

    pub fn roll(&self) -> u64 {
        self.0.set(self.0.get().wrapping_add(0x9e3779b97f4a7c15));
        let mixed = (self.0.get() ^ self.0.get() >> 30).wrapping_mul(0xbf58476d1ce4e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d049bb133111eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&self, limit: u64) -> u64 {
        self.roll() % limit
    }

    pub fn one_in(&self, odds: u64) -> bool {
        self.below(odds) == 0
    }

    pub fn choose<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    pub fn time(&self, longest: Duration) -> Duration {
        Duration::from_nanos(1 + self.below(longest.as_nanos() as u64))
    }
}

struct Task {
    /// The process whose death ends it; 0 for none.
    owner: usize,
    wake: Duration,
    future: Pin<Box<dyn Future<Output = ()>>>,
}

#[derive(Default)]
pub struct Tasks {
    now: Cell<Duration>,
    sleeping: RefCell<Vec<Task>>,
    /// When the running task wants to go on.
    wake: Cell<Duration>,
    dead: RefCell<Vec<usize>>,
}

impl Tasks {
    /// True time, which no client knows.
    pub fn now(&self) -> Duration {
        self.now.get()
    }

    pub fn spawn(&self, owner: usize, future: impl Future<Output = ()> + 'static) {
        self.sleeping.borrow_mut().push(Task { owner, wake: self.now(), future: Box::pin(future) });
    }

    pub async fn sleep(&self, time: Duration) {
        self.sleep_unless(time, || false).await;
    }

    /// Ends early if `event` holds at a [`Tasks::nudge`].
    pub async fn sleep_unless(&self, time: Duration, event: impl Fn() -> bool) {
        let end = self.now() + time.max(Duration::from_nanos(1));
        std::future::poll_fn(|_| {
            self.wake.set(end);
            if self.now() >= end || event() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    pub fn nudge(&self, owner: usize) {
        self.sleeping
            .borrow_mut()
            .iter_mut()
            .filter(|task| task.owner == owner)
            .for_each(|task| task.wake = self.now());
    }

    /// None of its tasks takes another step, once the running one has suspended.
    pub fn kill(&self, owner: usize) {
        self.dead.borrow_mut().push(owner);
    }

    /// Runs the task that wakes first; `false` if there is none.
    pub fn step(&self) -> bool {
        let next = self.sleeping.borrow().iter().enumerate().min_by_key(|(_, task)| task.wake).map(|(at, _)| at);
        let Some(mut task) = next.map(|at| self.sleeping.borrow_mut().swap_remove(at)) else { return false };
        if !self.dead.borrow().contains(&task.owner) {
            self.now.set(task.wake);
            if task.future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
                self.sleeping.borrow_mut().push(Task { wake: self.wake.get(), ..task });
            }
        }
        true
    }

    /// Tasks hold the simulation that holds them, so they must be dropped by hand.
    pub fn clear(&self) {
        drop(self.sleeping.take());
    }
}
