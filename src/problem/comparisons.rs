//! The comparisons of a metric fit, and what a backend computes from them.
//!
//! A comparison has the violation u = margin + d(a,b) − d(c,d), a weight and a [`Loss`]. The
//! loss's slope by u is its *dual* s in [0, 1]: for the hinge, the multiplier over the cost. So
//! backends never see the cost.
//!
//! | Kind | Items | Violation |
//! |---|---|---|
//! | Quadruplet | a, b, c, d | As above |
//! | Triplet | c = a | The same, from three items |
//! | Similar pair | c = d = a | margin + d(a,b) − cut-off |
//! | Dissimilar pair | c = b = a | margin + cut-off − d(a,d) |

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, ArrayViewMut2};

use crate::data::{Answers, FeatureSource, Features, Sides, Triplet};
use crate::diagnostic::{Result, error};

/// Items × features for a diagonal metric, items × rank otherwise.
pub(crate) const MAX_ITEM_CELLS: usize = 1 << 30;

/// Comparisons over the items that they name.
pub(crate) struct Comparisons {
    /// Dense features are centred: only differences matter, and f32 would lose them to an offset.
    pub items: Features,
    /// Each comparison's a, b and d.
    pub triplets: Vec<Triplet>,
    /// Each comparison's c, unless all are a.
    pub far_anchors: Option<Vec<u32>>,
    /// Unless all are 1. None is negative.
    pub weights: Option<Vec<f32>>,
}

impl Comparisons {
    /// Keeps the rows of `source` that occur in `answers`, and renumbers the answers to match.
    pub fn new(source: &dyn FeatureSource, answers: Answers) -> Self {
        let Answers { mut triplets, mut far_anchors, weights, .. } = answers;
        let named = triplets.iter().flatten().chain(far_anchors.iter().flatten());
        let mut is_named = vec![false; named.clone().max().map_or(0, |&row| row as usize + 1)];
        named.for_each(|&row| is_named[row as usize] = true);
        let rows = Vec::from_iter((0..is_named.len() as u32).filter(|&row| is_named[row as usize]));
        let mut item_of = vec![0; is_named.len()];
        for (item, &row) in rows.iter().enumerate() {
            item_of[row as usize] = item as u32;
        }
        for row in triplets.iter_mut().flatten().chain(far_anchors.iter_mut().flatten()) {
            *row = item_of[*row as usize];
        }
        let items = centred(source.encode(&rows));
        Self { items, triplets, far_anchors, weights }
    }

    pub fn len(&self) -> usize {
        self.triplets.len()
    }

    /// One comparison's near pair (a, b) and far pair (c, d).
    #[inline(always)]
    pub fn pairs(&self, index: usize) -> Sides {
        let [a, b, d] = self.triplets[index];
        [[a, b], [self.far_anchors.as_ref().map_or(a, |anchors| anchors[index]), d]]
    }

    #[inline(always)]
    pub fn weight(&self, index: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[index].into())
    }

    /// If the comparison is a pair, whether it is a similar one.
    pub fn similar(&self, index: usize) -> Option<bool> {
        let [[a, b], [c, d]] = self.pairs(index);
        (a == b || c == d).then_some(c == d)
    }

    pub fn total_weight(&self) -> f64 {
        let sum = |weights: &Vec<f32>| weights.iter().copied().map(f64::from).sum();
        self.weights.as_ref().map_or(self.len() as f64, sum)
    }

    /// The first `count` comparisons, over the same items.
    pub fn first(&self, count: usize) -> Self {
        Self {
            items: self.items.clone(),
            triplets: self.triplets[..count].to_vec(),
            far_anchors: self.far_anchors.as_ref().map(|anchors| anchors[..count].to_vec()),
            weights: self.weights.as_ref().map(|weights| weights[..count].to_vec()),
        }
    }

    /// Some of the comparisons, over the items that they name.
    pub fn select(&self, drawn: &[usize]) -> Self {
        fn picked<T: Copy>(values: &[T], drawn: &[usize]) -> Vec<T> {
            drawn.iter().map(|&at| values[at]).collect()
        }
        let mut answers = Answers::from(picked(&self.triplets, drawn));
        answers.far_anchors = self.far_anchors.as_ref().map(|anchors| picked(anchors, drawn));
        answers.weights = self.weights.as_ref().map(|weights| picked(weights, drawn));
        Self::new(&self.items, answers)
    }

    pub fn features(&self) -> usize {
        self.items.shape.width()
    }

    /// Refuses a fit that would hold more than the limit at `width` numbers per item.
    pub fn check_cells(&self, width: usize) -> Result<()> {
        if self.items.rows.saturating_mul(width) <= MAX_ITEM_CELLS {
            return Ok(());
        }
        Err(error!(Limit, (self.items.rows) " items × {width} numbers each is above the limit "
            "of {MAX_ITEM_CELLS}; use fewer features or a lower " [rank]))
    }

    /// Writes the items, one-hot columns and all, into zeroed rows of `stride`.
    pub fn expand_into(&self, rows: &mut [f32], stride: usize) {
        for (item, row) in rows.chunks_exact_mut(stride).enumerate() {
            self.items.entries(item).for_each(|(feature, x)| row[feature] = x as f32);
        }
    }
}

/// The rows, with the mean of each dense feature taken off.
pub(crate) fn centred(mut items: Features) -> Features {
    let dense = items.shape.dense;
    let mut mean = vec![0.0; dense];
    for row in items.dense.chunks_exact(dense.max(1)) {
        mean.iter_mut().zip(row).for_each(|(mean, x)| *mean += x / items.rows as f64);
    }
    for row in items.dense.chunks_exact_mut(dense.max(1)) {
        row.iter_mut().zip(&mean).for_each(|(x, mean)| *x -= mean);
    }
    items
}

/// The passes that a fit will ask for, so that a backend can lay the data out for them.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Workload {
    Diagonal { newton: bool },
    Projection { rank: usize },
}

/// A squared distance between items.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Weighting<'a> {
    /// Σ w (a − b)².
    Diagonal(&'a [f64]),
    /// ‖G (a − b)‖² for G of shape rank × features.
    Projection(ArrayView2<'a, f64>),
}

/// The matrix O = GGᵀ/unit − centre·I, whose squares are a projection's penalty.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GramOffset {
    pub unit: f64,
    pub centre: f64,
    /// The multiple of O·G that joins a gradient.
    pub pull: f64,
}

impl GramOffset {
    /// O, in f64.
    pub fn of(self, g: ArrayView2<'_, f64>) -> Array2<f64> {
        let mut offset = g.dot(&g.t()) / self.unit;
        offset.diag_mut().mapv_inplace(|x| x - self.centre);
        offset
    }

    /// Adds pull·O·G to `gradient` and returns Σ O², in f64.
    pub fn add_to(self, g: ArrayView2<'_, f64>, gradient: &mut [f64]) -> f64 {
        let offset = self.of(g);
        let mut gradient = ArrayViewMut2::from_shape(g.dim(), gradient).expect("shaped as G");
        general_mat_mul(self.pull, &offset, &g, 1.0, &mut gradient);
        offset.pow2().sum()
    }
}

/// What a violation costs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Loss {
    /// max(u, 0). Each dual moves to clamp(base + slope·u, 0, 1).
    Hinge { slope: f64 },
    /// ln(1 + eᵘ), whose dual is sigmoid(u).
    Logistic,
    /// t-STE's: the logistic, with each distance d taken as (ν + 1)/2 · ln(1 + d/ν).
    Student { freedom: f64 },
}

/// How a pass judges each comparison.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rule {
    pub loss: Loss,
    pub margin: f64,
    /// What stands for the distance from an item to itself, if there are pairs. At least 0.
    pub cutoff: Option<f64>,
}

impl Rule {
    /// The hinge with a margin of 1.
    pub fn hinge(slope: f64) -> Self {
        Self { loss: Loss::Hinge { slope }, margin: 1.0, cutoff: None }
    }

    /// Whether the two distances matter apart, and not only their difference.
    pub fn needs_both_distances(self) -> bool {
        self.cutoff.is_some() || matches!(self.loss, Loss::Student { .. })
    }
}

/// The result of a pass under a [`Rule`]. Every sum is weighted.
#[derive(Clone, Debug, Default)]
pub(crate) struct LossSums {
    /// Σ of the loss.
    pub loss: f64,
    /// Σ s.
    pub duals: f64,
    /// Σ s·u.
    pub weighted: f64,
    /// Σ (s − base)².
    pub moved: f64,
    /// The slope of Σ s·u by the cut-off, with the duals fixed.
    pub by_cutoff: f64,
    /// Its gradient, in the layout of the weighting. For a smooth loss that is the loss's own.
    pub gradient: Vec<f64>,
}

impl LossSums {
    pub fn set_scalars(&mut self, scalars: &[f64]) {
        (self.loss, self.duals, self.weighted, self.moved, self.by_cutoff) =
            (scalars[0], scalars[1], scalars[2], scalars[3], scalars[4]);
    }
}

/// The most matrices that a backend keeps for a subspace.
pub(crate) const MOST_IN_BASIS: usize = 32;

/// A pass under a projection G that is a combination of the matrices that a backend keeps.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SubspacePass<'a> {
    /// Of the first so many matrices, which are fewer than [`MOST_IN_BASIS`].
    pub multiples: &'a [f64],
    /// About the root of G's sum of squares.
    pub norm: f64,
    pub rule: Rule,
    pub offset: GramOffset,
    /// The gradient, with pull·O·G, is kept times this as the next matrix after those.
    pub scale: f64,
}

/// What a [`SubspacePass`] gives beside the scalars of its [`LossSums`].
#[derive(Clone, Debug)]
pub(crate) struct SubspaceSums {
    /// Σ O².
    pub squares: f64,
    /// The new matrix's inner product with each one before it, and with itself.
    pub products: Vec<f64>,
}

/// One pass of the primal-dual Newton method for a diagonal metric, where u = 1 − z·w and
/// z = (c − d)² − (a − b)².
///
/// With n = sqrt(u² + μ²), p = u/n, y = 2s − 1 and h = (1 − y·p)/n, each y first moves to
/// clamp(p − h·(z·step), −1, 1), taken at the weights and μ before the step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NewtonPass<'a> {
    pub weights: &'a [f64],
    pub mu: f64,
    /// The step that led to `weights` and the μ it was taken under. `None` leaves the duals.
    pub last: Option<(&'a [f64], f64)>,
}

/// The result of a [`NewtonPass`]. Every sum is weighted.
#[derive(Clone, Debug, Default)]
pub(crate) struct NewtonSums {
    /// Σ max(u, 0).
    pub hinge: f64,
    /// Σ s.
    pub duals: f64,
    /// Σ (|u| − p·u) / 2: what the smoothing costs.
    pub smoothing: f64,
    /// Σ s·z.
    pub dual_support: Vec<f64>,
    /// Σ (1 + p)/2 · z.
    pub smooth_support: Vec<f64>,
    /// Σ h·zzᵀ.
    pub curvature: Array2<f64>,
}

impl NewtonSums {
    pub fn zeros(features: usize) -> Self {
        Self {
            dual_support: vec![0.0; features],
            smooth_support: vec![0.0; features],
            curvature: Array2::zeros((features, features)),
            ..Self::default()
        }
    }

    /// Reads a fast backend's totals: three scalars, and rows of `stride` that hold the two supports
    /// and then the curvature's upper triangle.
    pub fn from_totals(scalars: &[f64], rows: &[f64], features: usize, stride: usize) -> Self {
        Self {
            hinge: scalars[0],
            duals: scalars[1],
            smoothing: scalars[2],
            dual_support: rows[..features].to_vec(),
            smooth_support: rows[stride..][..features].to_vec(),
            curvature: Array2::from_shape_fn((features, features), |(a, b)| {
                rows[(2 + a.min(b)) * stride + a.max(b)]
            }),
        }
    }
}

/// Which of a backend's three dual arrays has which role. Changing roles copies nothing.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DualRoles {
    /// What a pass starts from.
    pub base: usize,
    /// What the latest pass wrote.
    pub latest: usize,
    /// What gave the best lower bound.
    pub kept: usize,
}

impl DualRoles {
    /// Picks the array for a pass to write, and returns it after the base.
    pub fn begin_pass(&mut self) -> (usize, usize) {
        self.latest = (0..2).find(|&free| free != self.base && free != self.kept).unwrap_or(2);
        (self.base, self.latest)
    }

    /// Makes later passes start from the latest duals.
    pub fn commit(&mut self) {
        self.base = self.latest;
    }

    /// Protects the latest duals from later passes.
    pub fn keep(&mut self) {
        self.kept = self.latest;
    }
}
