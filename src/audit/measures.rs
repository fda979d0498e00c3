//! The figures of one group.

use std::collections::BTreeMap;

use serde::Serialize;

use super::interval::{rate_interval, ratio_intervals};
use super::subject::{Basis, Certifiable, Subject};
use crate::problem::cell::Cell;
use crate::problem::ranks::normal_quantile;
use crate::problem::tally::Tally;

/// What a model does to one group. A rate is `None` when it has no rows to count.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct GroupAudit {
    /// The group's audited rows.
    pub rows: usize,
    /// Their total weight, which without weights is their number.
    pub weight: f64,
    /// The share that gets the positive decision.
    pub positive_rate: Option<f64>,
    /// The same among those whose label is positive.
    pub true_positive_rate: Option<f64>,
    /// The same among those whose label is negative.
    pub false_positive_rate: Option<f64>,
    /// The share whose label is positive, of those that have one.
    pub base_rate: Option<f64>,
    /// The share of those that is decided correctly.
    pub accuracy: Option<f64>,
    /// The share that has each code.
    pub code_shares: Vec<f64>,
    /// For a `multiclass` model, the share for which each label is predicted.
    pub class_rates: Option<BTreeMap<String, f64>>,
    /// How often it gets each decision, by label.
    pub decisions: BTreeMap<String, DecisionRate>,
}

/// How often a group gets one decision. The intervals are at the audit's confidence.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DecisionRate {
    /// The share of the group that gets it.
    pub rate: f64,
    /// Where that lies in the population.
    pub rate_interval: [f64; 2],
    /// That rate over the highest group's, if anyone gets the decision.
    pub ratio: Option<f64>,
    /// Where that lies in the population, in which another group may be the highest.
    pub ratio_interval: Option<[f64; 2]>,
}

impl GroupAudit {
    /// Each of the tally's groups that has a name and some rows.
    pub(super) fn all<'a>(
        Basis { subject, confidence, has_labels, .. }: Basis<'_>,
        tally: &Tally,
        names: impl Iterator<Item = Option<&'a String>>,
    ) -> BTreeMap<String, Self> {
        let named = names.zip(tally.groups()).filter_map(|(name, own)| Some((name?, own)));
        let named = Vec::from_iter(named.filter(|(_, (_, all))| all.rows > 0));
        let cells = Vec::from_iter(named.iter().map(|(_, (_, all))| all));
        let of_group = |(_, (by_class, all)): &(_, (&[Cell], Cell))| {
            Self::new(subject, by_class, all, has_labels)
        };
        let mut groups: Vec<Self> = named.iter().map(of_group).collect();
        let z = normal_quantile((1.0 - confidence) / 2.0);
        for (class, label) in subject.labels.iter().enumerate() {
            let highest = cells.iter().map(|cell| cell.rate(class)).fold(0.0, f64::max);
            let ratios = ratio_intervals(&cells, class, confidence);
            for ((group, cell), ends) in groups.iter_mut().zip(&cells).zip(ratios) {
                let (rate, rate_interval) = (cell.rate(class), rate_interval(cell, class, z));
                let (ratio, ratio_interval) =
                    (highest > 0.0).then(|| (rate / highest, ends)).unzip();
                let own = DecisionRate { rate, rate_interval, ratio, ratio_interval };
                group.decisions.insert(label.clone(), own);
            }
        }
        named.iter().map(|(name, _)| (*name).clone()).zip(groups).collect()
    }

    /// `by_class` and `all` are one group of a tally.
    fn new(subject: &Subject, by_class: &[Cell], all: &Cell, has_labels: bool) -> Self {
        let is_binary = !subject.labels.is_empty() && !subject.multiclass;
        let has_code = matches!(subject.release, Certifiable::Code(_));
        let of_class = |class: usize| by_class.get(class).filter(|_| is_binary && has_labels);
        let accepted =
            |class| of_class(class).filter(|cell| cell.rows > 0).map(|cell| cell.rate(1));
        let correct = by_class.iter().enumerate().map(|(class, cell)| cell.predicted[class]);
        let labelled = by_class.iter().map(|cell| cell.weight).sum::<f64>();
        let rates = subject.labels.iter().cloned().zip((0..).map(|class| all.rate(class)));
        Self {
            rows: all.rows,
            weight: all.weight,
            positive_rate: is_binary.then(|| all.rate(1)),
            true_positive_rate: accepted(1),
            false_positive_rate: accepted(0),
            base_rate: of_class(1).filter(|_| labelled > 0.0).map(|cell| cell.weight / labelled),
            accuracy: (has_labels && labelled > 0.0).then(|| correct.sum::<f64>() / labelled),
            code_shares: if has_code { all.code_shares().collect() } else { Vec::new() },
            class_rates: subject.multiclass.then(|| rates.collect()),
            decisions: BTreeMap::new(),
        }
    }
}
