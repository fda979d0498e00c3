//! `fairmetric export`

use std::path::PathBuf;

use fairmetric::{ExportOptions, Model, OutputFile};

use crate::console::{Console, to_json};
use crate::failure::{Outcome, bail};
use crate::flags::at_threshold;
use crate::summary::{fields, some_of};

#[derive(clap::Args)]
pub struct Args {
    /// A fair representation or a metric
    model: PathBuf,
    /// Where to write: FILE.onnx, or FILE.sql for SQLite, DuckDB and PostgreSQL
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    options: ExportOptions,
    /// The score from which a decision is positive [default: the model's]
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    threshold: Option<f64>,
}

pub fn run(args: &Args, console: &Console) -> Outcome {
    OutputFile::check(&args.output, &[&args.model])?;
    let model = match Model::load(&args.model)? {
        Model::Lfr(model) => at_threshold(model, args.threshold)?.into(),
        _ if args.threshold.is_some() => bail!(usage, "--threshold is for a fair representation"),
        other => other,
    };
    let export = args.options.save(&model, &args.output)?;
    console.announce(&export.notices);
    let text = || {
        let mut lines = vec![
            ("Reads", some_of(&export.inputs, 20)),
            ("Gives", some_of(&export.outputs, 20)),
            ("SHA-256 of the model", export.digest.clone()),
        ];
        lines.extend(export.threshold.map(|threshold| ("Threshold", threshold.to_string())));
        format!(
            "Exported {}\n{}\nSaved {}\n",
            args.model.display(),
            fields(&lines),
            args.output.display()
        )
    };
    console.result(|| to_json(&export), text)
}
