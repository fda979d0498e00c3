//! A release whose rows are on shards. The client plans every cluster's quotas from the shards' counts, and
//! cuts the plan into batches. Each batch gathers its share of every group and is released by one worker, so
//! the order of the rows does not matter.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::client::SchemaSample;
use super::device::seated;
use super::messages::{out_of_step, pack, unpack};
use crate::data::Dataset;
use crate::diagnostic::{Notices, Result};
use crate::io::Table;
use crate::release::census::Census;
use crate::release::job::Job;
use crate::release::plan::Plan;
use crate::release::schema::Schema;
use crate::release::summary::Counts;
use crate::release::{ReleaseParams, ReleaseSummary, ReleasedRows};

/// The client's half.
pub struct ReleasePlanner {
    params: ReleaseParams,
    sample: Table,
    schema: Schema,
    census: Census,
    notices: Notices,
    started: Instant,
}

/// What a worker needs once the plan is made.
#[derive(Serialize, Deserialize)]
struct Planned(Schema, Plan);

impl ReleasePlanner {
    pub fn new(params: ReleaseParams, sample: SchemaSample) -> Result<Self> {
        params.check()?;
        let (started, mut notices, sample) =
            (Instant::now(), Notices::default(), sample.into_table());
        let (schema, dataset) = Schema::fit(&params, &sample, &mut notices)?;
        schema.mention_spellings(&dataset.columns, &mut notices)?;
        Ok(Self { params, sample, schema, census: Census::default(), notices, started })
    }

    /// For [`count_groups`].
    pub fn schema(&self) -> Vec<u8> {
        pack(&self.schema)
    }

    /// From every shard's counts. Returns the plan, and for each batch its rows by stratum.
    pub fn plan(
        &mut self,
        counts: &[&[u8]],
        batch_rows: usize,
    ) -> Result<(Vec<u8>, Vec<Vec<usize>>)> {
        let Self { params, schema, census, notices, .. } = self;
        counts.iter().try_for_each(|own| unpack(own).map(|own| census.merge(own)))?;
        census.warn(&schema.read_part(&self.sample)?, notices)?;
        let mut plan = Plan::new(params, schema.target.as_ref(), census, notices)?;
        plan.cut(batch_rows.max(1));
        let sizes = plan.batches.iter().map(|batch| {
            let mut sizes = vec![0; plan.pools.len() * plan.sides()];
            sizes[batch.pool * plan.sides()..][..plan.sides()].copy_from_slice(&batch.sizes());
            sizes
        });
        let sizes = sizes.collect();
        Ok((pack(&Planned(schema.clone(), plan)), sizes))
    }

    /// From what every batch counted. It fails unless the whole table is within the gap.
    pub fn conclude(&self, counts: &[&[u8]]) -> Result<ReleaseSummary> {
        let (first, others) = counts.split_first().ok_or_else(out_of_step)?;
        let mut all: Counts = unpack(first)?;
        others.iter().try_for_each(|own| unpack(own).map(|own| all.merge(own)))?;
        let mut summary = ReleaseSummary::new(
            &self.params,
            &self.schema,
            &self.census,
            all,
            self.notices.clone(),
        )?;
        summary.seconds = self.started.elapsed().as_secs_f64();
        Ok(summary)
    }
}

/// A shard's rows by group and label.
pub fn count_groups(schema: &[u8], table: &Table) -> Result<Vec<u8>> {
    Ok(pack(&Census::of(&unpack::<Schema>(schema)?.read_part(table)?)))
}

/// The stratum of each of a shard's rows.
pub fn strata(plan: &[u8], table: &Table) -> Result<Vec<u32>> {
    let planned: Planned = unpack(plan)?;
    Ok(planned.1.strata(&planned.read(table)?))
}

/// Releases the rows that were gathered for a batch, and counts them. `seat` numbers the worker among
/// those that share its host's cards.
pub fn release_batch(
    params: &ReleaseParams,
    plan: &[u8],
    batch: usize,
    seat: usize,
    table: &Table,
) -> Result<(ReleasedRows, Vec<u8>)> {
    let (planned, mut run) = (unpack::<Planned>(plan)?, params.run.with_own_clock());
    run.placement = seated(&run.placement, seat)?;
    let job = Job { params, run: &run, schema: &planned.0, plan: &planned.1 };
    let (rows, counts) =
        job.fill(batch..batch + 1, &planned.read(table)?, &mut Notices::default())?;
    Ok((rows, pack(&counts)))
}

impl Planned {
    fn read<'a>(&self, table: &'a Table) -> Result<Dataset<'a>> {
        let mut dataset = self.0.read_part(table)?;
        if dataset.groups.names.iter().any(|name| !self.1.groups.contains(name)) {
            return Err(out_of_step());
        }
        dataset.groups.renumber(&self.1.groups);
        Ok(dataset)
    }
}
