//! From columns to features: what is learned from the training rows and kept in the model file.

mod bins;
mod bound;
mod fit;
mod inherit;
mod suspects;

use serde::{Deserialize, Serialize};

use bins::Bins;
pub(crate) use bound::Bound;

use super::features::Shape;
use super::levels::{MISSING, are_distinct};
use super::spelling::{fold_name, quoted};
use super::strings;
use crate::diagnostic::{Error, Result};
use crate::limits::{MAX_BINS, MAX_COLUMNS, MAX_DENSE_FEATURES, MAX_LEVELS};

/// How numeric columns are scaled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Scale {
    /// To mean 0 and standard deviation 1. A column with two values becomes 0 and 1.
    #[default]
    Standard,
    /// Not at all.
    None,
}

/// Which columns become features, and how.
///
/// By default every column without another role is a feature: numbers are standardised, and text
/// is one-hot.
///
/// ```
/// let encoding = fairmetric::Encoding::new().ignore(["fnlwgt"]).categorical(["zip"]).bins(16);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Encoding {
    pub(crate) features: Vec<String>,
    pub(crate) ignore: Vec<String>,
    pub(crate) categorical: Vec<String>,
    pub(crate) scale: Scale,
    pub(crate) bins: usize,
}

impl Encoding {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses only these columns.
    pub fn features(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { features: strings(names), ..self }
    }

    /// Leaves these columns out.
    pub fn ignore(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { ignore: strings(names), ..self }
    }

    /// Makes a category of each value of these columns, even if they are numbers or many.
    pub fn categorical(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { categorical: strings(names), ..self }
    }

    /// How numeric columns are scaled.
    pub fn scale(self, scale: Scale) -> Self {
        Self { scale, ..self }
    }

    /// Adds a categorical copy of each numeric column, cut at quantiles into at most this many
    /// bins. The default, 0, adds none.
    pub fn bins(self, bins: usize) -> Self {
        Self { bins, ..self }
    }
}

/// The features are the numeric columns, their missing indicators, the categorical columns'
/// levels and the numeric columns' bins, in that order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Encoder {
    numeric: Vec<Numeric>,
    categorical: Vec<Categorical>,
    bins: usize,
}

/// A column whose feature is `(value - center) / scale`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Numeric {
    name: String,
    center: f64,
    scale: f64,
    /// What stands in for a missing cell. `None` if training had no values: the feature is then 0.
    mean: Option<f64>,
    missing_indicator: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    bins: Option<Bins>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Categorical {
    name: String,
    /// `None` is the category of missing cells.
    levels: Vec<Option<String>>,
}

impl Encoder {
    pub fn validate(&self) -> Result<()> {
        let invalid = |name: &str| {
            Err(Error::model_file(format!(
                "the encoding of the column {} is not valid",
                quoted(name)
            )))
        };
        for column in &self.numeric {
            let numbers = [column.center, column.scale, column.mean.unwrap_or(0.0)];
            let is_sound = numbers.iter().all(|number| number.is_finite())
                && column.scale > 0.0
                && column.bins.as_ref().is_none_or(Bins::is_sound);
            if !is_sound {
                return invalid(&column.name);
            }
        }
        for Categorical { name, levels } in &self.categorical {
            if !(1..=MAX_LEVELS).contains(&levels.len())
                || !are_distinct(levels.iter().map(Option::as_deref))
            {
                return invalid(name);
            }
        }
        let columns = self.columns();
        let distinct: foldhash::HashSet<_> = columns.iter().collect();
        if distinct.len() != columns.len()
            || !(1..=MAX_COLUMNS).contains(&columns.len())
            || self.shape().dense > MAX_DENSE_FEATURES
            || self.bins > MAX_BINS
        {
            return Err(Error::model_file(
                "the encoder's columns are missing, repeated or too many",
            ));
        }
        Ok(())
    }

    pub fn shape(&self) -> Shape {
        let levels = self.categorical.iter().map(|column| column.levels.len());
        let bins = self.binned().map(|(_, bins)| bins.len());
        Shape {
            dense: self.numeric.len() + self.indicated().count(),
            levels: levels.chain(bins).collect(),
        }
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

    /// Whether every numeric column is used as given.
    pub fn is_unscaled(&self) -> bool {
        self.numeric.iter().all(|column| (column.center, column.scale) == (0.0, 1.0))
    }

    /// The table column behind a dense feature or, counting on from those, a categorical one.
    pub fn column_of(&self, index: usize) -> &str {
        let dense = self.numeric.iter().chain(self.indicated()).map(|column| &column.name);
        let coded = self.categorical.iter().map(|column| &column.name);
        let binned = self.binned().map(|(column, _)| &column.name);
        dense.chain(coded).chain(binned).nth(index).map_or("", String::as_str)
    }

    pub fn scale(&self) -> Scale {
        if !self.numeric.is_empty() && self.is_unscaled() { Scale::None } else { Scale::Standard }
    }

    pub fn uses(&self, column: &str) -> bool {
        let wanted = fold_name(column);
        self.columns().into_iter().any(|name| fold_name(name) == wanted)
    }

    pub fn bins(&self) -> usize {
        self.bins
    }

    /// Undoes the scaling of a numeric feature, and leaves any other as it is.
    pub fn original_units(&self, feature: usize, value: f64) -> f64 {
        self.numeric.get(feature).map_or(value, |column| value * column.scale + column.center)
    }

    /// The name and level names of each categorical column, in the order of [`Shape::levels`].
    pub fn categorical_columns(&self) -> Vec<(String, Vec<String>)> {
        let shown = |level: &Option<String>| level.as_deref().unwrap_or(MISSING).to_owned();
        (self.categorical.iter())
            .map(|column| (column.name.clone(), column.levels.iter().map(shown).collect()))
            .chain(self.binned().map(|(column, bins)| (column.name.clone(), bins.names())))
            .collect()
    }

    fn indicated(&self) -> impl Iterator<Item = &Numeric> {
        self.numeric.iter().filter(|column| column.missing_indicator)
    }

    fn binned(&self) -> impl Iterator<Item = (&Numeric, &Bins)> {
        self.numeric.iter().filter_map(|column| Some((column, column.bins.as_ref()?)))
    }
}
