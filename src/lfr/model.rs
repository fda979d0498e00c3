//! A fitted fair representation.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

use super::LfrSettings;
use super::schedule::Position;
use super::space::Space;
use super::tune::Frontier;
use crate::data::{NO_LABEL, Notices, Scale, Sensitive, Table, Target};
use crate::fingerprint::Fingerprint;
use crate::metric::MetricModel;
use crate::run::StopReason;
use crate::{Error, Result};

/// Prototypes, their scores and feature weights, with the encoding that leads to them.
///
/// Applying a model needs no GPU and no options: it finds its columns by name.
#[derive(Clone, Debug, PartialEq)]
pub struct LfrModel {
    pub(crate) settings: LfrSettings,
    pub(crate) space: Space,
    pub(crate) target: Option<Target>,
    pub(crate) sensitive: Option<Sensitive>,
    pub(crate) groups: Vec<String>,
    /// K × D.
    pub(crate) prototypes: Array2<f64>,
    pub(crate) scores: Array1<f64>,
    /// 1 × D, or a row per group.
    pub(crate) alpha: Array2<f64>,
    /// The training rows' mean.
    pub(crate) mean: Vec<f64>,
    pub(crate) stop_reason: StopReason,
    /// Where an interrupted fit goes on.
    pub(crate) resume: Option<Position>,
    pub(crate) loss_curve: Vec<f64>,
    pub(crate) frontier: Option<Frontier>,
    /// The tables that took part in fitting or selecting this model or its ancestors.
    pub(crate) seen: Vec<Fingerprint>,
    /// The rows of its table that neither this model nor an ancestor was fitted on.
    pub(crate) held_out: Option<Fingerprint>,
}

impl LfrModel {
    /// The settings that it was fitted with.
    pub fn settings(&self) -> &LfrSettings {
        &self.settings
    }

    /// The table columns that its features come from.
    pub fn columns(&self) -> Vec<&str> {
        self.space.encoder().columns()
    }

    /// The columns to read with [`ReadOptions::text_columns`](crate::ReadOptions::text_columns),
    /// because the model takes them as categories.
    pub fn text_columns(&self) -> Vec<String> {
        self.space.encoder().text_columns()
    }

    /// How it scales numeric columns.
    pub fn scale(&self) -> Scale {
        self.space.encoder().scale()
    }

    /// The names of the D encoded features.
    pub fn features(&self) -> Vec<String> {
        self.space.feature_names()
    }

    /// The names of the training groups.
    pub fn groups(&self) -> &[String] {
        &self.groups
    }

    /// The specs that define the groups, such as `age>25`.
    pub fn sensitive(&self) -> Vec<String> {
        self.sensitive.as_ref().map(Sensitive::specs).unwrap_or_default()
    }

    /// The columns that those specs read, each once.
    pub fn sensitive_columns(&self) -> Vec<&str> {
        self.sensitive.as_ref().map(Sensitive::columns).unwrap_or_default()
    }

    /// The column that it predicts.
    pub fn target(&self) -> Option<&str> {
        self.target.as_ref().map(Target::column)
    }

    /// The target's negative and positive label.
    pub fn labels(&self) -> Option<[&str; 2]> {
        self.target.as_ref().map(|target| [target.label(false), target.label(true)])
    }

    /// Whether each row's target is the positive label, however it is spelled; `None` if missing.
    pub fn read_labels(&self, table: &Table) -> Result<Vec<Option<bool>>> {
        let lacking =
            || Error::usage("this model was fitted without --target, so it has no labels");
        let labels =
            self.target.as_ref().ok_or_else(lacking)?.read(table, &mut Notices::default())?;
        Ok(labels.into_iter().map(|label| (label != NO_LABEL).then_some(label == 1)).collect())
    }

    /// K × D, in encoded units.
    pub fn prototypes(&self) -> ArrayView2<'_, f64> {
        self.prototypes.view()
    }

    /// Each prototype's probability of the positive label; 0.5 without a target.
    pub fn prototype_scores(&self) -> ArrayView1<'_, f64> {
        self.scores.view()
    }

    /// The feature weights: 1 × D, or a row per group.
    pub fn alpha(&self) -> ArrayView2<'_, f64> {
        self.alpha.view()
    }

    /// The metric in whose space it was fitted, if any.
    pub fn metric(&self) -> Option<&MetricModel> {
        self.space.metric()
    }

    /// The objective at the start and after each iteration, thinned to at most 1,000 values.
    pub fn loss_curve(&self) -> &[f64] {
        &self.loss_curve
    }

    /// Why its fit ended.
    pub fn stop_reason(&self) -> StopReason {
        self.stop_reason
    }

    /// What to tell anyone who uses a model whose fit did not finish.
    pub(crate) fn caveats(&self) -> Vec<String> {
        let caveat =
            "this model's fit was interrupted, so fairness was not reached; go on with --init";
        Vec::from_iter(self.resume.map(|_| caveat.to_owned()))
    }
}
