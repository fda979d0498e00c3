//! What a guide says of its training rows, kept so that the trees are walked once.

use crate::data::{FeatureSource, Features, Shape};

/// Each stratum's probability, by row of the table.
#[derive(Clone)]
pub(crate) struct Probabilities {
    pub strata: usize,
    pub(super) values: Vec<f32>,
}

impl Probabilities {
    #[inline]
    pub fn of(&self, row: u32) -> &[f32] {
        &self.values[row as usize * self.strata..][..self.strata]
    }
}

/// Rows as a backend gets them: any probabilities as the first features, and then any of the table's.
pub(crate) struct Guided<'a> {
    pub probabilities: Option<&'a Probabilities>,
    pub table: Option<&'a dyn FeatureSource>,
}

impl FeatureSource for Guided<'_> {
    fn shape(&self) -> Shape {
        let mut shape = self.table.map(FeatureSource::shape).unwrap_or_default();
        shape.dense += self.probabilities.map_or(0, |probabilities| probabilities.strata);
        shape
    }

    fn encode(&self, rows: &[u32]) -> Features {
        let (shape, own) = (self.shape(), self.table.map(|t| t.encode(rows)).unwrap_or_default());
        let mut dense = Vec::with_capacity(rows.len() * shape.dense);
        for (index, &row) in rows.iter().enumerate() {
            let probabilities = self.probabilities.map_or(&[][..], |all| all.of(row));
            dense.extend(probabilities.iter().map(|&probability| f64::from(probability)));
            dense.extend_from_slice(own.dense_row(index));
        }
        Features { shape, rows: rows.len(), dense, codes: own.codes }
    }
}
