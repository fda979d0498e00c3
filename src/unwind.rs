//! Turns the panics of dependencies into errors, where they are known to panic on damaged input or a
//! lost device.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

/// Shared by all threads, since the work may spread over a pool.
static CATCHING: AtomicUsize = AtomicUsize::new(0);

/// The result of `work`, or `None` if it panicked. The caller must then drop what it was using.
pub(crate) fn catch<T>(work: impl FnOnce() -> T) -> Option<T> {
    CATCHING.fetch_add(1, Ordering::SeqCst);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    CATCHING.fetch_sub(1, Ordering::SeqCst);
    outcome.ok()
}

/// Stops the process from printing the panics that become errors.
pub fn silence_caught_panics() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if CATCHING.load(Ordering::SeqCst) == 0 {
            print(panic);
        }
    }));
}
