//! `fairmetric predict`

use std::path::{Path, PathBuf};

use fairmetric::{LfrModel, MetricModel, Model, Reason, RunOptions};

use super::stream::{Block, StreamFlags};
use crate::console::Console;
use crate::failure::{Outcome, bail};
use crate::flags::{AnswerFiles, Needs, TripletFlags, single_stdin};
use crate::table_writer::OutputColumn::{Integers, Numbers, Text};

#[derive(clap::Args)]
pub struct Args {
    /// A fair representation that was fitted with a target, or a metric
    model: PathBuf,
    /// The rows to score, or those that a metric's comparisons name; `-` is standard input
    data: Option<PathBuf>,
    #[command(flatten)]
    answers: AnswerFiles,
    /// The score from which a decision is positive [default: the model's]
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    threshold: Option<f64>,
    /// Add the N columns that did most for each row's decision, and its values there, as reason1,
    /// reason1_value, reason2, …
    #[arg(long, value_name = "N")]
    reasons: Option<usize>,
    #[command(flatten)]
    stream: StreamFlags,
    #[command(flatten)]
    triplet_file: TripletFlags,
}

pub fn run(args: &Args, console: &Console) -> Outcome {
    let how = args.triplet_file.with(&args.answers.id, &None);
    how.check_used(args.answers.paths().next().is_some())?;
    match Model::load(&args.model)? {
        Model::Lfr(model) => rows(args, model, console),
        Model::Retrieval(_) => {
            bail!(usage, "a metric for search predicts nothing; use transform or neighbours")
        }
        other => comparisons(args, how, &other.into_metric()?, console),
    }
}

fn comparisons(args: &Args, how: TripletFlags, model: &MetricModel, console: &Console) -> Outcome {
    if args.answers.paths().count() != 1 {
        bail!(usage, "a metric predicts one file of --triplets, --pairs or --quadruplets; for "
            "rows, use transform or neighbours");
    } else if args.threshold.is_some() || args.reasons.is_some() || !args.stream.keep.is_empty() {
        bail!(usage, "--threshold, --reasons and --keep are for a fair representation");
    }
    args.triplet_file.check_format(args.answers.triplets.is_some())?;
    let files = [&args.model].into_iter().chain(&args.data).map(PathBuf::as_path);
    let inputs: Vec<&Path> = files.chain(args.answers.paths()).collect();
    single_stdin(&inputs)?;
    let mut sink = args.stream.output.sink(&inputs, console)?;
    let (how, reading) = (how.or_as_in(Some(model)), &args.stream.reading);
    let needs = Needs::default().with_metric(model).text(&how.options.id);
    let table = args.data.as_ref().map(|path| reading.table(path, &needs)).transpose()?;
    for answers in args.answers.read(&how, reading, table.is_some())?.into_iter().flatten() {
        let found = model.predict(table.as_ref(), &answers)?;
        let are_row_numbers = table.is_some() && how.options.id.is_none();
        let mut columns = Vec::new();
        for (name, items) in found.items {
            let number = |item: &String| item.parse().ok().filter(|_| are_row_numbers);
            let numbers: Option<_> = items.iter().map(number).collect();
            columns.push((name, numbers.map_or(Text(items), Integers)));
        }
        let is_pair = found.distances.ncols() == 1;
        let names: &[&str] =
            if is_pair { &["distance"] } else { &["near_distance", "far_distance"] };
        for (&name, distances) in names.iter().zip(found.distances.columns()) {
            columns.push((name.to_owned(), Numbers(distances.to_vec())));
        }
        let rows = found.probabilities.len();
        columns.push(("probability".to_owned(), Numbers(found.probabilities)));
        sink.write(Block { columns, notices: found.notices }, rows)?;
    }
    sink.finish(&[])
}

fn rows(args: &Args, model: LfrModel, console: &Console) -> Outcome {
    let (Some(data), None) = (&args.data, args.answers.paths().next()) else {
        bail!(usage, "a fair representation predicts the rows of DATA, and no comparisons");
    };
    let model = crate::flags::at_threshold(model, args.threshold)?;
    let sink = args.stream.output.sink(&[&args.model, data], console)?;
    args.stream.stream(sink, data, Needs::default().with_lfr(&model), |table| {
        let predictions = model.predict(table)?;
        let classes = model.classes();
        let decided = predictions.classes.iter().map(|&class| classes[class].clone());
        let mut columns = vec![("prediction".to_owned(), Text(decided.collect()))];
        let probability = |class| Numbers(predictions.class_probabilities.column(class).to_vec());
        if model.settings().multiclass {
            for (class, label) in classes.iter().enumerate() {
                columns.push((format!("probability_{label}"), probability(class)));
            }
        } else {
            columns.insert(0, ("probability".to_owned(), probability(1)));
        }
        if let Some(most) = args.reasons {
            let reasons = model.reasons_with_values(table, most, &RunOptions::new())?;
            for rank in 0..most {
                let parts = |own: &Reason| (own.column.clone(), own.value.clone());
                let (names, values) =
                    reasons.iter().map(|row| row.get(rank).map(parts).unwrap_or_default()).unzip();
                columns.push((format!("reason{}", rank + 1), Text(names)));
                columns.push((format!("reason{}_value", rank + 1), Text(values)));
            }
        }
        Ok(Block { columns, notices: predictions.notices })
    })
}
