//! The figures of one group.

use std::collections::BTreeMap;

use serde::Serialize;

use super::subject::{Certifiable, Subject};
use crate::problem::tally::Cell;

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
}

impl GroupAudit {
    /// `by_class` and `all` are one group of the subject's tally.
    pub(super) fn new(subject: &Subject, by_class: &[Cell], all: Cell, has_labels: bool) -> Self {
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
        }
    }
}
