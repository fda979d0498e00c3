//! Chooses a metric's form and cost by cross-validation.
//!
//! Each form is fitted along a path of costs until it stops improving. The search starts from a few
//! forms and then climbs: it tries the best one under the other losses and at the next ranks. What
//! it finds must beat the untouched distance.

use serde::Serialize;

use super::folds::{FoldModels, FoldSolvers, Folds};
use super::margin::Margin;
use crate::backend::{Backend, Device};
use crate::data::Scale;
use crate::diagnostic::{Notices, Result, bail, message};
use crate::metric::config::MetricConfig;
use crate::metric::program::{MetricForm, Program, UNTOUCHED_COST};
use crate::metric::solve::problem::MetricProblem;
use crate::metric::solve::start;
use crate::metric::training_set::MetricTrainingSet;
use crate::problem::comparisons::{Comparisons, Weighting};
use crate::problem::variant::{MetricKind, MetricLoss, Prior};
use crate::run::Solver;

const RANKS: [usize; 14] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128];
const LOSSES: [MetricLoss; 3] = [MetricLoss::Logistic, MetricLoss::TSte, MetricLoss::Hinge];
/// The share of the Brier score by which a trial must beat another to be worth following.
const CLEARLY: f64 = 0.003;
/// Columns stay as given under the prior unless standardising them gains this share.
const WORTH_SCALING: f64 = 0.05;
/// The multiply-adds after which a search tries no further form, or if that is more, so many passes
/// over all the comparisons.
const MOST_WORK: (f64, f64) = (2e12, 20.0);
/// The share of a time limit that the search may take.
const TIME_SHARE: f64 = 0.7;

/// One setting that a fit tried, and how well it predicted what its fits left out.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MetricTrial {
    /// The form of the metric.
    pub kind: MetricKind,
    /// Its dimensions.
    pub rank: usize,
    /// The loss.
    pub loss: MetricLoss,
    /// The prior.
    pub prior: Prior,
    /// How numeric columns were scaled; `None` without a table.
    pub scale: Option<Scale>,
    /// C.
    pub cost: f64,
    /// The share of left-out answers that it predicts, or of labels by the nearest neighbour.
    pub accuracy: f64,
    /// The mean squared error of its probabilities for those. The lowest wins, but not by under 0.3%.
    pub brier_score: f64,
    /// Whether this is the untouched distance, which is the prior at a cost of next to nothing.
    pub untouched: bool,
    /// Whether the model has this setting.
    pub chosen: bool,
}

/// The settings of the main fit, and what the search that chose them leaves for it.
#[derive(Default)]
pub(crate) struct ChosenSettings {
    /// The place of its encoding among those on offer.
    pub encoding: usize,
    pub program: Program,
    pub validated: Option<(Folds, FoldModels)>,
    pub trials: Vec<MetricTrial>,
}

/// A form at each cost that was tried.
struct CostPath {
    encoding: usize,
    best: FoldModels,
    trials: Vec<MetricTrial>,
}

struct Climb<'a> {
    config: &'a MetricConfig<'a>,
    /// This and `folds` have one for each encoding.
    sets: &'a [MetricTrainingSet<'a>],
    folds: &'a [Folds],
    backend: &'a Backend,
}

/// `None` if there are no folds or no setting gives a metric. `sets` are under the usual scale and, if
/// that is open, as given. They may be samples of a `total` of so many comparisons.
pub(crate) fn search(
    sets: &[MetricTrainingSet<'_>],
    total: usize,
    notices: &mut Notices,
) -> Result<Option<ChosenSettings>> {
    let config = sets[0].config;
    let MetricConfig { run, started, .. } = *config;
    let forms = first_forms(&sets[0])?;
    let programs = forms.iter().map(|&form| sets[0].program(form, config.cost));
    let program = programs.max_by_key(|program| program.len()).expect("there is a form");
    let folds: Option<Vec<_>> = sets.iter().map(|set| Folds::new(set, program)).collect();
    let Some(mut folds) = folds else { return Ok(None) };
    let most_work = MOST_WORK.0.max(MOST_WORK.1 * (12 * total * program.features) as f64);
    let (data, solver) = (folds[0].first(), Solver::Lbfgs);
    let mut backend = MetricProblem { data, program, solver, run, started }.choose_backend()?;
    let (mut paths, best) = backend.retrying(|backend| {
        Climb { config, sets, folds: &folds, backend }.run(forms.clone(), most_work)
    })?;
    notices.merge(backend.notices);
    let is_late = config.must_stop(TIME_SHARE);
    if run.interrupted() {
        bail!(Interrupted, "the search for settings did not finish, so there is no model yet");
    } else if is_late && paths.iter().all(|path| path.best.program.is_untouched()) {
        bail!(Missed, "the time ran out before any setting had been tried; raise "[max_time]);
    } else if paths.is_empty() {
        return Ok(None);
    } else if is_late {
        notices.warn(message!("the search for settings ran out of time before it had tried all "
            "of them; raise " [max_time]));
    }
    let program = paths[best].best.program;
    paths[best].trials.iter_mut().for_each(|trial| trial.chosen = trial.cost == program.cost);
    let trials = paths.iter().flat_map(|path| path.trials.clone()).collect();
    let CostPath { encoding, best, .. } = paths.swap_remove(best);
    let validated = Some((folds.swap_remove(encoding), best));
    Ok(Some(ChosenSettings { encoding, program, validated, trials }))
}

/// Where the search starts. If no form is allowed, the error says why the first is not.
pub(crate) fn first_forms(set: &MetricTrainingSet<'_>) -> Result<Vec<MetricForm>> {
    let config = set.config;
    let priors = match (config.prior, config.table) {
        (Some(prior), _) => vec![prior],
        (None, Some(_)) => vec![Prior::Identity, Prior::None],
        (None, None) => vec![Prior::None],
    };
    let (features, mut forms) = (set.features(), Vec::new());
    for prior in priors {
        let usual = MetricForm { loss: first_loss(config), ..config.form(prior, features) };
        let of = |kind, rank: usize| MetricForm { kind, rank: rank.min(features), ..usual };
        let (diagonal, full) = (of(MetricKind::Diagonal, features), of(MetricKind::Full, features));
        let (rank_2, rank_8) = (of(MetricKind::LowRank, 2), of(MetricKind::LowRank, 8));
        match (config.kind, config.rank, prior) {
            (_, Some(_), _) | (None, None, Prior::Identity) => forms.push(usual),
            (Some(MetricKind::Diagonal | MetricKind::Full), ..) => forms.push(usual),
            (None, None, _) if config.table.is_some() => forms.extend([diagonal, full, rank_8]),
            _ => {
                // In few dimensions the logistic loss has poor local minima that t-STE's lacks.
                let loss = config.loss.unwrap_or(MetricLoss::TSte);
                forms.extend([MetricForm { loss, ..rank_2 }, rank_2, rank_8]);
            }
        }
    }
    forms.dedup();
    let first = config.solver(forms[0], set.has_pairs);
    forms.retain(|&form| config.solver(form, set.has_pairs).is_ok());
    if forms.is_empty() {
        first?;
    }
    Ok(forms)
}

fn first_loss(config: &MetricConfig<'_>) -> MetricLoss {
    let usual = if config.run.solver == Solver::Newton { MetricLoss::Hinge } else { LOSSES[0] };
    config.loss.unwrap_or(usual)
}

impl Climb<'_> {
    /// Every path that was tried, and the place of the best.
    fn run(&self, mut forms: Vec<MetricForm>, most_work: f64) -> Result<(Vec<CostPath>, usize)> {
        let prior_encoding = self.prior_encoding()?;
        let (mut paths, mut best, mut work) = (Vec::<CostPath>::new(), 0, 0.0);
        let mut tried = Vec::new();
        // Large fits keep all threads or a device busy one at a time, and would not all fit in memory.
        let together = self.folds[0].len() > 1 && self.backend.info().backend != Device::Gpu;
        while !forms.is_empty() && !self.config.must_stop(TIME_SHARE) && work < most_work {
            let is_first = paths.is_empty();
            for forms in forms.chunks(if together { forms.len() } else { 1 }) {
                if work < most_work {
                    let found: Result<Vec<_>> = self
                        .backend
                        .clock
                        .side_by_side(forms, |&form| self.follow(form, prior_encoding));
                    for (path, more) in found? {
                        paths.extend(path);
                        work += more;
                    }
                }
            }
            let brier = |at: &usize| paths[*at].best.validation.brier;
            let Some(least) = (0..paths.len()).min_by(|a, b| brier(a).total_cmp(&brier(b))) else {
                break;
            };
            if is_first || brier(&least) < (1.0 - CLEARLY) * brier(&best) {
                best = least;
            }
            tried.append(&mut forms);
            forms = self.next_forms(paths[best].best.program.form());
            forms.retain(|form| !tried.contains(form));
            self.config.run.report(1.0 - 0.9_f64.powi(paths.len() as i32), f64::NAN);
        }
        // The columns as given come last.
        for encoding in 0..self.sets.len() {
            let Some(untouched) = self.untouched(encoding)? else { break };
            let is_last = encoding + 1 == self.sets.len();
            let margin = if is_last { Margin::OVER_AS_GIVEN } else { Margin::OVER_STANDARDISED };
            let baseline = &untouched.best.validation.errors;
            if paths.is_empty() || !margin.is_met(&paths[best].best.validation.errors, baseline) {
                best = paths.len();
            }
            paths.push(untouched);
        }
        Ok((paths, best))
    }

    /// The encoding for forms with a prior. The others take the first.
    fn prior_encoding(&self) -> Result<usize> {
        let [standard, as_given] = self.folds else { return Ok(0) };
        let brier = |folds: &Folds| folds.validate_euclidean(self.backend).map(|own| own.brier);
        Ok(usize::from(brier(standard)? >= (1.0 - WORTH_SCALING) * brier(as_given)?))
    }

    /// The forms next to one.
    fn next_forms(&self, form: MetricForm) -> Vec<MetricForm> {
        let (config, set) = (self.config, &self.sets[0]);
        let mut forms =
            LOSSES.map(|loss| MetricForm { loss: config.loss.unwrap_or(loss), ..form }).to_vec();
        if form.kind == MetricKind::LowRank && config.rank.is_none() {
            let place = RANKS.partition_point(|&rank| rank < form.rank);
            let near = RANKS.iter().take(place + 2).skip(place.saturating_sub(1));
            forms.extend(near.map(|&rank| MetricForm { rank: rank.min(set.features()), ..form }));
        }
        forms.dedup();
        forms.retain(|&form| config.solver(form, set.has_pairs).is_ok());
        forms
    }

    /// The Euclidean distance, in the kind that was asked for, unless a lower rank was.
    fn untouched(&self, encoding: usize) -> Result<Option<CostPath>> {
        let (config, set, folds) = (self.config, &self.sets[encoding], &self.folds[encoding]);
        let (kind, rank) = (config.kind.unwrap_or(MetricKind::Diagonal), set.features());
        let form = MetricForm { kind, rank, loss: first_loss(config), prior: Prior::Identity };
        let is_lower = config.rank.is_some_and(|given| given < rank);
        if config.table.is_none() || is_lower || config.solver(form, set.has_pairs).is_err() {
            return Ok(None);
        }
        let program = set.program(form, Some(UNTOUCHED_COST));
        let validation = folds.validate_euclidean(self.backend)?;
        let parameters = vec![start::first(folds.first(), program, None, 0); folds.len()];
        let best = FoldModels { program, parameters, validation };
        Ok(Some(CostPath { encoding, trials: vec![self.trial(encoding, &best)], best }))
    }

    /// Raises the cost for as long as that helps, or lowers it if it never did. `None` if there was
    /// no time for any, or none beat the zero metric. It comes with the work that it took.
    fn follow(&self, form: MetricForm, prior_encoding: usize) -> Result<(Option<CostPath>, f64)> {
        let encoding = if form.prior == Prior::Identity { prior_encoding } else { 0 };
        let (given_cost, stopped) = (self.config.cost, || self.config.must_stop(TIME_SHARE));
        let folds = &self.folds[encoding];
        let program = self.sets[encoding].program(form, given_cost);
        let mut solvers = FoldSolvers::new(folds, program, self.backend)?;
        let (first, mut trials) = (first_step(folds.first(), program), Vec::new());
        let mut best: Option<FoldModels> = None;
        let patience = if folds.len() > 1 { 2 } else { 1 };
        for (mut step, direction) in [(first, 1), (first - 1, -1)] {
            let mut misses = 0;
            while misses < patience && (-23..=24).contains(&step) && trials.len() < 12 {
                let cost = given_cost.unwrap_or(cost_at(step));
                let models = solvers.fit(Program { cost, ..program }, &stopped)?;
                step += direction;
                if stopped() {
                    break;
                }
                if given_cost.is_none() && program.prior.is_none() && solvers.have_collapsed {
                    misses += usize::from(best.is_some());
                    continue;
                }
                trials.push(self.trial(encoding, &models));
                let brier = models.validation.brier;
                let before = best.as_ref().map_or(f64::INFINITY, |best| best.validation.brier);
                misses = if brier < (1.0 - CLEARLY) * before { 0 } else { misses + 1 };
                if brier < before {
                    best = Some(models);
                }
                if given_cost.is_some() {
                    break;
                }
            }
            match &best {
                Some(best) if given_cost.is_none() && best.program.cost == cost_at(first) => {
                    solvers.restart_at(best)
                }
                _ => break,
            }
        }
        // At the least cost that can be given this is the untouched distance, and must tie with it.
        if let Some(best) = best.as_mut().filter(|best| best.program.is_untouched()) {
            best.validation.errors = folds.validate_euclidean(self.backend)?.errors;
        }
        trials.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        Ok((best.map(|best| CostPath { encoding, best, trials }), solvers.work(program)))
    }

    fn trial(&self, encoding: usize, models: &FoldModels) -> MetricTrial {
        let FoldModels { program, validation, .. } = models;
        MetricTrial {
            kind: program.kind,
            rank: program.rank,
            loss: program.loss,
            prior: program.form().prior,
            scale: self.sets[encoding].items.encoder().map(|encoder| encoder.scale()),
            cost: program.cost,
            accuracy: validation.accuracy,
            brier_score: validation.brier,
            untouched: program.is_untouched(),
            chosen: false,
        }
    }
}

/// The costs to try are …, 0.1, 0.3, 1, 3, …, and this is the one so many places after 1.
fn cost_at(step: i32) -> f64 {
    let (digit, power) = (if step % 2 == 0 { 1.0 } else { 3.0 }, step.div_euclid(2));
    if power < 0 { digit / 10_f64.powi(-power) } else { digit * 10_f64.powi(power) }
}

/// The cost at which the comparisons begin to outweigh the penalty of a typical metric. The
/// factors only save steps, since a path goes up or down from here.
fn first_step(data: &Comparisons, program: Program) -> i32 {
    let outweighed = match program.prior {
        Some(_) => 0.1 * program.rank as f64,
        None if program.is_traced() => 1.5 * start::fresh(data, program, 0).pow2().sum(),
        None => {
            let ones = vec![1.0; program.features];
            15.0 * program.features as f64 / start::margin(data, Weighting::Diagonal(&ones)).powi(2)
        }
    };
    ((2.0 * (outweighed / data.total_weight()).log10()).round() as i32).clamp(-23, 23)
}
