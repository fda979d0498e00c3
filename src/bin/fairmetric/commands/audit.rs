//! `fairmetric audit`

use std::path::PathBuf;

use fairmetric::{
    AuditOptions, Device, LfrModel, MetricAudit, MetricModel, Model, Placement, RetrievalAudit,
    RetrievalModel,
};

use crate::console::Console;
use crate::failure::{Outcome, bail};
use crate::flags::{AuditFlags, Needs, ReadingFlags, SearchFlags, TripletFlags, at_threshold};
use crate::retrieval_summary;
use crate::summary::{count, fields, figure};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    /// A fair representation or a metric
    model: PathBuf,
    /// Rows that took no part in fitting or choosing the model, or for search the documents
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
    search: SearchFlags,
    #[command(flatten)]
    placement: Placement,
    #[command(flatten)]
    triplet_file: TripletFlags,
    #[command(flatten)]
    reading: ReadingFlags,
}

pub fn run(args: &Args, console: &Console) -> Outcome {
    let files = [&args.model].into_iter().chain(&args.data).chain(&args.triplets);
    args.auditing.check_files(files.chain(args.search.paths()))?;
    let Placement { device, adapter, gpu_memory, .. } = &args.placement;
    let is_placed = *device != Device::Auto || adapter.is_some() || gpu_memory.is_some();
    match Model::load(&args.model)? {
        Model::Retrieval(model) => retrieval(args, &model, console),
        _ if args.search.are_given() || is_placed => {
            bail!(
                usage,
                "--queries, --relevant and the choice of a device are for a metric for search"
            )
        }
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

/// How a metric's answers or judgements name rows, unless a flag is for a fair representation.
fn naming(args: &Args) -> Outcome<TripletFlags> {
    let AuditOptions { weight, sensitive, each, fairness, id, .. } = &args.auditing.options;
    if args.threshold.is_some() || !sensitive.is_empty() || *each || fairness.is_some() {
        bail!(
            usage,
            "--sensitive, --each, --fairness and --threshold are for a fair representation"
        );
    }
    Ok(args.triplet_file.with(id, weight))
}

fn retrieval(args: &Args, model: &RetrievalModel, console: &Console) -> Outcome {
    if args.triplets.is_some() || args.auditing.metric.is_some() {
        bail!(
            usage,
            "a metric for search is audited on --queries, and takes no --triplets or --metric"
        );
    }
    let read = args.search.read(
        (args.data.as_deref(), Needs::all()),
        &naming(args)?,
        Some(model),
        &args.reading,
    )?;
    let audit = model.audit(
        &read.documents,
        &read.queries,
        &read.relevant,
        &args.placement.clone().into(),
    )?;
    console.announce(&audit.notices);
    let describe = |audit: &RetrievalAudit| {
        let [queries, documents] = [audit.scores.queries, audit.scores.documents].map(count);
        format!("Audited a metric for search on {queries} queries among {documents} documents\n")
            + &retrieval_summary::scores(&audit.scores)
            + "\nThis is a fair test only if these queries took no part in the fit.\n"
    };
    args.auditing.deliver(&audit, RetrievalAudit::html, describe, console)
}

fn metric(args: &Args, model: &MetricModel, console: &Console) -> Outcome {
    let (AuditFlags { metric, html, .. }, triplet_file) = (&args.auditing, naming(args)?);
    triplet_file.check_used(args.triplets.is_some())?;
    if metric.is_some() || (args.triplets.is_none() && html.is_none()) {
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
