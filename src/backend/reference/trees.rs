//! Grows and walks trees by their definitions, a row and a leaf at a time.

use crate::trees::rounding::{DITHER_STEPS, GradientSums, LOSS_TABLE, Scale, whole_loss};
use crate::trees::{Binned, BoostTask, Forest, GoOn, Grown, Growth, LeafSplit, Tree};

pub(crate) fn walk(forests: &[Forest], binned: &Binned) -> Vec<Vec<f32>> {
    let margin = |forest: &Forest, row: usize| {
        let values =
            forest.trees.iter().map(|tree| tree.values[leaf_of(&tree.splits, binned, row)]);
        values.fold(forest.start, |sum, value| sum + value)
    };
    forests.iter().map(|forest| (0..binned.rows).map(|row| margin(forest, row)).collect()).collect()
}

fn leaf_of(splits: &[LeafSplit], binned: &Binned, row: usize) -> usize {
    splits.iter().zip(1..).fold(0, |leaf, (split, new)| {
        let is_taken =
            (split.low..=split.high).contains(&binned.columns[split.column as usize][row]);
        if leaf == usize::from(split.leaf) && is_taken { new } else { leaf }
    })
}

pub(crate) fn boost(binned: &Binned, tasks: &[BoostTask], go_on: GoOn) -> Vec<Growth> {
    let of_task = |task: &BoostTask| {
        let (mut grower, mut growth) = (Grower::new(binned, task), Growth::new(task));
        while growth.wanted() > 0 && go_on() {
            growth.push(grower.grow());
        }
        growth
    };
    tasks.iter().map(of_task).collect()
}

#[cfg(test)]
pub(crate) fn histograms(binned: &Binned, task: &BoostTask) -> crate::trees::Histograms {
    let mut grower = Grower::new(binned, task);
    let mut splits =
        (0..task.params.trees).map(|_| grower.grow()).reduce(|_, last| last).unwrap().tree.splits;
    splits.truncate(task.params.leaves - 2);
    (0..=splits.len()).map(|leaf| grower.histogram(&splits, leaf).concat()).collect()
}

struct Grower<'a> {
    binned: &'a Binned,
    task: &'a BoostTask,
    margins: Vec<f32>,
    /// By row, for the latest tree.
    gradients: Vec<GradientSums>,
    scale: Scale,
    trees: u32,
}

impl<'a> Grower<'a> {
    fn new(binned: &'a Binned, task: &'a BoostTask) -> Self {
        let (margins, scale) = (task.margins.clone(), task.scale);
        Self { binned, task, margins, gradients: Vec::new(), scale, trees: 0 }
    }

    /// Rounded up as often as its fraction says, so that light rows count on average.
    fn gradient(&self, row: usize) -> GradientSums {
        let weight = self.task.weights[row];
        if !weight.is_trained() {
            return GradientSums::default();
        }
        let [by_row, by_tree] = DITHER_STEPS;
        let bits = (row as u32).wrapping_mul(by_row).wrapping_add(self.trees.wrapping_mul(by_tree));
        let dither = f64::from(bits >> 8 | 1) / 2_f64.powi(24);
        let [size, curvature] = weight.derivatives(self.margins[row], &LOSS_TABLE).map(|x| {
            let units = f64::from(x) * 2_f64.powi(self.scale.0);
            units as i32 + i32::from(units.fract() > dither)
        });
        GradientSums { slope: if weight.label() { -size } else { size }, curvature }
    }

    /// Columns × bins.
    fn histogram(&self, splits: &[LeafSplit], leaf: usize) -> Vec<Vec<GradientSums>> {
        let is_inside = |&row: &usize| leaf_of(splits, self.binned, row) == leaf;
        let rows = Vec::from_iter((0..self.binned.rows).filter(is_inside));
        let of_column = |bins: &Vec<u8>| {
            let highest = bins.iter().copied().max().unwrap_or(0);
            let mut sums = vec![GradientSums::default(); usize::from(highest) + 1];
            for &row in &rows {
                sums[usize::from(bins[row])] = sums[usize::from(bins[row])] + self.gradients[row];
            }
            sums
        };
        self.binned.columns[..self.task.columns].iter().map(of_column).collect()
    }

    /// A leaf's sums, and the first of its best splits with its gain.
    fn search(
        &self,
        splits: &[LeafSplit],
        leaf: usize,
    ) -> (GradientSums, Option<(LeafSplit, f32)>) {
        let (histogram, scale) = (self.histogram(splits, leaf), self.scale);
        let sum = |bins: &[GradientSums]| bins.iter().fold(GradientSums::default(), |a, &b| a + b);
        let total = sum(&histogram[0]);
        let (mut best, mut needed) = (None, scale.merit(total) + scale.least() as f32);
        for (column, bins) in histogram.iter().enumerate() {
            let mut below = GradientSums::default();
            for (&own, high) in bins.iter().zip(0..=u8::MAX) {
                below = below + own;
                let (low, moved) =
                    if column < self.binned.ordered { (0, below) } else { (high, own) };
                let both = scale.merit(moved) + scale.merit(total - moved);
                if both > needed && moved.curvature.min((total - moved).curvature) >= scale.least()
                {
                    let split = LeafSplit { leaf: leaf as u8, column: column as u32, low, high };
                    (best, needed) = (Some((split, both - scale.merit(total))), both);
                }
            }
        }
        (total, best)
    }

    fn grow(&mut self) -> Grown {
        let (task, scale, rows) = (self.task, self.scale, 0..self.binned.rows);
        self.gradients = rows.clone().map(|row| self.gradient(row)).collect();
        let (mut splits, mut gains, mut leaves) =
            (Vec::new(), Vec::new(), vec![self.search(&[], 0)]);
        while leaves.len() < task.params.leaves {
            let choices = leaves.iter().filter_map(|leaf| leaf.1);
            let Some((split, gain)) = choices.reduce(|a, b| if b.1 > a.1 { b } else { a }) else {
                break;
            };
            splits.push(split);
            gains.push(gain);
            leaves[usize::from(split.leaf)] = self.search(&splits, split.leaf.into());
            leaves.push(self.search(&splits, splits.len()));
        }
        let values =
            Vec::from_iter(leaves.iter().map(|leaf| scale.value(leaf.0, task.params.rate)));
        let mut loss = 0;
        for (row, weight) in rows.zip(&task.weights) {
            self.margins[row] += values[leaf_of(&splits, self.binned, row)];
            if weight.is_checked() {
                loss += whole_loss(weight.loss(self.margins[row], &LOSS_TABLE), task.loss_units);
            }
        }
        let size: i32 = self.gradients.iter().map(|own| own.slope.abs()).sum();
        (self.scale, self.trees) = (scale.next(size as u32, task.trained), self.trees + 1);
        Grown { tree: Tree { splits, values }, gains, scale, loss }
    }
}
