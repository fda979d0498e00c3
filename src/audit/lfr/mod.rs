//! The audit of a fair representation.

pub(super) mod counted;
mod forms;
pub(super) mod own;
pub(super) mod portraits;

use std::collections::BTreeMap;

use self::own::Own;
use self::portraits::Portraits;
use super::certificate::{Memory, Obstacle, Release};
use super::outcomes::Outcomes;
use super::sampling::{self, SAMPLE_ROWS};
use super::{Audit, AuditOptions, consistency, people, repeats, some_of};
use crate::data::{Columns, Dataset, FeatureSource, Sensitive, Weights};
use crate::diagnostic::{Error, Notices, Result, bail, message};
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
    fn new(
        model: &'a LfrModel,
        table: &'a Table,
        weight: Option<&str>,
        specs: &[String],
    ) -> Result<Self> {
        let mut notices = Notices::default();
        notices.merge(table.notices.clone());
        let (mut target, columns) = (model.schema.target.clone(), model.schema.columns_of(table));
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
        let sensitive = match specs {
            [] => model.schema.sensitive.clone(),
            specs => {
                Some(Sensitive::fit(&Columns { taken: Vec::new(), ..columns.clone() }, specs)?)
            }
        };
        let dataset = Dataset::read(columns, (target, sensitive), weights, &mut notices)?;
        // This reads the groups again, and their notices must not count twice.
        let own_groups = model.read_groups(table, &mut Notices::default())?;
        require_groups(
            dataset.usable.iter().filter_map(|&row| own_groups.get(row as usize)),
            table,
        )?;
        let located = model.schema.space.locate(&dataset, &mut notices)?;
        Ok(Self { model, table, dataset, located, own_groups, notices })
    }

    fn encoded<'r>(&'r self, rows: &'r [u32]) -> EncodedRows<'r> {
        EncodedRows { source: &self.located.encoded, rows, roles: Some(self.dataset.by_row()) }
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

/// How well the model can tell whether it has seen so many rows.
pub(super) fn memory(model: &LfrModel, rows: usize) -> Memory {
    match model.provenance.sketches.last() {
        Some(sketch) if sketch.can_test(rows) => Memory::Sketch,
        Some(_) => Memory::TooFewRows,
        None => Memory::Fingerprint,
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

impl AuditOptions {
    /// Audits a fair representation on a table. The table needs the model's feature and sensitive
    /// columns; without the target column, the figures that need labels are `None`.
    pub fn audit(&self, model: &LfrModel, table: &Table) -> Result<Audit> {
        self.by_people_of(model, table).audit_apart(model, table, |_, _| Ok(false))
    }

    /// As [`audit`](Self::audit), with the rows weighted as in the fit if the table has that column.
    pub fn audit_test(&self, model: &LfrModel, table: &Table) -> Result<Audit> {
        self.weighted_as_in(model, table).audit(model, table)
    }

    /// As [`audit_test`](Self::audit_test), where the `fitted` table is at hand. That shows any person
    /// who is in both, and a far smaller overlap of rows than a model file can.
    pub fn audit_beside(&self, fit: &LfrFit, fitted: &Table, test: &Table) -> Result<Audit> {
        let model = &fit.model;
        let id = self.id.clone().or(fit.id.clone().filter(|id| test.has(id)));
        let own = Reading::new(model, fitted, model.weight(), &[])?;
        let is_training = |row: &u32| fit.holdout.binary_search(row).is_err();
        let training: Vec<u32> = own.dataset.usable.iter().copied().filter(is_training).collect();
        let options = Self { id: id.clone(), ..self.weighted_as_in(model, test) };
        options.audit_apart(model, test, |reading, rows| {
            let sets = [(&own.dataset, &training[..]), (&reading.dataset, rows)];
            let shared =
                id.as_ref().filter(|id| fitted.has(id)).map(|id| people::any_in_both(id, sets));
            let overlap =
                Provenance::sharp(own.encoded(&training)).overlap(reading.encoded(rows), &[]);
            Ok(shared.transpose()? == Some(true) || overlap.is_some())
        })
    }

    fn weighted_as_in(&self, model: &LfrModel, table: &Table) -> Self {
        let weight =
            self.weight.clone().or(model.schema.weight.clone().filter(|name| table.has(name)));
        Self { weight, ..self.clone() }
    }

    fn by_people_of(&self, model: &LfrModel, table: &Table) -> Self {
        Self {
            id: self.id.clone().or(model.schema.id.clone().filter(|id| table.has(id))),
            ..self.clone()
        }
    }

    /// `overlaps` tells whether some rows are partly the fit's, by more than the model knows.
    fn audit_apart(
        &self,
        model: &LfrModel,
        table: &Table,
        overlaps: impl FnOnce(&Reading<'_>, &[u32]) -> Result<bool>,
    ) -> Result<Audit> {
        require_fraction(message!([confidence]), self.confidence)?;
        let mut reading = Reading::new(model, table, self.weight.as_deref(), &self.sensitive)?;
        let (usable, source) = (&reading.dataset.usable, &reading.located.encoded);
        let rows = self.people(&reading.dataset, usable, &mut reading.notices)?;
        let overlap = overlap_in(&model.provenance, source, &reading.dataset, &rows, usable);
        let overlap =
            overlap.or(overlaps(&reading, &rows)?.then_some(Overlap::Part)).map(Obstacle::Seen);
        self.of_rows(&reading, (&rows, &rows), overlap, None)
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
        let own = Reading::new(model, table, model.weight(), &[])?;
        let is_held_out = |row: &u32| fit.holdout.binary_search(row).is_ok();
        let (held_out, training): (Vec<u32>, Vec<u32>) =
            own.dataset.usable.iter().copied().partition(is_held_out);
        // In another order, the same row numbers would be training rows.
        if held_out != fit.holdout || !model.provenance.has_seen(&own.located.encoded, &training) {
            let message = "the holdout can only be found in the fitted table, in the same order";
            return Err(Error::usage(message).within(table.name()));
        }
        let mut reading = match self.sensitive.as_slice() {
            [] => own,
            specs => Reading::new(model, table, model.weight(), specs)?,
        };
        // People are drawn from the whole table, and copies are looked for there, since a row's copy
        // may be a training row.
        let dataset = &reading.dataset;
        let everyone = self.people(dataset, &dataset.usable, &mut reading.notices)?;
        let rows: Vec<u32> = everyone.iter().copied().filter(is_held_out).collect();
        let is_split = self
            .id
            .as_ref()
            .map(|id| people::any_in_both(id, [(dataset, &held_out), (dataset, &training)]));
        let overlap = match model.provenance.held_out {
            None => Some(Overlap::All),
            Some(_) => {
                model.provenance.of_ancestors().overlap(reading.encoded(&rows), &[&held_out])
            }
        };
        let overlap = overlap.or(is_split.transpose()?.filter(|&is| is).map(|_| Overlap::Part));
        if rows.is_empty() {
            bail!(Data, (table.name()) ": none of the rows that were held out can be audited");
        }
        self.of_rows(&reading, (&rows, &everyone), overlap.map(Obstacle::Seen), None)
    }

    /// Audits `rows`, which are among `everyone`. If they are a sample, the `whole` tally stands for theirs.
    fn of_rows(
        &self,
        reading: &Reading<'_>,
        (rows, everyone): (&[u32], &[u32]),
        overlap: Option<Obstacle>,
        whole: Option<Tally>,
    ) -> Result<Audit> {
        let Reading { model, table, dataset, located, .. } = reading;
        let mut notices = reading.notices.clone();
        located.encoded.watch_drift(rows, &mut notices);
        let scorer = Scorer::new(model, located, &reading.own_groups);
        let (codes, scores) = score(&scorer, rows).map_err(|error| error.within(table.name()))?;
        let (decision, roles, count) =
            (model.decision(), dataset.by_row(), model.parameters.scores.len());
        let mut tally = Tally::for_decision(decision, roles.groups, count);
        let mut decided = Vec::with_capacity(rows.len());
        for ((&row, &code), &score) in rows.iter().zip(&codes).zip(&scores) {
            tally.record(decision, roles, row, (code.into(), score));
            decided.push(decision.class(code.into(), score) as u8);
        }
        let tally = whole.unwrap_or(tally);
        let sample = sampling::sample(rows, SAMPLE_ROWS, self.seed);
        let (mut consistency, mut leakage, mut importances) = (None, BTreeMap::new(), Vec::new());
        if self.has_probes() {
            let probes = self.probes_for(dataset, (rows, &sample), count, &mut notices);
            leakage.extend(
                probes.iter().flat_map(|p| forms::leakage(p, model, &scorer, &sample, self.seed)),
            );
            consistency = self.consistency(reading, &scorer, &sample, &mut notices)?;
            let most = (SHUFFLED_CELLS / model.columns().len()).clamp(1000, SAMPLE_ROWS);
            let rows = &sampling::sample(&sample, most, self.seed);
            let rows = strata::Rows { source: &located.encoded, roles, rows };
            importances = model.importances(rows, &reading.own_groups, self.seed);
        }
        model.add_caveats(&mut notices);
        if dataset.sensitive == model.schema.sensitive {
            warn_of_other_groups(model, dataset, &tally, &mut notices);
        }
        let features = model.columns().into_iter().map(|name| table.find_first(name, &[]));
        let features: Vec<usize> = features.collect::<Result<_>>()?;
        let outcomes = Outcomes {
            dataset,
            rows,
            labels: model.classes(),
            multiclass: model.settings.multiclass,
            decided: &decided,
            scores: model.schema.target.as_ref().map(|_| scores.as_slice()),
            threshold: model.labels().map(|_| model.settings.threshold),
            memory: memory(model, tally.whole().rows),
            tally,
            code_names: (0..count).map(|code| code.to_string()).collect(),
            release: Release::Code(
                model.schema.target.as_ref().map(|_| model.settings.mode() == Mode::Code),
            ),
            overlap: overlap
                .or((model.schema.id.is_some() && self.id.is_none()).then_some(Obstacle::NoIds)),
            repeats: repeats::find(dataset, everyone, &features, &[]),
            own: Some(Own {
                model: (*model).clone(),
                portraits: Portraits::new(model, &scorer, &located.encoded, &sample),
            }),
            criterion: model.settings.fairness,
            target: model.target(),
            consistency,
            leakage,
            proxies: importances
                .iter()
                .filter(|own| own.is_proxy)
                .map(|own| own.column.clone())
                .collect(),
            importances: importances.into_iter().map(|own| (own.column, own.share)).collect(),
        };
        self.conclude(outcomes, notices)
    }

    fn consistency(
        &self,
        reading: &Reading<'_>,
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
        Ok(reading
            .model
            .labels()
            .and_then(|_| consistency::of(source, (sampled, self.seed), scores, notices)))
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

fn warn_of_other_groups(
    model: &LfrModel,
    dataset: &Dataset<'_>,
    tally: &Tally,
    notices: &mut Notices,
) {
    let sized = dataset.groups.names.iter().zip(tally.groups());
    let groups: Vec<&String> =
        sized.filter(|(_, group)| group.1.rows > 0).map(|(name, _)| name).collect();
    let mut list = |what: &str, names: Vec<&str>| {
        if !names.is_empty() {
            notices.warn(format!("{what}: {}", some_of(&names)));
        }
    };
    let absent = model.schema.groups.iter().filter(|name| !groups.contains(name));
    list(
        "these groups of the model have no rows here, so no figure or certificate covers them",
        absent.map(String::as_str).collect(),
    );
    let new = groups.iter().copied().filter(|name| !model.schema.groups.contains(name));
    list(
        "these groups were not in training, so the model was not fitted to be fair to them",
        new.map(String::as_str).collect(),
    );
}
