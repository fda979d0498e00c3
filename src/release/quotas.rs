//! How many rows of each group each cluster holds: as many clusters as the gap allows.

use serde::{Deserialize, Serialize};

/// The fewest rows of a cluster.
pub(super) const FEWEST_ROWS: usize = 5;
/// Whoever recounts in floating point must not find a gap a hair above the limit.
const MARGIN: f64 = 1e-9;

/// Some clusters that all hold the same numbers of rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Quota {
    pub clusters: usize,
    /// By group.
    pub rows: Vec<usize>,
}

/// The quotas of the most clusters that keep groups of these sizes within the gap. `None` unless there
/// can be two, since one cluster meets any gap and tells nothing.
pub(super) fn most_clusters(sizes: &[usize], max_gap: f64) -> Option<Vec<Quota>> {
    let mut dealt =
        candidates(sizes).map(|(clusters, order)| deal(sizes, clusters, &order, max_gap - MARGIN));
    Some(dealt.find_map(|found| found)?.0.iter().flat_map(|quota| quota.parted(sizes)).collect())
}

impl Quota {
    /// The same rows in as many clusters as keep the very same proportions, which leaves the gap as it is.
    /// Three clusters of 8 + 8 rows become eight of 3 + 3.
    /// One that lacks a group stays whole, or a few people of the others would stand out in full detail.
    fn parted(&self, sizes: &[usize]) -> Vec<Self> {
        fn divisor(a: usize, b: usize) -> usize {
            if b == 0 { a } else { divisor(b, a % b) }
        }
        if self.rows.iter().zip(sizes).any(|(&rows, &size)| rows == 0 && size > 0) {
            return vec![self.clone()];
        }
        let common = self.rows.iter().copied().fold(0, divisor);
        let (units, unit_rows) = (self.clusters * common, self.rows.iter().sum::<usize>() / common);
        let count = units / FEWEST_ROWS.div_ceil(unit_rows);
        let of = |clusters, each: usize| Self {
            clusters,
            rows: self.rows.iter().map(|rows| rows / common * each).collect(),
        };
        let parts =
            [of(units % count, units / count + 1), of(count - units % count, units / count)];
        parts.into_iter().filter(|part| part.clusters > 0).collect()
    }
}

/// The least gap that two clusters or a few more can meet. `None` if the rows are too few for two.
pub(super) fn least_gap(sizes: &[usize]) -> Option<f64> {
    let few = candidates(sizes).filter(|(clusters, _)| *clusters <= 64);
    let lower = |least: Option<f64>, (clusters, order): (usize, Vec<usize>)| {
        deal(sizes, clusters, &order, least.unwrap_or(1.0)).map(|found| found.1).or(least)
    };
    few.fold(None, lower).map(|gap| gap + 2.0 * MARGIN)
}

/// Numbers of clusters from the most down, each with an order in which to deal the groups.
fn candidates(sizes: &[usize]) -> impl Iterator<Item = (usize, Vec<usize>)> {
    let mut rising = Vec::from_iter((0..sizes.len()).filter(|&group| sizes[group] > 0));
    rising.sort_by_key(|&group| sizes[group]);
    let (most, smallest) =
        (sizes.iter().sum::<usize>() / FEWEST_ROWS, rising.first().map_or(0, |&g| sizes[g]));
    let steps =
        std::iter::successors(Some(most), |&count| count.checked_sub(count.div_ceil(100).max(1)));
    // Those that deal the smallest group exactly are the likeliest.
    let exact = (1..=100).flat_map(|each| [smallest / each, smallest.div_ceil(each)]);
    let mut counts = Vec::from_iter(steps.chain(exact).filter(|count| (2..=most).contains(count)));
    counts.sort_unstable_by(|a, b| b.cmp(a));
    counts.dedup();
    // Only with the largest group first can some clusters go without the smallest, as a wide gap allows.
    let orders = [rising.clone(), rising.into_iter().rev().collect()];
    counts.into_iter().flat_map(move |count| orders.clone().map(|order| (count, order)))
}

/// Deals the first group evenly, and each other in proportion to what the clusters already hold, so that
/// one group's spare rows meet another's. Returns the quotas and their gap, if that is within the limit.
fn deal(
    sizes: &[usize],
    clusters: usize,
    order: &[usize],
    limit: f64,
) -> Option<(Vec<Quota>, f64)> {
    let (mut quotas, mut gap) = (vec![Quota { clusters, rows: vec![0; sizes.len()] }], 0.0_f64);
    let share = |quota: &Quota, group: usize| quota.rows[group] as f64 / sizes[group] as f64;
    for (turn, &group) in order.iter().enumerate() {
        let earlier = &order[..turn];
        let mass = |quota: &Quota| match turn {
            0 => 1.0 / clusters as f64,
            _ => earlier.iter().map(|&other| share(quota, other)).sum::<f64>() / turn as f64,
        };
        quotas = apportion(quotas, group, sizes[group], mass);
        for &other in earlier {
            let apart =
                |own: &Quota| own.clusters as f64 * (share(own, group) - share(own, other)).abs();
            gap = gap.max(quotas.iter().map(apart).sum::<f64>() / 2.0);
        }
        if gap > limit.max(0.0) {
            return None;
        }
    }
    quotas
        .iter()
        .all(|quota| quota.rows.iter().sum::<usize>() >= FEWEST_ROWS)
        .then_some((quotas, gap))
}

/// Shares out a group's rows by the largest remainders. `mass` is one cluster's part of the whole.
fn apportion(
    quotas: Vec<Quota>,
    group: usize,
    size: usize,
    mass: impl Fn(&Quota) -> f64,
) -> Vec<Quota> {
    let mut due =
        Vec::from_iter(quotas.into_iter().map(|quota| (mass(&quota) * size as f64, quota)));
    due.sort_by(|a, b| b.0.fract().total_cmp(&a.0.fract()));
    let mut spare =
        size - due.iter().map(|(each, quota)| *each as usize * quota.clusters).sum::<usize>();
    let mut dealt = Vec::with_capacity(due.len() + 1);
    for (each, mut quota) in due {
        let larger = spare.min(quota.clusters);
        spare -= larger;
        quota.rows[group] = each as usize + usize::from(larger > 0);
        if larger > 0 && larger < quota.clusters {
            dealt.push(Quota { clusters: larger, ..quota.clone() });
            (quota.clusters, quota.rows[group]) = (quota.clusters - larger, each as usize);
        }
        dealt.push(quota);
    }
    dealt
}
