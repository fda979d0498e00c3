//! A stratified sample of a large table, with smaller ones nested in it.
//!
//! Whether a row is drawn depends on the seed, its person's number, its weight and its stratum's size. So the
//! parts of a table can draw apart, and get the sample that all its rows would.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::data::{Features, Person};
use crate::problem::strata::{RowRoles, Rows, Size};
use crate::provenance::fingerprint::mix;

/// Encoded rows that own their roles.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OwnedRows {
    features: Features,
    group_of: Vec<u16>,
    class_of: Option<Vec<u8>>,
    people: Option<Vec<Person>>,
    weights: Option<Vec<f64>>,
    groups: usize,
    classes: usize,
    has_unlabelled: bool,
}

impl OwnedRows {
    pub fn new(Rows { source, roles, rows }: Rows<'_>) -> Self {
        fn picked<T: Copy>(values: &[T], rows: &[u32]) -> Vec<T> {
            rows.iter().map(|&row| values[row as usize]).collect()
        }
        Self {
            features: source.encode(rows),
            group_of: picked(roles.group_of, rows),
            class_of: roles.class_of.map(|classes| picked(classes, rows)),
            weights: roles.weights.map(|weights| picked(weights, rows)),
            people: roles.people.map(|people| picked(people, rows)),
            has_unlabelled: roles.has_unlabelled,
            groups: roles.groups,
            classes: roles.classes,
        }
    }

    pub fn len(&self) -> usize {
        self.features.rows
    }

    pub fn weighted<'a>(&'a self, rows: &'a [u32]) -> Rows<'a> {
        let Self { groups, classes, has_unlabelled, .. } = *self;
        let (group_of, people) = (&self.group_of, self.people.as_deref());
        let (class_of, weights) = (self.class_of.as_deref(), self.weights.as_deref());
        let roles =
            RowRoles { group_of, groups, class_of, classes, has_unlabelled, people, weights };
        Rows { source: &self.features, roles, rows }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Draw {
    owned: OwnedRows,
    /// By row: a sample takes those whose priority is below their stratum's threshold.
    priorities: Vec<f64>,
}

/// One of the nested samples.
pub(crate) struct SampleLevel<'a> {
    owned: &'a OwnedRows,
    rows: Vec<u32>,
    /// What each row stands for. Each stratum's add up to its weight in the table.
    weights: Vec<f64>,
}

/// Each stratum's threshold for a sample of about `count` rows. It gets its share of them, or half of an
/// equal share if that is more, so a small one keeps all its rows.
pub(crate) fn thresholds(sizes: &[Size], count: usize) -> Vec<f64> {
    let (count, all) = (count as f64, Size::sum(sizes));
    let floor = count / (2 * sizes.iter().filter(|size| size.rows > 0).count()) as f64;
    let threshold = |size: &Size| match (count * size.weight / all.weight).max(floor) {
        quota if quota < size.rows as f64 && count < all.rows as f64 => quota / size.weight,
        _ => f64::INFINITY,
    };
    sizes.iter().map(threshold).collect()
}

impl Draw {
    /// `first` is the number of rows in the table before these rows' part of it.
    pub fn new(from: Rows<'_>, thresholds: &[f64], seed: u64, first: u64) -> Self {
        let (roles, salt) = (from.roles, mix(seed, 0));
        let priority = |row: u32| {
            let hash = mix(salt, first + u64::from(roles.person(row)));
            (hash >> 11) as f64 / 2_f64.powi(53) / roles.weight(row)
        };
        let is_drawn = |&row: &u32| priority(row) < thresholds[roles.stratum(row)];
        let rows: Vec<u32> = from.rows.par_iter().copied().filter(is_drawn).collect();
        let priorities = rows.iter().copied().map(priority).collect();
        Self { owned: OwnedRows::new(Rows { rows: &rows, ..from }), priorities }
    }

    pub fn append(&mut self, other: Self) {
        let (own, more) = (&mut self.owned, other.owned);
        own.features.rows += more.features.rows;
        own.features.dense.extend(more.features.dense);
        own.features.codes.extend(more.features.codes);
        own.group_of.extend(more.group_of);
        own.class_of.iter_mut().zip(more.class_of).for_each(|(own, more)| own.extend(more));
        own.weights.iter_mut().zip(more.weights).for_each(|(own, more)| own.extend(more));
        self.priorities.extend(other.priorities);
    }

    /// About `count` rows of a table whose strata have these sizes.
    pub fn level(&self, sizes: &[Size], count: usize) -> SampleLevel<'_> {
        let (thresholds, roles) = (thresholds(sizes, count), self.owned.weighted(&[]).roles);
        let is_drawn = |&row: &u32| self.priorities[row as usize] < thresholds[roles.stratum(row)];
        let rows: Vec<u32> = (0..self.owned.len() as u32).filter(is_drawn).collect();
        let (mut weights, mut totals) = (vec![0.0; self.owned.len()], vec![0.0; sizes.len()]);
        for &row in &rows {
            // Its weight over its probability of being drawn.
            weights[row as usize] = roles.weight(row).max(1.0 / thresholds[roles.stratum(row)]);
            totals[roles.stratum(row)] += weights[row as usize];
        }
        for (&row, stratum) in rows.iter().map(|row| (row, roles.stratum(*row))) {
            weights[row as usize] *= sizes[stratum].weight / totals[stratum];
        }
        SampleLevel { owned: &self.owned, rows, weights }
    }
}

impl SampleLevel<'_> {
    /// With the weights that its rows have in the table.
    pub fn as_given(&self) -> Rows<'_> {
        self.owned.weighted(&self.rows)
    }

    pub fn weighted(&self) -> Rows<'_> {
        let weighted = self.owned.weighted(&self.rows);
        Rows { roles: RowRoles { weights: Some(&self.weights), ..weighted.roles }, ..weighted }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Shape;

    /// One feature, the row's number. Group 1 has a row in 500, and late rows weigh more.
    #[test]
    fn samples_are_nested_keep_small_groups_whole_and_estimate_weighted_means() {
        let rows: Vec<u32> = (0..100_000).collect();
        let dense: Vec<f64> = rows.iter().map(|&row| row.into()).collect();
        let weights: Vec<f64> = dense.iter().map(|x| 0.1 + (x / 20_000.0).powi(3)).collect();
        let mean = crate::optim::dot(&dense, &weights) / weights.iter().sum::<f64>();
        let group_of: Vec<u16> = rows.iter().map(|row| u16::from(row % 500 == 0)).collect();
        let shape = Shape { dense: 1, levels: Vec::new() };
        let source = &Features { shape, rows: rows.len(), dense, codes: Vec::new() };
        let weights = Some(&weights[..]);
        let roles = RowRoles { weights, ..RowRoles::of_groups(&group_of, 2) };
        let (sizes, all) = (roles.sizes(&rows), Rows { source, roles, rows: &rows });
        let drawn = Draw::new(all, &thresholds(&sizes, 8000), 1, 0);

        let [small, large] = [2000, 8000].map(|count| drawn.level(&sizes, count));
        assert!(small.rows.iter().all(|row| large.rows.binary_search(row).is_ok()));
        for (level, count) in [(small, 2000), (large, 8000)] {
            let weighted = level.weighted();
            let own = weighted.roles.sizes(weighted.rows);
            assert!(own[1].rows == 200 && own[0].rows.abs_diff(count) < count / 10, "{own:?}");
            assert!(own.iter().zip(&sizes).all(|(a, b)| (a.weight / b.weight - 1.0).abs() < 1e-9));
            let estimate = crate::problem::moments::Moments::of(weighted).mean[0];
            assert!((estimate / mean - 1.0).abs() < 0.015, "{estimate} for {mean}");
        }

        let part = |rows| Draw::new(Rows { rows, ..all }, &thresholds(&sizes, 8000), 1, 0);
        let mut joined = part(&rows[..30_000]);
        joined.append(part(&rows[30_000..]));
        assert_eq!(
            (joined.owned.features, joined.priorities),
            (drawn.owned.features, drawn.priorities)
        );
    }
}
