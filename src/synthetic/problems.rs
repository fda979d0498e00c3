//! Seeded problems of any shape, for benchmarks and for checking one backend against another.

use ndarray::ArrayView2;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::data::{FeatureSource, Features, Shape};
use crate::diagnostic::{Diagnostic, Result};
use crate::lfr::LfrSettings;
use crate::options::require;
use crate::problem::comparisons::{Comparisons, Weighting};
use crate::problem::lfr::{LfrData, Query};
use crate::problem::strata::RowRoles;
use crate::provenance::fingerprint::mix;
use crate::run::random::{self, Purpose};

/// Refuses a size that is out of range.
pub(super) fn within(setting: Diagnostic, value: usize, low: usize, high: usize) -> Result<()> {
    let range = format!("from {low} to the limit of {high}");
    require((low..=high).contains(&value), setting, &range, value)
}

/// Rows that are made when they are asked for, so that a large table costs no memory. Dense
/// features are uniform with variance 1, and categories are uniform.
pub(crate) struct SyntheticRows {
    pub shape: Shape,
    pub seed: u64,
}

impl SyntheticRows {
    fn hash(&self, row: u32, column: usize) -> u64 {
        mix(mix(self.seed, row.into()), column as u64)
    }
}

impl FeatureSource for SyntheticRows {
    fn shape(&self) -> Shape {
        self.shape.clone()
    }

    fn encode(&self, rows: &[u32]) -> Features {
        let Shape { dense, levels } = &self.shape;
        let uniform = |hash: u64| ((hash >> 40) as f64 / f64::from(1 << 24) - 0.5) * 12_f64.sqrt();
        let mut features = Features { shape: self.shape(), rows: rows.len(), ..Default::default() };
        for &row in rows {
            features.dense.extend((0..*dense).map(|column| uniform(self.hash(row, column))));
            for (&levels, column) in levels.iter().zip(*dense..) {
                features.codes.push((self.hash(row, column) % levels as u64) as u32);
            }
        }
        features
    }
}

/// Rows with labels and groups.
pub(crate) struct SyntheticTable {
    pub source: SyntheticRows,
    labels: Vec<u8>,
    group_of: Vec<u16>,
    groups: usize,
}

impl SyntheticTable {
    pub fn new(rows: usize, shape: Shape, groups: usize, seed: u64) -> Self {
        let source = SyntheticRows { shape, seed };
        // The label follows the first column, so that there is something to learn.
        let label = |row| {
            u8::from(source.hash(row, 0) / 2 + source.hash(row, usize::MAX) / 2 > u64::MAX / 2)
        };
        let group = |row: u32| match row as usize {
            first if first < groups => first as u16,
            // So does the group, in a quarter of the rows, so that there is something to hide.
            _ if source.hash(row, 0) >> 62 == 0 => 0,
            _ => (source.hash(row, usize::MAX - 1) % groups as u64) as u16,
        };
        let (labels, group_of) = (0..rows as u32).map(|row| (label(row), group(row))).unzip();
        Self { source, labels, group_of, groups }
    }

    pub fn roles(&self) -> RowRoles<'_> {
        let (group_of, class_of) = (self.group_of.as_slice(), Some(self.labels.as_slice()));
        RowRoles { class_of, classes: 2, ..RowRoles::of_groups(group_of, self.groups) }
    }

    pub fn data(&self) -> LfrData<'_> {
        let rows: Vec<u32> = (0..self.labels.len() as u32).collect();
        LfrData::new(&self.source, &rows, self.roles())
    }
}

/// A point away from any optimum, where the memberships are neither flat nor saturated.
pub(crate) fn query(data: &LfrData<'_>, settings: LfrSettings, seed: u64) -> Query {
    let mut random = stream(seed);
    let (mut query, packing) = (settings.query(data), settings.packing(data));
    let spread = 0.7 / ((data.shape.columns()) as f64).sqrt();
    for (index, value) in query.point.iter_mut().enumerate() {
        *value = if index < packing.scores().start {
            data.mean[index % packing.features] + spread * random::normal(&mut random)
        } else if index < packing.scores().end {
            random.random_range(0.1..0.9)
        } else {
            random.random_range(0.5..1.5)
        };
    }
    query
}

pub(crate) fn stream(seed: u64) -> ChaCha8Rng {
    random::stream(seed, Purpose::Synthetic, 0)
}

/// Random triplets of distinct items, of which there must be at least three.
pub(crate) fn triplets(items: usize, shape: Shape, count: usize, seed: u64) -> Comparisons {
    let mut random = stream(seed);
    let draws = std::iter::repeat_with(|| [(); 3].map(|()| random.random_range(0..items as u32)));
    let triplets = draws.filter(|[i, j, k]| i != j && i != k && j != k).take(count).collect();
    Comparisons::new(&SyntheticRows { shape, seed }, Vec::into(triplets))
}

/// Weights, or with a rank a G, under which some triplets meet their margin and others miss it.
pub(crate) fn metric(data: &Comparisons, rank: Option<usize>, seed: u64) -> Vec<f64> {
    let (mut random, shape) = (stream(seed), &data.items.shape);
    let columns = (shape.columns()) as f64;
    match rank {
        None => (0..shape.width()).map(|_| random.random::<f64>() / columns.sqrt()).collect(),
        Some(rank) => {
            let scale = 1.0 / (columns * (rank as f64).sqrt()).sqrt();
            (0..rank * shape.width()).map(|_| scale * random::normal(&mut random)).collect()
        }
    }
}

/// Reads what [`metric`] returned.
pub(crate) fn weighting(parameters: &[f64], rank: Option<usize>) -> Weighting<'_> {
    let Some(rank) = rank else { return Weighting::Diagonal(parameters) };
    let g = ArrayView2::from_shape((rank, parameters.len() / rank), parameters);
    Weighting::Projection(g.expect("sized to match"))
}

/// ‖got − expected‖ / ‖expected‖; NaN if either holds one.
pub(crate) fn relative_error(got: &[f64], expected: &[f64]) -> f64 {
    assert_eq!(got.len(), expected.len());
    let difference: f64 = got.iter().zip(expected).map(|(a, b)| (a - b) * (a - b)).sum();
    (difference / crate::optim::dot(expected, expected).max(f64::MIN_POSITIVE)).sqrt()
}
