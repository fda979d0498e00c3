//! Rows by *stratum*: one group and one class. A backend knows no labels, only strata.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::variant::Fairness;
use crate::data::{Dataset, FeatureSource};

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

/// Some rows, with their features and roles.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub source: &'a dyn FeatureSource,
    pub roles: RowRoles<'a>,
    pub rows: &'a [u32],
}

/// How much a stratum holds.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Size {
    pub rows: usize,
    pub weight: f64,
}

impl Size {
    pub fn sum(sizes: &[Self]) -> Self {
        let plus = |a: Self, b: &Self| Self { rows: a.rows + b.rows, weight: a.weight + b.weight };
        sizes.iter().fold(Self::default(), plus)
    }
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

    /// By stratum, empty or not.
    pub fn sizes(&self, rows: &[u32]) -> Vec<Size> {
        let mut sizes = vec![Size::default(); self.groups * self.classes];
        for &row in rows {
            let size = &mut sizes[self.stratum(row)];
            (size.rows, size.weight) = (size.rows + 1, size.weight + self.weight(row));
        }
        sizes
    }

    /// `rows` sorted by stratum, and every stratum, empty or not.
    pub fn sort(&self, rows: &[u32]) -> (Vec<u32>, Vec<Stratum>) {
        let (mut strata, mut start) = (Vec::new(), 0);
        for (index, Size { rows, weight }) in self.sizes(rows).into_iter().enumerate() {
            let (group, class) = (index / self.classes, index % self.classes);
            strata.push(Stratum { group, class, rows: start..start, weight });
            start += rows;
        }
        let mut sorted = vec![0; rows.len()];
        for &row in rows {
            let stratum = &mut strata[self.stratum(row)];
            sorted[stratum.rows.end] = row;
            stratum.rows.end += 1;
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
