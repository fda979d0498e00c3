//! Describes each prototype by the rows nearest to it.
//!
//! A prototype's own coordinates need not resemble anyone: training moves it wherever it divides
//! the rows best, and in a metric's space it has no units at all.

use std::cmp::Reverse;
use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, Axis, s};

use crate::data::{Encoder, FeatureSource};
use crate::lfr::LfrModel;
use crate::lfr::model::apply::Scorer;
use crate::problem::moments::block_rows;

const MOST_CODES: usize = 12;
const MOST_COLUMNS: usize = 7;
/// The mean of fewer rows would show individuals to whoever reads the report.
pub(in crate::audit) const FEWEST_ROWS: usize = 10;

/// The model behind an audit, where it is one of ours.
#[derive(Debug)]
pub(in crate::audit) struct OwnModel {
    pub model: LfrModel,
    /// The columns in which its commonest codes differ most.
    pub columns: Vec<String>,
    /// Those codes, each with a value for each column.
    pub portraits: Vec<(usize, Vec<Typical>)>,
}

#[derive(Debug, PartialEq)]
pub(in crate::audit) enum Typical {
    /// In the column's own units.
    Mean(f64),
    Commonest {
        level: String,
        share: f64,
    },
}

struct SourceColumn {
    name: String,
    features: Range<usize>,
    /// Empty for a numeric column.
    levels: Vec<String>,
}

impl OwnModel {
    pub fn new(
        model: &LfrModel,
        scorer: &Scorer<'_>,
        encoded: &dyn FeatureSource,
        rows: &[u32],
    ) -> Self {
        let mut members = vec![Vec::new(); model.parameters.scores.len()];
        let codes = scorer.collect(rows, 1, |row, out| out[0] = row.code as f64);
        codes.iter().zip(rows).for_each(|(&code, &row)| members[code as usize].push(row));
        let mut shown: Vec<usize> =
            (0..members.len()).filter(|&code| members[code].len() >= FEWEST_ROWS).collect();
        shown.sort_by_key(|&code| Reverse(members[code].len()));
        shown.truncate(MOST_CODES);
        shown.sort_unstable();

        let shape = encoded.shape();
        let mut means = Array2::<f64>::zeros((shown.len(), shape.width()));
        let mut squares = Array1::<f64>::zeros(shape.width());
        let sizes: Array1<f64> = shown.iter().map(|&code| members[code].len() as f64).collect();
        for (place, &code) in shown.iter().enumerate() {
            for rows in members[code].chunks(block_rows(shape.columns())) {
                let features = encoded.encode(rows);
                for (feature, x) in (0..rows.len()).flat_map(|row| features.entries(row)) {
                    means[[place, feature]] += x / sizes[place];
                    squares[feature] += x * x;
                }
            }
        }
        let total = sizes.sum().max(1.0);
        let overall = sizes.dot(&means) / total;
        let between = sizes.dot(&(&means - &overall).pow2());
        let spread = squares - overall.pow2() * total;
        // The share of a column's variance that the codes explain.
        let explained = |column: &SourceColumn| {
            let part = s![column.features.clone()];
            between.slice(part).sum() / spread.slice(part).sum().max(1e-9)
        };
        let encoder = model.schema.space.encoder();
        let mut columns = columns(encoder);
        columns.sort_by(|a, b| explained(b).total_cmp(&explained(a)));
        columns.truncate(MOST_COLUMNS);

        let describe =
            |means| columns.iter().map(|column| column.typical(encoder, means)).collect();
        let portraits = shown.into_iter().zip(means.axis_iter(Axis(0)).map(describe)).collect();
        let columns = columns.into_iter().map(|column| column.name).collect();
        Self { model: model.clone(), columns, portraits }
    }
}

/// The table's columns, without the missing indicators and bins that the encoder adds.
fn columns(encoder: &Encoder) -> Vec<SourceColumn> {
    let (shape, names) = (encoder.shape(), encoder.columns());
    let mut columns = Vec::new();
    for (at, name) in encoder.feature_names().into_iter().take(shape.dense).enumerate() {
        if names.get(at) != Some(&name.as_str()) {
            break;
        }
        columns.push(SourceColumn { name, features: at..at + 1, levels: Vec::new() });
    }
    let categorical = encoder.categorical_columns().into_iter().take(names.len() - columns.len());
    for ((name, levels), first) in categorical.zip(shape.offsets()) {
        columns.push(SourceColumn { name, features: first..first + levels.len(), levels });
    }
    columns
}

impl SourceColumn {
    fn typical(&self, encoder: &Encoder, means: ArrayView1<'_, f64>) -> Typical {
        let first = self.features.start;
        let shares = self.levels.iter().enumerate().map(|(at, level)| (level, means[first + at]));
        match shares.rev().max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((level, share)) => Typical::Commonest { level: level.clone(), share },
            None => {
                // Undoing the scaling leaves a mean of zeros a rounding away from 0.
                let [mean, centre] = [means[first], 0.0].map(|z| encoder.original_units(first, z));
                Typical::Mean(if mean.abs() < 1e-9 * centre.abs() { 0.0 } else { mean })
            }
        }
    }
}
