//! The fit and the audit, in the process that holds only samples.

use std::time::Instant;

use super::messages::{Answer, Question, ShardContext, out_of_step};
use super::remote::{Ask, Remote, file_of};
use crate::audit::{Audit, AuditOptions, Counted};
use crate::backend::{Device, Placement};
use crate::data::encoder::numeric::Summary;
use crate::data::sensitive::{Groups, MAX_GROUPS};
use crate::data::{Columns, Dataset, TrainingRows};
use crate::diagnostic::{Notices, Result, bail};
use crate::io::Table;
use crate::lfr::model::space::Space;
use crate::lfr::training_set::nested::{NestedSamples, SamplePlan};
use crate::lfr::training_set::{Scan, choose_space};
use crate::lfr::{LfrFit, LfrModel, LfrParams, TrainingSet, fit};
use crate::model_file::space_to_json;
use crate::problem::strata::Size;
use crate::run::Sampling;

/// What a row that was not drawn weighs beside one that was.
const TRACE: f64 = 1e-9;

/// Rows drawn evenly from the whole table, and others that show each value of each column that has few,
/// and the extremes of the rest. The columns' types, their levels and the roles come from these.
pub struct SchemaSample {
    table: Table,
    is_drawn: Vec<bool>,
}

impl SchemaSample {
    /// `numbers` are the rows' places in the whole table, from 0.
    pub fn new(table: Table, numbers: Vec<usize>, is_drawn: Vec<bool>) -> Self {
        Self { table: table.numbered("a sample of the frame", numbers), is_drawn }
    }

    pub(super) fn into_table(self) -> Table {
        self.table
    }
}

/// Whether each row has a value in every column, where these spellings stand for none.
pub fn complete_rows(table: &Table, missing: Option<Vec<String>>) -> Vec<bool> {
    let columns = Columns::new(table, &missing, &[""; 0]);
    let mut are_complete = vec![true; table.rows()];
    for cells in table.column_names().into_iter().filter_map(|name| columns.get(name).ok()) {
        (0..).zip(&mut are_complete).for_each(|(row, is)| *is &= !cells.number(row).is_nan());
    }
    are_complete
}

/// What the statistics pass has found, and the way to ask for more.
struct Found<'a> {
    remote: Remote<'a>,
    /// By stratum.
    sizes: Vec<Size>,
    /// By numeric column.
    numbers: Vec<Summary>,
    left_out: Vec<usize>,
    notices: Notices,
}

/// Counts the whole table. Any groups that the schema sample lacks join those of its `dataset`.
fn gather_statistics<'a>(
    ask: Ask<'a>,
    dataset: &mut Dataset<'_>,
    space: &Space,
    placement: Placement,
) -> Result<Found<'a>> {
    let context = ShardContext {
        space: space_to_json(space),
        target: dataset.target.clone(),
        sensitive: dataset.sensitive.clone(),
        weight: dataset.weights.as_ref().map(|weights| weights.column.clone()),
        unit: 1.0,
        groups: Vec::new(),
        // The statistics pass counts that stratum in any case.
        has_unlabelled: true,
        placement,
        guide: None,
    };
    let mut remote = Remote { ask, context };
    let Answer::Statistics(statistics) = remote.put(&Question::Statistics)? else {
        return Err(out_of_step());
    };
    let Groups { names, values, .. } = &mut dataset.groups;
    for (name, own, _) in &statistics.groups {
        if !names.contains(name) {
            names.push(name.clone());
            values.push(own.clone());
        }
    }
    if names.len() > MAX_GROUPS {
        bail!(Limit, [sensitive] " gives more groups than the limit of {MAX_GROUPS}");
    }
    remote.context.groups.clone_from(names);
    dataset.has_unlabelled = statistics.presence.unlabelled > 0;
    remote.context.has_unlabelled = dataset.has_unlabelled;
    let (names, per_group) = (&dataset.groups.names, dataset.by_row().per_group());
    let sizes_of = |name: &String| statistics.groups.iter().find(|group| group.0 == *name);
    let sizes = names.iter().map(|name| sizes_of(name).map(|group| group.2[..per_group].to_vec()));
    let sizes = sizes.collect::<Option<Vec<_>>>().ok_or_else(out_of_step)?.concat();

    let mut notices = Notices::default();
    dataset.mention_unusable(statistics.presence, &mut notices)?;
    statistics.notices.into_iter().for_each(|note| notices.add_note(note));
    Ok(Found { remote, sizes, numbers: statistics.numbers, left_out: statistics.left_out, notices })
}

/// As [`LfrParams::fit`] on the table that the shards hold.
pub fn fit(params: &LfrParams, sample: &SchemaSample, ask: Ask<'_>) -> Result<LfrFit> {
    let (mut config, started) = (params.resolve()?, Instant::now());
    let (settings, placement) = (config.settings, config.run.placement.clone());
    if settings.is_constrained() && config.run.sample == Sampling::Off {
        bail!(Usage, "on a cluster, a code within a gap needs samples; leave out "[sample = "off"]);
    } else if config.roles.score.is_some() && config.roles.target.is_none() {
        bail!(Usage, "on a cluster, " [score_column] " needs " [target]);
    }
    // The device that was named is the workers'. The client may have none like it.
    if placement.device == Device::Gpu || placement.adapter.is_some() {
        config.run.placement = Placement::default();
    }
    config.run.install(|| {
        // The notices about the roles must come from all the rows.
        let (mut dataset, _) = Dataset::for_fit(&config, &sample.table)?;
        let mut notices = Notices::default();
        let share = |is_drawn: bool| if is_drawn { 1.0 } else { TRACE };
        let weigh = |(row, &is_drawn)| share(is_drawn) * dataset.by_row().weight(row);
        let weights: Vec<f64> = (0..).zip(&sample.is_drawn).map(weigh).collect();
        let rows =
            TrainingRows { weights: Some(&weights), ..TrainingRows::of(&dataset, &dataset.usable) };
        let mut space = choose_space(&config, &dataset, rows, &mut notices)?;
        let Found { mut remote, mut sizes, numbers, notices: counted, .. } =
            gather_statistics(ask, &mut dataset, &space, placement)?;
        notices.merge(counted);
        if let (None, Space::Encoded(encoder)) = (&config.init, &mut space) {
            encoder.numeric.iter_mut().zip(&numbers).for_each(|(own, all)| own.restate(all));
            remote.context.space = space_to_json(&space);
        }
        // Weights that sum to 1 would pass for a table of one row.
        let Size { rows: usable, weight, .. } = Size::sum(&sizes);
        remote.context.unit = (weight / usable as f64).clamp(f64::MIN_POSITIVE, 1.0);
        for size in &mut sizes {
            size.weight /= remote.context.unit;
            size.squares /= remote.context.unit.powi(2);
        }

        dataset.check_labels(&sizes, &mut notices)?;

        let plan =
            SamplePlan::new(&settings, space.shape().width(), sizes.len(), config.run.sample);
        let sampling =
            Question::Sampling { thresholds: plan.thresholds(&sizes), seed: settings.seed, usable };
        let Answer::Sampling(digest, moments, drawn, device) = remote.put(&sampling)? else {
            return Err(out_of_step());
        };
        let nested = Some(NestedSamples { plan, sizes, moments, drawn: *drawn });
        let scan = Scan { all_rows: &remote, nested, digest, notices };
        let located = space.locate(&dataset, &mut Notices::default())?;
        let partition = dataset.hold_out(&config)?;
        TrainingSet::with(&config, &dataset, &partition, &space, &located, scan, |set| {
            Ok(LfrFit { device, ..fit::fit(set, &config, started)? })
        })
    })
}

/// As [`AuditOptions::audit`] on the table that the shards hold.
pub fn audit(
    options: &AuditOptions,
    model: &LfrModel,
    sample: &SchemaSample,
    ask: Ask<'_>,
) -> Result<Audit> {
    options.audit_counted(model, &sample.table, &sample.is_drawn, |dataset| {
        let Found { remote, sizes, left_out, notices, .. } =
            gather_statistics(ask, dataset, &model.schema.space, Placement::default())?;
        let question = Question::Audit { model: file_of(model), usable: Size::sum(&sizes).rows };
        let Answer::Audit(digest, tally) = remote.put(&question)? else {
            return Err(out_of_step());
        };
        Ok(Counted { tally, left_out, digest, notices })
    })
}
