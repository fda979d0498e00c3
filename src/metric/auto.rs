//! Chooses a metric's form and cost by cross-validation.
//!
//! Each form is fitted along a path of costs until it stops improving. The search starts from a few
//! forms and then climbs: it tries the best one under the other losses and at the next ranks. What
//! it finds must beat the untouched distance.

use std::time::Instant;

use rayon::prelude::*;
use serde::Serialize;

use super::evidence::Evidence;
use super::folds::{Folds, Validation};
use super::margin::Margin;
use super::params::Form;
use super::program::{Program, UNTOUCHED_COST};
use super::{MetricParams, solve, start};
use crate::backend::{Backend, Device};
use crate::data::Scale;
use crate::diagnostic::{Notices, Result, bail, message};
use crate::problem::comparisons::Weighting;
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

/// A form at the best of the costs that were tried.
struct Path {
    /// The place of its evidence among those searched.
    view: usize,
    program: Program,
    validation: Validation,
    /// Each fold's parameters.
    fits: Vec<Vec<f64>>,
    tried: Vec<(f64, Validation)>,
}

struct Climb<'a> {
    params: &'a MetricParams,
    views: &'a [Evidence<'a>],
    folds: &'a [Folds],
    /// The view for forms with a prior. The others take the first.
    prior_view: usize,
    backend: &'a Backend,
    most_work: f64,
    stopped: &'a (dyn Fn() -> bool + Sync),
}

pub(super) struct Choice {
    pub program: Program,
    /// The folds that chose it, how their fits did, and their parameters.
    pub folds: Option<(Folds, Validation, Vec<Vec<f64>>)>,
    pub trials: Vec<MetricTrial>,
}

/// The choice and the place of its view, unless there are no folds or no setting gives a metric. `views`
/// are the same evidence under the usual scale and, if that is open, as given. They may be a sample of
/// a `whole` of so many comparisons.
pub(super) fn choose(
    params: &MetricParams,
    views: &[Evidence<'_>],
    (whole, started): (usize, Instant),
    notices: &mut Notices,
) -> Result<Option<(usize, Choice)>> {
    let (run, forms) = (&params.run, params.first_forms(&views[0])?);
    let programs = forms.iter().map(|&form| params.program(form, &views[0]));
    let largest = programs.max_by_key(|program| program.len()).expect("there is a form");
    let folds: Option<Vec<Folds>> =
        views.iter().map(|view| Folds::new(view, largest, run.seed)).collect();
    let Some(mut folds) = folds else { return Ok(None) };
    let most_work = MOST_WORK.0.max(MOST_WORK.1 * (12 * whole * largest.features) as f64);
    let mut backend = solve::choose_backend(folds[0].first(), (largest, Solver::Lbfgs), run)?;
    let stopped = || run.interrupted() || run.has_spent(TIME_SHARE, started);
    let (mut paths, best) = loop {
        let climb = Climb {
            params,
            views,
            folds: &folds,
            prior_view: 0,
            backend: &backend,
            most_work,
            stopped: &stopped,
        };
        match climb.run(forms.clone()) {
            Ok(found) => break found,
            Err(error) => backend.recover(error)?,
        }
    };
    notices.merge(backend.notices);
    if run.interrupted() {
        bail!(Interrupted, "the search for settings did not finish, so there is no model yet");
    } else if stopped() && paths.iter().all(|path| path.program.is_untouched()) {
        bail!(Missed, "the time ran out before any setting had been tried; raise "[max_time]);
    } else if paths.is_empty() {
        return Ok(None);
    } else if stopped() {
        notices.warn(message!(
            "the search for settings ran out of time before it had tried all of them; raise "
                [max_time]
        ));
    }
    let trials = paths.iter().enumerate().flat_map(|(index, path)| {
        path.tried.iter().map(move |&(cost, validation)| MetricTrial {
            kind: path.program.kind,
            rank: path.program.rank,
            loss: path.program.loss,
            prior: Form::from(path.program).prior,
            scale: views[path.view].items.encoder().map(|encoder| encoder.scale()),
            cost,
            accuracy: validation.accuracy,
            brier_score: validation.brier,
            untouched: path.program.is_untouched(),
            chosen: index == best && cost == path.program.cost,
        })
    });
    let (trials, path) = (trials.collect(), paths.swap_remove(best));
    let folds = Some((folds.swap_remove(path.view), path.validation, path.fits));
    Ok(Some((path.view, Choice { program: path.program, folds, trials })))
}

impl MetricParams {
    /// Where the search starts. If no form is allowed, the error says why the first is not.
    pub(super) fn first_forms(&self, evidence: &Evidence<'_>) -> Result<Vec<Form>> {
        let (features, has_table) =
            (evidence.source.shape().width(), evidence.items.encoder().is_some());
        let priors = [Prior::Identity, Prior::None].into_iter();
        let mut forms = Vec::new();
        for prior in priors.filter(|&prior| {
            self.prior.map_or(has_table || prior == Prior::None, |own| own == prior)
        }) {
            let usual = Form { loss: self.first_loss(), ..self.form(prior, features, has_table) };
            let of_kind = |kind| Form { kind, rank: features, ..usual };
            let of_rank =
                |rank: usize| Form { kind: MetricKind::LowRank, rank: rank.min(features), ..usual };
            match (self.kind, self.rank, prior) {
                (_, Some(_), _) | (Some(MetricKind::Diagonal | MetricKind::Full), ..) => {
                    forms.push(usual)
                }
                (None, None, Prior::Identity) => forms.push(usual),
                (None, None, _) if has_table => {
                    forms.extend([
                        of_kind(MetricKind::Diagonal),
                        of_kind(MetricKind::Full),
                        of_rank(8),
                    ]);
                }
                _ => {
                    // In few dimensions the logistic loss has poor local minima that t-STE's lacks.
                    let loss = self.loss.unwrap_or(MetricLoss::TSte);
                    forms.extend([Form { loss, ..of_rank(2) }, of_rank(2), of_rank(8)]);
                }
            }
        }
        forms.dedup();
        let check = |form: &Form| self.solver(*form, features, evidence.has_pairs);
        let allowed: Vec<Form> = forms.iter().copied().filter(|form| check(form).is_ok()).collect();
        if allowed.is_empty() {
            check(&forms[0])?;
        }
        Ok(allowed)
    }

    fn first_loss(&self) -> MetricLoss {
        self.loss.unwrap_or(if self.run.solver == Solver::Newton {
            MetricLoss::Hinge
        } else {
            LOSSES[0]
        })
    }

    /// The forms next to one.
    fn next_forms(&self, form: Form, evidence: &Evidence<'_>) -> Vec<Form> {
        let features = evidence.source.shape().width();
        let mut forms: Vec<Form> =
            LOSSES.map(|loss| Form { loss: self.loss.unwrap_or(loss), ..form }).into();
        if form.kind == MetricKind::LowRank && self.rank.is_none() {
            let place = RANKS.partition_point(|&rank| rank < form.rank);
            let near = RANKS.iter().take(place + 2).skip(place.saturating_sub(1));
            forms.extend(near.map(|&rank| Form { rank: rank.min(features), ..form }));
        }
        forms.dedup();
        forms.retain(|&form| self.solver(form, features, evidence.has_pairs).is_ok());
        forms
    }
}

/// The costs to try are …, 0.1, 0.3, 1, 3, …, and this is the one so many places after 1.
fn cost_at(step: i32) -> f64 {
    let (digit, power) = (if step % 2 == 0 { 1.0 } else { 3.0 }, step.div_euclid(2));
    if power < 0 { digit / 10_f64.powi(-power) } else { digit * 10_f64.powi(power) }
}

impl Climb<'_> {
    /// Every path that was tried, and the place of the best.
    fn run(mut self, mut forms: Vec<Form>) -> Result<(Vec<Path>, usize)> {
        if let [standard, as_given] = self.folds {
            let brier = |folds: &Folds| {
                folds.validate(&vec![None; folds.len()], self.backend).map(|v| v.brier)
            };
            self.prior_view =
                usize::from(brier(standard)? >= (1.0 - WORTH_SCALING) * brier(as_given)?);
        }
        let (mut paths, mut best, mut work) = (Vec::<Path>::new(), 0, 0.0);
        let mut tried = Vec::new();
        // Large fits keep all threads or a device busy one at a time, and would not all fit in memory.
        let together = self.folds[0].len() > 1 && self.backend.info().backend != Device::Gpu;
        while !forms.is_empty() && !(self.stopped)() && work < self.most_work {
            let is_first = paths.is_empty();
            for forms in forms.chunks(if together { forms.len() } else { 1 }) {
                if work < self.most_work {
                    let found = forms.par_iter().map(|&form| self.follow(form));
                    for (path, more) in found.collect::<Result<Vec<_>>>()? {
                        paths.extend(path);
                        work += more;
                    }
                }
            }
            let brier = |at: &usize| paths[*at].validation.brier;
            let Some(least) = (0..paths.len()).min_by(|a, b| brier(a).total_cmp(&brier(b))) else {
                break;
            };
            best = if is_first || brier(&least) < (1.0 - CLEARLY) * brier(&best) {
                least
            } else {
                best
            };
            tried.append(&mut forms);
            forms = self.params.next_forms(paths[best].program.into(), &self.views[0]);
            forms.retain(|form| !tried.contains(form));
            self.params.run.report(1.0 - 0.9_f64.powi(paths.len() as i32), f64::NAN);
        }
        // The columns as given come last.
        for view in 0..self.views.len() {
            let Some(untouched) = self.untouched(view)? else { break };
            let is_last = view + 1 == self.views.len();
            let margin = if is_last { Margin::OVER_AS_GIVEN } else { Margin::OVER_STANDARDISED };
            if paths.is_empty() || !self.beats(&paths[best], &untouched, margin)? {
                best = paths.len();
            }
            paths.push(untouched);
        }
        Ok((paths, best))
    }

    /// Whether a path beats another on what the folds left out.
    fn beats(&self, path: &Path, other: &Path, margin: Margin) -> Result<bool> {
        let errors = |Path { view, program, fits, .. }: &Path| {
            let each =
                fits.iter().map(|fit| (!program.is_untouched()).then(|| program.weighting(fit)));
            self.folds[*view].errors(&Vec::from_iter(each), self.backend).map(|found| found.1)
        };
        Ok(margin.is_met(&errors(path)?, &errors(other)?))
    }

    /// The Euclidean distance, in the kind that was asked for, unless a lower rank was.
    fn untouched(&self, view: usize) -> Result<Option<Path>> {
        let params = self.params;
        let (evidence, folds) = (&self.views[view], &self.folds[view]);
        let features = evidence.source.shape().width();
        let kind = params
            .kind
            .or(params.rank.map(|_| MetricKind::LowRank))
            .unwrap_or(MetricKind::Diagonal);
        let form = Form { kind, rank: features, loss: params.first_loss(), prior: Prior::Identity };
        let is_allowed = params.solver(form, features, evidence.has_pairs).is_ok();
        if !evidence.has_features()
            || !is_allowed
            || params.rank.is_some_and(|rank| rank < features)
        {
            return Ok(None);
        }
        let program = Program { cost: UNTOUCHED_COST, ..params.program(form, evidence) };
        let validation = folds.validate(&vec![None; folds.len()], self.backend)?;
        let fits = vec![start::first(folds.first(), program, None, 0); folds.len()];
        Ok(Some(Path { view, program, validation, fits, tried: vec![(program.cost, validation)] }))
    }

    /// Raises the cost for as long as that helps, or lowers it if it never did. `None` if there was
    /// no time for any, or none beat the zero metric. It comes with the work that it took.
    fn follow(&self, form: Form) -> Result<(Option<Path>, f64)> {
        let view = if form.prior == Prior::Identity { self.prior_view } else { 0 };
        let (folds, program) = (&self.folds[view], self.params.program(form, &self.views[view]));
        let mut fits = folds.fits(program, self.backend)?;
        let (first, mut tried) = (self.first_step(folds, program), Vec::new());
        let mut best: Option<(f64, Validation, Vec<Vec<f64>>)> = None;
        let patience = if folds.len() > 1 { 2 } else { 1 };
        for (mut step, direction) in [(first, 1), (first - 1, -1)] {
            let mut misses = 0;
            while misses < patience && (-23..=24).contains(&step) && tried.len() < 12 {
                let cost = self.params.cost.unwrap_or(cost_at(step));
                let validation = fits.fit(Program { cost, ..program }, self.stopped)?;
                if (self.stopped)() {
                    break;
                } else if self.params.cost.is_none()
                    && program.prior.is_none()
                    && fits.have_collapsed()
                {
                    (step, misses) = (step + direction, misses + usize::from(best.is_some()));
                    continue;
                }
                tried.push((cost, validation));
                let before = best.as_ref().map_or(f64::INFINITY, |best| best.1.brier);
                misses = if validation.brier < (1.0 - CLEARLY) * before { 0 } else { misses + 1 };
                if validation.brier < before {
                    best = Some((cost, validation, fits.parameters()));
                }
                (step, misses) =
                    (step + direction, if self.params.cost.is_some() { patience } else { misses });
            }
            match &best {
                Some((cost, _, each)) if self.params.cost.is_none() && *cost == cost_at(first) => {
                    fits.restart_at(each.clone())
                }
                _ => break,
            }
        }
        tried.sort_by(|a, b| a.0.total_cmp(&b.0));
        let path = best.map(|(cost, validation, fits)| Path {
            view,
            program: Program { cost, ..program },
            validation,
            fits,
            tried,
        });
        Ok((path, fits.work(program)))
    }

    /// The cost at which the comparisons begin to outweigh the penalty of a typical metric. The
    /// factors only save steps, since a path goes up or down from here.
    fn first_step(&self, folds: &Folds, program: Program) -> i32 {
        let data = folds.first();
        let outweighed = match program.prior {
            Some(_) => 0.1 * program.rank as f64,
            None if program.is_traced() => 1.5 * start::fresh(data, program, 0).pow2().sum(),
            None => {
                let plain = vec![1.0; program.features];
                15.0 * program.features as f64
                    / start::margin(data, Weighting::Diagonal(&plain)).powi(2)
            }
        };
        ((2.0 * (outweighed / data.total_weight()).log10()).round() as i32).clamp(-23, 23)
    }
}
