//! A fitted fair representation.

pub(crate) mod apply;
mod codes;
pub(crate) mod frontier;
mod importances;
mod order;
pub(crate) mod rate;
pub(crate) mod reasons;
pub(crate) mod schema;
pub(crate) mod space;
mod what_if;

use std::collections::BTreeMap;
use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

use self::frontier::Frontier;
use self::schema::Schema;
use super::guide::Guide;
use super::objective::terms::Need;
use super::weighted::schedule::Position;
use super::{LfrSettings, Term};
use crate::data::split::RowSplit;
use crate::data::{NO_LABEL, Sensitive, Target};
use crate::diagnostic::{Notices, Result, bail, message};
use crate::io::Table;
use crate::metric::MetricModel;
use crate::options::require_fraction;
use crate::problem::tally::Decision;
use crate::problem::variant::{Alphas, Mode};
use crate::provenance::{FileDigest, Provenance};
use crate::run::StopReason;

/// Prototypes, their scores and feature weights, with the encoding that leads to them.
///
/// Applying a model needs no GPU and no options: it finds its columns by name.
#[derive(Clone, Debug, PartialEq)]
pub struct LfrModel {
    pub(crate) settings: LfrSettings,
    pub(crate) schema: Schema,
    pub(crate) parameters: LfrParameters,
    pub(crate) provenance: Provenance,
    pub(crate) history: History,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LfrParameters {
    /// K × D.
    pub prototypes: Array2<f64>,
    pub scores: Array1<f64>,
    /// K × classes, if it is `multiclass`. Each of `scores` is then its row's largest.
    pub class_scores: Option<Array2<f64>>,
    /// 1 × D, or a row per group.
    pub alpha: Array2<f64>,
    /// The guide, and each prototype's coefficient for each stratum's probability, which add to its distance.
    pub guide: Option<(Arc<Guide>, Array2<f64>)>,
    /// The training rows' mean.
    pub mean: Vec<f64>,
}

/// How the fit went.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct History {
    pub stop_reason: StopReason,
    /// Where an interrupted fit goes on.
    pub resume: Option<Position>,
    pub loss_curve: Vec<f64>,
    pub frontier: Option<Frontier>,
    /// The threshold of the fit, if that is no longer the one in the settings.
    pub fitted_threshold: Option<f64>,
    pub file: FileDigest,
}

impl LfrParameters {
    /// Without a guide. Each prototype has a row of `scores`: one, or a probability for each class.
    pub fn new(
        prototypes: Array2<f64>,
        scores: Array2<f64>,
        alpha: Array2<f64>,
        mean: Vec<f64>,
    ) -> Self {
        let class_scores = (scores.ncols() > 1).then(|| scores.clone());
        let scores = scores.rows().into_iter().map(|row| row.fold(0.0, |a, &b| b.max(a))).collect();
        Self { prototypes, scores, class_scores, alpha, guide: None, mean }
    }

    /// These, with other scores.
    pub fn with_scores(self, scores: Array2<f64>) -> Self {
        Self { guide: self.guide, ..Self::new(self.prototypes, scores, self.alpha, self.mean) }
    }
}

impl LfrModel {
    /// The settings that it was fitted with.
    pub fn settings(&self) -> &LfrSettings {
        &self.settings
    }

    /// Whether its fit had what this term needs, such as labels or triplets.
    #[doc(hidden)]
    pub fn has_term(&self, term: Term) -> bool {
        let is_met = |need: &Need| match need {
            Need::Groups => self.schema.sensitive.is_some(),
            Need::Labels => self.schema.target.is_some() || self.score().is_some(),
            Need::Triplets => term.weight(self.settings.weighted()) > 0.0,
        };
        let counts = !self.settings.is_constrained() || term.serves_a_constraint();
        counts && term.needs.iter().all(is_met)
    }

    /// The table columns that its features come from.
    pub fn columns(&self) -> Vec<&str> {
        self.schema.space.encoder().columns()
    }

    /// The columns to read with [`ReadOptions::text_columns`](crate::ReadOptions::text_columns),
    /// because the model takes them as categories.
    pub fn text_columns(&self) -> Vec<String> {
        self.schema.space.encoder().text_columns()
    }

    /// The names of the D encoded features.
    pub fn features(&self) -> Vec<String> {
        self.schema.space.feature_names()
    }

    /// The names of the training groups.
    pub fn groups(&self) -> &[String] {
        &self.schema.groups
    }

    /// The specs that define the groups, such as `age>25`.
    pub fn sensitive(&self) -> Vec<String> {
        let splits = self.schema.sensitive.iter().flat_map(|sensitive| &sensitive.splits);
        splits.map(RowSplit::spec).collect()
    }

    /// The columns that those specs read, each once.
    #[doc(hidden)]
    pub fn sensitive_columns(&self) -> Vec<&str> {
        self.schema.sensitive.as_ref().map(Sensitive::columns).unwrap_or_default()
    }

    /// Whether it needs those columns whenever it is applied, and so treats people by their group.
    pub fn reads_group(&self) -> bool {
        self.settings.use_group || self.settings.alphas == Alphas::PerGroup
    }

    /// If it has a guide, each column's share of what the trees gain in predicting the label, the
    /// largest first. The decisions also rest on the trees for the group, so for those see
    /// [`Audit::decision_importances`](crate::Audit::decision_importances).
    pub fn guide_importances(&self) -> Option<Vec<(String, f64)>> {
        let (guide, _) = self.parameters.guide.as_ref()?;
        let axes = self.metric().map(MetricModel::output_columns);
        let mut shares = BTreeMap::<String, f64>::new();
        for (index, share) in guide.importances.iter().enumerate() {
            let axis = axes.as_ref().and_then(|axes| axes.get(index)).map(String::as_str);
            let column = axis.unwrap_or_else(|| self.schema.space.encoder().column_of(index));
            let is_group = index == guide.binning.width();
            let column =
                if is_group { self.sensitive_columns().join(" & ") } else { column.into() };
            *shares.entry(column).or_default() += share;
        }
        let mut shares = Vec::from_iter(shares);
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        Some(shares)
    }

    /// The column that it predicts.
    pub fn target(&self) -> Option<&str> {
        self.schema.target.as_ref().map(Target::column)
    }

    /// The column of another model's score that it starts from, and so needs whenever it is applied.
    pub fn score(&self) -> Option<&str> {
        let encoder = self.schema.space.encoder();
        encoder.score.map(|at| &*encoder.numeric[at].name)
    }

    /// The mean of that score among each code's training rows. Under a robust scale, far scores count
    /// as nearer ones.
    pub fn mean_scores(&self) -> Option<Vec<f64>> {
        let encoder = self.schema.space.encoder();
        let of_column = |at: usize| {
            let means = self.parameters.prototypes.column(at);
            means.iter().map(|&mean| encoder.original_units(at, mean)).collect()
        };
        encoder.score.map(of_column)
    }

    /// Whether its codes rise with its score, and so are grades.
    pub(crate) fn has_grades(&self) -> bool {
        self.settings.is_constrained() && (self.labels().is_some() || self.score().is_some())
    }

    /// The column that weighted its training rows.
    pub fn weight(&self) -> Option<&str> {
        self.schema.weight.as_deref()
    }

    /// The column that named the people of its training rows, if some had several. An audit then goes
    /// by that column too.
    pub fn id(&self) -> Option<&str> {
        self.schema.id.as_deref()
    }

    /// The target's negative and positive label. A `multiclass` model has neither.
    pub fn labels(&self) -> Option<[&str; 2]> {
        match self.classes() {
            [negative, positive] if !self.settings.multiclass => Some([negative, positive]),
            _ => None,
        }
    }

    /// The labels that it can predict: its [`labels`](Self::labels), or all of a `multiclass` target.
    pub fn classes(&self) -> &[String] {
        self.schema.target.as_ref().map_or(&[], |target| &target.classes)
    }

    /// The place of each row's target among the [`classes`](Self::classes); `None` if missing.
    #[doc(hidden)]
    pub fn read_classes(&self, table: &Table) -> Result<Vec<Option<usize>>> {
        let Some(target) = &self.schema.target else {
            bail!(Usage, "this model was fitted without " [target] ", so it has no labels");
        };
        let labels =
            target.read(&self.schema.columns_of(table), |_| true, &mut Notices::default())?;
        Ok(labels.into_iter().map(|label| (label != NO_LABEL).then_some(label.into())).collect())
    }

    /// This model, deciding at another threshold. A `soft` model was only made fair at its own.
    pub fn with_threshold(mut self, threshold: f64) -> Result<Self> {
        require_fraction(message!([threshold]), threshold)?;
        if self.labels().is_none() {
            bail!(Usage, [threshold] " needs a model that has a positive label");
        }
        self.history.fitted_threshold.get_or_insert(self.settings.threshold);
        self.history.fitted_threshold.take_if(|fitted| *fitted == threshold);
        self.settings.threshold = threshold;
        Ok(self)
    }

    /// Its parameters as the weighted model's optimiser has them.
    pub(crate) fn point(&self) -> Vec<f64> {
        let LfrParameters { prototypes, scores, class_scores, alpha, .. } = &self.parameters;
        let learned = alpha.iter().filter(|_| self.settings.alphas != Alphas::Fixed);
        // Logits are centred, which keeps them within their bounds.
        let logits = |probabilities: ArrayView1<'_, f64>| {
            let logits = probabilities.mapv(|probability| probability.max(f64::MIN_POSITIVE).ln());
            let lowest = logits.fold(0.0, |a, &b| b.min(a));
            let highest = logits.fold(f64::MIN, |a, &b| b.max(a));
            logits - (lowest + highest) / 2.0
        };
        let scores: Vec<f64> = match class_scores {
            Some(scores) => scores.rows().into_iter().flat_map(logits).collect(),
            None => scores.to_vec(),
        };
        prototypes.iter().chain(&scores).chain(learned).copied().collect()
    }

    pub(crate) fn decision(&self) -> Decision<'_> {
        self.class_scores().map_or(Decision::Threshold(self.settings.threshold), Decision::ByCode)
    }

    /// K × D, in encoded units. With a guide, each is the mean of its code's training rows.
    pub fn prototypes(&self) -> ArrayView2<'_, f64> {
        self.parameters.prototypes.view()
    }

    /// Each prototype's probability of the positive label; in a `multiclass` model, that of its
    /// likeliest class. Without a target it is 0.5, or the mean rank of a [`score`](Self::score).
    pub fn prototype_scores(&self) -> ArrayView1<'_, f64> {
        self.parameters.scores.view()
    }

    /// Each prototype's probability of each of the [`classes`](Self::classes), if it is `multiclass`.
    pub fn class_scores(&self) -> Option<ArrayView2<'_, f64>> {
        self.parameters.class_scores.as_ref().map(|scores| scores.view())
    }

    /// The feature weights: 1 × D, or a row per group. They are 0 where a guide alone decides the code.
    pub fn alpha(&self) -> ArrayView2<'_, f64> {
        self.parameters.alpha.view()
    }

    /// The metric in whose space it was fitted, if any.
    pub fn metric(&self) -> Option<&MetricModel> {
        self.schema.space.metric()
    }

    /// The objective at the start and after each iteration, thinned to at most 1,000 values.
    pub fn loss_curve(&self) -> &[f64] {
        &self.history.loss_curve
    }

    /// Why its fit ended.
    pub fn stop_reason(&self) -> StopReason {
        self.history.stop_reason
    }

    /// What to tell anyone who uses a model whose fit did not finish, or was for another threshold.
    pub(crate) fn add_caveats(&self, notices: &mut Notices) {
        if let (Some(fitted), Mode::Soft) = (self.history.fitted_threshold, self.settings.mode()) {
            notices.warn(message!("this model's decisions were evened out at a threshold of "
                "{fitted}, and may be uneven at " (self.settings.threshold) "; a fit with that "
                [threshold] " evens them out there"));
        }
        if self.history.resume.is_some() {
            notices.warn(message!("this model's fit was interrupted, so fairness was not "
                "reached; go on with " [init]));
        }
    }
}
