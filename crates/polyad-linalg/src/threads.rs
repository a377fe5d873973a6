//! The thread pool, and parallel loops whose results do not depend on timing.
//!
//! The calling thread always takes part in a loop, so it can poll for cancellation between items.
//! A loop started inside another runs on the thread that started it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};

/// More threads than any machine has; larger requests are cut to this.
const MOST_THREADS: usize = 1024;

struct Shared {
    requested: usize,
    /// The pool, with the process that started it: a forked child inherits no threads.
    pool: Option<(u32, Arc<ThreadPool>)>,
}

static SHARED: Mutex<Shared> = Mutex::new(Shared { requested: 0, pool: None });

thread_local! {
    static IN_LOOP: Cell<bool> = const { Cell::new(false) };
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared {
    fn forget_inherited_pool(&mut self) {
        // Dropping it would take locks that the parent's threads may have held at the fork.
        std::mem::forget(self.pool.take_if(|(process, _)| *process != std::process::id()));
    }
}

/// Sets the number of threads. Zero means `RAYON_NUM_THREADS` or, without it, every core.
pub fn set_count(count: usize) {
    let mut shared = lock(&SHARED);
    shared.forget_inherited_pool();
    *shared = Shared { requested: count.min(MOST_THREADS), pool: None };
}

/// The number of threads that a loop started here would use.
pub fn count() -> usize {
    pool().map_or(1, |pool| pool.current_num_threads())
}

/// The pool, unless this thread should work alone.
pub(crate) fn pool() -> Option<Arc<ThreadPool>> {
    if IN_LOOP.get() {
        return None;
    }
    let mut shared = lock(&SHARED);
    shared.forget_inherited_pool();
    if shared.pool.is_none() {
        let pool = ThreadPoolBuilder::new().num_threads(shared.requested).build().ok()?;
        shared.pool = Some((std::process::id(), Arc::new(pool)));
    }
    shared.pool.as_ref().map(|(_, pool)| pool.clone()).filter(|pool| pool.current_num_threads() > 1)
}

/// Marks this thread as inside a loop until dropped.
struct InLoop(bool);

impl InLoop {
    fn enter() -> Self {
        Self(IN_LOOP.replace(true))
    }
}

impl Drop for InLoop {
    fn drop(&mut self) {
        IN_LOOP.set(self.0);
    }
}

/// Runs `step` on every thread until it returns false. Only the caller asks `proceed`.
fn drain<E>(
    items: usize,
    step: &(dyn Fn() -> bool + Sync),
    proceed: &mut dyn FnMut() -> Result<(), E>,
) -> Result<(), E> {
    let stopped = AtomicBool::new(false);
    let mut lead = || loop {
        proceed().inspect_err(|_| stopped.store(true, Ordering::Relaxed))?;
        if !step() {
            return Ok(());
        }
    };
    let Some(pool) = (items > 1).then(pool).flatten() else {
        return lead();
    };
    pool.in_place_scope(|scope| {
        for _ in 1..pool.current_num_threads().min(items) {
            scope.spawn(|_| {
                let _in_loop = InLoop::enter();
                let mut more = true;
                while more {
                    more = !stopped.load(Ordering::Relaxed) && step();
                }
            });
        }
        let _in_loop = InLoop::enter();
        lead()
    })
}

/// Maps `items` on all threads and hands the results to `merge` in the order of the items.
///
/// # Errors
/// The first error from `proceed`, which the calling thread asks before each item that it takes.
pub fn map_merge<I: Send, R: Send, E, M: FnMut(R) + Send>(
    items: impl ExactSizeIterator<Item = I> + Send,
    map: impl Fn(I) -> R + Sync,
    merge: M,
    proceed: &mut dyn FnMut() -> Result<(), E>,
) -> Result<(), E> {
    let count = items.len();
    let queue = Mutex::new(items.enumerate());
    let waiting = Mutex::new(BTreeMap::new());
    let merger = Mutex::new((0, merge));
    let merge_ready = |(next, merge): &mut (usize, M)| loop {
        let Some(result) = lock(&waiting).remove(next) else { return };
        merge(result);
        *next += 1;
    };
    let step = || {
        let Some((position, item)) = lock(&queue).next() else { return false };
        let result = map(item);
        lock(&waiting).insert(position, result);
        if let Ok(mut merger) = merger.try_lock() {
            merge_ready(&mut merger);
        }
        true
    };
    drain(count, &step, proceed)?;
    merge_ready(&mut lock(&merger));
    Ok(())
}

/// Maps `items` on all threads, keeping their order.
///
/// # Errors
/// As [`map_merge`].
pub fn map<I: Send, R: Send, E>(
    items: impl ExactSizeIterator<Item = I> + Send,
    map: impl Fn(I) -> R + Sync,
    proceed: &mut dyn FnMut() -> Result<(), E>,
) -> Result<Vec<R>, E> {
    let mut results = Vec::with_capacity(items.len());
    map_merge(items, map, |result| results.push(result), proceed)?;
    Ok(results)
}

/// Calls `work` on every item, on all threads.
pub fn for_each<I: Send>(items: impl ExactSizeIterator<Item = I> + Send, work: impl Fn(I) + Sync) {
    collect(items, work);
}

/// [`map`] for work that is too short to cancel.
pub fn collect<I: Send, R: Send>(
    items: impl ExactSizeIterator<Item = I> + Send,
    work: impl Fn(I) -> R + Sync,
) -> Vec<R> {
    let Ok(results) = map(items, work, &mut || Ok::<(), std::convert::Infallible>(()));
    results
}
