//! `fairmetric fit metric`

use std::path::{Path, PathBuf};

use fairmetric::{
    ErrorKind, MetricFit, MetricKind, MetricLoss, MetricModel, MetricParams, Model, Prior,
    StopReason,
};
use serde_json::{Value, json};

use crate::console::{Console, to_json};
use crate::failure::{Failure, Outcome};
use crate::flags::labels::{UNNAMED, with_labels};
use crate::flags::{
    AnswerFiles, EncodingFlags, Needs, ReadingFlags, RunFlags, TripletFlags, given, single_stdin,
};
use crate::metric_summary::describe;
use crate::rescue::Rescue;
use crate::signals::Signals;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
#[command(group = clap::ArgGroup::new("evidence").required(true).multiple(true)
    .args(["triplets", "pairs", "quadruplets", "labels", "labels_file"]))]
pub struct Args {
    /// The items' features. Without it, each item named in the triplets is its own category
    data: Option<PathBuf>,
    /// Where to write the model
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    #[command(flatten)]
    answers: AnswerFiles,
    /// Each answer counts as many times as this column of its file says
    #[arg(long, value_name = "COL")]
    weight: Option<String>,
    /// Learn from this class column instead
    #[arg(long, value_name = "COL", conflicts_with = "AnswerFiles", requires = "data")]
    labels: Option<String>,
    /// A file with a label for each row of DATA; --labels names its column if it has several
    #[arg(long, value_name = "FILE", conflicts_with = "AnswerFiles", requires = "data")]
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
    /// Keep this share of the answers, of their anchors where those recur in DATA, or with --labels
    /// of the rows, out of the fit to test on
    #[arg(long, value_name = "FRACTION")]
    holdout: Option<f64>,
    /// The price of a missed margin; lower is smoother. With it the fit solves the stated problem.
    /// Without it, the fit chooses by cross-validation whatever is not given
    #[arg(long, value_name = "C", help_heading = "Model")]
    cost: Option<f64>,
    /// Choose the other settings even though --cost is given
    #[arg(long, help_heading = "Model")]
    auto: bool,
    /// The form of the metric [default: chosen; with --cost diagonal, or low-rank with --rank or
    /// without DATA, or full with --prior identity]
    #[arg(long, help_heading = "Model")]
    kind: Option<MetricKind>,
    /// The dimensions of a low-rank metric, at most the number of features [default: chosen; with
    /// --cost 16]
    #[arg(long, value_name = "R", help_heading = "Model")]
    rank: Option<usize>,
    /// What a comparison costs [default: chosen; with --cost hinge]
    #[arg(long, help_heading = "Model")]
    loss: Option<MetricLoss>,
    /// What the penalty draws the metric towards [default: chosen; with --cost none]
    #[arg(long, help_heading = "Model")]
    prior: Option<Prior>,
    #[command(flatten)]
    encoding: EncodingFlags,
    /// Add a copy of each numeric column cut into this many quantile bins [default: 0, none]
    #[arg(long, value_name = "B")]
    bins: Option<usize>,
    #[command(flatten)]
    triplet_file: TripletFlags,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    reading: ReadingFlags,
}

pub fn run(args: &Args, console: &Console) -> Outcome {
    let others =
        [&args.data, &args.labels_file, &args.test, &args.test_labels_file, &args.test_triplets];
    let inputs: Vec<&Path> =
        others.into_iter().filter_map(Option::as_deref).chain(args.answers.paths()).collect();
    single_stdin(&inputs)?;
    if args.labels_file.is_some()
        && args.labels.is_none()
        && args.test.is_some()
        && args.test_labels_file.is_none()
    {
        return Err(Failure::usage(
            "--test needs its labels too: give them with --test-labels-file",
        ));
    }
    let mut triplet_file = args.triplet_file.clone();
    triplet_file.answer_weight = args.weight.clone();
    triplet_file
        .check_used(args.answers.paths().next().is_some() || args.test_triplets.is_some())?;
    triplet_file.check_format(args.answers.triplets.is_some() || args.test_triplets.is_some())?;
    let rescue = Rescue::new(&args.output, &inputs, args.run.init.as_deref())?;
    let signals = Signals::default();
    let (run, bar) = console.with_progress(args.run.options(&signals));
    let init = args.run.init.as_ref().map(|path| Model::load(path)?.into_metric()).transpose()?;
    let triplet_file = triplet_file.or_as_in(init.as_ref());
    let needs = args.encoding.needs().text(&triplet_file.id).text(&args.labels);
    let needs = init.iter().fold(needs, Needs::with_metric);
    let (reading, has_table) = (&args.reading, args.data.is_some());
    let [triplets, pairs, quadruplets] = args.answers.read(&triplet_file, reading, has_table)?;
    let test_triplets =
        args.test_triplets.as_ref().map(|path| triplet_file.read(path, reading, has_table));
    let labelled = |path: &PathBuf, labels: &Option<PathBuf>| {
        let table = reading.table(path, &needs)?;
        let Some(labels) = labels else { return Ok(table) };
        with_labels(table, labels, args.labels.as_deref(), reading, console)
    };
    let table = args.data.as_ref().map(|path| labelled(path, &args.labels_file)).transpose()?;
    let test = args.test.as_ref().map(|path| labelled(path, &args.test_labels_file)).transpose()?;
    let labels = args.labels.as_deref().or(args.labels_file.as_ref().map(|_| UNNAMED));

    let keeper = rescue.clone();
    let mut params = (MetricParams::new().encoding(args.encoding.encoding(args.bins)).run(run))
        .checkpoint(args.run.checkpoint_every, move |model| keeper.keep(model.clone()));
    params = given(params, init, MetricParams::init);
    params = given(params.auto(args.auto), labels, MetricParams::labels);
    params = given(params, args.holdout, MetricParams::holdout);
    params = given(params, args.kind, MetricParams::kind);
    params = given(params, args.rank, MetricParams::rank);
    params = given(params, args.cost, MetricParams::cost);
    params = given(params, args.loss, MetricParams::loss);
    params = given(params, args.prior, MetricParams::prior);
    params = given(params, triplets, MetricParams::triplets);
    params = given(params, pairs, MetricParams::pairs);
    params = given(params, quadruplets, MetricParams::quadruplets);
    params = given(params, test, MetricParams::test);
    params = given(params, test_triplets.transpose()?, MetricParams::test_triplets);

    signals.listen()?;
    let fit = table.as_ref().map_or_else(|| params.fit_items(), |table| params.fit(table));
    bar.finish_and_clear();
    let fit = fit.map_err(|error| match error.kind() {
        ErrorKind::Interrupted => signals.failure(error.to_string()),
        _ => rescue.explain(error),
    })?;
    console.announce(&fit.notices);
    if fit.stop_reason == StopReason::Interrupted {
        rescue.keep(fit.model.clone());
        // The interruption matters more than a failure to print.
        let _ = console.result(|| report(&fit), || describe(&fit));
        return Err(rescue.explain(signals.failure("the fit did not finish")));
    }
    rescue.finish(fit.model.clone())?;
    console.result(
        || report(&fit),
        || format!("{}\nSaved {}\n", describe(&fit), args.output.display()),
    )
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
