//! `fairmetric audit`

use std::path::{Path, PathBuf};

use fairmetric::OutputFile;
use fairmetric::{Audit, AuditOptions, LfrModel, MetricAudit, MetricModel, Model};

use crate::console::{Console, to_json};
use crate::failure::{Failure, Outcome};
use crate::flags::{ReadingFlags, TripletFlags, at_threshold, given, single_stdin};
use crate::summary::{count, fields, figure, table};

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
    /// For a fair representation: find the neighbours for consistency under this metric
    #[arg(long, value_name = "MODEL")]
    metric: Option<PathBuf>,
    /// For a fair representation: weight the rows by this column; 0 leaves a row out
    #[arg(long, value_name = "COL")]
    weight: Option<String>,
    /// For a fair representation: the score from which a decision is positive [default: the model's]
    #[arg(long, value_name = "T")]
    threshold: Option<f64>,
    /// The confidence of the certificate and of the decision gap's interval
    #[arg(long, value_name = "P", default_value_t = 0.95)]
    confidence: f64,
    /// Write a report, as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Seeds the probes and their sample of rows
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    triplet_file: TripletFlags,
    #[command(flatten)]
    reading: ReadingFlags,
}

pub fn run(args: &Args, console: &Console) -> Outcome {
    let optional = [&args.data, &args.triplets, &args.metric].into_iter().flatten();
    let inputs: Vec<&Path> =
        std::iter::once(&args.model).chain(optional).map(PathBuf::as_path).collect();
    single_stdin(&inputs)?;
    args.triplet_file.check_used(args.triplets.is_some())?;
    args.html.as_ref().map_or(Ok(()), |html| OutputFile::check(html, &inputs))?;
    let options = AuditOptions::new().confidence(args.confidence).seed(args.seed);
    match Model::load(&args.model)? {
        Model::Lfr(model) => {
            let options = given(options, args.weight.clone(), AuditOptions::weight);
            representation(args, &at_threshold(model, args.threshold)?, options, console)
        }
        other => metric(args, &other.into_metric()?, &options, console),
    }
}

fn write_page(args: &Args, page: impl FnOnce() -> String) -> Outcome {
    Ok(args.html.as_ref().map_or(Ok(()), |html| OutputFile::save(html, page().as_bytes()))?)
}

fn representation(
    args: &Args,
    model: &LfrModel,
    options: AuditOptions,
    console: &Console,
) -> Outcome {
    let (Some(data), None) = (&args.data, &args.triplets) else {
        return Err(Failure::usage(
            "a fair representation is audited on DATA, and without --triplets",
        ));
    };
    let metric = args.metric.as_ref().map(|path| Model::load(path)?.into_metric()).transpose()?;
    let mut text_columns = crate::flags::code_columns(model);
    text_columns.extend(metric.iter().flat_map(MetricModel::text_columns));
    let mut audit = given(options, metric, AuditOptions::metric)
        .audit(model, &args.reading.table(data, &text_columns)?)?;
    (audit.notices, audit.warnings) = console.announce(&audit.diagnostics);
    write_page(args, || audit.html())?;
    console.result(|| to_json(&audit), || describe(&audit, args.confidence))
}

fn metric(args: &Args, model: &MetricModel, options: &AuditOptions, console: &Console) -> Outcome {
    if args.weight.is_some() || args.threshold.is_some() {
        return Err(Failure::usage("--weight and --threshold are for a fair representation"));
    }
    if args.metric.is_some() || (args.triplets.is_none() && args.html.is_none()) {
        return Err(Failure::usage(
            "a metric is audited on --triplets or drawn with --html, and takes no --metric",
        ));
    }
    let triplet_file = args.triplet_file.or_as_in(Some(model));
    let text_columns: Vec<String> =
        model.text_columns().into_iter().chain(triplet_file.id.clone()).collect();
    let table =
        args.data.as_ref().map(|path| args.reading.table(path, &text_columns)).transpose()?;
    let reading = table.is_none().then_some(&args.reading);
    let triplets =
        args.triplets.as_ref().map(|path| triplet_file.read(path, reading)).transpose()?;
    let mut audit = options.audit_metric(model, table.as_ref(), triplets.as_ref())?;
    (audit.notices, audit.warnings) = console.announce(&audit.diagnostics);
    write_page(args, || audit.html())?;
    console.result(|| to_json(&audit), || describe_metric(&audit, model))
}

fn describe_metric(audit: &MetricAudit, model: &MetricModel) -> String {
    let rows = [
        ("Accuracy", figure(audit.accuracy)),
        ("Plain Euclidean", figure(audit.euclidean_accuracy)),
    ];
    format!(
        "Audited a {} metric on {} triplets\n{}",
        model.kind(),
        count(audit.triplets),
        fields(&rows)
    )
}

fn describe(audit: &Audit, confidence: f64) -> String {
    let percent = format!("{}%", (confidence * 1e6).round() / 1e4);
    let interval = audit
        .decision_gap_interval
        .map(|[low, high]| format!(" ({percent} interval {} to {})", figure(low), figure(high)));
    let paper = [audit.score_accuracy, audit.discrimination, audit.delta].map(figure);
    let weighted = audit.weight_column.as_ref().map(|column| format!(", weighted by {column}"));
    let threshold = audit.threshold.map(|threshold| format!(", at a threshold of {threshold}"));
    let [weighted, threshold] = [weighted, threshold].map(Option::unwrap_or_default);
    let mut text = format!("Audited {} rows{weighted}{threshold}\n", count(audit.rows));
    text += &fields(&[
        (
            "Accuracy",
            format!(
                "{} (majority label {})",
                figure(audit.accuracy),
                figure(audit.majority_accuracy)
            ),
        ),
        ("AUC", figure(audit.auc)),
        ("Decision gap", figure(audit.decision_gap) + &interval.unwrap_or_default()),
        ("Disparate impact", figure(audit.disparate_impact)),
        ("Opportunity gap", figure(audit.equal_opportunity_gap)),
        ("Equalised-odds gap", figure(audit.equalized_odds_gap)),
        ("Code distance", figure(audit.code_distance)),
        ("Consistency", figure(audit.consistency)),
        (
            "On the scores",
            format!("accuracy {}, discrimination {}, delta {}", paper[0], paper[1], paper[2]),
        ),
    ]);
    let mut header = vec!["group", "rows"];
    match audit.groups.values().find_map(|group| group.class_rates.as_ref()) {
        Some(rates) => header.extend(rates.keys().map(String::as_str)),
        None => header.extend(["positive", "true positive", "false positive"]),
    }
    let groups = audit.groups.iter().map(|(name, group)| {
        let rates: Vec<Option<f64>> = match &group.class_rates {
            Some(rates) => rates.values().copied().map(Some).collect(),
            None => vec![group.positive_rate, group.true_positive_rate, group.false_positive_rate],
        };
        [name.clone(), count(group.rows)].into_iter().chain(rates.into_iter().map(figure)).collect()
    });
    text += "\n";
    text += &table(&header, &groups.collect::<Vec<_>>(), 1);
    if !audit.leakage.is_empty() {
        let forms = audit
            .leakage
            .iter()
            .map(|(form, auc)| vec![form.clone(), figure(auc.linear), figure(auc.nonlinear)]);
        text += "\nHow well a probe recovers the group (AUC; 0.5 is guessing)\n";
        text += &table(&["released as", "linear", "non-linear"], &forms.collect::<Vec<_>>(), 1);
    }
    text + &match &audit.certificate {
        Some(certificate) => format!(
            "\nCertificate: with {percent} confidence, no classifier that sees only the code has a \
             decision gap above {:.4}.\n  {}\n  {}\n",
            // Rounding a bound down would claim more than was shown.
            (certificate.bound * 1e4).ceil() / 1e4,
            certificate.covers,
            certificate.assumes
        ),
        None => "\nNo certificate; the warnings say why.\n".to_owned(),
    }
}
