//! The nearest-neighbour accuracy of a fit from labels, on rows that it never saw.

use crate::backend::neighbours;
use crate::data::{Encoder, FeatureSource};
use crate::diagnostic::{Notices, Result, bail};
use crate::io::Table;
use crate::metric::model::MetricModel;
use crate::metric::training_set::labels::{Classes, KnnTest};
use crate::problem::neighbours::Neighbourhood;

/// Each of them is measured against every training row.
const MOST_TESTED: usize = 10_000;

/// The rows to test on.
pub(crate) struct TestRows<'a> {
    training: &'a Classes<'a>,
    table: &'a Table,
    rows: Vec<u32>,
    /// As the training rows number them.
    classes: Vec<u32>,
}

/// The shares of the test rows that have their nearest training row's label, under three distances.
#[derive(Default)]
pub(crate) struct KnnAccuracy {
    pub learned: Option<f64>,
    pub euclidean: Option<f64>,
    pub unscaled: Option<f64>,
    pub rows: usize,
}

impl<'a> TestRows<'a> {
    /// Reads and checks the test rows before the fit, so that a fault in them loses no work.
    pub fn read(
        training: &'a Classes<'a>,
        encoder: &Encoder,
        notices: &mut Notices,
    ) -> Result<Option<Self>> {
        let Classes { config, column, names, held_out, .. } = training;
        let (rows, classes) = if let Some(test) = config.test {
            notices.merge(test.notices.clone());
            let columns = config.columns_of(test);
            let found = columns.get(column)?.classes_among(names);
            let (rows, classes): (Vec<u32>, Vec<u32>) =
                (0..).zip(found).filter_map(|(row, class)| Some((row, class?))).unzip();
            let unseen = classes.iter().filter(|&&class| class as usize == names.len()).count();
            if unseen == rows.len() {
                bail!(Data, (test.name()) ": no row has a label that the training rows have");
            }
            let unlabelled = test.rows() - rows.len();
            notices.count(unlabelled, "test row[s] [has|have] no label and [is|are] left out");
            notices.count(
                unseen,
                "test row[s] [has|have] a label that no training row has, and count[s|] as wrong",
            );
            encoder.bind_rows(&columns, Some(&rows), notices)?.watch_drift(&rows, notices);
            (rows, classes)
        } else {
            (held_out.clone(), training.of(held_out))
        };
        let (table, count) = (config.test.unwrap_or(training.table), rows.len().min(MOST_TESTED));
        let places = (0..count).map(|at| at * rows.len() / count);
        let (rows, classes) = places.map(|at| (rows[at], classes[at])).unzip();
        Ok((count > 0).then_some(Self { training, table, rows, classes }))
    }

    pub fn test(&self, model: &MetricModel, notices: &mut Notices) -> Result<KnnAccuracy> {
        let run = self.training.config.run;
        let (encoder, rows) = (model.require_encoder()?, self.rows.len());
        let encoded = self.encode(encoder)?;
        let among = Neighbourhood::plain(&encoded.features, encoded.training, 1);
        let mut backend = neighbours::choose(&run.placement, among, rows)?;
        let mut duplicates = 0;
        let mut accuracy = |test: &KnnTest, weighting: Option<_>| -> Result<Option<f64>> {
            let found = test.run(weighting, &mut backend, || run.interrupted())?;
            if weighting.is_none() {
                duplicates = found.iter().filter(|(nearest, _)| nearest.near == 0.0).count();
            }
            let right = found.iter().filter(|(_, is_right)| *is_right).count();
            Ok((found.len() == rows).then(|| right as f64 / rows as f64))
        };
        let learned = accuracy(&encoded, Some(model.weighting()))?;
        let euclidean = accuracy(&encoded, None)?;
        drop(encoded);
        let unscaled = match encoder.unscaled() {
            Some(unscaled) => accuracy(&self.encode(&unscaled)?, None)?,
            None => None,
        };
        notices.merge(backend.notices);
        if 4 * duplicates > rows {
            notices.warn(format!("{duplicates} of the {rows} test rows have a duplicate among the training rows, so the accuracies say little about new ones"));
        }
        Ok(KnnAccuracy { learned, euclidean, unscaled, rows })
    }

    fn encode(&self, encoder: &Encoder) -> Result<KnnTest> {
        let Classes { config, table, training, .. } = self.training;
        let encode = |table, rows| -> Result<_> {
            let columns = config.columns_of(table);
            Ok(encoder.bind_rows(&columns, Some(rows), &mut Notices::default())?.encode(rows))
        };
        let mut features = encode(*table, training)?;
        let queries = encode(self.table, &self.rows)?;
        features.rows += queries.rows;
        features.dense.extend(queries.dense);
        features.codes.extend(queries.codes);
        let classes = [&self.training.of(training)[..], &self.classes].concat();
        Ok(KnnTest { features, classes, training: training.len() })
    }
}
