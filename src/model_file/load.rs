//! From the newest format to live models, with the checks after which no use of one can panic.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashSet;
use ndarray::{Array2, Axis};
use serde::de::DeserializeOwned;

use super::migrate::{candidate, moved};
use super::v2;
use crate::data::encoder::bins::{Bins, MAX_BINS};
use crate::data::encoder::numeric::{Numeric, Tails};
use crate::data::encoder::profile::{ColumnProfile, Spread, TableProfile};
use crate::data::encoder::{Categorical, MAX_DENSE_FEATURES};
use crate::data::key::{ValueKey, is_number};
use crate::data::sensitive::MAX_GROUPS;
use crate::data::split::{MAX_LEVELS, RowSplit, Test};
use crate::data::{EmbeddingColumns, Encoder, ReadingRules, RowNames, Sensitive, Target};
use crate::diagnostic::{Error, ErrorKind, Result, bail};
use crate::io::{Limit, quoted};
use crate::lfr::guide::{Fold, Guide, MAX_STRATA, forests_for};
use crate::lfr::model::History;
use crate::lfr::model::frontier::Frontier;
use crate::lfr::model::schema::Schema;
use crate::lfr::model::space::Space;
use crate::lfr::weighted::schedule::Position;
use crate::lfr::{Candidate, LfrModel, LfrParameters, LfrSettings, ScorePoint};
use crate::metric::MetricModel;
use crate::metric::calibration::{Calibration, Curve};
use crate::metric::model::Items;
use crate::problem::variant::{Alphas, MetricKind, Side};
use crate::provenance::Provenance;
use crate::provenance::fingerprint::Fingerprint;
use crate::provenance::sketch::Sketch;
use crate::retrieval::RetrievalModel;
use crate::retrieval::params::MAX_WIDTH;
use crate::trees::{self, Binning, Forest, MOST_CUTS, MOST_LEAVES, Tree};

/// Beyond this, products of a model's numbers could overflow.
const LARGEST: f64 = 1e40;
const ANY: Allowed = -LARGEST..=LARGEST;

/// The values that a matrix or a vector may hold.
type Allowed = RangeInclusive<f64>;

fn damaged(problem: impl Display) -> Error {
    Error::new(ErrorKind::ModelFile, format!("the model file is damaged: {problem}"))
}

fn check(holds: bool, problem: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(damaged(problem)) }
}

fn matrix(
    name: &str,
    rows: Vec<Vec<f64>>,
    shape: [usize; 2],
    range: Allowed,
) -> Result<Array2<f64>> {
    let [height, width] = shape;
    let found = rows.iter().map(Vec::len).find(|&len| len != width).unwrap_or(width);
    if [rows.len(), found] != shape {
        bail!(ModelFile, "`{name}` has the wrong shape: " (rows.len()) " × {found} where the model "
            "needs {height} × {width}");
    }
    let values = rows.concat();
    if let Some(value) = values.iter().find(|value| !range.contains(*value)) {
        let (low, high) = range.into_inner();
        bail!(ModelFile, "`{name}` holds {value:e}, outside {low:e} to {high:e}");
    }
    Ok(Array2::from_shape_vec(shape, values).expect("the shape was just checked"))
}

fn vector(name: &str, values: Vec<f64>, len: usize, range: Allowed) -> Result<Vec<f64>> {
    Ok(matrix(name, vec![values], [1, len], range)?.into_iter().collect())
}

fn choice<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_value(text.into()).map_err(damaged)
}

/// The settings go by their keys, so a new one needs only its field in the format.
fn settings(file: &v2::Settings) -> Result<LfrSettings> {
    let mut keys = serde_json::to_value(file).map_err(damaged)?;
    // A file leaves these out when they are false.
    keys["use_group"] = file.use_group.into();
    keys["auto_prototypes"] = file.auto_prototypes.into();
    serde_json::from_value(keys).map_err(damaged)
}

fn frontier(file: v2::Frontier, score: Option<v2::ScorePoint>) -> Result<Frontier> {
    check(file.selected < file.candidates.len(), "`frontier` selects no candidate")?;
    let candidate = |file: &v2::Candidate| {
        Ok(candidate!(file.figures => Candidate {
            params: settings(&file.figures.params)?,
            stop_reason: choice(&file.figures.stop_reason)?,
            auc: file.auc,
            disparate_impact: file.disparate_impact,
            disparate_impact_error: file.disparate_impact_error,
            train_disparate_impact: file.train_disparate_impact,
        }))
    };
    let candidates = file.candidates.iter().map(candidate).collect::<Result<_>>()?;
    let score =
        score.map(|file| moved!(file => ScorePoint { accuracy, gap, auc, disparate_impact; }));
    Ok(Frontier { candidates, selected: file.selected, max_gap: file.max_gap, score })
}

fn provenance(
    fingerprints: Vec<v2::Fingerprint>,
    sketches: Vec<v2::Sketch>,
    held_out: Option<v2::Fingerprint>,
) -> Result<Provenance> {
    let fingerprint = |v2::Fingerprint { rows, hash }| Fingerprint { rows, hash };
    Ok(Provenance {
        fingerprints: fingerprints.into_iter().map(fingerprint).collect(),
        sketches: sketches.into_iter().map(sketch).collect::<Result<_>>()?,
        held_out: held_out.map(fingerprint),
    })
}

fn sketch(file: v2::Sketch) -> Result<Sketch> {
    let fits = |counts: &[u64]| {
        counts.iter().try_fold(file.rows as u64, |left, &count| left.checked_sub(count)).is_some()
    };
    let is_sound = !file.counts.is_empty() && fits(&file.counts) && fits(&file.stratum_counts);
    check(is_sound, "one of the `sketches` is not valid")?;
    Ok(moved!(file => Sketch { rows, counts, stratum_counts, doubles, signs; }))
}

fn profile(file: v2::Profile, encoder: &Encoder) -> Result<TableProfile> {
    let (names, problem) = (encoder.columns(), "the encoder's `profile` does not suit its columns");
    check(file.rows > 0 && file.columns.len() == names.len(), problem)?;
    let usual = |(at, v2::Usual { spread, counts }): (usize, v2::Usual)| {
        let spread = spread.map(|file| moved!(file => Spread { common, edges, fences; }));
        let cells = match (at.checked_sub(encoder.numeric.len()), &spread) {
            (None, Some(spread)) if spread.edges.len() <= MAX_BINS => Some(spread.cells()),
            (Some(at), None) => Some(encoder.categorical[at].levels.len() + 1),
            _ => None,
        };
        check(cells.is_some_and(|cells| counts.iter().all(|own| own.len() == cells)), problem)?;
        Ok(ColumnProfile { name: names[at].to_owned(), spread, counts })
    };
    let columns = file.columns.into_iter().enumerate().map(usual).collect::<Result<_>>()?;
    Ok(TableProfile { rows: file.rows, columns })
}

/// Only a number can have two spellings among a column's levels.
fn are_distinct<'a>(names: impl IntoIterator<Item = Option<&'a str>>) -> bool {
    let identity = |name: &'a str| (ValueKey::of(name), is_number(name).then_some(name));
    let mut seen = HashSet::default();
    names.into_iter().all(|name| name != Some("") && seen.insert(name.map(identity)))
}

fn split(v2::Split { column, test, except }: v2::Split) -> Result<RowSplit> {
    let test = match test {
        v2::Test::Values(values) => Test::Values(values),
        v2::Test::Equals(value) => Test::Equals(value, except),
        v2::Test::Above(number) => Test::Compare(">", number),
        v2::Test::AtLeast(number) => Test::Compare(">=", number),
        v2::Test::Below(number) => Test::Compare("<", number),
        v2::Test::AtMost(number) => Test::Compare("<=", number),
    };
    let values: Vec<&String> = match &test {
        Test::Values(values) => values.iter().collect(),
        Test::Equals(value, except) => except.iter().chain([value]).collect(),
        Test::Compare(..) => Vec::new(),
    };
    let problem = format!("the groups or labels of {} are repeated or too many", quoted(&column));
    let names = values.iter().map(|value| Some(value.as_str()));
    check(values.len() <= MAX_GROUPS && are_distinct(names), &problem)?;
    Ok(RowSplit { column, test })
}

fn encoder(file: v2::Encoder) -> Result<Encoder> {
    let invalid = |name: &str| format!("the encoding of the column {} is not valid", quoted(name));
    let numeric = |file: v2::Numeric| {
        let bins = file.bins.map(|bins| moved!(bins => Bins { values, upper_edges; }));
        let ascends = |list: &[f64]| list.is_sorted_by(|a, b| a < b);
        let is_sound = |b: &Bins| {
            (1..=MAX_BINS).contains(&b.len()) && ascends(&b.values) && ascends(&b.upper_edges)
        };
        check(file.scale > 0.0 && bins.as_ref().is_none_or(is_sound), &invalid(&file.name))?;
        let tails = match file.tails {
            None => Tails::Linear,
            Some(v2::Tails::Compressed) => Tails::Compressed,
            Some(v2::Tails::Cut) => Tails::Cut,
        };
        Ok(moved!(file => Numeric { name, center, scale, mean, missing_indicator; tails, bins }))
    };
    let categorical = |v2::Categorical { name, levels }| {
        let is_sound = (1..=MAX_LEVELS).contains(&levels.len())
            && are_distinct(levels.iter().map(Option::as_deref));
        check(is_sound, &invalid(&name)).map(|()| Categorical { name, levels })
    };
    let encoder = Encoder {
        numeric: file.numeric.into_iter().map(numeric).collect::<Result<_>>()?,
        categorical: file.categorical.into_iter().map(categorical).collect::<Result<_>>()?,
        bins: file.bins,
        missing: file.missing,
        rules: file.reading.map_or(ReadingRules::Raw, |v2::Reading::Typed| ReadingRules::Typed),
        lists: file.lists,
        durations: file.durations,
        profile: Arc::default(),
        score: file.score,
    };
    check(encoder.score.is_none_or(|at| at < encoder.numeric.len()), "`score` is no column")?;
    let columns = encoder.columns();
    let is_sound = HashSet::from_iter(&columns).len() == columns.len()
        && (1..=Limit::COLUMNS.0).contains(&columns.len())
        && encoder.shape().dense <= MAX_DENSE_FEATURES
        && encoder.lists.iter().map(|list| list.1).fold(0, usize::saturating_add)
            <= Limit::COLUMNS.0
        && encoder.bins <= MAX_BINS;
    check(is_sound, "the encoder's columns are missing, repeated or too many")?;
    let profile = file.profile.map(|file| profile(file, &encoder)).transpose()?;
    Ok(Encoder { profile: profile.unwrap_or_else(|| encoder.guess_profile()).into(), ..encoder })
}

fn forests(file: Vec<v2::Forest>, count: usize, columns: usize) -> Result<Vec<Forest>> {
    check(file.len() == count, "the `guide` has the wrong number of forests")?;
    // A sum of such values stays finite.
    let is_modest = |value: &f32| value.abs() <= 1e20;
    let tree = |v2::Tree { splits, values }| {
        let split = |(leaf, column, low, high)| trees::LeafSplit { leaf, column, low, high };
        let splits: Vec<trees::LeafSplit> = splits.into_iter().map(split).collect();
        let exists = |(made, split): (usize, &trees::LeafSplit)| {
            usize::from(split.leaf) <= made
                && (split.column as usize) < columns
                && split.low <= split.high
        };
        let is_sound = values.len() == splits.len() + 1
            && values.len() <= MOST_LEAVES
            && values.iter().all(is_modest)
            && splits.iter().enumerate().all(exists);
        check(is_sound, "a tree of the `guide` is not valid").map(|()| Tree { splits, values })
    };
    let forest = |v2::Forest { start, trees }| {
        check(is_modest(&start), "a forest of the `guide` is not valid")?;
        Ok(Forest { start, trees: trees.into_iter().map(tree).collect::<Result<_>>()? })
    };
    file.into_iter().map(forest).collect()
}

fn guide(file: v2::Guide, model: &LfrModel) -> Result<(Arc<Guide>, Array2<f64>)> {
    let (shape, reads_group) = (model.schema.space.shape(), model.settings.use_group);
    let attributes = model.schema.compared();
    let stand_ins = 1 + usize::from(model.score().is_some());
    let (groups, classes) = (attributes.parts(), model.classes().len().max(stand_ins));
    let binning = Binning { edges: file.edges, levels: file.levels };
    let is_sound = (binning.edges.len(), binning.levels.len()) == (shape.dense, shape.levels.len())
        && binning.edges.iter().all(|edges| edges.len() <= MOST_CUTS && edges.is_sorted())
        && binning.levels.iter().all(|levels| levels.len() <= MOST_CUTS && levels.is_sorted());
    check(is_sound, "the bins of the `guide` do not suit the features")?;
    let is_sound = !file.folds.is_empty()
        && groups * classes <= MAX_STRATA
        && (!reads_group || model.schema.groups.len() <= MOST_CUTS);
    check(is_sound, "the `guide` has no folds, or too many strata")?;
    let guessed = attributes.iter().filter(|_| !reads_group).map(|own| forests_for(own.parts()));
    let (width, guessed) = (binning.width(), guessed.sum());
    let inputs = width + usize::from(reads_group);
    let fold = |file: v2::Fold| {
        let of_class = forests(file.of_class, forests_for(classes), inputs)?;
        Ok(Fold { of_class, of_group: forests(file.of_group, guessed, width + 1)? })
    };
    let folds = file.folds.into_iter().map(fold).collect::<Result<_>>()?;
    let importances = vector("importances", file.importances, inputs, 0.0..=1.0)?;
    let size = [model.settings.prototypes, groups * classes];
    let coefficients = matrix("prices", file.prices, size, ANY)?;
    Ok((
        Guide { binning, attributes, classes, reads_group, folds, importances }.into(),
        coefficients,
    ))
}

pub(super) fn space(encoding: Option<v2::Encoder>, learned: Option<v2::Metric>) -> Result<Space> {
    match (encoding, learned) {
        (Some(file), None) => encoder(file).map(Space::Encoded),
        (None, Some(file)) => {
            let metric = metric(file)?;
            check(metric.encoder().is_some(), "its `metric` has no `encoder`")?;
            Ok(Space::Metric(Box::new(metric)))
        }
        _ => Err(damaged("it needs either `encoder` or `metric`")),
    }
}

pub(super) fn lfr(file: v2::Lfr) -> Result<LfrModel> {
    let settings = settings(&file.params)?;
    settings.validate().and(settings.weighted().check_weights()).map_err(damaged)?;
    let target = file.target.map(split).transpose()?.map(Target::new);
    let most = if settings.multiclass { Target::MAX_CLASSES } else { 2 };
    let classes = target.as_ref().map(|target| target.classes.len());
    let is_sound = classes.is_none_or(|count| (2..=most).contains(&count));
    check(is_sound, "the target's labels are too few or too many")?;
    check(classes.is_some() || !settings.multiclass, "`multiclass` needs a `target`")?;
    let splits =
        file.sensitive.map(|splits| splits.into_iter().map(split).collect()).transpose()?;
    let (each, quotes_values) = (settings.each(), file.quoted_groups);
    let sensitive = splits.map(|splits| Sensitive { splits, quotes_values, each });
    let specs = sensitive.as_ref().map_or(0, |own| own.splits.len());
    let is_sound = file.group_values.len() == if each { file.groups.len() } else { 0 }
        && file.group_values.iter().all(|values| specs > 0 && values.len() == specs);
    check(is_sound, "`group_values` do not suit `groups` and `sensitive`")?;
    let resume = file.resume.map(|at| Position { stage: at.stage, iterations: at.iterations });
    let space = space(file.encoder, file.metric)?;
    let per_group = settings.alphas == Alphas::PerGroup;
    check((1..=MAX_GROUPS).contains(&file.groups.len()), "`groups` is empty or too long")?;
    check(!per_group || sensitive.is_some(), "per-group alphas need `sensitive`")?;
    check(!settings.use_group || sensitive.is_some(), "`use_group` needs `sensitive`")?;
    check(settings.has_guide() == file.guide.is_some(), "`guide` does not agree with `params`")?;
    check(space.encoder().score.is_none() || settings.has_guide(), "`score` needs a `guide`")?;
    check(
        space.encoder().score.is_none() || space.metric().is_none(),
        "a `metric` has no `score`",
    )?;
    check(resume.is_none_or(Position::is_valid), "`resume` is outside the schedule")?;
    let (k, features) = (settings.prototypes, space.shape().width());
    check(features > 0, "it has no features")?;
    let alpha_rows = if per_group { file.groups.len() } else { 1 };
    let alpha_range = if settings.alphas == Alphas::Fixed { 1.0..=1.0 } else { 0.0..=LARGEST };
    let width = classes.filter(|_| settings.multiclass).unwrap_or(1);
    let scores = matrix("prototype_scores", file.prototype_scores, [k, width], 0.0..=1.0)?;
    let sum_to_1 = scores.sum_axis(Axis(1)).iter().all(|sum| (sum - 1.0).abs() < 1e-6);
    check(sum_to_1 || !settings.multiclass, "a row of `prototype_scores` does not sum to 1")?;
    let prototypes = matrix("prototypes", file.prototypes, [k, features], ANY)?;
    let alpha = matrix("alpha", file.alpha, [alpha_rows, features], alpha_range)?;
    let mean = vector("mean", file.mean, features, ANY)?;
    let mut model = LfrModel {
        settings,
        schema: moved!(file => Schema { groups, group_values, weight, id; space, target, sensitive }),
        parameters: LfrParameters::new(prototypes, scores, alpha, mean),
        history: moved!(file => History {
            loss_curve, fitted_threshold;
            resume,
            stop_reason: choice(&file.stop_reason)?,
            frontier: file.frontier.map(|own| frontier(own, file.score_point)).transpose()?,
            file: Default::default(),
        }),
        provenance: provenance(file.fingerprints, file.sketches, file.held_out)?,
    };
    model.parameters.guide = file.guide.map(|file| guide(file, &model)).transpose()?;
    Ok(model)
}

pub(super) fn metric(file: v2::Metric) -> Result<MetricModel> {
    let v2::MetricSettings { kind, cost, id, index_base, labels } = file.params;
    let kind: MetricKind = choice(&kind)?;
    check(index_base <= 1, "`index_base` is neither 0 nor 1")?;
    check(cost > 0.0 && cost <= LARGEST, "`cost` is out of range")?;
    check(file.encoder.is_some() != file.items.is_some(), "it needs either `encoder` or `items`")?;
    let items = match file.encoder {
        Some(file) => Items::Rows(encoder(file)?),
        None => Items::Named(file.items.unwrap_or_default()),
    };
    let features = items.shape().width();
    check(features > 0, "it has no features")?;
    let parameters = if kind == MetricKind::Diagonal {
        matrix("weights", file.weights.into_iter().collect(), [1, features], 0.0..=LARGEST)?
    } else {
        let components = file.components.unwrap_or_default();
        let rank =
            if kind == MetricKind::Full { features } else { components.len().clamp(1, features) };
        matrix("components", components, [rank, features], ANY)?
    };
    let curve = |v2::Curve { offset, slope, intercept, lapse }| {
        let is_sound = offset > 0.0 && slope >= 0.0 && (0.0..=0.5).contains(&lapse);
        check(is_sound, "a curve's `offset`, `slope` or `lapse` is out of range")?;
        Result::<_>::Ok(Curve { offset, slope, intercept, lapse })
    };
    Ok(MetricModel {
        kind,
        cost,
        loss: file.loss.as_deref().map(choice).transpose()?.unwrap_or_default(),
        prior: file.prior.as_deref().map(choice).transpose()?.unwrap_or_default(),
        calibration: Calibration {
            order: file.order_curve.map(curve).transpose()?,
            similarity: file.similarity_curve.map(curve).transpose()?,
        },
        items,
        id,
        index_base,
        labels,
        parameters,
        duality_gap: file.duality_gap,
        stop_reason: choice(&file.stop_reason)?,
        loss_curve: file.loss_curve,
        provenance: provenance(file.fingerprints, file.sketches, None)?,
        file: Default::default(),
    })
}

pub(super) fn retrieval(file: v2::Retrieval) -> Result<RetrievalModel> {
    let (side, width) = (choice(&file.side)?, file.columns.len());
    let is_sound =
        (2..=MAX_WIDTH).contains(&width) && HashSet::from_iter(&file.columns).len() == width;
    check(is_sound, "its `columns` are missing, repeated or too many")?;
    check(file.index_base <= 1, "`index_base` is neither 0 nor 1")?;
    let rank = if side == Side::Query { width } else { file.matrix.len().clamp(2, width) };
    let rows = file.matrix.into_iter().map(|row| row.into_iter().map(f64::from).collect());
    // A fit leaves rows of about unit length, and the backends square these in f32.
    let matrix = matrix("matrix", rows.collect(), [rank, width], -1e6..=1e6)?.mapv(|x| x as f32);
    check(matrix.iter().any(|x| x.abs() > 1e-6), "its `matrix` is zero")?;
    Ok(RetrievalModel {
        columns: EmbeddingColumns { names: file.columns, are_picked: file.picked_columns },
        query_features: file.query_features,
        names: moved!(file => RowNames { query_id, document_id, index_base; }),
        side,
        first_document: file.first_document.map(|own| moved!(own => Fingerprint { rows, hash; })),
        kind: choice(&file.map)?,
        matrix,
        stop_reason: choice(&file.stop_reason)?,
        loss_curve: file.loss_curve,
        provenance: provenance(file.fingerprints, file.sketches, None)?,
        file: Default::default(),
    })
}
