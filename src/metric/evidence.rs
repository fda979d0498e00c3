//! What a fit learns from and is tested on: encoded items, and comparisons between them.

use std::time::Instant;

use super::labels::{Classes, Quiz};
use super::model::Items;
use super::params::Form;
use super::program::{PRIOR_DISTANCE, Program};
use super::units::Units;
use super::{MetricParams, mining};
use crate::backend::exact;
use crate::data::{Answers, Encoder, Encoding, FeatureSource, Scale, TrainingRows};
use crate::diagnostic::{Notices, Result, bail, error, message};
use crate::io::{Table, Triplets};
use crate::problem::comparisons::{Comparisons, Weighting};
use crate::problem::variant::Prior;
use crate::run::random;

/// Comparisons that stand for all in a mean or a calibration.
pub(super) const SAMPLE: usize = 20_000;

pub(super) struct Evidence<'a> {
    pub items: &'a Items,
    pub source: Box<dyn FeatureSource + 'a>,
    pub classes: Option<&'a Classes>,
    pub training: Answers,
    pub test: Answers,
    pub has_pairs: bool,
    pub mining_seconds: Option<f64>,
    pub notices: Notices,
}

impl Evidence<'_> {
    /// The multiple of the Euclidean distance that suits the margin.
    pub fn prior_scale(&self) -> f64 {
        let sample = Comparisons::new(&*self.source, self.training.thinned(SAMPLE));
        let plain = vec![1.0; sample.features()];
        let distances = exact::distances(&sample, Weighting::Diagonal(&plain), 0..sample.len());
        Some(PRIOR_DISTANCE / exact::mean_distance(&distances))
            .filter(|s| s.is_normal())
            .unwrap_or(1.0)
    }

    /// The same items under another encoding, with some of the answers.
    pub fn reencoded<'a>(
        &self,
        items: &'a Items,
        table: Option<&'a Table>,
        training: Answers,
    ) -> Result<Evidence<'a>> {
        let (source, notices) = (items.bind(table, &mut Notices::default())?, Notices::default());
        let (classes, test, mining_seconds) = (None, Answers::default(), None);
        Ok(Evidence {
            items,
            source,
            classes,
            training,
            test,
            has_pairs: self.has_pairs,
            mining_seconds,
            notices,
        })
    }

    pub fn has_features(&self) -> bool {
        self.items.encoder().is_some()
    }

    /// The answers, or the labelled rows.
    pub fn observations(&self) -> usize {
        self.classes.map_or(self.training.count(), |classes| classes.training.len())
    }

    pub fn quiz(&self, classes: &Classes, training: &[u32], asked: &[u32]) -> Quiz {
        let [training, asked] =
            [training, asked].map(|rows| (self.source.encode(rows), classes.of(rows)));
        Quiz::new(training, asked)
    }
}

impl MetricParams {
    pub(super) fn program(&self, form: Form, evidence: &Evidence<'_>) -> Program {
        Program {
            kind: form.kind,
            features: evidence.source.shape().width(),
            rank: form.rank,
            cost: self.usual_cost(),
            loss: form.loss,
            prior: (form.prior == Prior::Identity).then(|| evidence.prior_scale()),
            has_pairs: evidence.has_pairs,
        }
    }

    /// The items, with a table's numeric columns under this `scale` unless `init` has its own.
    pub(super) fn items(
        &self,
        table: Option<&Table>,
        (rows, scale): (&[u32], Scale),
        notices: &mut Notices,
    ) -> Result<Items> {
        let ids = self.answers().chain(self.test_triplets.as_deref());
        let ids = ids.filter_map(|answers| answers.options.id.as_deref());
        let reserved: Vec<&str> = ids.chain(self.labels.as_deref()).collect();
        match (&self.init, table) {
            (Some(init), Some(table)) => {
                let encoder = init.require_encoder()?;
                encoder.check_same(&self.encoding, table, rows, &reserved)?;
                if let Some(column) = self.labels.as_ref().filter(|column| encoder.uses(column)) {
                    bail!(Usage, "the " [init] " model has the labels `{column}` among its "
                        "features");
                }
                Ok(init.items.clone())
            }
            (Some(init), None) => Ok(init.items.clone()),
            (None, Some(table)) => {
                let encoding = Encoding::clone(&self.encoding).scale(scale);
                Encoder::fit(table, TrainingRows::plain(rows), &encoding, &reserved, notices)
                    .map(Items::Rows)
            }
            (None, None) if !reserved.is_empty() => {
                Err(error!(Usage, [id] " names a column of " [table] ", and there is none"))
            }
            (None, None) => Ok(Items::Named(Triplets::item_names(self.answers()))),
        }
    }

    pub(super) fn evidence<'a>(
        &self,
        (items, mut notices): (&'a Items, Notices),
        table: Option<&'a Table>,
        classes: Option<&'a Classes>,
        started: Instant,
    ) -> Result<Evidence<'a>> {
        // Rows without a label take no part, unless test triplets name them.
        let labelled = classes.filter(|_| self.test_triplets.is_none());
        let source: Box<dyn FeatureSource> = match (items, table.zip(labelled)) {
            (Items::Rows(encoder), Some((table, Classes { training, held_out, .. }))) => {
                let (columns, rows) =
                    (self.label_columns(table), [&training[..], held_out].concat());
                Box::new(encoder.bind_rows(&columns, Some(&rows), &mut notices)?)
            }
            _ => items.bind(table, &mut notices)?,
        };
        // Before any long search, a form that is too large is refused.
        self.check_form(source.shape().width(), table.is_some())?;
        let before = Instant::now();
        let (training, mut test) = match classes {
            Some(classes) => self.mined(&*source, classes, started, &mut notices)?,
            None => {
                let mut files = self.answers().map(|file| items.resolve(file, table, &mut notices));
                let mut all = files.next().expect("checked: answers or labels")?;
                files.try_for_each(|more| more.map(|more| all.extend(&more, |_| true)))?;
                self.split(all, table.is_some())?
            }
        };
        let mining_seconds = classes.map(|_| before.elapsed().as_secs_f64());
        if let Some(triplets) = &self.test_triplets {
            test = items.resolve(triplets, table, &mut notices)?;
        }
        let [has_dissimilar, has_similar] = [0, 1].map(|side| {
            (0..training.len()).map(|index| training.sides(index)[side]).any(|[a, b]| a == b)
        });
        let has_pairs = has_dissimilar || has_similar;
        if has_dissimilar != has_similar {
            let all = if has_dissimilar { "dissimilar" } else { "similar" };
            bail!(Data, "all the training " [pairs] " are {all}, and a cut-off needs both kinds");
        }
        Ok(Evidence { items, source, classes, training, test, has_pairs, mining_seconds, notices })
    }

    fn split(&self, all: Answers, has_features: bool) -> Result<(Answers, Answers)> {
        let Some(fraction) = self.holdout else { return Ok((all, Answers::default())) };
        let units = Units::of(&all, has_features);
        let numbers: Vec<u32> = (0..units.count as u32).collect();
        let held_out = random::split(&numbers, fraction, |_| 0, self.holdout_stream()).1;
        if held_out.is_empty() {
            let what = if units.count < all.count() { "anchors" } else { "answers" };
            bail!(Data, [holdout = fraction] " of " (numbers.len()) " {what} is none");
        }
        let mut is_held = vec![false; numbers.len()];
        held_out.iter().for_each(|&number| is_held[number as usize] = true);
        Ok([false, true]
            .map(|held| all.filter(|at| is_held[units.of_answer(all.number(at))] == held))
            .into())
    }

    /// Held-out rows form triplets only among themselves.
    fn mined(
        &self,
        source: &dyn FeatureSource,
        classes: &Classes,
        started: Instant,
        notices: &mut Notices,
    ) -> Result<(Answers, Answers)> {
        let stopped = || self.run.interrupted() || self.run.has_spent(0.5, started);
        let mut mine = |rows| mining::mine(source, (rows, classes), (&self.run, &stopped), notices);
        let ((training, reached), (test, _)) = (mine(&classes.training)?, mine(&classes.held_out)?);
        let rows = classes.training.len();
        if reached < rows && self.run.interrupted() {
            bail!(
                Interrupted,
                "the search for neighbours did not finish, so there is no model yet"
            );
        } else if reached < rows && training.is_empty() {
            bail!(Missed, "the time ran out in the search for neighbours, so there is no model; "
                "raise " [max_time]);
        } else if reached < rows {
            notices
                .warn(message!("the search for neighbours stopped at half of " [max_time] ", so "
                "only {reached} of the {rows} rows anchor triplets"));
        } else if training.is_empty() {
            bail!(Data, [holdout] " leaves one side without two rows of a class and one of another; "
                "change it");
        }
        Ok((training.into(), test.into()))
    }
}
