//! A numeric column cut at quantiles.

use crate::io::spell;

pub(crate) const MAX_BINS: usize = 1024;

/// The bins of the frequent values, then those of the ranges.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Bins {
    /// Values that have a bin to themselves, ascending.
    pub values: Vec<f64>,
    /// The largest training value of each range, ascending. The last range takes larger ones too.
    pub upper_edges: Vec<f64>,
}

impl Bins {
    /// At most `bins` bins for some cells, which `open` gives as a finite value and its weight. A
    /// value that holds more than 1/`bins` of the weight gets its own, and the quantiles are taken
    /// over the rest.
    pub fn fit<T>(mut sorted: Vec<T>, open: impl Fn(&T) -> (f64, f64), bins: usize) -> Self {
        let value = |cell: &T| open(cell).0;
        let weight = |cells: &[T]| cells.iter().map(|cell| open(cell).1).sum::<f64>();
        sorted.sort_unstable_by(|a, b| value(a).total_cmp(&value(b)));
        let (total, runs) = (weight(&sorted), sorted.chunk_by(|a, b| value(a) == value(b)));
        let frequent = runs.filter(|run| weight(run) * bins as f64 > total);
        let values: Vec<f64> = frequent.map(|run| value(&run[0])).take(bins - 1).collect();
        sorted.retain(|cell| values.binary_search_by(|own| own.total_cmp(&value(cell))).is_err());
        let (total, ranges) = (weight(&sorted), bins - values.len());
        let (mut upper_edges, mut below) = (Vec::new(), 0.0);
        for cell in &sorted {
            below += open(cell).1;
            let is_due = |edges: usize| below * ranges as f64 >= (edges + 1) as f64 * total;
            let due = (upper_edges.len()..ranges).take_while(|&edges| is_due(edges));
            upper_edges.extend(due.map(|_| value(cell)));
        }
        upper_edges.dedup();
        Self { values, upper_edges }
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
            let upper = edges.get(index + 1).map_or("inf)".into(), |_| spell(edges[index]) + "]");
            format!("({lower}, {upper}")
        };
        self.values.iter().map(|&value| spell(value)).chain((0..edges.len()).map(range)).collect()
    }
}
