//! Which rows may share a cluster, and every cluster's quotas. It needs only the census.

use serde::{Deserialize, Serialize};

use super::census::Census;
use super::params::ReleaseParams;
use super::quotas::{FEWEST_ROWS, Quota, least_gap, most_clusters};
use crate::data::{Dataset, NO_GROUP, Target};
use crate::diagnostic::{Diagnostic, Error, Notices, Result, bail, error, message};
use crate::io::quoted;
use crate::problem::variant::Fairness;

/// A release of fewer clusters than this is too coarse for most uses.
const FEW_CLUSTERS: usize = 20;
/// Clusters of more rows than this are worth an explanation.
const LARGE_CLUSTER: usize = 50;
/// A batch of fewer clusters would leave each row little choice.
const BATCH_CLUSTERS: usize = 256;
/// A batch must fit a worker's memory, however few clusters that leaves it.
const MOST_BATCH_ROWS: usize = 1 << 23;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub groups: Vec<String>,
    /// By label, and last for the rows that lack one.
    pub pools: Vec<Pool>,
    pub batches: Vec<Batch>,
}

/// The rows of one label, which share clusters only with each other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pool {
    /// Whether the criterion is about this label.
    is_compared: bool,
    /// Whether it also has two groups to compare. If not, its rows all count as of the first group.
    pub is_balanced: bool,
    /// By group.
    pub sizes: Vec<usize>,
    /// The rows that have no quota, and join whichever cluster is near.
    riders: usize,
    /// For too few rows to fill a cluster, the pool in which they ride.
    host: Option<usize>,
}

/// Some of a pool's clusters, which are filled together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Batch {
    pub pool: usize,
    pub quotas: Vec<Quota>,
    pub riders: usize,
}

impl Plan {
    /// With one batch for each pool.
    pub fn new(
        params: &ReleaseParams,
        target: Option<&Target>,
        census: &Census,
        notices: &mut Notices,
    ) -> Result<Self> {
        let groups = Vec::from_iter(census.groups.iter().map(|group| group.0.clone()));
        if let [only] = &groups[..] {
            bail!(Data, "every row that has a group is in the one group " (quoted(only)) ", so there is "
                "nothing to hide; check " [sensitive]);
        }
        let mut plan =
            Self { groups, pools: pools(params.criterion(), census, notices), batches: Vec::new() };
        let among = |pool: usize| {
            let label = target.and_then(|target| target.classes.get(pool));
            label.map(|label| format!(" with the label {}", quoted(label))).unwrap_or_default()
        };
        let mut missed = Vec::new();
        for (at, pool) in plan.pools.iter().enumerate() {
            for (name, _) in census.groups.iter().filter(|own| pool.is_compared && own.1[at] == 0) {
                let (name, among) = (quoted(name), among(at));
                notices.warn(format!(
                    "the group {name} has no rows{among}, so it is not compared there"
                ));
            }
            let quotas = match most_clusters(&pool.sizes, params.gap()) {
                _ if pool.rows() == 0 => continue,
                Some(quotas) => quotas,
                None if pool.is_balanced => {
                    missed.push((least_gap(&pool.sizes).unwrap_or(1.0), at));
                    continue;
                }
                None => vec![Quota { clusters: 1, rows: pool.sizes.clone() }],
            };
            let batch = Batch { pool: at, quotas, riders: pool.riders };
            if pool.is_balanced {
                pool.explain(&plan.groups, &among(at), batch.clusters(), notices);
            }
            plan.batches.push(batch);
        }
        // The gap that is named must do for every label.
        if let Some((least, at)) = missed.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)) {
            return Err(plan.pools[at]
                .miss(&plan.groups, &among(at), params.gap(), least)
                .after(notices.clone()));
        } else if !plan.pools.iter().any(|pool| pool.is_balanced) {
            bail!(Data, [fairness = params.criterion()] " compares the groups among people with the "
                "same label, and no two groups have any to compare");
        }
        Ok(plan)
    }

    /// Cuts the batches into ones of about so many rows, each with its share of every quota.
    pub fn cut(&mut self, rows: usize) {
        let cut = |batch: &Batch| {
            let (all, clusters) = (self.pools[batch.pool].rows(), batch.clusters());
            let wanted = all.div_ceil(rows).min(clusters / BATCH_CLUSTERS);
            batch.parts(wanted.max(all.div_ceil(MOST_BATCH_ROWS)).min(clusters))
        };
        self.batches = self.batches.iter().flat_map(cut).collect();
    }

    /// The strata of a pool: one for each group, and last its riders.
    pub fn sides(&self) -> usize {
        self.groups.len() + 1
    }

    /// Each row's stratum. The dataset's groups must be numbered as the plan's are.
    pub fn strata(&self, dataset: &Dataset<'_>) -> Vec<u32> {
        let roles = dataset.by_row();
        let stratum = |(row, &group): (usize, &u16)| {
            let (label, riders) = (roles.label(row as u32), self.groups.len());
            let (pool, side) = match self.pools[label] {
                Pool { host: Some(host), .. } => (host, riders),
                Pool { is_balanced: false, .. } => (label, 0),
                _ if group == NO_GROUP => (label, riders),
                _ => (label, group.into()),
            };
            (pool * self.sides() + side) as u32
        };
        dataset.groups.codes.iter().enumerate().map(stratum).collect()
    }
}

fn pools(criterion: Fairness, census: &Census, notices: &mut Notices) -> Vec<Pool> {
    let classes = census.ungrouped.len() - 1;
    let pool = |label: usize| {
        let mut sizes = Vec::from_iter(census.groups.iter().map(|group| group.1[label]));
        let (grouped, mut riders) = (sizes.iter().sum::<usize>(), census.ungrouped[label]);
        let is_compared = label + 1 == classes || (label < classes && criterion == Fairness::Odds);
        let is_balanced = is_compared && sizes.iter().filter(|&&size| size > 0).count() > 1;
        if !is_balanced {
            sizes.fill(0);
            sizes[0] = grouped + std::mem::take(&mut riders);
        }
        Pool { is_compared, is_balanced, sizes, riders, host: None }
    };
    let mut pools = Vec::from_iter((0..=classes).map(pool));
    let largest =
        (0..=classes).max_by_key(|&at| (pools[at].is_balanced, pools[at].rows())).unwrap_or(0);
    for at in (0..=classes).filter(|&at| at != largest) {
        if let (false, rows @ 1..FEWEST_ROWS) = (pools[at].is_balanced, pools[at].rows()) {
            (pools[at].host, pools[at].sizes[0]) = (Some(largest), 0);
            pools[largest].riders += rows;
            let kind = if at == classes { "without a label" } else { "with a rare label" };
            notices.warn(format!(
                "the rows {kind} are too few for a cluster of their own ({rows}), so \
                they are released as labelled rows near them, label and all"
            ));
        }
    }
    pools
}

impl Pool {
    fn rows(&self) -> usize {
        self.sizes.iter().sum()
    }

    /// `among` follows "rows".
    fn smallest(&self, groups: &[String], among: &str) -> String {
        let present = groups.iter().zip(&self.sizes).filter(|(_, size)| **size > 0);
        let (name, size) = present.min_by_key(|(_, size)| **size).expect("it has rows");
        format!(
            "the group {} has only {size} row{}{among}",
            quoted(name),
            if *size == 1 { "" } else { "s" }
        )
    }

    /// `least` is the gap that can be met.
    fn miss(&self, groups: &[String], among: &str, max_gap: f64, least: f64) -> Error {
        if least >= 0.999 {
            let advice = message!("; join rare labels to others, or pick one with "[positive]);
            let advice = if among.is_empty() { Diagnostic::default() } else { advice };
            return error!(Missed, "only " (self.rows()) " rows{among} have a group, which is too few for two "
                "balanced clusters of {FEWEST_ROWS} at any gap" advice);
        }
        let advice = fewer_groups();
        error!(Missed, [max_gap = max_gap] " cannot be met without releasing all rows alike, since "
            (self.smallest(groups, among)) "; " [max_gap = (1e3 * least).ceil() / 1e3] " can. For more "
            "detail, " advice)
    }

    fn explain(&self, groups: &[String], among: &str, clusters: usize, notices: &mut Notices) {
        let (each, advice) = (self.rows() / clusters, fewer_groups());
        let text = message!((self.smallest(groups, among)) ", so there can be no more than {clusters} "
            "clusters, of about {each} rows; for more detail, raise " [max_gap] ", " advice);
        if clusters < FEW_CLUSTERS && each >= 2 * FEWEST_ROWS {
            notices.warn(text);
        } else if each > LARGE_CLUSTER {
            notices.push(text);
        }
    }
}

fn fewer_groups() -> Diagnostic {
    message!(
        "join small groups to others, or set one group against the rest as in "
            [sensitive = "COL=VALUE"]
    )
}

impl Batch {
    pub fn clusters(&self) -> usize {
        self.quotas.iter().map(|quota| quota.clusters).sum()
    }

    /// Its rows by side.
    pub fn sizes(&self) -> Vec<usize> {
        let size =
            |group: usize| self.quotas.iter().map(|own| own.clusters * own.rows[group]).sum();
        (0..self.quotas[0].rows.len()).map(size).chain([self.riders]).collect()
    }

    /// Deals the clusters and the riders round, like cards.
    fn parts(&self, count: usize) -> Vec<Self> {
        let part = |number: usize| {
            let dealt = |cards: usize| (cards + count - 1 - number) / count;
            let (mut before, mut quotas) = (0, self.quotas.clone());
            for quota in &mut quotas {
                let after = before + quota.clusters;
                (quota.clusters, before) = (dealt(after) - dealt(before), after);
            }
            Self { pool: self.pool, quotas, riders: dealt(self.riders) }
        };
        (0..count).map(part).collect()
    }
}
