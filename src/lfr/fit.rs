//! One fit, from table to model and report.

use std::fmt::Display;
use std::time::Instant;

use ndarray::{AsArray, Ix2};

use super::{LfrConfig, LfrFit, LfrParams, Method, TrainingSet, constrained, weighted};
use crate::data::Dataset;
use crate::diagnostic::Result;
use crate::io::{Float, Table};
use crate::run::Budget;

impl LfrParams {
    /// Fits a model to the table.
    pub fn fit(&self, table: &Table) -> Result<LfrFit> {
        self.with_roles_of(table).resolve()?.fit(table, None)
    }

    /// Fits to a matrix of rows × features, in `f32` or `f64`, with each row's label and group.
    pub fn fit_arrays<'a, T: Float + 'a>(
        &self,
        features: impl AsArray<'a, T, Ix2>,
        labels: impl IntoIterator<Item = impl Display>,
        groups: impl IntoIterator<Item = impl Display>,
    ) -> Result<LfrFit> {
        self.fit(&Table::from_array(features)?.with_labels(labels)?.with_groups(groups)?)
    }

    /// The table gives any roles that these params do not name.
    pub(crate) fn with_roles_of(&self, Table { roles, .. }: &Table) -> Self {
        let mut params = self.clone();
        params.target = params.target.or(roles.labels.clone());
        params.weight = params.weight.or(roles.weights.clone());
        if params.sensitive.is_empty() && !params.has_no_groups {
            params.sensitive.extend(roles.groups.clone());
        }
        params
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
        Method::Constrained(_) => constrained::fit(set, config, budget)?,
        Method::Weighted(_) => weighted::fit(set, config, None, budget)?,
    };
    LfrFit::new(set, config, trained, started).within_limits()
}
