//! `fairmetric measure`

use std::path::PathBuf;

use fairmetric::Outputs;

use crate::console::Console;
use crate::failure::Outcome;
use crate::flags::{AuditFlags, ReadingFlags, columns_in};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
#[command(mut_arg("sensitive", |flag| flag.required(true)))]
pub struct Args {
    /// A table of a model's outputs, on rows that took no part in fitting or choosing it
    data: PathBuf,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    auditing: AuditFlags,
    #[command(flatten)]
    reading: ReadingFlags,
}

pub fn run(args: &Args, console: &Console) -> Outcome {
    args.auditing.check_files([&args.data])?;
    let ((options, needs), outputs) = (args.auditing.options()?, &args.outputs);
    let specs = [&outputs.target, &outputs.decision, &outputs.code].into_iter().flatten();
    let needs = needs.text(specs.flat_map(columns_in)).text(&outputs.released);
    let needs = needs.numbers(&outputs.features).numbers(&outputs.score);
    let table = args.reading.table(&args.data, &needs)?;
    args.auditing.deliver_audit(options.measure(&table, outputs)?, console)
}
