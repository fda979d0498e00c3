//! Where in a table a model's outputs are.

use crate::io::Table;
use crate::options::options;

options! {
    /// Names the columns that hold some model's outputs, for [`measure`](crate::AuditOptions::measure).
    ///
    /// ```
    /// use fairmetric::{AuditOptions, Outputs, ReadOptions, Table};
    ///
    /// // The lender's own verdicts, as if they were a model's.
    /// let table = Table::read("datasets/german.csv", &ReadOptions::new())?;
    /// let outputs = Outputs::new().decision("credit=good");
    /// let audit = AuditOptions::new().sensitive("age>25").measure(&table, &outputs)?;
    /// assert!(audit.certificate.unwrap().bound > audit.decision_gap.unwrap());
    /// # Ok::<(), fairmetric::Error>(())
    /// ```
    #[command(next_help_heading = None)]
    pub struct Outputs {
        /// The true labels: a column, or a rule for the positive rows (`grade>=10`).
        #[arg(long, value_name = "SPEC")]
        target: Option<String>,
        /// The positive label. Default: 1, true or yes, else the later of two.
        #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
        positive: Option<String>,
        /// Keeps every label of the target and the decision as a class of its own.
        #[arg(long)]
        multiclass: bool,
        /// A column of numbers that are higher for the positive label.
        #[arg(long, value_name = "COL")]
        score: Option<String>,
        /// Without a column of decisions, the score from which one is positive. Default: 0.5 for
        /// probabilities.
        #[arg(long, value_name = "T")]
        threshold: Option<f64>,
        /// The decisions: a column of the target's labels or of 0 and 1, or a rule (`call=hire`).
        #[arg(long, value_name = "SPEC")]
        decision: Option<String>,
        /// A column of categories that is released in place of the rows, and certified.
        #[arg(long, value_name = "COL")]
        code: Option<String>,
        /// Columns that are released together. Their distance between the groups is counted, and they
        /// are probed for the group.
        #[arg(long, value_name = "COLS", value_delimiter = ',')]
        released: Vec<String>,
        /// Columns of the released table to leave out of the check, such as those that were copied.
        #[arg(long, value_name = "COLS", value_delimiter = ',', requires = "released_file")]
        ignore: Vec<String>,
        /// The columns by which rows are alike, for the consistency of the scores.
        #[arg(long, value_name = "COLS", value_delimiter = ',', conflicts_with = "metric")]
        features: Vec<String>,
        /// The spellings of a missing value, in place of NA, null, ? and the like; '' for none.
        #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true)]
        missing: Option<Vec<String> >,
    }
    inputs {
        /// A table with the same rows in the same order, which holds the released columns. They are by
        /// default all of its columns but for the target, the id and the weights.
        released_table: Table,
    }
}

impl Outputs {
    /// No columns yet. At least one of `score`, `decision`, `code`, `released` and `released_table` is needed.
    pub fn new() -> Self {
        Self::default()
    }
}
