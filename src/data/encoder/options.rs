//! What the user asks of the encoding.

use crate::options::{choice, options};

choice! {
    /// How numeric columns are scaled.
    Scale {
        /// To mean 0 and standard deviation 1; a column with two values becomes 0 and 1
        #[default]
        Standard = "standard",
        /// Not at all
        None = "none",
        /// By the median and the typical distance from it, with outliers and heavy tails compressed
        Robust = "robust",
    }
}

options! {
    /// Which columns become features, and how.
    ///
    /// By default every column without another role is a feature, unless it holds ids: numbers are
    /// standardised, and text is one-hot.
    #[derive(PartialEq)]
    #[command(next_help_heading = "Encoding")]
    pub struct Encoding {
        /// Uses only these columns as features, even if they hold ids.
        #[arg(long, value_name = "COLS", value_delimiter = ',')]
        features: Vec<String>,
        /// Leaves these columns out.
        #[arg(long, value_name = "COLS", value_delimiter = ',')]
        ignore: Vec<String>,
        /// Treats these columns as categories, even if they are numbers or have many values.
        #[arg(long, value_name = "COLS", value_delimiter = ',')]
        categorical: Vec<String>,
        /// The spellings of a missing value, in place of NA, null, ? and the like; '' for none. An
        /// empty cell is always missing, and the model keeps the list.
        #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true)]
        missing: Option<Vec<String> >,
        /// How numeric columns are scaled. Default: standard, or none under a metric's prior.
        #[arg(long, value_name = "HOW")]
        scale: Option<Scale>,
        /// Adds a copy of each numeric column, cut at quantiles into at most this many bins.
        #[arg(long, value_name = "B", default_value_t = 0)]
        bins: usize,
        /// Pools the categories that have fewer rows, and keeps their names out of the model. Default: 5.
        #[arg(long, value_name = "N")]
        min_category_rows: Option<usize>,
    }
}

impl Encoding {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// To ask for the default scale is the same as not to ask.
    pub(crate) fn is_default(&self) -> bool {
        [Self::new(), Self::new().scale(Scale::default())].contains(self)
    }
}
