//! What a fit asks of all its training rows, wherever they are.

use std::sync::OnceLock;

use ndarray::Array2;
use rayon::prelude::*;

use super::blocks::Blocks;
use super::meter::BoxedPasses;
use crate::backend::{Backend, LfrBackend};
use crate::diagnostic::Result;
use crate::lfr::guide::{Guide, Guided, Probabilities};
use crate::lfr::model::rate;
use crate::lfr::{LfrModel, Scorer};
use crate::optim::add_scaled;
use crate::problem::lfr::{Query, RowPass};
use crate::problem::moments::block_rows;
use crate::problem::strata::Rows;
use crate::problem::tally::Tally;

/// The features that a backend gets.
#[derive(Clone, Copy)]
pub(crate) struct FeatureSet<'a> {
    /// A guide whose probabilities come first.
    pub guide: Option<&'a Guide>,
    /// Whether the table's own features follow.
    pub with_table: bool,
    /// Near enough to their mean.
    pub centre: &'a [f64],
}

/// All the models that one of these is shown have the same guide, if they have any.
pub(crate) trait AllRows: Sync {
    /// Passes for a few evaluations.
    fn passes<'a>(&'a self, backend: &Backend, features: FeatureSet<'a>) -> BoxedPasses<'a>;

    /// Is told what the guide says of all the rows, which saves it a walk if they are in this process.
    fn remember(&self, _: &Probabilities) {}

    fn tally(&self, model: &LfrModel) -> Result<Tally>;

    /// By code: the weighted sum of its rows' features, and then their weight.
    fn sums(&self, model: &LfrModel) -> Result<Array2<f64>>;

    /// The threshold that accepts this share, unless all scores are equal.
    fn threshold(&self, model: &LfrModel, rate: f64) -> Result<Option<f64>>;
}

/// Rows in this process.
#[derive(Clone, Copy)]
pub(crate) struct LocalRows<'a> {
    pub rows: Rows<'a>,
    /// Kept, so that the trees are walked once.
    pub probabilities: &'a OnceLock<Probabilities>,
}

impl<'a> LocalRows<'a> {
    fn probabilities(&self, guide: &Guide, backend: &Backend) -> Result<&'a Probabilities> {
        if let Some(known) = self.probabilities.get() {
            return Ok(known);
        }
        let walked = guide.of_rows(self.rows, backend)?;
        Ok(self.probabilities.get_or_init(|| walked))
    }

    pub fn scorer<'b>(&'b self, model: &'b LfrModel) -> Scorer<'b> {
        let guide = model.parameters.guide.as_ref();
        let known = guide.and_then(|(guide, _)| self.probabilities(guide, &Backend::host()).ok());
        Scorer::new(model, self.rows.source, self.rows.roles.group_of).knowing(known)
    }

    pub fn pass(
        &self,
        blocks: &mut Blocks,
        features: FeatureSet<'_>,
        pass: RowPass,
        queries: &mut [Query],
    ) -> Result<()> {
        let walk = |guide| self.probabilities(guide, &blocks.backend);
        let probabilities = features.guide.map(walk).transpose()?;
        let table = features.with_table.then_some(self.rows.source);
        let guided = Guided { probabilities, table };
        let source = if probabilities.is_some() { &guided } else { self.rows.source };
        blocks.pass(Rows { source, ..self.rows }, features.centre, pass, queries)
    }
}

impl LfrBackend for (LocalRows<'_>, Blocks, FeatureSet<'_>) {
    fn pass(&mut self, pass: RowPass, queries: &mut [Query]) -> Result<()> {
        self.0.pass(&mut self.1, self.2, pass, queries)
    }
}

impl AllRows for LocalRows<'_> {
    fn passes<'a>(&'a self, backend: &Backend, features: FeatureSet<'a>) -> BoxedPasses<'a> {
        Box::new((*self, Blocks::new(backend.clone()), features))
    }

    fn remember(&self, probabilities: &Probabilities) {
        self.probabilities.get_or_init(|| probabilities.clone());
    }

    fn tally(&self, model: &LfrModel) -> Result<Tally> {
        Ok(self.scorer(model).tally(self.rows.roles, self.rows.rows))
    }

    fn sums(&self, model: &LfrModel) -> Result<Array2<f64>> {
        let (Rows { source, roles, rows }, scorer) = (self.rows, self.scorer(model));
        let ((codes, features), shape) = (model.parameters.prototypes.dim(), source.shape());
        let columns = Vec::from_iter(shape.offsets().zip(shape.levels.iter().copied()));
        let of_part = |rows: &[u32]| {
            let mut sums = vec![0.0; codes * (features + 1)];
            for rows in rows.chunks(block_rows(shape.columns())) {
                let block = source.encode(rows);
                let found = scorer.known_codes(rows).unwrap_or_else(|| {
                    let mut found = Vec::new();
                    scorer.each_of(rows, &block, |row| found.push(row.code));
                    found
                });
                for (index, (&row, code)) in rows.iter().zip(found).enumerate() {
                    let (weight, sums) = (roles.weight(row), &mut sums[code * (features + 1)..]);
                    add_scaled(&mut sums[..shape.dense], weight, block.dense_row(index));
                    for (&level, &(first, levels)) in block.code_row(index).iter().zip(&columns) {
                        if (level as usize) < levels {
                            sums[first + level as usize] += weight;
                        }
                    }
                    sums[features] += weight;
                }
            }
            Array2::from_shape_vec((codes, features + 1), sums).expect("sized to match")
        };
        let parts: Vec<_> = rows.par_chunks(rows.len().div_ceil(32)).map(of_part).collect();
        Ok(parts.into_iter().reduce(|a, b| a + b).expect("there are rows"))
    }

    fn threshold(&self, model: &LfrModel, rate: f64) -> Result<Option<f64>> {
        Ok(rate::threshold_among(self.scorer(model).scored(self.rows), rate))
    }
}
