//! Format version 2, and the checks after which no use of a model can panic.
//!
//! Once released, these structs and the ones that they embed only gain keys whose absence means what
//! the file meant before. Any other change needs a new version and a migration. The fixtures under
//! tests/fixtures/models hold them to that.

use ndarray::{Array1, Array2, ArrayView2, Axis};
use serde::{Deserialize, Serialize};

use crate::data::{Encoder, Sensitive, Target};
use crate::lfr::frontier::Frontier;
use crate::lfr::schedule::Position;
use crate::lfr::space::Space;
use crate::lfr::{LfrModel, LfrSettings};
use crate::limits::MAX_GROUPS;
use crate::metric::MetricModel;
use crate::metric::model::Items;
use crate::problem::variant::{Alphas, MetricKind};
use crate::run::StopReason;
use crate::run::fingerprint::Fingerprint;
use crate::{Error, Result};

/// Beyond this, products of a model's numbers could overflow.
const LARGEST: f64 = 1e40;

/// The parts that version 1 spells otherwise are parameters.
#[derive(Serialize, Deserialize)]
pub(super) struct Lfr<Labels = Target, Scores = Vec<f64>> {
    params: LfrSettings,
    target: Option<Labels>,
    sensitive: Option<Sensitive>,
    groups: Vec<String>,
    weight: Option<String>,
    /// Exactly one of these two is present.
    encoder: Option<Encoder>,
    metric: Option<Metric>,
    prototypes: Vec<Vec<f64>>,
    /// For each prototype, its probability of the positive label, or of each class.
    prototype_scores: Vec<Scores>,
    /// The threshold of the fit, if `params` has another.
    fitted_threshold: Option<f64>,
    alpha: Vec<Vec<f64>>,
    mean: Vec<f64>,
    stop_reason: StopReason,
    resume: Option<Position>,
    fingerprints: Vec<Fingerprint>,
    held_out: Option<Fingerprint>,
    frontier: Option<Frontier>,
    loss_curve: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Metric {
    params: MetricSettings,
    /// Exactly one of these two is present.
    encoder: Option<Encoder>,
    items: Option<Vec<String>>,
    /// Exactly one of these two is present.
    weights: Option<Vec<f64>>,
    components: Option<Vec<Vec<f64>>>,
    duality_gap: Option<f64>,
    stop_reason: StopReason,
    fingerprints: Vec<Fingerprint>,
    loss_curve: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
struct MetricSettings {
    kind: MetricKind,
    cost: f64,
    id: Option<String>,
    index_base: usize,
    labels: Option<String>,
}

fn rows(matrix: ArrayView2<'_, f64>) -> Vec<Vec<f64>> {
    matrix.rows().into_iter().map(|row| row.to_vec()).collect()
}

fn check(holds: bool, problem: &str) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::model_file(format!("the model file is damaged: {problem}")))
    }
}

fn matrix(
    name: &str,
    rows: Vec<Vec<f64>>,
    shape: (usize, usize),
    range: (f64, f64),
) -> Result<Array2<f64>> {
    let odd_row = rows.iter().map(Vec::len).find(|&len| len != shape.1);
    if rows.len() != shape.0 || odd_row.is_some() {
        return Err(Error::model_file(format!(
            "`{name}` has the wrong shape: {} × {} where the model needs {} × {}",
            rows.len(),
            odd_row.unwrap_or(shape.1),
            shape.0,
            shape.1
        )));
    }
    let values = rows.concat();
    if let Some(value) = values.iter().find(|value| !(range.0..=range.1).contains(value)) {
        let (low, high) = range;
        return Err(Error::model_file(format!(
            "`{name}` holds {value:e}, outside {low:e} to {high:e}"
        )));
    }
    Ok(Array2::from_shape_vec(shape, values).expect("the shape was just checked"))
}

fn vector(name: &str, values: Vec<f64>, len: usize, range: (f64, f64)) -> Result<Vec<f64>> {
    Ok(matrix(name, vec![values], (1, len), range)?.into_iter().collect())
}

impl From<&LfrModel> for Lfr {
    fn from(model: &LfrModel) -> Self {
        Self {
            params: model.settings,
            target: model.target.clone(),
            sensitive: model.sensitive.clone(),
            groups: model.groups.clone(),
            encoder: model.metric().is_none().then(|| model.space.encoder().clone()),
            metric: model.metric().map(Metric::from),
            prototypes: rows(model.prototypes.view()),
            prototype_scores: rows(
                model.class_scores().unwrap_or(model.scores.view().insert_axis(Axis(1))),
            ),
            fitted_threshold: model.fitted_threshold,
            weight: model.weight.clone(),
            alpha: rows(model.alpha.view()),
            mean: model.mean.clone(),
            stop_reason: model.stop_reason,
            resume: model.resume,
            fingerprints: model.seen.clone(),
            held_out: model.held_out.clone(),
            frontier: model.frontier.clone(),
            loss_curve: model.loss_curve.clone(),
        }
    }
}

impl<Labels: Into<Target>, Scores: Into<Vec<f64>>> TryFrom<Lfr<Labels, Scores>> for LfrModel {
    type Error = Error;

    fn try_from(file: Lfr<Labels, Scores>) -> Result<Self> {
        let settings = file.params;
        settings.validate().or_else(|error| check(false, &error.to_string()))?;
        let target: Option<Target> = file.target.map(Into::into);
        target.as_ref().map_or(Ok(()), Target::validate)?;
        let classes = target.as_ref().filter(|target| target.is_multiclass()).map(Target::classes);
        check(classes.is_some() == settings.multiclass, "`multiclass` does not fit the `target`")?;
        file.sensitive.as_ref().map_or(Ok(()), Sensitive::validate)?;
        check(
            file.encoder.is_some() != file.metric.is_some(),
            "it needs either `encoder` or `metric`",
        )?;
        let space = match (file.encoder, file.metric) {
            (Some(encoder), _) => encoder.validate().map(|()| Space::Encoded(encoder))?,
            (None, metric) => {
                let metric = MetricModel::try_from(metric.expect("one of the two is present"))?;
                check(metric.encoder().is_some(), "its `metric` has no `encoder`")?;
                Space::Metric(Box::new(metric))
            }
        };
        let per_group = settings.alphas == Alphas::PerGroup;
        check((1..=MAX_GROUPS).contains(&file.groups.len()), "`groups` is empty or too long")?;
        check(!per_group || file.sensitive.is_some(), "per-group alphas need `sensitive`")?;
        check(file.resume.is_none_or(Position::is_valid), "`resume` is outside the schedule")?;
        let selects_one = |frontier: &Frontier| frontier.selected < frontier.candidates.len();
        check(file.frontier.as_ref().is_none_or(selects_one), "`frontier` selects no candidate")?;
        let (k, features) = (settings.prototypes, space.shape().width());
        check(features > 0, "it has no features")?;
        let alpha_rows = if per_group { file.groups.len() } else { 1 };
        let alpha_range =
            if settings.alphas == Alphas::Fixed { (1.0, 1.0) } else { (0.0, LARGEST) };
        let scores = file.prototype_scores.into_iter().map(Into::into).collect();
        let scores =
            matrix("prototype_scores", scores, (k, classes.map_or(1, <[_]>::len)), (0.0, 1.0))?;
        let are_chances = scores.sum_axis(Axis(1)).iter().all(|sum| (sum - 1.0).abs() < 1e-6);
        check(
            are_chances || !settings.multiclass,
            "a row of `prototype_scores` does not sum to 1",
        )?;
        let mut model = Self {
            settings,
            space,
            target,
            weight: file.weight,
            fitted_threshold: file.fitted_threshold,
            sensitive: file.sensitive,
            groups: file.groups,
            prototypes: matrix("prototypes", file.prototypes, (k, features), (-LARGEST, LARGEST))?,
            scores: Array1::zeros(0),
            class_scores: None,
            alpha: matrix("alpha", file.alpha, (alpha_rows, features), alpha_range)?,
            mean: vector("mean", file.mean, features, (-LARGEST, LARGEST))?,
            stop_reason: file.stop_reason,
            resume: file.resume,
            loss_curve: file.loss_curve,
            frontier: file.frontier,
            held_out: file.held_out,
            seen: file.fingerprints,
        };
        model.set_scores(scores);
        Ok(model)
    }
}

impl From<&MetricModel> for Metric {
    fn from(model: &MetricModel) -> Self {
        let (id, labels) = (model.id.clone(), model.labels.clone());
        Self {
            params: MetricSettings {
                kind: model.kind,
                cost: model.cost,
                id,
                index_base: model.index_base,
                labels,
            },
            encoder: model.encoder().cloned(),
            items: model.items().map(<[String]>::to_vec),
            weights: model.weights().map(|weights| weights.to_vec()),
            components: model.components().map(rows),
            duality_gap: model.duality_gap,
            stop_reason: model.stop_reason,
            fingerprints: model.seen.clone(),
            loss_curve: model.loss_curve.clone(),
        }
    }
}

impl TryFrom<Metric> for MetricModel {
    type Error = Error;

    fn try_from(file: Metric) -> Result<Self> {
        let MetricSettings { kind, cost, id, index_base, labels } = file.params;
        check(index_base <= 1, "`index_base` is neither 0 nor 1")?;
        check(cost > 0.0 && cost <= LARGEST, "`cost` is out of range")?;
        check(
            file.encoder.is_some() != file.items.is_some(),
            "it needs either `encoder` or `items`",
        )?;
        let items = match file.encoder {
            Some(encoder) => encoder.validate().map(|()| Items::Rows(encoder))?,
            None => Items::Named(file.items.unwrap_or_default()),
        };
        let features = items.shape().width();
        check(features > 0, "it has no features")?;
        let parameters = if kind == MetricKind::Diagonal {
            matrix("weights", file.weights.into_iter().collect(), (1, features), (0.0, LARGEST))?
        } else {
            let components = file.components.unwrap_or_default();
            let rank = if kind == MetricKind::Full {
                features
            } else {
                components.len().clamp(1, features)
            };
            matrix("components", components, (rank, features), (-LARGEST, LARGEST))?
        };
        Ok(Self {
            kind,
            cost,
            items,
            id,
            index_base,
            labels,
            parameters,
            duality_gap: file.duality_gap,
            stop_reason: file.stop_reason,
            loss_curve: file.loss_curve,
            seen: file.fingerprints,
        })
    }
}
