//! A guide's probabilities after a few features have changed, from only the trees that read those.

use super::{Fold, Guide, Margins, mean};
use crate::data::{Features, Patch};
use crate::trees::{Binned, Forest, Tree};

pub(crate) struct Revision<'a> {
    guide: &'a Guide,
    binned: Binned,
    groups: Vec<u8>,
    /// By fold, for the rows as they are.
    margins: Vec<Margins>,
    /// The trees that read the columns in focus, and what they add for the rows as they are.
    focus: Vec<(Fold, Margins)>,
}

impl<'a> Revision<'a> {
    pub fn new(guide: &'a Guide, features: &Features, group_of: impl Fn(usize) -> u16) -> Self {
        let (mut binned, groups) = guide.bin(features, group_of);
        let margins =
            guide.folds.iter().map(|fold| guide.margins(fold, &mut binned, &groups)).collect();
        Self { guide, binned, groups, margins, focus: Vec::new() }
    }

    /// Rows × strata, for the rows as they are.
    pub fn unchanged(&self) -> Vec<f32> {
        let of_fold = |margins| self.guide.probabilities_from(margins, &self.groups);
        mean(&Vec::from_iter(self.margins.iter().map(of_fold)))
    }

    /// Readies it for changes to the features of this patch, as seen by the trees for the class, by
    /// those for the group, or by both. Returns whether any of those trees reads them.
    pub fn focus_on(&mut self, patch: &Patch, [on_class, on_group]: [bool; 2]) -> bool {
        let mut is_changed = vec![false; self.binned.columns.len()];
        self.guide.binning.apply_patch(patch).for_each(|(column, _)| is_changed[column] = true);
        let reads =
            |tree: &&Tree| tree.splits.iter().any(|split| is_changed[split.column as usize]);
        let narrowed = |forests: &[Forest], is_on: bool| -> Vec<Forest> {
            let is_kept = |tree: &&Tree| is_on && reads(tree);
            let trees = |forest: &Forest| forest.trees.iter().filter(is_kept).cloned().collect();
            forests.iter().map(|forest| Forest { start: 0.0, trees: trees(forest) }).collect()
        };
        let of_fold = |fold: &Fold| {
            let of_class = narrowed(&fold.of_class, on_class);
            let fold = Fold { of_class, of_group: narrowed(&fold.of_group, on_group) };
            let margins = self.guide.margins(&fold, &mut self.binned, &self.groups);
            (fold, margins)
        };
        self.focus = self.guide.folds.iter().map(of_fold).collect();
        let mut forests =
            self.focus.iter().flat_map(|(fold, _)| fold.of_class.iter().chain(&fold.of_group));
        forests.any(|forest| !forest.trees.is_empty())
    }

    /// Rows × strata under a patch of the features in focus.
    pub fn patched(&mut self, patch: &Patch) -> Vec<f32> {
        let mut swapped: Vec<_> = self.guide.binning.apply_patch(patch).collect();
        let mut swap = |binned: &mut Binned| {
            for (at, bins) in &mut swapped {
                std::mem::swap(&mut binned.columns[*at], bins);
            }
        };
        swap(&mut self.binned);
        let of_fold = |(all, (fold, old)): (&Margins, &(Fold, Margins))| {
            let mut all = all.clone();
            let new = self.guide.margins(fold, &mut self.binned, &self.groups);
            let forests = all.of_class.iter_mut().chain(all.of_group.iter_mut().flatten());
            for (margins, (old, new)) in forests.zip(old.forests().zip(new.forests())) {
                let changes = old.iter().zip(new).map(|(old, new)| new - old);
                margins.iter_mut().zip(changes).for_each(|(sum, change)| *sum += change);
            }
            self.guide.probabilities_from(&all, &self.groups)
        };
        let by_fold: Vec<_> = self.margins.iter().zip(&self.focus).map(of_fold).collect();
        swap(&mut self.binned);
        mean(&by_fold)
    }
}

impl Margins {
    fn forests(&self) -> impl Iterator<Item = &Vec<f32>> {
        self.of_class.iter().chain(self.of_group.iter().flatten())
    }
}
