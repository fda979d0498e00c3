//! One fit, from its options to its report.

use std::fmt::Display;

use ndarray::{AsArray, Ix2};

use super::config::{MetricConfig, Strategy};
use super::params::MetricParams;
use super::report::MetricFit;
use super::report::knn::TestRows;
use super::search::climb::ChosenSettings;
use super::training_set::labels::Classes;
use super::training_set::{MetricTrainingSet, encodings};
use super::{search, train};
use crate::diagnostic::{Result, message};
use crate::io::{Float, Table};

impl MetricParams {
    /// Fits a metric on the table's features.
    pub fn fit(&self, table: &Table) -> Result<MetricFit> {
        self.fit_to(Some(table))
    }

    /// Fits to a matrix of rows × features, in `f32` or `f64`, with each row's label.
    pub fn fit_arrays<'a, T: Float + 'a>(
        &self,
        features: impl AsArray<'a, T, Ix2>,
        labels: impl IntoIterator<Item = impl Display>,
    ) -> Result<MetricFit> {
        self.fit(&Table::from_array(features)?.with_labels(labels)?)
    }

    /// Fits on the triplets alone. Each item that they name is its own category, so the result is
    /// an embedding of the items.
    pub fn fit_items(&self) -> Result<MetricFit> {
        self.fit_to(None)
    }

    fn fit_to(&self, table: Option<&Table>) -> Result<MetricFit> {
        let params = Self { run: self.run.with_own_clock(), ..self.clone() };
        let config = MetricConfig::new(&params, table)?;
        params.run.install(|| fit(&config))
    }
}

fn fit(config: &MetricConfig<'_>) -> Result<MetricFit> {
    let mut notices = config.table.map(|table| table.notices.clone()).unwrap_or_default();
    let classes = Classes::read(config, &mut notices)?;
    let encodings = encodings(config, classes.as_ref())?;
    let test_rows = match classes.as_ref().zip(encodings[0].items.encoder()) {
        Some((classes, encoder)) => TestRows::read(classes, encoder, &mut notices)?,
        None => None,
    };
    if let Strategy::Resume { ignores_auto: true, .. } = config.strategy {
        notices.push(message!("the " [init] " model keeps its settings, so " [auto] " has "
            "nothing to choose"));
    }
    let (set, chosen) = if let Strategy::Search = config.strategy {
        search::choose(config, &encodings, classes.as_ref(), &mut notices)?
    } else {
        let set = MetricTrainingSet::new(config, &encodings[0].items, classes.as_ref())?;
        let program = set.program(config.default_form(set.features())?, config.cost);
        (set, ChosenSettings { program, ..ChosenSettings::default() })
    };
    notices.merge(encodings[chosen.encoding].notices.clone());
    notices.merge(set.notices.clone());
    let trained = train::train(set, chosen, &mut notices)?;
    MetricFit::new(trained, test_rows, notices)
}
