//! The `fairmetric` program: the only code that prints or handles signals.

mod audit_summary;
mod benchmark;
mod commands;
mod console;
mod failure;
mod flags;
mod help;
mod metric_summary;
mod panics;
mod release_summary;
mod rescue;
mod retrieval_summary;
mod signals;
mod spelling;
mod summary;
mod table_writer;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::commands::{
    audit, bench, devices, export, fit_lfr, fit_metric, inspect, measure, neighbours, predict,
    release, transform, tune,
};
use crate::console::Console;
use crate::failure::{Failure, Outcome};

/// Fair representations and distance metrics for tables, trained on a GPU or with SIMD
#[derive(Parser)]
#[command(name = "fairmetric", version, max_term_width = 100, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Make standard output one JSON object
    #[arg(long, global = true, help_heading = "General")]
    json: bool,
    /// Show no progress and no notices; warnings still appear
    #[arg(long, short, global = true, help_heading = "General")]
    quiet: bool,
    /// CPU threads; results do not depend on it [default: all cores]
    #[arg(long, global = true, value_name = "N", help_heading = "General")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

const EXIT_CODES: &str = "Exit codes: 0 done, 1 failed, 2 wrong usage, 3 a fit, a search or a release \
    cannot meet its limits, or a --require was missed, 130 or 143 interrupted.";

#[derive(Subcommand)]
enum Command {
    /// Train a model
    #[command(subcommand)]
    Fit(Fit),
    /// Trace the trade-off between accuracy and gap, and keep the best model within the limits
    Tune(Box<tune::Args>),
    /// Write each row's probability and predicted label, or under a metric each comparison's
    Predict(Box<predict::Args>),
    /// Write each row's code, memberships, reconstruction or point in a metric's space
    Transform(transform::Args),
    /// Write a whole table from which the group cannot be told
    Release(Box<release::Args>),
    /// Write each row's nearest neighbours under a metric
    Neighbours(neighbours::Args),
    /// Measure a model on new data, and certify its code
    Audit(Box<audit::Args>),
    /// Audit any model by its scores, decisions, codes or released columns
    Measure(Box<measure::Args>),
    /// Write a model as ONNX or as one SQL query
    Export(export::Args),
    /// Show what a model file holds
    Inspect(inspect::Args),
    /// List the devices that can train
    Devices,
    /// Time one evaluation, or whole jobs, on each backend
    Bench(bench::Args),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  fairmetric completions bash > fairmetric.bash")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Subcommand)]
enum Fit {
    /// Fit a fair representation: a code that keeps a table useful and hides a sensitive column
    Lfr(Box<fit_lfr::Args>),
    /// Fit a distance metric to "i is more like j than k" answers, to class labels, or for search
    Metric(Box<fit_metric::Args>),
}

fn run(cli: Cli, console: &Console) -> Outcome {
    if let Some(threads) = cli.threads {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.into()).build_global();
        pool.map_err(|error| Failure::failed(format!("cannot start {threads} threads: {error}")))?;
    }
    match cli.command {
        Command::Fit(Fit::Lfr(args)) => fit_lfr::run(&args, console),
        Command::Fit(Fit::Metric(args)) => fit_metric::run(&args, console),
        Command::Tune(args) => tune::run(&args, console),
        Command::Predict(args) => predict::run(&args, console),
        Command::Transform(args) => transform::run(&args, console),
        Command::Release(args) => release::run(&args, console),
        Command::Neighbours(args) => neighbours::run(&args, console),
        Command::Audit(args) => audit::run(&args, console),
        Command::Measure(args) => measure::run(&args, console),
        Command::Export(args) => export::run(&args, console),
        Command::Inspect(args) => inspect::run(&args, console),
        Command::Devices => devices::run(console),
        Command::Bench(args) => bench::run(&args, console),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "fairmetric", &mut script);
            console.write(&script)
        }
    }
}

/// A shell turns a pattern without quotes into one file too many.
fn with_tip(mut error: clap::Error) -> clap::Error {
    use clap::error::{ContextKind, ContextValue};
    if let Some(ContextValue::String(stray)) = error.get(ContextKind::InvalidArg)
        && std::path::Path::new(stray).is_file()
    {
        let tip =
            "to read several files as one table, name their folder or put the pattern in quotes";
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

fn main() -> ExitCode {
    if cfg!(target_os = "linux") && std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        // Without a desktop session, Mesa's device-selection layer complains on standard error.
        // SAFETY: no other thread exists yet, so none can be reading the environment.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
    fairmetric::Setting::spell_with(|setting| Some(spelling::flag(setting)));
    let matches = help::shortened(Cli::command()).try_get_matches();
    let cli = matches
        .and_then(|matches| Cli::from_arg_matches(&matches))
        .unwrap_or_else(|error| with_tip(error).exit());
    let console = Console { json: cli.json, quiet: cli.quiet };
    match panics::as_failure(|| run(cli, &console)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure { code, label, message }) => {
            if code != 0 {
                console.say(label, &message);
            }
            code.into()
        }
    }
}
