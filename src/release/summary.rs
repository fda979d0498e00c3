//! What a release achieved.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::census::Census;
use super::params::ReleaseParams;
use super::recount::Overlaps;
use super::retained::Errors;
use super::schema::{Field, Schema};
use crate::backend::DeviceInfo;
use crate::data::split::RowSplit;
use crate::diagnostic::{Notices, Result, error};
use crate::problem::variant::Fairness;

/// The figures of a [`Release`](crate::Release).
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ReleaseSummary {
    /// The rows of the table, which are all released.
    pub rows: usize,
    /// The largest distance between two groups' shares of the distinct released rows. No function of
    /// the released columns has a larger gap on these rows, among those whom `fairness` compares.
    pub gap: f64,
    /// The limit that was asked for.
    pub max_gap: f64,
    /// Among whom the groups are balanced.
    pub fairness: Fairness,
    /// The specs of the groups.
    pub sensitive: Vec<String>,
    /// Each group's rows.
    pub groups: BTreeMap<String, usize>,
    /// The rows that lack a group, and so are outside the guarantee.
    pub ungrouped_rows: usize,
    /// The number of distinct released rows.
    pub clusters: usize,
    /// How many rows share one.
    pub cluster_sizes: ClusterSizes,
    /// For each released column, 1 less its error over that of one value for everyone: 1 is the column
    /// itself, and 0 is nothing of it. A number's error is squared, and a category's is a changed cell.
    #[serde(serialize_with = "crate::io::as_map")]
    pub retained: Vec<(String, f64)>,
    /// The columns that were copied, and so are outside the guarantee.
    pub copied: Vec<String>,
    /// Where the distances were computed.
    pub device: DeviceInfo,
    /// The time that it took, with that of reading the table.
    pub seconds: f64,
    /// The part of that time that went to the backend's passes.
    pub backend_share: f64,
    /// What the guarantee does not reach, and what was unusual about the input.
    #[serde(flatten)]
    pub notices: Notices,
    /// The number of clusters of each size.
    #[serde(skip)]
    pub(crate) histogram: BTreeMap<usize, usize>,
}

/// How many rows are released alike.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct ClusterSizes {
    /// At least 5.
    pub smallest: usize,
    /// Half of the clusters have no more.
    pub median: usize,
    /// Clusters that have the same centre count as one.
    pub largest: usize,
}

/// What was counted on some released rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Counts {
    /// By pool, for those that are balanced.
    pub(super) overlaps: BTreeMap<usize, Overlaps>,
    pub(super) histogram: BTreeMap<usize, usize>,
    /// By field.
    pub(super) errors: Vec<Errors>,
    pub(super) device: DeviceInfo,
    /// The time in the backend's passes, and in all.
    pub seconds: [f64; 2],
}

impl Counts {
    pub fn merge(&mut self, other: Self) {
        for (pool, more) in other.overlaps {
            self.overlaps.entry(pool).and_modify(|own| own.merge(&more)).or_insert(more);
        }
        other
            .histogram
            .iter()
            .for_each(|(size, more)| *self.histogram.entry(*size).or_default() += more);
        self.errors.iter_mut().zip(&other.errors).for_each(|(own, more)| own.merge(more));
        self.seconds = [0, 1].map(|at| self.seconds[at] + other.seconds[at]);
    }
}

impl ReleaseSummary {
    /// From the counts of all the rows. It fails if they are not within the gap.
    pub(crate) fn new(
        params: &ReleaseParams,
        schema: &Schema,
        census: &Census,
        counts: Counts,
        mut notices: Notices,
    ) -> Result<Self> {
        let Counts { overlaps, histogram, errors, device, seconds: [busy, seconds] } = counts;
        let gap = overlaps.values().filter_map(Overlaps::distance).fold(0.0, f64::max);
        if gap > params.gap() {
            let missed = error!(
                Missed,
                "the released rows have a gap of {gap}, which is over "[max_gap = params.gap()]
            );
            return Err(missed.after(notices));
        }
        let fields = Vec::from_iter(schema.fields.iter().zip(&errors));
        for (field, errors) in &fields {
            let what = "cell[s] of `{}` [is|are] of a category too rare to release";
            notices.count_in(errors.rare(), what, &field.name);
        }
        let clusters = histogram.values().sum::<usize>();
        let size_at = |place: usize| {
            let mut sizes =
                histogram.iter().flat_map(|(&size, &count)| std::iter::repeat_n(size, count));
            sizes.nth(place).unwrap_or(0)
        };
        let [smallest, median, largest] = [0, (clusters - 1) / 2, clusters - 1].map(size_at);
        if clusters == 1 {
            notices.warn("every row is released alike, so the release tells nothing");
        }
        Ok(Self {
            rows: histogram.iter().map(|(size, count)| size * count).sum(),
            gap,
            max_gap: params.gap(),
            fairness: params.criterion(),
            sensitive: schema.sensitive.splits.iter().map(RowSplit::spec).collect(),
            groups: census.sizes().map(|(name, size)| (name.clone(), size)).collect(),
            ungrouped_rows: census.ungrouped.iter().sum(),
            clusters,
            cluster_sizes: ClusterSizes { smallest, median, largest },
            retained: fields.chunk_by(|a, b| a.0.shown == b.0.shown).map(retained).collect(),
            copied: schema.copied.clone(),
            device,
            seconds,
            backend_share: busy / seconds.max(f64::MIN_POSITIVE),
            notices,
            histogram,
        })
    }

    pub(crate) fn mean_retained(&self) -> f64 {
        self.retained.iter().map(|own| own.1).sum::<f64>() / self.retained.len() as f64
    }

    /// Counts the time that a caller spent on writing the rows.
    #[doc(hidden)]
    pub fn add_seconds(&mut self, seconds: f64) {
        self.backend_share *= self.seconds / (self.seconds + seconds);
        self.seconds += seconds;
    }
}

/// Of a column, or of a list's elements together. A constant column is retained whole.
fn retained(elements: &[(&Field, &Errors)]) -> (String, f64) {
    let total = |at: usize| elements.iter().map(|own| own.1.beside_a_constant()[at]).sum::<f64>();
    let share = if total(1) > 1e-9 { (1.0 - total(0) / total(1)).max(0.0) } else { 1.0 };
    (elements[0].0.shown.clone(), share)
}
