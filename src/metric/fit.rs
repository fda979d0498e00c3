//! One fit, from answers or labels to model and report.

use std::time::Instant;

use super::auto::Choice;
use super::calibration::Calibration;
use super::evidence::{Evidence, SAMPLE};
use super::folds::{Folds, Validation, random_answers};
use super::model::Items;
use super::program::Program;
use super::{MetricFit, MetricModel, MetricParams, doubts, solve, spectrum};
use crate::backend::{Backend, exact};
use crate::data::{Encoding, Scale};
use crate::diagnostic::{Notices, Result, bail, message};
use crate::io::Table;
use crate::problem::comparisons::Comparisons;
use crate::problem::variant::Prior;
use crate::provenance::Digest;
use crate::provenance::sketch::EncodedRows;
use crate::run::curve::thinned;
use crate::run::{CheckpointClock, StopReason};

/// With so many answers or rows for each parameter, a fit does hardly better on its own than on new
/// ones, and needs no cross-validation.
const PLENTY: usize = 50;

/// Where a fit learns how far to trust itself.
enum Check {
    /// A sample of the training answers, if there are plenty.
    Own(Comparisons),
    /// Folds, and what their fits found if they have been fitted.
    Folds(Folds, Option<(Validation, Vec<Vec<f64>>)>),
    Impossible,
}

impl MetricParams {
    /// Fits a metric on the table's features.
    pub fn fit(&self, table: &Table) -> Result<MetricFit> {
        self.check()?;
        self.run.install(|| self.fit_on(Some(table)))
    }

    /// Fits on the triplets alone. Each item that they name is its own category, so the result is
    /// an embedding of the items.
    pub fn fit_items(&self) -> Result<MetricFit> {
        self.check()?;
        if self.labels.is_some() || self.encoding != Encoding::default() {
            bail!(Usage, [labels] " and the encoding options need " [table]);
        } else if self.prior == Some(Prior::Identity) {
            bail!(Usage, [prior = "identity"] " needs the columns of " [table]);
        }
        self.run.install(|| self.fit_on(None))
    }

    fn fit_on(&self, table: Option<&Table>) -> Result<MetricFit> {
        let started = Instant::now();
        let mut notices = Notices::default();
        table.inspect(|table| notices.merge(table.notices.clone()));
        let all_rows: Vec<u32> = (0..table.map_or(0, Table::rows) as u32).collect();
        let classes = table
            .zip(self.labels.as_deref())
            .map(|(table, column)| self.classes(table, column, &mut notices));
        let classes = classes.transpose()?;
        let rows = classes.as_ref().map_or(&all_rows, |classes| &classes.training);
        let encodings = self.encodings(table, rows)?;
        let labelled = table.zip(classes.as_ref());
        let test_rows = match labelled.zip(encodings[0].0.encoder()) {
            Some(((table, classes), encoder)) => {
                self.test_rows((table, encoder), classes, &mut notices)?
            }
            None => None,
        };
        if self.auto && self.init.is_some() {
            notices.push(message!("the " [init] " model keeps its settings, so " [auto] " has nothing to choose"));
        }
        let (mut evidence, choice) = if self.searches() {
            self.choose(&encodings, (table, classes.as_ref()), started, &mut notices)?
        } else {
            let (items, own) = &encodings[0];
            let evidence = self.evidence((items, own.clone()), table, classes.as_ref(), started)?;
            let form = self.form(self.usual_prior(), items.shape().width(), table.is_some());
            let program = self.program(form, &evidence);
            (evidence, Choice { program, folds: None, trials: Vec::new() })
        };
        let mining_seconds = evidence.mining_seconds;
        notices.merge(std::mem::take(&mut evidence.notices));

        let mut blank = self.blank_model(evidence.items);
        if table.is_some() {
            let rows =
                EncodedRows { source: evidence.source.as_ref(), rows: &all_rows, roles: None };
            blank.provenance = blank.provenance.after_fit(&Digest::new(rows, all_rows.len(), &[]));
        }
        let (mut fit, plain) = self.solve(evidence, choice, (blank, started), &mut notices)?;
        if let Some((labelled, test)) = labelled.zip(test_rows) {
            self.test_neighbours(&mut fit, labelled, &test, &mut notices)?;
        }
        if self.init.is_some() && self.holdout.is_some() {
            notices.push(message!("what " [holdout] " sets aside is unseen only if the " [init] " model did not train on it"));
        }
        // The calibration or the test may be missing, even if the solver had finished.
        if self.run.interrupted() {
            fit.stop_reason = StopReason::Interrupted;
        }
        doubts::of_labels(&fit, plain, self.searches())
            .into_iter()
            .for_each(|doubt| notices.warn(doubt));
        Ok(MetricFit { seconds: started.elapsed().as_secs_f64(), mining_seconds, notices, ..fit })
    }

    /// The items under the scale that applies, and as given too if a search may choose a prior.
    fn encodings(&self, table: Option<&Table>, rows: &[u32]) -> Result<Vec<(Items, Notices)>> {
        let under = |scale: Scale| {
            let mut notices = Notices::default();
            self.items(table, (rows, scale), &mut notices).map(|items| (items, notices))
        };
        let usual = if self.prior == Some(Prior::Identity) { Scale::None } else { Scale::Standard };
        let mut encodings = vec![under(self.encoding.scale.unwrap_or(usual))?];
        let is_open = self.searches() && self.prior.is_none() && self.encoding.scale.is_none();
        if is_open
            && encodings[0]
                .0
                .encoder()
                .is_some_and(|own| own.scale() != Scale::None && !own.numeric.is_empty())
        {
            encodings.push(under(Scale::None)?);
        }
        Ok(encodings)
    }

    /// A model that lacks only what the solver finds.
    fn blank_model(&self, items: &Items) -> MetricModel {
        let (naming, init) =
            (self.answers().next().map(|answers| &answers.options), self.init.as_deref());
        MetricModel {
            kind: Default::default(),
            cost: 1.0,
            loss: Default::default(),
            prior: Default::default(),
            items: items.clone(),
            id: naming.and_then(|options| options.id.clone()),
            index_base: naming.and_then(|options| options.index_base).unwrap_or(0),
            labels: self.labels.clone(),
            parameters: Default::default(),
            calibration: Calibration::default(),
            duality_gap: None,
            stop_reason: StopReason::Interrupted,
            loss_curve: Vec::new(),
            provenance: init.map(|init| init.provenance.clone()).unwrap_or_default(),
        }
    }

    fn check_for(&self, evidence: &Evidence<'_>, program: Program) -> Check {
        let turned = if program.is_diagonal() { 0 } else { program.rank * (program.rank - 1) / 2 };
        if evidence.observations() < PLENTY * (program.len() - turned) {
            let folds = Folds::new(evidence, program, self.run.seed);
            return folds.map_or(Check::Impossible, |folds| Check::Folds(folds, None));
        }
        let sample = match evidence.classes {
            Some(own) => {
                random_answers(own, (&own.training, &own.training), SAMPLE, (self.run.seed, 0))
            }
            None => evidence.training.thinned(SAMPLE),
        };
        Check::Own(Comparisons::new(&*evidence.source, sample))
    }

    /// The fit, and for labels how the Euclidean distance does on its folds.
    fn solve(
        &self,
        evidence: Evidence<'_>,
        Choice { program, folds, trials }: Choice,
        (blank, started): (MetricModel, Instant),
        notices: &mut Notices,
    ) -> Result<(MetricFit, Option<Validation>)> {
        let check = match folds {
            Some((folds, validation, fits)) => Check::Folds(folds, Some((validation, fits))),
            None => self.check_for(&evidence, program),
        };
        let solver = self.solver(program.into(), program.features, program.has_pairs)?;
        let (answers, from_labels) = (evidence.training.count(), evidence.classes.is_some());
        let data = Comparisons::new(&*evidence.source, evidence.training);
        data.check_cells(program.rank)?;
        let model_at = |parameters: &[f64], curve: &[f64]| MetricModel {
            kind: program.kind,
            cost: program.cost,
            loss: program.loss,
            prior: super::params::Form::from(program).prior,
            parameters: match program.matrix(parameters) {
                weights if program.is_diagonal() => weights.to_owned(),
                g => spectrum::principal_axes(g),
            },
            loss_curve: thinned(curve),
            ..blank.clone()
        };
        // The best of the folds' fits is a start that has already found its way round local minima.
        let from_folds = match &check {
            Check::Folds(_, Some((_, fits))) => solve::best_of(&data, program, fits),
            _ => None,
        };
        let mut backend = solve::choose_backend(&data, (program, solver), &self.run)?;
        let mut clock = CheckpointClock::new(self.checkpoint.as_ref());
        let solution = solve::solve(
            &data,
            (program, solver),
            from_folds.or(self.init.as_ref().map(|init| init.parameters.view())),
            (&self.run, started),
            &mut backend,
            &mut |best, curve, urgent| clock.offer(urgent, || model_at(best, curve)),
        )?;
        if solution.stop == StopReason::MaxTime && solution.parameters.iter().all(|&x| x == 0.0) {
            bail!(Missed, "the time ran out while the metric was still zero, so there is no model; "
                "raise " [max_time]);
        }
        let mut model = model_at(&solution.parameters, &solution.curve);
        (model.duality_gap, model.stop_reason) = (solution.gap, solution.stop);
        let validated = self.calibrate(&mut model, (check, program), (&mut backend, started))?;

        let (train_accuracy, train_euclidean_accuracy) = model.accuracies(&data, &data);
        let test = Some(evidence.test).filter(|test| !test.is_empty());
        let test = test.map(|test| Comparisons::new(&*evidence.source, test));
        let tested = test.as_ref().map(|test| model.accuracies(test, &data));
        let fit = MetricFit {
            untouched: model.is_untouched(),
            model,
            knn_accuracy: None,
            euclidean_knn_accuracy: None,
            unscaled_knn_accuracy: None,
            test_rows: 0,
            device: backend.info(),
            solver,
            triplets: data.len(),
            items: data.items.rows,
            feature_count: program.features,
            objective: solution.objective,
            penalty: solution.penalty,
            hinge: solution.hinge,
            cutoff: program.cutoff(&solution.parameters),
            prior_scale: program.prior,
            duality_gap: solution.gap,
            converged: solution.stop == StopReason::Converged,
            passes: solution.passes,
            row_passes: solution.row_passes,
            stop_reason: solution.stop,
            train_accuracy,
            test_accuracy: tested.map(|accuracies| accuracies.0),
            euclidean_accuracy: tested.map_or(train_euclidean_accuracy, |accuracies| accuracies.1),
            train_euclidean_accuracy,
            test_triplets: test.map_or(0, |test| test.len()),
            validation_accuracy: validated.as_ref().map(|(_, own)| own.accuracy),
            folds: validated.as_ref().map_or(0, |(folds, _)| folds.len()),
            trials,
            seconds: 0.0,
            mining_seconds: None,
            notices: Notices::default(),
        };
        let plain = validated.filter(|_| from_labels);
        let plain = plain
            .map(|(folds, _)| folds.validate(&vec![None; folds.len()], &backend))
            .transpose()?;
        notices.merge(backend.notices);
        let (stop, collapse) = (
            doubts::stop(&solution, program),
            doubts::collapse(&solution, (&data, program), from_labels),
        );
        // The folds' fits are their own, so they tell even of a fit that was cut short.
        let is_sound = !from_labels && (stop.is_none() || fit.folds > 0) && collapse.is_none();
        let unseen = is_sound.then(|| doubts::of_answers(&fit, &data, answers)).flatten();
        let is_split = !from_labels && (!fit.trials.is_empty() || self.holdout.is_some());
        let repeats = is_split.then(|| doubts::of_repeats(&data, program.has_pairs)).flatten();
        let is_cut = matches!(fit.stop_reason, StopReason::MaxTime | StopReason::Interrupted);
        let is_late = !is_cut && self.run.has_spent(1.0, started);
        let uncalibrated =
            (is_late && fit.model.calibration == Calibration::default()).then(|| {
                message!("the time ran out before the metric had probabilities; raise "[max_time])
            });
        [stop, collapse, unseen, repeats, uncalibrated]
            .into_iter()
            .flatten()
            .for_each(|doubt| notices.warn(doubt));
        Ok((fit, plain))
    }

    /// Gives the model its probabilities, unless that takes fits for which there is no time left.
    fn calibrate(
        &self,
        model: &mut MetricModel,
        (check, program): (Check, Program),
        (backend, started): (&mut Backend, Instant),
    ) -> Result<Option<(Folds, Validation)>> {
        let stopped = || self.run.interrupted() || self.run.has_spent(1.0, started);
        let (folds, (validation, fits)) = match check {
            Check::Own(sample) => {
                let distances = exact::distances(&sample, model.weighting(), 0..sample.len());
                model.calibration = Calibration::fit(&distances);
                return Ok(None);
            }
            Check::Folds(folds, Some(found)) => (folds, found),
            Check::Folds(folds, None) if !stopped() => loop {
                let attempt = folds
                    .fits(program, backend)
                    .and_then(|mut fits| Ok((fits.fit(program, &stopped)?, fits.parameters())));
                match attempt {
                    Ok(_) if stopped() => return Ok(None),
                    Ok(found) => break (folds, found),
                    Err(error) => backend.recover(error)?,
                }
            },
            _ => return Ok(None),
        };
        model.calibration = folds.calibrate(program, &fits, model.weighting());
        Ok(Some((folds, validation)))
    }
}
