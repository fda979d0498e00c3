//! A fitted metric.

pub(super) mod apply;
pub(super) mod implied;
pub(super) mod linear;
pub(super) mod neighbours;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, aview1};
use rayon::prelude::*;

use super::calibration::Calibration;
use crate::backend::exact;
use crate::data::{Answers, Encoder, FeatureSource, Features, Naming, Scale, Shape};
use crate::diagnostic::{Error, Notices, Result, bail, error, message};
use crate::io::{Table, Triplets};
use crate::problem::comparisons::{Comparisons, Rule, Weighting};
use crate::problem::moments::block_rows;
use crate::problem::variant::{MetricKind, MetricLoss, Prior};
use crate::provenance::{FileDigest, Provenance};
use crate::run::{StopReason, Transformed};

/// What a metric measures between.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Items {
    /// The rows of a table.
    Rows(Encoder),
    /// Items known only by name, each its own category.
    Named(Vec<String>),
}

/// Named items as rows with one categorical column.
pub(crate) struct OneHot(pub usize);

impl FeatureSource for OneHot {
    fn shape(&self) -> Shape {
        Shape { dense: 0, levels: vec![self.0] }
    }

    fn encode(&self, rows: &[u32]) -> Features {
        Features { shape: self.shape(), rows: rows.len(), dense: Vec::new(), codes: rows.to_vec() }
    }
}

impl Items {
    pub fn encoder(&self) -> Option<&Encoder> {
        let Self::Rows(encoder) = self else { return None };
        Some(encoder)
    }

    pub fn shape(&self) -> Shape {
        match self {
            Self::Rows(encoder) => encoder.shape(),
            Self::Named(names) => OneHot(names.len()).shape(),
        }
    }

    /// The items' features. It is an error to give a table to named items, or none to rows.
    pub fn bind<'a>(
        &'a self,
        table: Option<&'a Table>,
        notices: &mut Notices,
    ) -> Result<Box<dyn FeatureSource + 'a>> {
        match (self, table) {
            (Self::Rows(encoder), Some(table)) => Ok(Box::new(encoder.bind(table, notices)?)),
            (Self::Named(names), None) => Ok(Box::new(OneHot(names.len()))),
            (Self::Rows(_), None) => bail!(Usage, "this metric was fitted on a table, so it "
                "needs " [table]),
            (Self::Named(_), Some(_)) => Err(no_features()),
        }
    }

    /// As [`Self::bind`], for rows that may have drifted from those of the fit.
    pub fn bind_new<'a>(
        &'a self,
        table: Option<&'a Table>,
        notices: &mut Notices,
    ) -> Result<Box<dyn FeatureSource + 'a>> {
        let (Self::Rows(encoder), Some(table)) = (self, table) else {
            return self.bind(table, notices);
        };
        let bound = encoder.bind(table, notices)?;
        bound.watch_drift(&Vec::from_iter(0..table.rows() as u32), notices);
        Ok(Box::new(bound))
    }

    pub fn naming<'a>(&'a self, table: Option<&'a Table>) -> Result<Naming<'a>> {
        match (self, table) {
            (Self::Named(names), _) => Ok(Naming::Names(names)),
            (Self::Rows(_), Some(table)) => Ok(Naming::Rows(table)),
            (Self::Rows(_), None) => bail!(Usage, "triplets of rows need "[table]),
        }
    }

    /// The answers as row numbers of what [`Self::bind`] returns.
    pub fn resolve(
        &self,
        triplets: &Triplets,
        table: Option<&Table>,
        notices: &mut Notices,
    ) -> Result<Answers> {
        notices.merge(triplets.answers.notices.clone());
        triplets.resolve(self.naming(table)?, notices)
    }
}

fn no_features() -> Error {
    error!(Usage, "this metric was fitted on triplets alone, so it knows its items by name and "
        "cannot measure a table's rows")
}

/// A squared distance d(a, b) = (a − b)ᵀ A (a − b), with the encoding that leads to a and b.
#[derive(Clone, Debug, PartialEq)]
pub struct MetricModel {
    pub(crate) kind: MetricKind,
    pub(crate) cost: f64,
    pub(crate) loss: MetricLoss,
    pub(crate) prior: Prior,
    pub(crate) items: Items,
    /// The column that the training triplets named rows by.
    pub(crate) id: Option<String>,
    /// The number that they gave to the first row, if they named rows by number.
    pub(crate) index_base: usize,
    /// The class column that the training triplets were drawn from.
    pub(crate) labels: Option<String>,
    /// For a diagonal metric one row of weights. Otherwise G, with orthogonal rows, longest first.
    pub(crate) parameters: Array2<f64>,
    pub(crate) calibration: Calibration,
    pub(crate) duality_gap: Option<f64>,
    pub(crate) stop_reason: StopReason,
    pub(crate) loss_curve: Vec<f64>,
    pub(crate) provenance: Provenance,
    pub(crate) file: FileDigest,
}

impl MetricModel {
    /// Each row as a point. The squared Euclidean distance between two points is the metric.
    pub fn transform(&self, table: &Table) -> Result<Transformed> {
        self.points(Some(table))
    }

    /// As [`transform`](Self::transform), for the [`items`](Self::items) of a metric that was
    /// fitted without a table.
    pub fn transform_items(&self) -> Result<Transformed> {
        self.points(None)
    }

    /// The squared distance from each row of `from` to each row of `to`.
    pub fn squared_distances(&self, from: &Table, to: &Table) -> Result<Array2<f64>> {
        let (from, to) = (self.transform(from)?.values, self.transform(to)?.values);
        Ok(Array2::from_shape_fn((from.nrows(), to.nrows()), |(a, b)| {
            squared_distance(from.row(a), to.row(b))
        }))
    }

    /// A, of shape D × D, in encoded units.
    pub fn matrix(&self) -> Array2<f64> {
        self.weights()
            .map_or_else(|| self.parameters.t().dot(&self.parameters), |w| Array2::from_diag(&w))
    }

    /// The diagonal of A, if the metric is diagonal.
    pub(crate) fn weights(&self) -> Option<ArrayView1<'_, f64>> {
        (self.kind == MetricKind::Diagonal).then(|| self.parameters.row(0))
    }

    pub(crate) fn points(&self, table: Option<&Table>) -> Result<Transformed> {
        let mut notices = Notices::default();
        let source = self.items.bind_new(table, &mut notices)?;
        let rows = Vec::from_iter(0..table.map_or(self.parameters.ncols(), Table::rows) as u32);
        let (rank, block) = (self.rank(), block_rows(self.rank() + source.shape().dense));
        let mut values = vec![0.0; rows.len() * rank];
        let blocks = values.par_chunks_mut(block * rank).zip(rows.par_chunks(block));
        blocks.for_each(|(values, rows)| {
            let points = self.embed(&source.encode(rows));
            values.iter_mut().zip(points).for_each(|(value, z)| *value = z);
        });
        self.add_caveats(&mut notices);
        let values = Array2::from_shape_vec((rows.len(), rank), values).expect("sized to match");
        Ok(Transformed { columns: self.output_columns(), values, notices })
    }

    /// What to tell anyone who uses a metric whose fit did not finish.
    pub(crate) fn add_caveats(&self, notices: &mut Notices) {
        if self.stop_reason == StopReason::Interrupted {
            notices.warn(message!("this metric's fit was interrupted; go on with "[init]));
        }
    }

    pub(crate) fn encoder(&self) -> Option<&Encoder> {
        self.items.encoder()
    }

    pub(crate) fn require_encoder(&self) -> Result<&Encoder> {
        self.encoder().ok_or_else(no_features)
    }

    pub(crate) fn output_shape(&self) -> Shape {
        Shape { dense: self.rank(), levels: Vec::new() }
    }

    pub(crate) fn weighting(&self) -> Weighting<'_> {
        match self.weights() {
            Some(weights) => Weighting::Diagonal(weights.to_slice().expect("one row")),
            None => Weighting::Projection(self.parameters.view()),
        }
    }

    pub(crate) fn embed(&self, features: &Features) -> Array2<f64> {
        embed(self.weighting(), features)
    }

    /// The axes that a feature moves, and how far for each unit of it.
    pub(crate) fn loadings(&self, feature: usize) -> Vec<(usize, f64)> {
        match self.weights() {
            Some(weights) => vec![(feature, weights[feature].sqrt())],
            None => self.parameters.column(feature).iter().copied().enumerate().collect(),
        }
    }

    /// The shares of the comparisons that this metric and the plain Euclidean distance get right,
    /// each with the cut-off that suits it best on the pairs of `training`. Items without features
    /// are all equally far apart, so they have no plain distance to beat.
    pub(crate) fn accuracies(
        &self,
        data: &Comparisons,
        training: &Comparisons,
    ) -> (f64, Option<f64>) {
        let ones = vec![1.0; data.features()];
        let under = |weighting: Weighting<'_>| {
            let cutoff = best_cutoff(training, weighting).or_else(|| best_cutoff(data, weighting));
            accuracy(data, weighting, cutoff)
        };
        (under(self.weighting()), self.encoder().map(|_| under(Weighting::Diagonal(&ones))))
    }
}

/// What the program and the Python package read.
#[doc(hidden)]
impl MetricModel {
    /// The form of A.
    pub fn kind(&self) -> MetricKind {
        self.kind
    }

    /// The C that it was fitted with.
    pub fn cost(&self) -> f64 {
        self.cost
    }

    /// The loss that it was fitted with.
    pub fn loss(&self) -> MetricLoss {
        self.loss
    }

    /// The prior that it was fitted with.
    pub fn prior(&self) -> Prior {
        self.prior
    }

    /// The number of columns that [`transform`](Self::transform) gives.
    pub fn rank(&self) -> usize {
        self.weights().map_or(self.parameters.nrows(), |weights| weights.len())
    }

    /// Whether it is a multiple of the Euclidean distance, because nothing that its fit tried did better.
    pub fn is_untouched(&self) -> bool {
        self.cost == super::program::UNTOUCHED_COST
            && self.prior == Prior::Identity
            && self.rank() == self.items.shape().width()
    }

    /// The table columns that its features come from.
    pub fn columns(&self) -> Vec<&str> {
        self.encoder().map(Encoder::columns).unwrap_or_default()
    }

    /// The columns to read with [`ReadOptions::text_columns`](crate::ReadOptions::text_columns),
    /// because the model takes them as categories.
    pub fn text_columns(&self) -> Vec<String> {
        self.encoder().map(Encoder::text_columns).unwrap_or_default()
    }

    /// How it scales numeric columns.
    pub fn scale(&self) -> Scale {
        self.encoder().map(Encoder::scale).unwrap_or_default()
    }

    /// The names of the D encoded features, or of the items if it was fitted without a table.
    pub fn features(&self) -> Vec<String> {
        match &self.items {
            Items::Rows(encoder) => encoder.feature_names(),
            Items::Named(names) => names.clone(),
        }
    }

    /// The items' names, if it was fitted without a table.
    pub fn items(&self) -> Option<&[String]> {
        let Items::Named(names) = &self.items else { return None };
        Some(names)
    }

    /// The column that the training triplets named rows by, if any.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// The number that the training triplets gave to the first row: 0 or 1.
    pub fn index_base(&self) -> usize {
        self.index_base
    }

    /// G, of shape rank × D with A = GᵀG, unless the metric is diagonal. Its rows are A's
    /// eigenvectors, scaled by the roots of the [`eigenvalues`](Self::eigenvalues).
    pub fn components(&self) -> Option<ArrayView2<'_, f64>> {
        (self.kind != MetricKind::Diagonal).then(|| self.parameters.view())
    }

    /// A's largest [`rank`](Self::rank) eigenvalues, descending.
    pub fn eigenvalues(&self) -> Array1<f64> {
        let squared_lengths = || self.parameters.pow2().sum_axis(Axis(1)).to_vec();
        let mut values = self.weights().map_or_else(squared_lengths, |weights| weights.to_vec());
        values.sort_by(|a, b| b.total_cmp(a));
        values.into()
    }

    /// A's diagonal: what a unit difference in each feature alone adds to the squared distance.
    pub fn feature_weights(&self) -> Array1<f64> {
        self.weights().map_or_else(|| self.parameters.pow2().sum_axis(Axis(0)), |w| w.to_owned())
    }

    /// See [`MetricFit::duality_gap`](crate::MetricFit::duality_gap).
    pub fn duality_gap(&self) -> Option<f64> {
        self.duality_gap
    }

    /// Why its fit ended.
    pub fn stop_reason(&self) -> StopReason {
        self.stop_reason
    }

    /// The best objective after each pass, thinned to at most 1,000 values.
    pub fn loss_curve(&self) -> &[f64] {
        &self.loss_curve
    }

    /// The names of the columns that [`transform`](Self::transform) gives.
    pub fn output_columns(&self) -> Vec<String> {
        (0..self.rank()).map(|index| format!("z{index}")).collect()
    }
}

pub(super) fn squared_distance(a: ArrayView1<'_, f64>, b: ArrayView1<'_, f64>) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

pub(super) fn embed(weighting: Weighting<'_>, features: &Features) -> Array2<f64> {
    match weighting {
        Weighting::Diagonal(weights) => features.expanded() * aview1(weights).sqrt(),
        Weighting::Projection(g) => exact::project(features, g),
    }
}

/// The share of the comparisons that a distance gets right, by weight.
pub(super) fn accuracy(data: &Comparisons, weighting: Weighting<'_>, cutoff: Option<f64>) -> f64 {
    let rule = Rule { cutoff, ..Rule::hinge(0.0) };
    exact::agreement(data, weighting, rule).correct / data.total_weight()
}

/// The squared distance that has the most pairs on their right side, if there are any.
fn best_cutoff(data: &Comparisons, weighting: Weighting<'_>) -> Option<f64> {
    let mut places = (0..data.len()).filter(|&index| data.similar(index).is_some()).peekable();
    places.peek()?;
    let gain = |own: exact::Measured| {
        (own.near + own.far, if own.similar == Some(true) { own.weight } else { -own.weight })
    };
    let mut pairs: Vec<_> =
        exact::distances(data, weighting, places).into_iter().map(gain).collect();
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut best, mut gained) = ((0.0, pairs[0].0 / 2.0), 0.0);
    for (index, &(distance, gain)) in pairs.iter().enumerate() {
        let next = pairs.get(index + 1).map_or(2.0 * distance + 1.0, |next| next.0);
        gained += gain;
        if next > distance && gained > best.0 {
            best = (gained, (distance + next) / 2.0);
        }
    }
    Some(best.1)
}
