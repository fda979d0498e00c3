//! Rows by *stratum*: one group and one class. A backend knows no labels, only strata.

use std::ops::Range;

use super::variant::Fairness;
use crate::data::Dataset;

/// A group this small has rates that mean little.
pub(crate) const TINY_GROUP: usize = 30;

/// What each row is besides its features, by row number.
#[derive(Clone, Copy)]
pub(crate) struct RowRoles<'a> {
    pub group_of: &'a [u16],
    pub groups: usize,
    /// Without a target, every row is of the one class.
    pub class_of: Option<&'a [u8]>,
    pub classes: usize,
    /// Above 0 for every row that is used. Without them, each row counts once.
    pub weights: Option<&'a [f64]>,
}

impl Dataset<'_> {
    #[inline]
    pub fn by_row(&self) -> RowRoles<'_> {
        RowRoles {
            group_of: &self.groups.codes,
            groups: self.groups.names.len(),
            class_of: self.labels.as_deref(),
            classes: self.target.as_ref().map_or(1, |target| target.classes.len()),
            weights: self.weights.as_ref().map(|weights| weights.values.as_slice()),
        }
    }
}

impl RowRoles<'_> {
    pub fn class(&self, row: u32) -> usize {
        self.class_of.map_or(0, |classes| classes[row as usize].into())
    }

    /// Strata are numbered group by group, and within a group by class.
    pub fn stratum(&self, row: u32) -> usize {
        usize::from(self.group_of[row as usize]) * self.classes + self.class(row)
    }

    pub fn weight(&self, row: u32) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row as usize])
    }

    /// `rows` sorted by stratum, and every stratum, empty or not.
    pub fn sort(&self, rows: &[u32]) -> (Vec<u32>, Vec<Stratum>) {
        let mut sizes = vec![0; self.groups * self.classes];
        rows.iter().for_each(|&row| sizes[self.stratum(row)] += 1);
        let (mut strata, mut start) = (Vec::new(), 0);
        for (index, size) in sizes.into_iter().enumerate() {
            let (group, class) = (index / self.classes, index % self.classes);
            strata.push(Stratum { group, class, rows: start..start, weight: 0.0 });
            start += size;
        }
        let mut sorted = vec![0; rows.len()];
        for &row in rows {
            let stratum = &mut strata[self.stratum(row)];
            sorted[stratum.rows.end] = row;
            stratum.rows.end += 1;
            stratum.weight += self.weight(row);
        }
        (sorted, strata)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Stratum {
    pub group: usize,
    pub class: usize,
    /// Its part of the sorted rows.
    pub rows: Range<usize>,
    pub weight: f64,
}

/// The groups set side by side within some classes.
#[derive(Clone, Debug)]
pub(crate) struct Contrast {
    pub within: Range<usize>,
    classes: usize,
}

impl Contrast {
    /// The strata that make up one group's side.
    pub fn side(&self, group: usize) -> Range<usize> {
        group * self.classes + self.within.start..group * self.classes + self.within.end
    }
}

impl Fairness {
    /// By stratum, whether its side of a contrast is too small to measure, and would steer a fit by
    /// its noise: under [`TINY_GROUP`], and under a third of the second largest side.
    pub(crate) fn unmeasured(self, strata: &[Stratum], classes: usize) -> Vec<bool> {
        let mut unmeasured = vec![false; strata.len()];
        for contrast in self.contrasts(classes) {
            let sides = (0..strata.len() / classes).map(|group| contrast.side(group));
            let size = |side: Range<usize>| strata[side].iter().map(|s| s.weight).sum::<f64>();
            let mut sizes: Vec<f64> = sides.clone().map(size).collect();
            sizes.sort_by(|a, b| b.total_cmp(a));
            let least = sizes.get(1).map_or(0.0, |second| (second / 3.0).min(TINY_GROUP as f64));
            sides.filter(|side| size(side.clone()) < least).for_each(|s| unmeasured[s].fill(true));
        }
        unmeasured
    }

    /// What this criterion compares. The positive class is the last.
    pub(crate) fn contrasts(self, classes: usize) -> Vec<Contrast> {
        let within = |within| Contrast { within, classes };
        match self {
            Self::Parity => vec![within(0..classes)],
            Self::Opportunity => vec![within(classes - 1..classes)],
            Self::Odds => (0..classes).map(|class| within(class..class + 1)).collect(),
        }
    }
}
