//! From columns to features: what is learned from the training rows and kept in the model file.

pub(crate) mod bins;
mod bound;
mod fit;
pub(crate) mod identifying;
pub(super) mod ids;
pub(crate) mod numeric;
mod options;
pub(crate) mod profile;
pub(crate) mod training;

pub(crate) use bound::Bound;
pub use options::{Encoding, Scale};
pub(crate) use training::TrainingRows;

use std::sync::Arc;

use self::bins::Bins;
use self::numeric::{Numeric, Tails};
use self::profile::{ColumnProfile, Spread, TableProfile};
use super::cells::Remedy;
use super::levels::Level;
use super::{Columns, MissingMarks, Patch, ReadingRules, Shape};
use crate::io::{Table, fold_name};

/// Numeric features, missing indicators included.
pub(crate) const MAX_DENSE_FEATURES: usize = 16_384;
/// How the category of missing cells is shown.
const MISSING: &str = "(missing)";

/// The features are the numeric columns, their missing indicators, the categorical columns'
/// levels and the numeric columns' bins, in that order.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Encoder {
    pub numeric: Vec<Numeric>,
    pub categorical: Vec<Categorical>,
    pub bins: usize,
    pub missing: MissingMarks,
    pub rules: ReadingRules,
    /// The list columns that have an element among the features, and their lengths.
    pub lists: Vec<(String, usize)>,
    /// The features' columns that were durations in their file.
    pub durations: Vec<String>,
    pub profile: Arc<TableProfile>,
    /// The numeric column that holds another model's score, which no row may lack.
    pub score: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Categorical {
    pub name: String,
    pub levels: Vec<Level>,
}

impl Encoder {
    pub fn shape(&self) -> Shape {
        let levels = self.categorical.iter().map(|column| column.levels.len());
        let levels = levels.chain(self.binned().map(|(_, bins)| bins.len())).collect();
        Shape { dense: self.numeric.len() + self.indicated().count(), levels }
    }

    /// A table's columns under the rules that this encoder was fitted with.
    pub fn columns_of<'a>(&self, table: &'a Table, taken: &[impl ToString]) -> Columns<'a> {
        let columns = Columns::new(table, &self.missing, taken);
        Columns { remedy: Remedy::FitAgain, rules: self.rules, ..columns }
    }

    pub fn feature_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.numeric.iter().map(|column| column.name.clone()).collect();
        names.extend(self.indicated().map(|column| format!("{}={MISSING}", column.name)));
        for (column, levels) in self.categorical_columns() {
            names.extend(levels.iter().map(|level| format!("{column}={level}")));
        }
        names
    }

    /// The input columns in use: the numeric ones, then the categorical ones.
    pub fn columns(&self) -> Vec<&str> {
        let numeric = self.numeric.iter().map(|column| column.name.as_str());
        numeric.chain(self.categorical.iter().map(|column| column.name.as_str())).collect()
    }

    pub fn text_columns(&self) -> Vec<String> {
        self.categorical.iter().map(|column| column.name.clone()).collect()
    }

    /// The table column behind a dense feature or, counting on from those, a categorical one.
    pub fn column_of(&self, index: usize) -> &str {
        let dense = self.numeric.iter().chain(self.indicated()).map(|column| &column.name);
        let coded = self.categorical.iter().map(|column| &column.name);
        let binned = self.binned().map(|(column, _)| &column.name);
        dense.chain(coded).chain(binned).nth(index).map_or("", String::as_str)
    }

    pub fn scale(&self) -> Scale {
        match self.numeric.first().map(|column| column.tails) {
            Some(Tails::Compressed) => Scale::Robust,
            Some(_) if self.numeric.iter().all(Numeric::is_unscaled) => Scale::None,
            _ => Scale::Standard,
        }
    }

    /// The same features with the numeric columns as given, unless they are so already.
    pub fn unscaled(&self) -> Option<Self> {
        let mut numeric = self.numeric.clone();
        for column in &mut numeric {
            (column.center, column.scale, column.tails) = (0.0, 1.0, Tails::Linear);
        }
        (numeric != self.numeric).then(|| Self { numeric, ..self.clone() })
    }

    pub fn uses(&self, column: &str) -> bool {
        self.columns().into_iter().map(fold_name).any(|name| name == fold_name(column))
    }

    /// Undoes the scaling of a numeric feature, and leaves any other as it is.
    pub fn original_units(&self, feature: usize, value: f64) -> f64 {
        self.numeric.get(feature).map_or(value, |column| column.original(value))
    }

    /// The name and level names of each categorical column, in the order of [`Shape::levels`].
    pub fn categorical_columns(&self) -> Vec<(String, Vec<String>)> {
        let shown = |level: &Option<String>| level.as_deref().unwrap_or(MISSING).to_owned();
        (self.categorical.iter())
            .map(|column| (column.name.clone(), column.levels.iter().map(shown).collect()))
            .chain(self.binned().map(|(column, bins)| (column.name.clone(), bins.names())))
            .collect()
    }

    /// What the scaling alone tells, for a few rows or a model file that has no profile. At most one
    /// training row in 900 is 30 deviations out.
    pub fn guess_profile(&self) -> TableProfile {
        let spread = |column: &Numeric| Spread {
            common: None,
            edges: [-1.0, 0.0, 1.0].map(|z| column.mean.unwrap_or(0.0) + z * column.scale).into(),
            fences: (column.scale != 1.0).then(|| [-30.0, 30.0].map(|z| column.original(z))),
        };
        let columns = self.columns().into_iter().enumerate().map(|(at, name)| {
            let spread = self.numeric.get(at).map(spread);
            ColumnProfile { name: name.into(), spread, counts: vec![] }
        });
        TableProfile { rows: 0, columns: columns.collect() }
    }

    /// For each of the [`columns`](Self::columns), a few values that stand for the training rows,
    /// with their shares. A category's value is the number of its level.
    pub fn typical_values(&self) -> Vec<Vec<(f64, f64)>> {
        let levels = self.categorical.iter().map(|column| column.levels.len());
        let levels = self.numeric.iter().map(|_| 0).chain(levels);
        self.profile.columns.iter().zip(levels).map(|(usual, n)| usual.typical(n)).collect()
    }

    /// For each of the columns, what gives so many rows one of those values there.
    pub fn patchers(&self) -> impl Iterator<Item = impl Fn(f64, usize) -> Patch> {
        let mut next = (self.numeric.len(), self.categorical.len());
        (0..self.columns().len()).map(move |column| {
            let (numeric, (indicator, binned)) = (self.numeric.get(column), next);
            next.0 += usize::from(numeric.is_some_and(|own| own.missing_indicator));
            next.1 += usize::from(numeric.is_some_and(|own| own.bins.is_some()));
            move |value: f64, rows: usize| {
                let Some(numeric) = numeric else {
                    let codes = vec![(column - self.numeric.len(), vec![value as u32; rows])];
                    return Patch { dense: Vec::new(), codes };
                };
                let mut dense = vec![(column, vec![numeric.feature(value); rows])];
                dense.extend(numeric.missing_indicator.then(|| (indicator, vec![0.0; rows])));
                let codes = numeric.bins.iter().map(|bins| (binned, vec![bins.code(value); rows]));
                Patch { dense, codes: codes.collect() }
            }
        })
    }

    fn indicated(&self) -> impl Iterator<Item = &Numeric> {
        self.numeric.iter().filter(|column| column.missing_indicator)
    }

    fn binned(&self) -> impl Iterator<Item = (&Numeric, &Bins)> {
        self.numeric.iter().filter_map(|column| Some((column, column.bins.as_ref()?)))
    }
}
