//! What the user asks of a release.

use crate::diagnostic::{Result, bail, message};
use crate::metric::MetricModel;
use crate::options::{Spec, options, require_fraction, setter};
use crate::problem::variant::Fairness;
use crate::run::RunOptions;

options! {
    /// Releases a whole table, from which no rule can tell the groups apart by more than a gap.
    ///
    /// ```
    /// use fairmetric::{ReadOptions, ReleaseParams, Table};
    ///
    /// let table = Table::read("datasets/german.csv", &ReadOptions::new())?;
    /// let release = ReleaseParams::new().sensitive("age>25").keep(["credit"]).release(&table)?;
    /// assert!(release.summary.gap <= 0.02);
    /// let released = release.table()?;
    /// assert_eq!((released.rows(), released.column_names().len()), (1000, 20));
    /// # Ok::<(), fairmetric::Error>(())
    /// ```
    #[command(next_help_heading = None)]
    pub struct ReleaseParams {
        /// The groups: a column (`sex`), one value against the rest (`race=Black`) or a threshold
        /// (`age>25`). Given twice, the groups are crossed. These columns are not released.
        #[arg(long, value_name = "SPEC", required = true)]
        sensitive: Vec<Spec>,
        /// The largest gap between two groups that any use of the released columns may have. Default: 0.02.
        #[arg(long, value_name = "G")]
        max_gap: Option<f64>,
        /// Copies these columns as they are, such as an outcome or an id. They are outside the guarantee.
        #[arg(long, value_name = "COLS", value_delimiter = ',')]
        keep: Vec<String>,
        /// Favours these columns, such as a model's score, at the cost of the others.
        #[arg(long, value_name = "COLS", value_delimiter = ',')]
        preserve: Vec<String>,
        /// Among whom the groups are balanced. Default: parity.
        #[arg(long, value_name = "CRITERION")]
        fairness: Option<Fairness>,
        /// For opportunity and odds, the labels: a column, or a rule for the positive rows (`grade>=10`).
        #[arg(long, value_name = "SPEC")]
        target: Option<String>,
        /// The target's positive label. Default: 1, true or yes, else the later of two.
        #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
        positive: Option<String>,
        /// The column that names the people, who must each have one row. It is not released.
        #[arg(long, value_name = "COL")]
        id: Option<String>,
        /// Is refused with the reason: a release counts every row once.
        #[arg(long, value_name = "COL", hide = true)]
        weight: Option<String>,
        /// Releases only these columns.
        #[arg(long, value_name = "COLS", value_delimiter = ',')]
        features: Vec<String>,
        /// Leaves these columns out.
        #[arg(long, value_name = "COLS", value_delimiter = ',')]
        ignore: Vec<String>,
        /// Treats these columns as categories, even if they are numbers or have many values.
        #[arg(long, value_name = "COLS", value_delimiter = ',')]
        categorical: Vec<String>,
        /// The spellings of a missing value, in place of NA, null, ? and the like; '' for none.
        #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true)]
        missing: Option<Vec<String> >,
        /// Never releases a category that has fewer rows. Default: 5.
        #[arg(long, value_name = "N")]
        min_category_rows: Option<usize>,
    }
    inputs {
        /// Takes the distance between two rows from this metric.
        metric: MetricModel,
    }
    internal {
        run: RunOptions,
    }
}

impl ReleaseParams {
    /// The defaults, with no sensitive column yet.
    pub fn new() -> Self {
        Self::default()
    }

    setter! {
        /// The seed, the device, the threads, and who watches or stops the job. A release has no solver
        /// and no limits.
        run: RunOptions => run
    }

    pub(crate) fn gap(&self) -> f64 {
        self.max_gap.unwrap_or(0.02)
    }

    pub(crate) fn criterion(&self) -> Fairness {
        self.fairness.unwrap_or_default()
    }

    /// Checks all that needs no table, so that a caller can fail before it reads one.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        require_fraction(message!([max_gap]), self.max_gap)?;
        self.metric.iter().try_for_each(|metric| metric.require_encoder().map(drop))?;
        if self.sensitive.is_empty() {
            bail!(Usage, "there are no groups to hide; give "[sensitive]);
        } else if self.weight.is_some() {
            bail!(Usage, "a release takes no " [weight] ", since it balances whole rows and cannot "
                "share a heavy one among clusters; " [keep] " copies a column of weights, but the "
                "guarantee still counts each row once");
        }
        match (self.criterion(), &self.target) {
            (Fairness::Parity, Some(_)) => bail!(Usage, [target] " is only for "
                [fairness = Fairness::Opportunity] " and " [fairness = Fairness::Odds] "; to copy an "
                "outcome as it is, name it in " [keep]),
            (Fairness::Parity, None) if self.positive.is_some() => {
                bail!(Usage, [positive] " names a label of " [target])
            }
            (Fairness::Parity, None) | (_, Some(_)) => Ok(()),
            (criterion, None) => bail!(Usage, [fairness = criterion] " balances the groups within "
                "the labels, so it needs " [target]),
        }
    }
}
