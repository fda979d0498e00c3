//! What travels between the client and the shards.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::backend::{DeviceInfo, Placement};
use crate::data::encoder::numeric::Summary;
use crate::data::{GroupValues, Presence, Sensitive, Target};
use crate::diagnostic::{Error, Note, Result, error};
use crate::lfr::guide::Guide;
use crate::lfr::training_set::blocks;
use crate::lfr::training_set::draw::Draw;
use crate::problem::lfr::{Query, RowPass};
use crate::problem::moments::Moments;
use crate::problem::strata::Size;
use crate::problem::tally::Tally;
use crate::provenance::Digest;

/// How a shard reads its rows. It changes at most twice in a fit, so it is sent apart.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ShardContext {
    /// As a model file holds it.
    pub space: String,
    pub target: Option<Target>,
    pub sensitive: Option<Sensitive>,
    pub weight: Option<String>,
    /// What the weights are divided by.
    pub unit: f64,
    /// The whole table's groups, once the statistics pass has found them.
    pub groups: Vec<String>,
    /// Whether any of its rows lacks a label.
    pub has_unlabelled: bool,
    pub placement: Placement,
    pub guide: Option<Guide>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Question {
    Statistics,
    /// Draws by these thresholds and this seed, from a table of so many usable rows.
    Sampling {
        thresholds: Vec<f64>,
        seed: u64,
        usable: usize,
    },
    Pass {
        pass: RowPass,
        with_table: bool,
        centre: Vec<f64>,
        queries: Vec<Query>,
    },
    /// These three hold a model's file.
    Tally(String),
    Sums(String),
    Scores(String),
    /// Of the model in this file, on a table of so many usable rows.
    Audit {
        model: String,
        usable: usize,
    },
}

impl Question {
    /// Whether a shard needs its table to answer, and not only the encoded rows.
    pub fn is_about_the_table(&self) -> bool {
        matches!(self, Self::Statistics | Self::Sampling { .. } | Self::Audit { .. })
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
    /// From a shard that has no usable row.
    Nothing,
    Statistics(Statistics),
    Sampling(Digest, Moments, Box<Draw>, DeviceInfo),
    Pass(RowPass, Vec<Query>),
    Tally(Tally),
    /// Row by row.
    Sums(Vec<f64>),
    /// Rounded scores and their weights, ascending.
    Scores(Vec<(f64, f64)>),
    Audit(Digest, Tally),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Statistics {
    pub presence: Presence,
    pub left_out: Vec<usize>,
    /// Each group that has usable rows, and its size by class and then without a label.
    pub groups: Vec<(String, GroupValues, Vec<Size>)>,
    /// By numeric column.
    pub numbers: Vec<Summary>,
    pub notices: Vec<Note>,
}

pub(super) fn pack(message: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(message).expect("a message is plain data")
}

pub(super) fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| out_of_step())
}

pub(super) fn out_of_step() -> Error {
    error!(Usage, "the client and a worker do not understand each other; install the same version "
        "of fairmetric on all of them")
}

/// One answer from those of several shards, which come in the order of their rows.
pub fn merge(answers: &[&[u8]]) -> Result<Vec<u8>> {
    let merged = answers.iter().try_fold(Answer::Nothing, |sum, bytes| sum.merged(unpack(bytes)?));
    Ok(pack(&merged?))
}

impl Answer {
    fn merged(mut self, other: Self) -> Result<Self> {
        match (&mut self, other) {
            (_, Self::Nothing) => {}
            (Self::Nothing, other) => return Ok(other),
            (Self::Statistics(own), Self::Statistics(more)) => own.merge(more),
            (Self::Sampling(digest, moments, drawn, _), Self::Sampling(more, others, rows, _)) => {
                digest.merge(more);
                *moments = moments.clone().merged(others);
                drawn.append(*rows);
            }
            (Self::Pass(pass, own), Self::Pass(_, more)) => {
                own.iter_mut().zip(&more).for_each(|(own, more)| blocks::add(*pass, own, more));
            }
            (Self::Tally(own), Self::Tally(more)) => own.merge(&more),
            (Self::Sums(own), Self::Sums(more)) => crate::optim::add_scaled(own, 1.0, &more),
            (Self::Scores(own), Self::Scores(more)) => {
                own.extend(more);
                join_equal(own);
            }
            (Self::Audit(digest, tally), Self::Audit(more, other)) => {
                digest.merge(more);
                tally.merge(&other);
            }
            _ => return Err(out_of_step()),
        }
        Ok(self)
    }
}

/// Sorts scores, and adds up the weights of equal ones.
pub(super) fn join_equal(scored: &mut Vec<(f64, f64)>) {
    scored.sort_by(|a, b| a.0.total_cmp(&b.0));
    let runs = scored.chunk_by(|a, b| a.0 == b.0);
    *scored = runs.map(|run| (run[0].0, run.iter().map(|row| row.1).sum())).collect();
}

impl Statistics {
    fn merge(&mut self, other: Self) {
        let add = |(own, more): (&mut Size, Size)| *own = Size::sum(&[*own, more]);
        self.presence.merge(other.presence);
        self.left_out.iter_mut().zip(other.left_out).for_each(|(own, more)| *own += more);
        for (name, values, sizes) in other.groups {
            match self.groups.iter_mut().find(|group| group.0 == name) {
                Some((.., own)) => own.iter_mut().zip(sizes).for_each(add),
                None => self.groups.push((name, values, sizes)),
            }
        }
        self.numbers.iter_mut().zip(other.numbers).for_each(|(own, more)| own.merge(more));
        self.notices.extend(other.notices);
    }
}
