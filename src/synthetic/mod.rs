//! Seeded problems of any shape on any backend, checked against the reference. The backends are
//! private, so this is how `fairmetric bench` and the criterion benchmarks reach them. It is outside
//! the stable API.

#![allow(missing_docs)]

mod jobs;
pub(crate) mod problems;
mod tables;

use serde::Serialize;

pub use self::jobs::{Job, JobTiming};
use self::problems::{SyntheticTable, relative_error, within};
pub use self::tables::{ADULT_LEVELS, ADULT_NUMERIC};
use crate::backend::gpu::{GpuProfile, KernelTime};
pub use crate::backend::gpu::{compile_shader, compiled_shaders};
use crate::backend::{Backend, ComparisonBackend, Device, DeviceInfo, Placement};
use crate::data::Shape;
use crate::data::encoder::MAX_DENSE_FEATURES;
use crate::data::sensitive::MAX_GROUPS;
use crate::data::split::MAX_LEVELS;
use crate::diagnostic::{Result, bail, message};
use crate::lfr::LfrSettings;
use crate::lfr::config::settings::MAX_LFR_PARAMETERS;
use crate::lfr::objective::{Evaluation, Objective};
use crate::metric::params::MAX_RANK;
use crate::problem::comparisons::{Loss, LossSums, MAX_ITEM_CELLS, Rule, Weighting, Workload};
use crate::problem::lfr::{Query, RowPass};
use crate::problem::variant::MetricLoss;
use crate::run::RunOptions;

/// A result further than this from the reference is not worth timing.
const TOLERANCE: f64 = 1e-3;
/// Multiply-adds that the reference gets through in about a second.
const REFERENCE_BUDGET: usize = 150_000_000;
const MAX_COUNT: usize = 1 << 30;

/// The shape of a synthetic problem.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "model", rename_all = "lowercase")]
pub enum Case {
    Lfr {
        rows: usize,
        numeric: usize,
        levels: Vec<usize>,
        prototypes: usize,
        groups: usize,
    },
    /// Without a rank, the metric is diagonal.
    Metric {
        triplets: usize,
        items: usize,
        features: usize,
        rank: Option<usize>,
        loss: MetricLoss,
    },
}

/// What one evaluation asks of a GPU, counted from its recorded dispatches. Empty for a CPU.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Traffic {
    pub dispatches: Option<usize>,
    /// Bytes of device memory read and written.
    pub global_bytes: Option<u64>,
    /// The size of the rows, or of the comparisons and items, as the device holds them.
    pub data_bytes: Option<usize>,
    pub kernels: Vec<KernelRate>,
}

/// One GPU kernel's part of an evaluation, by the device's timestamps.
#[derive(Clone, Debug, Serialize)]
pub struct KernelRate {
    pub name: &'static str,
    pub ms: f64,
    pub gflops: f64,
    pub gigabytes_per_second: f64,
}

/// A problem on a backend.
pub trait Evaluator {
    /// The value and the gradient.
    fn evaluate(&mut self) -> Result<(f64, &[f64])>;

    /// The weight of each hard code and of the positive decisions, if the problem has any.
    fn count(&mut self) -> Result<Vec<f64>> {
        Ok(Vec::new())
    }

    /// Since the last call. The first call starts the count.
    fn traffic(&mut self) -> Traffic;
}

fn traffic(profile: Option<GpuProfile>) -> Traffic {
    let rate = |time: KernelTime| KernelRate {
        name: time.name,
        ms: 1e3 * time.seconds,
        gflops: time.cost.flops / time.seconds / 1e9,
        gigabytes_per_second: time.cost.bytes / time.seconds / 1e9,
    };
    profile.map_or_else(Traffic::default, |profile| Traffic {
        dispatches: Some(profile.dispatches),
        global_bytes: Some(profile.global_bytes.round() as u64),
        data_bytes: Some(profile.data_bytes),
        kernels: profile.kernels.into_iter().map(rate).collect(),
    })
}

struct LfrEvaluator<'a> {
    objective: Objective<'a>,
    queries: [Query; 1],
    evaluations: [Evaluation; 1],
}

impl Evaluator for LfrEvaluator<'_> {
    fn evaluate(&mut self) -> Result<(f64, &[f64])> {
        self.objective.evaluate(&mut self.queries, &mut self.evaluations)?;
        Ok((self.evaluations[0].value(), &self.queries[0].gradient))
    }

    fn count(&mut self) -> Result<Vec<f64>> {
        self.objective.rows.pass(RowPass::Count, &mut self.queries)?;
        let strata = self.queries[0].totals.strata.iter();
        let counts = strata.flat_map(|counts| counts.memberships.iter().chain([&counts.decision]));
        Ok(counts.copied().collect())
    }

    fn traffic(&mut self) -> Traffic {
        traffic(self.objective.rows.profile())
    }
}

struct MetricEvaluator<'a> {
    passes: Box<dyn ComparisonBackend + 'a>,
    weighting: Weighting<'a>,
    rule: Rule,
    sums: LossSums,
}

impl Evaluator for MetricEvaluator<'_> {
    fn evaluate(&mut self) -> Result<(f64, &[f64])> {
        let Self { passes, weighting, rule, sums } = self;
        passes.compare(*weighting, *rule, sums)?;
        let is_hinge = matches!(rule.loss, Loss::Hinge { .. });
        Ok((if is_hinge { sums.weighted - 0.5 * sums.moved } else { sums.loss }, &sums.gradient))
    }

    fn traffic(&mut self) -> Traffic {
        traffic(self.passes.profile())
    }
}

fn lfr_settings(prototypes: usize) -> LfrSettings {
    LfrSettings { prototypes, ..LfrSettings::default() }
}

impl Case {
    fn check(&self) -> Result<()> {
        match *self {
            Self::Lfr { rows, numeric, ref levels, prototypes, groups } => {
                within(message!([groups]), groups, 2, MAX_GROUPS)?;
                lfr_settings(prototypes).validate()?;
                let fewest_numeric = usize::from(levels.is_empty());
                within(message!([numeric]), numeric, fewest_numeric, MAX_DENSE_FEATURES)?;
                for &levels in levels {
                    within(message!([levels]), levels, 1, MAX_LEVELS)?;
                }
                let most_rows = MAX_COUNT.min(4 * MAX_COUNT / (numeric + levels.len() / 2 + 1));
                within(message!([rows]), rows, groups, most_rows)?;
                let parameters = prototypes * (numeric + levels.iter().sum::<usize>());
                within("prototypes × features".into(), parameters, 1, MAX_LFR_PARAMETERS)
            }
            Self::Metric { triplets, items, features, rank, .. } => {
                within(message!([triplets]), triplets, 1, MAX_COUNT / 2)?;
                within(message!([features]), features, 1, MAX_DENSE_FEATURES)?;
                within(message!([items]), items, 3, MAX_ITEM_CELLS / features)?;
                within(message!([rank]), rank.unwrap_or(1), 1, features.min(MAX_RANK))
            }
        }
    }

    /// The rows or triplets, and what each costs the reference.
    fn size(&self) -> (usize, usize) {
        match *self {
            Self::Lfr { rows, numeric, ref levels, prototypes, .. } => {
                (rows, 3 * prototypes * (numeric + levels.iter().sum::<usize>()))
            }
            Self::Metric { triplets, features, rank, .. } => {
                (triplets, features * (8 + 2 * rank.unwrap_or(0)))
            }
        }
    }

    /// Sets the problem up with `count` rows or triplets, and hands it to `work`.
    fn on<T>(
        &self,
        backend: &Backend,
        count: usize,
        work: impl FnOnce(&mut dyn Evaluator) -> Result<T>,
    ) -> Result<T> {
        match *self {
            Self::Lfr { numeric, ref levels, prototypes, groups, .. } => {
                let shape = Shape { dense: numeric, levels: levels.clone() };
                let table = SyntheticTable::new(count, shape, groups, 0);
                let (data, settings) = (table.data(), lfr_settings(prototypes));
                work(&mut LfrEvaluator {
                    queries: [problems::query(&data, settings, 0)],
                    objective: Objective::new(backend, &data, None)?,
                    evaluations: [Evaluation::new(settings, 0.1)],
                })
            }
            Self::Metric { items, features, rank, loss, .. } => {
                let shape = Shape { dense: features, levels: Vec::new() };
                let data = problems::triplets(items, shape, count, 0);
                let smooth = |loss| Rule { loss, margin: 0.0, cutoff: None };
                let rule = match loss {
                    MetricLoss::Hinge => Rule::hinge(1.0),
                    MetricLoss::Logistic => smooth(Loss::Logistic),
                    MetricLoss::TSte => smooth(Loss::Student { freedom: 1.0 }),
                };
                let workload = match rank {
                    Some(rank) => Workload::Projection { rank },
                    None => Workload::Diagonal { newton: false },
                };
                work(&mut MetricEvaluator {
                    passes: backend.comparisons(&data, workload)?,
                    weighting: problems::weighting(&problems::metric(&data, rank, 0), rank),
                    rule,
                    sums: LossSums::default(),
                })
            }
        }
    }

    /// Hands `work` the whole problem on the device of `run`, on one of its threads.
    pub fn with_evaluator<T: Send>(
        &self,
        run: &RunOptions,
        work: impl FnOnce(&mut dyn Evaluator, DeviceInfo) -> Result<T> + Send,
    ) -> Result<T> {
        self.check()?;
        run.install(|| {
            let backend = Backend::named(&run.placement)?;
            self.on(&backend, self.size().0, |problem| work(problem, backend.info()))
        })
    }

    /// Whether the reference can do the whole problem in about a second.
    pub fn suits_the_reference(&self) -> bool {
        self.size().0.saturating_mul(self.size().1) <= REFERENCE_BUDGET
    }

    /// Fails unless the device of `run` agrees with the reference. Returns the larger of the value's
    /// and the gradient's relative error, and the rows or triplets that it was measured on.
    pub fn verify(&self, run: &RunOptions) -> Result<(f64, usize)> {
        self.check()?;
        run.install(|| {
            let (count, reference_cost) = self.size();
            let verified_on = count.min((REFERENCE_BUDGET / reference_cost).max(300));
            let once = |backend: &Backend| {
                self.on(backend, verified_on, |problem| {
                    let counts = problem.count()?;
                    problem.evaluate().map(|(value, g)| (value, g.to_vec(), counts))
                })
            };
            let backend = Backend::named(&run.placement)?;
            let (value, gradient, counts) = once(&backend)?;
            let reference = Placement { device: Device::Reference, ..Default::default() };
            let (true_value, true_gradient, true_counts) = once(&Backend::named(&reference)?)?;
            let value_error = relative_error(&[value], &[true_value]);
            let errors = [value_error, relative_error(&gradient, &true_gradient)];
            // A row that is as near to two prototypes as f32 can tell may go to either.
            let moved: f64 = counts.iter().zip(&true_counts).map(|(a, b)| (a - b).abs()).sum();
            let counts_agree = moved <= 4.0 + TOLERANCE * verified_on as f64;
            if !(counts_agree && errors.iter().all(|&error| error <= TOLERANCE)) {
                bail!(Device, (backend.info().name) " disagrees with the reference by {errors:?}, "
                    "and in counts by {moved}");
            }
            Ok((errors[0].max(errors[1]), verified_on))
        })
    }
}

/// The f32 multiply-add rate of the CPU threads of `run`, in GFLOP/s.
pub fn peak_gflops(run: &RunOptions) -> Result<f64> {
    run.install(|| Ok(crate::backend::cpu::peak::flops() / 1e9))
}
