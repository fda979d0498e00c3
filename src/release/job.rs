//! From a table to its release.

use std::collections::BTreeMap;
use std::time::Instant;

use rayon::prelude::*;

use super::axis::Placed;
use super::census::Census;
use super::centres::FieldCentres;
use super::clusters::Clusters;
use super::exchange::Exchange;
use super::params::ReleaseParams;
use super::plan::{Batch, Plan};
use super::points::Points;
use super::recount::{DistinctRows, Overlaps};
use super::rows::ReleasedRows;
use super::schema::Schema;
use super::summary::{Counts, ReleaseSummary};
use super::{space, start};
use crate::backend::Backend;
use crate::data::Dataset;
use crate::diagnostic::{Notices, Result, bail};
use crate::io::Table;
use crate::run::RunOptions;
use crate::run::random::{Purpose, stream};

/// A table that hides the group, from [`ReleaseParams::release`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Release {
    /// The gap, the clusters' sizes and what is left of each column.
    pub summary: ReleaseSummary,
    #[doc(hidden)]
    pub rows: ReleasedRows,
}

impl Release {
    /// The released columns and the copied ones, in the table's order of rows and of columns.
    pub fn table(&self) -> Result<Table> {
        self.rows.table()
    }
}

impl ReleaseParams {
    /// Fails with [`ErrorKind::Missed`](crate::ErrorKind::Missed) if the gap cannot be met, and says which can.
    pub fn release(&self, table: &Table) -> Result<Release> {
        self.check()?;
        let (started, run) = (Instant::now(), self.run.with_own_clock());
        run.install(|| {
            let mut notices = table.notices.clone();
            let (schema, dataset) = Schema::fit(self, table, &mut notices)?;
            let census = Census::of(&dataset);
            census.warn(&dataset, &mut notices)?;
            let plan = Plan::new(self, schema.target.as_ref(), &census, &mut notices)?;
            let job = Job { params: self, run: &run, schema: &schema, plan: &plan };
            let (rows, mut counts) = job.fill(0..plan.batches.len(), &dataset, &mut notices)?;
            counts.seconds[1] = (table.reading + started.elapsed()).as_secs_f64();
            Ok(Release {
                summary: ReleaseSummary::new(self, &schema, &census, counts, notices)?,
                rows,
            })
        })
    }
}

pub(crate) struct Job<'a> {
    pub params: &'a ReleaseParams,
    pub run: &'a RunOptions,
    pub schema: &'a Schema,
    pub plan: &'a Plan,
}

impl Job<'_> {
    /// Releases a table that holds just the rows of these batches, which are of different pools.
    pub fn fill(
        &self,
        batches: std::ops::Range<usize>,
        dataset: &Dataset<'_>,
        notices: &mut Notices,
    ) -> Result<(ReleasedRows, Counts)> {
        let (started, table) = (Instant::now(), dataset.columns.table);
        let (fields, strata) =
            (self.schema.cells(&dataset.columns, notices)?, self.plan.strata(dataset));
        let metric = self.params.metric.as_deref();
        let encoded =
            metric.map(|metric| metric.require_encoder()?.bind(table, notices)).transpose()?;
        let points = space::points(&fields, metric.zip(encoded.as_ref()), &strata, self.run.seed);
        let (pools, backend) = self.cluster(batches.clone(), points, &strata)?;
        notices.merge(backend.notices.clone());

        let members = Vec::from_iter(pools.iter().flat_map(Clusters::members));
        let mut cluster_of = vec![0; table.rows()];
        for (cluster, rows) in (0..).zip(&members) {
            rows.iter().for_each(|&row| cluster_of[row as usize] = cluster);
        }
        let (centres, errors): (Vec<_>, _) =
            fields.par_iter().map(|own| FieldCentres::of(own, &members)).unzip();
        let mut distinct = DistinctRows::new(members.len());
        centres.iter().for_each(|own| distinct.split_by(|cluster| own.identity(cluster)));
        let released_as = Vec::from_iter(cluster_of.iter().map(|&at| distinct.of_row[at as usize]));
        let counts = Counts {
            overlaps: self.recount(&self.plan.batches[batches], dataset, &released_as),
            histogram: histogram(&released_as, distinct.count),
            errors,
            device: backend.info(),
            seconds: [backend.clock.share_of(1.0), started.elapsed().as_secs_f64()],
        };
        Ok((ReleasedRows::new(self.schema, table, &fields, centres, cluster_of)?, counts))
    }

    fn cluster(
        &self,
        batches: std::ops::Range<usize>,
        points: Points,
        strata: &[u32],
    ) -> Result<(Vec<Clusters>, Backend)> {
        let (seed, mut pools) = (self.run.seed, Vec::new());
        for number in batches.clone() {
            let batch = &self.plan.batches[number];
            let random = stream(seed, Purpose::Start, number);
            pools.push(start::clusters(
                &points,
                self.rows_of(batch, strata)?,
                &batch.quotas,
                random,
            ));
        }
        let exchange = Exchange { points: &points, run: self.run, done: 0.into() };
        let largest = pools.iter().max_by_key(|pool| pool.rows.len()).expect("there is a batch");
        let mut backend = exchange.choose(largest, stream(seed, Purpose::Sample, 1))?;
        for (number, clusters) in batches.zip(&mut pools) {
            exchange.improve(
                clusters,
                &mut backend,
                &mut stream(seed, Purpose::Permutation, number),
            )?;
        }
        Ok((pools, backend))
    }

    /// Sorted by side.
    fn rows_of(&self, batch: &Batch, strata: &[u32]) -> Result<Vec<Placed>> {
        let mut by_side = vec![Vec::new(); self.plan.sides()];
        let first = (batch.pool * by_side.len()) as u32;
        for (row, side) in (0..).zip(strata.iter().map(|stratum| stratum.wrapping_sub(first))) {
            let placed = Placed { row, side: side as u16, ..Placed::default() };
            by_side.get_mut(side as usize).into_iter().for_each(|own| own.push(placed));
        }
        if by_side.iter().map(Vec::len).ne(batch.sizes()) {
            bail!(
                Data,
                "the groups' rows are not those that were counted, so the table changed meanwhile"
            );
        }
        Ok(by_side.concat())
    }

    /// It goes by the table's groups and labels, and trusts neither the strata nor the quotas.
    fn recount(
        &self,
        batches: &[Batch],
        dataset: &Dataset<'_>,
        released_as: &[u32],
    ) -> BTreeMap<usize, Overlaps> {
        let (roles, mut by_label) = (dataset.by_row(), vec![Vec::new(); self.plan.pools.len()]);
        for row in dataset.usable.iter().map(|&row| row as usize) {
            by_label[roles.label(row as u32)].push((
                released_as[row],
                dataset.groups.codes[row],
                1.0,
            ));
        }
        let balanced =
            batches.iter().map(|batch| batch.pool).filter(|&at| self.plan.pools[at].is_balanced);
        let count = |at: usize| {
            let totals = self.plan.pools[at].sizes.iter().map(|&size| size as f64).collect();
            (at, Overlaps::count(totals, std::mem::take(&mut by_label[at])))
        };
        balanced.map(count).collect()
    }
}

/// How many distinct rows are shared by each number of rows.
fn histogram(released_as: &[u32], distinct: usize) -> BTreeMap<usize, usize> {
    let (mut sizes, mut histogram) = (vec![0; distinct], BTreeMap::new());
    released_as.iter().for_each(|&at| sizes[at as usize] += 1);
    sizes.into_iter().for_each(|size| *histogram.entry(size).or_default() += 1);
    histogram
}
