//! Answers as comparisons between items.

use crate::diagnostic::{Result, bail};

/// The anchor, the item nearer to it and the item farther from it.
pub(crate) type Triplet = [u32; 3];

/// A near pair (a, b) and a far pair (c, d). A triplet has c = a. A similar pair has c = d = a, and
/// a dissimilar one c = b = a.
pub(crate) type Sides = [[u32; 2]; 2];

/// Comparisons between rows of a table or named items. Plain triplets take no room for the rest.
#[derive(Clone, Debug, Default)]
pub(crate) struct Answers {
    /// Each comparison's a, b and d.
    pub triplets: Vec<Triplet>,
    /// Each comparison's c, unless all are a.
    pub far_anchors: Option<Vec<u32>>,
    /// Unless all are 1.
    pub weights: Option<Vec<f32>>,
    /// The number of each comparison's answer, from 0 and rising, unless each is its own.
    numbers: Option<Vec<u32>>,
}

impl From<Vec<Triplet>> for Answers {
    fn from(triplets: Vec<Triplet>) -> Self {
        Self { triplets, ..Self::default() }
    }
}

impl Answers {
    pub fn len(&self) -> usize {
        self.triplets.len()
    }

    pub fn is_empty(&self) -> bool {
        self.triplets.is_empty()
    }

    pub fn sides(&self, index: usize) -> Sides {
        let [a, b, d] = self.triplets[index];
        [[a, b], [self.far_anchors.as_ref().map_or(a, |anchors| anchors[index]), d]]
    }

    pub fn weight(&self, index: usize) -> f32 {
        self.weights.as_ref().map_or(1.0, |weights| weights[index])
    }

    /// The answer that a comparison comes from.
    pub fn number(&self, index: usize) -> usize {
        self.numbers.as_ref().map_or(index, |numbers| numbers[index] as usize)
    }

    /// The number of answers.
    pub fn count(&self) -> usize {
        self.len().checked_sub(1).map_or(0, |last| self.number(last) + 1)
    }

    /// Adds a comparison, as a new answer or as part of the last one.
    pub fn push(&mut self, [[a, b], [c, d]]: Sides, weight: f32, is_new: bool) {
        let (before, number) = (self.len(), self.count() + usize::from(is_new) - 1);
        if c != a || self.far_anchors.is_some() {
            let anchors = || self.triplets.iter().map(|triplet| triplet[0]).collect();
            self.far_anchors.get_or_insert_with(anchors).push(c);
        }
        if weight != 1.0 || self.weights.is_some() {
            self.weights.get_or_insert_with(|| vec![1.0; before]).push(weight);
        }
        if number != before {
            self.numbers.get_or_insert_with(|| (0..before as u32).collect()).push(number as u32);
        }
        self.triplets.push([a, b, d]);
    }

    /// Adds those of `other`'s comparisons whose place is `wanted`.
    pub fn extend(&mut self, other: &Self, wanted: impl Fn(usize) -> bool) {
        let mut last = None;
        for index in (0..other.len()).filter(|&index| wanted(index)) {
            let is_new = last.replace(other.number(index)) != Some(other.number(index));
            self.push(other.sides(index), other.weight(index), is_new);
        }
    }

    pub fn filter(&self, wanted: impl Fn(usize) -> bool) -> Self {
        let mut kept = Self::default();
        kept.extend(self, wanted);
        kept
    }

    /// About `most` comparisons, evenly spread.
    pub fn thinned(&self, most: usize) -> Self {
        // A fixed stride could fall in step with the comparisons of each answer.
        let share = most as f64 / self.len() as f64;
        self.filter(|index| (index as f64 * std::f64::consts::FRAC_1_SQRT_2).fract() < share)
    }

    /// For a use that knows only triplets of equal weight.
    pub fn into_triplets(self) -> Result<Vec<Triplet>> {
        let has_pairs = self.triplets.iter().any(|&[a, b, d]| a == b || a == d);
        if has_pairs || self.far_anchors.is_some() || self.weights.is_some() {
            bail!(Usage, "pairs, quadruplets and weighted answers are only for a metric");
        }
        Ok(self.triplets)
    }
}
