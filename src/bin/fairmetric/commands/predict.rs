//! `fairmetric predict`

use std::path::PathBuf;

use crate::table_writer::OutputColumn;
use fairmetric::Model;

use super::stream::{Block, StreamFlags};
use crate::console::Console;
use crate::failure::{Failure, Outcome};

#[derive(clap::Args)]
pub struct Args {
    /// A fair representation that was fitted with a target
    model: PathBuf,
    /// The rows to score; `-` is standard input
    data: PathBuf,
    /// The score from which a decision is positive [default: the model's]
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    threshold: Option<f64>,
    /// Add the N columns that most lowered each row's score, as reason1, reason2, …
    #[arg(long, value_name = "N")]
    reasons: Option<usize>,
    #[command(flatten)]
    stream: StreamFlags,
}

pub fn run(args: &Args, console: &Console) -> Outcome {
    let Model::Lfr(model) = Model::load(&args.model)? else {
        return Err(Failure::usage("a metric predicts nothing; use transform"));
    };
    let model = crate::flags::at_threshold(model, args.threshold)?;
    let sink = args.stream.sink(&[&args.model, &args.data], console)?;
    args.stream.stream(sink, &args.data, crate::flags::code_columns(&model), |table, _| {
        let predictions = model.predict(table)?;
        let (classes, chances) = (model.classes(), &predictions.class_probabilities);
        let decided = predictions.classes.iter().map(|&class| classes[class].clone());
        let decided = ("prediction".to_owned(), OutputColumn::Text(decided.collect()));
        let chance =
            |name: String, class| (name, OutputColumn::Numbers(chances.column(class).to_vec()));
        let mut columns: Vec<_> = if model.settings().multiclass {
            let named = classes.iter().zip(0..);
            let chances = named.map(|(label, class)| chance(format!("probability_{label}"), class));
            [decided].into_iter().chain(chances).collect()
        } else {
            vec![chance("probability".to_owned(), 1), decided]
        };
        if let Some(most) = args.reasons {
            let reasons = model.reasons(table, most)?;
            columns.extend((0..most).map(|rank| {
                let names = reasons.iter().map(|row| row.get(rank).cloned().unwrap_or_default());
                (format!("reason{}", rank + 1), OutputColumn::Text(names.collect()))
            }));
        }
        Ok(Block { columns, notices: predictions.notices })
    })
}
