//! `fairmetric predict`

use std::path::PathBuf;

use fairmetric::Model;
use fairmetric::internal::OutputColumn;

use super::stream::{Block, StreamFlags};
use crate::console::Console;
use crate::failure::{Failure, Outcome};

#[derive(clap::Args)]
pub struct Args {
    /// A fair representation that was fitted with a target
    model: PathBuf,
    /// The rows to score; `-` is standard input
    data: PathBuf,
    #[command(flatten)]
    stream: StreamFlags,
}

pub fn run(args: &Args, console: &Console) -> Outcome {
    let Model::Lfr(model) = Model::load(&args.model)? else {
        return Err(Failure::usage("a metric predicts nothing; use transform"));
    };
    let sink = args.stream.sink(&[&args.model, &args.data], console)?;
    args.stream.stream(sink, &args.data, model.text_columns(), |table, _| {
        let predictions = model.predict(table)?;
        let labels = model.labels().unwrap_or_default();
        let decided =
            predictions.decisions.iter().map(|&positive| labels[usize::from(positive)].to_owned());
        let columns = vec![
            ("probability".to_owned(), OutputColumn::Numbers(predictions.probabilities.to_vec())),
            ("prediction".to_owned(), OutputColumn::Text(decided.collect())),
        ];
        Ok(Block { columns, warnings: predictions.warnings, notices: predictions.notices })
    })
}
