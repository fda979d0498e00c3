//! One fit, from table to model and report.

use std::time::Instant;

use super::config::LfrConfig;
use super::config::params::LfrParams;
use super::config::settings::Method;
use super::report::LfrFit;
use super::training_set::TrainingSet;
use super::{constrained, weighted};
use crate::data::Dataset;
use crate::diagnostic::Result;
use crate::io::Table;
use crate::run::Budget;

impl LfrParams {
    /// Fits a model to the table.
    pub fn fit(&self, table: &Table) -> Result<LfrFit> {
        self.resolve()?.fit(table, None)
    }
}

impl LfrConfig {
    /// Fits a model to the table. It first checks that the model will be able to read any `test` table.
    pub fn fit(&self, table: &Table, test: Option<&Table>) -> Result<LfrFit> {
        self.run.install(|| {
            let started = Instant::now();
            let (dataset, notices) = Dataset::for_fit(self, table)?;
            TrainingSet::in_memory(self, &dataset, &dataset.hold_out(self)?, notices, |set| {
                test.map_or(Ok(()), |test| set.check_readable(test))?;
                fit(set, self, started)
            })
        })
    }
}

/// Trains by the config's method, and fails if the model misses its limits.
pub(crate) fn fit(set: &TrainingSet<'_>, config: &LfrConfig, started: Instant) -> Result<LfrFit> {
    set.check_size(config.settings, config.restarts)?;
    let budget = Budget { time: config.run.time_left(started), progress: 0.0..1.0 };
    let trained = match config.settings.method {
        Method::Constrained(limits) => constrained::fit(set, config, limits, budget)?,
        Method::Weighted(_) => weighted::fit(set, config, None, budget)?,
    };
    LfrFit::new(set, config, trained, started).within_limits()
}
