//! The audit of a learned metric.

pub(super) mod map;

use std::sync::Arc;

use serde::Serialize;

use self::map::Map;
use super::AuditOptions;
use crate::diagnostic::{Notices, Result, message};
use crate::io::{Table, Triplets};
use crate::metric::MetricModel;
use crate::problem::comparisons::Comparisons;

/// How well a metric agrees with a set of comparisons.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MetricAudit {
    /// The number of triplets audited.
    pub triplets: usize,
    /// The share whose near item is strictly nearer; `None` without triplets.
    pub accuracy: Option<f64>,
    /// The same under the plain Euclidean distance between the encoded rows; `None` also for a
    /// metric without features.
    pub euclidean_accuracy: Option<f64>,
    /// Reasons not to trust the result, and what was unusual about the input.
    #[serde(flatten)]
    pub notices: Notices,
    #[serde(skip)]
    pub(in crate::audit) model: Arc<MetricModel>,
    #[serde(skip)]
    pub(in crate::audit) map: Option<Map>,
}

impl AuditOptions {
    /// Audits a metric on triplets of the table's rows or, for a metric fitted without a table, of
    /// its own items. Without triplets there are no accuracies, and the report shows the weights
    /// and the map alone.
    pub fn audit_metric(
        &self,
        model: &MetricModel,
        table: Option<&Table>,
        triplets: Option<&Triplets>,
    ) -> Result<MetricAudit> {
        let mut notices = Notices::default();
        table.inspect(|table| notices.merge(table.notices.clone()));
        let (mut count, mut accuracies, mut map) = (0, None, None);
        if table.is_some() || triplets.is_some() || model.items().is_some() {
            let source = model.items.bind_new(table, &mut notices)?;
            let resolve = |triplets| model.items.resolve(triplets, table, &mut notices);
            let rows = triplets.map(resolve).transpose()?.unwrap_or_default();
            count = rows.len();
            let data = (count > 0).then(|| Comparisons::new(&*source, rows));
            accuracies = data.map(|data| model.accuracies(&data, &data));
            map = Map::new(self.seed, model, &*source, table);
        }
        if accuracies.is_none() {
            notices.push(message!("without " [triplets] ", the metric's accuracy is not measured"));
        }
        model.add_caveats(&mut notices);
        match accuracies {
            Some((learned, _)) if learned <= 0.5 => notices.warn(
                message!("the metric orders these triplets no better than a coin; check the "
                    "order of " [triplet_columns]),
            ),
            Some((learned, Some(plain))) if learned < plain => {
                notices.warn("the plain Euclidean distance orders more of these triplets correctly")
            }
            _ => {}
        }
        Ok(MetricAudit {
            triplets: count,
            accuracy: accuracies.map(|(learned, _)| learned),
            euclidean_accuracy: accuracies.and_then(|(_, plain)| plain),
            notices,
            model: Arc::new(model.clone()),
            map,
        })
    }
}
