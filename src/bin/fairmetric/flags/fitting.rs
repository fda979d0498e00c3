//! What every command that trains a model has: its output, its checkpoints, its signals and its progress.

use std::path::{Path, PathBuf};
use std::time::Duration;

use fairmetric::{Error, ErrorKind, Model, RunOptions};
use indicatif::ProgressBar;
use serde_json::Value;

use super::single_stdin;
use crate::console::Console;
use crate::failure::{Failure, Outcome};
use crate::rescue::Rescue;
use crate::signals::Signals;

#[derive(clap::Args)]
pub struct FitFlags {
    /// Where to write the model
    #[arg(short, long, value_name = "MODEL", help_heading = None)]
    pub output: PathBuf,
    /// Start from this model and keep its encoding; an interrupted fit resumes
    #[arg(long, value_name = "MODEL", help_heading = "Running")]
    pub init: Option<PathBuf>,
    /// How often a long fit saves NAME.interrupted.json
    #[arg(long, value_name = "TIME", value_parser = fairmetric::duration, default_value = "60s")]
    #[arg(help_heading = "Running")]
    pub checkpoint_every: Duration,
}

/// A fit on its way.
pub struct Fitting<'a> {
    pub console: &'a Console,
    pub rescue: Rescue,
    pub signals: Signals,
    bar: ProgressBar,
}

impl FitFlags {
    /// Checks the output against the `inputs`, and has `run` heed signals and show its progress.
    pub fn start<'a>(
        &self,
        inputs: &[&Path],
        run: &mut RunOptions,
        console: &'a Console,
    ) -> Outcome<Fitting<'a>> {
        single_stdin(inputs)?;
        let rescue = Rescue::new(&self.output, inputs, self.init.as_deref())?;
        let signals = Signals::default();
        let (watched, bar) = console.with_progress(run.clone().stop_flag(signals.stop.clone()));
        *run = watched;
        Ok(Fitting { console, rescue, signals, bar })
    }

    /// Saves a metric's model, beside the output unless it is finished, and prints its report.
    pub fn deliver(
        &self,
        fitting: &Fitting<'_>,
        (model, is_finished): (impl Into<Model>, bool),
        json: impl FnOnce() -> Value,
        text: impl FnOnce() -> String,
    ) -> Outcome {
        if !is_finished {
            fitting.rescue.keep(model);
            // The interruption matters more than a failure to print.
            let _ = fitting.console.result(json, text);
            return Err(fitting.unfinished());
        }
        fitting.rescue.finish(model)?;
        fitting.console.result(json, || text() + &self.saved())
    }

    /// The last line of a summary.
    pub fn saved(&self) -> String {
        format!("\nSaved {}\n", self.output.display())
    }
}

impl Fitting<'_> {
    /// Saves each checkpoint beside the output.
    pub fn keeper<M: Clone + Into<Model>>(&self) -> impl Fn(&M) + Send + Sync + use<M> {
        let rescue = self.rescue.clone();
        move |model| rescue.keep(model.clone())
    }

    /// Runs the fit. From here on, a signal saves the model.
    pub fn run<T>(&self, fit: impl FnOnce() -> Result<T, Error>) -> Outcome<T> {
        self.signals.listen()?;
        let result = fit();
        self.bar.finish_and_clear();
        result.map_err(|error| match error.kind() {
            ErrorKind::Interrupted => self.signals.failure(error.to_string()),
            ErrorKind::Missed => {
                self.console.announce(error.earlier());
                Failure::from(error).and("So no model was saved.")
            }
            _ => self.rescue.explain(error),
        })
    }

    pub fn unfinished(&self) -> Failure {
        self.rescue.explain(self.signals.failure("the fit did not finish"))
    }
}
