//! `fairmetric measure`

use std::path::{Path, PathBuf};

use fairmetric::{Outputs, ReadOptions, Table, TableReader};

use crate::console::Console;
use crate::failure::{Outcome, bail};
use crate::flags::{AuditFlags, ReadingFlags, columns_in};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
#[command(mut_arg("sensitive", |flag| flag.required(true)))]
pub struct Args {
    /// A table of a model's outputs, on rows that took no part in fitting or choosing it; or with
    /// --released-file, the table that was released
    data: PathBuf,
    #[command(flatten)]
    outputs: Outputs,
    /// A release of DATA, with its rows in the same order. All its columns are checked, or those that
    /// --released names
    #[arg(long, value_name = "FILE")]
    released_file: Option<PathBuf>,
    #[command(flatten)]
    auditing: AuditFlags,
    #[command(flatten)]
    reading: ReadingFlags,
}

pub fn run(args: &Args, console: &Console) -> Outcome {
    args.auditing.check_files([&args.data].into_iter().chain(&args.released_file))?;
    let ((options, needs), mut outputs) = (args.auditing.options()?, args.outputs.clone());
    if let Some(path) = &args.released_file {
        outputs = outputs.released_table(read_exactly(path)?);
    }
    let specs = [&outputs.target, &outputs.decision, &outputs.code].into_iter().flatten();
    let needs = needs.text(specs.flat_map(columns_in)).text(&outputs.released);
    let needs = needs.numbers(&outputs.features).numbers(&outputs.score);
    let table = args.reading.table(&args.data, &needs)?;
    args.auditing.deliver_audit(options.measure(&table, &outputs)?, console)
}

/// Whoever is handed a table can tell `1` from `1.0`, so every column keeps its spelling. A release is in
/// our own layout, whatever the flags say of DATA.
fn read_exactly(path: &Path) -> Outcome<Table> {
    if !path.is_file() && !path.is_dir() && (path.exists() || path == Path::new("-")) {
        bail!(usage, "--released-file is read twice, so it cannot be a pipe");
    }
    let first =
        TableReader::open(path, &ReadOptions::new())?.next().transpose()?.unwrap_or_default();
    Ok(Table::read(path, &ReadOptions::new().text_columns(first.column_names()))?)
}
