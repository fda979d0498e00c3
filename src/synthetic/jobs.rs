//! Whole jobs on seeded tables, run through the public API as a user's are.

use std::io::Cursor;
use std::sync::Arc;
use std::time::Instant;

use ndarray::{ArrayView2, s};
use serde::Serialize;

use super::problems::within;
use super::tables;
use crate::backend::{Backend, Device, DeviceInfo};
use crate::data::encoder::MAX_DENSE_FEATURES;
use crate::diagnostic::{Result, message};
use crate::io::{Judgements, ReadOptions, Table};
use crate::lfr::LfrParams;
use crate::metric::MetricParams;
use crate::problem::variant::{MetricKind, Mode, Prior};
use crate::release::ReleaseParams;
use crate::retrieval::RetrievalParams;
use crate::run::RunOptions;

const FEWEST_ROWS: usize = 100;
const MOST_CELLS: usize = 1 << 30;
/// The classes of an embedding, unless that would leave one with under ten rows.
const CLASSES: usize = 77;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "job", rename_all = "lowercase")]
pub enum Job {
    /// The default `fit lfr`, from a CSV file of Adult's shape.
    Fit { rows: usize },
    /// The same with `--mode soft`.
    Weighted { rows: usize },
    /// A `release` of that table, without writing it.
    Release { rows: usize },
    /// The default `fit metric --labels`, on embeddings.
    Metric { rows: usize, features: usize },
    /// The ten nearest of the rows to each query.
    Neighbours { rows: usize, features: usize, queries: usize },
    /// The default `fit metric --queries`, with the rows as its documents.
    Retrieval { rows: usize, features: usize, queries: usize },
}

#[derive(Clone, Debug, Serialize)]
pub struct JobTiming {
    #[serde(flatten)]
    pub device: DeviceInfo,
    pub case: Job,
    pub seconds: f64,
    pub backend_share: f64,
    /// A code's training accuracy, a metric's cross-validated one, how often a query's nearest row is of
    /// its class, how much of a column a release retains, or a search's MRR. It shows whether two devices did the same work.
    pub accuracy: f64,
}

impl Job {
    pub fn rows(self) -> usize {
        let (Self::Fit { rows }
        | Self::Weighted { rows }
        | Self::Release { rows }
        | Self::Metric { rows, .. }
        | Self::Neighbours { rows, .. }
        | Self::Retrieval { rows, .. }) = self;
        rows
    }

    pub fn check(self) -> Result<()> {
        let (features, queries) = match self {
            Self::Fit { .. } | Self::Weighted { .. } | Self::Release { .. } => (14, 1),
            Self::Metric { features, .. } => (features, 1),
            Self::Neighbours { features, queries, .. }
            | Self::Retrieval { features, queries, .. } => (features, queries),
        };
        within(message!([features]), features, 1, MAX_DENSE_FEATURES)?;
        within(message!([rows]), self.rows(), FEWEST_ROWS, MOST_CELLS / features)?;
        within(message!([queries]), queries, 1, MOST_CELLS / features)
    }

    /// Makes the table, which is not timed, and does the job once on the device of each of `runs`.
    pub fn time(self, runs: &[RunOptions]) -> Result<Vec<JobTiming>> {
        self.check()?;
        let classes = CLASSES.min(self.rows() / 10);
        let timing = |device, seconds, backend_share, accuracy| {
            Ok(JobTiming { device, case: self, seconds, backend_share, accuracy })
        };
        match self {
            Self::Fit { rows } | Self::Weighted { rows } => {
                let file: Arc<[u8]> = tables::people(rows).into();
                let mut params = LfrParams::new().sensitive("group").target("label");
                if let Self::Weighted { .. } = self {
                    params = params.mode(Mode::Soft);
                }
                let fit = |run: &RunOptions| {
                    let file = Cursor::new(file.clone());
                    let table = Table::from_reader(file, "the table", &ReadOptions::new())?;
                    let fit = LfrParams { run: run.clone(), ..params.clone() }.fit(&table)?;
                    let accuracy = fit.train_accuracy.expect("it has a target");
                    timing(fit.device, fit.seconds, fit.backend_share, accuracy)
                };
                runs.iter().map(fit).collect()
            }
            Self::Release { rows } => {
                let file: Arc<[u8]> = tables::people(rows).into();
                let release = |run: &RunOptions| {
                    let file = Cursor::new(file.clone());
                    let table = Table::from_reader(file, "the table", &ReadOptions::new())?;
                    let params = ReleaseParams::new().sensitive("group").keep(["label"]);
                    let own = params.run(run.clone()).release(&table)?.summary;
                    let retained = own.mean_retained();
                    timing(own.device, own.seconds, own.backend_share, retained)
                };
                runs.iter().map(release).collect()
            }
            Self::Metric { rows, features } => {
                let table = labelled(tables::embeddings(rows, features, classes).view(), classes)?;
                let fit = |run: &RunOptions| {
                    let params = MetricParams { run: run.clone(), ..MetricParams::new() };
                    let fit = params.labels("label").fit(&table)?;
                    let accuracy = fit.validation_accuracy.unwrap_or(fit.train_accuracy);
                    timing(fit.device, fit.seconds, fit.backend_share, accuracy)
                };
                runs.iter().map(fit).collect()
            }
            Self::Neighbours { rows, features, queries } => {
                let points = tables::embeddings(rows + queries, features, classes);
                // So low a cost leaves the distance nearly as it is.
                let params = MetricParams::new().labels("label").kind(MetricKind::Diagonal);
                let params = params.prior(Prior::Identity).cost(1e-6);
                let few = labelled(points.slice(s![..10 * classes, ..]), classes)?;
                let model = MetricParams { run: RunOptions::new().device(Device::Cpu), ..params }
                    .fit(&few)?
                    .model;
                let table = Table::from_array(points.slice(s![..rows, ..]))?;
                let asked = Table::from_array(points.slice(s![rows.., ..]))?;
                let search = |run: &RunOptions| {
                    let (run, started) = (run.with_own_clock(), Instant::now());
                    let found = model.neighbours(Some(&table), Some(&asked), 10, &run)?;
                    let seconds = started.elapsed().as_secs_f64();
                    let nearest = (rows..).zip(found.rows.column(0));
                    let right = nearest.filter(|&(query, row)| query % classes == row % classes);
                    let accuracy = right.count() as f64 / queries as f64;
                    let share = run.placement.clock.share_of(seconds);
                    timing(Backend::named(&run.placement)?.info(), seconds, share, accuracy)
                };
                runs.iter().map(search).collect()
            }
            Self::Retrieval { rows, features, queries } => {
                let mut points = tables::embeddings(rows + queries, features, classes);
                // A query stands out for its document about alike in any dimension.
                for query in 0..queries {
                    let own = &points.row(query % rows) * 6.0 / (features as f32).sqrt();
                    points.row_mut(rows + query).scaled_add(1.0, &own);
                }
                let documents = Table::from_array(points.slice(s![..rows, ..]))?;
                let asked = Table::from_array(points.slice(s![rows.., ..]))?;
                let relevant =
                    Judgements::from_rows((0..queries).map(|query| [query, query % rows]))?;
                let fit = |run: &RunOptions| {
                    let fit = RetrievalParams::new()
                        .run(run.clone())
                        .fit(&documents, &asked, &relevant)?;
                    timing(fit.device, fit.seconds, fit.backend_share, fit.held_out.metric.mrr)
                };
                runs.iter().map(fit).collect()
            }
        }
    }
}

fn labelled(points: ArrayView2<'_, f32>, classes: usize) -> Result<Table> {
    Table::from_array(points)?.with_labels((0..points.nrows()).map(|row| row % classes))
}
