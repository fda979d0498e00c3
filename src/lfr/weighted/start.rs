//! Where each restart of a weighted fit begins.

use ndarray::{Array2, Axis, s};
use rand::RngExt;

use super::train::Trainee;
use crate::lfr::{LfrConfig, LfrModel, LfrParameters, LfrSettings, TrainingSet};
use crate::run::random::{self, Purpose};

impl Trainee {
    /// One for each restart. The first starts from any init model.
    pub fn restarts(set: &TrainingSet<'_>, config: &LfrConfig, settings: LfrSettings) -> Vec<Self> {
        let (data, solver) = (&set.data, config.run.solver);
        let trainee = |restart: usize| match &config.init {
            Some(init) if restart == 0 => Self::new(data, solver, settings, init),
            _ => Self::new(data, solver, settings, &random_start(set, settings, restart)),
        };
        (0..config.restarts).map(trainee).collect()
    }
}

/// Prototypes a short way from the mean towards random rows; k-means would spend some on outliers. Each
/// score is its prototype's mean label.
fn random_start(set: &TrainingSet<'_>, settings: LfrSettings, restart: usize) -> LfrModel {
    let (data, k) = (&set.data, settings.prototypes);
    let mut random = random::stream(settings.seed, Purpose::Start, restart);
    let mut pick = || data.rows[random.random_range(0..data.rows.len() as u32) as usize];
    let mut prototypes = Array2::zeros((k, data.mean.len()));
    for index in 0..k {
        // Equal prototypes would get equal gradients and never part.
        for _ in 0..20 {
            let row = data.source.encode(&[pick()]).expanded();
            for (feature, (x, mean)) in row.iter().zip(&data.mean).enumerate() {
                prototypes[[index, feature]] = mean + 0.1 * (x - mean).clamp(-2.0, 2.0);
            }
            if (0..index).all(|earlier| prototypes.row(earlier) != prototypes.row(index)) {
                break;
            }
        }
    }
    let packing = settings.packing(data);
    let alpha = Array2::ones((packing.alpha_rows.max(1), data.mean.len()));
    let scores = Array2::from_elem((k, packing.classes.unwrap_or(1)), 0.5);
    let mut model =
        set.model(settings, LfrParameters::new(prototypes, scores, alpha, data.mean.clone()));
    if data.roles.class_of.is_some() {
        let mut shares = Array2::from_elem((k, data.roles.classes), 1e-12);
        set.scorer(&model).each(&set.few_rows(), |row| {
            let Some(class) = data.roles.class(row.row) else { return };
            let mut of_class = shares.column_mut(class);
            of_class.scaled_add(data.roles.weight(row.row), &ndarray::aview1(row.memberships));
        });
        shares /= &shares.sum_axis(Axis(1)).insert_axis(Axis(1));
        model.parameters = model.parameters.with_scores(match packing.classes {
            None => shares.slice(s![.., 1..]).clamp(0.05, 0.95),
            Some(_) => shares.clamp(1e-3, 1.0),
        });
    }
    model
}
