//! `fairmetric fit metric`

use std::path::{Path, PathBuf};

use fairmetric::{MetricFit, MetricModel, MetricParams, Model, Side, StopReason};
use serde_json::{Value, json};

use super::fit_retrieval;
use crate::console::{Console, to_json};
use crate::failure::{Outcome, bail};
use crate::flags::labels::{UNNAMED, with_labels};
use crate::flags::{AnswerFiles, FitFlags, Needs, ReadingFlags, SearchFlags, TripletFlags};
use crate::metric_summary::describe;

const ANSWERS: [&str; 3] = ["triplets", "pairs", "quadruplets"];
/// What a metric for search has no use for, besides those.
const NOT_FOR_SEARCH: [&str; 11] = [
    "labels",
    "labels_file",
    "weight",
    "test",
    "test_labels_file",
    "test_triplets",
    "cost",
    "auto",
    "kind",
    "loss",
    "prior",
];

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
#[command(group = clap::ArgGroup::new("evidence").required(true).multiple(true)
    .args(ANSWERS).args(["labels", "labels_file", "queries"]))]
#[command(mut_arg("queries", |flag| flag.conflicts_with_all(ANSWERS).conflicts_with_all(NOT_FOR_SEARCH)))]
#[command(mut_arg("labels", |flag| flag.conflicts_with_all(ANSWERS).requires("data")))]
pub struct Args {
    /// The items' features, or the documents' embeddings. Without it, each item named in the triplets is its own category
    data: Option<PathBuf>,
    #[command(flatten)]
    answers: AnswerFiles,
    /// Each answer counts as many times as this column of its file says
    #[arg(long, value_name = "COL")]
    weight: Option<String>,
    /// A file with a label for each row of DATA; --labels names its column if it has several
    #[arg(long, value_name = "FILE", conflicts_with_all = ANSWERS, requires = "data")]
    labels_file: Option<PathBuf>,
    /// Report how often these labelled rows have the label of their nearest training row
    #[arg(long, value_name = "FILE", conflicts_with = "holdout")]
    test: Option<PathBuf>,
    /// As --labels-file, for --test
    #[arg(long, value_name = "FILE", requires = "test")]
    test_labels_file: Option<PathBuf>,
    /// Report the accuracy on these answers too
    #[arg(long, value_name = "FILE", conflicts_with = "holdout")]
    test_triplets: Option<PathBuf>,
    #[command(flatten)]
    params: MetricParams,
    #[command(flatten)]
    search: SearchFlags,
    /// What a metric for search maps [default: both]
    #[arg(long, requires = "queries", help_heading = "Search")]
    side: Option<Side>,
    /// The queries' list or columns, where one table has both embeddings [default: as --features]
    #[arg(
        long,
        value_name = "COLS",
        value_delimiter = ',',
        requires = "queries",
        help_heading = "Search"
    )]
    query_features: Vec<String>,
    #[command(flatten)]
    fit: FitFlags,
    #[command(flatten)]
    triplet_file: TripletFlags,
    #[command(flatten)]
    reading: ReadingFlags,
}

pub fn run(args: &Args, console: &Console) -> Outcome {
    if args.search.are_given() {
        let Args { search, side, query_features, params, fit, reading, .. } = args;
        let (documents, naming) =
            (args.data.as_deref(), args.triplet_file.with(&args.answers.id, &None));
        let own = fit_retrieval::Args {
            documents,
            search,
            side: *side,
            query_features,
            params,
            naming,
            fit,
            reading,
        };
        return fit_retrieval::run(&own, console);
    }
    let others =
        [&args.data, &args.labels_file, &args.test, &args.test_labels_file, &args.test_triplets];
    let inputs: Vec<&Path> =
        others.into_iter().filter_map(Option::as_deref).chain(args.answers.paths()).collect();
    let (mut params, named) = (args.params.clone(), args.params.labels.as_deref());
    let has_unnamed_labels = args.labels_file.is_some() && named.is_none();
    if has_unnamed_labels && args.test.is_some() && args.test_labels_file.is_none() {
        bail!(usage, "--test needs its labels too: give them with --test-labels-file");
    }
    let how = args.triplet_file.with(&args.answers.id, &args.weight);
    how.check_used(args.answers.paths().next().is_some() || args.test_triplets.is_some())?;
    how.check_format(args.answers.triplets.is_some() || args.test_triplets.is_some())?;
    let fitting = args.fit.start(&inputs, &mut params.run, console)?;
    params = params.checkpoint(args.fit.checkpoint_every, fitting.keeper());
    if let Some(path) = &args.fit.init {
        params = params.init(Model::load(path)?.into_metric()?);
    }
    let how = how.or_as_in(params.init.as_deref());
    let needs = Needs::of(&params.encoding).text(&how.options.id).text(named);
    let needs = params.init.as_deref().into_iter().fold(needs, Needs::with_metric);
    let (reading, has_table) = (&args.reading, args.data.is_some());
    [params.triplets, params.pairs, params.quadruplets] =
        args.answers.read(&how, reading, has_table)?.map(|answers| answers.map(Into::into));
    let labelled = |path: &PathBuf, labels: &Option<PathBuf>| {
        let table = reading.table(path, &needs)?;
        let Some(labels) = labels else { return Ok(table) };
        with_labels(table, labels, named, reading, console)
    };
    let table = args.data.as_ref().map(|path| labelled(path, &args.labels_file)).transpose()?;
    if let Some(path) = &args.test {
        params = params.test(labelled(path, &args.test_labels_file)?);
    }
    if let Some(path) = &args.test_triplets {
        params = params.test_triplets(how.read(path, reading, has_table)?);
    }
    if args.labels_file.is_some() {
        params = params.labels(named.unwrap_or(UNNAMED));
    }

    let fit = fitting
        .run(|| table.as_ref().map_or_else(|| params.fit_items(), |table| params.fit(table)))?;
    console.announce(&fit.notices);
    let is_finished = fit.stop_reason != StopReason::Interrupted;
    args.fit.deliver(&fitting, (fit.model.clone(), is_finished), || report(&fit), || describe(&fit))
}

fn report(fit: &MetricFit) -> Value {
    let mut report = to_json(fit);
    report["params"] = params_json(&fit.model);
    report
}

pub fn params_json(model: &MetricModel) -> Value {
    json!({
        "kind": model.kind(),
        "rank": model.rank(),
        "cost": model.cost(),
        "loss": model.loss(),
        "prior": model.prior(),
        "id": model.id(),
        "index_base": model.index_base(),
    })
}
