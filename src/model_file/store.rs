//! From live models to the newest format.

use ndarray::{ArrayView2, Axis};

use super::migrate::{candidate, moved};
use super::v2;
use crate::data::encoder::numeric::{Numeric, Tails};
use crate::data::encoder::profile::{ColumnProfile, TableProfile};
use crate::data::split::{RowSplit, Test};
use crate::data::{Encoder, ReadingRules};
use crate::lfr::guide::{Fold, Guide};
use crate::lfr::model::frontier::Frontier;
use crate::lfr::model::space::Space;
use crate::lfr::{Candidate, LfrModel, LfrSettings};
use crate::metric::MetricModel;
use crate::metric::calibration::Curve;
use crate::provenance::fingerprint::Fingerprint;
use crate::provenance::sketch::Sketch;
use crate::retrieval::RetrievalModel;
use crate::trees::{Forest, Tree};

pub(super) fn lfr(model: &LfrModel) -> v2::Lfr {
    let LfrModel { schema, parameters, provenance, history, .. } = model;
    let scores = model.class_scores().unwrap_or(parameters.scores.view().insert_axis(Axis(1)));
    let (encoder, metric) = space(&schema.space);
    v2::Lfr {
        params: settings(&model.settings),
        target: schema.target.as_ref().map(|target| split(&target.split)),
        sensitive: schema.sensitive.as_ref().map(|s| s.splits.iter().map(split).collect()),
        groups: schema.groups.clone(),
        quoted_groups: schema.sensitive.as_ref().is_some_and(|s| s.quotes_values),
        group_values: schema.group_values.clone(),
        weight: schema.weight.clone(),
        id: schema.id.clone(),
        encoder,
        metric,
        prototypes: rows(parameters.prototypes.view()),
        prototype_scores: rows(scores),
        fitted_threshold: history.fitted_threshold,
        alpha: rows(parameters.alpha.view()),
        mean: parameters.mean.clone(),
        stop_reason: history.stop_reason.to_string(),
        resume: history.resume.map(|at| moved!(at => v2::Position { stage, iterations; })),
        fingerprints: provenance.fingerprints.iter().map(fingerprint).collect(),
        sketches: provenance.sketches.iter().map(sketch).collect(),
        held_out: provenance.held_out.as_ref().map(fingerprint),
        frontier: history.frontier.as_ref().map(frontier),
        score_point: (history.frontier.as_ref().and_then(|frontier| frontier.score))
            .map(|live| moved!(live => v2::ScorePoint { accuracy, gap, auc, disparate_impact; })),
        loss_curve: history.loss_curve.clone(),
        guide: parameters.guide.as_ref().map(|(live, own)| guide(live, own.view())),
    }
}

pub(super) fn space(live: &Space) -> (Option<v2::Encoder>, Option<v2::Metric>) {
    match live {
        Space::Encoded(live) => (Some(encoder(live)), None),
        Space::Metric(live) => (None, Some(metric(live))),
    }
}

fn guide(live: &Guide, coefficients: ArrayView2<'_, f64>) -> v2::Guide {
    let tree = |live: &Tree| v2::Tree {
        splits: live.splits.iter().map(|s| (s.leaf, s.column, s.low, s.high)).collect(),
        values: live.values.clone(),
    };
    let forest =
        |f: &Forest| v2::Forest { start: f.start, trees: f.trees.iter().map(tree).collect() };
    let forests = |live: &[Forest]| live.iter().map(forest).collect();
    let fold =
        |f: &Fold| v2::Fold { of_class: forests(&f.of_class), of_group: forests(&f.of_group) };
    v2::Guide {
        prices: rows(coefficients),
        importances: live.importances.clone(),
        edges: live.binning.edges.clone(),
        levels: live.binning.levels.clone(),
        folds: live.folds.iter().map(fold).collect(),
    }
}

pub(super) fn metric(model: &MetricModel) -> v2::Metric {
    let curve = |live: Curve| moved!(live => v2::Curve { offset, slope, intercept, lapse; });
    v2::Metric {
        params: v2::MetricSettings {
            kind: model.kind.to_string(),
            cost: model.cost,
            id: model.id.clone(),
            index_base: model.index_base,
            labels: model.labels.clone(),
        },
        encoder: model.encoder().map(encoder),
        items: model.items().map(<[String]>::to_vec),
        weights: model.weights().map(|weights| weights.to_vec()),
        components: model.components().map(rows),
        loss: (model.loss != Default::default()).then(|| model.loss.to_string()),
        prior: (model.prior != Default::default()).then(|| model.prior.to_string()),
        order_curve: model.calibration.order.map(curve),
        similarity_curve: model.calibration.similarity.map(curve),
        duality_gap: model.duality_gap,
        stop_reason: model.stop_reason.to_string(),
        fingerprints: model.provenance.fingerprints.iter().map(fingerprint).collect(),
        sketches: model.provenance.sketches.iter().map(sketch).collect(),
        loss_curve: model.loss_curve.clone(),
    }
}

pub(super) fn retrieval(model: &RetrievalModel) -> v2::Retrieval {
    v2::Retrieval {
        side: model.side.to_string(),
        map: model.kind.to_string(),
        columns: model.columns.names.clone(),
        picked_columns: model.columns.are_picked,
        query_features: model.query_features.clone(),
        query_id: model.names.query_id.clone(),
        document_id: model.names.document_id.clone(),
        index_base: model.names.index_base,
        first_document: model.first_document.as_ref().map(fingerprint),
        matrix: rows(model.matrix.view()),
        stop_reason: model.stop_reason.to_string(),
        fingerprints: model.provenance.fingerprints.iter().map(fingerprint).collect(),
        sketches: model.provenance.sketches.iter().map(sketch).collect(),
        loss_curve: model.loss_curve.clone(),
    }
}

/// The settings go by their keys, so a new one needs only its field in the format.
fn settings(live: &LfrSettings) -> v2::Settings {
    let keys = serde_json::to_value(live).expect("settings are plain data");
    serde_json::from_value(keys).expect("the format has each setting")
}

fn frontier(live: &Frontier) -> v2::Frontier {
    let candidate = |live: &Candidate| {
        let (params, stop_reason) = (settings(&live.params), live.stop_reason.to_string());
        moved!(live => v2::Candidate {
            auc, disparate_impact, disparate_impact_error, train_disparate_impact;
            figures: candidate!(live => v2::Figures { params, stop_reason }),
        })
    };
    let candidates = live.candidates.iter().map(candidate).collect();
    v2::Frontier { candidates, selected: live.selected, max_gap: live.max_gap }
}

fn split(live: &RowSplit) -> v2::Split {
    let (test, except) = match live.test.clone() {
        Test::Values(values) => (v2::Test::Values(values), Vec::new()),
        Test::Equals(value, except) => (v2::Test::Equals(value), except),
        Test::Compare(">", number) => (v2::Test::Above(number), Vec::new()),
        Test::Compare(">=", number) => (v2::Test::AtLeast(number), Vec::new()),
        Test::Compare("<", number) => (v2::Test::Below(number), Vec::new()),
        Test::Compare(_, number) => (v2::Test::AtMost(number), Vec::new()),
    };
    v2::Split { column: live.column.clone(), test, except }
}

fn encoder(live: &Encoder) -> v2::Encoder {
    let numeric = |live: Numeric| {
        let tails = match live.tails {
            Tails::Linear => None,
            Tails::Compressed => Some(v2::Tails::Compressed),
            Tails::Cut => Some(v2::Tails::Cut),
        };
        let bins = live.bins.map(|bins| moved!(bins => v2::Bins { values, upper_edges; }));
        moved!(live => v2::Numeric { name, center, scale, mean, missing_indicator; tails, bins })
    };
    let categorical = live.categorical.iter().cloned();
    v2::Encoder {
        numeric: live.numeric.iter().cloned().map(numeric).collect(),
        categorical: categorical.map(|c| moved!(c => v2::Categorical { name, levels; })).collect(),
        bins: live.bins,
        missing: live.missing.clone(),
        reading: (live.rules == ReadingRules::Typed).then_some(v2::Reading::Typed),
        lists: live.lists.clone(),
        durations: live.durations.clone(),
        profile: (live.profile.rows > 0).then(|| profile(&live.profile)),
        score: live.score,
    }
}

fn profile(live: &TableProfile) -> v2::Profile {
    let usual = |ColumnProfile { spread, counts, .. }| {
        let spread = spread.map(|live| moved!(live => v2::Spread { common, edges, fences; }));
        v2::Usual { spread, counts }
    };
    v2::Profile { rows: live.rows, columns: live.columns.iter().cloned().map(usual).collect() }
}

fn sketch(live: &Sketch) -> v2::Sketch {
    let live = live.clone();
    moved!(live => v2::Sketch { rows, counts, stratum_counts, doubles, signs; })
}

fn fingerprint(live: &Fingerprint) -> v2::Fingerprint {
    v2::Fingerprint { rows: live.rows, hash: live.hash.clone() }
}

fn rows<T: Clone>(matrix: ArrayView2<'_, T>) -> Vec<Vec<T>> {
    matrix.rows().into_iter().map(|row| row.to_vec()).collect()
}
