//! Rows by *stratum*: one group and one class, or a group's rows that lack a label. A backend knows
//! no labels, only strata.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::variant::Fairness;
use crate::data::{Dataset, FeatureSource, NO_LABEL, Person};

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
    /// Whether each group has one more stratum, after its classes, for rows that lack a label.
    pub has_unlabelled: bool,
    /// Where some people have several rows.
    pub people: Option<&'a [Person]>,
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
    /// The sum of each row's [`square`](RowRoles::square).
    pub squares: f64,
}

impl Size {
    pub fn sum(sizes: &[Self]) -> Self {
        let plus = |a: Self, b: &Self| Self {
            rows: a.rows + b.rows,
            weight: a.weight + b.weight,
            squares: a.squares + b.squares,
        };
        sizes.iter().fold(Self::default(), plus)
    }
}

impl Dataset<'_> {
    #[inline]
    pub fn by_row(&self) -> RowRoles<'_> {
        let stand_ins = 1 + usize::from(self.labels.is_some());
        RowRoles {
            group_of: &self.groups.codes,
            groups: self.groups.names.len(),
            class_of: self.labels.as_deref(),
            classes: self.target.as_ref().map_or(stand_ins, |target| target.classes.len()),
            has_unlabelled: self.has_unlabelled,
            people: self.people.as_ref().map(|people| people.of_row.as_slice()),
            weights: self.row_weights(),
        }
    }

    /// The same, without any labels that only stand in for a target.
    pub fn as_given(&self) -> RowRoles<'_> {
        match self.target {
            Some(_) => self.by_row(),
            None => RowRoles { class_of: None, classes: 1, ..self.by_row() },
        }
    }
}

impl<'a> RowRoles<'a> {
    /// Rows that each count once, and have no labels yet.
    pub fn of_groups(group_of: &'a [u16], groups: usize) -> Self {
        let (class_of, people, weights) = (None, None, None);
        Self { group_of, groups, class_of, classes: 1, has_unlabelled: false, people, weights }
    }

    /// `None` if the row lacks a label that others have.
    pub fn class(&self, row: u32) -> Option<usize> {
        let class = self.class_of.map_or(0, |classes| classes[row as usize]);
        (class != NO_LABEL).then_some(class.into())
    }

    /// A row's class, or the number of classes if it lacks one.
    pub fn label(&self, row: u32) -> usize {
        self.class(row).unwrap_or(self.classes)
    }

    /// The strata in each group.
    pub fn per_group(&self) -> usize {
        self.classes + usize::from(self.has_unlabelled)
    }

    pub fn strata(&self) -> usize {
        self.groups * self.per_group()
    }

    /// Strata are numbered group by group, and within a group by class.
    pub fn stratum(&self, row: u32) -> usize {
        usize::from(self.group_of[row as usize]) * self.per_group() + self.label(row)
    }

    pub fn contrasts(&self, fairness: Fairness) -> Vec<Contrast> {
        fairness.contrasts(self.classes, self.per_group())
    }

    pub fn weight(&self, row: u32) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row as usize])
    }

    /// What a row adds to the variance of a weighted sum. A person's rows are taken to vary as one,
    /// which is the most that they can.
    pub fn square(&self, row: u32) -> f64 {
        let rows = self.people.map_or(1, |people| people[row as usize].rows);
        self.weight(row) * self.weight(row) * f64::from(rows)
    }

    /// The first row of this row's person.
    pub fn person(&self, row: u32) -> u32 {
        self.people.map_or(row, |people| people[row as usize].first)
    }

    /// By stratum, empty or not.
    pub fn sizes(&self, rows: &[u32]) -> Vec<Size> {
        let mut sizes = vec![Size::default(); self.strata()];
        for &row in rows {
            let size = &mut sizes[self.stratum(row)];
            size.rows += 1;
            size.weight += self.weight(row);
            size.squares += self.square(row);
        }
        sizes
    }

    /// `rows` sorted by stratum, and every stratum, empty or not.
    pub fn sort(&self, rows: &[u32]) -> (Vec<u32>, Vec<Stratum>) {
        let (mut strata, mut start) = (Vec::new(), 0);
        for (index, Size { rows, weight, .. }) in self.sizes(rows).into_iter().enumerate() {
            let (group, class) = (index / self.per_group(), index % self.per_group());
            let class = (class < self.classes).then_some(class);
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

    /// By stratum, whether its side of a contrast is too small to measure, and would steer a fit by
    /// its noise: under [`TINY_GROUP`], and under a third of the second largest side.
    pub fn unmeasured(&self, fairness: Fairness, strata: &[Stratum]) -> Vec<bool> {
        let mut unmeasured = vec![false; strata.len()];
        for contrast in self.contrasts(fairness) {
            let sides = (0..self.groups).map(|group| contrast.side(group));
            let size = |side: Range<usize>| strata[side].iter().map(|s| s.weight).sum::<f64>();
            let mut sizes: Vec<f64> = sides.clone().map(size).collect();
            sizes.sort_by(|a, b| b.total_cmp(a));
            let least = sizes.get(1).map_or(0.0, |second| (second / 3.0).min(TINY_GROUP as f64));
            sides.filter(|side| size(side.clone()) < least).for_each(|s| unmeasured[s].fill(true));
        }
        unmeasured
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Stratum {
    pub group: usize,
    /// `None` for the rows that lack a label.
    pub class: Option<usize>,
    /// Its part of the sorted rows.
    pub rows: Range<usize>,
    pub weight: f64,
}

/// The groups set side by side within some classes.
#[derive(Clone, Debug)]
pub(crate) struct Contrast {
    pub within: Range<usize>,
    per_group: usize,
}

impl Contrast {
    /// The strata that make up one group's side.
    pub fn side(&self, group: usize) -> Range<usize> {
        group * self.per_group + self.within.start..group * self.per_group + self.within.end
    }
}

impl Fairness {
    /// What this criterion compares, where each group has so many strata. The positive class is the
    /// last of the classes.
    pub(crate) fn contrasts(self, classes: usize, per_group: usize) -> Vec<Contrast> {
        let within = |within| Contrast { within, per_group };
        match self {
            Self::Parity => vec![within(0..per_group)],
            Self::Opportunity => vec![within(classes - 1..classes)],
            Self::Odds => (0..classes).map(|class| within(class..class + 1)).collect(),
        }
    }
}
