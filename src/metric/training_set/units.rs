//! The groups of comparisons that a holdout or a fold keeps together.

use crate::data::Answers;

/// With fewer anchors there would be nothing to deal to the folds.
const FEWEST_ANCHORS: usize = 10;

/// Each answer's unit, numbered from 0.
pub(crate) struct SplitUnits {
    /// Unless each answer is its own.
    anchors: Option<Vec<u32>>,
    pub count: usize,
}

impl SplitUnits {
    /// The comparisons of one answer would give each other away. A metric over features is meant for
    /// new items, so there the answers about one anchor would too.
    pub fn of(answers: &Answers, has_features: bool) -> Self {
        let apart = Self { anchors: None, count: answers.count() };
        if !has_features {
            return apart;
        }
        let rows = answers.triplets.iter().map(|triplet| triplet[0] as usize + 1).max();
        let (mut unit_of, mut count) = (vec![u32::MAX; rows.unwrap_or(0)], 0);
        let mut anchors = Vec::with_capacity(answers.count());
        for (index, triplet) in answers.triplets.iter().enumerate() {
            if answers.number(index) == anchors.len() {
                let unit = &mut unit_of[triplet[0] as usize];
                if *unit == u32::MAX {
                    (*unit, count) = (count as u32, count + 1);
                }
                anchors.push(*unit);
            }
        }
        let anchors_recur = (FEWEST_ANCHORS..answers.count()).contains(&count);
        if anchors_recur { Self { anchors: Some(anchors), count } } else { apart }
    }

    pub fn of_answer(&self, number: usize) -> usize {
        self.anchors.as_ref().map_or(number, |anchors| anchors[number] as usize)
    }
}
