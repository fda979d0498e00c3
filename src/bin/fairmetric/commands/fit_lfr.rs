//! `fairmetric fit lfr`

use fairmetric::{ErrorKind, Guidance, LfrParams, StopReason};

use crate::console::{Console, to_json};
use crate::failure::{Failure, Outcome};
use crate::flags::{LfrFlags, WEIGHTED, WeightFlags, given};
use crate::summary;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true, next_help_heading = "Model")]
pub struct Args {
    /// The most that the code distance may be, among those whom --fairness compares; if no code is
    /// within it, exit with 3 [default: aim for an upper limit of 0.02, or as near as the rows allow]
    #[arg(long, value_name = "G")]
    max_gap: Option<f64>,
    /// Make --max-gap a promise about the population: meet it with this confidence, or exit with 3
    /// and name the least gap that the rows support
    #[arg(long, value_name = "P")]
    confidence: Option<f64>,
    /// Keep the lowest group's positive rate above this share of the highest's
    #[arg(long, value_name = "R")]
    min_ratio: Option<f64>,
    /// What the codes are placed among [default: trees]
    #[arg(long)]
    guide: Option<Guidance>,
    /// The number of codes [default: as many, up to 4, as the rows can keep even; the weighted
    /// model has 10, or 4 with --mode code]
    #[arg(long, value_name = "K")]
    prototypes: Option<usize>,
    /// Add a copy of each numeric column cut into this many quantile bins [default: 0, none]
    #[arg(long, value_name = "B")]
    bins: Option<usize>,
    #[command(flatten, next_help_heading = WEIGHTED)]
    weights: WeightFlags<false>,
    #[command(flatten)]
    common: LfrFlags,
}

pub fn run(args: &Args, console: &Console) -> Outcome {
    let job = args.common.job(args.bins, console)?;
    let mut params = given(job.params.clone(), args.prototypes, LfrParams::prototypes);
    params = given(params, args.max_gap, LfrParams::max_gap);
    params = given(params, args.confidence, LfrParams::confidence);
    params = given(params, args.min_ratio, LfrParams::min_ratio);
    params = given(params, args.guide, LfrParams::guide);
    for (term, weights) in &args.weights.0 {
        params = params.term_weight(*term, weights[0]);
    }
    params.settings()?;

    let tables = job.read_tables(&params)?;
    let fit = params.fit(&tables.0);
    job.bar.finish_and_clear();
    let fit = fit.map_err(|error| match error.kind() {
        ErrorKind::Interrupted => job.signals.failure(error.to_string()),
        ErrorKind::Missed => {
            console.announce(error.earlier());
            Failure::from(error).and("So no model was saved.")
        }
        _ => job.rescue.explain(error),
    })?;
    console.announce(&fit.notices);
    let test = job.conclude(&fit, &tables, console.json, console)?;

    let interrupted = fit.stop_reason == StopReason::Interrupted;
    let printed = console.result(
        || {
            let mut report = to_json(&fit);
            report["test"] = to_json(&test);
            report
        },
        || {
            let saved = format!("\nSaved {}\n", args.common.output.display());
            summary::lfr_fit(&fit, test.as_ref()) + if interrupted { "" } else { &saved }
        },
    );
    if interrupted {
        Err(job.rescue.explain(job.signals.failure("the fit did not finish")))
    } else {
        printed
    }
}
