//! How much of a column a release retains. The sums of a table's parts merge.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Errors {
    /// The count, the sum and the squares of the values, and the squared error, all in the column's
    /// deviations. A missing cell counts as the mean.
    Numbers { moments: [f64; 3], error: f64 },
    /// The rows of each level and last of the rare ones, and those that were changed.
    Categories { counts: Vec<usize>, wrong: usize },
}

impl Errors {
    pub fn merge(&mut self, other: &Self) {
        match (self, other) {
            (Self::Numbers { moments, error }, Self::Numbers { moments: more, error: further }) => {
                moments.iter_mut().zip(more).for_each(|(own, more)| *own += more);
                *error += further;
            }
            (
                Self::Categories { counts, wrong },
                Self::Categories { counts: more, wrong: further },
            ) => {
                counts.iter_mut().zip(more).for_each(|(own, more)| *own += more);
                *wrong += further;
            }
            _ => unreachable!("all parts have one schema"),
        }
    }

    /// The release's error, and that of giving every row the column's mean or its commonest category.
    pub fn beside_a_constant(&self) -> [f64; 2] {
        match self {
            Self::Numbers { moments: [count, sum, squares], error } => {
                [*error, squares - sum * sum / count]
            }
            Self::Categories { counts, wrong } => {
                let commonest = counts[..counts.len() - 1].iter().max().unwrap_or(&0);
                [*wrong as f64, (counts.iter().sum::<usize>() - commonest) as f64]
            }
        }
    }

    /// The cells of categories that are too rare to release.
    pub fn rare(&self) -> usize {
        match self {
            Self::Numbers { .. } => 0,
            Self::Categories { counts, .. } => counts[counts.len() - 1],
        }
    }
}
