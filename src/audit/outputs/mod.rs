//! The audit of any model, from columns that hold its outputs.

mod names;
mod read;
mod released;

pub use self::names::Outputs;

use std::collections::BTreeMap;

use ndarray::Array2;

use self::released::Released;
use super::conclude::{AuditInput, RowOutputs};
use super::leakage::{Leakage, Probes};
use super::sampling::{SAMPLE_ROWS, sample};
use super::subject::Certifiable;
use super::{Audit, AuditOptions, consistency, duplicates, lfr};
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
        let mut notices = table.notices.clone();
        let dataset = &outputs.dataset(self, table, &mut notices)?;
        let rows = &self.people(dataset, &mut notices)?;
        let given = outputs.read(dataset, rows, &mut notices)?;
        let released = Released::find(self, outputs, dataset, &mut notices)?;
        let (mut consistency, mut leakage) = (None, BTreeMap::new());
        if self.has_probes() {
            let places = sample(&Vec::from_iter(0..rows.len() as u32), SAMPLE_ROWS, self.seed);
            let sampled: Vec<u32> = places.iter().map(|&at| rows[at as usize]).collect();
            let features = released.features(&sampled)?;
            let width = features.shape.width().max(1);
            let probes = Probes::new(dataset, rows, &sampled, width, self.seed, &mut notices);
            if let Some(probes) = probes {
                leakage = given.leakage(&probes, &places);
                if !released.is_empty() {
                    leakage.insert("released".to_owned(), probes.of_columns(&features, self.seed));
                }
            }
            if let Some(scores) = &given.scores {
                let score = |row: &u32| scores[rows.partition_point(|other| other < row)];
                consistency =
                    self.consistency_in(dataset, &outputs.features, &sampled, score, &mut notices)?;
            }
        }
        let built_on = self.built_on.as_deref();
        let overlap = built_on.map(|model| lfr::overlap(model, dataset, rows));
        let (inputs, made) = outputs.columns_to_compare(dataset, rows)?;
        let input = AuditInput {
            dataset,
            rows,
            tally: given.tally(dataset, rows, outputs.multiclass),
            release: given.release(),
            outputs: given,
            overlap_caveat: lfr::overlap_caveat(built_on, rows.len()),
            overlap: overlap.transpose()?.flatten(),
            duplicates: duplicates::find(dataset, rows, &inputs, &made),
            own: None,
            criterion: built_on.map_or(Fairness::Parity, |model| model.settings.fairness),
            target: dataset.target.as_ref().map(Target::column),
            is_holdout: false,
            left_out: dataset.left_out()?,
        };
        let audit = self.conclude(input, notices)?;
        let (released_distance, released_rows) =
            released.recount(dataset, rows, audit.subject.criterion);
        Ok(Audit { consistency, leakage, released_distance, released_rows, ..audit })
    }

    /// The consistency under the metric, or else in the columns named as `features`, if any are.
    fn consistency_in(
        &self,
        dataset: &Dataset<'_>,
        features: &[String],
        rows: &[u32],
        score: impl Fn(&u32) -> f64,
        notices: &mut Notices,
    ) -> Result<Option<f64>> {
        let scores = |rows: &[u32]| rows.iter().map(score).collect();
        if let Some(space) = self.metric_space()? {
            let source = space.locate(dataset, notices)?;
            return Ok(consistency::of(&source, rows, self.seed, scores, notices));
        } else if features.is_empty() {
            return Ok(None);
        }
        let (table, missing) = (dataset.columns.table, dataset.columns.missing.clone());
        let encoding =
            Encoding { missing, ..Encoding::new().features(features).min_category_rows(1) };
        features.iter().try_for_each(|name| dataset.columns.get_all(name).map(drop))?;
        let encoder = Encoder::fit(table, TrainingRows::plain(rows), &encoding, &[], notices)?;
        let source = dataset.features(&encoder, notices)?;
        Ok(consistency::of(&source, rows, self.seed, scores, notices))
    }
}

impl RowOutputs {
    fn tally(&self, dataset: &Dataset<'_>, rows: &[u32], multiclass: bool) -> Tally {
        let roles = dataset.by_row();
        let classes = self.labels.len().max(roles.classes);
        let codes = if self.codes.is_some() { self.code_names.len() } else { classes };
        let mut tally = Tally::empty(roles.groups, multiclass.then_some(classes), codes);
        for (at, &row) in rows.iter().enumerate() {
            let decided = usize::from(self.decided[at]);
            let code = self.codes.as_ref().map_or(decided, |codes| codes[at].into());
            let score = self.scores.as_ref().map_or(0.0, |scores| scores[at]);
            tally.add(roles, row, code, decided, &[1.0 - score, score]);
        }
        tally
    }

    fn release(&self) -> Certifiable {
        let decides = !self.labels.is_empty();
        let Some(codes) = &self.codes else {
            return if decides { Certifiable::Decision } else { Certifiable::Nothing };
        };
        let mut of_code = vec![None; self.code_names.len()];
        let agrees = |(&code, decided): (&u16, _)| {
            *of_code[usize::from(code)].get_or_insert(decided) == decided
        };
        Certifiable::Code(decides.then(|| codes.iter().zip(&self.decided).all(agrees)))
    }

    /// What each output of one column gives away. `places` are those of the probes' rows.
    fn leakage(&self, probes: &Probes, places: &[u32]) -> BTreeMap<String, Leakage> {
        let (mut found, place) = (BTreeMap::new(), |at: usize| places[at] as usize);
        if let Some(codes) = &self.codes {
            let leakage = probes.of_code(self.code_names.len(), |at| codes[place(at)].into());
            found.insert("code".to_owned(), leakage);
        }
        if !self.labels.is_empty() {
            let leakage = probes.of_code(self.labels.len(), |at| self.decided[place(at)].into());
            found.insert("decision".to_owned(), leakage);
        }
        if let Some(scores) = &self.scores {
            let column = Array2::from_shape_fn((places.len(), 1), |(at, _)| scores[place(at)]);
            found.insert("score".to_owned(), probes.of_plain(&column));
        }
        found
    }
}
