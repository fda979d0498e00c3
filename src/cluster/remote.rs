//! All the training rows, as the shards answer for them.

use ndarray::Array2;

use super::messages::{Answer, Question, ShardContext, out_of_step, pack, unpack};
use crate::backend::{Backend, LfrBackend};
use crate::diagnostic::{Result, error};
use crate::lfr::LfrModel;
use crate::lfr::model::rate;
use crate::lfr::training_set::all_rows::{AllRows, FeatureSet};
use crate::lfr::training_set::meter::BoxedPasses;
use crate::model_file::Model;
use crate::problem::lfr::{Query, RowPass};
use crate::problem::tally::Tally;

/// Puts a context and a question to every shard, and returns their merged answers. `None` if it has
/// failed, for a reason that the caller keeps.
pub type Ask<'a> = &'a (dyn Fn(&[u8], &[u8]) -> Option<Vec<u8>> + Sync);

pub(super) struct Remote<'a> {
    pub ask: Ask<'a>,
    pub context: ShardContext,
}

fn put(ask: Ask<'_>, context: &[u8], question: &Question) -> Result<Answer> {
    let failed = || error!(Interrupted, "the workers did not answer");
    unpack(&ask(context, &pack(question)).ok_or_else(failed)?)
}

pub(super) fn file_of(model: &LfrModel) -> String {
    Model::from(model.clone()).to_json()
}

impl Remote<'_> {
    pub fn put(&self, question: &Question) -> Result<Answer> {
        put(self.ask, &pack(&self.context), question)
    }
}

struct Passes<'a> {
    ask: Ask<'a>,
    context: Vec<u8>,
    features: FeatureSet<'a>,
}

impl LfrBackend for Passes<'_> {
    fn pass(&mut self, pass: RowPass, queries: &mut [Query]) -> Result<()> {
        let (with_table, centre) = (self.features.with_table, self.features.centre.to_vec());
        let question = Question::Pass { pass, with_table, centre, queries: queries.to_vec() };
        let Answer::Pass(_, answered) = put(self.ask, &self.context, &question)? else {
            return Err(out_of_step());
        };
        queries.iter_mut().zip(answered).for_each(|(query, answered)| *query = answered);
        Ok(())
    }
}

impl AllRows for Remote<'_> {
    fn passes<'a>(&'a self, _: &Backend, features: FeatureSet<'a>) -> BoxedPasses<'a> {
        let context = ShardContext { guide: features.guide.cloned(), ..self.context.clone() };
        Box::new(Passes { ask: self.ask, context: pack(&context), features })
    }

    fn tally(&self, model: &LfrModel) -> Result<Tally> {
        match self.put(&Question::Tally(file_of(model)))? {
            Answer::Tally(tally) => Ok(tally),
            _ => Err(out_of_step()),
        }
    }

    fn sums(&self, model: &LfrModel) -> Result<Array2<f64>> {
        let Answer::Sums(sums) = self.put(&Question::Sums(file_of(model)))? else {
            return Err(out_of_step());
        };
        let (codes, features) = model.parameters.prototypes.dim();
        Array2::from_shape_vec((codes, features + 1), sums).map_err(|_| out_of_step())
    }

    fn threshold(&self, model: &LfrModel, rate: f64) -> Result<Option<f64>> {
        match self.put(&Question::Scores(file_of(model)))? {
            Answer::Scores(scored) => Ok(rate::threshold_among(scored, rate)),
            _ => Err(out_of_step()),
        }
    }
}
