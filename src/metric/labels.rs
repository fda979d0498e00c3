//! Class labels: which rows have them, which are held out, and how well neighbours predict them.

use super::MetricParams;
use super::model::embed;
use crate::backend::exact::Measured;
use crate::backend::{Backend, neighbours};
use crate::data::{Columns, Features};
use crate::diagnostic::{Notices, Result, bail, error, message};
use crate::io::{Table, listed};
use crate::problem::comparisons::Weighting;
use crate::problem::neighbours::Neighbourhood;
use crate::run::random;

/// The labelled rows of a table.
pub(super) struct Classes {
    pub names: Vec<String>,
    pub of_row: Vec<Option<u32>>,
    pub training: Vec<u32>,
    pub held_out: Vec<u32>,
}

impl Classes {
    /// The classes of some labelled rows.
    pub fn of(&self, rows: &[u32]) -> Vec<u32> {
        rows.iter().filter_map(|&row| self.of_row[row as usize]).collect()
    }
}

/// Training rows, and after them rows whose labels their nearest training rows should predict.
pub(super) struct Quiz {
    pub features: Features,
    pub classes: Vec<u32>,
    pub training: usize,
}

impl Quiz {
    pub fn new(training: (Features, Vec<u32>), asked: (Features, Vec<u32>)) -> Self {
        let (mut features, count) = (training.0, training.1.len());
        features.rows += asked.0.rows;
        features.dense.extend(asked.0.dense);
        features.codes.extend(asked.0.codes);
        Self { features, classes: [training.1, asked.1].concat(), training: count }
    }

    pub fn asked(&self) -> usize {
        self.features.rows - self.training
    }

    /// For each asked row, its nearest training rows of its own class and of another, and whether
    /// the first comes first. Without a `weighting`, by the Euclidean distance. A class that has no
    /// rows is infinitely far. Rows that remain once `stopped` is true are left out.
    pub fn sit(
        &self,
        weighting: Option<Weighting<'_>>,
        backend: &mut Backend,
        stopped: impl Fn() -> bool,
    ) -> Result<Vec<(Measured, bool)>> {
        let points = weighting.map(|by| Features::from_dense(&embed(by, &self.features)));
        let among = Neighbourhood {
            points: points.as_ref().unwrap_or(&self.features),
            candidates: self.training,
            classes: Some(&self.classes),
            wanted: [1, 1],
        };
        let queries = Vec::from_iter(self.training as u32..self.features.rows as u32);
        let found =
            neighbours::nearest(backend, among, &queries, stopped)?.into_iter().map(|lists| {
                let [own, other] =
                    lists.map(|list| list.first().copied().unwrap_or((f64::INFINITY, 0)));
                (Measured { near: own.0, far: other.0, weight: 1.0, similar: None }, own < other)
            });
        Ok(found.collect())
    }
}

impl MetricParams {
    pub(super) fn label_columns<'a>(&self, table: &'a Table) -> Columns<'a> {
        let inherited = self.init.as_ref().and_then(|init| init.encoder());
        let own = || Columns::new(table, &self.encoding.missing, self.labels.as_slice());
        inherited.map_or_else(own, |encoder| encoder.columns_of(table, self.labels.as_slice()))
    }

    pub(super) fn classes(
        &self,
        table: &Table,
        column: &str,
        notices: &mut Notices,
    ) -> Result<Classes> {
        let columns = self.label_columns(table);
        let cells = columns.get(column)?;
        cells.refuse_words(0..table.rows(), columns.remedy)?;
        let (names, of_row) = cells.classes(notices);
        let labelled: Vec<u32> =
            (0..table.rows() as u32).filter(|&row| of_row[row as usize].is_some()).collect();
        let problem = match names.len() {
            0 | 1 => Some("has fewer than two classes"),
            classes if classes == labelled.len() => {
                Some("has a different label in every row, so no two rows share a class")
            }
            _ => None,
        };
        if let Some(problem) = problem {
            return Err(error!(Data, "`{column}` {problem}; check "[labels]).within(table.name()));
        }
        if labelled.len() < table.rows() {
            notices.push(format!(
                "rows left out for lack of a label in `{column}`: {}",
                table.rows() - labelled.len()
            ));
        }
        let class = |row: u32| of_row[row as usize].unwrap_or(0) as usize;
        let mut sizes = vec![0; names.len()];
        labelled.iter().for_each(|&row| sizes[class(row)] += 1);
        let alone = sizes.iter().filter(|&&size| size == 1).count();
        if 2 * alone > labelled.len() {
            notices.warn(message!("{alone} of the " (labelled.len()) " labelled rows are alone "
                "in their class, so `{column}` looks like a measurement or an id; check "
                [labels]));
        } else if alone > 0 {
            let lone = names.iter().zip(&sizes).filter(|class| *class.1 == 1).map(|class| class.0);
            notices.push(message!("these classes of `{column}` have one row each, so no row is "
                "drawn to them; check their spelling: " (listed(lone))));
        }
        let (training, held_out) = match self.holdout {
            Some(fraction) => random::split(&labelled, fraction, class, self.holdout_stream()),
            None => (labelled, Vec::new()),
        };
        if self.holdout.is_some() && held_out.is_empty() {
            bail!(Data, [holdout] " sets no row aside; raise it");
        }
        Ok(Classes { names, of_row, training, held_out })
    }
}
