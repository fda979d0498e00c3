//! Where in a table a model's outputs are.

use crate::data::Marks;
use crate::io::{setters, strings};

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
#[derive(Clone, Debug, Default)]
pub struct Outputs {
    pub(super) target: Option<String>,
    pub(super) positive: Option<String>,
    pub(super) multiclass: bool,
    pub(super) score: Option<String>,
    pub(super) threshold: Option<f64>,
    pub(super) decision: Option<String>,
    pub(super) code: Option<String>,
    pub(super) released: Vec<String>,
    pub(super) features: Vec<String>,
    pub(super) missing: Marks,
}

impl Outputs {
    /// No columns yet. At least one of `score`, `decision`, `code` and `released` is needed.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// The true labels: a column, or a rule such as `grade>=10`.
        target: impl Into<String> => target = Some;
        /// The positive label. Default: 1, true or yes, else the later of two.
        positive: impl Into<String> => positive = Some;
        /// Keeps every label of the target and the decision as a class of its own.
        multiclass: bool => multiclass;
        /// A column of numbers that are higher for the positive label.
        score: impl Into<String> => score = Some;
        /// Without a `decision`, the score from which one is positive. Default: 0.5 for probabilities.
        threshold: f64 => threshold = Some;
        /// The decisions: a column of the target's labels or of 0 and 1, or a rule such as `call=hire`.
        decision: impl Into<String> => decision = Some;
        /// A column of categories that is released in place of the rows.
        code: impl Into<String> => code = Some;
        /// Columns that are released together, and probed for the group.
        released: impl IntoIterator<Item = impl Into<String>> => released, strings;
        /// The columns by which rows are alike, for the consistency of the scores.
        features: impl IntoIterator<Item = impl Into<String>> => features, strings;
        /// The spellings of a missing value, in place of the usual ones.
        missing: impl IntoIterator<Item = impl Into<String>> => missing, strings = Some;
    }
}
