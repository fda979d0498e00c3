//! A metric as a plain matrix and offset, for use without this library.

use ndarray::{Array1, Array2};

use super::MetricModel;
use crate::data::encoder::numeric::Tails;
use crate::diagnostic::{Result, bail};

/// Dimensions × features. A diagonal metric may have far more.
const MAX_LOADINGS: usize = 1 << 24;

/// A row's point is `matrix` × the row + `offset`, with its numbers as they are given.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LinearMap {
    /// Dimensions × features. A category, a bin or the mark of a missing cell is a feature of 0 or 1.
    pub matrix: Array2<f64>,
    /// One number for each dimension.
    pub offset: Array1<f64>,
}

impl MetricModel {
    /// The map of [`transform`](Self::transform), with the scaling of the columns folded in. It is an error
    /// if that scaling is robust, and so not linear.
    pub fn linear_map(&self) -> Result<LinearMap> {
        let numeric = self.encoder().map_or(&[][..], |encoder| &encoder.numeric);
        if numeric.iter().any(|column| column.tails == Tails::Compressed) {
            bail!(Usage, [scale = "robust"] " is not linear, so no matrix gives this metric's points");
        }
        let mut map = LinearMap {
            matrix: self.loading_matrix()?.reversed_axes().as_standard_layout().into_owned(),
            offset: Array1::zeros(self.rank()),
        };
        for (column, mut loadings) in numeric.iter().zip(map.matrix.columns_mut()) {
            // A column that had no values in training counts for nothing.
            loadings *= column.mean.map_or(0.0, |_| column.scale.recip());
            map.offset.scaled_add(-column.center, &loadings);
        }
        Ok(map)
    }

    /// Features × dimensions, in encoded units.
    pub(crate) fn loading_matrix(&self) -> Result<Array2<f64>> {
        let (width, rank) = (self.items.shape().width(), self.rank());
        if width * rank > MAX_LOADINGS {
            bail!(Limit, "{width} features × {rank} dimensions is above the limit of {MAX_LOADINGS} "
                "for a metric as a whole matrix");
        }
        let mut loadings = Array2::zeros((width, rank));
        for feature in 0..width {
            self.loadings(feature)
                .into_iter()
                .for_each(|(axis, own)| loadings[[feature, axis]] = own);
        }
        Ok(loadings)
    }
}
