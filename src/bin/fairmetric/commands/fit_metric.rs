//! `fairmetric fit metric`

use std::path::{Path, PathBuf};

use fairmetric::{ErrorKind, MetricFit, MetricKind, MetricModel, MetricParams, Model, StopReason};
use serde_json::{Value, json};

use crate::console::{Console, to_json};
use crate::failure::Outcome;
use crate::flags::{EncodingFlags, ReadingFlags, RunFlags, TripletFlags, given, single_stdin};
use crate::rescue::Rescue;
use crate::signals::Signals;
use crate::summary::{self, count, figure, number};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    /// The items' features. Without it, each item named in the triplets is its own category
    data: Option<PathBuf>,
    /// Where to write the model
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    /// The answers: lines of i, j, k that say "i is more like j than k"
    #[arg(long, value_name = "FILE", required_unless_present = "labels")]
    triplets: Option<PathBuf>,
    /// Learn from this class column instead
    #[arg(long, value_name = "COL", conflicts_with = "triplets", requires = "data")]
    labels: Option<String>,
    /// Report the accuracy on these answers too
    #[arg(long, value_name = "FILE", conflicts_with = "holdout")]
    test_triplets: Option<PathBuf>,
    /// Keep this share of the answers, or with --labels of the rows, out of the fit to test on
    #[arg(long, value_name = "FRACTION")]
    holdout: Option<f64>,
    /// The form of the metric [default: diagonal; low-rank with --rank or without DATA]
    #[arg(long, help_heading = "Model")]
    kind: Option<MetricKind>,
    /// The dimensions of a low-rank metric [default: 16, at most the number of features]
    #[arg(long, value_name = "R", help_heading = "Model")]
    rank: Option<usize>,
    /// The price of a missed margin; lower is smoother [default: 1, or 0.01 with --labels]
    #[arg(long, value_name = "C", help_heading = "Model")]
    cost: Option<f64>,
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
    let inputs: Vec<&Path> = [&args.data, &args.triplets, &args.test_triplets]
        .into_iter()
        .flatten()
        .map(PathBuf::as_path)
        .collect();
    single_stdin(&inputs)?;
    args.triplet_file.check_used(args.triplets.is_some() || args.test_triplets.is_some())?;
    let rescue = Rescue::new(&args.output, &inputs, args.run.init.as_deref())?;
    let signals = Signals::default();
    let (run, bar) = console.with_progress(args.run.options(&signals));
    let init = args.run.init.as_ref().map(|path| Model::load(path)?.into_metric()).transpose()?;
    let triplet_file = args.triplet_file.or_as_in(init.as_ref());
    let mut text_columns: Vec<String> = args
        .encoding
        .categorical
        .iter()
        .chain(&triplet_file.id)
        .chain(&args.labels)
        .cloned()
        .collect();
    text_columns.extend(init.iter().flat_map(MetricModel::text_columns));
    let read =
        |path: &PathBuf| triplet_file.read(path, args.data.is_none().then_some(&args.reading));

    let keeper = rescue.clone();
    let mut params = (MetricParams::new().encoding(args.encoding.encoding(args.bins)).run(run))
        .checkpoint(args.run.checkpoint_every, move |model| keeper.keep(model.clone()));
    params = given(params, init, MetricParams::init);
    params = given(params, args.labels.clone(), MetricParams::labels);
    params = given(params, args.holdout, MetricParams::holdout);
    params = given(params, args.kind, MetricParams::kind);
    params = given(params, args.rank, MetricParams::rank);
    params = given(params, args.cost, MetricParams::cost);
    params = given(params, args.triplets.as_ref().map(read).transpose()?, MetricParams::triplets);
    params = given(
        params,
        args.test_triplets.as_ref().map(read).transpose()?,
        MetricParams::test_triplets,
    );
    let table =
        args.data.as_ref().map(|path| args.reading.table(path, &text_columns)).transpose()?;

    signals.listen()?;
    let fit = table.as_ref().map_or_else(|| params.fit_items(), |table| params.fit(table));
    bar.finish_and_clear();
    let mut fit = fit.map_err(|error| match error.kind() {
        ErrorKind::Interrupted => signals.failure(error.to_string()),
        _ => rescue.explain(error),
    })?;
    (fit.notices, fit.warnings) = console.announce(&fit.diagnostics);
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
        "id": model.id(),
        "index_base": model.index_base(),
    })
}

pub fn optimality(gap: Option<f64>) -> String {
    match gap {
        Some(gap) => format!(
            "{gap:.1e}: the objective is proven to be within {:.4}% of the optimum",
            100.0 * gap
        ),
        None => {
            "none: below full rank the problem is not convex, so no optimum is proven".to_owned()
        }
    }
}

fn describe(fit: &MetricFit) -> String {
    let model = &fit.model;
    let inputs = match model.items() {
        Some(_) => format!("{} named items", count(fit.items)),
        None => format!("{} features of {} items", count(fit.feature_count), count(fit.items)),
    };
    let mut rows =
        vec![("training", fit.triplets, fit.train_accuracy, fit.train_euclidean_accuracy)];
    rows.extend(
        fit.test_accuracy
            .map(|accuracy| ("test", fit.test_triplets, accuracy, fit.euclidean_accuracy)),
    );
    let row = |(name, triplets, learned, plain): (&str, usize, f64, Option<f64>)| {
        vec![name.to_owned(), count(triplets), figure(learned), figure(plain)]
    };
    format!(
        "Fitted a {} metric in {:.2} s on {}\n{}\n{}",
        model.kind(),
        fit.seconds,
        summary::device(&fit.device),
        summary::fields(&[
            ("Model", format!("{} dimensions from {inputs}", model.rank())),
            (
                "Objective",
                format!(
                    "{} = penalty {} + {} × hinge {}",
                    number(fit.objective),
                    number(fit.penalty),
                    model.cost(),
                    number(fit.hinge)
                )
            ),
            ("Duality gap", optimality(fit.duality_gap)),
            (
                "Stopped",
                format!(
                    "{} after {} passes of {}",
                    summary::stop(fit.stop_reason),
                    count(fit.passes),
                    fit.solver
                )
            ),
        ]),
        summary::table(
            &["", "triplets", "accuracy", "plain Euclidean"],
            &rows.into_iter().map(row).collect::<Vec<_>>(),
            1
        ),
    )
}
