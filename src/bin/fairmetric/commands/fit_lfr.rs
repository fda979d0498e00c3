//! `fairmetric fit lfr`

use fairmetric::{LfrParams, StopReason};

use crate::console::{Console, with_test};
use crate::failure::Outcome;
use crate::flags::LfrFlags;
use crate::summary;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    #[command(flatten)]
    params: LfrParams,
    #[command(flatten)]
    files: LfrFlags,
}

pub fn run(args: &Args, console: &Console) -> Outcome {
    let job = args.files.job(args.params.clone(), console)?;
    let config = job.params.resolve()?;
    let tables = job.read_tables()?;
    let fit = job.fitting.run(|| config.fit(&tables.training, tables.test.as_ref()))?;
    console.announce(&fit.notices);
    let test = job.conclude(&fit, &tables)?;

    let is_finished = fit.stop_reason != StopReason::Interrupted;
    let saved = if is_finished { args.files.saved() } else { String::new() };
    let printed = console
        .result(|| with_test(&fit, &test), || summary::lfr_fit(&fit, test.as_ref()) + &saved);
    if is_finished { printed } else { Err(job.fitting.unfinished()) }
}
