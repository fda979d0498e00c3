//! Steps down the softmax loss. Each moves the map by a set share of its size, so that the same number of
//! steps goes as far on other queries, and no learning rate depends on the data.

use ndarray::Array2;

use super::batches::Batches;
use super::matrices::product;
use super::start::Pairs;
use super::training_set::RetrievalSet;
use crate::backend::RetrievalBackend;
use crate::data::JudgedQuery;
use crate::diagnostic::Result;
use crate::problem::retrieval::{Cosines, Maps, Softmax};

/// The first step's share. The nth step has this over the root of n.
const FIRST_STEP: f32 = 0.08;
const MOMENTUM: f32 = 0.5;

pub(super) struct Descent<'a> {
    set: &'a RetrievalSet<'a>,
    pub map: Array2<f32>,
    pub batches: Batches<'a>,
    /// The mean loss of each step's queries.
    pub losses: Vec<f64>,
    preconditioner: Array2<f32>,
    temperature: f32,
    direction: Array2<f32>,
}

fn length(matrix: &Array2<f32>) -> f32 {
    matrix.rows().into_iter().map(|row| row.dot(&row)).sum::<f32>().sqrt()
}

/// Adds `other`, scaled to this length. A gradient may be 0, or too small to have a direction.
fn add_at_length(matrix: &mut Array2<f32>, wanted: f32, other: &Array2<f32>) {
    let own = length(other);
    if own > 1e-15 {
        matrix.scaled_add(wanted / own, other);
    }
}

impl<'a> Descent<'a> {
    /// From a `map`, on some queries and their `pairs`.
    pub fn new(
        set: &'a RetrievalSet<'a>,
        judged: &[&'a JudgedQuery],
        pairs: &Pairs<'_>,
        map: Array2<f32>,
    ) -> Self {
        Self {
            set,
            batches: Batches::new(set, judged),
            losses: Vec::new(),
            preconditioner: pairs.preconditioner(),
            temperature: pairs.temperature(&map),
            direction: Array2::zeros(map.dim()),
            map,
        }
    }

    pub fn step(&mut self, passes: &mut dyn RetrievalBackend) -> Result<()> {
        let maps = Maps::new(self.set.side, &self.map);
        let batch = self.batches.next(passes, maps)?;
        let of = Cosines { maps, queries: batch.queries.view(), documents: batch.documents.view() };
        let softmax = Softmax {
            relevant: &batch.relevant,
            log_weights: &batch.log_weights,
            temperature: self.temperature,
        };
        let sums = passes.softmax(of, softmax)?;
        self.direction *= MOMENTUM;
        add_at_length(
            &mut self.direction,
            -1.0,
            &product(sums.gradient.view(), self.preconditioner.view()),
        );
        let distance = length(&self.map) * FIRST_STEP / (1.0 + self.losses.len() as f32).sqrt();
        add_at_length(&mut self.map, distance, &self.direction);
        self.losses.push(sums.loss / batch.relevant.len() as f64);
        Ok(())
    }
}
