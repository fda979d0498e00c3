//! Starts and polishes a code, and if it stays beyond the limits, tries again with fewer codes.

use std::ops::Range;
use std::time::Instant;

use ndarray::{Array1, Array2, Axis, s};

use super::code::{Code, width_at};
use super::goal::{Goal, Observed};
use super::limits::Excesses;
use super::passes::CodePasses;
use super::polish::{CountedCode, Polish};
use super::slack::Aim;
use super::{finish, start};
use crate::backend::{Backend, Effort, time_of};
use crate::diagnostic::{Result, bail};
use crate::lfr::config::settings::MAX_CONSTRAINED_PROTOTYPES;
use crate::lfr::guide::{Fitted, Guided};
use crate::lfr::training_set::all_rows::FeatureSet;
use crate::lfr::{
    LfrConfig, LfrModel, LfrParameters, LfrSettings, Method, Trained, TrainingSet, Weighted,
    weighted,
};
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

pub(crate) struct CodeSearch<'a> {
    pub(super) set: &'a TrainingSet<'a>,
    pub(super) config: &'a LfrConfig,
    pub(super) observed: Observed<'a>,
    pub(super) guided: Option<&'a Fitted>,
    /// Whether the guide ran out of time.
    pub(super) was_hurried: bool,
    /// If it has been chosen already.
    pub(super) backend: Option<&'a Backend>,
    pub(super) deadline: Option<Instant>,
    pub(super) progress: Range<f64>,
}

/// A search's result.
pub(super) struct Found {
    pub trained: Trained,
    /// As a share of the cost of one code for everyone.
    pub cost: f64,
    /// That of its start, which was even only by the guide's probabilities.
    pub start_cost: f64,
    /// Whether it is within all that the user asked for.
    pub is_acceptable: bool,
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
    pub(super) fn fewest_codes(&self, settings: LfrSettings) -> usize {
        let is_open = settings.method.chooses_prototypes();
        let most = if is_open { MAX_CONSTRAINED_PROTOTYPES } else { settings.prototypes };
        if self.has_one_try() { most } else { self.observed.data.roles.classes.clamp(2, most) }
    }

    /// The best code for an aim. It starts with the settings' number of codes.
    pub(super) fn run(&self, settings: LfrSettings, aim: Aim) -> Result<Found> {
        let (set, data) = (self.set, self.observed.crossed);
        let table = self.has_table(settings).then_some(data.source);
        let probabilities = self.guided.map(|fitted| &fitted.probabilities);
        let source = |probabilities| Guided { probabilities, table };
        let sources = match probabilities {
            Some([saved, out_of_fold]) => vec![source(Some(saved)), source(Some(out_of_fold))],
            None => vec![source(None)],
        };
        let estimates: Vec<_> =
            sources.iter().map(|s| LfrData::new(s, &data.rows, data.roles)).collect();
        // Each boundary must be even by itself, so fewer are easier. Two codes get further tries.
        let fewer = |&codes: &usize| (codes > 2).then_some((3 * codes / 4).max(2));
        let sizes = std::iter::successors(Some(settings.prototypes), fewer).chain([2, 2]);
        let tries = if self.has_one_try() { 1 } else { usize::MAX };
        let (mut backend, mut kept) = (self.backend.cloned(), None::<Attempt>);
        for (index, prototypes) in sizes.take(tries).enumerate() {
            // An aim alone is not worth a label that can no longer be predicted.
            let will_do = kept.as_ref().is_some_and(|kept| kept.best.rank.faults.is_acceptable());
            let loses_labels = prototypes < self.fewest_codes(settings);
            if will_do && loses_labels && !matches!(aim, Aim::Training(_)) {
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
        let (cost, start_cost) = (best.cost, curve[0]);
        model.history.loss_curve = curve;
        let scores = best.scores.select(Axis(0), &order);
        if scores.ncols() > 1 {
            let first = usize::from(!settings.multiclass);
            let scores = scores.slice(s![.., first..]).as_standard_layout().into_owned();
            model.parameters = model.parameters.with_scores(scores);
        }
        let (terms, tally, out_of_fold) = finish::finish(set, &mut model, probabilities)?;
        let trained = Trained {
            model,
            backend: backend.expect("the first attempt chose it"),
            terms,
            tally,
            out_of_fold,
            iterations,
            evaluations,
            limits: None,
            optimism: 0.0,
        };
        Ok(Found { trained, cost, start_cost, is_acceptable: best.rank.faults.is_acceptable() })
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
        let should_stop = || self.config.run.interrupted() || is_past(self.deadline);
        let (mut code, multipliers) = match self.guided {
            Some(fitted) => start::start(goal, &fitted.probabilities[1], should_stop),
            None => (self.penalised_start(goal, backend)?, Vec::new()),
        };
        self.sharpen(goal.settings, &mut code, 0.0);
        let backend = match backend {
            Some(backend) => backend,
            empty => empty.insert(self.choose_backend(estimates, &code)?),
        };
        let (set, packing) = (self.set, code.packing());
        let (guide, centre) = (self.guided.map(|fitted| &*fitted.guide), &estimates[0].mean);
        let features = FeatureSet { guide, with_table: self.has_table(goal.settings), centre };
        let metered =
            |passes, rows| CodePasses::new(set.meter.watch(passes, rows), self.observed, packing);
        backend.retrying(|backend| {
            let all_rows =
                set.nested.map(|_| metered(set.all_rows.passes(backend, features), set.count()));
            let mut sample = Vec::new();
            for data in estimates {
                sample.push(metered(backend.lfr(data)?, data.rows.len()));
            }
            let polish = Polish::new(goal, sample, all_rows, centre, &code, &multipliers);
            self.polish(polish, goal.settings, code.clone())
        })
    }

    /// Plain prototypes start where the usual penalty takes them.
    fn penalised_start(&self, goal: &Goal<'_>, backend: &mut Option<Backend>) -> Result<Code> {
        let settings = goal.settings;
        let own = settings.weighted();
        let usual = Weighted::defaults(Mode::Code, settings.multiclass);
        let method = Method::Weighted(Weighted {
            parity_weight: usual.parity_weight,
            ridge: usual.ridge,
            reconstruction_weight: own.reconstruction_weight.max(usual.reconstruction_weight),
            ..own
        });
        let mut config = self.config.with_settings(LfrSettings { method, ..settings });
        config.checkpoint = None;
        let time = self.deadline.map(|end| end.saturating_duration_since(Instant::now()) / 2);
        let budget = Budget { time, progress: 0.0..self.progress.start };
        let trained = weighted::fit(self.set, &config, backend.take(), budget)?;
        *backend = Some(trained.backend);
        let LfrParameters { prototypes, alpha, .. } = trained.model.parameters;
        Ok(Code { prototypes, alpha, coefficients: Array2::zeros((settings.prototypes, 0)) })
    }

    fn choose_backend(&self, estimates: &[LfrData<'_>], code: &Code) -> Result<Backend> {
        let (data, packing) = (&estimates[0], code.packing());
        let columns = data.shape.columns();
        let per_row = estimates.len() * packing.prototypes * (5 * columns + 48);
        let effort = Effort { work: (data.rows.len() * per_row) as f64, evaluations: 250 };
        Backend::choose(&self.config.run.placement, effort, |backend, thinning| {
            let thinned = data.thinned(thinning);
            let mut estimate = CodePasses::new(backend.lfr(&thinned)?, self.observed, packing);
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
        let best = best.expect("the start was counted");
        Ok(Attempt { settings, best, curve, iterations, evaluations })
    }

    fn check_interrupted(&self) -> Result<()> {
        if self.config.run.interrupted() {
            bail!(Interrupted, "the fit was stopped before it had a model");
        }
        Ok(())
    }

    /// Sets the temperature by how many rows are near a boundary, which needs no scale: enough for a
    /// gradient to see, and fewer as the polish goes on.
    fn sharpen(&self, settings: LfrSettings, code: &mut Code, done: f64) {
        let (model, rows) = (self.model(settings, code), &self.set.data.rows);
        let sample = self.set.few_rows();
        let out_of_fold = self.out_of_fold();
        let leads = self.set.scorer(&model).knowing(out_of_fold).collect(&sample, 2, |row, out| {
            let others = row.memberships.iter().enumerate().filter(|(k, _)| *k != row.code);
            out[0] = (row.memberships[row.code] / others.map(|(_, m)| *m).fold(0.0, f64::max)).ln();
            out[1] = row.code as f64;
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
        let guide = self.guided.map(|fitted| (fitted.guide.clone(), coefficients));
        let plain = LfrParameters::new(prototypes, scores, alpha, self.set.data.mean.clone());
        self.set.model(settings, LfrParameters { guide, ..plain })
    }
}
