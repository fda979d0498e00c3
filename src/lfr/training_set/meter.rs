//! Counts the rows that a fit evaluates.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::backend::LfrBackend;
use crate::diagnostic::Result;
use crate::problem::lfr::{Query, RowPass};

/// Passes over some rows, on any backend.
pub(crate) type BoxedPasses<'a> = Box<dyn LfrBackend + 'a>;

/// A row counts once for each model in a forward pass or a count. A backward pass is part of the same
/// evaluation as the forward one before it.
#[derive(Default)]
pub(crate) struct Meter(AtomicUsize);

struct Metered<'a> {
    passes: BoxedPasses<'a>,
    rows: usize,
    meter: &'a Meter,
}

impl Meter {
    pub fn watch<'a>(&'a self, passes: BoxedPasses<'a>, rows: usize) -> BoxedPasses<'a> {
        Box::new(Metered { passes, rows, meter: self })
    }

    pub fn rows(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

impl LfrBackend for Metered<'_> {
    fn pass(&mut self, pass: RowPass, queries: &mut [Query]) -> Result<()> {
        if pass != RowPass::Backward {
            self.meter.0.fetch_add(self.rows * queries.len(), Ordering::Relaxed);
        }
        self.passes.pass(pass, queries)
    }
}
