//! Fits the paper's model, which minimises a weighted sum of terms.

pub(crate) mod schedule;
mod start;
pub(crate) mod train;

use self::schedule::DEFAULT_ITERATIONS;
use self::train::{Batch, Trainee};
use super::objective::{Evaluation, Objective};
use super::{LfrConfig, Trained, TrainingSet};
use crate::backend::{Backend, Effort, time_of};
use crate::diagnostic::Result;
use crate::run::{Budget, CheckpointClock, RunOptions};

/// Runs on `backend` if one has been chosen already.
pub(crate) fn fit(
    set: &TrainingSet<'_>,
    config: &LfrConfig,
    backend: Option<Backend>,
    budget: Budget,
) -> Result<Trained> {
    let mut trainees = Trainee::restarts(set, config, config.settings);
    let mut backend = backend.map_or_else(|| choose_backend(set, &config.run, &trainees, 1), Ok)?;
    let mut clock = CheckpointClock::new(config.checkpoint.as_ref());
    let watch =
        &mut |trainees: &[Trainee], urgent| clock.offer(urgent, || best(trainees).model(set));
    Batch { set, config, backend: &mut backend, trainees: &mut trainees, budget, watch }
        .train(&mut None)?;
    let trainee = best(&trainees);
    let mut model = trainee.model(set);
    if set.nested.is_some() {
        set.set_rate(&mut model)?;
    }
    Ok(Trained {
        tally: set.all_rows.tally(&model)?,
        model,
        backend,
        terms: trainee.terms.unwrap_or_default(),
        out_of_fold: None,
        iterations: trainee.iterations,
        evaluations: trainee.evaluations,
        limits: None,
        optimism: 0.0,
    })
}

/// The backend for so many batches like this one.
pub(crate) fn choose_backend(
    set: &TrainingSet<'_>,
    run: &RunOptions,
    batch: &[Trainee],
    batches: usize,
) -> Result<Backend> {
    let data = &set.data;
    let per_row = |&Trainee { packing, .. }: &Trainee| {
        let (k, columns) = (packing.prototypes, data.shape.columns());
        k * (5 * columns + 2 * k.min(packing.features) + 40)
    };
    let work = data.rows.len() as f64 * batch.iter().map(per_row).sum::<usize>() as f64;
    let evaluations = run.max_iter.unwrap_or(DEFAULT_ITERATIONS).saturating_mul(batches);
    Backend::choose(&run.placement, Effort { work, evaluations }, |backend, thinning| {
        let data = &data.thinned(thinning);
        let ask = |trainee: &Trainee| {
            let mut query = trainee.settings.query(data);
            query.point.copy_from_slice(trainee.point());
            (query, Evaluation::new(trainee.settings, 1.0))
        };
        let (mut queries, mut evaluations): (Vec<_>, Vec<_>) = batch.iter().map(ask).unzip();
        let mut objective = Objective::new(backend, data, None)?;
        Ok(time_of(|| objective.evaluate(&mut queries, &mut evaluations))?.mul_f64(thinning as f64))
    })
}

/// The restart with the lowest objective; the first of several.
pub(crate) fn best(restarts: &[Trainee]) -> &Trainee {
    let lowest = restarts.iter().min_by(|a, b| a.objective().total_cmp(&b.objective()));
    lowest.expect("there is at least one restart")
}
