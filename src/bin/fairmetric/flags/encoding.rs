//! Which columns become features, and how.

use clap::{Args, ValueEnum};
use fairmetric::{Encoding, Scale};

use super::{Needs, given};

#[derive(Clone, Copy, ValueEnum)]
enum ScaleFlag {
    /// To mean 0 and standard deviation 1; two-valued columns become 0 and 1
    Standard,
    /// As given
    None,
    /// By the median and the typical distance from it, with outliers and heavy tails compressed
    Robust,
}

#[derive(Args)]
#[command(next_help_heading = "Encoding")]
pub struct EncodingFlags {
    /// Use only these columns as features, even if they hold ids
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    features: Vec<String>,
    /// Leave these columns out
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Treat these columns as categories, even if they are numbers or have many values
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    categorical: Vec<String>,
    /// The spellings of a missing value, in place of NA, null, ? and the like; '' for none. An empty
    /// cell is always missing, and the model keeps the list
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true)]
    missing: Option<Vec<String>>,
    /// How numeric columns are scaled [default: standard, or none under a metric's prior]
    #[arg(long, value_name = "HOW")]
    scale: Option<ScaleFlag>,
    /// Pool the categories that have fewer rows, and keep their names out of the model [default: 5]
    #[arg(long, value_name = "N")]
    min_category_rows: Option<usize>,
}

impl EncodingFlags {
    pub fn needs(&self) -> Needs {
        let all_but = self.features.is_empty().then(|| self.ignore.clone());
        let needs = Needs { all_but, categorical: self.categorical.clone(), ..Needs::default() };
        needs.text(&self.categorical).numbers(&self.features)
    }

    pub fn encoding(&self, bins: Option<usize>) -> Encoding {
        let scale = self.scale.map(|scale| match scale {
            ScaleFlag::Standard => Scale::Standard,
            ScaleFlag::None => Scale::None,
            ScaleFlag::Robust => Scale::Robust,
        });
        let columns = Encoding::new().features(&self.features).ignore(&self.ignore);
        let columns = given(columns, self.missing.clone(), Encoding::missing);
        let columns = given(columns, self.min_category_rows, Encoding::min_category_rows);
        given(columns, scale, Encoding::scale)
            .categorical(&self.categorical)
            .bins(bins.unwrap_or(0))
    }
}
