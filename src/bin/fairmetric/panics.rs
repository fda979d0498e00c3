//! The library turns the panics of a lost GPU or a damaged Parquet page into errors. Only a panic
//! that gets as far as `main` is a bug, and worth printing.

use std::panic::{AssertUnwindSafe, catch_unwind, set_hook};
use std::sync::{Mutex, PoisonError};

use crate::failure::{Failure, Outcome};

static LATEST: Mutex<String> = Mutex::new(String::new());

pub fn as_failure(work: impl FnOnce() -> Outcome) -> Outcome {
    let latest = || LATEST.lock().unwrap_or_else(PoisonError::into_inner);
    set_hook(Box::new(move |panic| *latest() = panic.to_string()));
    let bug = |_| Err(Failure { code: 101, label: "bug", message: latest().clone() });
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(bug)
}
