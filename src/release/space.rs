//! The distance between two rows: which features they have, and what each counts for.

use ndarray::{Array1, Array2, Axis};
use rand::RngExt;
use rayon::prelude::*;

use super::factors::Factors;
use super::normal_scores::NormalScores;
use super::points::Points;
use super::schema::{FieldCells, Kind};
use crate::data::{Bound, FeatureSource, LevelCodes};
use crate::metric::MetricModel;
use crate::run::random::{Purpose, stream};

/// The space is fitted to so many rows, or to fewer of a wide table.
const SAMPLE_ROWS: usize = 1 << 14;
const SAMPLE_CELLS: usize = 1 << 21;
/// A column's further categories share these features, since every centre has a value for each.
const MOST_LEVELS: usize = 512;
/// Preserved columns count for as much as all the others, and for at least so many times their usual part.
const LEAST_FAVOUR: f64 = 4.0;
/// A metric's coordinates are cut off here, far beyond any cluster, so that their squares stay exact enough.
const FARTHEST: f64 = 1e3;
const TILE: usize = 256;

/// The dense features are the metric's axes, the numbers, their marks of a missing cell, and the factors.
struct Space<'a> {
    metric: Option<MetricAxes<'a>>,
    numbers: Vec<(&'a FieldCells<'a>, NormalScores)>,
    /// Those of the numbers that have missing cells.
    incomplete: Vec<&'a FieldCells<'a>>,
    /// With the number of its features.
    categories: Vec<(&'a FieldCells<'a>, &'a LevelCodes<'a>, usize)>,
    factors: Factors,
}

struct MetricAxes<'a> {
    model: &'a MetricModel,
    rows: &'a Bound<'a>,
    mean: Array1<f64>,
    scale: f64,
}

/// Every row of the table as a point. With a metric, only preserved columns count beside it.
pub(super) fn points<'a>(
    fields: &'a [FieldCells<'a>],
    metric: Option<(&'a MetricModel, &'a Bound<'a>)>,
    strata: &[u32],
    seed: u64,
) -> Points {
    let (rows, mut random) =
        (Vec::from_iter(0..strata.len() as u32), stream(seed, Purpose::Sample, 0));
    let size = (SAMPLE_CELLS / fields.len()).clamp(512, SAMPLE_ROWS);
    let runs = rows.chunks(rows.len().div_ceil(size));
    let sample =
        Vec::from_iter(runs.map(|run| run[random.random_range(0..run.len() as u32) as usize]));

    let mut space = Space::fit(fields, metric, &sample);
    if space.metric.is_none() {
        let (plain, strata) =
            (space.encode(&sample), sample.iter().map(|&row| strata[row as usize]));
        space.factors =
            Factors::fit(&plain, &Vec::from_iter(strata), variances(&plain).iter().sum(), random);
    }
    let (variances, are_preserved) = (variances(&space.encode(&sample)), space.are_preserved());
    let total = |wanted: bool| {
        variances
            .iter()
            .zip(&are_preserved)
            .filter(|(_, is)| **is == wanted)
            .map(|own| own.0)
            .sum::<f64>()
    };
    let favour = (total(false) / total(true).max(0.01)).max(LEAST_FAVOUR) as f32;
    let weights = are_preserved.iter().map(|&is| if is { favour } else { 1.0 }).collect();
    Points { weights, ..space.encode(&rows) }
}

fn variances(points: &Points) -> Vec<f64> {
    let (mut moments, rows) = (vec![[0.0; 2]; points.features()], points.rows() as f64);
    for row in 0..points.rows() as u32 {
        points.for_each(row, |feature, value| {
            let [sum, squares] = &mut moments[feature];
            (*sum, *squares) = (*sum + f64::from(value), *squares + f64::from(value).powi(2));
        });
    }
    moments.iter().map(|[sum, squares]| (squares / rows - (sum / rows).powi(2)).max(0.0)).collect()
}

impl<'a> Space<'a> {
    fn fit(
        fields: &'a [FieldCells<'a>],
        metric: Option<(&'a MetricModel, &'a Bound<'a>)>,
        sample: &[u32],
    ) -> Self {
        let used =
            Vec::from_iter(fields.iter().filter(|own| metric.is_none() || own.field.is_preserved));
        let values =
            |own: &'a FieldCells<'a>| sample.iter().map(move |&row| own.cells.number(row as usize));
        let numeric = Vec::from_iter(used.iter().copied().filter(|own| own.codes.is_none()));
        let scores = |&own: &&'a FieldCells<'a>| {
            (own, NormalScores::fit(values(own).filter(|x| !x.is_nan()).collect()))
        };
        let category = |&own: &&'a FieldCells<'a>| {
            let Kind::Category(levels) = &own.field.kind else { return None };
            Some((own, own.codes.as_ref()?, MOST_LEVELS.min(levels.len() + 1)))
        };
        let others = (fields.len() - used.len()).max(1);
        Self {
            metric: metric.map(|(model, rows)| MetricAxes::fit(model, rows, sample, others as f64)),
            numbers: numeric.par_iter().map(scores).collect(),
            incomplete: numeric.into_iter().filter(|&own| values(own).any(f64::is_nan)).collect(),
            categories: used.iter().filter_map(category).collect(),
            factors: Factors::default(),
        }
    }

    fn axes(&self) -> usize {
        self.metric.as_ref().map_or(0, |metric| metric.mean.len())
    }

    /// By feature.
    fn are_preserved(&self) -> Vec<bool> {
        let mut found = vec![false; self.axes()];
        let numeric = self.numbers.iter().map(|own| own.0).chain(self.incomplete.iter().copied());
        found.extend(numeric.map(|own| own.field.is_preserved));
        found.resize(found.len() + self.factors.count, false);
        for (own, _, levels) in &self.categories {
            found.resize(found.len() + levels, own.field.is_preserved);
        }
        found
    }

    /// With every feature's weight at 1.
    fn encode(&self, rows: &[u32]) -> Points {
        let dense = self.axes() + self.numbers.len() + self.incomplete.len() + self.factors.count;
        let (coded, weights) = (self.categories.len(), vec![1.0; self.are_preserved().len()]);
        let mut words = vec![0; rows.len() * (dense + coded)];
        let tiles = words.par_chunks_mut(TILE * (dense + coded)).zip(rows.par_chunks(TILE));
        tiles.for_each(|(tile, rows)| self.fill(rows, tile, dense));
        Points { dense, coded, words, weights }
    }

    fn fill(&self, rows: &[u32], tile: &mut [u32], dense: usize) {
        fn down(tile: &mut [u32], width: usize, at: usize) -> impl Iterator<Item = &mut u32> {
            tile[at..].iter_mut().step_by(width)
        }
        let (width, plain) = (tile.len() / rows.len(), dense - self.factors.count);
        if let Some(metric) = &self.metric {
            for (line, point) in tile.chunks_exact_mut(width).zip(metric.of(rows).rows()) {
                line.iter_mut().zip(point).for_each(|(word, &x)| *word = (x as f32).to_bits());
            }
        }
        for (at, (own, scores)) in (self.axes()..).zip(&self.numbers) {
            own.cells.map_into(rows, down(tile, width, at), |x| scores.of(x).to_bits());
        }
        for (at, own) in (plain - self.incomplete.len()..).zip(&self.incomplete) {
            own.cells.map_into(rows, down(tile, width, at), |x| f32::from(x.is_nan()).to_bits());
        }
        let mut first = dense as u32;
        for (at, (_, codes, levels)) in (dense..).zip(&self.categories) {
            codes.codes_into(rows, down(tile, width, at));
            down(tile, width, at).for_each(|word| *word = first + *word % MOST_LEVELS as u32);
            first += *levels as u32;
        }
        for line in tile.chunks_exact_mut(width).filter(|_| plain < dense) {
            // The factors were fitted before they had features of their own.
            let hot = line[dense..].iter().map(|&feature| feature as usize - self.factors.count);
            let factors = self.factors.of(bytemuck::cast_slice(&line[..plain]), hot);
            line[plain..dense].iter_mut().zip(factors).for_each(|(word, x)| *word = x.to_bits());
        }
    }
}

impl<'a> MetricAxes<'a> {
    /// Centred, and scaled to this total variance.
    fn fit(model: &'a MetricModel, rows: &'a Bound<'a>, sample: &[u32], variance: f64) -> Self {
        let points = model.embed(&rows.encode(sample));
        let mean = points.mean_axis(Axis(0)).expect("the sample has rows");
        let own = points.var_axis(Axis(0), 0.0).sum();
        Self {
            model,
            rows,
            mean,
            scale: if own.is_normal() { (variance / own).sqrt() } else { 1.0 },
        }
    }

    fn of(&self, rows: &[u32]) -> Array2<f64> {
        let centred = self.model.embed(&self.rows.encode(rows)) - &self.mean;
        centred.mapv_into(|x| (x * self.scale).clamp(-FARTHEST, FARTHEST))
    }
}
