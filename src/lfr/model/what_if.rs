//! What a model would make of some rows if one column were otherwise. A change costs what that column
//! takes part in, so trying every column costs about as much as a few predictions.

use std::collections::BTreeMap;

use ndarray::Array2;

use super::apply::{RowResult, Scorer};
use crate::data::{Features, Patch};
use crate::lfr::LfrModel;
use crate::lfr::guide::Revision;

/// The parts of a model that a change reaches.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ChangeReach {
    All,
    /// Only a guide's trees for the group.
    Group,
    AllButGroup,
}

/// A block of rows, which are numbered from 0.
pub(crate) struct WhatIf<'a> {
    encoded: &'a Features,
    /// The same in the model's space.
    located: &'a Features,
    scorer: Scorer<'a>,
    rows: Vec<u32>,
    /// Rows × prototypes, squared and before any coefficients.
    distances: Array2<f64>,
    guide: Option<Revision<'a>>,
    /// Any guide's, for the rows as they are.
    probabilities: Vec<f32>,
}

impl LfrModel {
    /// `groups` are by row of the block, if the model reads them.
    pub(crate) fn what_if<T>(
        &self,
        encoded: &Features,
        groups: &[u16],
        ask: impl FnOnce(&mut WhatIf<'_>) -> T,
    ) -> T {
        let embedded = self.metric().map(|metric| Features::from_dense(metric.embed(encoded)));
        let located = embedded.as_ref().unwrap_or(encoded);
        let scorer = Scorer::new(self, located, groups);
        let rows = Vec::from_iter(0..encoded.rows as u32);
        let mut distances = Array2::zeros((rows.len(), self.parameters.scores.len()));
        for (&row, mut out) in rows.iter().zip(distances.rows_mut()) {
            scorer.measure(located, row as usize, row, out.as_slice_mut().expect("a row"));
        }
        let guide = self.parameters.guide.as_ref();
        let guide = guide.map(|(guide, _)| Revision::new(guide, located, |row| groups[row]));
        let probabilities = guide.as_ref().map(Revision::unchanged).unwrap_or_default();
        ask(&mut WhatIf { encoded, located, scorer, rows, distances, guide, probabilities })
    }

    /// What may be changed: its columns, and last the group if it reads that.
    pub(crate) fn inputs(&self) -> Vec<String> {
        let group = self.reads_group().then(|| self.sensitive_columns().join(" & "));
        self.columns().into_iter().map(String::from).chain(group).collect()
    }
}

impl WhatIf<'_> {
    pub fn unchanged(&self, visit: impl FnMut(RowResult<'_>)) {
        self.decide(&Patch::default(), &self.probabilities, visit);
    }

    /// Visits the rows under each of some patches of the same features, with the patch's place. It may
    /// visit none if the model does not read them.
    pub fn patched(
        &mut self,
        patches: &[Patch],
        reach: ChangeReach,
        mut visit: impl FnMut(usize, RowResult<'_>),
    ) {
        let patches: Vec<Patch> = patches.iter().map(|patch| self.locate(patch)).collect();
        let Some(first) = patches.first() else { return };
        let seen_by = [reach != ChangeReach::Group, reach != ChangeReach::AllButGroup];
        let guide = self.guide.as_mut();
        let moves_probabilities = guide.is_some_and(|guide| guide.focus_on(first, seen_by));
        let reconstructs = self.scorer.model.settings.weighted().reconstruction_weight > 0.0;
        let moves_distances = (self.guide.is_none() || reconstructs) && reach != ChangeReach::Group;
        if !moves_probabilities && !moves_distances {
            return;
        }
        for (index, patch) in patches.iter().enumerate() {
            let guide = self.guide.as_mut().filter(|_| moves_probabilities);
            let revised = guide.map(|guide| guide.patched(patch));
            let probabilities = revised.as_ref().unwrap_or(&self.probabilities);
            let moved = if moves_distances { patch } else { &Patch::default() };
            self.decide(moved, probabilities, |row| visit(index, row));
        }
    }

    /// Visits the rows as if they were of these groups.
    pub fn in_groups(&self, groups: &[u16], visit: impl FnMut(RowResult<'_>)) {
        let scorer = Scorer::new(self.scorer.model, self.located, groups);
        scorer.each_of(&self.rows, self.located, visit);
    }

    fn decide(&self, patch: &Patch, probabilities: &[f32], visit: impl FnMut(RowResult<'_>)) {
        let measure = |row: usize, out: &mut [f64]| {
            out.copy_from_slice(self.distances.row(row).as_slice().expect("a row"));
            self.scorer.remeasure(self.located, row, row as u32, patch, out);
        };
        self.scorer.decide(&self.rows, measure, probabilities, visit);
    }

    /// A patch of the encoded features as one of the model's space.
    fn locate(&self, patch: &Patch) -> Patch {
        let Some(metric) = self.scorer.model.metric() else { return patch.clone() };
        let (Features { shape, rows, .. }, mut axes) = (self.encoded, BTreeMap::new());
        let mut add = |feature: usize, change: &dyn Fn(usize) -> f64| {
            for (axis, loading) in metric.loadings(feature) {
                let own = || (0..*rows).map(|row| self.located.dense_row(row)[axis]).collect();
                let values: &mut Vec<f64> = axes.entry(axis).or_insert_with(own);
                values.iter_mut().enumerate().for_each(|(row, x)| *x += loading * change(row));
            }
        };
        for (feature, values) in &patch.dense {
            add(*feature, &|row| values[row] - self.encoded.dense_row(row)[*feature]);
        }
        for (column, codes) in &patch.codes {
            let first = shape.offsets().nth(*column).expect("it is a column of these rows");
            for level in 0..shape.levels[*column] as u32 {
                let was = |row: usize| self.encoded.code_row(row)[*column] == level;
                let change = |row: usize| f64::from(codes[row] == level) - f64::from(was(row));
                add(first + level as usize, &change);
            }
        }
        Patch { dense: axes.into_iter().collect(), codes: Vec::new() }
    }
}
