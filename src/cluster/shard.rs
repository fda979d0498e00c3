//! One part of a table, in the process that holds it.

use std::sync::OnceLock;

use super::device::ShardDevice;
use super::messages::{Answer, Question, ShardContext, Statistics, join_equal, pack, unpack};
use crate::data::sensitive::Groups;
use crate::data::{Dataset, Weights};
use crate::diagnostic::{Notices, Result};
use crate::io::Table;
use crate::lfr::guide::Probabilities;
use crate::lfr::model::apply::{Scorer, require_groups};
use crate::lfr::model::schema::Schema;
use crate::lfr::model::space::Located;
use crate::lfr::training_set::all_rows::{AllRows, FeatureSet, LocalRows};
use crate::lfr::training_set::draw::{Draw, OwnedRows};
use crate::model_file::{Model, space_from_json};
use crate::problem::moments::Moments;
use crate::problem::strata::Rows;
use crate::provenance::Digest;
use crate::provenance::sketch::{EncodedRows, Sketch};

/// Answers the questions of one fit or audit about some rows. It encodes them once.
#[derive(Default)]
pub struct Shard {
    /// Until it is encoded.
    table: Option<Table>,
    /// The last one, as it came and unpacked.
    context: Option<(Vec<u8>, ShardContext, Schema)>,
    /// The usable rows and their places.
    encoded: Option<(OwnedRows, Vec<u32>)>,
    probabilities: OnceLock<Probabilities>,
    device: Option<ShardDevice>,
}

/// A table as a context has it read.
struct ShardRows<'a> {
    dataset: Dataset<'a>,
    located: Located<'a>,
    notices: Notices,
}

impl Shard {
    /// `first` counts the rows of all earlier shards. `load` gives this one's, whenever they are needed.
    /// `seat` numbers the worker among those that share its host's cards.
    pub fn answer(
        &mut self,
        context: &[u8],
        question: &[u8],
        first: u64,
        seat: usize,
        load: impl FnOnce() -> Result<Table>,
    ) -> Result<Vec<u8>> {
        if self.context.as_ref().is_none_or(|known| known.0 != context) {
            let unpacked: ShardContext = unpack(context)?;
            let ShardContext { target, sensitive, weight, groups, space, .. } = unpacked.clone();
            let space = space_from_json(&space)?;
            let group_values = Vec::new();
            let schema =
                Schema { space, target, sensitive, groups, group_values, weight, id: None };
            (self.context, self.device) = (Some((context.to_vec(), unpacked, schema)), None);
        }
        let (_, context, schema) = self.context.as_ref().expect("it was just set");
        let question: Question = unpack(question)?;
        if question.is_about_the_table() || self.encoded.is_none() {
            let numbered = |table: Table| table.numbered("the frame", [first as usize]);
            let table = self.table.take().map_or_else(|| load().map(numbered), Ok)?;
            let reading = ShardRows::new(context, schema, &table)?;
            let answer = reading.answer(&question, context, first, seat)?;
            if let Question::Statistics | Question::Audit { .. } = question {
                drop(reading);
                self.table = Some(table);
            } else {
                let owned = OwnedRows::new(reading.rows());
                self.encoded = Some((owned, (0..reading.rows().rows.len() as u32).collect()));
            }
            if let Some(answer) = answer {
                return Ok(pack(&answer));
            }
        }
        let (owned, rows) = self.encoded.as_ref().expect("they were just encoded");
        let local = LocalRows { rows: owned.weighted(rows), probabilities: &self.probabilities };
        let open = |file: String| Model::from_json(file)?.into_lfr();
        Ok(pack(&match question {
            _ if rows.is_empty() => Answer::Nothing,
            Question::Pass { pass, with_table, centre, mut queries } => {
                let device = match &mut self.device {
                    Some(device) => device,
                    empty => empty.insert(ShardDevice::new(&context.placement, seat)?),
                };
                let features =
                    FeatureSet { guide: context.guide.as_ref(), with_table, centre: &centre };
                device.run(|blocks| local.pass(blocks, features, pass, &mut queries))?;
                Answer::Pass(pass, queries)
            }
            Question::Tally(file) => Answer::Tally(local.tally(&open(file)?)?),
            Question::Sums(file) => Answer::Sums(local.sums(&open(file)?)?.into_iter().collect()),
            Question::Scores(file) => {
                // Thirteen bits of each bound the answer's size, and still tell rare scores apart.
                let round = |score: f64| f64::from_bits(score.to_bits() >> 39 << 39);
                let mut scored = local.scorer(&open(file)?).scored(local.rows);
                scored.iter_mut().for_each(|(score, _)| *score = round(*score));
                join_equal(&mut scored);
                Answer::Scores(scored)
            }
            // Those about the table were answered above.
            _ => Answer::Nothing,
        }))
    }
}

impl<'a> ShardRows<'a> {
    fn new(context: &ShardContext, schema: &'a Schema, table: &'a Table) -> Result<Self> {
        let (columns, mut notices) = (schema.columns_of(table), Notices::default());
        let read_weights = |column: &String| Weights::read_part(&columns, column);
        let mut weights = context.weight.as_ref().map(read_weights).transpose()?;
        for weight in weights.iter_mut().flat_map(|own| &mut own.values) {
            *weight /= context.unit;
        }
        let (target, sensitive) = (context.target.clone(), context.sensitive.clone());
        let mut dataset = Dataset::read_part(columns, target, sensitive, weights, &mut notices)?;
        dataset.has_unlabelled = context.has_unlabelled;
        if !context.groups.is_empty() {
            dataset.groups.renumber(&context.groups);
        }
        let located = schema.space.locate(&dataset, &mut notices)?;
        Ok(Self { dataset, located, notices })
    }

    fn rows(&self) -> Rows<'_> {
        Rows { source: &self.located, roles: self.dataset.by_row(), rows: &self.dataset.usable }
    }

    /// `None` if the question is not about the table as it was given.
    fn answer(
        &self,
        question: &Question,
        context: &ShardContext,
        first: u64,
        seat: usize,
    ) -> Result<Option<Answer>> {
        let (all, table) = (self.rows(), self.dataset.columns.table);
        Ok(Some(match *question {
            Question::Statistics => {
                let sizes = all.roles.sizes(all.rows);
                let by_group = sizes.chunks(all.roles.per_group()).map(<[_]>::to_vec);
                let Groups { names, values, .. } = &self.dataset.groups;
                let groups = names.iter().cloned().zip(values.iter().cloned()).zip(by_group);
                Answer::Statistics(Statistics {
                    presence: self.dataset.presence(),
                    left_out: self.dataset.left_out()?,
                    groups: groups.map(|((name, values), sizes)| (name, values, sizes)).collect(),
                    numbers: self.located.encoded.summaries(all.rows, all.roles.weights),
                    notices: self.notices.notes(),
                })
            }
            Question::Sampling { ref thresholds, seed, usable } => {
                let drawn = Draw::new(all, thresholds, seed, first).into();
                let device = ShardDevice::new(&context.placement, seat)?.info();
                Answer::Sampling(self.digest(usable, &[]), Moments::of(all), drawn, device)
            }
            Question::Audit { ref model, usable } => {
                let model = &Model::from_json(model)?.into_lfr()?;
                let groups = model.read_groups(table, &mut Notices::default())?;
                require_groups(all.rows.iter().filter_map(|&row| groups.get(row as usize)), table)?;
                let tally = Scorer::new(model, all.source, &groups).tally(all.roles, all.rows);
                Answer::Audit(self.digest(usable, &model.provenance.sketches), tally)
            }
            _ => return Ok(None),
        }))
    }

    fn digest(&self, usable: usize, sketches: &[Sketch]) -> Digest {
        let (source, Rows { roles, rows, .. }) = (&self.located.encoded, self.rows());
        let digest =
            Digest::new(EncodedRows { source, rows, roles: Some(roles) }, usable, sketches);
        digest.leaving_out(source, &[], &self.dataset.unusable())
    }
}
