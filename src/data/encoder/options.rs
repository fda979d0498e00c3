//! What the user asks of the encoding.

use serde::{Deserialize, Serialize};

use crate::data::Marks;
use crate::io::{setters, strings};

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
    /// By the median and the typical distance from it, with the tails compressed, so that outliers
    /// flatten nothing.
    Robust,
}

/// A scale, if one was asked for. Asking for the default equals not asking.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Asked(pub Option<Scale>);

impl Asked {
    pub fn or_default(self) -> Scale {
        self.0.unwrap_or_default()
    }
}

impl PartialEq for Asked {
    fn eq(&self, other: &Self) -> bool {
        self.or_default() == other.or_default()
    }
}

/// Which columns become features, and how.
///
/// By default every column without another role is a feature, unless it holds ids: numbers are
/// standardised, and text is one-hot.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Encoding {
    pub(crate) features: Vec<String>,
    pub(crate) ignore: Vec<String>,
    pub(crate) categorical: Vec<String>,
    pub(crate) scale: Asked,
    pub(crate) bins: usize,
    pub(crate) missing: Marks,
    pub(crate) min_category_rows: Option<usize>,
}

impl Encoding {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// Uses only these columns, even if they hold ids.
        features: impl IntoIterator<Item = impl Into<String>> => features, strings;
        /// Leaves these columns out.
        ignore: impl IntoIterator<Item = impl Into<String>> => ignore, strings;
        /// Makes a category of each value of these columns, even if they are numbers or many.
        categorical: impl IntoIterator<Item = impl Into<String>> => categorical, strings;
        /// How numeric columns are scaled. Default: `standard`, or `none` under a metric's
        /// [`Prior::Identity`](crate::Prior::Identity).
        scale: Scale => scale = Asked;
        /// Adds a categorical copy of each numeric column, cut at quantiles into at most this many
        /// bins. The default, 0, adds none.
        bins: usize => bins;
        /// The spellings of a missing value in any column, in place of `NA`, `?` and the other usual
        /// ones. An empty cell is always missing.
        missing: impl IntoIterator<Item = impl Into<String>> => missing, strings = Some;
        /// Categories with fewer rows are pooled with the unseen ones, and their names are not
        /// stored in the model. Default: 5.
        min_category_rows: usize => min_category_rows = Some;
    }
}
