//! The audit of any model, from columns that hold its outputs.

mod names;
mod read;
mod released;

pub use self::names::Outputs;

use std::collections::BTreeMap;

use ndarray::Array2;

use self::read::Given;
use super::certificate::{Memory, Release};
use super::leakage::{Leakage, Probes};
use super::outcomes::Outcomes;
use super::sampling::{SAMPLE_ROWS, sample};
use super::{Audit, AuditOptions, consistency, lfr, repeats};
use crate::data::{Dataset, Encoder, Encoding, Target, TrainingRows};
use crate::diagnostic::{Notices, Result, bail, message};
use crate::io::Table;
use crate::options::require_fraction;
use crate::problem::tally::Tally;
use crate::problem::variant::Fairness;

impl AuditOptions {
    /// Audits any model by its outputs. It needs [`sensitive`](Self::sensitive).
    ///
    /// The certificate is for the code or, if there is none, for the decisions. Whether the model has
    /// seen the rows cannot be told.
    pub fn measure(&self, table: &Table, outputs: &Outputs) -> Result<Audit> {
        require_fraction(message!([confidence]), self.confidence)?;
        if self.sensitive.is_empty() {
            bail!(Usage, "there are no groups to compare; give "[sensitive]);
        }
        let mut notices = Notices::default();
        notices.merge(table.notices.clone());
        let dataset = outputs.dataset(self, table, &mut notices)?;
        let rows = self.people(&dataset, &dataset.usable, &mut notices)?;
        let given = outputs.read(&dataset, &rows, &mut notices)?;
        let (mut consistency, mut leakage) = (None, BTreeMap::new());
        if self.has_probes() {
            let places = sample(&Vec::from_iter(0..rows.len() as u32), SAMPLE_ROWS, self.seed);
            let sampled: Vec<u32> = places.iter().map(|&at| rows[at as usize]).collect();
            let released = released::read(&dataset.columns, &outputs.released, &sampled)?;
            let width = released.shape.width().max(1);
            if let Some(probes) = self.probes_for(&dataset, (&rows, &sampled), width, &mut notices)
            {
                leakage = given.leakage(&probes, &places);
                if !outputs.released.is_empty() {
                    leakage.insert("released".to_owned(), probes.of_columns(&released, self.seed));
                }
            }
            if let Some(scores) = &given.scores {
                let score = |row: &u32| scores[rows.partition_point(|other| other < row)];
                let scores = |rows: &[u32]| rows.iter().map(score).collect();
                let (sampled, notices) = ((&sampled[..], self.seed), &mut notices);
                if let Some(space) = self.metric_space()? {
                    consistency = consistency::of(
                        &space.locate(&dataset, notices)?,
                        sampled,
                        scores,
                        notices,
                    );
                } else if let Some(encoder) =
                    encoder(&dataset, sampled.0, &outputs.features, notices)?
                {
                    consistency = consistency::of(
                        &dataset.features(&encoder, notices)?,
                        sampled,
                        scores,
                        notices,
                    );
                }
            }
        }
        let overlap = (self.built_on.as_deref()).map(|model| lfr::overlap(model, &dataset, &rows));
        let (inputs, made) = outputs.evidence(&dataset, &rows)?;
        let outcomes = Outcomes {
            dataset: &dataset,
            rows: &rows,
            labels: &given.labels,
            multiclass: outputs.multiclass && !given.labels.is_empty(),
            decided: &given.decided,
            scores: given.scores.as_deref(),
            threshold: given.threshold,
            tally: given.tally(&dataset, &rows, outputs.multiclass),
            code_names: given.code_names.clone(),
            release: given.release(),
            memory: self
                .built_on
                .as_deref()
                .map_or(Memory::None, |model| lfr::memory(model, rows.len())),
            overlap: overlap.transpose()?.flatten(),
            repeats: repeats::find(&dataset, &rows, &inputs, &made),
            own: None,
            criterion: self
                .built_on
                .as_ref()
                .map_or(Fairness::Parity, |model| model.settings.fairness),
            target: dataset.target.as_ref().map(Target::column),
            consistency,
            leakage,
            importances: Vec::new(),
            proxies: Vec::new(),
        };
        self.conclude(outcomes, notices)
    }
}

/// The encoding of some columns, if any are named.
fn encoder(
    dataset: &Dataset<'_>,
    rows: &[u32],
    names: &[String],
    notices: &mut Notices,
) -> Result<Option<Encoder>> {
    let missing = dataset.columns.missing.clone();
    let encoding = Encoding { missing, ..Encoding::new().features(names).min_category_rows(1) };
    names.iter().try_for_each(|name| dataset.columns.get_all(name).map(drop))?;
    let fit =
        || Encoder::fit(dataset.columns.table, TrainingRows::plain(rows), &encoding, &[], notices);
    (!names.is_empty()).then(fit).transpose()
}

impl Given {
    fn tally(&self, dataset: &Dataset<'_>, rows: &[u32], multiclass: bool) -> Tally {
        let roles = dataset.by_row();
        let classes = self.labels.len().max(roles.classes);
        let codes = if self.codes.is_some() { self.code_names.len() } else { classes };
        let mut tally = Tally::empty(roles.groups, multiclass.then_some(classes), codes);
        for (at, &row) in rows.iter().enumerate() {
            let decided = usize::from(self.decided[at]);
            let code = self.codes.as_ref().map_or(decided, |codes| codes[at].into());
            let score = self.scores.as_ref().map_or(0.0, |scores| scores[at]);
            tally.add(roles, row, (code, decided), &[1.0 - score, score]);
        }
        tally
    }

    fn release(&self) -> Release {
        let decides = !self.labels.is_empty();
        let Some(codes) = &self.codes else {
            return if decides { Release::Decision } else { Release::Nothing };
        };
        let mut of_code = vec![None; self.code_names.len()];
        let agrees = |(&code, decided): (&u16, _)| {
            *of_code[usize::from(code)].get_or_insert(decided) == decided
        };
        Release::Code(decides.then(|| codes.iter().zip(&self.decided).all(agrees)))
    }

    /// What each output of one column gives away. `places` are those of the probes' rows.
    fn leakage(&self, probes: &Probes, places: &[u32]) -> BTreeMap<String, Leakage> {
        let column = |value: &dyn Fn(usize) -> f64| {
            Array2::from_shape_fn((places.len(), 1), |(at, _)| value(places[at] as usize))
        };
        let code = (self.codes.as_ref())
            .map(|codes| probes.of_code(&column(&|at| codes[at].into()), self.code_names.len()));
        let decision = (!self.labels.is_empty())
            .then(|| probes.of_code(&column(&|at| self.decided[at].into()), self.labels.len()));
        let score = self.scores.as_ref().map(|scores| probes.of_plain(&column(&|at| scores[at])));
        let found = [("code", code), ("decision", decision), ("score", score)];
        found.into_iter().filter_map(|(name, found)| Some((name.to_owned(), found?))).collect()
    }
}
