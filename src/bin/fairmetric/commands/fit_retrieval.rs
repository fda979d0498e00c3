//! `fairmetric fit metric --queries`

use std::path::Path;

use fairmetric::{Encoding, MetricParams, Model, RetrievalFit, RetrievalParams, Side, StopReason};
use serde_json::Value;

use crate::console::{Console, to_json};
use crate::failure::{Outcome, bail};
use crate::flags::{FitFlags, Needs, ReadingFlags, SearchFlags, TripletFlags};
use crate::retrieval_summary::describe;

/// The flags of `fit metric` that such a fit takes.
pub struct Args<'a> {
    pub documents: Option<&'a Path>,
    pub search: &'a SearchFlags,
    pub side: Option<Side>,
    pub query_features: &'a [String],
    pub params: &'a MetricParams,
    pub naming: TripletFlags,
    pub fit: &'a FitFlags,
    pub reading: &'a ReadingFlags,
}

pub fn run(args: &Args<'_>, console: &Console) -> Outcome {
    let MetricParams { rank, holdout, encoding, run, .. } = args.params;
    if *encoding != Encoding::new().features(&encoding.features).ignore(&encoding.ignore) {
        bail!(usage, "embeddings are taken as they are, so of the encoding flags, --queries takes only "
            "--features and --ignore");
    }
    let mut params = RetrievalParams::new()
        .features(&encoding.features)
        .query_features(args.query_features)
        .ignore(&encoding.ignore)
        .run(run.clone());
    (params.rank, params.holdout, params.side) = (*rank, *holdout, args.side);
    let inputs =
        Vec::from_iter(args.documents.into_iter().chain(args.search.paths().map(|path| &**path)));
    let fitting = args.fit.start(&inputs, &mut params.run, console)?;
    params = params.checkpoint(args.fit.checkpoint_every, fitting.keeper());
    if let Some(path) = &args.fit.init {
        params = params.init(Model::load(path)?.into_retrieval()?);
    }
    let read = args.search.read(
        (args.documents, Needs::of(encoding).with_the_rest()),
        &args.naming,
        params.init.as_deref(),
        args.reading,
    )?;

    let fit = fitting.run(|| params.fit(&read.documents, &read.queries, &read.relevant))?;
    console.announce(&fit.notices);
    let is_finished = fit.stop_reason != StopReason::Interrupted;
    args.fit.deliver(&fitting, (fit.model.clone(), is_finished), || report(&fit), || describe(&fit))
}

fn report(fit: &RetrievalFit) -> Value {
    let mut report = to_json(fit);
    report["params"] = fit.model.settings();
    report
}
