//! What a fit reports, and whether that is within what was asked of it.

mod attributes;
mod leaks;
pub(crate) mod upper_limit;
pub(crate) mod warnings;

use std::collections::BTreeMap;
use std::time::Instant;

use serde::Serialize;

pub use self::attributes::AttributeFit;
use self::upper_limit::GapEvidence;
use super::objective::terms::reconstruction_scale;
use super::{Constrained, LfrConfig, LfrModel, LfrSettings, Limits, Terms, Trained, TrainingSet};
use crate::backend::DeviceInfo;
use crate::diagnostic::{Diagnostic, Notices, Result, error, message};
use crate::io::{as_map, listed};
use crate::problem::ranks::is_above;
use crate::problem::variant::{Fairness, Mode};
use crate::run::StopReason;

/// In features' worth of variance. Two prototypes that part the rows along one feature keep about 0.6.
const LEAST_EXPLAINED: f64 = 0.05;

/// A fitted model and what happened on the way. It serialises as the report alone.
///
/// Its gaps and ratios all leave out the [`unmeasured_groups`](Self::unmeasured_groups).
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LfrFit {
    /// The model.
    #[serde(skip)]
    pub model: LfrModel,
    /// Where the fit ran.
    pub device: DeviceInfo,
    /// The number of training rows.
    pub rows: usize,
    /// The number of encoded features.
    pub feature_count: usize,
    /// The settings, with the defaults filled in.
    pub params: LfrSettings,
    /// The training rows in each crossed group.
    pub groups: BTreeMap<String, usize>,
    /// If each attribute was held to the limits by itself, its figures, by its spec. The other gaps and
    /// ratios are then the worst attribute's.
    #[serde(serialize_with = "as_map")]
    pub attributes: Vec<(String, AttributeFit)>,
    /// The groups that have too few rows to measure, among everyone or among those whom the criterion
    /// compares. There they neither steer the fit nor count in its figures.
    pub unmeasured_groups: Vec<String>,
    /// The weighted sum of the terms, without smoothing.
    pub objective: f64,
    /// The parts of the objective, before their weights.
    pub terms: Terms,
    /// The share of training rows decided correctly, if there is a target.
    pub train_accuracy: Option<f64>,
    /// With a guide, the same by trees that never saw the row, which is nearer to that on new rows.
    pub out_of_fold_accuracy: Option<f64>,
    /// The accuracy of always giving the commoner label, if there is a target.
    pub train_majority_accuracy: Option<f64>,
    /// The largest difference in positive-decision rate between two groups, if there is a target.
    pub train_decision_gap: Option<f64>,
    /// The largest distance between two groups' shares of the codes.
    pub train_code_distance: f64,
    /// The largest difference in true positive rate between two groups, if there is a positive label.
    pub train_equal_opportunity_gap: Option<f64>,
    /// The larger of the gaps in true and in false positive rate, if there is a target.
    pub train_equalized_odds_gap: Option<f64>,
    /// What a maximum gap would limit: the decision gap, or in `code` mode or without a target the
    /// code distance, among those whom the criterion compares.
    pub train_gap: f64,
    /// Where that gap may be in the population, allowing for sampling and selection, at the fit's
    /// confidence or else at 95%. Only a code within a gap and the refit of a search have one.
    pub gap_upper_limit: Option<f64>,
    /// The share of training rows that get the positive decision, if there is a positive label.
    pub train_positive_rate: Option<f64>,
    /// The lowest group's positive rate over the highest's, if anyone gets that decision.
    pub train_disparate_impact: Option<f64>,
    /// The same ratio for each label that anyone is predicted to have.
    pub train_ratios: BTreeMap<String, f64>,
    /// The share of training rows that has each code.
    pub train_code_shares: Vec<f64>,
    /// The accepted steps of the restart that was kept.
    pub iterations: usize,
    /// Its evaluations of the value and the gradient.
    pub evaluations: usize,
    /// The rows that were evaluated, for all restarts, over the number of training rows.
    pub row_passes: f64,
    /// Why the fit ended.
    pub stop_reason: StopReason,
    /// The time that the fit took, with that of reading its files.
    pub seconds: f64,
    /// The part of that time spent in the passes that the device runs.
    pub backend_share: f64,
    /// Reasons not to trust the result, and what was unusual about the input.
    #[serde(flatten)]
    pub notices: Notices,
    /// The rows that were kept out of the fit.
    #[serde(skip)]
    pub(crate) holdout: Vec<u32>,
    /// The share of the features' variance that the reconstruction keeps.
    #[serde(skip)]
    pub(crate) explained: f64,
    /// The column that named the people.
    #[serde(skip)]
    pub(crate) id: Option<String>,
    /// Among the groups that can be measured.
    #[serde(skip)]
    pub(crate) has_one_code: bool,
}

impl LfrFit {
    pub(crate) fn new(
        set: &TrainingSet<'_>,
        config: &LfrConfig,
        trained: Trained,
        started: Instant,
    ) -> Self {
        let (TrainingSet { dataset, data, .. }, mut notices) = (set, set.notices.clone());
        notices.merge(trained.backend.notices.clone());
        let (evidence, settings) = (GapEvidence::new(set, &trained), trained.model.settings);
        let unmeasured = set.unmeasured.for_ratio.iter().zip(&set.unmeasured.for_gap);
        let unmeasured = Vec::from_iter(unmeasured.map(|(overall, compared)| overall | compared));
        warnings::of_features(set, &mut notices);
        dataset.warn_of_tiny_groups(&trained.tally, settings.fairness, &mut notices);
        let unmeasured_groups = warnings::of_unmeasured(set, &unmeasured, &mut notices);
        warnings::of_model(set, config, &trained, &mut notices);

        let Trained { model, tally, terms, out_of_fold, .. } = trained;
        let gap_mode = if dataset.target.is_some() { settings.mode() } else { Mode::Code };
        let train_gap = evidence.gaps[0].gap(gap_mode, settings.fairness);
        let gap_upper_limit = trained.limits.map(|limits| {
            let own = evidence.upper_limit(&settings, data.shape.width());
            let limit = (own + trained.optimism).min(1.0);
            evidence.warn(train_gap, limit, limits, &mut notices);
            limit
        });
        let if_supervised = |figure: f64| dataset.target.is_some().then_some(figure);
        let (overall, by_label) =
            (&evidence.ratios[0], evidence.gaps[0].clone().passing_over(&unmeasured));
        let by_label = Some(by_label).filter(|_| !tally.has_a_decision_without_labels());
        let gap_of = |fairness| by_label.as_ref()?.decision_gap(fairness);
        let decision_gap = overall.decision_gap(Fairness::Parity).unwrap_or(0.0);
        let scale = reconstruction_scale(data, &settings);
        let sizes = tally.groups().map(|(_, group)| group.rows);
        let seconds = (dataset.columns.table.reading + started.elapsed()).as_secs_f64();
        Self {
            device: trained.backend.info(),
            rows: set.count(),
            feature_count: data.shape.width(),
            params: settings,
            groups: dataset.groups.names.iter().cloned().zip(sizes).collect(),
            attributes: AttributeFit::all(set, &evidence, &settings),
            unmeasured_groups,
            objective: settings.weighted().objective(terms),
            terms,
            train_accuracy: if_supervised(tally.accuracy()),
            out_of_fold_accuracy: out_of_fold.and_then(|tally| if_supervised(tally.accuracy())),
            train_majority_accuracy: if_supervised(tally.majority_accuracy()),
            train_decision_gap: if_supervised(decision_gap),
            train_code_distance: overall.code_distance(Fairness::Parity),
            train_equal_opportunity_gap: model.labels().and_then(|_| gap_of(Fairness::Opportunity)),
            train_equalized_odds_gap: by_label
                .and_then(|own| if_supervised(own.equalized_odds_gap()?)),
            train_gap,
            gap_upper_limit,
            train_positive_rate: model.labels().map(|_| tally.overall().rate(1)),
            train_disparate_impact: overall.disparate_impact().and_then(if_supervised),
            train_ratios: overall.ratios(model.classes()),
            train_code_shares: tally.overall().code_shares().collect(),
            iterations: trained.iterations,
            evaluations: trained.evaluations,
            row_passes: set.meter.rows() as f64 / set.count() as f64,
            stop_reason: model.history.stop_reason,
            seconds,
            backend_share: config.run.placement.clock.share_of(seconds),
            notices,
            holdout: set.partition.held_out.clone(),
            explained: 1.0 - terms.reconstruction.unwrap_or(0.0) / scale / data.spread,
            id: dataset.id.clone(),
            has_one_code: evidence.gaps[0].has_one_code(),
            model,
        }
    }

    /// How it misses these limits on its training rows, if it does.
    pub(crate) fn miss(&self, Limits { max_gap, min_ratio }: Limits) -> Option<Diagnostic> {
        let (name, gap) = (self.params.gap_name(), self.train_gap);
        if let Some(most) = max_gap.filter(|&most| is_above(gap, most)) {
            let own = message!("has a {name} of {gap:.4} on its own rows");
            return Some(message!(own ", above " [max_gap = most]));
        }
        let least = min_ratio?;
        let Some(ratio) = self.train_disparate_impact else {
            return Some(message!("gives no one the positive decision, so it has no ratio for "
                [min_ratio = least] "; for a rare outcome set " [positive_rate]));
        };
        let own = message!("has a ratio of positive rates of {ratio:.4} on its own rows");
        is_above(least, ratio).then(|| message!(own ", below " [min_ratio = least]))
    }

    /// This fit, unless it has missed its limits or learned nothing. The error keeps its warnings.
    pub(crate) fn within_limits(self) -> Result<Self> {
        let fault = match self.params.is_constrained() {
            true => self.broken_promise().or_else(|| self.missed_limit()),
            false => self.collapse(),
        };
        let Some(fault) = fault else { return Ok(self) };
        let hurry = match self.stop_reason {
            StopReason::MaxTime => message!(". The fit ran out of time, so raise "[max_time]),
            StopReason::MaxIter => message!(". The fit ran out of iterations, so raise "[max_iter]),
            _ => Diagnostic::default(),
        };
        Err(error!(Missed, fault hurry).after(self.notices))
    }

    fn broken_promise(&self) -> Option<Diagnostic> {
        let limits = self.params.constrained()?;
        let (gap, level) = limits.max_gap.zip(limits.confidence)?;
        let refusal =
            message!("these rows cannot vouch for " [max_gap = gap] " at " [confidence = level]);
        if !self.unmeasured_groups.is_empty() {
            return Some(message!(refusal " for groups that are too small to measure: "
                (listed(&self.unmeasured_groups)) ". Merge them with others, or leave their rows out"));
        }
        // Rounded up, so that this code is within the gap that is named.
        let least = (self.gap_upper_limit.filter(|&limit| limit > gap)? * 1e4).ceil() / 1e4;
        Some(match least < 1.0 {
            true => message!(refusal ". The nearest that the fit came is " [max_gap = least]),
            false => message!(refusal ", nor for any other gap"),
        })
    }

    fn missed_limit(&self) -> Option<Diagnostic> {
        let Constrained { max_gap, min_ratio, .. } = self.params.constrained()?;
        let fault = match max_gap.filter(|_| self.has_one_code) {
            Some(gap) => message!("is the same for everyone, at "[max_gap = gap]),
            None => self.miss(Limits { max_gap, min_ratio })?,
        };
        Some(message!("the best code that was found " fault ". It may take looser limits, "
            "more rows in each group, or features that say more"))
    }

    /// Without a target, prototypes that all sit at the mean are perfectly fair, and keep nothing.
    fn collapse(&self) -> Option<Diagnostic> {
        let is_over = self.stop_reason != StopReason::Interrupted;
        let is_empty =
            self.has_one_code || self.explained * (self.feature_count as f64) < LEAST_EXPLAINED;
        (is_over && is_empty && self.model.schema.target.is_none()).then(|| {
            message!("the prototypes have collapsed, and keep nothing of the rows; raise "
                [reconstruction_weight] " from " (self.params.weighted().reconstruction_weight) ", or give " [target])
        })
    }
}
