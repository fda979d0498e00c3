//! Where a descent starts, how it weighs directions, and the order of its axes: all from the moments of
//! the relevant pairs.

use ndarray::{Array2, ArrayView2, Axis};

use super::matrices::{
    leading_axes, mean, moments, normalised, product, seen_by, whitening, with_ridge,
};
use super::training_set::{MOMENT_ROWS, RetrievalSet, some_of};
use crate::data::JudgedQuery;
use crate::metric::solve::spectrum;
use crate::problem::retrieval::Maps;
use crate::problem::variant::Side;
use crate::run::random::{self, Purpose};

/// For vectors that spread over the whole sphere.
const TEMPERATURE: f64 = 0.07;
/// A preconditioner treats directions with less than so many times the mean variance alike.
const DAMPING: f64 = 1.0;
/// The pairs that show how far vectors spread under a map.
const SPREAD_ROWS: usize = 256;

/// The unit vectors of a sample of relevant pairs, side by side.
pub(super) struct Pairs<'a> {
    set: &'a RetrievalSet<'a>,
    queries: Array2<f32>,
    documents: Array2<f32>,
    /// How many queries they were drawn from.
    judged: usize,
    /// The mean of x·xᵀ over queries and documents, and the product of their mean with itself.
    moments: Array2<f64>,
    of_mean: Array2<f64>,
}

/// The map that keeps the most of the untouched cosines: the identity, or the documents' principal components.
pub(super) fn untouched_map(set: &RetrievalSet<'_>) -> Array2<f32> {
    let components = |rank| normalised(leading_axes(set.document_moments.clone(), rank).view());
    set.rank.map_or_else(|| Array2::eye(set.documents.width()), components)
}

fn mean_variance(moments: &Array2<f64>) -> f64 {
    // Vectors that are all equal have none.
    moments.diag().sum().max(1e-6) / moments.nrows() as f64
}

fn mapped_units(vectors: ArrayView2<'_, f32>, map: Option<&Array2<f32>>) -> Array2<f32> {
    let points = map.map_or(vectors.to_owned(), |map| product(vectors, map.t()));
    let lengths =
        points.pow2().sum_axis(Axis(1)).mapv(|squares| squares.sqrt().max(f32::MIN_POSITIVE));
    points / lengths.insert_axis(Axis(1))
}

impl<'a> Pairs<'a> {
    pub fn new(set: &'a RetrievalSet<'a>, judged: &[&JudgedQuery]) -> Self {
        let (mut random, mut pairs) = (random::stream(set.seed, Purpose::Start, 0), Vec::new());
        // A query with hundreds of documents must not outweigh the others.
        for own in some_of(judged.len(), MOMENT_ROWS, &mut random).into_iter().map(|at| judged[at])
        {
            let drawn =
                some_of(own.relevant.len(), (MOMENT_ROWS / judged.len()).clamp(1, 4), &mut random);
            pairs.extend(drawn.into_iter().map(|at| (own.row, own.relevant[at].0)));
        }
        let (queries, documents): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let (queries, documents) = (set.queries.units(&queries), set.documents.units(&documents));
        let centre = ((mean(&queries) + &set.document_mean) / 2.0).insert_axis(Axis(0));
        let moments = (moments(queries.view(), queries.view()) + &set.document_moments) / 2.0;
        Self {
            set,
            judged: judged.len(),
            moments,
            of_mean: centre.t().dot(&centre),
            queries,
            documents,
        }
    }

    /// Shrinks the directions in which a query differs from its documents, and the one that all vectors
    /// share. The fewer queries there are, the nearer it stays to the identity.
    pub fn whitened_map(&self) -> Array2<f32> {
        let differences = &self.queries - &self.documents;
        let within = moments(differences.view(), differences.view()) / 2.0;
        let ridge = 0.1 + 2.0 * within.nrows() as f64 / self.judged as f64;
        let map =
            whitening(with_ridge((&within + &self.of_mean) / mean_variance(&within), ridge).view());
        let map = match (self.set.side, self.set.rank) {
            // The queries take the documents' part of the map too.
            (Side::Query, _) => product(map.t(), map.view()),
            (_, None) => map,
            (_, Some(rank)) => leading_axes(seen_by(&map, &self.moments), rank).dot(&map),
        };
        normalised(map.view())
    }

    /// What a gradient is multiplied by, so that directions of little variance keep pace with the others.
    pub fn preconditioner(&self) -> Array2<f32> {
        let scaled = &self.moments / mean_variance(&(&self.moments - &self.of_mean));
        let factor = normalised(whitening(with_ridge(scaled, DAMPING).view()).view());
        product(factor.t(), factor.view())
    }

    /// It is lower where the vectors crowd about their mean, as some encoders' do, and so do their cosines.
    pub fn temperature(&self, map: &Array2<f32>) -> f32 {
        let spread = |vectors: &Array2<f32>, map| {
            let some = vectors.slice(ndarray::s![..;vectors.nrows().div_ceil(SPREAD_ROWS), ..]);
            (1.0 - mean(&mapped_units(some, map)).pow2().sum()).max(1e-3).sqrt()
        };
        let maps = Maps::new(self.set.side, map);
        (TEMPERATURE
            * spread(&self.queries, maps.queries())
            * spread(&self.documents, maps.documents())) as f32
    }

    /// Turns a map of both sides, which changes no cosine, so that the axes that add the most to the
    /// relevant pairs' cosines come first.
    pub fn ordered(&self, map: &Array2<f32>) -> Array2<f32> {
        let [queries, documents] =
            [&self.queries, &self.documents].map(|own| mapped_units(own.view(), Some(map)));
        let axes = spectrum::eigen(moments(queries.view(), documents.view()).view()).1;
        normalised(axes.dot(&map.mapv(f64::from)).view())
    }
}
