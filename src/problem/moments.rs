//! The mean and the spread of some rows' features.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::strata::Rows;

/// How many rows to encode at a time, so that a block of wide rows stays small.
pub(crate) fn block_rows(cells_per_row: usize) -> usize {
    ((1 << 17) / cells_per_row.max(1)).clamp(16, 2048)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Moments {
    /// Σ weight.
    pub weight: f64,
    /// x̄, one value per feature.
    pub mean: Vec<f64>,
    /// Σ weight · ‖x − x̄‖².
    pub spread: f64,
}

impl Moments {
    pub fn of(Rows { source, roles, rows }: Rows<'_>) -> Self {
        let shape = source.shape();
        // Sums are taken about the first row, so a large offset does not cancel the variance.
        let origin = source.encode(&rows[..rows.len().min(1)]).dense;
        let columns: Vec<_> = shape.offsets().zip(shape.levels.iter().copied()).collect();
        let block = block_rows(shape.columns());
        let of_part = |part: &[u32]| {
            let (mut total, mut sums, mut squares) = (0.0, vec![0.0; shape.width()], 0.0);
            for rows in part.chunks(block) {
                let features = source.encode(rows);
                for (index, weight) in rows.iter().map(|&row| roles.weight(row)).enumerate() {
                    let mut square = 0.0;
                    for ((sum, x), origin) in
                        sums.iter_mut().zip(features.dense_row(index)).zip(&origin)
                    {
                        *sum += weight * (x - origin);
                        square += (x - origin) * (x - origin);
                    }
                    for (&code, &(first, levels)) in features.code_row(index).iter().zip(&columns) {
                        if (code as usize) < levels {
                            sums[first + code as usize] += weight;
                        }
                    }
                    (total, squares) = (total + weight, squares + weight * square);
                }
            }
            // A one-hot feature is its own square.
            let squares = squares + sums[shape.dense..].iter().sum::<f64>();
            let mut mean: Vec<f64> = sums.iter().map(|sum| sum / total).collect();
            let spread = (squares - total * crate::optim::dot(&mean, &mean)).max(0.0);
            crate::optim::add_scaled(&mut mean, 1.0, &origin);
            Self { weight: total, mean, spread }
        };
        let part_rows = rows.len().div_ceil(64).max(1).next_multiple_of(block);
        let parts: Vec<Self> = rows.par_chunks(part_rows).map(of_part).collect();
        let none = Self { weight: 0.0, mean: vec![0.0; shape.width()], spread: 0.0 };
        parts.into_iter().fold(none, Self::merged)
    }

    /// Those of both sets of rows (Chan, Golub and LeVeque 1979).
    pub fn merged(mut self, other: Self) -> Self {
        let share = other.weight / (self.weight + other.weight).max(f64::MIN_POSITIVE);
        for (mean, other) in self.mean.iter_mut().zip(other.mean) {
            self.spread += self.weight * share * (other - *mean) * (other - *mean);
            *mean += share * (other - *mean);
        }
        Self { weight: self.weight + other.weight, spread: self.spread + other.spread, ..self }
    }
}
