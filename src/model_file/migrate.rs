//! From version 1 to version 2.

use super::{v1, v2};

/// Relative to a column's centre, a scale this small is rounding noise. Frozen with the migration.
const ROUNDING: f64 = 1e-14;

/// A struct from the named fields of another, and from further fields.
macro_rules! moved {
    ($from:expr => $to:path { $($same:ident),+; $($rest:tt)* }) => {{
        use $to as To;
        To { $($same: $from.$same,)+ $($rest)* }
    }};
}
pub(super) use moved;

/// A candidate's figures, which all versions and the live type share.
macro_rules! candidate {
    ($from:expr => $to:path { $($rest:tt)* }) => {
        $crate::model_file::migrate::moved!($from => $to {
            accuracy, majority_accuracy, decision_gap, code_distance, discrimination, delta, gap,
            gap_error, train_gap, constant, qualifies, on_frontier; $($rest)*
        })
    };
}
pub(super) use candidate;

pub(super) fn lfr(old: v1::Lfr) -> v2::Lfr {
    let split = |column, test| v2::Split { column, test, except: Vec::new() };
    let target = |old: v1::Target| match old.one_against_rest {
        true => split(old.column, v2::Test::Equals(old.positive)),
        false => split(old.column, v2::Test::Values(vec![old.negative, old.positive])),
    };
    let splits =
        |old: Vec<v1::Split>| old.into_iter().map(|old| split(old.column, old.test)).collect();
    let candidate = |old: v1::Candidate<_>| v2::Candidate {
        figures: candidate!(old => v2::Figures { params: settings(old.params), stop_reason: old.stop_reason }),
        auc: None,
        disparate_impact: None,
        disparate_impact_error: None,
        train_disparate_impact: None,
    };
    let frontier = |old: v1::Frontier<_>| {
        let candidates = old.candidates.into_iter().map(candidate).collect();
        v2::Frontier { candidates, selected: old.selected, max_gap: old.max_gap }
    };
    moved!(old => v2::Lfr {
        groups, prototypes, alpha, mean, stop_reason, resume, fingerprints, held_out, loss_curve;
        params: settings(old.params),
        target: old.target.map(target),
        sensitive: old.sensitive.map(splits),
        quoted_groups: false,
        group_values: Vec::new(),
        score_point: None,
        weight: None,
        id: None,
        encoder: old.encoder.map(encoder),
        metric: old.metric.map(metric),
        prototype_scores: old.prototype_scores.into_iter().map(|score| vec![score]).collect(),
        fitted_threshold: None,
        guide: None,
        sketches: Vec::new(),
        frontier: old.frontier.map(frontier),
    })
}

pub(super) fn metric(old: v1::Metric<v1::Encoder>) -> v2::Metric {
    moved!(old => v2::Metric {
        params, items, weights, components, duality_gap, stop_reason, fingerprints, loss_curve;
        encoder: old.encoder.map(encoder),
        loss: None,
        prior: None,
        order_curve: None,
        similarity_curve: None,
        sketches: Vec::new(),
    })
}

fn settings(old: v1::Settings) -> v2::Settings {
    moved!(old => v2::Settings {
        prototypes, mode, distance, alphas, loss_scale, bins, parity_weight, reconstruction_weight,
        prediction_weight, decision_weight, ridge, triplet_weight, seed;
        fairness: "parity".into(), threshold: 0.5, ..Default::default()
    })
}

fn encoder(old: v1::Encoder) -> v2::Encoder {
    // Version 1 took the rounding noise of a constant column for its scale. The scale stays, so that
    // the model still recognises its training rows.
    let numeric = |old: v1::Numeric| {
        let is_noise = old.scale < 1.0 && old.scale <= ROUNDING * old.center.abs();
        moved!(old => v2::Numeric {
            name, center, scale, mean, missing_indicator, bins;
            tails: is_noise.then_some(v2::Tails::Cut),
        })
    };
    let numeric = old.numeric.into_iter().map(numeric).collect();
    v2::Encoder {
        numeric,
        categorical: old.categorical,
        bins: old.bins,
        missing: None,
        reading: None,
        lists: Vec::new(),
        durations: Vec::new(),
        profile: None,
        score: None,
    }
}
