//! Starts and polishes a code, and if it stays beyond the limits, tries again with fewer codes.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use ndarray::{Array1, Array2, Axis};

use super::code::{Code, width_at};
use super::goal::{Goal, Observed};
use super::limits::Excesses;
use super::passes::CodePasses;
use super::polish::{CountedCode, Polish};
use super::slack::Aim;
use super::{finish, start};
use crate::backend::{Backend, Effort, time_of};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::lfr::config::LfrConfig;
use crate::lfr::config::settings::{MAX_CONSTRAINED_PROTOTYPES, Method, Weighted};
use crate::lfr::guide::{Guide, Guided, Probabilities};
use crate::lfr::model::LfrParameters;
use crate::lfr::trained::Trained;
use crate::lfr::training_set::TrainingSet;
use crate::lfr::training_set::all_rows::FeatureSet;
use crate::lfr::weighted;
use crate::lfr::{LfrModel, LfrSettings};
use crate::problem::lfr::{LfrData, RowPass};
use crate::problem::variant::Mode;
use crate::run::Budget;

const ROUNDS: usize = 12;
const STEPS: usize = 15;
/// The share of the rows within one logit of a boundary, in the first round and the last. With more,
/// the polish would meet the limits by blurring, which no hard code can do.
const BLURRED: (f64, f64) = (0.03, 0.008);
/// Rows near each boundary.
const FEWEST_BLURRED: f64 = 20.0;
/// A polish that keeps less of what its start gained over one code has lost its way.
const KEPT_GAIN: f64 = 0.75;

pub(super) struct CodeSearch<'a> {
    pub set: &'a TrainingSet<'a>,
    pub config: &'a LfrConfig,
    pub observed: Observed<'a>,
    /// The guide, and the sample's probabilities: as it gives them, and out of fold.
    pub guided: Option<(Arc<Guide>, [Probabilities; 2])>,
    pub deadline: Option<Instant>,
    pub progress: Range<f64>,
}

/// What one start and its polish came to.
struct Attempt {
    settings: LfrSettings,
    best: CountedCode,
    curve: Vec<f64>,
    iterations: usize,
    evaluations: usize,
}

impl Attempt {
    /// Its faults, and then how much it has lost beyond the usual.
    fn faults(&self) -> (Excesses, f64) {
        let kept = (1.0 - self.best.cost) / (1.0 - self.curve[0]).max(1e-9);
        (self.best.rank.faults, (KEPT_GAIN - kept).max(0.0))
    }
}

pub(super) fn is_past(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() >= deadline)
}

impl CodeSearch<'_> {
    /// Plain prototypes that start from another model's keep their number.
    fn has_one_try(&self) -> bool {
        self.guided.is_none() && self.config.init.is_some()
    }

    /// The codes that it takes to predict every label, as far as the settings allow.
    pub fn fewest_codes(&self, settings: LfrSettings) -> usize {
        let most = if settings.method.chooses_prototypes() {
            MAX_CONSTRAINED_PROTOTYPES
        } else {
            settings.prototypes
        };
        if self.has_one_try() { most } else { self.observed.data.roles.classes.clamp(2, most) }
    }

    pub fn has_slack(&self, settings: LfrSettings, aim: Aim, prototypes: usize) -> bool {
        Goal::new(LfrSettings { prototypes, ..settings }, aim, self.observed).has_slack()
    }

    /// The best code for an aim. It starts with the settings' number of codes.
    pub fn run(&self, settings: LfrSettings, aim: Aim) -> Result<Trained> {
        let (set, data) = (self.set, self.observed.data);
        let table = self.has_table(settings).then_some(data.source);
        let sources: Vec<Guided<'_>> = match &self.guided {
            Some((_, estimates)) => estimates
                .iter()
                .map(|estimate| Guided { probabilities: Some(estimate), table })
                .collect(),
            None => vec![Guided { probabilities: None, table }],
        };
        let estimates: Vec<_> =
            sources.iter().map(|s| LfrData::new(s, &data.rows, data.roles)).collect();
        // Each boundary must be even by itself, so fewer are easier. Two codes get further tries.
        let fewer = |&codes: &usize| (codes > 2).then_some((3 * codes / 4).max(2));
        let sizes = std::iter::successors(Some(settings.prototypes), fewer).chain([2, 2]);
        let tries = if self.has_one_try() { 1 } else { usize::MAX };
        let (mut backend, mut kept) = (None, None::<Attempt>);
        for (index, prototypes) in sizes.take(tries).enumerate() {
            // An aim alone is not worth a label that can no longer be predicted.
            let will_do = kept.as_ref().is_some_and(|kept| kept.best.rank.faults.is_acceptable());
            if will_do
                && prototypes < self.fewest_codes(settings)
                && !matches!(aim, Aim::Training(_))
            {
                break;
            }
            let seed = settings.seed.wrapping_add(index as u64);
            let goal = Goal::new(LfrSettings { prototypes, seed, ..settings }, aim, self.observed);
            let attempt = self.attempt(&goal, &estimates, &mut backend)?;
            let is_over = attempt.faults() == Default::default() || is_past(self.deadline);
            if kept.as_ref().is_none_or(|kept| attempt.faults() < kept.faults()) {
                kept = Some(attempt);
            }
            if is_over {
                break;
            }
        }
        let Attempt { settings: own, best, curve, iterations, evaluations } =
            kept.expect("one is made");
        let order = Goal::new(own, aim, self.observed).order(&best.scores);
        let mut model =
            self.model(LfrSettings { seed: settings.seed, ..own }, &best.code.reordered(&order));
        model.history.loss_curve = curve;
        let probabilities = self.guided.as_ref().map(|(_, estimates)| estimates);
        let (terms, tally, out_of_fold) =
            finish::finish(set, &mut model, &best.scores.select(Axis(0), &order), probabilities)?;
        let backend = backend.expect("the first attempt chose it");
        Ok(Trained {
            model,
            backend,
            terms,
            tally,
            out_of_fold,
            iterations,
            evaluations,
            limits: None,
            optimism: 0.0,
        })
    }

    /// Whether the table's own features count.
    fn has_table(&self, settings: LfrSettings) -> bool {
        self.guided.is_none() || settings.weighted().reconstruction_weight > 0.0
    }

    fn attempt(
        &self,
        goal: &Goal<'_>,
        estimates: &[LfrData<'_>],
        backend: &mut Option<Backend>,
    ) -> Result<Attempt> {
        self.check_interrupted()?;
        let (mut code, multipliers) = match &self.guided {
            Some((_, [_, out_of_fold])) => {
                let should_stop = || self.config.run.interrupted() || is_past(self.deadline);
                start::start(goal, out_of_fold, should_stop)
            }
            None => (self.penalised_start(goal.settings, backend)?, Vec::new()),
        };
        self.sharpen(goal.settings, &mut code, 0.0);
        let backend = match backend {
            Some(backend) => backend,
            empty => empty.insert(self.choose_backend(estimates, &code)?),
        };
        let (set @ TrainingSet { meter, .. }, packing) = (self.set, code.packing());
        let (guide, centre) = (self.guided.as_ref().map(|(guide, _)| &**guide), &estimates[0].mean);
        let features = FeatureSet { guide, with_table: self.has_table(goal.settings), centre };
        backend.retrying(|backend| {
            let estimate =
                |passes, rows| CodePasses::new(meter.watch(passes, rows), &estimates[0], packing);
            let all_rows =
                set.nested.map(|_| estimate(set.all_rows.passes(backend, features), set.count()));
            let sample =
                estimates.iter().map(|data| Ok(estimate(backend.lfr(data)?, data.rows.len())));
            let polish = Polish::new(
                goal,
                sample.collect::<Result<_>>()?,
                all_rows,
                centre,
                &code,
                &multipliers,
            );
            self.polish(polish, goal.settings, code.clone())
        })
    }

    /// Plain prototypes start where the usual penalty takes them.
    fn penalised_start(
        &self,
        settings: LfrSettings,
        backend: &mut Option<Backend>,
    ) -> Result<Code> {
        let (own, usual) =
            (settings.weighted(), Weighted::defaults(Mode::Code, settings.multiclass));
        let method = Method::Weighted(Weighted {
            parity_weight: usual.parity_weight,
            ridge: usual.ridge,
            reconstruction_weight: own.reconstruction_weight.max(usual.reconstruction_weight),
            ..own
        });
        let config = LfrConfig {
            checkpoint: None,
            ..self.config.with_settings(LfrSettings { method, ..settings })
        };
        let time = self.deadline.map(|end| end.saturating_duration_since(Instant::now()) / 2);
        let budget = Budget { time, progress: 0.0..self.progress.start };
        let trained = weighted::fit(self.set, &config, backend.take(), budget)?;
        *backend = Some(trained.backend);
        let LfrParameters { prototypes, alpha, .. } = trained.model.parameters;
        Ok(Code { prototypes, alpha, coefficients: Array2::zeros((settings.prototypes, 0)) })
    }

    fn choose_backend(&self, estimates: &[LfrData<'_>], code: &Code) -> Result<Backend> {
        let (data, packing) = (&estimates[0], code.packing());
        let columns = data.shape.dense + data.shape.levels.len();
        let per_row = estimates.len() * packing.prototypes * (5 * columns + 48);
        let effort = Effort { work: (data.rows.len() * per_row) as f64, evaluations: 250 };
        Backend::choose(&self.config.run.placement, effort, |backend, thinning| {
            let thinned = data.thinned(thinning);
            let mut estimate = CodePasses::new(backend.lfr(&thinned)?, data, packing);
            let passes = || {
                let shares = estimate.shares(RowPass::Forward, code)?;
                estimate.backward(&shares, 0.0).map(drop)
            };
            Ok(time_of(passes)?.mul_f64((thinning * estimates.len()) as f64))
        })
    }

    /// Takes the usual rounds, and up to twice as many more while no code has met the limits.
    fn polish(&self, mut polish: Polish<'_>, settings: LfrSettings, code: Code) -> Result<Attempt> {
        let run = &self.config.run;
        let steps = run.max_iter.map_or(STEPS, |total| total.div_ceil(ROUNDS).min(STEPS));
        let mut current = polish.count(code)?;
        let mut curve = vec![current.cost];
        for round in 1..=3 * ROUNDS {
            self.check_interrupted()?;
            let is_met =
                polish.best.as_ref().is_some_and(|best| best.rank.faults == Excesses::default());
            let left = run.max_iter.map_or(usize::MAX, |most| most - polish.iterations);
            if (round > ROUNDS && is_met) || left == 0 || is_past(self.deadline) {
                break;
            }
            current = polish.round(current, steps.min(left), run)?;
            let done = (round as f64 / ROUNDS as f64).min(1.0);
            self.sharpen(settings, &mut current.code, done);
            curve.push(current.cost);
            let Range { start, end } = self.progress;
            run.report(start + done * (end - start), current.cost);
        }
        let Polish { best, iterations, evaluations, .. } = polish;
        Ok(Attempt {
            settings,
            best: best.expect("the start was counted"),
            curve,
            iterations,
            evaluations,
        })
    }

    fn check_interrupted(&self) -> Result<()> {
        let message = "the fit was stopped before it had a model";
        match self.config.run.interrupted() {
            true => Err(Error::new(ErrorKind::Interrupted, message)),
            false => Ok(()),
        }
    }

    /// Sets the temperature by how many rows are near a boundary, which needs no scale: enough for a
    /// gradient to see, and fewer as the polish goes on.
    fn sharpen(&self, settings: LfrSettings, code: &mut Code, done: f64) {
        let (model, rows) = (self.model(settings, code), &self.set.data.rows);
        let sample: Vec<u32> = rows.iter().copied().step_by(rows.len().div_ceil(4096)).collect();
        let probabilities = self.guided.as_ref().map(|(_, estimates)| &estimates[1]);
        let leads =
            self.set.scorer(&model).knowing(probabilities).collect(&sample, 2, |row, out| {
                out[1] = row.code as f64;
                let others = row.memberships.iter().enumerate().filter(|(k, _)| *k != row.code);
                out[0] =
                    (row.memberships[row.code] / others.map(|(_, m)| *m).fold(0.0, f64::max)).ln();
            });
        let (first, last) = BLURRED;
        let boundaries = (settings.prototypes - 1) as f64;
        let blurred = first * (last / first).powf(done) * boundaries.sqrt();
        let blurred = blurred.max(FEWEST_BLURRED * boundaries / rows.len() as f64).min(0.3);
        let mut shares = Array1::zeros(settings.prototypes);
        leads.column(1).for_each(|&code| shares[code as usize] += 1.0 / sample.len() as f64);
        let width = width_at(leads.column(0).to_vec(), blurred, shares);
        // Many equal rows on one boundary would otherwise freeze all the others.
        let most = if done == 0.0 { 100.0 } else { 2.0 };
        code.sharpen((1.0 / width).clamp(0.1, most));
    }

    fn model(&self, settings: LfrSettings, code: &Code) -> LfrModel {
        let Code { prototypes, alpha, coefficients } = code.clone();
        let scores = Array2::from_elem((settings.prototypes, 1), 0.5);
        let guide = self.guided.as_ref().map(|(guide, _)| (guide.clone(), coefficients));
        let plain = LfrParameters::new(prototypes, scores, alpha, self.set.data.mean.clone());
        self.set.model(settings, LfrParameters { guide, ..plain })
    }
}
