//! One group against the rest, cut into folds.

pub(super) const FOLDS: usize = 5;

/// One group against the rest, as places in the sample, in random order.
pub(super) struct OneVsRest {
    inside: Vec<usize>,
    outside: Vec<usize>,
}

/// Places in the sample, and whether each is in the group.
pub(in crate::audit) struct ProbeFold {
    pub train: Vec<usize>,
    pub train_labels: Vec<bool>,
    pub test: Vec<usize>,
    pub test_labels: Vec<bool>,
}

impl OneVsRest {
    /// Thins the larger side first. The AUC does not depend on the sides' sizes.
    pub fn new(order: &[usize], groups: &[u16], group: u16, most_rows: usize) -> Self {
        let (mut inside, mut outside): (Vec<_>, Vec<_>) =
            order.iter().partition(|&&place| groups[place] == group);
        inside.truncate(most_rows - outside.len().min(most_rows / 2));
        outside.truncate(most_rows - inside.len());
        Self { inside, outside }
    }

    pub fn fold(&self, fold: usize) -> ProbeFold {
        let part = |is_test: bool| {
            let mut rows = Vec::new();
            for (side, label) in [(&self.inside, true), (&self.outside, false)] {
                let taken = (0..side.len()).filter(|index| (index % FOLDS == fold) == is_test);
                rows.extend(taken.map(|index| (side[index], label)));
            }
            rows.sort_unstable();
            rows.into_iter().unzip()
        };
        let ((train, train_labels), (test, test_labels)) = (part(false), part(true));
        ProbeFold { train, train_labels, test, test_labels }
    }
}
