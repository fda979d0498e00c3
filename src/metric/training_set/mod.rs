//! What a fit learns from and is tested on: encoded items, and comparisons between them.

pub(super) mod labels;
mod mining;
pub(super) mod samples;
pub(super) mod units;

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::config::{MetricConfig, Strategy};
use super::model::Items;
use super::program::{MetricForm, PRIOR_DISTANCE, Program};
use crate::backend::exact;
use crate::data::{Answers, Encoder, FeatureSource, Scale, TrainingRows};
use crate::diagnostic::{Notices, Result, bail};
use crate::io::{Table, Triplets};
use crate::problem::comparisons::{Comparisons, Weighting};
use crate::problem::variant::Prior;
use crate::provenance::sketch::EncodedRows;
use crate::provenance::{Digest, Provenance};
use crate::run::random::{self, Purpose};
use labels::Classes;
use units::SplitUnits;

/// Comparisons that stand for all in a mean or a calibration.
pub(super) const SAMPLE: usize = 20_000;

/// The items under one encoding, and what to tell the user if the model gets that encoding.
pub(super) struct EncodedItems {
    pub items: Items,
    pub notices: Notices,
}

/// The items under the scale that applies, and as given too if a search may choose a prior.
pub(super) fn encodings(
    config: &MetricConfig<'_>,
    classes: Option<&Classes<'_>>,
) -> Result<Vec<EncodedItems>> {
    let all_rows = all_rows(config.table);
    let rows = classes.map_or(&all_rows, |classes| &classes.training);
    let usual = if config.prior == Some(Prior::Identity) { Scale::None } else { Scale::Standard };
    let first = encode(config, rows, config.encoding.scale.unwrap_or(usual))?;
    let is_scaled =
        |encoder: &Encoder| encoder.scale() != Scale::None && !encoder.numeric.is_empty();
    if let (Strategy::Search, None, None) = (config.strategy, config.prior, config.encoding.scale)
        && first.items.encoder().is_some_and(is_scaled)
    {
        return Ok(vec![first, encode(config, rows, Scale::None)?]);
    }
    Ok(vec![first])
}

/// Fits the encoder on `rows` under this `scale`, unless the init model has its own.
fn encode(config: &MetricConfig<'_>, rows: &[u32], scale: Scale) -> Result<EncodedItems> {
    let (answers, labels) = (config.answers.iter().copied(), config.labels);
    let files = answers.clone().chain(config.test_triplets);
    let ids = files.filter_map(|file| file.options.id.as_ref());
    let reserved: Vec<&str> = ids.chain(labels).map(String::as_str).collect();
    let mut notices = Notices::default();
    let items = match (config.init(), config.table) {
        (Some(init), Some(table)) => {
            let encoder = init.require_encoder()?;
            encoder.check_same(config.encoding, table, rows, &reserved)?;
            if let Some(column) = labels.filter(|column| encoder.uses(column)) {
                bail!(Usage, "the " [init] " model has the labels `{column}` among its features");
            }
            init.items.clone()
        }
        (Some(init), None) => init.items.clone(),
        (None, Some(table)) => {
            let (rows, encoding) = (TrainingRows::plain(rows), config.encoding.clone());
            Items::Rows(Encoder::fit(table, rows, &encoding.scale(scale), &reserved, &mut notices)?)
        }
        (None, None) if reserved.is_empty() => Items::Named(Triplets::item_names(answers)),
        (None, None) => bail!(Usage, [id] " names a column of " [table] ", and there is none"),
    };
    Ok(EncodedItems { items, notices })
}

fn all_rows(table: Option<&Table>) -> Vec<u32> {
    (0..table.map_or(0, Table::rows) as u32).collect()
}

/// The comparisons to fit and to test on, which are the user's answers or are mined from labels.
pub(super) struct MetricTrainingSet<'a> {
    pub config: &'a MetricConfig<'a>,
    pub items: &'a Items,
    pub source: Box<dyn FeatureSource + 'a>,
    pub classes: Option<&'a Classes<'a>>,
    pub training: Answers,
    pub test: Answers,
    pub has_pairs: bool,
    pub mining_time: Option<Duration>,
    pub notices: Notices,
    pub prior_scale: OnceLock<f64>,
}

impl<'a> MetricTrainingSet<'a> {
    pub fn new(
        config: &'a MetricConfig<'a>,
        items: &'a Items,
        classes: Option<&'a Classes<'a>>,
    ) -> Result<Self> {
        let mut notices = Notices::default();
        let source: Box<dyn FeatureSource> = match (items, classes, config.test_triplets) {
            // Rows without a label take no part, unless test triplets name them.
            (Items::Rows(encoder), Some(Classes { table, training, held_out, .. }), None) => {
                let columns = config.columns_of(table);
                let rows = [&training[..], held_out].concat();
                Box::new(encoder.bind_rows(&columns, Some(&rows), &mut notices)?)
            }
            _ => items.bind(config.table, &mut notices)?,
        };
        // Before any long search, a form that is too large is refused.
        config.default_form(source.shape().width())?;
        let before = Instant::now();
        let (training, mut test) = match classes {
            Some(classes) => mining::training_and_test(&*source, classes, &mut notices)?,
            None => {
                let (first, others) = config.answers.split_first().expect("there are no labels");
                let mut all = items.resolve(first, config.table, &mut notices)?;
                for file in others {
                    all.extend(&items.resolve(file, config.table, &mut notices)?, |_| true);
                }
                hold_out(config, all)?
            }
        };
        let mining_time = classes.map(|_| before.elapsed());
        if let Some(triplets) = config.test_triplets {
            test = items.resolve(triplets, config.table, &mut notices)?;
        }
        let [has_dissimilar, has_similar] = [0, 1].map(|side| {
            (0..training.len()).map(|index| training.sides(index)[side]).any(|[a, b]| a == b)
        });
        let has_pairs = has_dissimilar || has_similar;
        if has_dissimilar != has_similar {
            let all = if has_dissimilar { "dissimilar" } else { "similar" };
            bail!(Data, "all the training " [pairs] " are {all}, and a cut-off needs both kinds");
        }
        let prior_scale = OnceLock::new();
        Ok(Self {
            config,
            items,
            source,
            classes,
            training,
            test,
            has_pairs,
            mining_time,
            notices,
            prior_scale,
        })
    }

    /// The same items under another encoding, with only these answers.
    pub fn reencoded(&self, items: &'a Items, answers: &Answers) -> Result<Self> {
        let mut notices = Notices::default();
        let source = items.bind(self.config.table, &mut notices)?;
        let (training, test) = (answers.clone(), Answers::default());
        Ok(Self { items, source, training, test, notices, prior_scale: OnceLock::new(), ..*self })
    }

    pub fn features(&self) -> usize {
        self.source.shape().width()
    }

    /// The answers, or the labelled rows.
    pub fn observations(&self) -> usize {
        self.classes.map_or(self.training.count(), |classes| classes.training.len())
    }

    /// Without a `cost` it has 1, until a search sets its own.
    pub fn program(&self, form: MetricForm, cost: Option<f64>) -> Program {
        let MetricForm { kind, rank, loss, prior } = form;
        let (features, cost) = (self.features(), cost.unwrap_or(1.0));
        let prior = (prior == Prior::Identity).then(|| self.prior_scale());
        Program { kind, features, rank, cost, loss, prior, has_pairs: self.has_pairs }
    }

    /// The multiple of the Euclidean distance that suits the margin.
    fn prior_scale(&self) -> f64 {
        if let Some(&scale) = self.prior_scale.get() {
            return scale;
        }
        // The lock is not held meanwhile, since this thread may take up another job that asks for it.
        let sample = Comparisons::new(&*self.source, self.training.thinned(SAMPLE));
        let ones = vec![1.0; sample.features()];
        let distances = exact::distances(&sample, Weighting::Diagonal(&ones), 0..sample.len());
        let scale = PRIOR_DISTANCE / exact::mean_distance(&distances);
        *self.prior_scale.get_or_init(|| if scale.is_normal() { scale } else { 1.0 })
    }

    /// That of a model which is fitted on this set.
    pub fn provenance(&self) -> Provenance {
        let inherited = self.config.init().map(|init| init.provenance.clone()).unwrap_or_default();
        let Some(table) = self.config.table else { return inherited };
        let rows = EncodedRows { source: &*self.source, rows: &all_rows(Some(table)), roles: None };
        inherited.after_fit(&Digest::new(rows, table.rows(), &[]))
    }
}

/// Splits the answers into those to fit and those to test on.
fn hold_out(config: &MetricConfig<'_>, all: Answers) -> Result<(Answers, Answers)> {
    let Some(fraction) = config.holdout else { return Ok((all, Answers::default())) };
    let units = SplitUnits::of(&all, config.table.is_some());
    let random = random::stream(config.run.seed, Purpose::Holdout, 0);
    let held_out = random::split(&Vec::from_iter(0..units.count as u32), fraction, |_| 0, random).1;
    if held_out.is_empty() {
        let what = if units.count < all.count() { "anchors" } else { "answers" };
        bail!(Data, [holdout = fraction] " of " (units.count) " {what} is none");
    }
    let mut is_held_out = vec![false; units.count];
    held_out.iter().for_each(|&unit| is_held_out[unit as usize] = true);
    let is_test = |at| is_held_out[units.of_answer(all.number(at))];
    Ok((all.filter(|at| !is_test(at)), all.filter(is_test)))
}
