//! The audit of a fair representation.

mod forms;
pub(super) mod portraits;
pub(super) mod subject;

use std::collections::BTreeMap;

use self::portraits::Portraits;
use self::subject::Subject;
use super::figures::Outcomes;
use super::leakage::Probes;
use super::sampling::{SAMPLE_ROWS, sample};
use super::{Audit, AuditOptions, Certificate, GroupAudit, consistency, some_of};
use crate::data::Dataset;
use crate::data::{FeatureSource, Weights};
use crate::diagnostic::{Diagnostic, Notices, bail, message};
use crate::io::Table;
use crate::lfr::apply::Scorer;
use crate::lfr::space::{Located, Space};
use crate::lfr::{LfrFit, LfrModel};
use crate::problem::tally::Tally;
use crate::problem::variant::Mode;
use crate::run::fingerprint::Fingerprint;
use crate::run::require_fraction;
use crate::{Error, Result};

/// A table as a model reads it.
struct Reading<'a> {
    model: &'a LfrModel,
    table: &'a Table,
    dataset: Dataset<'a>,
    located: Located<'a>,
    /// Each row's place among the model's groups, if it reads them.
    own_groups: Vec<u16>,
    notices: Notices,
}

impl<'a> Reading<'a> {
    fn new(model: &'a LfrModel, table: &'a Table, weight: Option<&str>) -> Result<Self> {
        let mut notices = Notices::default();
        notices.merge(table.notices.clone());
        let (mut target, columns) = (model.target.clone(), model.view(table));
        if let Some(absent) = target.take_if(|target| !target.has_labels(&columns)) {
            let column = absent.column();
            notices
                .push(format!("the table has no `{column}` labels, so accuracy is not measured"));
        }
        let weights = weight.map(|column| Weights::read(&columns, column)).transpose()?;
        if let (None, Some(column)) = (weight, model.weight()) {
            notices
                .push(format!("the fit weighted its rows by `{column}`, and these are unweighted"));
        }
        let dataset =
            Dataset::read(columns, (target, model.sensitive.clone()), weights, &mut notices)?;
        // This reads the groups again, and their notices must not count twice.
        let own_groups = model.read_groups(table, &mut Notices::default())?;
        let located = model.space.locate(&dataset, &mut notices)?;
        Ok(Self { model, table, dataset, located, own_groups, notices })
    }

    fn has_seen(&self, rows: &[u32]) -> bool {
        self.model.seen.contains(&Fingerprint::of(&self.located.encoded, rows))
    }
}

impl AuditOptions {
    /// Audits a fair representation on a table. The table needs the model's feature and sensitive
    /// columns; without the target column, the figures that need labels are `None`.
    pub fn audit(&self, model: &LfrModel, table: &Table) -> Result<Audit> {
        require_fraction(message!([confidence]), self.confidence)?;
        let reading = Reading::new(model, table, self.weight.as_deref())?;
        let usable = &reading.dataset.usable;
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
        require_fraction(message!([confidence]), self.confidence)?;
        if fit.holdout.is_empty() {
            bail!(Usage, "this fit kept no rows out; fit with "[holdout]);
        }
        let reading = Reading::new(&fit.model, table, fit.model.weight())?;
        let (held_out, training): (Vec<u32>, Vec<u32>) =
            reading.dataset.usable.iter().partition(|row| fit.holdout.binary_search(row).is_ok());
        // In another order, the same row numbers would be training rows.
        if held_out != fit.holdout || !reading.has_seen(&training) {
            let message = "the holdout can only be found in the fitted table, in the same order";
            return Err(Error::usage(message).within(table.name()));
        }
        let was_seen = fit.model.held_out.is_none() || reading.has_seen(&held_out);
        self.measure(&reading, &held_out, was_seen)
    }

    fn measure(&self, reading: &Reading<'_>, rows: &[u32], was_seen: bool) -> Result<Audit> {
        let Reading { model, dataset, located, .. } = reading;
        let mut notices = reading.notices.clone();
        let scorer = Scorer::new(model, located, &reading.own_groups);
        let (codes, scores) =
            score(&scorer, rows).map_err(|error| error.within(reading.table.name()))?;
        let by_row = dataset.by_row();
        let outcomes = Outcomes {
            rows,
            roles: by_row,
            group_names: &dataset.groups.names,
            labels: model.classes(),
            codes: (&codes, model.scores.len()),
            scores: &scores,
            decision: model.decision(),
        };
        let tally = outcomes.tally();
        let sample = sample(rows, SAMPLE_ROWS, self.seed);
        let subject = Subject {
            model: (*model).clone(),
            portraits: Portraits::new(model, &scorer, &located.encoded, &sample),
            was_seen,
            is_constant: model.target.is_some() && tally.constant_decision().is_some(),
        };
        let mut audit = Audit::new(&outcomes, &tally, self.confidence, subject);
        audit.weight_column = dataset.weights.as_ref().map(|weights| weights.column.clone());

        let has_pair = tally.present().len() > 1;
        let is_even = rows.iter().all(|&row| by_row.weight(row) == by_row.weight(rows[0]));
        if self.probes {
            if sample.len() < rows.len() {
                let (taken, all) = (sample.len(), rows.len());
                notices.push(format!("leakage and consistency use {taken} of the {all} rows"));
            }
            if !is_even {
                notices.push("leakage and consistency count each row once, whatever its weight");
            }
            audit.consistency = self.consistency(reading, &scorer, &sample, &mut notices)?;
            let groups: Vec<u16> =
                sample.iter().map(|&row| by_row.group_of[row as usize]).collect();
            let (names, width) = (&dataset.groups.names, model.scores.len());
            if has_pair
                && let Some(probes) = Probes::new(&groups, names, width, self.seed, &mut notices)
            {
                audit.leakage = forms::leakage(&probes, model, &scorer, &sample, self.seed);
            }
        }
        let no_certificate = no_certificate(model, has_pair, was_seen, is_even);
        if no_certificate.is_none() {
            let from_code = model.target.as_ref().map(|_| model.settings.mode == Mode::Code);
            audit.certificate = Some(Certificate::new(&tally, self.confidence, from_code));
        }
        warn(reading, &tally, &audit.groups, no_certificate, &mut notices);
        (audit.warnings, audit.notices) = (notices.warnings(), notices.messages());
        audit.diagnostics = notices.diagnostics();
        Ok(audit)
    }

    fn consistency(
        &self,
        reading: &Reading<'_>,
        scorer: &Scorer<'_>,
        sampled: &[u32],
        notices: &mut Notices,
    ) -> Result<Option<f64>> {
        let space = (self.metric.as_deref())
            .map(|metric| metric.require_encoder().map(|_| Space::Metric(metric.clone().into())))
            .transpose()?;
        // The model's own reading has reported the gaps in these columns, if it uses them.
        let under_metric = (space.as_ref())
            .map(|space| space.locate(&reading.dataset, &mut Notices::default()))
            .transpose()
            .map_err(|error| error.within(message!([metric])))?;
        if reading.model.labels().is_none() {
            return Ok(None);
        }
        let source: &dyn FeatureSource = match &under_metric {
            Some(located) => located,
            None => &reading.located.encoded,
        };
        let rows = sample(sampled, consistency::affordable_rows(&source.shape()), self.seed);
        if rows.len() < sampled.len() {
            notices.push(format!("the rows are wide, so consistency uses {} of them", rows.len()));
        }
        let scores = scorer.collect(&rows, 1, |row, out| out[0] = row.score);
        Ok(consistency::consistency(&source.encode(&rows), &scores.into_raw_vec_and_offset().0))
    }
}

/// Each row's code and score.
fn score(scorer: &Scorer<'_>, rows: &[u32]) -> Result<(Vec<u16>, Vec<f64>)> {
    let (mut codes, mut scores) = (Vec::with_capacity(rows.len()), Vec::with_capacity(rows.len()));
    for rows in rows.chunks(1 << 16) {
        let results = scorer.collect(rows, 3, |row, out| {
            out.copy_from_slice(&[row.score, row.code as f64, row.memberships[row.code]]);
        });
        for (&row, result) in rows.iter().zip(results.rows()) {
            if !result[2].is_finite() {
                let message = "has a value so large that its distances overflow";
                return Err(Error::data(format!("row {} {message}", row + 1)));
            }
            scores.push(result[0]);
            codes.push(result[1] as u16);
        }
    }
    Ok((codes, scores))
}

/// Why these rows cannot be certified.
fn no_certificate(
    model: &LfrModel,
    has_pair: bool,
    was_seen: bool,
    is_even: bool,
) -> Option<Diagnostic> {
    if model.sensitive.is_none() {
        Some(message!("the model was fitted without "[sensitive]))
    } else if !has_pair {
        Some("every row is in one group, and a gap needs two".into())
    } else if was_seen {
        Some(
            "these rows took part in fitting or selecting this model, or one that it was built on; \
             audit rows that it has never seen".into(),
        )
    } else if !is_even {
        Some(
            "its proof needs rows that count equally; audit an unweighted sample of the population"
                .into(),
        )
    } else {
        None
    }
}

fn warn(
    Reading { model, dataset, .. }: &Reading<'_>,
    tally: &Tally,
    groups: &BTreeMap<String, GroupAudit>,
    no_certificate: Option<Diagnostic>,
    notices: &mut Notices,
) {
    model.add_caveats(notices);
    if let Some(reason) = no_certificate {
        notices.warn(message!("no certificate: " reason));
    }
    match (&model.target, tally.constant_decision()) {
        (Some(target), Some(decision)) => notices.warn(format!(
            "the model predicts `{}` for every one of these rows, so its perfect parity is empty",
            target.classes[decision]
        )),
        (None, _) if tally.has_one_code() => {
            notices.warn("every row has the same code, so the perfect parity is empty");
        }
        _ => {}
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
    dataset.warn_of_tiny_groups(tally, model.settings.fairness, notices);
    let mut list = |what: &str, names: Vec<&str>| {
        if !names.is_empty() {
            notices.warn(format!("{what}: {}", some_of(&names)));
        }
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
}
