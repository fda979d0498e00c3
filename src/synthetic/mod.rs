//! Seeded problems of any shape on any backend, checked against the reference. The backends are
//! private, so this is how `fairmetric bench` and the criterion benchmarks reach them. It is outside
//! the stable API.

#![allow(missing_docs)]

pub(crate) mod problems;

use serde::Serialize;

use self::problems::{SyntheticTable, relative_error};
use crate::backend::gpu::{KernelTime, Profile};
use crate::backend::{Backend, Device, DeviceInfo, Placement};
use crate::data::Shape;
use crate::data::encoder::MAX_DENSE_FEATURES;
use crate::data::sensitive::MAX_GROUPS;
use crate::data::split::MAX_LEVELS;
use crate::diagnostic::{Diagnostic, message};
use crate::lfr::LfrSettings;
use crate::lfr::objective::{Evaluation, Objective};
use crate::lfr::settings::MAX_LFR_PARAMETERS;
use crate::metric::params::MAX_RANK;
use crate::metric::program::Program;
use crate::problem::comparisons::MAX_ITEM_CELLS;
use crate::problem::comparisons::{Loss, LossSums, Rule};
use crate::problem::lfr::{Query, RowPass};
use crate::problem::variant::{MetricKind, Mode, choice};
use crate::run::{RunOptions, Solver, require};
use crate::{Error, Result};

/// A result further than this from the reference is not worth timing.
const TOLERANCE: f64 = 1e-3;
/// Multiply-adds that the reference gets through in about a second.
const REFERENCE_BUDGET: usize = 150_000_000;
const MAX_COUNT: usize = 1 << 30;

choice! {
    /// The loss of a synthetic metric problem.
    CaseLoss {
        /// max(u, 0)
        #[default]
        Hinge = "hinge",
        /// ln(1 + exp(u))
        Logistic = "logistic",
        /// The logistic of a difference of ln(1 + distance)
        TSte = "t-ste",
    }
}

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
        loss: CaseLoss,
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

/// One GPU kernel's share of an evaluation, by the device's timestamps.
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

fn traffic(profile: Option<Profile>) -> Traffic {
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

struct LfrEvaluator<'a>(Objective<'a>, [Query; 1], [Evaluation; 1]);

impl Evaluator for LfrEvaluator<'_> {
    fn evaluate(&mut self) -> Result<(f64, &[f64])> {
        let Self(objective, query, score) = self;
        objective.evaluate(query, score)?;
        Ok((score[0].value(), &query[0].gradient))
    }

    fn count(&mut self) -> Result<Vec<f64>> {
        self.0.rows.pass(RowPass::Count, &mut self.1)?;
        let strata = self.1[0].totals.strata.iter();
        Ok(strata
            .flat_map(|counts| counts.memberships.iter().chain([&counts.decision]))
            .copied()
            .collect())
    }

    fn traffic(&mut self) -> Traffic {
        traffic(self.0.rows.profile())
    }
}

struct MetricEvaluator<'a>(
    Box<dyn crate::backend::ComparisonBackend + 'a>,
    (Program, Rule),
    Vec<f64>,
    LossSums,
);

impl Evaluator for MetricEvaluator<'_> {
    fn evaluate(&mut self) -> Result<(f64, &[f64])> {
        let Self(backend, (program, rule), parameters, sums) = self;
        backend.compare(program.weighting(parameters), *rule, sums)?;
        let is_hinge = matches!(rule.loss, Loss::Hinge { .. });
        Ok((if is_hinge { sums.weighted - 0.5 * sums.moved } else { sums.loss }, &sums.gradient))
    }

    fn traffic(&mut self) -> Traffic {
        traffic(self.0.profile())
    }
}

impl Case {
    fn check(&self) -> Result<()> {
        let within = |setting: Diagnostic, value: usize, low: usize, high: usize| {
            require(
                (low..=high).contains(&value),
                setting,
                &format!("from {low} to the limit of {high}"),
                value,
            )
        };
        match *self {
            Self::Lfr { rows, numeric, ref levels, prototypes, groups } => {
                within(message!([groups]), groups, 2, MAX_GROUPS)?;
                LfrSettings { prototypes, ..LfrSettings::defaults(Mode::Soft, false) }
                    .validate()?;
                within(
                    message!([numeric]),
                    numeric,
                    usize::from(levels.is_empty()),
                    MAX_DENSE_FEATURES,
                )?;
                levels
                    .iter()
                    .try_for_each(|&levels| within(message!([levels]), levels, 1, MAX_LEVELS))?;
                within(
                    message!([rows]),
                    rows,
                    groups,
                    MAX_COUNT.min(4 * MAX_COUNT / (numeric + levels.len() / 2 + 1)),
                )?;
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
                let table = SyntheticTable::new(
                    count,
                    Shape { dense: numeric, levels: levels.clone() },
                    groups,
                    0,
                );
                let (data, settings) = (
                    table.data(),
                    LfrSettings { prototypes, ..LfrSettings::defaults(Mode::Soft, false) },
                );
                let query = problems::query(&data, settings, 0);
                let objective = Objective::new(backend, &data, None)?;
                work(&mut LfrEvaluator(objective, [query], [Evaluation::new(settings, 0.1)]))
            }
            Self::Metric { items, features, rank, loss, .. } => {
                let data = problems::triplets(
                    items,
                    Shape { dense: features, levels: Vec::new() },
                    count,
                    0,
                );
                let kind = if rank.is_some() { MetricKind::LowRank } else { MetricKind::Diagonal };
                let rule = match loss {
                    CaseLoss::Hinge => Rule::hinge(1.0),
                    CaseLoss::Logistic => Rule { loss: Loss::Logistic, margin: 0.0, cutoff: None },
                    CaseLoss::TSte => {
                        Rule { loss: Loss::Student { freedom: 1.0 }, margin: 0.0, cutoff: None }
                    }
                };
                let program = Program {
                    kind,
                    features,
                    rank: rank.unwrap_or(features),
                    cost: 1.0,
                    ..Program::default()
                };
                let passes = backend.comparisons(&data, program.workload(Solver::Lbfgs))?;
                work(&mut MetricEvaluator(
                    passes,
                    (program, rule),
                    problems::metric(&data, rank, 0),
                    LossSums::default(),
                ))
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
            let got = once(&backend)?;
            let expected = once(&Backend::named(&Placement {
                device: Device::Reference,
                ..Default::default()
            })?)?;
            let errors =
                [relative_error(&[got.0], &[expected.0]), relative_error(&got.1, &expected.1)];
            // A row that is as near to two prototypes as f32 can tell may go to either.
            let moved: f64 = got.2.iter().zip(&expected.2).map(|(a, b)| (a - b).abs()).sum();
            let counts_agree = moved <= 4.0 + TOLERANCE * verified_on as f64;
            if !(counts_agree && errors.iter().all(|&error| error <= TOLERANCE)) {
                let name = backend.info().name;
                return Err(Error::device(format!(
                    "{name} disagrees with the reference by {errors:?}, and in counts by {moved}"
                )));
            }
            Ok((errors[0].max(errors[1]), verified_on))
        })
    }
}

/// The f32 multiply-add rate of the CPU threads of `run`, in GFLOP/s.
pub fn peak_gflops(run: &RunOptions) -> Result<f64> {
    run.install(|| Ok(crate::backend::cpu::peak::flops() / 1e9))
}
