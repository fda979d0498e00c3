//! A metric for search and its figures, laid out for people.

use fairmetric::{MapKind, RetrievalFigures, RetrievalFit, RetrievalModel, RetrievalScores, Side};

use crate::summary::{self, count, figure};

pub fn scores(scores: &RetrievalScores) -> String {
    let row = |name: &str, figures: RetrievalFigures| {
        [name.to_owned()].into_iter().chain(figures.named().map(|own| figure(own.1))).collect()
    };
    let header = Vec::from_iter([""].into_iter().chain(scores.metric.named().map(|own| own.0)));
    summary::table(
        &header,
        &[row("This metric", scores.metric), row("Untouched", scores.untouched)],
        1,
    )
}

pub fn map(model: &RetrievalModel) -> String {
    let [width, rank] = [model.width(), model.rank()].map(count);
    match (model.kind(), model.side()) {
        (MapKind::Identity, _) => {
            format!(
                "the identity on {width} dimensions, since nothing clearly beat the untouched vectors"
            )
        }
        (MapKind::PrincipalComponents, _) => format!(
            "the documents' first {rank} of {width} principal components, since nothing clearly beat those"
        ),
        (_, Side::Query) => {
            format!("a map of the queries' {width} dimensions; the documents stay as they are")
        }
        _ => format!("one map of queries and documents, from {width} dimensions to {rank}"),
    }
}

pub fn describe(fit: &RetrievalFit) -> String {
    let [queries, documents] = [fit.held_out.queries, fit.held_out.documents].map(count);
    let role = if fit.is_test {
        "that took no part in the fit"
    } else {
        "that were held out to choose its steps"
    };
    let stop = summary::stop(fit.stop_reason);
    let fields = [
        ("Model", map(&fit.model)),
        (
            "Training",
            format!(
                "{} relevant pairs of {} queries",
                count(fit.pairs),
                count(fit.training_queries)
            ),
        ),
        ("Pairs name", fit.model.naming()),
        ("Steps", format!("{} of the {} that were tried; it {stop}", fit.steps, fit.steps_tried)),
    ];
    format!(
        "Fitted a metric for search in {:.2} s on {}\n\nAmong {documents} documents, for {queries} queries {role}\n{}\n{}",
        fit.seconds,
        summary::device(&fit.device),
        scores(&fit.held_out),
        summary::fields(&fields)
    )
}
