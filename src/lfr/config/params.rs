//! What the user asks of a fair representation, before any default is filled in.

use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "cli")]
use super::settings::WEIGHTED;
use super::settings::{
    ConstrainedOptions, SharedOptions, WeightedOptions, constrained_methods, shared_methods,
    weighted_methods,
};
use crate::data::Encoding;
use crate::io::Triplets;
use crate::lfr::model::LfrModel;
use crate::metric::MetricModel;
use crate::options::{Spec, options, setter};
use crate::problem::variant::{Alphas, Distance, Fairness, Guidance, LossScale, Mode};
use crate::run::{Callback, Checkpoint, RunOptions};

options! {
    /// Builds and fits a fair representation (Zemel et al. 2013).
    ///
    /// By default that is the most accurate code within a gap, guided by trees. A setting that only the
    /// paper's weighted model has selects that model instead: [`mode`](Self::mode), a term's weight,
    /// [`alphas`](Self::alphas), [`distance`](Self::distance), [`loss_scale`](Self::loss_scale),
    /// [`restarts`](Self::restarts) or [`triplets`](Self::triplets).
    ///
    /// A setting that is left alone takes its value from the [`init`](Self::init) model if there is
    /// one, and otherwise the default given here.
    ///
    /// ```
    /// use fairmetric::{LfrParams, ReadOptions, Table};
    ///
    /// let table = Table::read("datasets/german.csv", &ReadOptions::new())?;
    /// let fit = LfrParams::new().sensitive("age>25").target("credit").positive("good").fit(&table)?;
    /// assert!(fit.train_decision_gap.unwrap() < 0.05);
    /// let predictions = fit.model.predict(&table)?;
    /// assert_eq!(predictions.probabilities.len(), 1000);
    /// # Ok::<(), fairmetric::Error>(())
    /// ```
    #[command(next_help_heading = None)]
    pub struct LfrParams {
        /// The groups: a column (`sex`), one value against the rest (`race=Black`) or a threshold
        /// (`age>25`). Given twice, the groups are crossed, unless each is taken by itself.
        #[arg(long, value_name = "SPEC", required = true)]
        sensitive: Vec<Spec>,
        /// The column to predict, or a rule for the positive rows (`grade>=10`). Without one, the
        /// model only represents.
        #[arg(long, value_name = "SPEC")]
        target: Option<String>,
        /// The target's positive label. Default: 1, true or yes, else the later of two.
        #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
        positive: Option<String>,
        /// A column with another model's score, on any scale, to start from in place of the trees for
        /// the label. Without a target, the codes are grades of that score.
        #[arg(long, value_name = "COL")]
        score: Option<String>,
        /// The column that says how many rows each row stands for. Rows of weight 0 take no part.
        #[arg(long, value_name = "COL")]
        weight: Option<String>,
        /// The column that names the people, so that each counts once and is held out whole.
        #[arg(long, value_name = "COL")]
        id: Option<String>,
        /// Keeps this share of the rows out of the fit, to be audited.
        #[arg(long, value_name = "FRACTION")]
        holdout: Option<f64>,
        /// Fits from this many starting points and keeps the lowest objective. Default: 1.
        #[arg(long, value_name = "N", help_heading = WEIGHTED)]
        restarts: Option<usize>,
    }
    groups {
        constrained: ConstrainedOptions,
        shared: SharedOptions,
        weighted: WeightedOptions,
        encoding: Encoding,
        run: RunOptions,
    }
    inputs {
        /// Judgements of which rows are alike, which then shape the shared alphas.
        triplets: Triplets,
        /// Fits in this metric's space, with fixed alphas. The model carries the metric with it.
        metric: MetricModel,
        /// Starts from this model and keeps its encoding. An interrupted one resumes its schedule.
        init: LfrModel,
    }
    internal {
        has_no_groups: bool,
        checkpoint: Option<Checkpoint<LfrModel>>,
    }
}

impl LfrParams {
    /// The defaults, with no sensitive column and no target yet.
    pub fn new() -> Self {
        Self::default()
    }

    constrained_methods!(constrained);
    shared_methods!(shared);
    weighted_methods!(weighted);
    setter! {
        /// Which columns are features, and how they are encoded.
        encoding: Encoding => encoding
    }
    setter! {
        /// The device, the solver and the limits.
        run: RunOptions => run
    }

    /// Says that there are no groups, in place of [`sensitive`](Self::sensitive). The fit is then
    /// the weighted model without its fairness terms.
    #[must_use]
    pub fn without_groups(self) -> Self {
        Self { has_no_groups: true, ..self }
    }

    /// Calls `save` with the model as it stands at this interval, and before a GPU fault ends the
    /// fit.
    #[must_use]
    pub fn checkpoint(
        mut self,
        every: Duration,
        save: impl Fn(&LfrModel) + Send + Sync + 'static,
    ) -> Self {
        self.checkpoint = Some(Checkpoint { every, save: Callback(Arc::new(save)) });
        self
    }
}
