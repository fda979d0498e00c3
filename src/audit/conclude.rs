//! From what some rows were given, by whatever model, to an audit with its certificate and warnings.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::curves::{self, Curves, Scored};
use super::duplicates::DuplicateRows;
use super::lfr::portraits::OwnModel;
use super::people::has_equal_weights;
use super::subject::{Basis, Certifiable, Obstacle, Subject};
use super::{AttributeAudit, Audit, AuditOptions, some_of};
use crate::data::split::RowSplit;
use crate::data::{Attribute, Dataset};
use crate::diagnostic::{Notices, Result, bail, message};
use crate::problem::cell::Cell;
use crate::problem::ranks::{score_range, weighted_auc};
use crate::problem::tally::Tally;
use crate::problem::variant::Fairness;

/// What a model gave the audited rows, by place among them.
#[derive(Default)]
pub(super) struct RowOutputs {
    /// The labels that can be predicted; none if nothing is decided.
    pub labels: Vec<String>,
    pub multiclass: bool,
    /// The class that each row is predicted to be.
    pub decided: Vec<u8>,
    /// Of the positive label or, if `multiclass`, of the predicted one.
    pub scores: Option<Vec<f64>>,
    pub threshold: Option<f64>,
    /// Only for a column of codes. Those of our own models go straight into the tally.
    pub codes: Option<Vec<u16>>,
    pub code_names: Vec<String>,
}

/// All that the figures and the certificate are computed from.
pub(super) struct AuditInput<'a> {
    pub dataset: &'a Dataset<'a>,
    /// The audited rows.
    pub rows: &'a [u32],
    /// Without a code, it has the decisions as its codes.
    pub tally: Tally,
    pub release: Certifiable,
    pub outputs: RowOutputs,
    /// What the certificate says of the test for an overlap with the fit.
    pub overlap_caveat: &'static str,
    /// Whether the model has seen the rows.
    pub overlap: Option<Obstacle>,
    pub duplicates: DuplicateRows,
    pub own: Option<OwnModel>,
    /// What the model was fitted for.
    pub criterion: Fairness,
    pub target: Option<&'a str>,
    pub is_holdout: bool,
    /// See [`Dataset::left_out`].
    pub left_out: Vec<usize>,
}

impl AuditOptions {
    /// The criterion that was asked for, or else the model's own if the rows allow it.
    fn criterion(&self, input: &AuditInput<'_>, notices: &mut Notices) -> Result<Fairness> {
        let own = input.criterion;
        match self.fairness {
            Some(asked @ Fairness::Opportunity) if input.outputs.multiclass => {
                bail!(Usage, [fairness = asked] " needs a positive label, and " [multiclass]
                    " has none; use " [fairness = Fairness::Odds])
            }
            Some(asked) => Ok(asked),
            None if own != Fairness::Parity && input.dataset.labels.is_none() => {
                notices.warn(format!("without labels, a certificate is for parity, not for {own}"));
                Ok(Fairness::Parity)
            }
            None => Ok(own),
        }
    }

    fn obstacle(&self, input: &AuditInput<'_>, criterion: Fairness) -> Option<Obstacle> {
        let AuditInput { dataset, rows, duplicates, .. } = *input;
        // Ids can vouch for rows that only look alike, but not for a table that was multiplied.
        let has_duplicates = duplicates == DuplicateRows::Multiplied
            || (duplicates == DuplicateRows::Likely && self.id.is_none());
        let repeated_ids =
            self.id.is_none().then(|| dataset.columns.repeated_people(&dataset.usable));
        let obstacles = [
            dataset.sensitive.is_none().then_some(Obstacle::NoGroups),
            (!input.tally.has_a_pair()).then_some(Obstacle::OneGroup),
            (input.release == Certifiable::Nothing).then_some(Obstacle::NoCode),
            input.overlap,
            repeated_ids.flatten().map(Obstacle::RepeatedIds),
            has_duplicates.then_some(Obstacle::DuplicateRows),
            (!has_equal_weights(dataset, rows)).then_some(Obstacle::Weighted),
            (criterion != Fairness::Parity && dataset.labels.is_none())
                .then_some(Obstacle::NoLabels),
            (criterion != Fairness::Parity && input.tally.lacks_labels_unevenly())
                .then_some(Obstacle::UnevenLabels),
        ];
        obstacles.into_iter().flatten().next()
    }

    /// The audit without the figures of the probes, which the caller adds.
    pub(super) fn conclude(
        &self,
        mut input: AuditInput<'_>,
        mut notices: Notices,
    ) -> Result<Audit> {
        let compared = input.dataset.compared();
        input.tally = input.tally.compared_by(&compared);
        let criterion = self.criterion(&input, &mut notices)?;
        let obstacle = self.obstacle(&input, criterion);
        if let Some(obstacle) = obstacle {
            obstacle
                .warning(input.dataset.columns.table)
                .into_iter()
                .for_each(|own| notices.warn(own));
        } else if input.duplicates == DuplicateRows::Likely {
            notices.warn(message!("rows are repeated more than chance explains, and the "
                "certificate holds only if " [person_id] " is right that they are different people"));
        }
        let attributes = compared.iter().zip(input.tally.attributes());
        let lone =
            attributes.filter(|(_, tally)| !tally.has_a_pair()).flat_map(|(own, _)| &own.spec);
        if let (None, lone @ [_, ..]) = (obstacle, Vec::from_iter(lone).as_slice()) {
            notices.warn(
                message!("no certificate for all the attributes together: these rows have fewer "
                "than two groups by " (some_of(lone))),
            );
        }
        input.warn(criterion, &mut notices);
        let (curves, confidence) = (input.curves(), self.level());
        let AuditInput { dataset, rows, outputs, overlap_caveat, left_out, .. } = input;
        let file = dataset.columns.table.name();
        let splits = dataset.sensitive.iter().flat_map(|sensitive| &sensitive.splits);
        let subject = Arc::new(Subject {
            own: input.own,
            sensitive: splits.map(RowSplit::spec).collect(),
            compared,
            data: Path::new(file)
                .file_name()
                .map_or(file.into(), |name| name.display().to_string()),
            is_holdout: input.is_holdout,
            tally: input.tally,
            target: input.target.map(String::from),
            labels: outputs.labels,
            multiclass: outputs.multiclass,
            criterion,
            release: input.release,
            obstacle,
            curves,
        });
        let Subject { tally, labels, .. } = &*subject;
        let (roles, scores) = (dataset.by_row(), outputs.scores.as_deref());
        let decides = !labels.is_empty();
        let is_binary = decides && !subject.multiclass;
        let has_labels = decides && roles.class_of.is_some() && tally.has_labelled_rows();
        let score_accuracy =
            (has_labels && scores.is_some_and(are_probabilities)).then(|| tally.score_accuracy());
        let discrimination = scores.and(tally.discrimination(Fairness::Parity));
        let auc = scores.filter(|_| has_labels && is_binary).and_then(|scores| {
            let scored = scores.iter().zip(rows);
            weighted_auc(scored.filter_map(|(&score, &row)| {
                Some((score, roles.class(row)? == 1, roles.weight(row)))
            }))
        });
        if subject.own.is_none() && is_binary && has_labels {
            warn_if_reversed(tally, auc, &labels[1], &mut notices);
        }
        let basis = Basis { subject: &subject, confidence, has_labels, overlap_caveat };
        let measure = |tally: &Tally, names: Vec<Option<&String>>, at: usize| {
            let groups = tally.groups().zip(&names).filter(|(_, name)| name.is_none());
            let audited: usize = groups.map(|((_, group), _)| group.rows).sum();
            AttributeAudit::new(basis, tally, names.into_iter(), left_out[at] + audited)
        };
        let of_attribute = |(at, own): (usize, &Attribute)| {
            let names = (0..own.parts()).map(|part| own.groups.get(part)).collect();
            Some((own.spec.clone()?, measure(&tally.of_attribute(own), names, at)))
        };
        let (names, values) = (&dataset.groups.names, &dataset.groups.values);
        let each = dataset.sensitive.as_ref().map(|sensitive| sensitive.attributes(values));
        let attributes =
            each.iter().flat_map(|each| each.iter().enumerate()).filter_map(of_attribute);
        let attributes = Vec::from_iter(attributes);
        let known =
            names.iter().zip(values).map(|(name, own)| (!own.contains(&None)).then_some(name));
        let all = measure(tally, known.collect(), attributes.len());
        Ok(Audit {
            rows: tally.overall().rows,
            accuracy: has_labels.then(|| tally.accuracy()),
            majority_accuracy: has_labels.then(|| tally.majority_accuracy()),
            auc,
            decision_gap: all.decision_gap,
            decision_gap_interval: all.decision_gap_interval,
            confidence,
            disparate_impact: all.disparate_impact,
            ratios: all.ratios,
            equal_opportunity_gap: all.equal_opportunity_gap,
            equalized_odds_gap: all.equalized_odds_gap,
            score_accuracy,
            discrimination,
            delta: score_accuracy.zip(discrimination).map(|(accuracy, gap)| accuracy - gap),
            consistency: None,
            code_distance: all.code_distance.unwrap_or(f64::NAN),
            code_names: outputs.code_names,
            released_distance: None,
            released_rows: None,
            weight_column: dataset.weights.as_ref().map(|weights| weights.column.clone()),
            threshold: outputs.threshold,
            groups: all.groups,
            unknown: all.unknown,
            each: !subject.compared.are_crossed(),
            attributes,
            leakage: BTreeMap::new(),
            group_proxies: Vec::new(),
            decision_importances: Vec::new(),
            certificate: all.certificate,
            notices,
            subject,
        })
    }
}

/// Outputs that are clearly worse than a coin were more likely made for the other label.
fn warn_if_reversed(tally: &Tally, auc: Option<f64>, positive: &str, notices: &mut Notices) {
    let of_class =
        |class: usize, sum: fn(&Cell) -> f64| tally.groups().map(|g| sum(&g.0[class])).sum::<f64>();
    let accepted = |class| of_class(class, |c| c.predicted[1]) / of_class(class, |c| c.weight);
    let rows = |class| of_class(class, |c| c.rows as f64);
    let noise = (1.0 / rows(0) + 1.0 / rows(1)).sqrt();
    let by_scores = auc.is_some_and(|auc| auc - 0.5 < -noise);
    if by_scores || (accepted(1) - accepted(0)) / 2.0 < -noise {
        let what = if by_scores { "scores" } else { "decisions" };
        notices.warn(message!("the {what} favour the rows that are not `{positive}`, so they "
            "may be for the other label, and the ratio wrong; check " [positive]));
    }
}

/// Whether scores can be probabilities. A sum of memberships may exceed 1 by a rounding error.
pub(super) fn are_probabilities(scores: &[f64]) -> bool {
    scores.iter().all(|score| (0.0..=1.0 + 1e-9).contains(score))
}

impl AuditInput<'_> {
    fn curves(&self) -> Curves {
        let RowOutputs { scores, decided, multiclass, .. } = &self.outputs;
        let Some(scores) = scores else { return Curves::default() };
        let (roles, mut curves) = (self.dataset.by_row(), Curves::default());
        let mut scored: Vec<Scored> = Vec::with_capacity(scores.len());
        for ((&row, &score), &decided) in self.rows.iter().zip(scores).zip(decided) {
            let scored_class = if *multiclass { decided.into() } else { 1 };
            scored.push((row, score, roles.class(row).map(|class| class == scored_class)));
        }
        if are_probabilities(scores) && roles.class_of.is_some() {
            curves.calibration = curves::calibration(&scored, self.dataset);
        }
        if !multiclass && self.tally.has_a_pair() {
            scored.sort_by(|a, b| b.1.total_cmp(&a.1));
            curves.cuts = curves::cuts(&scored, roles, &self.dataset.compared());
        }
        curves
    }

    fn warn(&self, criterion: Fairness, notices: &mut Notices) {
        let Self { dataset, tally, .. } = self;
        let RowOutputs { labels, scores, threshold, .. } = &self.outputs;
        if let Some(label) = tally.constant_decision().and_then(|class| labels.get(class)) {
            let scores = threshold.and(scores.as_deref()).unwrap_or_default();
            let advice = score_range(scores.iter().copied());
            let advice = advice.map(|range| message!("; " range ", so set another " [threshold]));
            let warning = message!("the model predicts `{label}` for every one of these rows, "
                "so its perfect parity is empty");
            notices.warn(warning.then(advice.unwrap_or_default()));
        } else if labels.is_empty() && self.release != Certifiable::Nothing && tally.has_one_code()
        {
            notices.warn("every row has the same code, so the perfect parity is empty");
        }
        if let Some(target) = dataset.target.as_ref().filter(|_| tally.has_one_class()) {
            let labels = match &target.classes[..] {
                [negative, positive] => format!("`{negative}` and `{positive}`"),
                classes => some_of(classes),
            };
            notices.warn(format!(
                "these rows have only one of the labels {labels}, so their accuracy means little; \
                 check the spellings in `{}`",
                target.column()
            ));
        }
        if tally.lacks_labels_unevenly() {
            notices.warn(
                "labels are missing more often for some groups or decisions than for others, so the \
                 accuracy and the error rates are those of the labelled rows alone, and may be far \
                 from everyone's",
            );
        }
        dataset.warn_of_tiny_groups(tally, criterion, notices);
    }
}
