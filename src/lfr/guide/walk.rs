//! A guide's probabilities for many rows, from trees that a backend walks. They are to the bit what the
//! saved model gives.

use std::ops::Range;

use rayon::prelude::*;

use super::{Guide, Margins, Probabilities, mean};
use crate::backend::{Backend, Device};
use crate::diagnostic::Result;
use crate::problem::strata::Rows;
use crate::trees::{Binned, Forest};

/// The log-odds that a backend returns at a time, unless that would be for too few rows. The CPU's stay in
/// its cache, and a GPU's are worth the round trip.
const MARGINS_ON_CPU: usize = 1 << 20;
const MARGINS_ON_GPU: usize = 1 << 24;
const FEWEST_ROWS: usize = 1 << 15;
/// The rows whose log-odds one thread turns into probabilities at a time.
const CHUNK_ROWS: usize = 1024;

impl Guide {
    /// The probabilities of some rows, which ascend, as it will always give them.
    pub fn of_rows(&self, all: Rows<'_>, backend: &Backend) -> Result<Probabilities> {
        let bin = |places: Range<usize>| {
            let rows = &all.rows[places];
            let mut binned = self.binning.apply_to(all.source, rows);
            let groups =
                || rows.iter().map(|&row| all.roles.group_of[row as usize] as u8).collect();
            binned.columns.extend(self.reads_group.then(groups));
            binned
        };
        let [saved] = self.walk(all, bin, backend, |_, by_fold| [mean(&by_fold)])?;
        Ok(saved)
    }

    /// Those of its training rows, and the same from the trees of each row's own fold.
    pub(super) fn of_training(
        &self,
        all: Rows<'_>,
        binned: &Binned,
        folds: Option<&[u8]>,
        backend: &Backend,
    ) -> Result<[Probabilities; 2]> {
        let strata = self.strata();
        let both = |places: Range<usize>, by_fold: Vec<Vec<f32>>| {
            let mut own = Vec::with_capacity(places.len() * strata);
            for (at, place) in places.enumerate() {
                let fold = folds.map_or(0, |folds| usize::from(folds[place]));
                own.extend_from_slice(&by_fold[fold][at * strata..][..strata]);
            }
            [mean(&by_fold), own]
        };
        self.walk(all, |places| binned.slice(places), backend, both)
    }

    /// `bin` takes some places among the rows. `combine` makes estimates of each fold's rows × strata.
    fn walk<const N: usize>(
        &self,
        Rows { roles, rows, .. }: Rows<'_>,
        bin: impl Fn(Range<usize>) -> Binned,
        backend: &Backend,
        combine: impl Fn(Range<usize>, Vec<Vec<f32>>) -> [Vec<f32>; N] + Sync,
    ) -> Result<[Probabilities; N]> {
        let (forests, strata) = (self.forests(), self.strata());
        let most =
            if backend.info().backend == Device::Gpu { MARGINS_ON_GPU } else { MARGINS_ON_CPU };
        let block = (most / forests.len().max(self.binning.width() / 4 + 1)).max(FEWEST_ROWS);
        let mut all = [(); N].map(|()| vec![0.0; roles.group_of.len() * strata]);
        for first in (0..rows.len()).step_by(block) {
            let end = rows.len().min(first + block);
            let margins = backend.walk(&forests, &bin(first..end))?;
            // Each chunk of rows has its own run of the table's rows.
            let mut rest =
                all.each_mut().map(|values| &mut values[rows[first] as usize * strata..]);
            let chunks = (first..end).step_by(CHUNK_ROWS).map(|start| {
                let places = start..end.min(start + CHUNK_ROWS);
                let next = rows.get(places.end).map_or(roles.group_of.len(), |&row| row as usize);
                let length = (next - rows[start] as usize) * strata;
                (
                    places,
                    rest.each_mut().map(|rest| rest.split_off_mut(..length).expect("rows ascend")),
                )
            });
            Vec::from_iter(chunks).into_par_iter().for_each(|(places, targets)| {
                let (rows, own) = (&rows[places.clone()], places.start - first..places.end - first);
                let group = |&row: &u32| {
                    if self.reads_group { roles.group_of[row as usize] as u8 } else { 0 }
                };
                let by_fold =
                    self.by_fold_from(&margins, own, &Vec::from_iter(rows.iter().map(group)));
                for (target, found) in targets.into_iter().zip(combine(places, by_fold)) {
                    if target.len() == found.len() {
                        target.copy_from_slice(&found);
                        continue;
                    }
                    for (&row, found) in rows.iter().zip(found.chunks_exact(strata)) {
                        target[(row - rows[0]) as usize * strata..][..strata]
                            .copy_from_slice(found);
                    }
                }
            });
        }
        Ok(all.map(|values| Probabilities { strata, values }))
    }

    /// Fold by fold: the forests for the class, and then those for the group with each class given.
    fn forests(&self) -> Vec<Forest> {
        let mut forests = Vec::new();
        for fold in &self.folds {
            forests.extend_from_slice(&fold.of_class);
            for class in 0..self.classes as u8 {
                forests
                    .extend(fold.of_group.iter().map(|own| own.given(self.binning.width(), class)));
            }
        }
        forests
    }

    /// Rows × strata for each fold, from some places in the log-odds of those forests.
    fn by_fold_from(
        &self,
        margins: &[Vec<f32>],
        places: Range<usize>,
        groups: &[u8],
    ) -> Vec<Vec<f32>> {
        let mut margins = margins.iter().map(|margins| margins[places.clone()].to_vec());
        let mut next = |forests: &[Forest]| Vec::from_iter(margins.by_ref().take(forests.len()));
        let of_fold = |fold: &super::Fold| {
            let of_class = next(&fold.of_class);
            let of_group = (0..self.classes).map(|_| next(&fold.of_group)).collect();
            self.probabilities_from(&Margins { of_class, of_group }, groups)
        };
        self.folds.iter().map(of_fold).collect()
    }
}
