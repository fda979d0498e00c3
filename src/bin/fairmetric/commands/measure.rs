//! `fairmetric measure`

use std::path::PathBuf;

use fairmetric::Outputs;

use crate::console::Console;
use crate::failure::Outcome;
use crate::flags::{AuditFlags, ReadingFlags, columns_in, given};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
#[command(mut_arg("sensitive", |flag| flag.required(true).help(SENSITIVE)))]
#[command(mut_arg("fairness", |flag| flag.help(FAIRNESS)))]
pub struct Args {
    /// A table of a model's outputs, on rows that took no part in fitting or choosing it
    data: PathBuf,
    /// The true labels: a column, or a rule for the positive rows ('grade>=10')
    #[arg(long, value_name = "SPEC")]
    target: Option<String>,
    /// The positive label [default: 1, true or yes, else the later of two]
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    positive: Option<String>,
    /// Keep every label of the target and the decision as a class of its own
    #[arg(long)]
    multiclass: bool,
    /// A column of numbers that are higher for the positive label
    #[arg(long, value_name = "COL")]
    score: Option<String>,
    /// Without --decision, the score from which one is positive [default: 0.5 for probabilities]
    #[arg(long, value_name = "T")]
    threshold: Option<f64>,
    /// The decisions: a column of the target's labels or of 0 and 1, or a rule (call=hire)
    #[arg(long, value_name = "SPEC")]
    decision: Option<String>,
    /// A column of categories that is released in place of the rows, and certified
    #[arg(long, value_name = "COL")]
    code: Option<String>,
    /// Columns that are released together, and probed for the group
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    released: Vec<String>,
    /// The columns by which rows are alike, for the consistency of the scores
    #[arg(long, value_name = "COLS", value_delimiter = ',', conflicts_with = "metric")]
    features: Vec<String>,
    /// A column that names the people; each counts once
    #[arg(long, value_name = "COL")]
    id: Option<String>,
    /// The spellings of a missing value, in place of NA, null, ? and the like; '' for none
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true)]
    missing: Option<Vec<String>>,
    #[command(flatten)]
    auditing: AuditFlags,
    #[command(flatten)]
    reading: ReadingFlags,
}

const SENSITIVE: &str = "The groups: a column (sex), one value against the rest (race=Black) or a \
    threshold ('age>25'); given twice, the groups are crossed";
const FAIRNESS: &str = "Among whom the certificate compares the groups [default: parity]";

pub fn run(args: &Args, console: &Console) -> Outcome {
    args.auditing.check_files([&args.data])?;
    let (options, needs) = args.auditing.options(args.id.as_ref())?;
    let specs = [&args.target, &args.decision, &args.code].into_iter().flatten();
    let needs = needs.text(specs.flat_map(columns_in)).text(&args.released);
    let needs = needs.numbers(&args.features).numbers(&args.score);
    let mut outputs = Outputs::new().multiclass(args.multiclass);
    outputs = outputs.released(&args.released).features(&args.features);
    outputs = given(outputs, args.target.as_ref(), Outputs::target);
    outputs = given(outputs, args.positive.as_ref(), Outputs::positive);
    outputs = given(outputs, args.score.as_ref(), Outputs::score);
    outputs = given(outputs, args.threshold, Outputs::threshold);
    outputs = given(outputs, args.decision.as_ref(), Outputs::decision);
    outputs = given(outputs, args.code.as_ref(), Outputs::code);
    outputs = given(outputs, args.missing.as_ref(), Outputs::missing);
    let table = args.reading.table(&args.data, &needs)?;
    args.auditing.deliver_audit(options.measure(&table, &outputs)?, console)
}
