//! `fairmetric tune`

use std::path::PathBuf;

use fairmetric::OutputFile;
use fairmetric::{Candidate, LfrSettings, Mode, Selection, Term, TuneParams, Tuned};

use crate::console::{Console, to_json};
use crate::failure::{Failure, Outcome};
use crate::flags::{LfrFlags, WeightFlags, given};
use crate::rescue::is_same_file;
use crate::summary::{self, figure};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true, after_help = DEFAULT_GRID)]
#[command(mut_arg("target", |target| target.required(true)), next_help_heading = "Search")]
pub struct Args {
    /// Keep the most accurate model whose decision gap, or with --mode code whose code distance,
    /// is at most this among those whom --fairness compares
    #[arg(long, value_name = "G")]
    max_gap: Option<f64>,
    /// Keep the most accurate model whose lowest group's positive rate is at least this share of the
    /// highest's
    #[arg(long, value_name = "R")]
    min_ratio: Option<f64>,
    /// How to choose; with --max-gap or --min-ratio, only auc [default: max-delta]
    #[arg(long, value_name = "RULE")]
    select: Option<Selection>,
    /// The share of the rows that candidates are judged on
    #[arg(long, value_name = "FRACTION", default_value_t = 0.2)]
    validation: f64,
    /// Write a report on the chosen model, as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Numbers of prototypes to try
    #[arg(long, value_name = "K,…", value_delimiter = ',')]
    prototypes: Vec<usize>,
    /// Numbers of quantile bins to try
    #[arg(long, value_name = "B,…", value_delimiter = ',')]
    bins: Vec<usize>,
    #[command(flatten)]
    weights: WeightFlags<true>,
    #[command(flatten)]
    common: LfrFlags,
}

const DEFAULT_GRID: &str = "Unless parity or decision weights are listed, the grid climbs a ladder \
    of both from 0, with and without 16 bins. Otherwise it is exactly the product of the lists, \
    and all else takes the defaults of `fit lfr --mode soft`.";

pub fn run(args: &Args, console: &Console) -> Outcome {
    let has_limits = args.max_gap.or(args.min_ratio).is_some();
    if let Some(rule) = args.select.filter(|&rule| has_limits && rule != Selection::Auc) {
        return Err(Failure::usage(format!(
            "--select {rule} cannot be used with --max-gap or --min-ratio"
        )));
    }
    let job = args.common.job(None, console)?;
    let mut inputs = args.common.inputs();
    inputs.extend(args.common.init());
    if let Some(html) = &args.html {
        OutputFile::check(html, &inputs)?;
        if is_same_file(html, &args.common.output) {
            return Err(Failure::usage("--html and -o name the same file"));
        }
    }
    let progress_file = job.rescue.beside("tune-progress.json", &inputs)?;
    let mut params = TuneParams::new(job.params.clone())
        .validation(args.validation)
        .select(args.select.unwrap_or_default())
        .prototypes(args.prototypes.clone())
        .bins(args.bins.clone());
    for (term, weights) in &args.weights.0 {
        params = params.term_weights(*term, weights.clone());
    }
    params = given(params, args.max_gap, TuneParams::max_gap);
    params = given(params, args.min_ratio, TuneParams::min_ratio);
    params = given(params, progress_file.clone(), TuneParams::progress_file);
    let planned = params.candidates()?.len();

    let tables = job.read_tables(params.base())?;
    let tuned = params.fit(&tables.0);
    job.bar.finish_and_clear();
    let tuned = tuned?;
    console.announce(&tuned.notices);
    if tuned.resumed > 0 {
        console.notices([format!(
            "{} candidates were taken from an earlier, unfinished run",
            tuned.resumed
        )]);
    }
    let probes = console.json || args.html.is_some();
    let test = tuned
        .fit
        .as_ref()
        .map(|fit| job.conclude(fit, &tables, probes, console))
        .transpose()?
        .flatten();
    let finished = tuned.fit.as_ref().filter(|_| !tuned.interrupted);
    if let (Some(fit), Some(html)) = (finished, &args.html) {
        let page = match &test {
            Some(audit) => audit.html(),
            None => job.audit_options().audit_test(&fit.model, &tables.0)?.html(),
        };
        OutputFile::save(html, page.as_bytes())?;
    }
    if let Some(path) = progress_file.filter(|_| !tuned.interrupted) {
        // If it stays behind, it only spares the same search some work.
        let _ = std::fs::remove_file(path);
    }

    let printed = console.result(
        || {
            let mut report = to_json(&tuned);
            report["test"] = to_json(&test);
            report
        },
        || {
            let refit = finished.map(|fit| {
                format!(
                    "\n{}\nSaved {}\n",
                    summary::lfr_fit(fit, test.as_ref()),
                    args.common.output.display()
                )
            });
            frontier(&tuned) + &refit.unwrap_or_default()
        },
    );
    if tuned.interrupted {
        let done = tuned.candidates.len();
        return Err(job.signals.failure(format!(
            "{done} of {planned} candidates are finished. Repeat the same command to go on from there"
        )));
    }
    match &tuned.miss {
        Some(miss) => Err(Failure::target_missed(miss).and("So no model was saved.")),
        None => printed,
    }
}

/// The candidates that no other beats on both accuracy and gap, and the chosen or closest one.
fn frontier(tuned: &Tuned) -> String {
    let Some(first) = tuned.candidates.first() else { return String::new() };
    let settings = |s: &LfrSettings| -> Vec<(&str, f64)> {
        let weights = Term::ALL.iter().map(|&term| (term.name, s.weight_of(term)));
        [("K", s.prototypes as f64), ("bins", s.bins as f64)].into_iter().chain(weights).collect()
    };
    let firsts = settings(&first.params);
    let varies =
        |&at: &usize| tuned.candidates.iter().any(|c| settings(&c.params)[at] != firsts[at]);
    let varied: Vec<usize> = (0..firsts.len()).filter(varies).collect();
    let marked = tuned
        .selected
        .map(|index| (index, "chosen"))
        .or(tuned.closest.map(|index| (index, "closest")));
    let mut shown: Vec<(&str, &Candidate)> = (tuned.candidates.iter().enumerate())
        .map(|(index, candidate)| {
            (marked.filter(|mark| mark.0 == index).map_or("", |mark| mark.1), candidate)
        })
        .filter(|(mark, candidate)| candidate.on_frontier || !mark.is_empty())
        .collect();
    shown.sort_by(|a, b| a.1.gap.total_cmp(&b.1.gap));
    let row = |(mark, c): &(&str, &Candidate)| {
        let figures = [
            figure(c.accuracy),
            format!("{} ± {}", figure(c.gap), figure(c.gap_error)),
            figure(c.train_gap),
            figure(c.delta),
            figure(c.auc),
            figure(c.disparate_impact),
        ];
        let settings = varied.iter().map(|&at| settings(&c.params)[at].1.to_string());
        std::iter::once((*mark).to_owned()).chain(figures).chain(settings).collect()
    };
    let less_noise = if first.params.mode == Mode::Code { " less noise" } else { "" };
    let gap = format!("{}{less_noise}", first.gap_name());
    let mut header = vec!["", "accuracy", &gap, "in training", "delta", "AUC", "ratio"];
    header.extend(varied.iter().map(|&at| firsts[at].0));
    let constant = tuned.candidates.iter().filter(|candidate| candidate.constant).count();
    format!(
        "Tried {} candidates in {:.1} s{}. The frontier on the validation rows:\n\n{}",
        tuned.candidates.len(),
        tuned.seconds,
        if constant > 0 {
            format!(" ({constant} predict one class for everyone)")
        } else {
            String::new()
        },
        summary::table(&header, &shown.iter().map(row).collect::<Vec<_>>(), 1)
    )
}
