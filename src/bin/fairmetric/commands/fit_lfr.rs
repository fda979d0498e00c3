//! `fairmetric fit lfr`

use fairmetric::{LfrParams, StopReason};

use crate::console::{Console, to_json};
use crate::failure::Outcome;
use crate::flags::{LfrFlags, given};
use crate::summary;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true, next_help_heading = "Model")]
pub struct Args {
    /// The number of prototypes [default: 10, or 4 with --mode code]
    #[arg(long, value_name = "K")]
    prototypes: Option<usize>,
    /// Add a copy of each numeric column cut into this many quantile bins [default: 0, none]
    #[arg(long, value_name = "B")]
    bins: Option<usize>,
    /// The weight of the gap between the groups' mean memberships [default: 0.5, or 1 with
    /// --multiclass]
    #[arg(long, value_name = "W")]
    parity_weight: Option<f64>,
    /// The weight of the reconstruction error [default: 0.01]
    #[arg(long, value_name = "W")]
    reconstruction_weight: Option<f64>,
    /// The weight of the prediction loss [default: 1]
    #[arg(long, value_name = "W")]
    prediction_weight: Option<f64>,
    /// The weight of the smoothed decision gap [default: 0.5, or 0 with --mode code]
    #[arg(long, value_name = "W")]
    decision_weight: Option<f64>,
    /// The weight of the pull of prototypes to the mean and of alphas to 1 [default: 5]
    #[arg(long, value_name = "W")]
    ridge: Option<f64>,
    /// The weight of the hinge on --triplets [default: 0.1]
    #[arg(long, value_name = "W")]
    triplet_weight: Option<f64>,
    #[command(flatten)]
    common: LfrFlags,
}

pub fn run(args: &Args, console: &Console) -> Outcome {
    let job = args.common.job(args.bins, console)?;
    let mut params = given(job.params.clone(), args.prototypes, LfrParams::prototypes);
    params = given(params, args.parity_weight, LfrParams::parity_weight);
    params = given(params, args.reconstruction_weight, LfrParams::reconstruction_weight);
    params = given(params, args.prediction_weight, LfrParams::prediction_weight);
    params = given(params, args.decision_weight, LfrParams::decision_weight);
    params = given(params, args.ridge, LfrParams::ridge);
    params = given(params, args.triplet_weight, LfrParams::triplet_weight);
    params.settings()?;

    let tables = job.read_tables()?;
    let fit = params.fit(&tables.0);
    job.bar.finish_and_clear();
    let fit = fit.map_err(|error| job.rescue.explain(error))?;
    console.notices(&fit.notices);
    console.warnings(&fit.warnings);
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
