//! The audit of a fair representation.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::interval::decision_gap_interval;
use super::measures;
use super::portraits::Portraits;
use super::{
    AuditOptions, Certificate, GroupAudit, Leakage, SAMPLE_ROWS, consistency, leakage, some_of,
};
use crate::data::{FeatureSource, NO_LABEL, Notices, Table, Target, Weights};
use crate::fingerprint::Fingerprint;
use crate::lfr::apply::Scorer;
use crate::lfr::roles::Roles;
use crate::lfr::space::{Located, Space};
use crate::lfr::tally::Tally;
use crate::lfr::{LfrFit, LfrModel};
use crate::problem::variant::Fairness;
use crate::run::require_fraction;
use crate::{Error, Result};

/// What a fair representation does to the rows of a table.
///
/// A figure is `None` when it is undefined: accuracy needs labels, a gap needs two groups, and a
/// model without a target makes no decisions. For a `multiclass` model, a gap or ratio is the worst
/// class's.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Audit {
    /// The number of rows audited.
    pub rows: usize,
    /// The share of rows decided correctly.
    pub accuracy: Option<f64>,
    /// The accuracy of always giving the commoner label.
    pub majority_accuracy: Option<f64>,
    /// The area under the ROC curve of the scores.
    pub auc: Option<f64>,
    /// The largest difference in positive-decision rate between two groups.
    pub decision_gap: Option<f64>,
    /// Where the population's decision gap lies, at the audit's `confidence`.
    pub decision_gap_interval: Option<[f64; 2]>,
    /// The confidence of that interval and of the certificate.
    pub confidence: f64,
    /// The lowest group's positive-decision rate over the highest's.
    pub disparate_impact: Option<f64>,
    /// The largest difference in true positive rate between two groups.
    pub equal_opportunity_gap: Option<f64>,
    /// The larger of the gaps in true positive rate and in false positive rate.
    pub equalized_odds_gap: Option<f64>,
    /// The accuracy of Zemel et al.: 1 − mean |label − score|.
    pub score_accuracy: Option<f64>,
    /// The largest difference in mean score between two groups.
    pub discrimination: Option<f64>,
    /// `score_accuracy` − `discrimination`.
    pub delta: Option<f64>,
    /// 1 − mean |a row's score − the mean score of its five nearest other rows|.
    pub consistency: Option<f64>,
    /// The largest distance between two groups' shares of the codes; 0 for one group.
    pub code_distance: f64,
    /// The column that weighted them.
    pub weight_column: Option<String>,
    /// The score from which a decision was positive.
    pub threshold: Option<f64>,
    /// Each group that has rows, by name.
    pub groups: BTreeMap<String, GroupAudit>,
    /// How well the group can be guessed from each [`Form`](crate::Form), by its name. Empty if
    /// the probes were turned off or there are too few rows in the groups.
    pub leakage: BTreeMap<String, Leakage>,
    /// The guarantee for the code. `None`, with a warning, on rows that the model has seen, with
    /// unequal weights and with fewer than two groups.
    pub certificate: Option<Certificate>,
    /// Reasons not to trust the model or the figures.
    pub warnings: Vec<String>,
    /// What was unusual about the input, and how it was read.
    pub notices: Vec<String>,
    #[serde(skip)]
    pub(super) subject: Arc<Subject>,
}

/// What the report shows besides the figures.
#[derive(Debug)]
pub(super) struct Subject {
    pub model: LfrModel,
    pub portraits: Portraits,
    /// Whether the rows took part in fitting or selecting the model.
    pub was_seen: bool,
    /// Whether every row gets the same prediction.
    pub is_constant: bool,
}

/// A table as a model reads it.
struct Reading<'a> {
    model: &'a LfrModel,
    table: &'a Table,
    roles: Roles,
    located: Located<'a>,
    alpha_rows: Vec<u16>,
    notices: Notices,
}

impl<'a> Reading<'a> {
    fn new(model: &'a LfrModel, table: &'a Table, weight: Option<&str>) -> Result<Self> {
        let mut notices = Notices::default();
        table.notices().iter().for_each(|notice| notices.push(notice));
        let mut target = model.target.clone();
        if let Some(absent) = target.take_if(|target| !has_labels(table, target)) {
            let column = absent.column();
            notices
                .push(format!("the table has no `{column}` labels, so accuracy is not measured"));
        }
        let weights = weight.map(|column| Weights::read(table, column)).transpose()?;
        if let (None, Some(column)) = (weight, model.weight()) {
            notices
                .push(format!("the fit weighted its rows by `{column}`, and these are unweighted"));
        }
        let roles = Roles::read(target, model.sensitive.clone(), weights, table, &mut notices)?;
        // This reads the groups again, and their notices must not count twice.
        let alpha_rows = model.alpha_rows(table, &mut Notices::default())?;
        let located = model.space.locate(table, roles.weights.as_ref(), &mut notices)?;
        Ok(Self { model, table, roles, located, alpha_rows, notices })
    }

    fn has_seen(&self, rows: &[u32]) -> bool {
        self.model.seen.contains(&Fingerprint::of(&self.located.encoded, rows))
    }
}

/// Labels that cannot be read count as present, so that reading them reports the error.
fn has_labels(table: &Table, target: &Target) -> bool {
    let is_blank = |labels: Vec<u8>| labels.iter().all(|&label| label == NO_LABEL);
    target.present_in(table)
        && !target.read(table, None, &mut Notices::default()).is_ok_and(is_blank)
}

impl AuditOptions {
    /// Audits a fair representation on a table. The table needs the model's feature and sensitive
    /// columns; without the target column, the figures that need labels are `None`.
    pub fn audit(&self, model: &LfrModel, table: &Table) -> Result<Audit> {
        require_fraction("--confidence", self.confidence)?;
        let reading = Reading::new(model, table, self.weight.as_deref())?;
        let usable = &reading.roles.usable;
        let was_seen = reading.has_seen(usable)
            || (usable.len() < table.rows()
                && reading.has_seen(&Vec::from_iter(0..table.rows() as u32)));
        self.measure(&reading, usable, was_seen)
    }

    /// As [`audit`](Self::audit), with the rows weighted as in the fit if the table has that column.
    pub fn audit_test(&self, model: &LfrModel, table: &Table) -> Result<Audit> {
        let weight = self.weight.clone().or(model.weight.clone().filter(|name| table.has(name)));
        Self { weight, ..self.clone() }.audit(model, table)
    }

    /// Audits the rows that [`LfrParams::holdout`](crate::LfrParams::holdout) kept out of a fit.
    /// `table` must be the table that was fitted, in the same order. The rows have the weights that
    /// the fit gave them.
    pub fn audit_holdout(&self, fit: &LfrFit, table: &Table) -> Result<Audit> {
        require_fraction("--confidence", self.confidence)?;
        if fit.holdout.is_empty() {
            return Err(Error::usage("this fit kept no rows out; fit with --holdout"));
        }
        let reading = Reading::new(&fit.model, table, fit.model.weight())?;
        let (held_out, training): (Vec<u32>, Vec<u32>) =
            reading.roles.usable.iter().partition(|row| fit.holdout.binary_search(row).is_ok());
        // In another order, the same row numbers would be training rows.
        if held_out != fit.holdout || !reading.has_seen(&training) {
            let message = "the holdout can only be found in the fitted table, in the same order";
            return Err(Error::usage(message).within(table.name()));
        }
        let was_seen = fit.model.held_out.is_none() || reading.has_seen(&held_out);
        self.measure(&reading, &held_out, was_seen)
    }

    fn measure(&self, reading: &Reading<'_>, rows: &[u32], was_seen: bool) -> Result<Audit> {
        let Reading { model, roles, located, .. } = reading;
        let mut notices = reading.notices.clone();
        let scorer = Scorer::new(model, located, &reading.alpha_rows);
        let (tally, scores) = score(&scorer, model, roles, rows)
            .map_err(|error| error.within(reading.table.name()))?;

        let (decides, has_labels) = (model.target.is_some(), roles.labels.is_some());
        let has_pair = tally.present().len() > 1;
        let compares = decides && has_pair;
        let score_accuracy = has_labels.then(|| tally.score_accuracy());
        let discrimination = tally.discrimination(Fairness::Parity).filter(|_| decides);
        let (by_row, has_positives) = (roles.by_row(), has_labels && model.labels().is_some());
        let scored = (scores.into_iter().zip(rows))
            .map(|(score, &row)| (score, by_row.class(row) == 1, by_row.weight(row)));
        let auc = has_positives.then(|| measures::weighted_auc(scored)).flatten();
        let groups = (roles.groups.names.iter().zip(tally.groups()))
            .filter(|(_, (_, whole))| whole.rows > 0)
            .map(|(name, group)| (name.clone(), GroupAudit::new(model, group, has_labels)))
            .collect();
        let is_even = rows.iter().all(|&row| by_row.weight(row) == by_row.weight(rows[0]));
        let no_certificate = no_certificate(model, has_pair, was_seen, is_even);

        let sample = self.sample(rows, SAMPLE_ROWS);
        let (mut consistency, mut leakage) = (None, BTreeMap::new());
        if self.probes {
            if sample.len() < rows.len() {
                let (taken, all) = (sample.len(), rows.len());
                notices.push(format!("leakage and consistency use {taken} of the {all} rows"));
            }
            if !is_even {
                notices.push("leakage and consistency count each row once, whatever its weight");
            }
            consistency = self.consistency(reading, &scorer, &sample, &mut notices)?;
            if has_pair {
                leakage = leakage::measure(self, model, &scorer, roles, &sample, &mut notices);
            }
        }
        let portraits = Portraits::new(model, &scorer, &located.encoded, &sample);
        Ok(Audit {
            rows: rows.len(),
            weight_column: roles.weights.as_ref().map(|weights| weights.column.clone()),
            threshold: model.labels().map(|_| model.settings.threshold),
            accuracy: has_labels.then(|| tally.accuracy()),
            majority_accuracy: has_labels.then(|| tally.majority_accuracy()),
            auc,
            decision_gap: tally.decision_gap(Fairness::Parity).filter(|_| decides),
            decision_gap_interval: compares.then(|| decision_gap_interval(&tally, self.confidence)),
            confidence: self.confidence,
            disparate_impact: measures::disparate_impact(&tally).filter(|_| decides),
            equal_opportunity_gap: tally
                .decision_gap(Fairness::Opportunity)
                .filter(|_| has_positives),
            equalized_odds_gap: tally.equalized_odds_gap().filter(|_| has_labels),
            score_accuracy,
            discrimination,
            delta: score_accuracy.zip(discrimination).map(|(accuracy, gap)| accuracy - gap),
            consistency,
            code_distance: tally.code_distance(Fairness::Parity),
            certificate: no_certificate
                .is_none()
                .then(|| Certificate::new(model, &tally, self.confidence)),
            warnings: warnings(reading, &tally, &groups, no_certificate),
            groups,
            leakage,
            notices: notices.messages(),
            subject: Arc::new(Subject {
                model: (*model).clone(),
                portraits,
                was_seen,
                is_constant: decides && tally.constant_decision().is_some(),
            }),
        })
    }

    fn consistency(
        &self,
        reading: &Reading<'_>,
        scorer: &Scorer<'_>,
        sample: &[u32],
        notices: &mut Notices,
    ) -> Result<Option<f64>> {
        let space = (self.metric.as_deref())
            .map(|metric| metric.require_encoder().map(|_| Space::Metric(metric.clone().into())))
            .transpose()?;
        // The model's own reading has reported the gaps in these columns, if it uses them.
        let under_metric = (space.as_ref())
            .map(|space| {
                space.locate(reading.table, reading.roles.weights.as_ref(), &mut Notices::default())
            })
            .transpose()
            .map_err(|error| error.within("--metric"))?;
        if reading.model.labels().is_none() {
            return Ok(None);
        }
        let source: &dyn FeatureSource = match &under_metric {
            Some(located) => located,
            None => &reading.located.encoded,
        };
        let rows = self.sample(sample, consistency::affordable_rows(&source.shape()));
        if rows.len() < sample.len() {
            notices.push(format!("the rows are wide, so consistency uses {} of them", rows.len()));
        }
        let scores = scorer.collect(&rows, 1, |row, out| out[0] = row.score);
        Ok(consistency::consistency(&source.encode(&rows), &scores.into_raw_vec_and_offset().0))
    }
}

/// The tally and each row's score, from one pass.
fn score(
    scorer: &Scorer<'_>,
    model: &LfrModel,
    roles: &Roles,
    rows: &[u32],
) -> Result<(Tally, Vec<f64>)> {
    let mut tally = Tally::for_model(model, roles);
    let mut scores = Vec::with_capacity(rows.len());
    for rows in rows.chunks(1 << 16) {
        let results = scorer.collect(rows, 3, |row, out| {
            out.copy_from_slice(&[row.score, row.code as f64, row.memberships[row.code]]);
        });
        for (&row, result) in rows.iter().zip(results.rows()) {
            if !result[2].is_finite() {
                let message = "has a value so large that its distances overflow";
                return Err(Error::data(format!("row {} {message}", row + 1)));
            }
            tally.record(model, roles, row, (result[1] as usize, result[0]));
            scores.push(result[0]);
        }
    }
    Ok((tally, scores))
}

/// Why these rows cannot be certified.
fn no_certificate(
    model: &LfrModel,
    has_pair: bool,
    was_seen: bool,
    is_even: bool,
) -> Option<&'static str> {
    if model.sensitive.is_none() {
        Some("the model was fitted without --sensitive")
    } else if !has_pair {
        Some("every row is in one group, and a gap needs two")
    } else if was_seen {
        Some(
            "these rows took part in fitting or selecting this model, or one that it was built on; \
             audit rows that it has never seen",
        )
    } else if !is_even {
        Some(
            "its proof needs rows that count equally; audit an unweighted sample of the population",
        )
    } else {
        None
    }
}

fn warnings(
    Reading { model, roles, notices, .. }: &Reading<'_>,
    tally: &Tally,
    groups: &BTreeMap<String, GroupAudit>,
    no_certificate: Option<&str>,
) -> Vec<String> {
    let mut warnings = [model.caveats(), notices.warnings.clone()].concat();
    warnings.extend(no_certificate.map(|reason| format!("no certificate: {reason}")));
    match (&model.target, tally.constant_decision()) {
        (Some(target), Some(decision)) => warnings.push(format!(
            "the model predicts `{}` for every one of these rows, so its perfect parity is empty",
            target.classes()[decision]
        )),
        (None, _) if tally.has_one_code() => {
            warnings.push("every row has the same code, so the perfect parity is empty".to_owned());
        }
        _ => {}
    }
    if let Some(target) = roles.target.as_ref().filter(|_| tally.has_one_class()) {
        let labels = match target.classes() {
            [negative, positive] => format!("`{negative}` and `{positive}`"),
            classes => some_of(&classes.iter().map(String::as_str).collect::<Vec<_>>()),
        };
        warnings.push(format!(
            "these rows have only one of the labels {labels}, so their accuracy means little; \
             check the spellings in `{}`",
            target.column()
        ));
    }
    roles.warn_of_tiny_groups(tally, model.settings.fairness, &mut warnings);
    let mut list = |what: &str, names: Vec<&str>| {
        warnings.extend((!names.is_empty()).then(|| format!("{what}: {}", some_of(&names))));
    };
    let absent = model.groups.iter().filter(|name| !groups.contains_key(*name));
    list(
        "these groups of the model have no rows here, so no figure or certificate covers them",
        absent.map(String::as_str).collect(),
    );
    let new = groups.keys().filter(|name| !model.groups.contains(name));
    list(
        "these groups were not in training, so the model was not fitted to be fair to them",
        new.map(String::as_str).collect(),
    );
    warnings
}
