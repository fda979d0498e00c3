//! Passes over a large table, block by block and in bounded memory.

use crate::backend::{Backend, Device, LfrBackend};
use crate::diagnostic::Result;
use crate::optim::add_scaled;
use crate::problem::lfr::{LfrData, Query, RowPass};
use crate::problem::strata::Rows;

const BLOCK_BYTES: usize = 8 << 20;
/// The blocks beyond these are encoded anew for each pass, which a few passes can afford.
const KEPT_BLOCKS: usize = 128;

pub(crate) struct Blocks {
    pub(super) backend: Backend,
    block_bytes: usize,
    most_kept: usize,
    kept: Vec<Box<dyn LfrBackend>>,
    /// The points of the kept blocks' last pass, if it was a forward one.
    forwarded: Vec<Vec<f64>>,
}

impl Blocks {
    pub fn new(backend: Backend) -> Self {
        let (block_bytes, most_kept) = (BLOCK_BYTES, KEPT_BLOCKS);
        Self { backend, block_bytes, most_kept, kept: Vec::new(), forwarded: Vec::new() }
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
            _ => (self.block_bytes / (4 * (shape.dense + 1) + shape.levels.len())).max(4096),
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
                        self.kept.extend((index < self.most_kept).then_some(passes));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Placement;
    use crate::data::{Features, Shape};
    use crate::problem::lfr::Packing;
    use crate::problem::strata::RowRoles;
    use crate::problem::variant::Distance;

    /// The rows are sorted, so blocks differ in their means and lack strata.
    #[test]
    fn kept_and_fresh_blocks_add_up_to_the_references_pass_even_without_a_forward_one() {
        let rows: Vec<u32> = (0..15_000).collect();
        let dense = rows.iter().flat_map(|&row| [f64::from(row) / 5e3, f64::from(row).sin()]);
        let (shape, codes) = (Shape { dense: 2, levels: vec![3] }, rows.iter().map(|row| row % 4));
        let source =
            &Features { shape, rows: 15_000, dense: dense.collect(), codes: codes.collect() };
        let group_of: Vec<u16> = rows.iter().map(|&row| u16::from(row > 9000)).collect();
        let weights: Vec<f64> = rows.iter().map(|&row| f64::from(1 + row / 3000)).collect();
        let weights = Some(&weights[..]);
        let roles = RowRoles { weights, ..RowRoles::of_groups(&group_of, 2) };
        let packing = Packing {
            prototypes: 3,
            features: 5,
            linear_features: 0,
            classes: None,
            alpha_rows: 1,
        };
        let query_at = |turn: f64| {
            let mut query = Query::new(packing, Distance::Squared, 0.5, 2);
            (0..)
                .zip(&mut query.point)
                .for_each(|(at, x)| *x = 0.5 + 0.4 * (turn * f64::from(at)).cos());
            (
                query.totals_gradient.reconstruction,
                query.totals_gradient.strata[1].memberships[0],
            ) = (0.1, 1.0);
            [query]
        };
        let on = |device| Backend::named(&Placement { device, ..Placement::default() }).unwrap();
        let (data, mut expected) = (LfrData::new(source, &rows, roles), query_at(1.0));
        let mut reference = on(Device::Reference).lfr(&data).unwrap();
        reference.pass(RowPass::Forward, &mut expected).unwrap();
        reference.pass(RowPass::Backward, &mut expected).unwrap();

        let numbers = |[Query { totals, gradient, .. }]: [Query; 1]| {
            let shares = totals.strata.iter().flat_map(|own| own.memberships.clone());
            Vec::from_iter(shares.chain([totals.reconstruction]).chain(gradient))
        };
        let expected = numbers(expected);
        for (device, is_disturbed) in
            [(Device::Cpu, false), (Device::Cpu, true), (Device::Reference, false)]
        {
            let mut blocks = Blocks { block_bytes: 0, most_kept: 2, ..Blocks::new(on(device)) };
            let mut pass = |pass, queries: &mut [Query]| {
                blocks
                    .pass(Rows { source, roles, rows: &rows }, &data.mean, pass, queries)
                    .unwrap();
            };
            let mut queries = query_at(1.0);
            pass(RowPass::Forward, &mut queries);
            if is_disturbed {
                pass(RowPass::Forward, &mut query_at(2.0));
            }
            pass(RowPass::Backward, &mut queries);
            for (got, expected) in numbers(queries).into_iter().zip(&expected) {
                assert!(
                    (got - expected).abs() < 1e-5 * expected.abs().max(1e3),
                    "{got} {expected}"
                );
            }
        }
    }
}
