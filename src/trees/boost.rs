//! What a backend is asked to learn, and how many of its trees are kept: they are added while they
//! lower the cross-entropy of rows that they do not learn from.

use super::Tree;
use super::rounding::{LOSS_TABLE, Scale, SignedWeight, whole_loss};

/// Trees in a row that may fail to improve on the best.
const PATIENCE: usize = 20;
/// Early stopping is no more reliable with more validation rows than this.
const MOST_CHECKED: usize = 1 << 14;
/// With more training rows, each would have too few of a [`Scale`]'s units.
const MOST_TRAINED: usize = 1 << 26;

/// Is asked before each tree of each forest. A no ends the growing, and the trees so far are kept.
pub(crate) type GoOn<'a> = &'a (dyn Fn() -> bool + Sync);

/// By leaf, the sums in each bin of each column in turn.
#[cfg(test)]
pub(crate) type Histograms = Vec<Vec<super::rounding::GradientSums>>;

#[derive(Clone, Copy)]
pub(crate) struct BoostParams {
    pub trees: usize,
    /// At least 2.
    pub leaves: usize,
    pub rate: f32,
}

/// What one forest learns from some binned rows.
pub(crate) struct BoostTask {
    /// It reads the first so many columns.
    pub columns: usize,
    pub params: BoostParams,
    /// By row. The checked rows say how many trees to keep. Without any, all are kept.
    pub weights: Vec<SignedWeight>,
    /// Each row's log-odds before the first tree.
    pub margins: Vec<f32>,
    /// The number of training rows.
    pub trained: u32,
    /// Of the first tree.
    pub scale: Scale,
    /// The units that make a loss of 1.
    pub loss_units: f32,
    /// Of the checked rows, before the first tree.
    first_loss: Option<u64>,
}

impl BoostTask {
    pub fn new(
        columns: usize,
        params: BoostParams,
        mut weights: Vec<SignedWeight>,
        margins: Vec<f32>,
    ) -> Self {
        let checked = thin(&mut weights, SignedWeight::is_checked, MOST_CHECKED);
        let trained = thin(&mut weights, SignedWeight::is_trained, MOST_TRAINED) as u32;
        let (table, mut size, mut losses) = (&*LOSS_TABLE, 0.0, Vec::with_capacity(checked));
        for (&weight, &margin) in weights.iter().zip(&margins) {
            if weight.is_checked() {
                losses.push(weight.loss(margin, table));
            } else {
                size += f64::from(weight.derivatives(margin, table)[0]);
            }
        }
        let loss_units = Scale::of(losses.iter().copied().map(f64::from).sum()).units();
        let first_loss =
            losses.iter().map(|&loss| whole_loss(loss, loss_units)).reduce(|a, b| a + b);
        let scale = Scale::of(size);
        Self { columns, params, weights, margins, trained, scale, loss_units, first_loss }
    }

    /// Its first so many trees, on one in so many of the rows.
    pub fn thinned(&self, trees: usize, thinning: usize) -> Self {
        let weights = self.weights.iter().copied().step_by(thinning).collect();
        let margins = self.margins.iter().copied().step_by(thinning).collect();
        Self::new(self.columns, BoostParams { trees, ..self.params }, weights, margins)
    }
}

/// Leaves at most so many evenly spaced rows of a kind, and returns their number.
fn thin(weights: &mut [SignedWeight], is_own: impl Fn(SignedWeight) -> bool, most: usize) -> usize {
    let count = weights.iter().filter(|&&weight| is_own(weight)).count();
    if count <= most {
        return count;
    }
    let step = count.div_ceil(most);
    let own = weights.iter_mut().filter(|weight| is_own(**weight));
    for (weight, _) in own.zip((0..step).cycle()).filter(|(_, place)| *place > 0) {
        *weight = SignedWeight::default();
    }
    count.div_ceil(step)
}

/// A tree as a backend hands it over.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Grown {
    pub tree: Tree,
    /// Of each split, in the units of the `scale`.
    pub gains: Vec<f32>,
    pub scale: Scale,
    /// Of the checked rows, with this tree added.
    pub loss: u64,
}

/// One forest's trees so far.
#[derive(Debug, PartialEq)]
pub(crate) struct Growth {
    grown: Vec<Grown>,
    most: usize,
    columns: usize,
    kept: usize,
    least_loss: Option<u64>,
}

impl Growth {
    pub fn new(task: &BoostTask) -> Self {
        let (most, columns) = (task.params.trees, task.columns);
        Self { grown: Vec::new(), most, columns, kept: 0, least_loss: task.first_loss }
    }

    /// How many more trees it takes at least.
    pub fn wanted(&self) -> usize {
        self.most.min(self.kept + PATIENCE) - self.grown.len()
    }

    /// Takes the next tree, if it is wanted.
    pub fn push(&mut self, grown: Grown) {
        if self.wanted() == 0 {
            return;
        }
        if self.least_loss.is_none_or(|least| grown.loss < least) {
            (self.kept, self.least_loss) =
                (self.grown.len() + 1, self.least_loss.map(|_| grown.loss));
        }
        self.grown.push(grown);
    }

    /// The trees that are kept, and each column's gain in them.
    pub fn finish(mut self) -> (Vec<Tree>, Vec<f64>) {
        self.grown.truncate(self.kept);
        let mut by_column = vec![0.0; self.columns];
        for Grown { tree, gains, scale, .. } in &self.grown {
            for (split, &gain) in tree.splits.iter().zip(gains) {
                by_column[split.column as usize] += f64::from(gain) / f64::from(scale.units());
            }
        }
        (self.grown.into_iter().map(|grown| grown.tree).collect(), by_column)
    }
}
