//! The host's half of the fast LFR backends.
//!
//! With ‖x − v‖² = ‖x‖² − 2x·v + ‖v‖², all that a kernel needs of the parameters is linear in a
//! row's inputs, and all that the gradient needs of the rows is a few sums of products. This module
//! turns parameters into those *constants*, and those *moments* into a gradient.

mod offsets;

use ndarray::{Array2, ArrayView2, s};
use rayon::prelude::*;

pub(crate) use self::offsets::{Offsets, Scalars};
use super::aligned::Aligned;
use super::tiles::Tiles;
use crate::optim::add_scaled;
use crate::problem::lfr::{LfrData, Packing, Query, RowPass};
use crate::problem::strata::Stratum;
use crate::problem::variant::Distance;

/// What is fixed for a whole fit.
pub(crate) struct Expander {
    pub tiles: Tiles,
    pub strata: Vec<Stratum>,
    /// The mean weight, which is 1 in the tiles so that f32 never sees the weights' scale.
    unit: f64,
    /// What was taken off each feature: its mean if it is dense, else 0.
    centre: Vec<f64>,
    /// Whether the kernels sum residuals when they rebuild; see [`Offsets`].
    sums_residuals: bool,
}

/// One model's buffers, reused between evaluations.
#[derive(Default)]
pub(crate) struct ModelBuffers {
    pub constants: Aligned,
    /// What the running pass adds its sums to.
    pub sums: Vec<f64>,
    /// The centred prototypes, features × K.
    centred: Array2<f64>,
    row: Vec<f64>,
    bias: Vec<f64>,
    /// False if f32 could overflow; `max` would hide the NaNs that follow.
    in_range: bool,
}

impl Expander {
    pub fn new(data: &LfrData<'_>) -> Self {
        let mut centre = data.mean.clone();
        centre[data.shape.dense..].fill(0.0);
        let unit = data.weight / data.rows.len() as f64;
        let weigh = |row: u32| (data.roles.weight(row) / unit) as f32;
        let weight = data.roles.weights.map(|_| &weigh as _);
        let ranges: Vec<_> = data.strata.iter().map(|stratum| stratum.rows.clone()).collect();
        let tiles = Tiles::new(data.source, &data.rows, &ranges, &centre, weight);
        Self { tiles, strata: data.strata.clone(), unit, centre, sums_residuals: false }
    }

    pub fn summing_residuals(self) -> Self {
        Self { sums_residuals: true, ..self }
    }

    pub fn offsets(&self, packing: Packing) -> Offsets {
        let offsets = if self.sums_residuals { Offsets::summing_residuals } else { Offsets::new };
        offsets(&self.tiles.inputs, packing, self.strata.len())
    }

    /// Which row of a model's sums a stratum adds to.
    pub fn target(&self, pass: RowPass, at: Offsets, stratum: usize) -> usize {
        if pass == RowPass::Backward { at.set(self.strata[stratum].group) } else { stratum }
    }

    /// Turns each query into constants, and clears its sums.
    pub fn begin(&self, pass: RowPass, models: &mut Vec<ModelBuffers>, queries: &[Query]) {
        models.resize_with(queries.len(), ModelBuffers::default);
        models.par_iter_mut().zip(queries).for_each(|(model, query)| {
            let at = self.offsets(query.packing);
            let rows = self.target(pass, at, self.strata.len() - 1) + 1;
            refill(&mut model.sums, rows * at.sums_len(pass));
            match pass {
                RowPass::Backward => self.store_totals_gradient(query, model),
                RowPass::Forward | RowPass::Count => self.store_point(query, model),
            }
        });
    }

    /// Turns each model's sums into its query's answer.
    pub fn end(&self, pass: RowPass, models: &[ModelBuffers], queries: &mut [Query]) {
        models.par_iter().zip(queries).for_each(|(model, query)| match pass {
            RowPass::Backward => self.read_gradient(model, query),
            RowPass::Forward | RowPass::Count => self.read_totals(model, query),
        });
    }

    fn store_point(&self, query: &Query, out: &mut ModelBuffers) {
        let (packing, point) = (query.packing, query.point.as_slice());
        let (at, k, inputs) = (self.offsets(packing), packing.prototypes, &self.tiles.inputs);
        out.constants.reset(at.constants_len);
        refill(&mut out.row, k);
        out.centred = Array2::from_shape_fn((packing.features, k), |(feature, j)| {
            let own = point[j * packing.features + feature];
            if feature < packing.linear_features { 0.0 } else { own - self.centre[feature] }
        });

        let constants = &mut *out.constants;
        let euclidean = query.distance == Distance::Euclidean;
        // A softmax ignores what all prototypes share, and f32 is more exact without it.
        let shift_logits = !euclidean;
        for (set, table) in constants[..at.mixing].chunks_exact_mut(at.table_len).enumerate() {
            refill(&mut out.bias, k);
            for feature in 0..packing.linear_features {
                let coefficients = point[feature..].iter().step_by(packing.features);
                out.row.iter_mut().zip(coefficients).for_each(|(logit, value)| *logit = -value);
                add_scaled(&mut out.bias, self.centre[feature], &out.row);
                store(&mut table[feature * at.stride..], &out.row, 1.0, shift_logits);
            }
            for (feature, v) in rows(&out.centred).enumerate().skip(packing.linear_features) {
                let alpha = packing.alpha(point, set, feature);
                let dense = feature < inputs.dense;
                // A one-hot feature is its own square, so its part of ‖x‖² goes in the table.
                let own_square = if dense { 0.0 } else { alpha };
                for ((logit, bias), v) in out.row.iter_mut().zip(&mut out.bias).zip(v) {
                    *logit = 2.0 * alpha * v - own_square;
                    *bias -= alpha * v * v;
                }
                let target = &mut table[inputs.of_feature[feature] * at.stride..];
                store(target, &out.row, 1.0, shift_logits);
                store(&mut target[at.half..], v, -2.0, true);
                if dense {
                    table[at.per_feature + feature] = alpha as f32;
                }
            }
            store(&mut table[inputs.dense * at.stride..], &out.bias, 1.0, shift_logits);
        }

        let gram = (!at.rebuilds).then(|| out.centred.t().dot(&out.centred));
        let mixing = gram.as_ref().unwrap_or(&out.centred);
        for (row, target) in rows(mixing).zip(constants[at.mixing..].chunks_exact_mut(at.half)) {
            store(target, row, 2.0, true);
        }
        if at.rebuilds {
            let stride = at.mixed.next_multiple_of(4);
            for ((feature, j), &v) in out.centred.indexed_iter() {
                constants[at.rebuilding + j * stride + feature] = v as f32;
            }
        }
        let reach = self.tiles.largest.powi(if euclidean { 2 } else { 1 });
        let ceiling = (1e37 / (reach * inputs.len() as f64)) as f32;
        // VVᵀ is never formed if it rebuilds, but its entries bound what the kernels meet.
        let longest = out.centred.iter().map(|v| v * v).sum::<f64>() as f32;
        out.in_range = (constants[..at.strata].iter())
            .fold(longest < ceiling, |fine, value| fine & (value.abs() < ceiling));

        let targets = constants[at.strata..].chunks_exact_mut(at.stratum_len);
        for (stratum, target) in self.strata.iter().zip(targets) {
            let outcome = |p: f64| if stratum.class == Some(1) { p } else { 1.0 - p } as f32;
            (0..k).for_each(|j| target[j] = outcome(packing.score(point, j)));
            let scalars = scalars(&mut target[at.stride..]);
            (scalars.sign, scalars.level) = (outcome(1.0) - outcome(0.0), outcome(query.threshold));
        }
    }

    fn read_totals(&self, model: &ModelBuffers, query: &mut Query) {
        let at = self.offsets(query.packing);
        let unit = if model.in_range { self.unit } else { f64::NAN };
        let sums = model.sums.chunks_exact(at.sums_len(RowPass::Forward));
        for ((totals, sums), stratum) in query.totals.strata.iter_mut().zip(sums).zip(&self.strata)
        {
            totals.weight = stratum.weight;
            totals.memberships.iter_mut().zip(sums).for_each(|(total, sum)| *total = unit * sum);
            (totals.decision, totals.loss) = (unit * sums[at.half], unit * sums[at.half + 1]);
        }
        query.totals.reconstruction = 0.0;
    }

    fn store_totals_gradient(&self, query: &Query, out: &mut ModelBuffers) {
        let at = self.offsets(query.packing);
        let targets = out.constants[at.strata..].chunks_exact_mut(at.stratum_len);
        for (stratum, target) in query.totals_gradient.strata.iter().zip(targets) {
            store(&mut target[at.half..], &stratum.memberships, self.unit, true);
            let scalars = scalars(&mut target[at.stride..]);
            [scalars.by_decision, scalars.by_loss, scalars.by_reconstruction] =
                [stratum.decision, stratum.loss, query.totals_gradient.reconstruction]
                    .map(|gradient| (self.unit * gradient) as f32);
        }
    }

    fn read_gradient(&self, model: &ModelBuffers, query: &mut Query) {
        let Query { packing, distance, point, totals, totals_gradient, gradient, .. } = query;
        let (at, k, inputs) = (self.offsets(*packing), packing.prototypes, &self.tiles.inputs);
        let by_residual = 2.0 * totals_gradient.reconstruction * self.unit;
        gradient.fill(0.0);
        // Σ weight · (‖x̂‖² − 2x·x̂), in the tiles' unit.
        let mut rebuilt = 0.0;
        // Σ weight · ‖x̂ − x‖², if the kernels have summed that.
        let mut error = (self.sums_residuals && at.rebuilds).then_some(0.0);
        let zeros = vec![0.0; k];
        let mut products = Array2::<f64>::zeros((1 + at.mixed, k));

        for (set, sums) in model.sums.chunks_exact(at.sums_len(RowPass::Backward)).enumerate() {
            let (table, own_products) = sums.split_at(at.table_len);
            let padded = ArrayView2::from_shape((1 + at.mixed, at.product_stride), own_products);
            products += &padded.expect("sized to match").slice(s![.., ..k]);
            error = error.map(|error| error + table[inputs.dense * at.stride]);
            let slope_sums = &table[inputs.dense * at.stride + at.half..][..k];
            for feature in 0..packing.linear_features {
                let by_slope = &table[feature * at.stride + at.half..][..k];
                for j in 0..k {
                    gradient[j * packing.features + feature] -=
                        by_slope[j] + self.centre[feature] * slope_sums[j];
                }
            }
            for (feature, v) in rows(&model.centred).enumerate().skip(packing.linear_features) {
                let alpha = packing.alpha(point, set, feature);
                let row = &table[inputs.of_feature[feature] * at.stride..];
                let by_membership = if error.is_some() { &zeros[..k] } else { &row[..k] };
                let by_slope = &row[at.half..][..k];
                // A row's slopes add up to 0 under the squared distance.
                let mut alpha_gradient = match (*distance, feature < inputs.dense) {
                    (Distance::Squared, _) => 0.0,
                    (Distance::Euclidean, true) => -table[at.per_feature + feature],
                    (Distance::Euclidean, false) => -by_slope.iter().sum::<f64>(),
                };
                for j in 0..k {
                    let towards_rows = by_slope[j] - v[j] * slope_sums[j];
                    gradient[j * packing.features + feature] +=
                        2.0 * alpha * towards_rows - by_residual * by_membership[j];
                    alpha_gradient += v[j] * (by_slope[j] + towards_rows);
                    rebuilt -= 2.0 * v[j] * by_membership[j];
                }
                if let Some(index) = packing.alpha_index(set, feature) {
                    gradient[index] = alpha_gradient;
                }
            }
        }

        // Σ weight · x̂ Mᵀ, or the same of the residuals, features × K.
        let images = if at.rebuilds {
            products.slice(s![1.., ..]).to_owned()
        } else {
            let overlap = |(a, b): (usize, usize)| products[[1 + a.min(b), a.max(b)]];
            model.centred.dot(&Array2::from_shape_fn((k, k), overlap))
        };
        let by_feature = rows(&images).zip(rows(&model.centred)).enumerate();
        for (feature, (images, v)) in by_feature.skip(packing.linear_features) {
            for j in 0..k {
                gradient[j * packing.features + feature] += by_residual * images[j];
                rebuilt += images[j] * v[j];
            }
        }
        for (j, index) in (0..k).filter_map(|j| Some((j, packing.score_index(j)?))) {
            gradient[index] = products[[0, j]];
        }
        totals.reconstruction = match self.unit * error.unwrap_or(self.tiles.norms + rebuilt) {
            _ if !model.in_range => f64::NAN,
            ..0.0 => 0.0,
            reconstruction => reconstruction,
        };
    }
}

fn rows(matrix: &Array2<f64>) -> impl Iterator<Item = &[f64]> {
    matrix.as_slice().expect("made row by row").chunks_exact(matrix.ncols())
}

fn scalars(floats: &mut [f32]) -> &mut Scalars {
    bytemuck::from_bytes_mut(bytemuck::cast_slice_mut(floats))
}

fn refill(values: &mut Vec<f64>, len: usize) {
    values.clear();
    values.resize(len, 0.0);
}

/// Writes `scale * values` as f32, less their mean if `shift` is set.
fn store(target: &mut [f32], values: &[f64], scale: f64, shift: bool) {
    let mean = if shift { values.iter().sum::<f64>() / values.len() as f64 } else { 0.0 };
    for (target, value) in target.iter_mut().zip(values) {
        *target = (scale * (value - mean)) as f32;
    }
}
