//! The rows that a fit learns from, wherever they are, and what is known of them before it starts.

pub(crate) mod all_rows;
pub(crate) mod blocks;
pub(crate) mod draw;
pub(crate) mod duplicates;
mod merged;
pub(crate) mod meter;
pub(crate) mod nested;
pub(crate) mod roles;
mod score;

use std::sync::OnceLock;

use self::all_rows::{AllRows, LocalRows};
use self::duplicates::Duplication;
use self::merged::MergedRows;
use self::meter::Meter;
use self::nested::NestedSamples;
use self::roles::Partition;
use super::config::settings::MAX_LFR_PARAMETERS;
use super::model::schema::Schema;
use super::model::space::{Located, Space};
use super::{LfrConfig, LfrModel, LfrParameters, LfrSettings, Scorer};
use crate::data::{Attributes, Columns, Dataset, Encoder, Naming, TrainingRows, Weights};
use crate::diagnostic::{Notices, Result, bail, message};
use crate::io::{Table, Triplets};
use crate::problem::comparisons::Comparisons;
use crate::problem::lfr::LfrData;
use crate::problem::strata::{Rows, Size};
use crate::problem::tally::Tally;
use crate::problem::variant::{Alphas, Fairness};
use crate::provenance::sketch::EncodedRows;
use crate::provenance::{Digest, Provenance};

/// By stacked stratum, whether it has too few rows to measure.
pub(crate) struct Unmeasured {
    /// Among those whom the criterion compares.
    pub for_gap: Vec<bool>,
    /// Among everyone.
    pub for_ratio: Vec<bool>,
}

/// Its parts borrow from each other, so it is lent to a closure and not returned.
pub(crate) struct TrainingSet<'a> {
    pub dataset: &'a Dataset<'a>,
    /// The training rows and those held out. On a cluster they are only the schema sample's.
    pub partition: &'a Partition<'a>,
    pub space: &'a Space,
    pub located: &'a Located<'a>,
    /// What goes to the backend: all the training rows of a small table, or a large one's sample.
    pub sample: Rows<'a>,
    /// The sample by stratum, with the mean and the spread of all the rows.
    pub data: LfrData<'a>,
    /// Those within which the groups are compared.
    pub attributes: Attributes,
    pub unmeasured: Unmeasured,
    /// Of a large table, the samples that its stages take.
    pub nested: Option<&'a NestedSamples>,
    pub all_rows: &'a dyn AllRows,
    pub triplets: Option<Comparisons>,
    pub duplication: Duplication,
    pub provenance: Provenance,
    pub meter: Meter,
    pub notices: Notices,
}

/// What the passes over all the training rows have found, and the way to make more of them.
pub(crate) struct Scan<'a> {
    pub all_rows: &'a dyn AllRows,
    pub nested: Option<NestedSamples>,
    pub digest: Digest,
    pub notices: Notices,
}

impl<'a> TrainingSet<'a> {
    /// Runs `work` on the training set of a table in memory.
    pub fn in_memory<T>(
        config: &LfrConfig,
        dataset: &Dataset<'_>,
        partition: &Partition<'_>,
        mut notices: Notices,
        work: impl FnOnce(&TrainingSet<'_>) -> Result<T>,
    ) -> Result<T> {
        let (rows, roles) = (&partition.training[..], dataset.by_row());
        let space = choose_space(config, dataset, TrainingRows::of(dataset, rows), &mut notices)?;
        let located = space.locate(dataset, &mut notices)?;
        let (all, source) = (Rows { source: &located, roles, rows }, &located.encoded);
        let given = EncodedRows { source, rows, roles: Some(dataset.as_given()) };
        let scan = Scan {
            all_rows: &LocalRows { rows: all, probabilities: &OnceLock::new() },
            nested: NestedSamples::of(all, &config.settings, config.run.sample),
            digest: Digest::new(given, rows.len(), &[]).leaving_out(
                source,
                &partition.held_out,
                &dataset.unusable(),
            ),
            notices,
        };
        TrainingSet::with(config, dataset, partition, &space, &located, scan, work)
    }

    /// Runs `work` on the training set of rows that are here or elsewhere.
    pub fn with<T>(
        config: &LfrConfig,
        dataset: &Dataset<'_>,
        partition: &Partition<'_>,
        space: &Space,
        located: &Located<'_>,
        scan: Scan<'_>,
        work: impl FnOnce(&TrainingSet<'_>) -> Result<T>,
    ) -> Result<T> {
        let Scan { all_rows, nested, digest, mut notices } = scan;
        let (table, nested) = (dataset.columns.table, nested.as_ref());
        let rows = Rows { source: located, roles: dataset.by_row(), rows: &partition.training };
        let largest = nested.map(NestedSamples::largest);
        // A guide's folds need the rows as they are.
        let may_merge = nested.is_none() && !config.settings.is_constrained();
        let merged = may_merge.then(|| MergedRows::of(rows)).flatten();
        let sample = match (&largest, &merged) {
            (Some(largest), _) => largest.weighted(),
            (_, Some(merged)) => merged.in_place_of(rows),
            _ => rows,
        };
        let mut data = match nested.map(|nested| &nested.moments) {
            Some(all) => LfrData { spread: all.spread, ..LfrData::about(sample, &all.mean) },
            None => LfrData::new(sample.source, sample.rows, sample.roles),
        };
        data.unmeasured = data.roles.unmeasured(config.settings.fairness, &data.strata);
        let attributes = dataset.compared();
        let stacked = data.stacked(&attributes);
        let unmeasured = Unmeasured {
            for_gap: stacked.unmeasured_in(&attributes, config.settings.fairness),
            for_ratio: stacked.unmeasured_in(&attributes, Fairness::Parity),
        };
        drop(stacked);
        if data.spread == 0.0 {
            bail!(Data, (table.name()) ": every row has the same features, so there is nothing to learn");
        }
        config.init.iter().try_for_each(|init| check_init(init, &config.settings, dataset))?;
        let among_rows = |given| comparisons(given, table, rows, &mut notices);
        let triplets = config.triplets.as_deref().map(among_rows).transpose()?;
        let inherited = config.init.as_ref().map(|init| &init.provenance);
        let inherited = inherited.or(space.metric().map(|metric| &metric.provenance));
        let (provenance, duplication) = rayon::join(
            || inherited.cloned().unwrap_or_default().after_fit(&digest),
            || match dataset.people {
                Some(_) => Duplication::Sample,
                None => Duplication::of(&digest.hashed.cells, dataset.weights.is_some()),
            },
        );
        drop(digest);
        work(&TrainingSet {
            dataset,
            partition,
            space,
            located,
            sample,
            data,
            attributes,
            unmeasured,
            nested,
            all_rows,
            triplets,
            duplication,
            provenance,
            meter: Meter::default(),
            notices,
        })
    }

    /// Of all the training rows, by stratum.
    pub fn sizes(&self) -> Vec<Size> {
        let counted = || self.dataset.by_row().sizes(&self.partition.training);
        self.nested.map_or_else(counted, |nested| nested.sizes.clone())
    }

    /// The number of all the training rows.
    pub fn count(&self) -> usize {
        self.nested.map_or(self.partition.training.len(), NestedSamples::rows)
    }

    /// Checks, before a long fit, that its model will be able to read `test`.
    pub fn check_readable(&self, test: &Table) -> Result<()> {
        let (dataset, notices) = (self.dataset, &mut Notices::default());
        let columns = Columns { table: test, ..dataset.columns.clone() };
        let target = dataset.target.clone().filter(|target| target.has_labels(&columns));
        let weight = dataset.weights.as_ref().filter(|weights| test.has(&weights.column));
        let weights = weight.map(|weights| Weights::read(&columns, &weights.column)).transpose()?;
        let tested = Dataset::read(columns, target, dataset.sensitive.clone(), weights, notices)?;
        self.space.locate(&tested, notices).map(drop)
    }

    /// Refuses a model that is too large for these rows, or for memory.
    pub fn check_size(&self, settings: LfrSettings, restarts: usize) -> Result<()> {
        let (k, rows) = (settings.prototypes, self.data.weight.round());
        if k as f64 > rows && !settings.method.chooses_prototypes() {
            bail!(Data, [prototypes = k] " is more than the {rows} training rows");
        }
        let packing = settings.packing(&self.data);
        // Each set of alphas has its own table of logits.
        let size = k * packing.features * packing.alpha_rows.max(1) * restarts;
        if size > MAX_LFR_PARAMETERS {
            bail!(Limit, "prototypes × features × sets of alphas × restarts is {size}, above "
                "the limit of {MAX_LFR_PARAMETERS}; lower " [prototypes] " or " [restarts]
                ", or " [ignore] " wide columns");
        }
        Ok(())
    }

    /// A model of these rows, with no history yet.
    pub fn model(&self, settings: LfrSettings, parameters: LfrParameters) -> LfrModel {
        let schema = Schema::new(self.space.clone(), self.dataset);
        let provenance = self.provenance.clone();
        LfrModel { settings, schema, parameters, provenance, history: Default::default() }
    }

    /// Sets the threshold by the positive rate among all the training rows, if there is such a rate.
    pub fn set_rate(&self, model: &mut LfrModel) -> Result<()> {
        if let Some(rate) = model.settings.positive_rate {
            let found = self.all_rows.threshold(model, rate)?;
            model.settings.threshold = found.unwrap_or(model.settings.threshold);
        }
        Ok(())
    }

    /// The groups' tally, less the sides that have too few rows to measure the criterion's gap.
    pub fn for_gap(&self, tally: &Tally) -> Tally {
        tally.clone().compared_by(&self.attributes).passing_over(&self.unmeasured.for_gap)
    }

    /// The groups' tally, less those that have too few rows to measure a ratio of positive rates.
    pub fn for_ratio(&self, tally: &Tally) -> Tally {
        tally.clone().compared_by(&self.attributes).passing_over(&self.unmeasured.for_ratio)
    }

    /// At most 4,096 evenly spaced rows of the sample.
    pub fn few_rows(&self) -> Vec<u32> {
        self.data.rows.iter().copied().step_by(self.data.rows.len().div_ceil(4096)).collect()
    }

    /// For the rows of the sample.
    pub fn scorer<'b>(&'b self, model: &'b LfrModel) -> Scorer<'b> {
        Scorer::new(model, self.data.source, self.data.roles.group_of)
    }
}

/// The space for a fit on `rows`: the init model's, the metric's, or a new encoding.
pub(crate) fn choose_space(
    config: &LfrConfig,
    dataset: &Dataset<'_>,
    rows: TrainingRows<'_>,
    notices: &mut Notices,
) -> Result<Space> {
    let mut space = without_score(config, dataset, rows, notices)?;
    if let Some(column) = &config.roles.score {
        let Space::Encoded(encoder) = &mut space else {
            bail!(Usage, [score_column] " takes no " [init] " model that has a metric");
        };
        dataset.mark_score(column, encoder)?;
        if encoder.columns().len() == 1 && !config.settings.use_group {
            bail!(Data, (dataset.columns.table.name()) ": the score is the only feature, so nothing "
                "tells the groups apart to even them out; give the columns that the score was made "
                "from, or where the law allows it, " [use_group]);
        }
    }
    Ok(space)
}

fn without_score(
    config: &LfrConfig,
    dataset: &Dataset<'_>,
    rows: TrainingRows<'_>,
    notices: &mut Notices,
) -> Result<Space> {
    let (table, encoding) = (dataset.columns.table, &config.encoding);
    let mut reserved = dataset.role_columns();
    reserved.extend(config.triplets.as_ref().and_then(|triplets| triplets.options.id.as_deref()));
    let (space, setting) = match (&config.init, &config.metric) {
        (Some(init), Some(metric)) if init.metric() != Some(metric) => {
            bail!(Usage, "the " [init] " model was not fitted with this " [metric]);
        }
        (Some(init), _) => {
            reserved.extend(init.weight().into_iter().chain(init.id()));
            init.schema.space.encoder().check_same(encoding, table, rows.rows, &reserved)?;
            (init.schema.space.clone(), message!([init]))
        }
        (None, Some(metric)) => {
            metric.require_encoder()?;
            (Space::Metric(Box::new((**metric).clone())), message!([metric]))
        }
        (None, None) => {
            return Encoder::fit(table, rows, encoding, &reserved, notices).map(Space::Encoded);
        }
    };
    match dataset.role_columns().into_iter().find(|column| space.encoder().uses(column)) {
        Some(column) => bail!(Usage, "the " setting " model has `{column}` among its features, "
            "so that column cannot be the target, sensitive, the id or the weight; fit that model again "
            "with " [ignore = column]),
        None => Ok(space),
    }
}

/// Refuses to start from parameters that belong to other groups or labels.
fn check_init(init: &LfrModel, settings: &LfrSettings, dataset: &Dataset<'_>) -> Result<()> {
    let has_alphas_by_group = !settings.has_guide() && init.settings.alphas == Alphas::PerGroup;
    if has_alphas_by_group && init.groups() != dataset.groups.names {
        bail!(Usage, "the " [init] " model has alphas for the groups " (init.groups().join(", "))
            ", and this table has " (dataset.groups.names.join(", ")));
    }
    let classes = dataset.target.as_ref().map(|target| &target.classes[..]);
    if init.settings.multiclass && classes != Some(init.classes()) {
        bail!(Usage, "the " [init] " model has other labels: " (init.classes().join(", ")));
    }
    Ok(())
}

/// The triplets whose three rows are all among these.
fn comparisons(
    given: &Triplets,
    table: &Table,
    rows: Rows<'_>,
    notices: &mut Notices,
) -> Result<Comparisons> {
    let mut resolved = given.resolve(Naming::Rows(table), notices)?.into_triplets()?;
    let count = resolved.len();
    resolved.retain(|triplet| triplet.iter().all(|row| rows.rows.binary_search(row).is_ok()));
    if resolved.is_empty() {
        bail!(Data, "every triplet names a row that is not a training row");
    } else if let dropped @ 1.. = count - resolved.len() {
        let what = "triplets name a row outside the training rows and were left out";
        notices.push(format!("{dropped} {what}"));
    }
    let items = Comparisons::new(rows.source, resolved.into());
    items.check_cells(items.features())?;
    Ok(items)
}
