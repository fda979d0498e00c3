//! The audit of a fair representation.

pub(super) mod counted;
mod forms;
pub(super) mod portraits;

use std::collections::BTreeMap;

use self::portraits::OwnModel;
use super::conclude::{AuditInput, RowOutputs};
use super::leakage::Probes;
use super::people::ids;
use super::sampling::{self, SAMPLE_ROWS};
use super::subject::{Certifiable, Obstacle};
use super::{Audit, AuditOptions, consistency, duplicates, some_of};
use crate::data::{Columns, Dataset, FeatureSource, Sensitive, Weights};
use crate::diagnostic::{Notices, Result, bail, message};
use crate::io::Table;
use crate::lfr::model::apply::{Scorer, require_groups};
use crate::lfr::model::space::Located;
use crate::lfr::{LfrFit, LfrModel};
use crate::options::require_fraction;
use crate::problem::strata;
use crate::problem::tally::Tally;
use crate::problem::variant::Mode;
use crate::provenance::sketch::EncodedRows;
use crate::provenance::{Overlap, Provenance};

/// Rows × columns, which bounds the time of the importances.
const SHUFFLED_CELLS: usize = 1 << 19;

/// A table as a model reads it.
struct ModelReading<'a> {
    model: &'a LfrModel,
    dataset: Dataset<'a>,
    located: Located<'a>,
    /// Each row's place among the model's groups, if it reads them.
    own_groups: Vec<u16>,
    notices: Notices,
}

impl<'a> ModelReading<'a> {
    fn new(
        model: &'a LfrModel,
        table: &'a Table,
        weight: Option<&str>,
        groups: &AuditOptions,
    ) -> Result<Self> {
        let mut notices = table.notices.clone();
        let (mut target, columns) = (model.schema.target.clone(), model.schema.columns_of(table));
        if let Some(absent) = target.take_if(|target| !target.has_labels(&columns)) {
            notices
                .push(message!("the table has no `" (absent.column()) "` labels, so accuracy is "
                "not measured"));
        }
        let weights = weight.map(|column| Weights::read(&columns, column)).transpose()?;
        if let (None, Some(column)) = (weight, model.weight()) {
            notices
                .push(format!("the fit weighted its rows by `{column}`, and these are unweighted"));
        }
        let AuditOptions { sensitive: specs, each, .. } = groups;
        let untaken = Columns { taken: Vec::new(), ..columns.clone() };
        let sensitive = match specs.as_slice() {
            [] => (model.schema.sensitive.clone())
                .map(|own| Sensitive { each: own.each || *each, ..own }),
            _ => Some(Sensitive::fit(&untaken, specs, *each)?),
        };
        let dataset = Dataset::read(columns, target, sensitive, weights, &mut notices)?;
        // This reads the groups again, and their notices must not count twice.
        let own_groups = model.read_groups(table, &mut Notices::default())?;
        let groups = dataset.usable.iter().filter_map(|&row| own_groups.get(row as usize));
        require_groups(groups, table)?;
        let located = model.schema.space.locate(&dataset, &mut notices)?;
        Ok(Self { model, dataset, located, own_groups, notices })
    }

    fn encoded<'r>(&'r self, rows: &'r [u32]) -> EncodedRows<'r> {
        EncodedRows { source: &self.located.encoded, rows, roles: Some(self.dataset.by_row()) }
    }

    /// What the model gives some rows, and the tally of that.
    fn outputs(&self, scorer: &Scorer<'_>, rows: &[u32]) -> Result<(RowOutputs, Tally)> {
        let (model, roles) = (self.model, self.dataset.by_row());
        let (decision, count) = (model.decision(), model.parameters.scores.len());
        let mut tally = Tally::for_decision(decision, roles.groups, count);
        let mut decided = Vec::with_capacity(rows.len());
        let mut scores = Vec::with_capacity(rows.len());
        for rows in rows.chunks(1 << 16) {
            let results = scorer.collect(rows, 3, |row, out| {
                out.copy_from_slice(&[row.score, row.code as f64, row.memberships[row.code]]);
            });
            for (&row, result) in rows.iter().zip(results.rows()) {
                if !result[2].is_finite() {
                    bail!(Data, (self.dataset.columns.table.name()) ": row " (row + 1) " has a "
                        "value so large that its distances overflow");
                }
                let (score, code) = (result[0], result[1] as u16);
                tally.record(decision, roles, row, code.into(), score);
                decided.push(decision.class(code.into(), score) as u8);
                scores.push(score);
            }
        }
        let outputs = RowOutputs {
            labels: model.classes().to_vec(),
            multiclass: model.settings.multiclass,
            decided,
            scores: model.target().map(|_| scores),
            threshold: model.labels().map(|_| model.settings.threshold),
            codes: None,
            code_names: (0..count).map(|code| code.to_string()).collect(),
        };
        Ok((outputs, tally))
    }

    fn warn_of_other_groups(&self, tally: &Tally, notices: &mut Notices) {
        let trained = Vec::from_iter(self.model.schema.compared().names().into_iter().flatten());
        let compared = self.dataset.compared();
        let (names, tally) = (compared.names(), tally.clone().compared_by(&compared));
        let groups = names.iter().zip(tally.attributes().iter().flat_map(Tally::groups));
        let present: Vec<&String> = groups
            .filter(|(_, group)| group.1.rows > 0)
            .filter_map(|(name, _)| name.as_ref())
            .collect();
        let absent: Vec<_> = trained.iter().filter(|name| !present.contains(name)).collect();
        if !absent.is_empty() {
            notices.warn(message!("these groups of the model have no rows here, so no figure or "
                "certificate covers them: " (some_of(&absent))));
        }
        let new: Vec<_> = present.into_iter().filter(|name| !trained.contains(name)).collect();
        if !new.is_empty() {
            notices
                .warn(message!("these groups were not in training, so the model was not fitted "
                "to be fair to them: " (some_of(&new))));
        }
    }
}

/// How many of `rows` a model has seen. They were taken from the `usable` rows of the `dataset`.
fn overlap_in(
    provenance: &Provenance,
    source: &dyn FeatureSource,
    dataset: &Dataset<'_>,
    rows: &[u32],
    usable: &[u32],
) -> Option<Overlap> {
    let count = dataset.columns.table.rows();
    let table = (usable.len() < count).then(|| Vec::from_iter(0..count as u32));
    let sets = Vec::from_iter([usable].into_iter().chain(table.as_deref()));
    provenance.overlap(EncodedRows { source, rows, roles: Some(dataset.by_row()) }, &sets)
}

/// How well the model, if it is at hand, can tell whether it has seen so many rows.
pub(super) fn overlap_caveat(model: Option<&LfrModel>, rows: usize) -> &'static str {
    let Some(model) = model else {
        return "An overlap with the fit cannot be seen from the outputs.";
    };
    match model.provenance.sketches.last() {
        Some(sketch) if sketch.can_test(rows) => {
            "They were also tested for a partial overlap with the fit, which can pass if it takes \
            in half of them or fewer."
        }
        Some(_) => {
            "They are too few, beside those of the fit, for a partial overlap with it to be seen, \
            even if it took in all of them."
        }
        None => {
            "This model file recognises only the very table that it was fitted on, and no partial \
            overlap with it."
        }
    }
}

/// Whether the model has seen some rows of a table, all or many of them.
pub(super) fn overlap(
    model: &LfrModel,
    dataset: &Dataset<'_>,
    rows: &[u32],
) -> Result<Option<Obstacle>> {
    let table = dataset.columns.table;
    let (encoder, notices) = (model.schema.space.encoder(), &mut Notices::default());
    let source = encoder.bind_rows(&model.schema.columns_of(table), Some(rows), notices)?;
    Ok(overlap_in(&model.provenance, &source, dataset, rows, rows).map(Obstacle::Seen))
}

/// The column that was asked for, or else the one that the fit used if the table has it.
fn column_or_fits(asked: &Option<String>, fits: &Option<String>, table: &Table) -> Option<String> {
    asked.clone().or(fits.clone().filter(|name| table.has(name)))
}

impl AuditOptions {
    /// Audits a fair representation on a table. The table needs the model's feature and sensitive
    /// columns; without the target column, the figures that need labels are `None`.
    pub fn audit(&self, model: &LfrModel, table: &Table) -> Result<Audit> {
        let id = column_or_fits(&self.id, &model.schema.id, table);
        Self { id, ..self.clone() }.audit_apart(model, table, |_, _| Ok(false))
    }

    /// As [`audit`](Self::audit), with the rows weighted as in the fit if the table has that column.
    #[doc(hidden)]
    pub fn audit_test(&self, model: &LfrModel, table: &Table) -> Result<Audit> {
        let weight = column_or_fits(&self.weight, &model.schema.weight, table);
        Self { weight, ..self.clone() }.audit(model, table)
    }

    /// As [`audit_test`](Self::audit_test), where the `fitted` table is at hand. That shows any person
    /// who is in both, and a far smaller overlap of rows than a model file can.
    #[doc(hidden)]
    pub fn audit_beside(&self, fit: &LfrFit, fitted: &Table, test: &Table) -> Result<Audit> {
        let model = &fit.model;
        let id = column_or_fits(&self.id, &fit.id, test);
        let weight = column_or_fits(&self.weight, &model.schema.weight, test);
        let own = ModelReading::new(model, fitted, model.weight(), &Self::new())?;
        let is_training = |row: &u32| fit.holdout.binary_search(row).is_err();
        let training: Vec<u32> = own.dataset.usable.iter().copied().filter(is_training).collect();
        let options = Self { id, weight, ..self.clone() };
        options.audit_apart(model, test, |reading, rows| {
            if let Some(id) = options.id.as_ref().filter(|id| fitted.has(id))
                && !ids(&own.dataset, id, &training)?.is_disjoint(&ids(&reading.dataset, id, rows)?)
            {
                return Ok(true);
            }
            let sharp = Provenance::sharp(own.encoded(&training));
            Ok(sharp.overlap(reading.encoded(rows), &[]).is_some())
        })
    }

    /// `overlaps` tells whether some rows are partly the fit's, by more than the model knows.
    fn audit_apart(
        &self,
        model: &LfrModel,
        table: &Table,
        overlaps: impl FnOnce(&ModelReading<'_>, &[u32]) -> Result<bool>,
    ) -> Result<Audit> {
        require_fraction(message!([confidence]), self.confidence)?;
        let mut reading = ModelReading::new(model, table, self.weight.as_deref(), self)?;
        let (usable, source) = (&reading.dataset.usable, &reading.located.encoded);
        let rows = self.people(&reading.dataset, &mut reading.notices)?;
        let overlap = overlap_in(&model.provenance, source, &reading.dataset, &rows, usable);
        let overlap =
            overlap.or(overlaps(&reading, &rows)?.then_some(Overlap::Part)).map(Obstacle::Seen);
        self.of_rows(&reading, &rows, &rows, overlap, None)
    }

    /// Audits the rows that [`LfrParams::holdout`](crate::LfrParams::holdout) kept out of a fit.
    /// `table` must be the table that was fitted, in the same order. The rows have the weights that
    /// the fit gave them, and go by its people.
    pub fn audit_holdout(&self, fit: &LfrFit, table: &Table) -> Result<Audit> {
        require_fraction(message!([confidence]), self.confidence)?;
        if fit.holdout.is_empty() {
            bail!(Usage, "this fit kept no rows out; fit with "[holdout]);
        }
        if self.id.is_none() && fit.id.is_some() {
            return Self { id: fit.id.clone(), ..self.clone() }.audit_holdout(fit, table);
        }
        let model = &fit.model;
        let own = ModelReading::new(model, table, model.weight(), &Self::new())?;
        let is_held_out = |row: &u32| fit.holdout.binary_search(row).is_ok();
        let (held_out, training): (Vec<u32>, Vec<u32>) =
            own.dataset.usable.iter().copied().partition(is_held_out);
        // In another order, the same row numbers would be training rows.
        if held_out != fit.holdout || !model.provenance.has_seen(&own.located.encoded, &training) {
            bail!(Usage, (table.name()) ": the holdout can only be found in the fitted table, in "
                "the same order");
        }
        let mut reading = match self.sensitive.as_slice() {
            [] if !self.each => own,
            _ => ModelReading::new(model, table, model.weight(), self)?,
        };
        // People are drawn from all rows, and duplicates are looked for there, since a row's
        // duplicate may be a training row.
        let dataset = &reading.dataset;
        let everyone = self.people(dataset, &mut reading.notices)?;
        let rows: Vec<u32> = everyone.iter().copied().filter(is_held_out).collect();
        let is_split = match &self.id {
            Some(id) => !ids(dataset, id, &held_out)?.is_disjoint(&ids(dataset, id, &training)?),
            None => false,
        };
        let provenance = &model.provenance;
        let overlap = match provenance.held_out {
            None => Some(Overlap::All),
            Some(_) => provenance.of_ancestors().overlap(reading.encoded(&rows), &[&held_out]),
        };
        let overlap = overlap.or(is_split.then_some(Overlap::Part));
        if rows.is_empty() {
            bail!(Data, (table.name()) ": none of the rows that were held out can be audited");
        }
        self.of_rows(&reading, &rows, &everyone, overlap.map(Obstacle::Seen), None)
    }

    /// Audits `rows`, which are among `everyone`. If they are a sample, `all_rows` has the tally
    /// of all, and the numbers that were left out.
    fn of_rows(
        &self,
        reading: &ModelReading<'_>,
        rows: &[u32],
        everyone: &[u32],
        overlap: Option<Obstacle>,
        all_rows: Option<(Tally, Vec<usize>)>,
    ) -> Result<Audit> {
        let ModelReading { model, dataset, located, .. } = reading;
        let mut notices = reading.notices.clone();
        located.encoded.watch_drift(rows, &mut notices);
        let scorer = Scorer::new(model, located, &reading.own_groups);
        let (outputs, tally) = reading.outputs(&scorer, rows)?;
        let (tally, left_out) = match all_rows {
            Some(counted) => counted,
            None => (tally, dataset.left_out()?),
        };
        let sample = sampling::sample(rows, SAMPLE_ROWS, self.seed);
        let (mut consistency, mut leakage, mut importances) = (None, BTreeMap::new(), Vec::new());
        if self.has_probes() {
            let width = outputs.code_names.len();
            let probes = Probes::new(dataset, rows, &sample, width, self.seed, &mut notices);
            if let Some(probes) = probes {
                leakage = forms::leakage(&probes, model, &scorer, &sample, self.seed);
            }
            consistency = self.consistency(reading, &scorer, &sample, &mut notices)?;
            let most = (SHUFFLED_CELLS / model.columns().len()).clamp(1000, SAMPLE_ROWS);
            let rows = &sampling::sample(&sample, most, self.seed);
            let rows = strata::Rows { source: &located.encoded, roles: dataset.by_row(), rows };
            importances = model.importances(rows, &reading.own_groups, self.seed);
        }
        model.add_caveats(&mut notices);
        if dataset.sensitive == model.schema.sensitive {
            reading.warn_of_other_groups(&tally, &mut notices);
        }
        let place = |name| dataset.columns.table.find_first(name, &[]);
        let features: Vec<usize> = model.columns().into_iter().map(place).collect::<Result<_>>()?;
        let lacks_ids = model.schema.id.is_some() && self.id.is_none();
        let input = AuditInput {
            dataset,
            rows,
            overlap_caveat: overlap_caveat(Some(model), tally.overall().rows),
            tally,
            release: Certifiable::Code(model.target().map(|_| model.settings.mode() == Mode::Code)),
            outputs,
            overlap: overlap.or(lacks_ids.then_some(Obstacle::NoIds)),
            duplicates: duplicates::find(dataset, everyone, &features, &[]),
            own: Some(OwnModel::new(model, &scorer, &located.encoded, &sample)),
            criterion: model.settings.fairness,
            target: model.target(),
            is_holdout: rows.len() < everyone.len(),
            left_out,
        };
        let mut audit = Audit { consistency, leakage, ..self.conclude(input, notices)? };
        for importance in importances {
            audit.group_proxies.extend(importance.is_proxy.then(|| importance.column.clone()));
            audit.decision_importances.push((importance.column, importance.share));
        }
        Ok(audit)
    }

    fn consistency(
        &self,
        reading: &ModelReading<'_>,
        scorer: &Scorer<'_>,
        sampled: &[u32],
        notices: &mut Notices,
    ) -> Result<Option<f64>> {
        let space = self.metric_space()?;
        // The model's own reading has reported the gaps in these columns, if it uses them.
        let under_metric = (space.as_ref())
            .map(|space| space.locate(&reading.dataset, &mut Notices::default()))
            .transpose()
            .map_err(|error| error.within(message!([metric])))?;
        let source: &dyn FeatureSource = match &under_metric {
            Some(located) => located,
            None => &reading.located.encoded,
        };
        let scores = |rows: &[u32]| {
            scorer.collect(rows, 1, |row, out| out[0] = row.score).into_iter().collect()
        };
        let labels = reading.model.labels();
        Ok(labels.and_then(|_| consistency::of(source, sampled, self.seed, scores, notices)))
    }
}
