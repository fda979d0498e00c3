//! The nearest-neighbour accuracy of a fit from labels, on rows that it never saw.

use super::labels::{Classes, Quiz};
use super::{MetricFit, MetricParams};
use crate::backend::neighbours;
use crate::data::{Encoder, FeatureSource};
use crate::diagnostic::{Notices, Result, bail};
use crate::io::Table;
use crate::problem::neighbours::Neighbourhood;

/// Each of them is measured against every training row.
const MOST_TESTED: usize = 10_000;

/// The rows to test on, and their classes as the training rows number them.
pub(super) struct TestRows<'a> {
    table: &'a Table,
    rows: Vec<u32>,
    classes: Vec<u32>,
}

impl MetricParams {
    /// Reads and checks the test rows before the fit, so that a fault in them loses no work.
    pub(super) fn test_rows<'a>(
        &'a self,
        (table, encoder): (&'a Table, &Encoder),
        classes: &Classes,
        notices: &mut Notices,
    ) -> Result<Option<TestRows<'a>>> {
        let (table, labelled): (_, Vec<_>) = match self.test.as_deref().zip(self.labels.as_ref()) {
            None => (
                table,
                classes.held_out.iter().copied().zip(classes.of(&classes.held_out)).collect(),
            ),
            Some((test, column)) => {
                notices.merge(test.notices.clone());
                let columns = self.label_columns(test);
                let found = columns.get(column)?.classes_among(&classes.names);
                let labelled: Vec<_> =
                    (0..).zip(found).filter_map(|(row, class)| Some((row, class?))).collect();
                let unseen =
                    labelled.iter().filter(|row| row.1 as usize == classes.names.len()).count();
                if unseen == labelled.len() {
                    bail!(Data, (test.name()) ": no row has a label that the training rows have");
                }
                notices.count(
                    test.rows() - labelled.len(),
                    "test row[s] [has|have] no label and [is|are] left out",
                );
                notices.count(unseen, "test row[s] [has|have] a label that no training row has, and count[s|] as wrong");
                let rows = Vec::from_iter(labelled.iter().map(|row| row.0));
                encoder.bind_rows(&columns, Some(&rows), notices)?.watch_drift(&rows, notices);
                (test, labelled)
            }
        };
        let count = labelled.len().min(MOST_TESTED);
        let (rows, classes) = (0..count).map(|at| labelled[at * labelled.len() / count]).unzip();
        Ok((count > 0).then_some(TestRows { table, rows, classes }))
    }

    pub(super) fn test_neighbours(
        &self,
        fit: &mut MetricFit,
        (table, classes): (&Table, &Classes),
        test: &TestRows<'_>,
        notices: &mut Notices,
    ) -> Result<()> {
        let quiz = |encoder: &Encoder| -> Result<Quiz> {
            let encode = |table, rows| {
                let columns = self.label_columns(table);
                encoder
                    .bind_rows(&columns, Some(rows), &mut Notices::default())
                    .map(|bound| bound.encode(rows))
            };
            let training = (encode(table, &classes.training)?, classes.of(&classes.training));
            Ok(Quiz::new(training, (encode(test.table, &test.rows)?, test.classes.clone())))
        };
        let encoder = fit.model.require_encoder()?;
        let encoded = quiz(encoder)?;
        let among = Neighbourhood::plain(&encoded.features, encoded.training, 1);
        let mut backend = neighbours::choose(&self.run.placement, among, encoded.asked())?;
        let mut copies = 0;
        let mut accuracy = |quiz: &Quiz, weighting: Option<_>| -> Result<Option<f64>> {
            let found = quiz.sit(weighting, &mut backend, || self.run.interrupted())?;
            if weighting.is_none() {
                copies = found.iter().filter(|(nearest, _)| nearest.near == 0.0).count();
            }
            let right = found.iter().filter(|(_, is_right)| *is_right).count();
            Ok((found.len() == quiz.asked()).then(|| right as f64 / found.len() as f64))
        };
        fit.knn_accuracy = accuracy(&encoded, Some(fit.model.weighting()))?;
        fit.euclidean_knn_accuracy = accuracy(&encoded, None)?;
        fit.test_rows = encoded.asked();
        drop(encoded);
        if let Some(unscaled) = encoder.unscaled() {
            fit.unscaled_knn_accuracy = accuracy(&quiz(&unscaled)?, None)?;
        }
        if 4 * copies > fit.test_rows {
            notices.warn(format!("{copies} of the {} test rows have a copy among the training rows, so the accuracies say little about new ones", fit.test_rows));
        }
        Ok(())
    }
}
