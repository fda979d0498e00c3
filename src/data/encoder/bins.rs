//! A numeric column cut at quantiles.

use serde::{Deserialize, Serialize};

use crate::data::number::spell;
use crate::limits::MAX_BINS;

/// The bins of the frequent values, then those of the ranges.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Bins {
    /// Values that have a bin to themselves, ascending.
    values: Vec<f64>,
    /// The largest training value of each range, ascending. The last range takes larger ones too.
    upper_edges: Vec<f64>,
}

impl Bins {
    /// At most `bins` bins for some finite values. A value that holds more than 1/`bins` of them
    /// gets its own, and the quantiles are taken over the rest.
    pub fn fit(mut sorted: Vec<f64>, bins: usize) -> Self {
        sorted.sort_unstable_by(f64::total_cmp);
        let runs = sorted.chunk_by(|a, b| a == b);
        let values: Vec<f64> =
            runs.filter(|run| run.len() * bins > sorted.len()).map(|run| run[0]).collect();
        sorted.retain(|value| values.binary_search_by(|own| own.total_cmp(value)).is_err());
        let ranges = if sorted.is_empty() { 0 } else { bins - values.len() };
        let quantile = |range: usize| sorted[(range * sorted.len()).div_ceil(ranges) - 1];
        let mut upper_edges: Vec<f64> = (1..=ranges).map(quantile).collect();
        upper_edges.dedup();
        Self { values, upper_edges }
    }

    pub fn is_sound(&self) -> bool {
        let ascends =
            |list: &[f64]| list.iter().all(|x| x.is_finite()) && list.is_sorted_by(|a, b| a < b);
        (1..=MAX_BINS).contains(&self.len()) && ascends(&self.values) && ascends(&self.upper_edges)
    }

    pub fn len(&self) -> usize {
        self.values.len() + self.upper_edges.len()
    }

    /// A value's bin. It is [`Self::len`], which stands for none, if the value is missing or
    /// training had only frequent values and this is not one.
    #[inline]
    pub fn code(&self, value: f64) -> u32 {
        let own = self.values.partition_point(|&own| own < value);
        let code = match self.upper_edges.split_last() {
            _ if self.values.get(own) == Some(&value) => own,
            Some((_, inner)) if !value.is_nan() => {
                self.values.len() + inner.partition_point(|&edge| edge < value)
            }
            _ => self.len(),
        };
        code as u32
    }

    pub fn names(&self) -> Vec<String> {
        let edges = &self.upper_edges;
        let range = |index: usize| {
            let lower = index.checked_sub(1).map_or("-inf".to_owned(), |below| spell(edges[below]));
            match index + 1 == edges.len() {
                true => format!("({lower}, inf)"),
                false => format!("({lower}, {}]", spell(edges[index])),
            }
        };
        self.values.iter().map(|&value| spell(value)).chain((0..edges.len()).map(range)).collect()
    }
}
