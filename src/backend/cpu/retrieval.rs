//! The softmax loss over cosines and the scans, as dense products with short passes over their rows.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;
use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use super::dense::{BLOCK, Dense, DenseView, STRIP, Transposed};
use super::lanes::{LANES, exp, load, splat, store};
use crate::backend::RetrievalBackend;
use crate::diagnostic::Result;
use crate::optim::{sigmoid, softplus};
use crate::problem::retrieval::{
    Best, Cosines, Count, MASKED, Probe, SPAN, Scan, Softmax, SoftmaxSums,
};

/// Fresh pages would take about as long as the products do, so every matrix is kept.
pub(crate) struct CpuRetrieval {
    level: Level,
    map: Transposed,
    queries: Mapped,
    documents: Mapped,
    by_column: Transposed,
    cosines: Dense,
    by_points: Dense,
    gradient: Dense,
}

/// Unit vectors, and the inverses of the lengths that their map gave them.
#[derive(Default)]
struct Mapped {
    units: Dense,
    scales: Vec<f32>,
}

impl Mapped {
    fn set(&mut self, level: Level, vectors: DenseView<'_>, map: Option<&Transposed>) {
        let Some(map) = map else { return self.units.copy(vectors) };
        self.units.set_dots(level, vectors, map);
        let (stride, lanes) = (self.units.stride, self.units.lanes());
        let rows = self.units.values.par_chunks_mut(stride).with_min_len(STRIP);
        let scale = |row: &mut [f32]| dispatch!(level, simd => unit_row(simd, &mut row[..lanes]));
        rows.map(scale).collect_into_vec(&mut self.scales);
    }

    /// Turns the gradient by the unit vectors into that by the points, before they were scaled.
    fn pull_back(&self, level: Level, by_units: &mut Dense) {
        let (stride, lanes) = (by_units.stride, by_units.lanes());
        let rows = (
            by_units.values.par_chunks_mut(stride),
            self.units.values.par_chunks(stride),
            &self.scales,
        );
        rows.into_par_iter().with_min_len(STRIP).for_each(|(row, unit, &scale)| {
            dispatch!(level, simd => unit_row_back(simd, &mut row[..lanes], unit, scale));
        });
    }
}

impl CpuRetrieval {
    pub fn new(level: Level) -> Self {
        let (map, queries, documents, by_column, cosines, by_points, gradient) = Default::default();
        Self { level, map, queries, documents, by_column, cosines, by_points, gradient }
    }

    fn map_queries(&mut self, of: Cosines<'_>) {
        of.maps.queries().into_iter().for_each(|map| self.map.set(DenseView::of(map.view())));
        self.queries.set(
            self.level,
            DenseView::of(of.queries),
            of.maps.queries().and(Some(&self.map)),
        );
    }

    /// Adds a side's part of the gradient, from that by its points.
    fn add_moments(&mut self, vectors: ArrayView2<'_, f32>, adds: bool) {
        self.gradient.set_moments(self.level, DenseView::of(vectors), &self.by_points, adds);
    }
}

impl RetrievalBackend for CpuRetrieval {
    fn softmax(&mut self, of: Cosines<'_>, softmax: Softmax<'_>) -> Result<SoftmaxSums> {
        let level = self.level;
        self.map_queries(of);
        self.documents.set(
            level,
            DenseView::of(of.documents),
            of.maps.documents().and(Some(&self.map)),
        );
        self.by_column.set(self.documents.units.view());
        self.cosines.set_dots(level, self.queries.units.view(), &self.by_column);

        let (stride, mut log_weights) = (self.cosines.stride, softmax.log_weights.to_vec());
        log_weights.resize(self.cosines.lanes(), MASKED);
        let rows = self.cosines.values.par_chunks_mut(stride).zip(softmax.relevant);
        let losses: Vec<f64> = (rows.map(|(row, relevant)| {
            dispatch!(level, simd => softmax_row(simd, row, relevant, &log_weights, softmax.temperature))
        }))
        .collect();

        self.by_points.set_product(level, self.cosines.view(), &self.documents.units);
        self.queries.pull_back(level, &mut self.by_points);
        self.add_moments(of.queries, false);
        if of.maps.documents().is_some() {
            self.by_points.set_moments(level, self.cosines.view(), &self.queries.units, false);
            self.documents.pull_back(level, &mut self.by_points);
            self.add_moments(of.documents, true);
        }
        let transposed = self.gradient.view();
        let shape = (transposed.width, transposed.rows);
        let gradient =
            Array2::from_shape_fn(shape, |(axis, feature)| transposed.row(feature)[axis]);
        Ok(SoftmaxSums { loss: losses.iter().sum(), gradient })
    }

    fn scan(&mut self, of: Cosines<'_>, scan: Scan<'_>) -> Result<Vec<u32>> {
        self.map_queries(of);
        let (level, queries, map) =
            (self.level, self.queries.units.view(), of.maps.documents().and(Some(&self.map)));
        let per_span = scan.words(queries.rows);
        let mut words = vec![0; of.spans() * per_span];
        let blocks = words.par_chunks_mut((BLOCK / SPAN * per_span).max(1)).enumerate();
        blocks.for_each_init(<(Mapped, Transposed, Dense)>::default, |own, (block, words)| {
            let (documents, by_column, cosines) = own;
            documents.set(level, DenseView::of(of.documents).part(block * BLOCK, BLOCK), map);
            by_column.set(documents.units.view());
            for first in (0..queries.rows).step_by(STRIP) {
                cosines.set_dots(level, queries.part(first, STRIP), by_column);
                dispatch!(level, _simd => scan_spans(cosines.view(), first, scan, per_span, words));
            }
        });
        Ok(words)
    }
}

/// Scales a row to unit length, and returns the factor.
#[simd]
fn unit_row<S: Simd>(simd: S, row: &mut [f32]) -> f32 {
    let squares = dot(simd, row, row);
    let scale = if squares > 0.0 { squares.sqrt().recip() } else { 0.0 };
    row.iter_mut().for_each(|x| *x *= scale);
    scale
}

#[simd]
fn unit_row_back<S: Simd>(simd: S, row: &mut [f32], unit: &[f32], scale: f32) {
    let along = dot(simd, row, unit);
    row.iter_mut().zip(unit).for_each(|(x, unit)| *x = (*x - along * unit) * scale);
}

#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let mut sums = splat(simd, 0.0);
    for at in (0..a.len()).step_by(LANES) {
        sums = load(simd, a, at).mul_add(load(simd, b, at), sums);
    }
    sums.reduce_sum()
}

/// Turns a query's cosines into the gradient by them, and returns its loss.
#[simd]
fn softmax_row<S: Simd>(
    simd: S,
    row: &mut [f32],
    relevant: &[(u32, f32)],
    log_weights: &[f32],
    temperature: f32,
) -> f64 {
    let (row, sharpness) = (&mut row[..log_weights.len()], temperature.recip());
    let own = Vec::from_iter(relevant.iter().map(|&(at, _)| row[at as usize] * sharpness));
    row.iter_mut().zip(log_weights).for_each(|(x, log_weight)| *x = *x * sharpness + log_weight);
    relevant.iter().for_each(|&(at, _)| row[at as usize] = MASKED);
    let (mut highest, mut total) = (splat(simd, MASKED), splat(simd, 0.0));
    for at in (0..row.len()).step_by(LANES) {
        highest = highest.max(load(simd, row, at));
    }
    let highest = highest.reduce_max();
    for at in (0..row.len()).step_by(LANES) {
        let odds = exp(load(simd, row, at) - highest);
        store(odds, row, at);
        total += odds;
    }
    let total = total.reduce_sum();
    // The log-odds of all the negatives together against each relevant document.
    let against = |logit: f32| f64::from(highest - logit) + f64::from(total).ln();
    let (mut loss, mut missed) = (0.0, 0.0);
    for (&(_, share), &logit) in relevant.iter().zip(&own) {
        let (share, against) = (f64::from(share), against(logit));
        loss += share * softplus(against);
        missed += share * sigmoid(against);
    }
    // A query that is all but solved would fill the next products with subnormal numbers, which are slow.
    let factor = |missed: f64| if missed > 1e-12 { missed as f32 * sharpness } else { 0.0 };
    let scale = factor(missed) / total;
    row.iter_mut().for_each(|x| *x *= scale);
    for (&(at, share), &logit) in relevant.iter().zip(&own) {
        row[at as usize] = -factor(f64::from(share) * sigmoid(against(logit)));
    }
    loss
}

/// Writes the words of the queries from `first` on, for each span of a block.
#[inline(always)]
fn scan_spans(
    cosines: DenseView<'_>,
    first: usize,
    scan: Scan<'_>,
    per_span: usize,
    words: &mut [u32],
) {
    match scan {
        Scan::Best => {
            for query in 0..cosines.rows {
                for (span, own) in cosines.row(query).chunks(SPAN).enumerate() {
                    let best = |best: u32, (at, &x)| best.max(Best::new(x, at).0);
                    words[span * per_span + first + query] = own.iter().enumerate().fold(0, best);
                }
            }
        }
        Scan::Counts(probes) => {
            for index in scan.places(first..first + cosines.rows) {
                let Probe { query, cosine } = probes[index];
                for (span, own) in cosines.row(query as usize - first).chunks(SPAN).enumerate() {
                    let terms = own.iter().enumerate().map(|(at, x)| Count::term(x - cosine, at));
                    words[span * per_span + index] = terms.sum();
                }
            }
        }
    }
}
