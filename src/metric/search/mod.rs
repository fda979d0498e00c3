//! Settles what the user left open: by a search, on a sample if the problem is large, or by fixed
//! settings if there is too little to cross-validate.

pub(super) mod climb;
pub(super) mod folds;
mod margin;
mod rough;
mod subspace;

use super::config::MetricConfig;
use super::model::accuracy;
use super::params::MAX_FULL_FEATURES;
use super::training_set::labels::Classes;
use super::training_set::{EncodedItems, MetricTrainingSet, samples};
use crate::diagnostic::{Notices, Result, message};
use crate::problem::comparisons::{Comparisons, Weighting};
use crate::problem::variant::{MetricKind, Prior};
use climb::ChosenSettings;

/// With fewer answers, or labelled rows, the folds would choose by their noise.
const FEWEST_ANSWERS: usize = 50;
const FEWEST_ROWS: usize = 10;
/// For too few: the cost of a mean answer under the prior, which moves the distance along it by about a
/// tenth, and without one the least that keeps one answer from collapsing.
const FIXED_COSTS: (f64, f64) = (0.01, 1.0);

/// The settings, and the training set under the one of the `encodings` that goes with them.
pub(super) fn choose<'a>(
    config: &'a MetricConfig<'a>,
    encodings: &'a [EncodedItems],
    classes: Option<&'a Classes<'a>>,
    notices: &mut Notices,
) -> Result<(MetricTrainingSet<'a>, ChosenSettings)> {
    let parameters = most_parameters(config, encodings[0].items.shape().width());
    let each = encodings.iter().map(|encoding| &encoding.items);
    let Some(all) = classes else {
        let all = MetricTrainingSet::new(config, &encodings[0].items, None)?;
        let sample = samples::of_answers(&all.training, parameters, config);
        let searched = sample.as_ref().unwrap_or(&all.training);
        let sets = each.map(|items| all.reencoded(items, searched));
        let mut sets = sets.collect::<Result<Vec<_>>>()?;
        let chosen = among(&sets, all.training.len(), notices)?;
        let MetricTrainingSet { items, source, .. } = sets.swap_remove(chosen.encoding);
        return Ok((MetricTrainingSet { items, source, ..all }, chosen));
    };
    // Mined triplets depend on the encoding and on the rows, so each set is mined anew.
    let Some(sample) = samples::of_rows(all, parameters) else {
        let sets = each.map(|items| MetricTrainingSet::new(config, items, classes));
        let mut sets = sets.collect::<Result<Vec<_>>>()?;
        let chosen = among(&sets, 0, notices)?;
        return Ok((sets.swap_remove(chosen.encoding), chosen));
    };
    let sets = each.map(|items| MetricTrainingSet::new(config, items, Some(&sample)));
    let sets = sets.collect::<Result<Vec<_>>>()?;
    let total = sets[0].training.len() * all.training.len() / sample.training.len();
    let chosen = among(&sets, total, notices)?;
    Ok((MetricTrainingSet::new(config, &encodings[chosen.encoding].items, classes)?, chosen))
}

/// Of the largest form that a search may try.
fn most_parameters(config: &MetricConfig<'_>, features: usize) -> usize {
    let rank = config.rank.unwrap_or(match config.kind {
        Some(MetricKind::Diagonal) => 1,
        _ if config.table.is_some() && features <= MAX_FULL_FEATURES => features,
        _ => 16,
    });
    features * rank.min(features)
}

/// Chooses on `sets`, one for each encoding. They may be samples of a `total` of so many comparisons.
fn among(
    sets: &[MetricTrainingSet<'_>],
    total: usize,
    notices: &mut Notices,
) -> Result<ChosenSettings> {
    let searched = sets[0].training.len();
    if total > searched {
        notices.push(format!("the settings were chosen on a sample of {searched} comparisons"));
    }
    let (fewest, what) = match sets[0].classes {
        Some(_) => (FEWEST_ROWS, "labelled rows"),
        None => (FEWEST_ANSWERS, "answers"),
    };
    let why = if sets[0].observations() < fewest {
        format!("takes {fewest} {what}")
    } else if let Some(chosen) = climb::search(sets, total, notices)? {
        return Ok(chosen);
    } else {
        "found nothing".into()
    };
    notices.push(message!("the settings are fixed and strongly regularised, since "
        "cross-validation {why}; " [cost] " sets others"));
    fixed(sets)
}

fn fixed(sets: &[MetricTrainingSet<'_>]) -> Result<ChosenSettings> {
    let form = climb::first_forms(&sets[0])?[0];
    // The columns stay as given, unless standardising them clearly gets more answers right.
    let euclidean = |set: &MetricTrainingSet<'_>| {
        let data = Comparisons::new(&*set.source, set.training.clone());
        accuracy(&data, Weighting::Diagonal(&vec![1.0; data.features()]), None)
    };
    let encoding = match sets {
        [standard, as_given] if form.prior == Prior::Identity => {
            usize::from(euclidean(standard) <= euclidean(as_given) + 0.05)
        }
        _ => 0,
    };
    let answers = &sets[encoding].training;
    let weight: f64 = (0..answers.len()).map(|at| f64::from(answers.weight(at))).sum();
    let mean_weight = weight / answers.len() as f64;
    let cost = if form.prior == Prior::Identity { FIXED_COSTS.0 } else { FIXED_COSTS.1 };
    let cost = sets[0].config.cost.unwrap_or((cost / mean_weight).clamp(1e-11, 1e12));
    let program = sets[encoding].program(form, Some(cost));
    Ok(ChosenSettings { encoding, program, ..ChosenSettings::default() })
}
