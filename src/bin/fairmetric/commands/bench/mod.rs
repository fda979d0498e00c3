//! `fairmetric bench`

mod devices;
mod evaluations;
mod jobs;

use std::path::{Path, PathBuf};

use fairmetric::{Device, Placement};

use crate::console::Console;
use crate::failure::{Failure, Outcome};

#[derive(clap::Args)]
#[command(
    after_help = "Without a command, a few sizes of each model are timed. Unless --device names \
    them, the reference backend and software adapters skip large cases."
)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Write the WGSL of each shader that ran into this folder
    #[arg(long, global = true, value_name = "DIR")]
    shaders: Option<PathBuf>,
    #[command(flatten)]
    device: Placement,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Whole jobs, from a table to a model or to neighbours
    Jobs(jobs::JobFlags),
    #[command(flatten)]
    Evaluation(evaluations::CaseFlags),
}

const NO_SHADERS: &str = "no shader runs here, so --shaders has none to write; use --device gpu";

pub fn run(args: &Args, console: &Console) -> Outcome {
    if let Some(folder) = &args.shaders {
        // Whole jobs are long, and take a software adapter only if it is asked for.
        let runs =
            devices::devices(&args.device, !matches!(args.command, Some(Command::Jobs(_))), false);
        if runs.iter().all(|run| run.placement.device != Device::Gpu) {
            return Err(Failure::failed(NO_SHADERS));
        }
        std::fs::create_dir_all(folder).map_err(unwritable(folder))?;
    }
    match &args.command {
        Some(Command::Jobs(flags)) => jobs::run(flags, &args.device, console)?,
        Some(Command::Evaluation(flags)) => evaluations::run(Some(flags), &args.device, console)?,
        None => evaluations::run(None, &args.device, console)?,
    }
    let Some(folder) = &args.shaders else { return Ok(()) };
    let shaders = fairmetric::synthetic::compiled_shaders();
    if shaders.is_empty() {
        return Err(Failure::failed(NO_SHADERS));
    }
    let write = |(name, source)| std::fs::write(folder.join(name), source);
    shaders.into_iter().try_for_each(write).map_err(unwritable(folder))
}

fn unwritable(folder: &Path) -> impl Fn(std::io::Error) -> Failure {
    move |cause| Failure::failed(format!("cannot write to {}: {cause}", folder.display()))
}
