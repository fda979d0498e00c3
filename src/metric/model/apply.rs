//! Using a metric: nearest neighbours, and the probabilities of answers.

use ndarray::Array2;

use super::neighbours::Neighbours;
use super::{MetricModel, squared_distance};
use crate::diagnostic::{Notices, Result, bail, message};
use crate::io::{Table, TripletFormat, Triplets};
use crate::run::{RunOptions, Transformed};

/// What a metric makes of some comparisons. A figure that needs an unknown item is NaN.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MetricPredictions {
    /// A column for each item of a comparison, with its name and the items as the file spells them.
    pub items: Vec<(String, Vec<String>)>,
    /// The distance of each pair, or of the near and then the far side; not squared.
    pub distances: Array2<f64>,
    /// That the pair would be called similar, or the near side nearer. NaN if the metric has no
    /// calibration for that.
    pub probabilities: Vec<f64>,
    /// The warnings, and what was unusual about the input.
    pub notices: Notices,
}

impl MetricModel {
    /// The `count` nearest rows of `table` to each row of `queries`, or without those to each of its
    /// own other rows. A metric that was fitted without a table takes neither, and searches its items.
    ///
    /// The search is exact, and the same on every device of `run`.
    pub fn neighbours(
        &self,
        table: Option<&Table>,
        queries: Option<&Table>,
        count: usize,
        run: &RunOptions,
    ) -> Result<Neighbours> {
        Neighbours::find(count, run, |notices| {
            let mut place = |table: Option<&Table>| {
                table.inspect(|table| notices.merge(table.notices.clone()));
                let points = self.points(table)?;
                notices.merge(points.notices);
                Result::<_>::Ok(points.values)
            };
            Ok((place(table)?, queries.map(|_| place(queries)).transpose()?))
        })
    }

    /// The distances and a calibrated probability for each of the `answers`' comparisons, in their
    /// order. They name rows of `table`, or the items of a metric that was fitted without one.
    pub fn predict(&self, table: Option<&Table>, answers: &Triplets) -> Result<MetricPredictions> {
        let Transformed { values: points, mut notices, .. } = self.points(table)?;
        table.inspect(|table| notices.merge(table.notices.clone()));
        notices.merge(answers.answers.notices.clone());
        let are_pairs = answers.options.format == TripletFormat::Pairs;
        let roles: &[(&str, usize)] = match answers.options.format {
            TripletFormat::Pairs => &[("a", 0), ("b", 1)],
            TripletFormat::Quadruplets => &[("a", 0), ("b", 1), ("c", 2), ("d", 3)],
            _ => &[("anchor", 0), ("near", 1), ("far", 3)],
        };
        let mut items: Vec<_> = roles.iter().map(|role| (role.0.to_owned(), Vec::new())).collect();
        let (mut distances, mut probabilities, mut unknown) = (Vec::new(), Vec::new(), 0);
        let squared = |a: Option<u32>, b: Option<u32>| {
            let Some((a, b)) = a.zip(b) else { return f64::NAN };
            squared_distance(points.row(a as usize), points.row(b as usize))
        };
        // A question without an answer keeps its place, with its items as they were offered.
        let (as_offered, sides) = (answers.comparisons(0), if are_pairs { 1 } else { 2 });
        let naming = self.items.naming(table)?;
        answers.walk(naming, false, &mut notices, |row, entries, comparisons| {
            for columns in comparisons.unwrap_or(&as_offered) {
                for ((_, names), (_, role)) in items.iter_mut().zip(roles) {
                    names.push(answers.answers.columns[columns[*role]].text(row).into_owned());
                }
                let [a, b, c, d] = columns.map(|at| entries[at]);
                let (near, far) = (squared(a, b), squared(c, d));
                let probability = match are_pairs {
                    true => self.calibration.of_pair(near),
                    false => self.calibration.of_order(near, far),
                };
                unknown += usize::from((near + far).is_nan());
                distances.extend(&[near.sqrt(), far.sqrt()][..sides]);
                probabilities.push(probability.unwrap_or(f64::NAN));
            }
            Ok(())
        })?;
        if unknown == probabilities.len() {
            bail!(Data, (answers.answers.name()) ": every comparison names an item unseen in training");
        }
        notices.count(
            unknown,
            "comparison[s] name[s|] an item unseen in training and [has|have] no probability",
        );
        if self.calibration.of_order(0.0, 0.0).is_none() {
            notices.warn("this metric has no calibration, so it gives no probabilities; it is from an earlier release, or its fit was cut short or had too few answers");
        } else if are_pairs && self.calibration.similarity.is_none() {
            notices.warn(message!("triplets do not say how near is similar, so there are no "
                "probabilities for pairs; fit the metric on " [pairs] " or " [labels]));
        }
        let distances = Array2::from_shape_vec((probabilities.len(), sides), distances)
            .expect("sized to match");
        Ok(MetricPredictions { items, distances, probabilities, notices })
    }
}
