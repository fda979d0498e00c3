//! From what some rows were given, by whatever model, to an audit with its certificate and warnings.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::certificate::{Memory, Obstacle, Release};
use super::curves::{self, Curves, Scored};
use super::interval::decision_gap_interval;
use super::leakage::Probes;
use super::lfr::own::Own;
use super::repeats::Repeats;
use super::subject::Subject;
use super::{Audit, AuditOptions, Certificate, GroupAudit, Leakage, people, some_of};
use crate::data::Dataset;
use crate::data::split::Split;
use crate::diagnostic::{Notices, Result, bail, message};
use crate::problem::ranks::{score_range, weighted_auc};
use crate::problem::tally::{Cell, Tally};
use crate::problem::variant::Fairness;

pub(super) struct Outcomes<'a> {
    pub dataset: &'a Dataset<'a>,
    /// The audited rows. What follows is by place among them.
    pub rows: &'a [u32],
    /// The labels that can be predicted; none if nothing is decided.
    pub labels: &'a [String],
    pub multiclass: bool,
    /// The class that each row is predicted to be.
    pub decided: &'a [u8],
    /// Of the positive label or, if `multiclass`, of the predicted one.
    pub scores: Option<&'a [f64]>,
    pub threshold: Option<f64>,
    /// Without a code, it has the decisions as its codes.
    pub tally: Tally,
    pub code_names: Vec<String>,
    pub release: Release,
    pub memory: Memory,
    /// Whether the model has seen the rows.
    pub overlap: Option<Obstacle>,
    pub repeats: Repeats,
    pub own: Option<Own>,
    /// What the model was fitted for.
    pub criterion: Fairness,
    pub target: Option<&'a str>,
    pub consistency: Option<f64>,
    pub leakage: BTreeMap<String, Leakage>,
    pub importances: Vec<(String, f64)>,
    pub proxies: Vec<String>,
}

impl AuditOptions {
    /// The rows to audit, of those that could be.
    pub(super) fn people(
        &self,
        dataset: &Dataset<'_>,
        rows: &[u32],
        notices: &mut Notices,
    ) -> Result<Vec<u32>> {
        match &self.id {
            Some(id) => people::one_row_each(dataset, rows, (id, self.seed), notices),
            None => Ok(rows.to_vec()),
        }
    }

    /// The probes for a `sample` of the `rows`, if there are groups to guess. `width` is that of the
    /// widest release.
    pub(super) fn probes_for(
        &self,
        dataset: &Dataset<'_>,
        (rows, sample): (&[u32], &[u32]),
        width: usize,
        notices: &mut Notices,
    ) -> Option<Probes> {
        if sample.len() < rows.len() {
            let (taken, all) = (sample.len(), rows.len());
            notices.push(format!("leakage and consistency use {taken} of the {all} rows"));
        }
        if !is_even(dataset, rows) {
            notices.push("leakage and consistency count each row once, whatever its weight");
        }
        let group = |&row: &u32| dataset.groups.codes[row as usize];
        rows.iter().find(|row| group(row) != group(&rows[0]))?;
        let groups: Vec<u16> = sample.iter().map(group).collect();
        Probes::new(&groups, &dataset.groups.names, width, self.seed, notices)
    }

    /// The criterion that was asked for, or else the model's own if the rows allow it.
    fn criterion(&self, outcomes: &Outcomes<'_>, notices: &mut Notices) -> Result<Fairness> {
        let own = outcomes.criterion;
        match self.fairness {
            Some(asked @ Fairness::Opportunity) if outcomes.multiclass => {
                bail!(Usage, [fairness = asked] " needs a positive label, and " [multiclass]
                    " has none; use " [fairness = Fairness::Odds])
            }
            Some(asked) => Ok(asked),
            None if own != Fairness::Parity && outcomes.dataset.labels.is_none() => {
                notices.warn(format!("without labels, a certificate is for parity, not for {own}"));
                Ok(Fairness::Parity)
            }
            None => Ok(own),
        }
    }

    fn obstacle(&self, outcomes: &Outcomes<'_>, criterion: Fairness) -> Option<Obstacle> {
        let Outcomes { dataset, rows, repeats, .. } = *outcomes;
        // Ids can vouch for rows that only look alike, but not for a whole table's multiples.
        let is_repeated =
            repeats == Repeats::Multiplied || (repeats == Repeats::Likely && self.id.is_none());
        let repeated_ids =
            self.id.is_none().then(|| dataset.columns.repeated_people(&dataset.usable));
        let obstacles = [
            dataset.sensitive.is_none().then_some(Obstacle::NoGroups),
            (outcomes.tally.present().len() < 2).then_some(Obstacle::OneGroup),
            outcomes.overlap,
            repeated_ids.flatten().map(Obstacle::RepeatedIds),
            is_repeated.then_some(Obstacle::Repeated),
            (!is_even(dataset, rows)).then_some(Obstacle::Weighted),
            (criterion != Fairness::Parity && dataset.labels.is_none())
                .then_some(Obstacle::NoLabels),
            (criterion != Fairness::Parity && outcomes.tally.lacks_labels_unevenly())
                .then_some(Obstacle::UnevenLabels),
            (outcomes.release == Release::Nothing).then_some(Obstacle::NoCode),
        ];
        obstacles.into_iter().flatten().next()
    }

    pub(super) fn conclude(&self, outcomes: Outcomes<'_>, mut notices: Notices) -> Result<Audit> {
        let criterion = self.criterion(&outcomes, &mut notices)?;
        let (obstacle, table) =
            (self.obstacle(&outcomes, criterion), outcomes.dataset.columns.table);
        obstacle.into_iter().for_each(|obstacle| notices.warn(obstacle.warning(table)));
        if obstacle.is_none() && outcomes.repeats == Repeats::Likely {
            notices
                .warn(message!("rows are repeated more than chance explains, and the certificate "
                "holds only if " [person_id] " is right that they are different people"));
        }
        outcomes.warn(criterion, &mut notices);
        let (curves, confidence) = (outcomes.curves(), self.level());
        let Outcomes { dataset, rows, labels, multiclass, scores, release, ref tally, .. } =
            outcomes;
        let roles = dataset.by_row();
        let (decides, has_code) = (!labels.is_empty(), matches!(release, Release::Code(_)));
        let is_binary = decides && !multiclass;
        let has_labels = decides && roles.class_of.is_some() && tally.has_labelled_rows();
        let has_error_rates = has_labels && !tally.has_a_decision_without_labels();
        let score_accuracy = (has_labels && outcomes.has_chances()).then(|| tally.score_accuracy());
        let discrimination = scores.and(tally.discrimination(Fairness::Parity));
        let auc = scores.filter(|_| has_labels && is_binary).and_then(|scores| {
            let scored = scores.iter().zip(rows);
            weighted_auc(scored.filter_map(|(&score, &row)| {
                Some((score, roles.class(row)? == 1, roles.weight(row)))
            }))
        });
        if outcomes.own.is_none() && is_binary && has_labels {
            warn_if_reversed(tally, auc, &labels[1], &mut notices);
        }
        let of_group = |group| {
            let group = GroupAudit::new(group, is_binary, multiclass.then_some(labels), has_labels);
            GroupAudit {
                code_shares: if has_code { group.code_shares } else { Vec::new() },
                ..group
            }
        };
        let compares = decides && tally.present().len() > 1;
        Ok(Audit {
            rows: tally.whole().rows,
            accuracy: has_labels.then(|| tally.accuracy()),
            majority_accuracy: has_labels.then(|| tally.majority_accuracy()),
            auc,
            decision_gap: tally.decision_gap(Fairness::Parity).filter(|_| decides),
            decision_gap_interval: compares.then(|| decision_gap_interval(tally, confidence)),
            confidence,
            disparate_impact: tally.disparate_impact().filter(|_| decides),
            ratios: tally.ratios(labels),
            equal_opportunity_gap: (tally.decision_gap(Fairness::Opportunity))
                .filter(|_| has_error_rates && is_binary),
            equalized_odds_gap: tally.equalized_odds_gap().filter(|_| has_error_rates),
            score_accuracy,
            discrimination,
            delta: score_accuracy.zip(discrimination).map(|(accuracy, gap)| accuracy - gap),
            consistency: outcomes.consistency,
            code_distance: if has_code { tally.code_distance(Fairness::Parity) } else { f64::NAN },
            code_names: outcomes.code_names,
            weight_column: dataset.weights.as_ref().map(|weights| weights.column.clone()),
            threshold: outcomes.threshold,
            groups: (dataset.groups.names.iter().zip(tally.groups()))
                .filter(|(_, (_, whole))| whole.rows > 0)
                .map(|(name, group)| (name.clone(), of_group(group)))
                .collect(),
            leakage: outcomes.leakage,
            group_proxies: outcomes.proxies,
            decision_importances: outcomes.importances,
            certificate: obstacle.is_none().then(|| {
                Certificate::new(
                    tally,
                    (criterion, confidence),
                    (release, outcomes.own.is_some()),
                    outcomes.memory,
                )
            }),
            notices,
            subject: Arc::new(Subject {
                target: outcomes.target.map(String::from),
                own: outcomes.own,
                sensitive: dataset
                    .sensitive
                    .iter()
                    .flat_map(|s| &s.splits)
                    .map(Split::spec)
                    .collect(),
                groups: dataset.groups.names.clone(),
                tally: tally.clone(),
                labels: labels.to_vec(),
                multiclass,
                criterion,
                release,
                obstacle,
                is_constant: decides && tally.constant_decision().is_some(),
                curves,
            }),
        })
    }
}

/// Outputs that are clearly worse than a coin were more likely made for the other label.
fn warn_if_reversed(tally: &Tally, auc: Option<f64>, positive: &str, notices: &mut Notices) {
    let of_class =
        |class: usize, sum: fn(&Cell) -> f64| tally.groups().map(|g| sum(&g.0[class])).sum::<f64>();
    let [of_negatives, of_positives] =
        [0, 1].map(|class| of_class(class, |c| c.predicted[1]) / of_class(class, |c| c.weight));
    let noise =
        [0, 1].iter().map(|&class| 1.0 / of_class(class, |c| c.rows as f64)).sum::<f64>().sqrt();
    for (what, lead) in [
        ("scores", auc.map(|auc| auc - 0.5)),
        ("decisions", Some((of_positives - of_negatives) / 2.0)),
    ] {
        if lead.is_some_and(|lead| lead < -noise) {
            return notices
                .warn(message!("the {what} favour the rows that are not `{positive}`, so they "
                "may be for the other label, and the ratio wrong; check " [positive]));
        }
    }
}

fn is_even(dataset: &Dataset<'_>, rows: &[u32]) -> bool {
    let roles = dataset.by_row();
    rows.iter().all(|&row| roles.weight(row) == roles.weight(rows[0]))
}

/// Whether scores can be probabilities. One that was summed from shares may pass 1 by a rounding.
pub(super) fn are_chances(scores: &[f64]) -> bool {
    scores.iter().all(|score| (0.0..=1.0 + 1e-9).contains(score))
}

impl Outcomes<'_> {
    fn has_chances(&self) -> bool {
        self.scores.is_some_and(are_chances)
    }

    fn curves(&self) -> Curves {
        let (roles, mut curves) = (self.dataset.by_row(), Curves::default());
        let Some(scores) = self.scores else { return curves };
        let scored = |((&row, &score), &decided): ((&u32, &f64), &u8)| {
            let scored = if self.multiclass { decided.into() } else { 1 };
            (row, score, roles.class(row).map(|class| class == scored))
        };
        let mut scored: Vec<Scored> =
            self.rows.iter().zip(scores).zip(self.decided).map(scored).collect();
        if self.has_chances() && roles.class_of.is_some() {
            curves.calibration = curves::calibration(&scored, roles, &self.dataset.groups.names);
        }
        if !self.multiclass && self.tally.present().len() > 1 {
            scored.sort_by(|a, b| b.1.total_cmp(&a.1));
            curves.cuts = curves::cuts(&scored, roles);
        }
        curves
    }

    fn warn(&self, criterion: Fairness, notices: &mut Notices) {
        let Self { dataset, tally, .. } = self;
        match tally.constant_decision().and_then(|class| self.labels.get(class)) {
            Some(label) => {
                let scores = self.scores.filter(|_| self.threshold.is_some()).unwrap_or_default();
                let advice = score_range(scores.iter().copied());
                let advice =
                    advice.map(|range| message!("; " range ", so set another " [threshold]));
                notices.warn(
                    message!("the model predicts `{label}` for every one of these rows, "
                    "so its perfect parity is empty")
                    .then(advice.unwrap_or_default()),
                );
            }
            None if self.labels.is_empty()
                && self.release != Release::Nothing
                && tally.has_one_code() =>
            {
                notices.warn("every row has the same code, so the perfect parity is empty");
            }
            None => {}
        }
        if let Some(target) = dataset.target.as_ref().filter(|_| tally.has_one_class()) {
            let labels = match &target.classes[..] {
                [negative, positive] => format!("`{negative}` and `{positive}`"),
                classes => some_of(&classes.iter().map(String::as_str).collect::<Vec<_>>()),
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
