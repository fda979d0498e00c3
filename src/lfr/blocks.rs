//! Passes over a large table, block by block and in bounded memory.

use crate::Result;
use crate::backend::{Backend, Device, LfrBackend};
use crate::optim::add_scaled;
use crate::problem::lfr::{LfrData, Query, RowPass};
use crate::problem::strata::Rows;

const BLOCK_BYTES: usize = 8 << 20;
/// The blocks beyond these are encoded anew for each pass, which a few passes can afford.
const KEPT_BLOCKS: usize = 128;

pub(crate) struct Blocks {
    pub backend: Backend,
    kept: Vec<Box<dyn LfrBackend>>,
    /// The points of the kept blocks' last pass, if it was a forward one.
    forwarded: Vec<Vec<f64>>,
}

impl Blocks {
    pub fn new(backend: Backend) -> Self {
        Self { backend, kept: Vec::new(), forwarded: Vec::new() }
    }

    /// `all` and `centre` must be the same in every call. A backward pass need follow no other.
    pub fn pass(
        &mut self,
        all: Rows<'_>,
        centre: &[f64],
        pass: RowPass,
        queries: &mut [Query],
    ) -> Result<()> {
        let (shape, mut own) = (all.source.shape(), queries.to_vec());
        let block_rows = match self.backend.info().backend {
            // It has its own plan for what does not fit.
            Device::Gpu => all.rows.len(),
            _ => (BLOCK_BYTES / (4 * (shape.dense + 1) + shape.levels.len())).max(4096),
        };
        let forwarded = std::mem::take(&mut self.forwarded);
        let is_ready = queries.iter().map(|query| &query.point).eq(&forwarded);
        for query in queries.iter_mut() {
            match pass {
                RowPass::Backward => {
                    query.gradient.fill(0.0);
                    query.totals.reconstruction = 0.0;
                }
                RowPass::Forward | RowPass::Count => query.totals.clear(),
            }
        }
        for (index, rows) in all.rows.chunks(block_rows).enumerate() {
            let mut run = |passes: &mut dyn LfrBackend, is_ready: bool| {
                if pass == RowPass::Backward && !is_ready {
                    passes.pass(RowPass::Forward, &mut own)?;
                }
                passes.pass(pass, &mut own)
            };
            if let Some(passes) = self.kept.get_mut(index) {
                run(passes.as_mut(), is_ready)?;
            } else {
                let data = LfrData::about(Rows { rows, ..all }, centre);
                match self.backend.detached(&data)? {
                    Some(mut passes) => {
                        run(passes.as_mut(), false)?;
                        self.kept.extend((index < KEPT_BLOCKS).then_some(passes));
                    }
                    None => run(self.backend.lfr(&data)?.as_mut(), false)?,
                }
            }
            queries.iter_mut().zip(&own).for_each(|(query, own)| add(pass, query, own));
        }
        if pass == RowPass::Forward {
            self.forwarded = own.into_iter().map(|query| query.point).collect();
        }
        Ok(())
    }
}

/// Adds what a pass over other rows has answered.
pub(crate) fn add(pass: RowPass, query: &mut Query, other: &Query) {
    if pass == RowPass::Backward {
        add_scaled(&mut query.gradient, 1.0, &other.gradient);
        query.totals.reconstruction += other.totals.reconstruction;
    } else {
        query.totals.merge(&other.totals);
    }
}
