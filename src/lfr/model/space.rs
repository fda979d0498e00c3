//! The space that prototypes live in: a table's encoded features, or a metric's image of them.

use crate::data::{Bound, Columns, Dataset, Encoder, FeatureSource, Features, Shape};
use crate::diagnostic::{Notices, Result};
use crate::metric::MetricModel;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Space {
    Encoded(Encoder),
    /// The metric was fitted on a table, so it has an encoder.
    Metric(Box<MetricModel>),
}

/// A table's rows in a [`Space`].
pub(crate) struct Located<'a> {
    /// The rows before any metric.
    pub encoded: Bound<'a>,
    metric: Option<&'a MetricModel>,
}

impl Space {
    pub fn encoder(&self) -> &Encoder {
        match self {
            Self::Encoded(encoder) => encoder,
            Self::Metric(metric) => metric.encoder().expect("checked when the space was made"),
        }
    }

    pub fn metric(&self) -> Option<&MetricModel> {
        match self {
            Self::Encoded(_) => None,
            Self::Metric(metric) => Some(metric),
        }
    }

    pub fn shape(&self) -> Shape {
        self.metric().map_or_else(|| self.encoder().shape(), MetricModel::output_shape)
    }

    pub fn feature_names(&self) -> Vec<String> {
        self.metric().map_or_else(|| self.encoder().feature_names(), MetricModel::output_columns)
    }

    /// A coordinate in the units of the column that it came from, where it has any.
    pub fn original_units(&self, feature: usize, value: f64) -> f64 {
        match self {
            Self::Encoded(encoder) => encoder.original_units(feature, value),
            Self::Metric(_) => value,
        }
    }

    /// Only the usable rows are checked.
    pub fn locate<'a>(
        &'a self,
        dataset: &Dataset<'a>,
        notices: &mut Notices,
    ) -> Result<Located<'a>> {
        Ok(Located { encoded: dataset.features(self.encoder(), notices)?, metric: self.metric() })
    }

    pub fn locate_all<'a>(
        &'a self,
        columns: &Columns<'a>,
        notices: &mut Notices,
    ) -> Result<Located<'a>> {
        let encoded = self.encoder().bind_rows(columns, None, notices)?;
        Ok(Located { encoded, metric: self.metric() })
    }
}

impl FeatureSource for Located<'_> {
    fn shape(&self) -> Shape {
        self.metric.map_or_else(|| self.encoded.shape(), MetricModel::output_shape)
    }

    fn encode(&self, rows: &[u32]) -> Features {
        let features = self.encoded.encode(rows);
        match self.metric {
            Some(metric) => Features::from_dense(metric.embed(&features)),
            None => features,
        }
    }
}
