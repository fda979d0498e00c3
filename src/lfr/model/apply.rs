//! Applies a fair representation to rows, in f64.

use ndarray::{Array1, Array2};
use rayon::prelude::*;

use super::LfrParameters;
use super::codes::least_costs;
use super::space::Located;
use crate::data::{FeatureSource, Features, NO_GROUP, Patch};
use crate::diagnostic::{Error, Notices, Result, bail, error};
use crate::io::Table;
use crate::lfr::guide::Probabilities;
use crate::lfr::{LfrModel, Weighted};
use crate::optim::{add_scaled, dot};
use crate::problem::lfr::ROOT_EPSILON;
use crate::problem::moments::block_rows;
use crate::problem::strata::{RowRoles, Rows};
use crate::problem::tally::Tally;
use crate::problem::variant::{Alphas, Distance, Form, Mode};
use crate::provenance::fingerprint::{mix, row_hashes};
use crate::run::Transformed;

/// A model's verdict on each row of a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Predictions {
    /// The probability of the positive label; from a `multiclass` model, of the predicted one.
    pub probabilities: Array1<f64>,
    /// Whether that is at least the model's threshold. Empty from a `multiclass` model.
    pub decisions: Vec<bool>,
    /// The predicted label, as its place among [`LfrModel::classes`].
    pub classes: Vec<usize>,
    /// Each row's probability of each of those labels.
    pub class_probabilities: Array2<f64>,
    /// Reasons not to trust the model, and what was unusual about the rows.
    pub notices: Notices,
}

/// What a model makes of one row.
pub(crate) struct RowResult<'a> {
    pub row: u32,
    pub distances: &'a [f64],
    pub memberships: &'a [f64],
    /// The nearest prototype; the first of several.
    pub code: usize,
    pub score: f64,
}

/// A model readied for many rows.
pub(crate) struct Scorer<'a> {
    pub(super) model: &'a LfrModel,
    source: &'a dyn FeatureSource,
    /// The prototypes, features × K.
    by_feature: Array2<f64>,
    /// Per set of alphas, each prototype's distance from a row with no category.
    bases: Array2<f64>,
    /// Each categorical column's first feature, and its levels.
    columns: Vec<(usize, usize)>,
    /// By row of the table, if the model reads them.
    groups: &'a [u16],
    /// What the guide says of the rows, if that is known already.
    known: Option<&'a Probabilities>,
}

impl<'a> Scorer<'a> {
    /// `groups` holds each row's index among the model's groups. Not every model reads it.
    pub fn new(model: &'a LfrModel, source: &'a dyn FeatureSource, groups: &'a [u16]) -> Self {
        let LfrParameters { prototypes, alpha, .. } = &model.parameters;
        let shape = source.shape();
        let one_hot = ndarray::s![.., shape.dense..];
        let squares = prototypes.slice(one_hot).pow2();
        let base = |(set, k)| alpha.slice(one_hot).row(set).dot(&squares.row(k));
        let bases = Array2::from_shape_fn((alpha.nrows(), squares.nrows()), base);
        let by_feature = prototypes.t().as_standard_layout().into_owned();
        let columns = shape.offsets().zip(shape.levels.iter().copied()).collect();
        Self { model, source, by_feature, bases, columns, groups, known: None }
    }

    pub fn knowing(self, known: Option<&'a Probabilities>) -> Self {
        Self { known, ..self }
    }

    /// Visits `rows` in order, on this thread.
    pub fn each(&self, rows: &[u32], mut visit: impl FnMut(RowResult<'_>)) {
        let shape = self.source.shape();
        for rows in rows.chunks(block_rows(shape.columns())) {
            self.each_of(rows, &self.source.encode(rows), &mut visit);
        }
    }

    /// The same for a block of rows whose `features` are at hand.
    pub fn each_of(&self, rows: &[u32], features: &Features, mut visit: impl FnMut(RowResult<'_>)) {
        let group = |index: usize| self.groups[rows[index] as usize];
        let probabilities = match (&self.model.parameters.guide, self.known) {
            (None, _) => Vec::new(),
            (Some((guide, _)), None) => guide.probabilities(features, group),
            (_, Some(known)) => rows.iter().flat_map(|&row| known.of(row)).copied().collect(),
        };
        let measure = |index, out: &mut [f64]| self.measure(features, index, rows[index], out);
        self.decide(rows, measure, &probabilities, &mut visit);
    }

    /// Visits `rows`, given what fills in each one's squared distances, by its place, and any
    /// guide's probabilities for them.
    pub(crate) fn decide(
        &self,
        rows: &[u32],
        measure: impl Fn(usize, &mut [f64]),
        probabilities: &[f32],
        mut visit: impl FnMut(RowResult<'_>),
    ) {
        let scores = self.model.parameters.scores.as_slice().expect("scores are contiguous");
        let [mut distances, mut memberships] = [(); 2].map(|()| vec![0.0; scores.len()]);
        let strata = probabilities.len() / rows.len();
        let Weighted { mode, distance, .. } = self.model.settings.weighted();
        for (index, &row) in rows.iter().enumerate() {
            measure(index, &mut distances);
            if let Some((_, coefficients)) = &self.model.parameters.guide {
                let probabilities = &probabilities[index * strata..][..strata];
                let coefficients = coefficients.as_slice().expect("coefficients are contiguous");
                for (q, own) in distances.iter_mut().zip(coefficients.chunks_exact(strata)) {
                    let pairs = own.iter().zip(probabilities);
                    *q += pairs.map(|(coefficient, &p)| coefficient * f64::from(p)).sum::<f64>();
                }
            }
            if distance == Distance::Euclidean {
                distances.iter_mut().for_each(|q| *q = (q.max(0.0) + ROOT_EPSILON).sqrt());
            }
            let code = softmax(&distances, &mut memberships);
            let score = match mode {
                Mode::Soft => dot(&memberships, scores),
                Mode::Code => scores[code],
            };
            visit(RowResult { row, distances: &distances, memberships: &memberships, code, score });
        }
    }

    /// The rows' codes, if they follow from the known probabilities alone and give the scores.
    pub fn known_codes(&self, rows: &[u32]) -> Option<Vec<usize>> {
        let LfrParameters { guide, alpha, .. } = &self.model.parameters;
        let Weighted { mode, distance, .. } = self.model.settings.weighted();
        let is_plain = (mode, distance) == (Mode::Code, Distance::Squared)
            && alpha.iter().all(|&own| own == 0.0);
        let ((_, coefficients), known) = guide.as_ref().zip(self.known).filter(|_| is_plain)?;
        Some(least_costs(coefficients, known, rows))
    }

    /// Each row's score and weight.
    pub fn scored(&self, Rows { roles, rows, .. }: Rows<'_>) -> Vec<(f64, f64)> {
        let scores = self.collect(rows, 1, |row, out| out[0] = row.score);
        scores.into_iter().zip(rows.iter().map(|&row| roles.weight(row))).collect()
    }

    /// Tallies usable `rows`, in parts that do not depend on the thread count.
    pub fn tally(&self, roles: RowRoles<'_>, rows: &[u32]) -> Tally {
        let (decision, scores) = (
            self.model.decision(),
            self.model.parameters.scores.as_slice().expect("scores are contiguous"),
        );
        let mut total = Tally::for_decision(decision, roles.groups, scores.len());
        let tally_part = |rows: &[u32]| {
            let mut tally = total.clone();
            let mut record = |row, code, score| tally.record(decision, roles, row, code, score);
            match self.known_codes(rows) {
                Some(codes) => {
                    rows.iter().zip(codes).for_each(|(&row, code)| record(row, code, scores[code]))
                }
                None => self.each(rows, |row| record(row.row, row.code, row.score)),
            }
            tally
        };
        let parts = ((1 << 24) / total.size()).clamp(1, 32);
        let parts: Vec<Tally> =
            rows.par_chunks(rows.len().div_ceil(parts).max(2048)).map(tally_part).collect();
        parts.iter().for_each(|part| total.merge(part));
        total
    }

    /// A row of `width` values for each of `rows`, computed on all threads.
    pub fn collect(
        &self,
        rows: &[u32],
        width: usize,
        fill: impl Fn(RowResult<'_>, &mut [f64]) + Sync,
    ) -> Array2<f64> {
        const ROWS: usize = 1024;
        let mut values = vec![0.0; rows.len() * width];
        let blocks = values.par_chunks_mut(ROWS * width).zip(rows.par_chunks(ROWS));
        blocks.for_each(|(values, rows)| {
            let mut targets = values.chunks_exact_mut(width);
            self.each(rows, |result| fill(result, targets.next().expect("a target per row")));
        });
        Array2::from_shape_vec((rows.len(), width), values).expect("sized to match")
    }

    /// The given rows in one form, with a reconstruction in encoded units. A drawn code depends on
    /// `seed` and on the row's features alone. The rows ascend.
    pub fn release(&self, rows: &[u32], form: Form, seed: u64) -> Array2<f64> {
        let (k, features) = self.model.prototypes().dim();
        let prototypes = self.model.prototypes().to_slice().expect("prototypes are contiguous");
        match form {
            Form::Code => self.collect(rows, 1, |row, out| out[0] = row.code as f64),
            Form::OneHot => self.collect(rows, k, |row, out| out[row.code] = 1.0),
            Form::Drawn => {
                let hashes: Vec<u64> = row_hashes(self.source, rows, |_| mix(seed, 0)).collect();
                self.collect(rows, 1, |row, out| {
                    let hash = hashes[rows.partition_point(|&other| other < row.row)];
                    let mut left = (hash >> 11) as f64 / 2_f64.powi(53);
                    let is_reached = |membership: &f64| {
                        left -= membership;
                        left < 0.0
                    };
                    out[0] = row.memberships.iter().position(is_reached).unwrap_or(row.code) as f64;
                })
            }
            Form::Memberships => {
                self.collect(rows, k, |row, out| out.copy_from_slice(row.memberships))
            }
            Form::Reconstruction => self.collect(rows, features, |row, out| {
                for (prototype, &share) in prototypes.chunks_exact(features).zip(row.memberships) {
                    add_scaled(out, share, prototype);
                }
            }),
        }
    }

    /// The row's set of feature weights, and the distances under it of a row with no category.
    fn alphas(&self, row: u32) -> [&[f64]; 2] {
        let is_per_group = self.model.settings.alphas == Alphas::PerGroup;
        let set = if is_per_group { self.groups[row as usize].into() } else { 0 };
        [&self.model.parameters.alpha, &self.bases]
            .map(|sets| &sets.as_slice().expect("made contiguous")[set * sets.ncols()..])
    }

    /// Fills `out` with the squared distance from each prototype of a `row`, which is at some place in
    /// a block.
    pub(crate) fn measure(&self, features: &Features, place: usize, row: u32, out: &mut [f64]) {
        let (k, [alphas, bases]) = (out.len(), self.alphas(row));
        let by_feature = self.by_feature.as_slice().expect("made contiguous");
        out.copy_from_slice(&bases[..k]);
        let dense = features.dense_row(place).iter().zip(alphas);
        for ((x, alpha), v) in dense.zip(by_feature.chunks_exact(k)) {
            out.iter_mut().zip(v).for_each(|(q, v)| *q += alpha * (x - v) * (x - v));
        }
        for (column, &code) in features.code_row(place).iter().enumerate() {
            self.add_category(column, code, 1.0, alphas, out);
        }
    }

    /// Moves those distances to where a patch of the block puts the row.
    pub(crate) fn remeasure(
        &self,
        features: &Features,
        place: usize,
        row: u32,
        patch: &Patch,
        out: &mut [f64],
    ) {
        let [alphas, _] = self.alphas(row);
        for (feature, values) in &patch.dense {
            let (old, new) = (features.dense_row(place)[*feature], values[place]);
            let change = |v: &f64| alphas[*feature] * (new - old) * (new + old - 2.0 * v);
            out.iter_mut().zip(self.by_feature.row(*feature)).for_each(|(q, v)| *q += change(v));
        }
        for (column, codes) in &patch.codes {
            let (old, new) = (features.code_row(place)[*column], codes[place]);
            if old != new {
                self.add_category(*column, old, -1.0, alphas, out);
                self.add_category(*column, new, 1.0, alphas, out);
            }
        }
    }

    #[inline]
    fn add_category(&self, column: usize, code: u32, sign: f64, alphas: &[f64], out: &mut [f64]) {
        let ((first, levels), k) = (self.columns[column], out.len());
        if (code as usize) < levels {
            let feature = first + code as usize;
            let by_feature = self.by_feature.as_slice().expect("made contiguous");
            let (alpha, v) = (sign * alphas[feature], &by_feature[feature * k..][..k]);
            out.iter_mut().zip(v).for_each(|(q, v)| *q += alpha * (1.0 - 2.0 * v));
        }
    }
}

/// Fills `out` with a row's memberships and returns its code.
fn softmax(distances: &[f64], out: &mut [f64]) -> usize {
    let code =
        (1..out.len()).fold(0, |best, k| if distances[k] < distances[best] { k } else { best });
    out.iter_mut().zip(distances).for_each(|(weight, d)| *weight = (distances[code] - d).exp());
    let scale = 1.0 / out.iter().sum::<f64>();
    out.iter_mut().for_each(|weight| *weight *= scale);
    code
}

/// Refuses rows of which a model that reads the group is given none.
pub(crate) fn require_groups<'a>(
    mut groups: impl Iterator<Item = &'a u16>,
    table: &Table,
) -> Result<()> {
    if groups.any(|&group| group == NO_GROUP) {
        bail!(Data, (table.name()) ": a row lacks its sensitive value, which this model reads");
    }
    Ok(())
}

impl LfrModel {
    /// Scores each row. A `code` model gives the score of the row's nearest prototype.
    pub fn predict(&self, table: &Table) -> Result<Predictions> {
        if self.schema.target.is_none() {
            bail!(Usage, "this model was fitted without " [target] ", so it cannot predict; use "
                "transform");
        }
        let mut notices = Notices::default();
        let (located, groups) = self.ready(table, &mut notices)?;
        let rows: Vec<u32> = (0..table.rows() as u32).collect();
        located.encoded.watch_drift(&rows, &mut notices);
        let results = Scorer::new(self, &located, &groups).collect(&rows, 2, |row, out| {
            out.copy_from_slice(&[row.code as f64, row.score]);
        });
        let (decision, shape) = (self.decision(), (rows.len(), self.classes().len()));
        let (mut classes, mut by_class) = (Vec::new(), Vec::new());
        for result in results.rows() {
            let (code, score) = (result[0] as usize, result[1]);
            classes.push(decision.class(code, score));
            decision.with_probabilities(code, score, |row| by_class.extend_from_slice(row));
        }
        let decided = if self.settings.multiclass { &[] } else { classes.as_slice() };
        Ok(Predictions {
            probabilities: results.column(1).to_owned(),
            decisions: decided.iter().map(|&class| class == 1).collect(),
            classes,
            class_probabilities: Array2::from_shape_vec(shape, by_class).expect("sized to match"),
            notices,
        })
    }

    /// The names of the columns that [`transform`](Self::transform) gives in this form.
    pub fn output_columns(&self, form: Form) -> Vec<String> {
        let codes = 0..self.parameters.scores.len();
        match form {
            Form::Code | Form::Drawn => vec!["code".to_owned()],
            Form::OneHot => codes.map(|k| format!("code{k}")).collect(),
            Form::Memberships => codes.map(|k| format!("m{k}")).collect(),
            Form::Reconstruction => self.features(),
        }
    }

    /// Each row in the given form. [`Form::Drawn`] uses seed 0; see [`draw`](Self::draw).
    pub fn transform(&self, table: &Table, form: Form) -> Result<Transformed> {
        self.release(table, form, 0)
    }

    /// [`Form::Drawn`] with a seed. A row's draw depends on that and on its own features, whatever
    /// other rows the table has.
    pub fn draw(&self, table: &Table, seed: u64) -> Result<Transformed> {
        self.release(table, Form::Drawn, seed)
    }

    fn release(&self, table: &Table, form: Form, seed: u64) -> Result<Transformed> {
        let mut notices = Notices::default();
        let (located, groups) = self.ready(table, &mut notices)?;
        let rows: Vec<u32> = (0..table.rows() as u32).collect();
        located.encoded.watch_drift(&rows, &mut notices);
        let mut values = Scorer::new(self, &located, &groups).release(&rows, form, seed);
        if form == Form::Reconstruction {
            for (feature, mut column) in values.columns_mut().into_iter().enumerate() {
                column.mapv_inplace(|value| self.schema.space.original_units(feature, value));
            }
        }
        Ok(Transformed { columns: self.output_columns(form), values, notices })
    }

    pub(crate) fn ready<'a>(
        &'a self,
        table: &'a Table,
        notices: &mut Notices,
    ) -> Result<(Located<'a>, Vec<u16>)> {
        self.add_caveats(notices);
        let groups = self.read_groups(table, notices)?;
        require_groups(groups.iter(), table)?;
        Ok((self.schema.space.locate_all(&self.schema.columns_of(table), notices)?, groups))
    }

    /// Each row's index among this model's groups, or `NO_GROUP`; empty unless it reads them.
    pub(crate) fn read_groups(&self, table: &Table, notices: &mut Notices) -> Result<Vec<u16>> {
        let Some(sensitive) = self.schema.sensitive.as_ref().filter(|_| self.reads_group()) else {
            return Ok(Vec::new());
        };
        let reason = match self.settings.use_group {
            true => "this model was fitted to read the group, so it needs each row's",
            false => "this model has per-group alphas, so it needs each row's group",
        };
        let groups = sensitive.read(&self.schema.columns_of(table), notices);
        let mut groups = groups.map_err(|error: Error| error.within(reason))?;
        let index_of = |name: &String| {
            let index = self.schema.groups.iter().position(|known| known == name);
            let unseen = || error!(Data, "{reason}, and `{name}` was not in training");
            index.map(|index| index as u16).ok_or_else(unseen)
        };
        let indices = groups.names.iter().map(index_of).collect::<Result<Vec<u16>>>()?;
        for code in groups.codes.iter_mut().filter(|code| **code != NO_GROUP) {
            *code = indices[usize::from(*code)];
        }
        Ok(groups.codes)
    }
}
