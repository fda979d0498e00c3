//! `fairmetric audit`

use std::path::PathBuf;

use fairmetric::{AuditOptions, LfrModel, MetricAudit, MetricModel, Model};

use crate::console::Console;
use crate::failure::{Outcome, bail};
use crate::flags::{AuditFlags, Needs, ReadingFlags, TripletFlags, at_threshold};
use crate::summary::{count, fields, figure};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    /// A fair representation or a metric
    model: PathBuf,
    /// Rows that took no part in fitting or choosing the model
    data: Option<PathBuf>,
    /// For a metric: the answers to test it on
    #[arg(long, value_name = "FILE")]
    triplets: Option<PathBuf>,
    /// For a fair representation: the score from which a decision is positive [default: the model's]
    #[arg(long, value_name = "T")]
    threshold: Option<f64>,
    #[command(flatten)]
    auditing: AuditFlags,
    #[command(flatten)]
    triplet_file: TripletFlags,
    #[command(flatten)]
    reading: ReadingFlags,
}

pub fn run(args: &Args, console: &Console) -> Outcome {
    args.auditing.check_files([&args.model].into_iter().chain(&args.data).chain(&args.triplets))?;
    match Model::load(&args.model)? {
        Model::Lfr(model) => representation(args, &at_threshold(model, args.threshold)?, console),
        other => metric(args, &other.into_metric()?, console),
    }
}

fn representation(args: &Args, model: &LfrModel, console: &Console) -> Outcome {
    let (Some(data), None) = (&args.data, &args.triplets) else {
        bail!(usage, "a fair representation is audited on DATA, and without --triplets");
    };
    args.triplet_file.check_used(false)?;
    let (options, needs) = args.auditing.options()?;
    let audit = options.audit(model, &args.reading.table(data, &needs.with_lfr(model))?)?;
    args.auditing.deliver_audit(audit, console)
}

fn metric(args: &Args, model: &MetricModel, console: &Console) -> Outcome {
    let AuditFlags { options, metric, html, .. } = &args.auditing;
    let AuditOptions { weight, sensitive, each, fairness, id, .. } = options;
    let triplet_file = args.triplet_file.with(id, weight);
    triplet_file.check_used(args.triplets.is_some())?;
    if args.threshold.is_some() || !sensitive.is_empty() || *each || fairness.is_some() {
        bail!(
            usage,
            "--sensitive, --each, --fairness and --threshold are for a fair representation"
        );
    } else if metric.is_some() || (args.triplets.is_none() && html.is_none()) {
        bail!(usage, "a metric is audited on --triplets or drawn with --html, and takes no "
            "--metric");
    }
    let triplet_file = triplet_file.or_as_in(Some(model));
    let needs = Needs::default().with_metric(model).text(&triplet_file.options.id);
    let table = args.data.as_ref().map(|path| args.reading.table(path, &needs)).transpose()?;
    let read = |path: &PathBuf| triplet_file.read(path, &args.reading, table.is_some());
    let triplets = args.triplets.as_ref().map(read).transpose()?;
    let options = args.auditing.options()?.0;
    let audit = options.audit_metric(model, table.as_ref(), triplets.as_ref())?;
    console.announce(&audit.notices);
    args.auditing.deliver(&audit, MetricAudit::html, |audit| describe(audit, model), console)
}

fn describe(audit: &MetricAudit, model: &MetricModel) -> String {
    let title =
        format!("Audited a {} metric on {} triplets\n", model.kind(), count(audit.triplets));
    let (learned, plain) = (figure(audit.accuracy), figure(audit.euclidean_accuracy));
    title + &fields(&[("Accuracy", learned), ("Plain Euclidean", plain)])
}
